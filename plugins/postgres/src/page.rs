//! A bounded page of rows, as JSON values that lose nothing.

use fallible_iterator::FallibleIterator;
use postgres_protocol::Oid;
use postgres_protocol::message::backend::DataRowBody;
use toolcrib_sdk::serde::Serialize;
use toolcrib_sdk::serde_json::{self, Number};
use toolcrib_sdk::{Result, Value, data};

/// Codex cuts a result at 40,000 bytes, counting its text and its structured content both.
pub const PAGE_BYTES: usize = 38_000;
/// JavaScript clients would round a larger integer.
const LARGEST_EXACT: u64 = (1 << 53) - 1;
/// In characters. To cut a shorter text would save less than the note takes.
const SHORTEST_CUT: usize = 100;

const BOOL: Oid = 16;
const INT8: Oid = 20;
const INT2: Oid = 21;
const INT4: Oid = 23;
const FLOAT4: Oid = 700;
const FLOAT8: Oid = 701;

#[data(output)]
pub struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

/// Which rows make a page.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub limit: u32,
    pub offset: u32,
    pub bytes: usize,
}

impl Bounds {
    /// As many rows as fit.
    pub fn at(offset: u32) -> Self {
        Self {
            limit: 1000,
            offset,
            bytes: PAGE_BYTES,
        }
    }
}

pub struct Page {
    found: Rows,
    types: Vec<Oid>,
    bounds: Bounds,
    room: usize,
}

impl Page {
    pub fn new(columns: Vec<(String, Oid)>, bounds: Bounds) -> Self {
        let (columns, types) = columns.into_iter().unzip();
        let found = Rows {
            columns,
            rows: Vec::new(),
            next_offset: None,
        };
        Self {
            room: bounds.bytes.saturating_sub(size(&found)),
            found,
            types,
            bounds,
        }
    }

    /// False once the page is full, and this row starts the next.
    pub fn add(&mut self, row: &DataRowBody) -> Result<bool> {
        let ranges: Vec<_> = row.ranges().collect()?;
        let mut cells = Vec::new();
        for (range, &kind) in ranges.into_iter().zip(&self.types) {
            let text = range.map(|range| str::from_utf8(&row.buffer()[range]));
            cells.push(text.transpose()?.map_or(Value::Null, |it| value(it, kind)));
        }
        let (count, needed) = (self.found.rows.len(), size(&cells));
        if count == self.bounds.limit as usize || (count > 0 && needed > self.room) {
            self.found.next_offset = Some(self.bounds.offset as usize + count);
            return Ok(false);
        }
        // The first row is always given, so that paging gets on.
        if needed > self.room {
            cells = shortened(&cells, self.room);
        }
        self.room = self.room.saturating_sub(needed);
        self.found.rows.push(cells);
        Ok(true)
    }

    pub fn finish(self) -> Rows {
        self.found
    }
}

/// What JSON cannot hold exactly stays the server's text.
fn value(text: &str, kind: Oid) -> Value {
    let number = match kind {
        BOOL => return (text == "t").into(),
        INT2 | INT4 | INT8 => (text.parse::<i64>().ok())
            .filter(|number| number.unsigned_abs() <= LARGEST_EXACT)
            .map(Number::from),
        FLOAT4 | FLOAT8 => text.parse().ok().and_then(Number::from_f64),
        _ => None,
    };
    number.map_or_else(|| text.into(), Value::Number)
}

/// What it adds to a result, with a comma: once as JSON, and once as a string of that JSON.
fn size(value: &impl Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    2 * (json.len() + 1) + json.iter().filter(|byte| b"\"\\".contains(byte)).count()
}

/// Cuts the longest texts until the row fits.
fn shortened(cells: &[Value], room: usize) -> Vec<Value> {
    let mut longest = (room / 2).max(SHORTEST_CUT);
    loop {
        let cut = |cell: &Value| {
            let text = cell.as_str()?;
            let (end, _) = text.char_indices().nth(longest)?;
            let (shown, next) = (&text[..end], longest + 1);
            Some(
                format!("{shown}… [cut short: substr(COLUMN::text, {next}) gives the rest]").into(),
            )
        };
        let row = Vec::from_iter(cells.iter().map(|it| cut(it).unwrap_or_else(|| it.clone())));
        if size(&row) <= room || longest == SHORTEST_CUT {
            return row;
        }
        longest = (longest * 3 / 4).max(SHORTEST_CUT);
    }
}
