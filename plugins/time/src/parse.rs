//! Times and zones as people type them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, Pieces, PiecesOffset};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp, ZonedDateTime};
use toolcrib_sdk::{Error, Result, bail};

/// jiff's default one looks for files, if another crate in the build turns that on.
fn database() -> TimeZoneDatabase {
    TimeZoneDatabase::bundled()
}

/// The named zone, or the user's own.
pub fn zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name.map(str::trim).filter(|name| !name.is_empty()) else {
        return Ok(database().get(&toolcrib_sdk::time_zone())?);
    };
    if let Some(offset) = offset(name) {
        return Ok(TimeZone::fixed(offset));
    }
    // The database has these as fixed offsets, while people mean a region that changes its clocks.
    let is_misleading = ["EST", "MST"]
        .iter()
        .any(|short| short.eq_ignore_ascii_case(name));
    let name = name.replace(' ', "_");
    match database().get(&name) {
        Ok(zone) if !is_misleading => Ok(zone),
        _ => match nearest(&name).filter(|_| !is_misleading) {
            Some(near) => bail!("unknown time zone `{name}`; did you mean `{near}`?"),
            None => bail!(
                "`{name}` is not a time zone: give an IANA name such as `America/New_York`, not an abbreviation"
            ),
        },
    }
}

/// `+05:30`, `-0800` or `UTC+2`.
fn offset(text: &str) -> Option<Offset> {
    let text = text.to_ascii_uppercase();
    let signed = text.trim_start_matches("UTC").trim_start_matches("GMT");
    let digits = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let time = Time::new(hours.parse().ok()?, minutes.parse().ok()?, 0, 0).ok()?;
    let seconds = i32::from(time.hour()) * 3600 + i32::from(time.minute()) * 60;
    Offset::from_seconds(if signed.starts_with('-') {
        -seconds
    } else {
        seconds
    })
    .ok()
}

fn nearest(name: &str) -> Option<String> {
    let city = |name: &str| name.rsplit('/').next().unwrap_or(name).to_lowercase();
    let wanted = city(name);
    database()
        .available()
        .map(|known| {
            (
                strsim::normalized_damerau_levenshtein(&wanted, &city(known.as_str())),
                known,
            )
        })
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known.to_string())
}

/// The instant that `text` names in `zone`. Without a date it is on that zone's today.
pub fn moment(text: &str, zone: TimeZone, now: Timestamp) -> Result<ZonedDateTime> {
    let text = text.trim();
    if let Ok(zoned) = DateTimeParser::new().parse_zoned_datetime_with(&database(), text) {
        return Ok(zoned);
    }
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok(instant.to_zoned_datetime(zone));
    }
    let local = local(text, zone.to_datetime(now).date())?;
    let candidates = zone.into_ambiguous_zoned_datetime(local);
    match candidates.offset() {
        AmbiguousOffset::Unambiguous { .. } => Ok(candidates.unambiguous()?),
        AmbiguousOffset::Gap { .. } => {
            bail!("{local} does not exist in that zone: the clocks skip it")
        }
        AmbiguousOffset::Fold { .. } => {
            let show = |time: ZonedDateTime| time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string();
            let (first, second) = (
                show(candidates.clone().earlier()?),
                show(candidates.later()?),
            );
            bail!(
                "{local} happens twice in that zone, as the clocks go back: give {first} or {second}"
            )
        }
    }
}

/// A date, a time or `now`, in the zone whose calendar is to count: the one named, else its own.
pub fn point(text: &str, zone_name: Option<&str>, now: Timestamp) -> Result<ZonedDateTime> {
    let (text, zone) = (text.trim(), zone(zone_name)?);
    if text.eq_ignore_ascii_case("now") {
        return Ok(now.to_zoned_datetime(zone));
    }
    // jiff would also take the date out of a longer text.
    if text.len() == "YYYY-MM-DD".len() && text.as_bytes()[4] == b'-' {
        let midnight = text.parse::<Date>()?.to_datetime(Time::midnight());
        return Ok(midnight.to_zoned_datetime(zone)?);
    }
    let time = moment(text, zone.clone(), now)?;
    if zone_name.is_some_and(|name| !name.trim().is_empty()) {
        return Ok(time.with_time_zone(zone));
    }
    // In the user's zone a foreign time may be on another date, which would shift a month's end.
    let pieces = Pieces::parse(text)
        .ok()
        .filter(|pieces| pieces.time_zone_annotation().is_none());
    Ok(match pieces.and_then(|pieces| pieces.offset()) {
        Some(PiecesOffset::Zulu) => time.with_time_zone(TimeZone::UTC),
        Some(own) if own.to_numeric_offset() != time.offset() => {
            time.with_time_zone(TimeZone::fixed(own.to_numeric_offset()))
        }
        _ => time,
    })
}

pub fn duration(text: &str) -> Result<Span> {
    let text = text.trim();
    // jiff takes the comma for a decimal point, and `1,000 hours` for one hour.
    if (text.as_bytes().windows(3)).any(|it| matches!(it, [b'0'..=b'9', b',', b'0'..=b'9'])) {
        bail!("the comma in `{text}` has two meanings: write 1500 or 1.5");
    }
    text.parse().map_err(|error| {
        Error::new(format!(
            "cannot read `{text}` as a duration: write it like `1 month 2 days`, `-1.5 hours` or `P1M2D`, \
             in lower case words, largest unit first, with whole days and months ({error})"
        ))
    })
}

fn local(text: &str, today: Date) -> Result<DateTime> {
    let (date, clock) = match text.split_at_checked(10) {
        Some((date, rest)) if date.as_bytes()[4] == b'-' => {
            (date.parse()?, rest.trim_start_matches(['T', 't', ' ']))
        }
        _ => (today, text),
    };
    if clock.is_empty() {
        bail!("give a time of day too, as in `{date} 14:30`");
    }
    let clock = clock.replace(char::is_whitespace, "");
    ["%H:%M", "%H:%M:%S%.f", "%I:%M%p", "%I:%M:%S%p", "%I%p"]
        .iter()
        .find_map(|format| Time::strptime(format, &clock).ok())
        .map(|time| date.to_datetime(time))
        .ok_or_else(|| {
            Error::new(format!(
                "cannot read `{text}` as a time: write HH:MM or YYYY-MM-DD HH:MM"
            ))
        })
}
