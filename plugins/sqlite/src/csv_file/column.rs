//! Chooses a column's type from all of its values.

use rusqlite::types::ValueRef;

use super::number::{self, Cell, Decimal};
use super::records::excerpt;

/// A value, with its line.
type Example = Option<(u64, String)>;

/// What a column holds if it is read with one decimal mark.
#[derive(Default)]
struct Reading {
    numbers: u64,
    has_fractions: bool,
    /// Of the first number.
    unit: Option<char>,
    other_unit: Example,
    id: Example,
    texts: u64,
    text: Example,
}

impl Reading {
    fn add(&mut self, cell: Cell, text: &str, line: u64) {
        let keep = |example: &mut Example| {
            example.get_or_insert_with(|| (line, excerpt(text)));
        };
        match cell {
            Cell::Number {
                is_integer, unit, ..
            } => {
                if self.numbers == 0 {
                    self.unit = unit;
                } else if self.unit != unit {
                    keep(&mut self.other_unit);
                }
                self.numbers += 1;
                self.has_fractions |= !is_integer;
            }
            Cell::Id => keep(&mut self.id),
            Cell::Text => {
                self.texts += 1;
                keep(&mut self.text);
            }
        }
    }
}

#[derive(Default)]
pub struct Survey {
    pub has_values: bool,
    point: Reading,
    comma: Reading,
    /// Such as 1,234, which is a number with either mark.
    ambiguous: Example,
    only_point: bool,
    only_comma: bool,
}

impl Survey {
    pub fn add(&mut self, text: &str, line: u64) {
        let text = text.trim();
        self.has_values |= !text.is_empty();
        if number::is_missing(text) {
            return;
        }
        let point = number::parse(text, Decimal::Point);
        let comma = match text.bytes().any(|byte| matches!(byte, b'.' | b',')) {
            true => number::parse(text, Decimal::Comma),
            false => point,
        };
        match (point, comma) {
            _ if point == comma => {}
            (Cell::Number { .. }, Cell::Number { .. }) => {
                self.ambiguous.get_or_insert_with(|| (line, excerpt(text)));
            }
            (Cell::Number { .. }, _) => self.only_point = true,
            (_, Cell::Number { .. }) => self.only_comma = true,
            _ => {}
        }
        self.point.add(point, text, line);
        self.comma.add(comma, text, line);
    }

    /// The decimal mark that its numbers show, if most of its values are numbers.
    pub fn decimal(&self) -> Option<Decimal> {
        match (self.only_point, self.only_comma) {
            (true, false) if self.point.numbers >= self.point.texts => Some(Decimal::Point),
            (false, true) if self.comma.numbers >= self.comma.texts => Some(Decimal::Comma),
            _ => None,
        }
    }

    /// The type, and what a user must know of it. `usual` is the rest of the file's decimal mark.
    pub fn conclude(&self, usual: Option<Decimal>) -> (Type, Option<String>) {
        let decimal = self.decimal().or(usual);
        let reading = match decimal {
            Some(Decimal::Comma) => &self.comma,
            _ => &self.point,
        };
        let as_text = |(line, value): &(u64, String), why: &str| {
            let note = format!("is text, not numbers: {value:?} near line {line} {why}");
            (Type::Text, Some(note))
        };
        if self.point.numbers + self.comma.numbers == 0 {
            let date = reading.text.as_ref().filter(|it| is_local_date(&it.1));
            let note = date.map(|(_, date)| {
                format!(
                    "has dates such as {date:?}, which are text and do not sort or compare by date"
                )
            });
            return (Type::Text, note);
        }
        if let Some(id) = &reading.id {
            // Among integers that is expected. Among amounts, it changes how they compare.
            return match reading.has_fractions {
                true => as_text(id, "would not stay as written"),
                false => (Type::Text, None),
            };
        }
        if let (true, true, Some(text)) = (self.only_point, self.only_comma, &reading.text) {
            return as_text(
                text,
                "does not fit, and the column mixes decimal points and commas",
            );
        }
        if reading.numbers < reading.texts {
            return (Type::Text, None);
        }
        if let (None, Some(ambiguous)) = (decimal, &self.ambiguous) {
            let why = "could have a decimal mark or a thousands separator. Use replace() and CAST";
            return as_text(ambiguous, why);
        }
        if let Some(other) = &reading.other_unit {
            return as_text(other, "has another unit than the first value");
        }
        let unit = reading.unit.map(|unit| format!("is in {unit}"));
        let texts = reading.text.as_ref().map(|(line, value)| {
            format!(
                "has text in {} of its rows, such as {value:?} near line {line}, which compares \
                 above any number. Filter with typeof()",
                reading.texts
            )
        });
        let decimal = decimal.unwrap_or(Decimal::Point);
        let kind = match reading.has_fractions {
            true => Type::Real(decimal),
            false => Type::Integer(decimal),
        };
        (
            kind,
            unit.into_iter()
                .chain(texts)
                .reduce(|a, b| format!("{a} and {b}")),
        )
    }
}

/// With the year last. Which of the day and the month comes first is not guessed.
fn is_local_date(text: &str) -> bool {
    let parts: Vec<_> = text.split(['/', '.', '-', ' ']).take(3).collect();
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    matches!(parts[..], [first, second, year] if (1..=2).contains(&first.len())
        && (1..=3).contains(&second.len())
        && matches!(year.len(), 2 | 4)
        && is_digits(first)
        && is_digits(year))
}

#[derive(Clone, Copy)]
pub enum Type {
    Integer(Decimal),
    Real(Decimal),
    Text,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer(_) => "INTEGER",
            Self::Real(_) => "REAL",
            Self::Text => "TEXT",
        }
    }

    pub fn value(self, text: &str) -> ValueRef<'_> {
        match self {
            Self::Text if text.is_empty() => ValueRef::Null,
            Self::Text => text.into(),
            Self::Integer(decimal) | Self::Real(decimal) => {
                match number::parse(text.trim(), decimal) {
                    // An INTEGER column stores a whole one as an integer.
                    Cell::Number { value, .. } => ValueRef::Real(value),
                    _ if number::is_missing(text.trim()) => ValueRef::Null,
                    _ => text.into(),
                }
            }
        }
    }
}
