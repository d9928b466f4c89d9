//! Splits a CSV file into rows, and finds its delimiter and its header.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use csv::{ErrorKind, ReaderBuilder, StringRecord};
use encoding_rs_io::DecodeReaderBytesBuilder;
use toolcrib_sdk::{Result, bail};

use super::number::is_number;

/// Of two that fit equally, the later wins: `1,5;2,5` has decimal commas.
const DELIMITERS: [u8; 4] = *b"|,;\t";
const SAMPLE_BYTES: u64 = 256 << 10;
const SAMPLE_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 20;
/// Added as a last row. The parser accepts a quote that never closes, which then takes this in.
const END: &str = "\0end";
const NOT_UTF_8: &str = "is not UTF-8 text. Save the file as \"CSV UTF-8\"";

pub struct Layout {
    pub delimiter: u8,
    /// Excel writes and obeys a first line such as `sep=;`.
    has_sep_line: bool,
    /// Whether the header has a space after each delimiter, as in a file that was typed.
    is_padded: bool,
    /// The rows above the header.
    pub titles: Vec<String>,
}

impl Layout {
    pub fn of(path: &Path) -> Result<Self> {
        let mut sample = Vec::new();
        text(path)?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        if sample.contains(&0) {
            bail!("it holds NUL bytes, so it {NOT_UTF_8}");
        }
        let declared = match sample[..] {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(delimiter),
            _ => None,
        };
        let sample = String::from_utf8_lossy(&sample[declared.map_or(0, |_| 5)..]);
        let rows = |delimiter| -> Vec<_> {
            let records = reader(sample.as_bytes(), delimiter)
                .into_records()
                .flatten();
            records
                .filter(|row| filled(row) > 0)
                .take(SAMPLE_ROWS)
                .collect()
        };
        let fits = DELIMITERS.map(|delimiter| (fit(&rows(delimiter)), delimiter));
        let best = fits.into_iter().filter(|it| it.0 > 0).max_by_key(|it| it.0);
        // A file of one column is not split at all, so that 1,5 stays one value.
        let delimiter = declared.or(best.map(|it| it.1)).unwrap_or(b'\x1f');
        let rows = rows(delimiter);
        let titles = titles(&rows);
        let is_padded =
            |row: &StringRecord| row.len() > 1 && row.iter().skip(1).all(|it| it.starts_with(' '));
        Ok(Self {
            delimiter,
            has_sep_line: declared.is_some(),
            is_padded: rows.get(titles.len()).is_some_and(is_padded),
            titles,
        })
    }

    /// Calls `visit` with each row that is not blank, from the header on, and its line. That
    /// can be too low: the parser counts blank lines, and the LF of a CRLF, with the next row.
    pub fn each_row(
        &self,
        path: &Path,
        mut visit: impl FnMut(&StringRecord, u64) -> Result<()>,
    ) -> Result<()> {
        let end = format!("\n{END}");
        let mut reader = reader(text(path)?.chain(end.as_bytes()), self.delimiter);
        let mut to_skip = usize::from(self.has_sep_line) + self.titles.len();
        let mut row = StringRecord::new();
        loop {
            let line = reader.position().line();
            let is_read = reader.read_record(&mut row);
            if let Err(error) = &is_read
                && matches!(error.kind(), ErrorKind::Utf8 { .. })
            {
                bail!("the row near line {line} {NOT_UTF_8}");
            }
            if !is_read? || row.as_slice() == END {
                return Ok(());
            }
            if row.as_slice().ends_with(END) {
                bail!("the row near line {line} opens a quote that never closes");
            }
            if row.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            if self.is_padded {
                row.trim();
            }
            match to_skip {
                0 => visit(&row, line)?,
                _ => to_skip -= 1,
            }
        }
    }
}

fn text(path: &Path) -> io::Result<impl Read> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(decoder
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?))
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    builder.buffer_capacity(64 << 10).from_reader(text)
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// How many rows are split into the same number of cells. It is 0 unless a header is split too:
/// the delimiter is then only a character that some values hold.
fn fit(rows: &[StringRecord]) -> usize {
    let header = rows.get(titles(rows).len());
    if header.is_some_and(|header| header.len() == 1) {
        return 0;
    }
    let mut rows_by_width = BTreeMap::<usize, usize>::new();
    for row in rows.iter().filter(|row| row.len() > 1) {
        *rows_by_width.entry(row.len()).or_default() += 1;
    }
    // With no rows, the file holds only this delimiter.
    rows_by_width.into_values().max().unwrap_or(1)
}

/// The rows that fill at most half of the table's width, if a row of names follows them.
fn titles(rows: &[StringRecord]) -> Vec<String> {
    let mut widths: Vec<_> = rows.iter().map(StringRecord::len).collect();
    widths.sort_unstable();
    let width = widths.get(widths.len() / 2).copied().unwrap_or(0);
    let is_title = |row: &&StringRecord| 2 * filled(row) <= width && !row[0].trim().is_empty();
    let titles = rows.iter().take(MOST_TITLE_ROWS).take_while(is_title);
    let titles: Vec<_> = titles.map(|row| excerpt(&row[0])).collect();
    match rows.get(titles.len()) {
        Some(header) if !is_title(&header) && !header.iter().any(is_number) => titles,
        _ => Vec::new(),
    }
}

pub fn excerpt(text: &str) -> String {
    text.trim().chars().take(40).collect()
}
