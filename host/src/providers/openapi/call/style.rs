//! Writes a value as text in one of OpenAPI's styles. A number keeps its digits.
//!
//! Every name and value is encoded, so only this file's own delimiters delimit.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::json::{Kind, Node};
use crate::providers::openapi::operation::{Format, Style};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Many servers never decode a cookie, so only `%` and what RFC 6265 forbids is encoded.
const NOT_IN_COOKIE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b',')
    .add(b';')
    .add(b'\\')
    .add(b'%');

type Encode = fn(&str) -> String;

pub fn in_url(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn in_cookie(text: &str) -> String {
    utf8_percent_encode(text, NOT_IN_COOKIE).to_string()
}

/// A string's own text, and anything else as JSON.
pub fn text(value: Node<'_>) -> Cow<'_, str> {
    value.as_str().unwrap_or(Cow::Borrowed(value.text()))
}

pub fn is_given(value: &Node<'_>) -> bool {
    value.kind() != Kind::Null
}

/// A value's items, each with its key if it is an object's.
fn parts(value: Node<'_>, style: Style) -> Vec<(Option<Cow<'_, str>>, Cow<'_, str>)> {
    match value.kind() {
        _ if style == Style::Json => vec![(None, value.text().into())],
        Kind::Array => value.children().map(|item| (None, text(item))).collect(),
        Kind::Object => {
            let given = value.members().filter(|(_, item)| is_given(item));
            given.map(|(key, item)| (Some(key), text(item))).collect()
        }
        _ => vec![(None, text(value))],
    }
}

/// Keys and items in turn, with `delimiter` between all of them.
fn joined(value: Node<'_>, style: Style, delimiter: &str, encode: Encode) -> String {
    let words = parts(value, style).into_iter();
    let words = words.flat_map(|(key, item)| key.into_iter().chain([item]));
    let words: Vec<String> = words.map(|word| encode(&word)).collect();
    words.join(delimiter)
}

/// For a place in a path, or for a header.
pub fn single(name: &str, value: Node<'_>, format: Format, encode: Encode) -> String {
    let (start, delimiter, label) = match format.style {
        Style::Label => (".", ".", String::new()),
        Style::Matrix => (";", ";", format!("{}=", encode(name))),
        _ => ("", ",", String::new()),
    };
    if !format.explode {
        return format!("{start}{label}{}", joined(value, format.style, ",", encode));
    }
    let parts = parts(value, format.style).into_iter();
    let parts = parts.map(|(key, item)| match key {
        Some(key) => format!("{}={}", encode(&key), encode(&item)),
        None => format!("{label}{}", encode(&item)),
    });
    format!("{start}{}", parts.collect::<Vec<_>>().join(delimiter))
}

/// Adds `name=value` pairs for a query, a form or a cookie. The error follows the argument's name.
pub fn pairs(
    name: &str,
    value: Node<'_>,
    format: Format,
    encode: Encode,
    out: &mut Pairs,
) -> Result<(), String> {
    if format.style == Style::DeepObject {
        return deep(&in_url(name), value, out);
    }
    if format.explode {
        for (key, item) in parts(value, format.style) {
            out.add(&in_url(key.as_deref().unwrap_or(name)), &encode(&item))?;
        }
        return Ok(());
    }
    let delimiter = match format.style {
        Style::SpaceDelimited => "%20",
        Style::PipeDelimited => "%7C",
        _ => ",",
    };
    // These two delimiters look the same as an item's own characters.
    let is_list = matches!(value.kind(), Kind::Array | Kind::Object);
    if is_list && joined(value, format.style, "", encode).contains(delimiter) {
        return Err("has an item that holds the character which separates its items".into());
    }
    out.add(
        &in_url(name),
        &joined(value, format.style, delimiter, encode),
    )
}

/// OpenAPI defines `a[b]=c` for one level. Below that, this is what Stripe, Rails and PHP read.
fn deep(name: &str, value: Node<'_>, out: &mut Pairs) -> Result<(), String> {
    match value.kind() {
        Kind::Null => Ok(()),
        Kind::Array => (value.children().enumerate())
            .try_for_each(|(index, item)| deep(&format!("{name}%5B{index}%5D"), item, out)),
        Kind::Object => value.members().try_for_each(|(key, item)| {
            if key.contains(['[', ']']) || name.len() + key.len() > LONGEST_KEY {
                return Err("has a key that holds `[` or `]`, or that is too long".into());
            }
            deep(&format!("{name}%5B{}%5D", in_url(&key)), item, out)
        }),
        _ => out.add(name, &in_url(&text(value))),
    }
}

const LONGEST_KEY: usize = 4096;

/// A name is repeated for each item, so the text can be far longer than the arguments.
pub struct Pairs {
    pub text: String,
    delimiter: &'static str,
    most: usize,
}

impl Pairs {
    pub fn new(start: Option<&str>, delimiter: &'static str, most: usize) -> Self {
        Self {
            text: start.unwrap_or_default().into(),
            delimiter,
            most,
        }
    }

    fn add(&mut self, name: &str, value: &str) -> Result<(), String> {
        let delimiter = if self.text.is_empty() {
            ""
        } else {
            self.delimiter
        };
        self.text.extend([delimiter, name, "=", value]);
        match self.text.len() <= self.most {
            true => Ok(()),
            false => Err(format!("takes more than {} bytes as text", self.most)),
        }
    }
}
