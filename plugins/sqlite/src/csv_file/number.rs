//! Numbers, as spreadsheets write them.

use std::net::Ipv4Addr;

/// A double holds any integer of this many digits. A longer one is an id.
const MOST_DIGITS: usize = 15;
/// With a plus sign and this many digits, an integer is a phone number.
const PHONE_DIGITS: usize = 7;
const UNITS: [char; 9] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺', '%'];

#[derive(Clone, Copy, PartialEq)]
pub enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Number {
        value: f64,
        is_integer: bool,
        unit: Option<char>,
    },
    /// Digits that would change if they were stored as a number.
    Id,
    Text,
}

/// What stands for "no value" in a column of numbers.
pub fn is_missing(text: &str) -> bool {
    let marks = [
        "", "-", "–", "—", "NA", "N/A", "#N/A", "NaN", "null", "None", "\\N",
    ];
    marks.iter().any(|mark| text.eq_ignore_ascii_case(mark))
}

pub fn is_number(text: &str) -> bool {
    let conventions = [Decimal::Point, Decimal::Comma];
    (conventions.iter()).any(|&decimal| parse(text.trim(), decimal) != Cell::Text)
}

/// `text` is trimmed.
pub fn parse(text: &str, decimal: Decimal) -> Cell {
    (parse_plain(text, decimal).or_else(|| parse_formatted(text, decimal))).unwrap_or(Cell::Text)
}

/// Settles words, dates and numbers such as -12.5 in one pass, since a file holds millions.
fn parse_plain(text: &str, decimal: Decimal) -> Option<Cell> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (bytes, mut digits, mut mark) = (unsigned.as_bytes(), 0_u64, None);
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits.wrapping_mul(10).wrapping_add((byte - b'0').into()),
            b'.' | b',' if mark.is_none() => mark = Some(at),
            b'e' | b'E' if at > 0 => return None,
            b'-' if at + 1 == bytes.len() => return None,
            b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'/' | b':' => return Some(Cell::Text),
            _ => return None,
        }
    }
    let whole = &unsigned[..mark.unwrap_or(bytes.len())];
    let places = mark.map_or(0, |at| bytes.len() - at - 1);
    let is_integer = mark.is_none_or(|at| (bytes[at] == b',') != (decimal == Decimal::Comma));
    let value = match mark {
        _ if whole.is_empty() => return None,
        None if is_id(whole) => return Some(Cell::Id),
        None => digits as f64,
        Some(_) if is_integer && (places != 3 || whole.len() > 3 || bytes[0] == b'0') => {
            return Some(Cell::Text);
        }
        Some(_) if is_integer => digits as f64,
        Some(_) if is_id(whole) => return None,
        Some(_) if whole.len() + places > MOST_DIGITS => unsigned.parse().ok()?,
        // Both are exact, so the quotient is rounded correctly.
        Some(_) => digits as f64 / 10_u64.pow(places as u32) as f64,
    };
    Some(Cell::Number {
        value: if unsigned.len() < text.len() {
            -value
        } else {
            value
        },
        is_integer,
        unit: None,
    })
}

fn is_id(digits: &str) -> bool {
    digits.len() > MOST_DIGITS || (digits.len() > 1 && digits.starts_with('0'))
}

fn parse_formatted(mut text: &str, decimal: Decimal) -> Option<Cell> {
    // The sign and the unit come in either order: -$5, $-5, ($5), $(5), -5 €.
    let (mut sign, mut unit) = (None, None);
    loop {
        let mut ends = text.chars();
        let (first, last) = (ends.next()?, ends.next_back()?);
        let (start, end) = (first.len_utf8(), text.len() - last.len_utf8());
        text = match (first, last) {
            ('(', ')') if sign.replace('-').is_none() => &text[start..end],
            ('-' | '−' | '+', _) if sign.replace(first).is_none() => &text[start..],
            (_, '-') if sign.replace('-').is_none() => &text[..end],
            _ if UNITS.contains(&first) && unit.replace(first).is_none() => &text[start..],
            _ if UNITS.contains(&last) && unit.replace(last).is_none() => &text[..end],
            _ => break,
        }
        .trim();
        if text.len() == 1 {
            break;
        }
    }
    if !text.starts_with(|it: char| it.is_ascii_digit() || it == '.' || it == ',') {
        return None;
    }
    // 192.168.100.200 looks like thousands.
    if decimal == Decimal::Comma && text.parse::<Ipv4Addr>().is_ok() {
        return None;
    }
    let (point, group) = match decimal {
        Decimal::Point => ('.', ','),
        Decimal::Comma => (',', '.'),
    };
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = digits.split_once(point).unwrap_or((digits, ""));
    let mut plain = ungrouped(whole, group)?;
    if !(plain.bytes().chain(fraction.bytes())).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let is_integer = whole.len() == text.len();
    let is_phone = sign == Some('+') && plain.len() == text.len() && plain.len() >= PHONE_DIGITS;
    let is_id = is_phone || (is_id(&plain) && (is_integer || plain.starts_with('0')));
    plain.extend([".", fraction, exponent]);
    let value: f64 = plain.parse().ok()?;
    if is_id || value.is_infinite() {
        return Some(Cell::Id);
    }
    let is_negative = sign.is_some_and(|sign| sign != '+');
    Some(Cell::Number {
        value: if is_negative { -value } else { value },
        is_integer,
        unit,
    })
}

/// Without its separators, if they part thousands: 1,234,567, or 12,34,567 as in India.
fn ungrouped(whole: &str, group: char) -> Option<String> {
    let mut plain = String::with_capacity(32);
    let mut parts = whole
        .split([group, ' ', '\u{a0}', '\u{202f}', '\'', '’'])
        .peekable();
    plain.push_str(parts.next()?);
    if parts.peek().is_some() && (!(1..=3).contains(&plain.len()) || plain.starts_with('0')) {
        return None;
    }
    while let Some(part) = parts.next() {
        let is_indian = part.len() == 2 && group == ',' && whole.contains(group);
        if part.len() != 3 && !(is_indian && parts.peek().is_some()) {
            return None;
        }
        plain.push_str(part);
    }
    Some(plain)
}
