//! JSON that is kept as text.
//!
//! A `serde_json::Value` rounds large numbers, and takes up to a hundred times the memory of its
//! text. So arguments and structured results stay text, with an index of 8 bytes for each value.

mod decimal;
mod node;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use decimal::Decimal;
pub use node::{Children, Kind, Members, Node};

/// With the two levels of a message around it, this is the most that serde_json reads.
pub const MAX_DEPTH: usize = 125;

/// The most that a [`Json`] takes for each byte of its text: the byte, and the index of `0,0,0`.
pub const MEMORY_PER_BYTE: usize = 1 + size_of::<Token>() / 2;

/// Offsets are 32 bits wide, and an escape can grow threefold.
const MAX_BYTES: usize = 1 << 30;

/// Valid JSON with no white space and one spelling for each string. Numbers are as written.
#[derive(Debug, Clone)]
pub struct Json {
    text: String,
    tokens: Box<[Token]>,
    has_whole_floats: bool,
}

/// A key or a value, followed by those inside it.
#[derive(Debug, Clone, Copy)]
struct Token {
    start: u32,
    /// This token and those inside it.
    count: u32,
}

/// What clients or plugins could not read back, or would read in different ways.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("it is larger than 1 GiB")]
    TooLarge,
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the number {0:.40} is out of range")]
    OutOfRange(String),
    #[error("the integer {0:.40} does not fit in 64 bits")]
    WideInteger(String),
    #[error("a string holds a lone surrogate, which is half of a character")]
    LoneSurrogate,
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::from_raw(serde_json::from_str(text)?)
    }

    /// serde has checked the syntax of a `RawValue`, so this only has to find the tokens.
    pub fn from_raw(raw: &RawValue) -> Result<Self, Error> {
        let mut rest = raw.get();
        if rest.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        let mut text = String::with_capacity(rest.len());
        // Room that stays unused is never touched, while growing would copy.
        let mut tokens = Vec::with_capacity(rest.len() / 2 + 1);
        let mut open = Vec::new();
        let mut has_whole_floats = false;
        while let Some(&first) = rest.as_bytes().first() {
            let token = Token {
                start: text.len() as u32,
                count: 1,
            };
            let mut take = |length| {
                let taken;
                (taken, rest) = rest.split_at(length);
                taken
            };
            match first {
                b' ' | b'\t' | b'\r' | b'\n' => _ = take(1),
                b',' | b':' => text.push_str(take(1)),
                b'[' | b'{' if open.len() == MAX_DEPTH => return Err(Error::TooDeep),
                b'[' | b'{' => {
                    open.push(tokens.len());
                    tokens.push(token);
                    text.push_str(take(1));
                }
                b']' | b'}' => {
                    let opening = open.pop().expect("brackets are balanced");
                    tokens[opening].count = (tokens.len() - opening) as u32;
                    text.push_str(take(1));
                }
                b'"' => {
                    tokens.push(token);
                    rest = copy_string(rest, &mut text)?;
                }
                _ => {
                    let word;
                    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                    (word, rest) = rest.split_at(rest.bytes().take_while(is_part).count());
                    if !first.is_ascii_alphabetic() {
                        has_whole_floats |= is_whole_float(word)?;
                    }
                    tokens.push(token);
                    text.push_str(word);
                }
            }
        }
        Ok(Self {
            text,
            tokens: tokens.into(),
            has_whole_floats,
        })
    }

    pub fn empty_object() -> Self {
        Self::parse("{}").expect("this is JSON")
    }

    pub fn root(&self) -> Node<'_> {
        Node::new(&self.text, &self.tokens)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// How many keys and values it has.
    pub fn tokens(&self) -> usize {
        self.tokens.len()
    }

    /// The memory that it takes.
    pub fn footprint(&self) -> usize {
        self.text.capacity() + size_of_val(&*self.tokens)
    }

    /// Whether it may hold an integer that is written like `2.0` or `1e3`.
    pub fn has_whole_floats(&self) -> bool {
        self.has_whole_floats
    }

    /// Fails if a `Value` of it would hold another integer than the one written.
    pub fn check_fits_value(&self) -> Result<(), Error> {
        let is_wide = |node: Node<'_>| {
            let text = node.text();
            let is_wide = node.kind() == Kind::Number
                && !is_float(text)
                && text.parse::<i64>().is_err()
                && text.parse::<u64>().is_err();
            is_wide.then(|| Error::WideInteger(text.into()))
        };
        self.root().find_map(&is_wide).map_or(Ok(()), Err)
    }

    pub fn to_value(&self) -> Result<Value, Error> {
        self.check_fits_value()?;
        Ok(serde_json::from_str(&self.text)?)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.root().serialize(out)
    }
}

/// `text` as a JSON string.
pub fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("any string can be written")
}

/// Whether a number is written with a point or an exponent.
pub fn is_float(number: &str) -> bool {
    number.bytes().any(|byte| b".eE".contains(&byte))
}

fn is_whole_float(number: &str) -> Result<bool, Error> {
    // A shorter integer is always in range.
    if number.len() < f64::MAX_10_EXP as usize && !is_float(number) {
        return Ok(false);
    }
    match number.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok(is_float(number) && value.fract() == 0.0),
        _ => Err(Error::OutOfRange(number.into())),
    }
}

/// Copies the string that `json` starts with, spelled as [`quoted`] would, and gives the rest.
fn copy_string<'a>(json: &'a str, out: &mut String) -> Result<&'a str, Error> {
    let bytes = json.as_bytes();
    let (mut end, mut is_canonical) = (1, true);
    loop {
        end += memchr::memchr2(b'"', b'\\', &bytes[end..]).expect("strings are closed");
        if bytes[end] == b'"' {
            break;
        }
        is_canonical &= matches!(bytes[end + 1], b'"' | b'\\' | b'n' | b'r' | b't');
        end += 2;
    }
    let (string, rest) = json.split_at(end + 1);
    if is_canonical {
        out.push_str(string);
    } else {
        let decoded: String = serde_json::from_str(string).map_err(|_| Error::LoneSurrogate)?;
        out.push_str(&quoted(&decoded));
    }
    Ok(rest)
}

#[cfg(test)]
mod tests;
