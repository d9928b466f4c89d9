//! How much one result may hold. Every size here is that of the JSON.

use toolcrib_sdk::serde::Serialize;
use toolcrib_sdk::serde_json;

/// Codex cuts the middle out of a result of over 40,000 bytes.
pub const PAGE_BYTES: usize = 32_000;

pub fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |json| json.len())
}

/// How many of the first items fit in an array of `bytes`.
pub fn fitting(items: &[impl Serialize], bytes: usize) -> usize {
    let mut total = 0;
    let fits = |size: &usize| {
        total += size + 1;
        total <= bytes
    };
    items.iter().map(json_size).take_while(fits).count()
}

/// `text` from the character `start` on. If that is cut, `advice` is told where the rest starts.
pub fn excerpt(text: &str, start: usize, bytes: usize, advice: impl Fn(usize) -> String) -> String {
    let (mut shown, mut size) = (String::new(), 0);
    for (place, c) in text.chars().enumerate().skip(start) {
        size += match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => c.len_utf8(),
        };
        if size > bytes {
            return format!("{shown}\n[cut: {}]", advice(place));
        }
        shown.push(c);
    }
    shown
}
