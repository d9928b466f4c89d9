//! Sums and differences. Years, months and days follow the calendar; hours and less are elapsed time.

use jiff::fmt::friendly::{Designator, Direction, Spacing, SpanPrinter};
use jiff::tz::AmbiguousOffset;
use jiff::{Span, Unit, ZonedDateTime};
use toolcrib_sdk::{Result, data};

use crate::Moment;

#[data(output)]
pub struct Sum {
    from: Moment,
    // As it was understood.
    duration: String,
    to: Moment,
    // Where the calendar or the clocks left a choice, which one was made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[data(output)]
pub struct Difference {
    from: Moment,
    to: Moment,
    // Added to `from`, it gives `to`.
    duration: String,
    // Between the two dates, whatever the times of day.
    calendar_days: i32,
    total_hours: f64,
    total_seconds: f64,
}

pub fn add(from: &ZonedDateTime, span: Span) -> Result<Sum> {
    let to = from.checked_add(span)?;
    let mut notes = Vec::new();
    let months = Span::new()
        .years(span.get_years())
        .months(span.get_months());
    let in_month = from.date().checked_add(months)?;
    if in_month.day() != from.day() {
        let (month, day) = (in_month.strftime("%B %Y"), from.day());
        notes.push(format!(
            "{month} has no day {day}, so its last day was used."
        ));
    }
    let calendar = months.weeks(span.get_weeks()).days(span.get_days());
    if !calendar.is_zero() {
        let local = from.datetime().checked_add(calendar)?;
        notes.extend(
            match from.time_zone().to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { .. } => None,
                AmbiguousOffset::Gap { .. } => Some(format!(
                    "The clocks skip {local}, so it was moved on by the length of the gap."
                )),
                AmbiguousOffset::Fold { .. } => {
                    Some(format!("{local} happens twice, and the first was used."))
                }
            },
        );
    }
    Ok(Sum {
        from: Moment::of(from),
        duration: in_words(span),
        to: Moment::of(&to),
        notes,
    })
}

/// By the calendar of `from`'s zone.
pub fn between(from: &ZonedDateTime, to: &ZonedDateTime) -> Result<Difference> {
    let to = to.with_time_zone(from.time_zone().clone());
    let seconds = from.duration_until(&to).as_secs_f64();
    Ok(Difference {
        from: Moment::of(from),
        to: Moment::of(&to),
        duration: in_words(from.until((Unit::Year, &to))?),
        calendar_days: from.date().until(to.date())?.get_days(),
        total_hours: seconds / 3600.0,
        total_seconds: seconds,
    })
}

fn in_words(span: Span) -> String {
    SpanPrinter::new()
        .designator(Designator::Verbose)
        .spacing(Spacing::BetweenUnitsAndDesignators)
        .direction(Direction::Sign)
        .span_to_string(&span)
}
