//! Replacing passages. Nothing outside them changes, not even a line ending.

use std::ops::Range;
use std::time::Duration;

use similar::TextDiff;
use toolcrib_sdk::{Result, bail, data};

use crate::bound::{self, Room};
use crate::encoding::Format;
use crate::{read, write};

#[data]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Edit {
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

pub fn file(path: &str, edits: &[Edit], dry_run: bool, label: Option<&str>) -> Result<String> {
    let bytes = read::whole(path, None)?;
    let format = Format::of(&bytes, label)?;
    let before = format.decode_exactly(&bytes, path)?;
    let mut after = before.to_string();
    for (edit, number) in edits.iter().zip(1..) {
        after = apply(&after, edit)
            .map_err(|error| error.context(format!("nothing was changed; edit {number}")))?;
    }
    // First, so that a call which runs out of memory here has not written.
    let diff = diff(path, &before, &after);
    let encoded = format.encode(&after)?;
    if !dry_run && after != before {
        write::replace(path, &encoded)?;
    }
    Ok(diff)
}

fn apply(text: &str, edit: &Edit) -> Result<String> {
    let [old, new] = [&edit.old_text, &edit.new_text].map(|text| text.replace("\r\n", "\n"));
    if old.is_empty() && !text.is_empty() {
        bail!("oldText is empty");
    }
    let plain = text.replace("\r\n", "\n");
    let mut found: Vec<_> = plain
        .match_indices(&old)
        .map(|(start, _)| start..start + old.len())
        .collect();
    let is_exact = !found.is_empty();
    if !is_exact {
        found = loose_matches(&plain, &old);
    }
    match &found[..] {
        [] => bail!(
            "oldText was not found:\n{}",
            &old[..old.floor_char_boundary(2000)]
        ),
        [first, second, ..] if edit.replace_all != Some(true) => {
            let [first, second] =
                [first, second].map(|at| plain[..at.start].matches('\n').count() + 1);
            bail!(
                "oldText occurs {} times, first on lines {first} and {second}: include more of its surroundings, or set replaceAll",
                found.len()
            )
        }
        _ => {}
    }

    // Where each CRLF's line feed lies in `plain`.
    let shortened: Vec<_> = text
        .match_indices("\r\n")
        .zip(0..)
        .map(|((at, _), earlier)| at - earlier)
        .collect();
    let original = |at: usize| at + shortened.partition_point(|&feed| feed < at);
    let mut edited = String::with_capacity(text.len() + new.len());
    let mut copied = 0;
    for range in found {
        let (start, end) = (original(range.start), original(range.end));
        let new = if is_exact {
            new.clone()
        } else {
            reindented(&new, &old, &plain[range])
        };
        edited += &text[copied..start];
        edited += &if new.contains('\n') && uses_crlf(text, start) {
            new.replace('\n', "\r\n")
        } else {
            new
        };
        copied = end;
    }
    Ok(edited + &text[copied..])
}

/// As the line at this place ends, or else the one before it.
fn uses_crlf(text: &str, at: usize) -> bool {
    let feed = text[at..]
        .find('\n')
        .map(|feed| at + feed)
        .or_else(|| text.rfind('\n'));
    feed.is_some_and(|feed| text[..feed].ends_with('\r'))
}

/// Runs of whole lines that equal `old` but for the space around each line.
fn loose_matches(text: &str, old: &str) -> Vec<Range<usize>> {
    if old.trim().is_empty() {
        return Vec::new();
    }
    // Each line stands between two marks, so that a match starts and ends with a line.
    let squeeze = |text: &str| {
        text.lines()
            .flat_map(|line| ["\0", line.trim(), "\n"])
            .collect::<String>()
    };
    let (haystack, needle) = (squeeze(text), squeeze(old));
    let squeezed_starts: Vec<_> = haystack.match_indices('\0').map(|(at, _)| at).collect();
    let starts: Vec<_> = std::iter::once(0)
        .chain(text.match_indices('\n').map(|(at, _)| at + 1))
        .collect();
    let lines = old.lines().count();
    let range = |(at, _)| {
        let first = squeezed_starts.partition_point(|&start| start < at);
        let end = starts
            .get(first + lines)
            .map_or(text.len(), |next| next - usize::from(!old.ends_with('\n')));
        starts[first]..end
    };
    haystack.match_indices(&needle).map(range).collect()
}

/// Gives `new` the file's indentation wherever it has the one that `old` had in its place.
fn reindented(new: &str, old: &str, in_file: &str) -> String {
    fn indents(text: &str) -> impl Iterator<Item = &str> {
        let filled = text.lines().filter(|line| !line.trim().is_empty());
        filled.map(|line| &line[..line.len() - line.trim_start().len()])
    }
    let first = indents(new).next();
    if first == indents(in_file).next() && first != indents(old).next() {
        return new.to_owned();
    }
    let mut pairs: Vec<_> = indents(old).zip(indents(in_file)).collect();
    // If `old` had nothing like the first line's indentation, that line starts where the old one did.
    if !pairs
        .iter()
        .any(|(given, _)| first.unwrap_or_default().starts_with(given))
    {
        pairs.extend(first.zip(indents(in_file).next()));
    }
    pairs.sort_by_key(|(given, _)| std::cmp::Reverse(given.len()));
    pairs.dedup_by_key(|(given, _)| *given);
    let shift = |line: &str| match pairs.iter().find(|(given, _)| line.starts_with(given)) {
        Some((given, real)) if !line.trim().is_empty() => [real, &line[given.len()..]].concat(),
        _ => line.to_owned(),
    };
    new.split_inclusive('\n').map(shift).collect()
}

fn diff(path: &str, before: &str, after: &str) -> String {
    let changes = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(before, after);
    let (old, new) = (format!("{path}\toriginal"), format!("{path}\tmodified"));
    let mut diff = changes
        .unified_diff()
        .context_radius(4)
        .header(&old, &new)
        .to_string()
        .replace("\r\n", "\n");
    if diff.is_empty() {
        return "The edits change nothing.".into();
    }
    let fitting = bound::fitting(diff.as_bytes().iter(), Room(None).bytes(diff.len()), 0);
    if fitting < diff.len() {
        diff.truncate(diff.floor_char_boundary(fitting));
        diff += "\n[The diff is cut here; all the edits count. Read the file for the rest.]\n";
    }
    let longest = diff.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{diff}{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, old: &str, new: &str, replace_all: bool) -> Result<String> {
        apply(
            text,
            &Edit {
                old_text: old.into(),
                new_text: new.into(),
                replace_all: Some(replace_all),
            },
        )
    }

    #[test]
    fn only_the_passage_changes() {
        for (text, old, new, expected) in [
            (
                "a\r\nb\r\nc\nd\r\n",
                "a\nb",
                "x\ny\nz",
                "x\r\ny\r\nz\r\nc\nd\r\n",
            ),
            ("a\r\nb\nc", "b", "x\r\ny", "a\r\nx\ny\nc"),
            ("a\r\nb\r\n", "\nb\n", "", "a"),
            ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
            ("a\rb", "b", "$&", "a\r$&"),
            ("", "", "new", "new"),
        ] {
            assert_eq!(edited(text, old, new, false).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn a_loose_match_takes_the_indentation_of_the_file() {
        let text = "def f():\r\n\tif x:\r\n\t\ty()\r\n\tz()\r\n";
        let found = edited(text, "if x:\n    y()\n", "if x:\n    w()\n\nv()\n", false).unwrap();
        assert_eq!(
            found,
            "def f():\r\n\tif x:\r\n\t\tw()\r\n\r\n\tv()\r\n\tz()\r\n"
        );
        assert_eq!(edited("  a\n  b", "b  ", "  c", false).unwrap(), "  a\n  c");
    }

    #[test]
    fn a_repeated_passage_is_not_guessed_at() {
        let error = edited("x\ny\nx\n", "x", "z", false)
            .unwrap_err()
            .to_string();
        assert!(error.contains("2 times, first on lines 1 and 3"), "{error}");
        assert_eq!(
            edited("x\r\ny\r\nx\r\n", "x", "z", true).unwrap(),
            "z\r\ny\r\nz\r\n"
        );
    }
}
