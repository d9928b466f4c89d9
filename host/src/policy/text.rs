//! Keeps text from plugins and users inert.

use std::borrow::Cow;

/// Escapes control and direction characters, keeping newlines and tabs.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_active(c) && !matches!(c, '\n' | '\t'))
}

/// Like [`printable`], on one line.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, is_active)
}

/// The same JSON, with escapes for the active characters that JSON itself lets stand.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && is_active(c) {
            inert.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            inert.push(c);
        }
    }
    inert
}

/// At most `bytes` of `text`, cut between characters.
pub fn clipped(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A plugin's longer lines, log messages and panic messages are cut.
pub const LONGEST_LINE: usize = 8 << 10;

pub fn shorten(mut text: String) -> String {
    if text.len() > LONGEST_LINE {
        text.truncate(text.floor_char_boundary(LONGEST_LINE));
        text.push('…');
    }
    text
}

/// `word` as one argument of a shell command.
pub fn shell_word(word: &str) -> String {
    let word = one_line(word);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+%".contains(c);
    if !word.is_empty() && !word.starts_with('=') && word.chars().all(is_plain) {
        word.into_owned()
    } else if cfg!(windows) {
        // PowerShell takes typographic quotes for plain ones.
        let quotes = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];
        format!("'{}'", word.replace(quotes, "''"))
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Whether `c` drives a terminal, reorders the text around it, or hides text from a reader.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if needs_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(
            printable("a\x1b[2J\r\u{202e}é\n"),
            "a\\u{1b}[2J\\r\\u{202e}é\n"
        );
        assert_eq!(one_line("a\nb\u{9b}"), "a\\nb\\u{9b}");
    }

    #[cfg(unix)]
    #[test]
    fn a_shell_reads_a_word_back() {
        for word in [
            "",
            "a b",
            "it's",
            "$(id)",
            "*.example.com",
            "~",
            "a\\b",
            "é!",
            "{a,b}",
        ] {
            assert_eq!(shlex::split(&shell_word(word)).unwrap(), [word]);
        }
        assert_eq!(
            shell_word("https://a.example:8443"),
            "https://a.example:8443"
        );
    }
}
