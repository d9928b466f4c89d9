//! JSON text as serde writes it, but several times faster on long strings.

use serde_json::{Map, Value};

pub fn object_text(object: &Map<String, Value>) -> String {
    let mut out = Vec::with_capacity(128);
    members(object, &mut out);
    String::from_utf8(out).expect("escaping keeps text UTF-8")
}

fn members(object: &Map<String, Value>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, (key, member)) in object.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        string(key, out);
        out.push(b':');
        match member {
            Value::String(text) => string(text, out),
            Value::Object(object) => members(object, out),
            other => serde_json::to_writer(&mut *out, other).expect("a value is JSON"),
        }
    }
    out.push(b'}');
}

fn needs_escape(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

pub fn string(text: &str, out: &mut Vec<u8>) {
    // With room for the usual share of escapes, a long text is not copied again.
    out.reserve(text.len() + text.len() / 8 + 64);
    out.push(b'"');
    let mut rest = text.as_bytes();
    loop {
        // With no early exit inside a chunk, the compiler tests all its bytes at once.
        let is_plain =
            |chunk: &&[u8; 16]| !chunk.iter().fold(false, |any, &b| any | needs_escape(b));
        let mut plain = rest.as_chunks::<16>().0.iter().take_while(is_plain).count() * 16;
        plain += rest[plain..]
            .iter()
            .take_while(|&&b| !needs_escape(b))
            .count();
        out.extend_from_slice(&rest[..plain]);
        let Some((&byte, after)) = rest[plain..].split_first() else {
            break;
        };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            b'\t' => out.extend_from_slice(br"\t"),
            _ => {
                let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
                out.extend_from_slice(&[
                    b'\\',
                    b'u',
                    b'0',
                    b'0',
                    digit(byte >> 4),
                    digit(byte & 15),
                ]);
            }
        }
        rest = after;
    }
    out.push(b'"');
}
