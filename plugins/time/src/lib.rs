//! The time, on jiff and its copy of the IANA database.

mod arithmetic;
mod parse;

use jiff::{Timestamp, ZonedDateTime};
use toolcrib_sdk::{Result, data};

/// The current time, conversion between time zones, and date arithmetic.
#[toolcrib_sdk::plugin]
mod time {
    use toolcrib_sdk::{Output, Result};

    use super::{Conversion, Moment, arithmetic, clock, parse};

    /// Get the current date and time.
    #[tool(read_only, open_world = false)]
    fn now(
        /// IANA name or offset; the user's by default
        timezone: Option<&str>,
    ) -> Result<Moment> {
        Ok(Moment::of(
            &clock()?.to_zoned_datetime(parse::zone(timezone)?),
        ))
    }

    /// Convert a time between zones: IANA names or offsets, the user's by default.
    #[tool(read_only, open_world = false)]
    fn convert(
        /// `2026-03-08 14:30`, `14:30` for today, or RFC 3339
        time: &str,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<Output> {
        let source = parse::moment(time, parse::zone(from)?, clock()?)?;
        let target = source.with_time_zone(parse::zone(to)?);
        let seconds = target.offset().seconds() - source.offset().seconds();
        Output::json(&Conversion {
            from: Moment::of(&source),
            to: Moment::of(&target),
            hours_ahead: f64::from(seconds) / 3600.0,
        })
    }

    /// Get the time between two dates or times, as in time_add.
    #[tool(read_only, open_world = false)]
    fn between(from: &str, to: &str, timezone: Option<&str>) -> Result<Output> {
        let now = clock()?;
        let from = parse::point(from, timezone, now)?;
        let to = parse::point(to, timezone, now)?;
        Output::json(&arithmetic::between(&from, &to)?)
    }

    /// Add a duration to a date or time.
    #[tool(read_only, open_world = false)]
    fn add(
        /// `now`, `2026-03-08`, `2026-03-08 14:30` or RFC 3339
        time: &str,
        /// `1 month 2 days`, `-90 minutes` or ISO 8601
        duration: &str,
        timezone: Option<&str>,
    ) -> Result<Output> {
        let start = parse::point(time, timezone, clock()?)?;
        Output::json(&arithmetic::add(&start, parse::duration(duration)?)?)
    }
}

/// Now, in whole seconds.
fn clock() -> Result<Timestamp> {
    Ok(Timestamp::from_second(Timestamp::now().as_second())?)
}

#[data(output)]
struct Conversion {
    from: Moment,
    to: Moment,
    // How far the clocks of `to` are ahead of those of `from`.
    hours_ahead: f64,
}

#[data(output)]
struct Moment {
    // RFC 3339, with the offset.
    datetime: String,
    weekday: String,
    timezone: String,
    // Whether daylight saving time is in force.
    is_dst: bool,
    // Seconds since 1970.
    unix: i64,
}

impl Moment {
    fn of(time: &ZonedDateTime) -> Self {
        Self {
            datetime: time.strftime("%Y-%m-%dT%H:%M:%S%.f%:z").to_string(),
            weekday: time.strftime("%A").to_string(),
            timezone: time.strftime("%:Q").to_string(),
            is_dst: time
                .time_zone()
                .to_offset_info(time.timestamp())
                .dst()
                .is_dst(),
            unix: time.timestamp().as_second(),
        }
    }
}

#[cfg(test)]
mod tests {
    use toolcrib_sdk::testing::Client;
    use toolcrib_sdk::{Result, Value, json};

    fn convert(time: &str, from: &str, to: Option<&str>) -> Result<Value> {
        let client = Client::new(super::time::Plugin).time_zone("Asia/Tokyo");
        Ok(client
            .call("convert", json!({"time": time, "from": from, "to": to}))?
            .as_json())
    }

    #[test]
    fn a_conversion_follows_the_rules_of_its_date() {
        // America has moved its clocks by now and Europe has not.
        let found = convert("2026-03-10 09:00", "America/New_York", Some("europe/paris")).unwrap();
        assert_eq!(found["to"]["datetime"], "2026-03-10T14:00:00+01:00");
        assert_eq!(found["to"]["timezone"], "Europe/Paris");
        assert_eq!(found["from"]["is_dst"], true);
        assert_eq!(found["hours_ahead"], 5.0);
    }

    #[test]
    fn times_and_zones_are_read_as_people_type_them() {
        for (time, from) in [
            ("2026-01-05T15:00", "UTC"),
            (" 2026-01-05 3pm ", "UTC"),
            ("2026-01-05 3:00 PM", "UTC"),
            ("2026-01-05 7:00", "America/Los Angeles"),
            ("2026-01-05T15:00:00.000Z", "Europe/Paris"),
            ("2026-01-05T16:00+01:00[Europe/Paris]", "UTC"),
            ("2026-01-05 20:30", "+05:30"),
            ("2026-01-05 17:00", "UTC+2"),
        ] {
            let found = convert(time, from, None).unwrap();
            assert_eq!(
                found["to"]["datetime"], "2026-01-06T00:00:00+09:00",
                "{time} in {from}"
            );
        }
    }

    #[test]
    fn what_is_unclear_is_not_guessed() {
        for (time, from, cause) in [
            ("2026-03-08 02:30", "America/New_York", "does not exist"),
            (
                "2026-11-01 01:30",
                "America/New_York",
                "2026-11-01T01:30:00-04:00 or",
            ),
            ("01/02/2026 10:00", "UTC", "YYYY-MM-DD"),
            ("2026-02-30 10:00", "UTC", "day"),
            ("10:00", "Paris", "Europe/Paris"),
            ("10:00", "Europe/Pariss", "Europe/Paris"),
            ("10:00", "EST", "abbreviation"),
        ] {
            let error = convert(time, from, None).unwrap_err().to_string();
            assert!(error.contains(cause), "{time} in {from}: {error}");
        }
    }
}
