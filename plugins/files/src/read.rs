//! Reading text. A UTF-8 file of any size is read only as far as the result needs.

use std::io::{self, BufRead, Cursor, Read, Seek, SeekFrom};

use encoding_rs::UTF_8;
use toolcrib_sdk::{Output, Result, bail};

use crate::bound::{self, Room};
use crate::disk::File;
use crate::encoding::{Format, not_text};
use crate::paths::{Grants, at};

/// For what must be in memory all at once. A few copies fit in the default memory limit.
const MAX_WHOLE_BYTES: u64 = 32 << 20;

/// Which text to read, in the caller's terms. Lines count from 1.
#[derive(Clone, Copy, Default)]
pub struct Part {
    pub head: Option<usize>,
    pub tail: Option<usize>,
    pub start_line: Option<usize>,
    pub end_line: Option<usize>,
    /// In bytes.
    pub offset: u64,
    pub is_numbered: bool,
}

impl Part {
    fn skipped_lines(self) -> usize {
        self.start_line.unwrap_or(1) - 1
    }

    fn check(self) -> Result<()> {
        let (has_start, has_offset) = (self.skipped_lines() > 0, self.offset > 0);
        if has_start && has_offset {
            bail!("give `offset` or `startLine`, not both");
        }
        if self.tail.is_some() && (has_start || has_offset || self.head.or(self.end_line).is_some())
        {
            bail!("`tail` cannot be combined with `head`, `startLine`, `endLine` or `offset`");
        }
        match self.end_line {
            Some(_) if self.head.is_some() => bail!("give `head` or `endLine`, not both"),
            Some(end) if end <= self.skipped_lines() => bail!("`endLine` is before `startLine`"),
            _ => Ok(()),
        }
    }
}

pub fn text(path: &str, part: Part, encoding: Option<&str>, room: Room) -> Result<Output> {
    part.check()?;
    let (text, note) = excerpt(path, part, encoding, room, 0)?;
    let counts_lines = part.is_numbered || part.end_line.is_some();
    let lone_cr = (counts_lines && !text.contains('\n') && text.trim_end().contains('\r'))
        .then(|| "This counts as one line: as in git and grep, a CR alone ends none.".to_owned());
    Ok(bound::with_notes(text, lone_cr.into_iter().chain(note)))
}

/// The page ends with the first file that is cut.
pub fn many(grants: &Grants, paths: &[String], room: Room) -> Output {
    let (mut all, mut cut, mut left) = (String::new(), None, paths);
    let mut used = 0;
    while let [path, rest @ ..] = left
        && cut.is_none()
        && room.fits(used)
    {
        let before = all.len();
        if !all.is_empty() {
            all.push_str("\n---\n");
        }
        let found = grants.to_read(path);
        match found.and_then(|found| excerpt(&found, Part::default(), None, room, used)) {
            Ok((text, note)) => {
                all.extend([path, ":\n", &text, "\n"]);
                cut = note.map(|note| format!("{path}: {note}"));
            }
            Err(error) => all += &format!("{path}: Error - {error}"),
        }
        used += bound::weight(&all.as_bytes()[before..]);
        left = rest;
    }
    let unread = left.first().map(|next| {
        let count = left.len();
        format!("Not read: the last {count} of the paths, from {next} on. Call again with those.")
    });
    bound::with_notes(all, cut.into_iter().chain(unread))
}

fn open(path: &str) -> Result<(File, u64)> {
    let mut file = File::open(path).map_err(at(path))?;
    match file.size().map_err(at(path))? {
        Some(size) => Ok((file, size)),
        None => bail!("{path} is a directory; use list_directory"),
    }
}

pub fn whole(path: &str, max_bytes: Option<u64>) -> Result<Vec<u8>> {
    let max_bytes = max_bytes.unwrap_or(MAX_WHOLE_BYTES);
    let (mut file, size) = open(path)?;
    if size > max_bytes {
        bail!("{path} has {size} bytes, and the limit for this is {max_bytes}");
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.read_to_end(&mut bytes).map_err(at(path))?;
    Ok(bytes)
}

/// The text, and a note if it was cut. `used` bytes of the result are taken already.
fn excerpt(
    path: &str,
    part: Part,
    label: Option<&str>,
    room: Room,
    used: usize,
) -> Result<(String, Option<String>)> {
    let (mut reader, size) = open(path)?;
    let format = Format::of(reader.fill_buf().map_err(at(path))?, label)?;
    // Files in /proc claim a size of 0, so the size only tells whether the bound can matter.
    let growth = if part.is_numbered { 12 } else { 3 };
    let at_most = usize::try_from(size.saturating_mul(growth)).unwrap_or(usize::MAX);
    let room = room
        .bytes(at_most.saturating_add(used))
        .saturating_sub(used);
    let (bytes, note) = if format.encoding == UTF_8 {
        reader.consume(format.mark);
        Source {
            reader,
            start: format.mark as u64,
            size,
            room,
        }
        .read(part)
    } else {
        let bytes = whole(path, None)?;
        let text = format.encoding.decode(&bytes).0;
        Source {
            reader: Cursor::new(text.as_bytes()),
            start: 0,
            size: text.len() as u64,
            room,
        }
        .read(part)
    }
    .map_err(at(path))?;
    // Naming an encoding reads a damaged file too, with marks where bytes are bad.
    match String::from_utf8(bytes) {
        Ok(text) if label.is_some() || memchr::memchr(0, text.as_bytes()).is_none() => {
            Ok((text, note))
        }
        Err(error) if label.is_some() => {
            Ok((String::from_utf8_lossy(error.as_bytes()).into(), note))
        }
        _ => Err(not_text(path, format.encoding)),
    }
}

/// UTF-8, with the reader at `start`.
struct Source<R> {
    reader: R,
    start: u64,
    size: u64,
    room: usize,
}

type Excerpt = io::Result<(Vec<u8>, Option<String>)>;

impl<R: BufRead + Seek> Source<R> {
    fn read(self, part: Part) -> Excerpt {
        match part.tail {
            Some(lines) => self.tail(lines, part.is_numbered),
            None => self.forwards(part),
        }
    }

    /// The number of the line that holds this byte. It takes a pass over all before it.
    fn line_at(&mut self, position: u64) -> io::Result<usize> {
        self.reader.seek(SeekFrom::Start(self.start))?;
        let (mut before, mut line) = ((&mut self.reader).take(position - self.start), 1);
        while let chunk @ [_, ..] = before.fill_buf()? {
            line += memchr::memchr_iter(b'\n', chunk).count();
            let length = chunk.len();
            before.consume(length);
        }
        Ok(line)
    }

    /// The most that a line's number and its escaped tab can add.
    fn per_line(&self, is_numbered: bool) -> usize {
        let digits = self.size.max(self.room as u64).max(1).ilog10() as usize + 1;
        if is_numbered { digits + 2 } else { 0 }
    }

    fn forwards(mut self, part: Part) -> Excerpt {
        let (mut position, mut line) = (self.start, 1);
        if part.offset > position {
            if part.is_numbered || part.end_line.is_some() {
                line = self.line_at(part.offset)?;
            }
            position = self.reader.seek(SeekFrom::Start(part.offset))?;
        }
        for _ in 0..part.skipped_lines() {
            let length = self.reader.skip_until(b'\n')?;
            if self.reader.fill_buf()?.is_empty() {
                let lines = line - usize::from(length == 0);
                return Ok((
                    Vec::new(),
                    Some(format!("The file has only {lines} lines.")),
                ));
            }
            (position, line) = (position + length as u64, line + 1);
        }
        let lines = part
            .head
            .or(part.end_line.map(|end| end.saturating_sub(line - 1)));
        let per_line = self.per_line(part.is_numbered);
        let shown = |bytes: Vec<u8>| {
            if part.is_numbered {
                numbered(&bytes, line)
            } else {
                bytes
            }
        };
        let mut bytes = Vec::new();
        let mut reader = self.reader.take(self.room as u64 + 1);
        if let Some(lines) = lines {
            for _ in 0..lines {
                if reader.read_until(b'\n', &mut bytes)? == 0 {
                    break;
                }
            }
        } else {
            bytes.reserve(self.size.saturating_sub(position).min(self.room as u64) as usize + 1);
            reader.read_to_end(&mut bytes)?;
        }
        let fitting = bound::fitting(bytes.iter(), self.room, per_line);
        if bytes.len() == fitting {
            let mut bytes = shown(bytes);
            if lines.is_some() && bytes.pop_if(|last| *last == b'\n').is_some() {
                bytes.pop_if(|last| *last == b'\r');
            }
            return Ok((bytes, None));
        }
        let line_end = memchr::memrchr(b'\n', &bytes[..fitting]).map(|newline| newline + 1);
        bytes.truncate(
            line_end
                .or_else(|| bytes[..=fitting].iter().rposition(starts_a_character))
                .unwrap_or(fitting),
        );
        let next = position + bytes.len() as u64;
        let instead = if part.skipped_lines() > 0 {
            " in place of startLine"
        } else {
            ""
        };
        Ok((
            shown(bytes),
            Some(format!(
                "Cut at byte {next} of {}: call read_text_file with offset={next}{instead} for more. maxBytes gives larger pages.",
                self.size
            )),
        ))
    }

    fn tail(mut self, lines: usize, is_numbered: bool) -> Excerpt {
        let (bytes, note) = self.backwards(lines, self.per_line(is_numbered))?;
        if !is_numbered {
            return Ok((bytes, note));
        }
        let position = self.size.saturating_sub(bytes.len() as u64).max(self.start);
        Ok((numbered(&bytes, self.line_at(position)?), note))
    }

    fn backwards(&mut self, lines: usize, per_line: usize) -> Excerpt {
        let mut window = self.room.min(16 << 10);
        loop {
            let from = self.size.saturating_sub(window as u64).max(self.start);
            self.reader.seek(SeekFrom::Start(from))?;
            let mut bytes = Vec::with_capacity(window + 1);
            (&mut self.reader)
                .take(window as u64)
                .read_to_end(&mut bytes)?;
            let excess = bytes.len() - bound::fitting(bytes.iter().rev(), self.room, per_line);
            bytes.drain(..excess);
            let body = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
            if let Some(newline) = memchr::memrchr_iter(b'\n', body).nth(lines - 1) {
                return Ok((bytes.split_off(newline + 1), None));
            }
            if from == self.start && excess == 0 {
                return Ok((bytes, None));
            }
            if window == self.room || excess > 0 {
                let line_start = memchr::memchr(b'\n', body).map(|newline| newline + 1);
                let first = line_start
                    .or_else(|| bytes.iter().position(starts_a_character))
                    .unwrap_or(0);
                let note = "Only the end of those lines fits: raise maxBytes, or read the rest with startLine.";
                return Ok((bytes.split_off(first), Some(note.into())));
            }
            window = self.room.min(window.saturating_mul(4));
        }
    }
}

/// Each line with its number and a tab before it.
fn numbered(text: &[u8], first: usize) -> Vec<u8> {
    let mut all = Vec::with_capacity(text.len() * 5 / 4);
    for (line, number) in text.split_inclusive(|byte| *byte == b'\n').zip(first..) {
        all.extend_from_slice(number.to_string().as_bytes());
        all.push(b'\t');
        all.extend_from_slice(line);
    }
    all
}

fn starts_a_character(byte: &u8) -> bool {
    byte & 0xC0 != 0x80
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, room: usize, part: Part) -> (String, Option<String>) {
        let source = Source {
            reader: Cursor::new(text),
            start: 0,
            size: text.len() as u64,
            room,
        };
        let (bytes, note) = source.read(part).unwrap();
        (String::from_utf8(bytes).unwrap(), note)
    }

    #[test]
    fn pages_of_any_size_add_up_to_the_file() {
        let text = "один\nsecond 🙂 line, and a long one\r\n\nlast";
        for room in 5..60 {
            let mut all = String::new();
            loop {
                let offset = all.len() as u64;
                let (page, note) = read(
                    text,
                    room,
                    Part {
                        offset,
                        ..Part::default()
                    },
                );
                all += &page;
                let Some(note) = note else { break };
                assert!(note.contains(&format!("offset={} ", all.len())), "{note}");
            }
            assert_eq!(all, text);
        }
    }

    #[test]
    fn a_tail_counts_lines_whether_or_not_the_last_is_ended() {
        let last = |lines| Part {
            tail: Some(lines),
            ..Part::default()
        };
        assert_eq!(read("a\nb\nc\n", 99, last(2)).0, "b\nc\n");
        assert_eq!(read("a\nb\nc", 99, last(2)).0, "b\nc");
        assert_eq!(read("a\nb", 99, last(5)).0, "a\nb");
        let (text, note) = read("aaaa\nbbbb\ncccc\n", 8, last(3));
        assert_eq!((text.as_str(), note.is_some()), ("cccc\n", true));
    }
}
