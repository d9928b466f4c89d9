//! Cuts input into lines, holding no more than one message of the largest size.

use rmcp::model::RequestId;

use crate::mcp::message::{self, MAX_BYTES};

const READ_SIZE: usize = 64 << 10;
/// A buffer that grew past this is given back once it is empty.
pub const KEPT_BYTES: usize = 4 << 20;
/// How much of each end of a line that is too long is searched for its id.
const ID_WINDOW: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Text(&'a [u8]),
    TooLong(Option<RequestId>),
}

#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// `start..end` is unread, and `start..scanned` has no newline.
    start: usize,
    scanned: usize,
    end: usize,
    /// While an overlong line is being discarded, the id that was found at its start.
    skipping: Option<Option<RequestId>>,
}

impl Lines {
    /// Where to read to, once [`Self::next`] has no more.
    pub fn space(&mut self) -> &mut [u8] {
        if self.end - self.start > MAX_BYTES {
            let head = &self.buffer[self.start..][..ID_WINDOW];
            self.skipping
                .get_or_insert_with(|| message::leading_id(head));
            self.start = self.end - ID_WINDOW;
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.scanned, self.end) =
                (0, self.scanned - self.start, self.end - self.start);
        }
        if self.end == 0 && self.buffer.len() > KEPT_BYTES {
            self.buffer = Vec::new();
        }
        if self.buffer.len() - self.end < READ_SIZE / 2 {
            self.buffer
                .resize((2 * self.end).clamp(READ_SIZE, MAX_BYTES + READ_SIZE), 0);
        }
        &mut self.buffer[self.end..]
    }

    pub fn filled(&mut self, count: usize) {
        self.end += count;
    }

    /// At the end of input, the last line needs no newline.
    pub fn finish(&mut self) {
        self.space()[0] = b'\n';
        self.filled(1);
    }

    /// Blank lines are skipped.
    pub fn next(&mut self) -> Option<Line<'_>> {
        loop {
            let Some(newline) = memchr::memchr(b'\n', &self.buffer[self.scanned..self.end]) else {
                self.scanned = self.end;
                return None;
            };
            let line = self.start..self.scanned + newline;
            (self.start, self.scanned) = (line.end + 1, line.end + 1);
            let text = &self.buffer[line.clone()];
            if self.skipping.is_some() || text.len() > MAX_BYTES {
                let id = self
                    .skipping
                    .take()
                    .unwrap_or_else(|| message::leading_id(&text[..ID_WINDOW]));
                let tail = &text[text.len().saturating_sub(ID_WINDOW)..];
                return Some(Line::TooLong(id.or_else(|| message::trailing_id(tail))));
            }
            if !text.trim_ascii().is_empty() {
                return Some(Line::Text(&self.buffer[line]));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each line, or the id of one that is too long.
    fn cut(mut input: &[u8], read_size: usize) -> Vec<Result<Vec<u8>, Option<RequestId>>> {
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        loop {
            let space = lines.space();
            let count = input.len().min(read_size).min(space.len());
            space[..count].copy_from_slice(input.split_off(..count).unwrap());
            lines.filled(count);
            if count == 0 {
                lines.finish();
            }
            while let Some(line) = lines.next() {
                found.push(match line {
                    Line::Text(text) => Ok(text.to_vec()),
                    Line::TooLong(id) => Err(id),
                });
            }
            assert!(lines.buffer.len() <= MAX_BYTES + READ_SIZE);
            if count == 0 {
                return found;
            }
        }
    }

    #[test]
    fn a_line_that_is_too_long_is_skipped_and_its_id_kept() {
        for size in [MAX_BYTES, 3 * MAX_BYTES] {
            let filler = "x".repeat(size);
            let input =
                format!("{{\"id\":1,\"a\":\"{filler}\"}}\n{{\"a\":\"{filler}\",\"id\":2}}\nnext");
            let id = |number| Err(Some(RequestId::Number(number)));
            assert_eq!(
                cut(input.as_bytes(), usize::MAX),
                [id(1), id(2), Ok(b"next".to_vec())]
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_do_not_depend_on_how_input_arrives(input in "[ab \r\n]{0,200}", read_size in 1..50usize) {
            let expected = input.split('\n').filter(|line| !line.trim().is_empty());
            let expected: Vec<_> = expected.map(|line| Ok(line.as_bytes().to_vec())).collect();
            prop_assert_eq!(cut(input.as_bytes(), read_size), expected);
        }
    }
}
