//! One page of a text that may be long.

use std::fmt;

use toolcrib_sdk::serde::Serialize;
use toolcrib_sdk::{Error, Result, serde_json};

/// As JSON. Codex cuts the middle out of a result of over 40,000 bytes.
const PAGE_BYTES: usize = 32_000;
/// With escapes, the most still fits the default output limit.
const ALLOWED_BYTES: (usize, usize) = (1000, 4 << 20);
/// Of a longer line, as in minified code, this much is shown.
const LONGEST_LINE: usize = 400;

/// The size of a page, given the caller's `max_bytes`.
pub fn size(max_bytes: Option<usize>) -> usize {
    let asked = max_bytes.filter(|bytes| *bytes > 0);
    asked.map_or(PAGE_BYTES, |it| it.clamp(ALLOWED_BYTES.0, ALLOWED_BYTES.1))
}

pub fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |json| json.len() + 1)
}

/// A line of a file, or the part of it around the byte `at`.
pub fn excerpt(line: &[u8], at: usize) -> String {
    let boundary = |at: usize| {
        let rest = line[at..].iter().take(3);
        at + rest.take_while(|byte| **byte & 0xc0 == 0x80).count()
    };
    let start = (at.saturating_sub(LONGEST_LINE / 4)).min(line.len().saturating_sub(LONGEST_LINE));
    let end = boundary(line.len().min(start + LONGEST_LINE));
    let start = if start > 0 { boundary(start) } else { 0 };
    let [before, after] = [start > 0, end < line.len()].map(|is_cut| if is_cut { "…" } else { "" });
    format!(
        "{before}{}{after}",
        String::from_utf8_lossy(&line[start..end])
    )
}

pub struct Page {
    offset: usize,
    size: usize,
    left_to_skip: usize,
    text: String,
}

impl Page {
    pub fn new(offset: Option<usize>, max_bytes: Option<usize>) -> Self {
        Self {
            offset: offset.unwrap_or(0),
            size: size(max_bytes),
            left_to_skip: offset.unwrap_or(0),
            text: String::new(),
        }
    }

    /// Whatever is written from now on is for a later page.
    pub fn is_full(&self) -> bool {
        self.text.len() > self.size
    }

    pub fn push(&mut self, text: &str) {
        let skipped = self.left_to_skip.min(text.len());
        self.left_to_skip -= skipped;
        if !self.is_full() {
            let rest = &text[text.ceil_char_boundary(skipped)..];
            self.text += &rest[..rest.ceil_char_boundary(self.size + 1)];
        }
    }

    /// Lets `write!` be used, with no result to check.
    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) {
        self.push(&text.to_string());
    }

    pub fn finish(mut self, if_empty: &str) -> Result<String> {
        let mut size = 0;
        let overflows = |byte| {
            size += match byte {
                b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
                ..b' ' => 6,
                _ => 1,
            };
            size > self.size
        };
        if let Some(most) = self.text.bytes().position(overflows) {
            let most = self.text.floor_char_boundary(most);
            let end = self.text[..most].rfind('\n').map_or(most, |at| at + 1);
            self.text.truncate(end);
            let next = self.offset + end;
            self.text += &format!("\n[There is more. Call again with offset={next}.]");
        }
        match (self.text.is_empty(), self.offset) {
            (false, _) => Ok(self.text),
            (true, 0) => Ok(if_empty.into()),
            (true, _) => Err(Error::invalid_arguments("`offset` is past the end")),
        }
    }
}
