//! Writes one change in the form of `git diff`, which `git apply` reads.

use std::ops::Range;

use gix_hash::ObjectId;
use gix_imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};
use gix_object::bstr::ByteSlice;
use toolcrib_sdk::Result;

use super::{Change, Options, Version};
use crate::page::Page;
use crate::repository::Repository;
use crate::store::Item;

/// Git calls a file binary if it has a zero byte this near the start.
const BINARY_PROBE: usize = 8000;
const LONGEST_HEADING: usize = 80;

type Lines<'a> = InternedInput<&'a [u8]>;

pub fn short(id: ObjectId) -> String {
    id.to_hex_with_len(7).to_string()
}

pub fn looks_like_text(data: &[u8]) -> bool {
    !data[..data.len().min(BINARY_PROBE)].contains(&0)
}

/// A path that could be misread goes in quotes, with C's escapes.
pub fn quoted(prefix: &str, path: &[u8]) -> String {
    let mut text = String::from(prefix);
    for chunk in ByteSlice::utf8_chunks(path) {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' | '\t' | '\n' | '\r' => text.extend(character.escape_default()),
                _ if character.is_ascii_control() => text += &format!("\\{:03o}", character as u8),
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    match text.len() == prefix.len() + path.len() {
        true => text,
        false => format!("\"{text}\""),
    }
}

pub(super) fn write(
    repository: &Repository,
    change: &Change,
    options: &Options,
    page: &mut Page,
) -> Result<()> {
    let sides = [change.old.as_ref(), change.new.as_ref()];
    match sides {
        // A file that became a symlink, or the like, is a removal and an addition.
        [Some(old), Some(new)] if old.item.kind() != new.item.kind() && !options.stat => {
            write_sides(repository, [Some(old), None], None, options, page)?;
            write_sides(repository, [None, Some(new)], None, options, page)
        }
        _ => write_sides(repository, sides, change.similarity, options, page),
    }
}

fn write_sides(
    repository: &Repository,
    sides: [Option<&Version>; 2],
    similarity: Option<usize>,
    options: &Options,
    page: &mut Page,
) -> Result<()> {
    let [old, new] = sides;
    let (Some(first), Some(last)) = (old.or(new), new.or(old)) else {
        return Ok(());
    };
    let ids = sides.map(|side| side.map_or(repository.store.hash.null(), |it| it.item.id));
    if !options.stat {
        let paths = [quoted("a/", &first.path), quoted("b/", &last.path)];
        writeln!(page, "diff --git {}", paths.join(" "));
        write_header(sides, ids, similarity, page);
        if ids[0] == ids[1] && !last.is_dirty() {
            return Ok(());
        }
    }

    let [before, after] = sides.map(|side| side.map(|it| it.contents(repository)).transpose());
    let contents = [before?, after?];
    let [before, after] = [0, 1].map(|side| -> Result<_> {
        let (Some(version), Some(object)) = (sides[side], &contents[side]) else {
            return Ok(Some(&[][..]));
        };
        let is_text = match version.item.kind() {
            Item::FILE => {
                let mut attributes = repository.attributes.borrow_mut();
                let diff = attributes.get(repository, &version.path, "diff")?;
                diff.as_ref().as_bool()
            }
            _ => Some(true),
        };
        let data = object.as_ref().map(|object| &object.data[..]);
        Ok(data.filter(|data| is_text.unwrap_or_else(|| looks_like_text(data))))
    });
    let (before, after) = (before?, after?);
    let compared = before.zip(after).map(|(before, after)| {
        let lines = InternedInput::new(before, after);
        let mut diff = Diff::compute(Algorithm::Myers, &lines);
        diff.postprocess_lines(&lines);
        (lines, diff)
    });

    if options.stat {
        match &compared {
            Some(_) if ids[0] == ids[1] => page.push("0\t0\t"),
            Some((_, diff)) => write!(
                page,
                "{}\t{}\t",
                diff.count_additions(),
                diff.count_removals()
            ),
            None => page.push("-\t-\t"),
        }
        if similarity.is_some() {
            write!(page, "{} => ", quoted("", &first.path));
        }
        writeln!(page, "{}", quoted("", &last.path));
        return Ok(());
    }
    let names = [("a/", old), ("b/", new)]
        .map(|(prefix, side)| side.map_or("/dev/null".into(), |it| quoted(prefix, &it.path)));
    let Some((lines, diff)) = compared else {
        writeln!(page, "Binary files {} and {} differ", names[0], names[1]);
        return Ok(());
    };
    let hunks: Vec<Hunk> = diff.hunks().collect();
    if !hunks.is_empty() {
        for (mark, name) in ["---", "+++"].iter().zip(names) {
            let end = if name.contains(' ') { "\t" } else { "" };
            writeln!(page, "{mark} {name}{end}");
        }
        write_hunks(&lines, &hunks, options.context, page);
    }
    Ok(())
}

fn write_header(
    sides: [Option<&Version>; 2],
    ids: [ObjectId; 2],
    similarity: Option<usize>,
    page: &mut Page,
) {
    let mut same_mode = String::new();
    match sides.map(|side| side.map(|it| it.item.mode)) {
        [Some(old), Some(new)] if old == new => same_mode = format!(" {old:06o}"),
        [Some(old), Some(new)] => writeln!(page, "old mode {old:06o}\nnew mode {new:06o}"),
        [Some(old), None] => writeln!(page, "deleted file mode {old:06o}"),
        [None, new] => writeln!(page, "new file mode {:06o}", new.unwrap_or_default()),
    }
    if let (Some(similarity), [Some(old), Some(new)]) = (similarity, sides) {
        writeln!(page, "similarity index {similarity}%");
        writeln!(page, "rename from {}", quoted("", &old.path));
        writeln!(page, "rename to {}", quoted("", &new.path));
    }
    if ids[0] != ids[1] {
        writeln!(page, "index {}{same_mode}", ids.map(short).join(".."));
    }
}

fn write_hunks(lines: &Lines<'_>, hunks: &[Hunk], context: u32, page: &mut Page) {
    let (mut heading, mut searched) = (String::new(), 0);
    for group in hunks.chunk_by(|one, next| next.before.start - one.before.end <= 2 * context) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let lead = context.min(first.before.start);
        let trail = context.min(lines.before.len() as u32 - last.before.end);
        let before = first.before.start - lead..last.before.end + trail;
        let after = first.after.start - lead..last.after.end + trail;

        let above = tokens(&lines.before, searched..before.start).iter().rev();
        let mut above = above.map(|&token| lines.interner[token]);
        // With no rule for the language, git names the nearest line that starts with a word.
        if let Some(line) =
            above.find(|line| line[0].is_ascii_alphabetic() || b"_$".contains(&line[0]))
        {
            let line = String::from_utf8_lossy(line);
            let line = &line[..line.floor_char_boundary(LONGEST_HEADING)];
            heading = format!(" {}", line.trim_ascii_end());
        }
        searched = before.start;
        writeln!(page, "@@ -{} +{} @@{heading}", span(&before), span(&after));

        let mut write = |mark, side, range| write_lines(mark, lines, tokens(side, range), page);
        let mut at = before.start;
        for hunk in group {
            write(" ", &lines.before, at..hunk.before.start);
            write("-", &lines.before, hunk.before.clone());
            write("+", &lines.after, hunk.after.clone());
            at = hunk.before.end;
        }
        write(" ", &lines.before, at..before.end);
    }
}

fn tokens(side: &[Token], range: Range<u32>) -> &[Token] {
    &side[range.start as usize..range.end as usize]
}

fn write_lines(mark: &str, lines: &Lines<'_>, tokens: &[Token], page: &mut Page) {
    for line in tokens.iter().map(|&token| lines.interner[token]) {
        page.push(mark);
        page.push(&String::from_utf8_lossy(line));
        if !line.ends_with(b"\n") {
            page.push("\n\\ No newline at end of file\n");
        }
    }
}

fn span(lines: &Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => (lines.start + 1).to_string(),
        length => format!("{},{length}", lines.start + 1),
    }
}
