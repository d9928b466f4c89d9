//! Runs the caller's SQL, with JSON values in and a bounded page of JSON rows out.

use std::collections::VecDeque;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Batch, Connection, ErrorCode, Statement};
use toolcrib_sdk::serde_json::Map;
use toolcrib_sdk::{Error, Result, Value, bail, data, json};

/// As JSON. A result holds it twice, as text and as structured content, and Codex cuts the middle
/// out of one of over 40,000 bytes.
pub const PAGE_BYTES: usize = 15_000;
const LONGEST_TEXT: usize = 10_000;
const LONGEST_BLOB: usize = 256;
/// JavaScript clients would round a larger number.
const LARGEST_EXACT: u64 = (1 << 53) - 1;

// Only describes a placeholder's value in the schema: some clients skip untyped items.
#[data]
#[serde(untagged)]
#[allow(dead_code)]
pub enum Parameter {
    Text(String),
    Number(f64),
    Boolean(bool),
    Null,
}

#[data(output)]
#[derive(Default)]
pub struct Rows {
    pub columns: Vec<String>,
    // An integer beyond 2^53 comes as text. A blob comes as `{"bytes": length, "hex": start}`.
    pub rows: Vec<Vec<Value>>,
    // Present when there are more rows: pass it as `offset` to get them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<u64>,
    // How a CSV file was read, where that could change the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// Which rows make a page.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub limit: u32,
    pub offset: u64,
    pub bytes: usize,
}

/// What is left to bind.
#[derive(Clone)]
pub struct Values {
    in_order: VecDeque<Value>,
    by_name: Map<String, Value>,
}

impl Values {
    pub fn new(in_order: Option<Vec<Value>>, by_name: Option<Map<String, Value>>) -> Self {
        Self {
            in_order: in_order.unwrap_or_default().into(),
            by_name: by_name.unwrap_or_default(),
        }
    }

    pub fn bind(&mut self, statement: &mut Statement<'_>) -> Result<()> {
        for index in 1..=statement.parameter_count() {
            let name = statement.parameter_name(index).unwrap_or("?");
            let named = (self.by_name.get(name)).or_else(|| self.by_name.get(&name[1..]));
            let value =
                (named.cloned().or_else(|| self.in_order.pop_front())).ok_or_else(|| {
                    Error::invalid_arguments(format!("placeholder {index}, `{name}`, has no value"))
                })?;
            statement.raw_bind_parameter(index, to_sql(value))?;
        }
        Ok(())
    }

    pub fn check_all_bound(&self) -> Result<()> {
        match self.in_order.len() {
            0 => Ok(()),
            extra => Err(Error::invalid_arguments(format!(
                "params has {extra} more than the SQL has placeholders"
            ))),
        }
    }
}

fn to_sql(value: Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(flag) => Sql::Integer(flag.into()),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => Sql::Integer(integer),
            None => number.as_f64().map_or(Sql::Null, Sql::Real),
        },
        Value::String(text) => Sql::Text(text),
        nested => Sql::Text(nested.to_string()),
    }
}

fn to_json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) if number.unsigned_abs() <= LARGEST_EXACT => number.into(),
        ValueRef::Integer(number) => number.to_string().into(),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            let Some((end, _)) = text.char_indices().nth(LONGEST_TEXT) else {
                return text.into();
            };
            let (shown, next) = (&text[..end], LONGEST_TEXT + 1);
            format!("{shown}… [cut short: substr(COLUMN, {next}) gives the rest]").into()
        }
        ValueRef::Blob(bytes) => {
            let start = &bytes[..bytes.len().min(LONGEST_BLOB)];
            json!({ "bytes": bytes.len(), "hex": hex::encode(start) })
        }
    }
}

/// With `to_the_end`, rows past the page are dropped and the statement still completes.
pub fn page(statement: &mut Statement<'_>, bounds: Bounds, to_the_end: bool) -> Result<Rows> {
    let mut page = Rows::default();
    let names = statement.column_names();
    page.columns.extend(names.into_iter().map(String::from));
    let mut rows = statement.raw_query();
    let (mut position, mut size) = (0, 0);
    while let Some(row) = rows.next().map_err(explain)? {
        position += 1;
        if position <= bounds.offset || page.next_offset.is_some() {
            continue;
        }
        let cells = (0..page.columns.len()).map(|index| to_json(row.get_ref_unwrap(index)));
        let cells: Vec<Value> = cells.collect();
        size += toolcrib_sdk::serde_json::to_string(&cells)?.len() + 1;
        // The first row always fits, so that paging gets on.
        if page.rows.is_empty() || (page.rows.len() < bounds.limit as usize && size <= bounds.bytes)
        {
            page.rows.push(cells);
            continue;
        }
        page.next_offset = Some(position - 1);
        if !to_the_end {
            break;
        }
    }
    Ok(page)
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The SQL, if SQLite would read all of it.
pub fn whole(sql: &str) -> Result<&str> {
    if sql.contains('\0') {
        bail!("the SQL holds a NUL character; pass such text in `params`");
    }
    Ok(sql.trim_start_matches('\u{feff}'))
}

pub fn query(
    connection: &Connection,
    sql: &str,
    mut values: Values,
    bounds: Bounds,
) -> Result<Rows> {
    let mut statements = Batch::new(connection, whole(sql)?);
    let Some(mut statement) = statements.next().map_err(explain)? else {
        bail!("the SQL holds no statement");
    };
    if !matches!(statements.next(), Ok(None)) {
        bail!("the SQL holds more than one statement; send them one at a time");
    }
    values.bind(&mut statement)?;
    values.check_all_bound()?;
    if statement.column_count() == 0 && statement.readonly() {
        bail!(
            "`{}` gives no rows and would have no effect: each call has a connection of its own",
            sql.trim()
        );
    }
    page(&mut statement, bounds, false)
}

pub fn explain(error: rusqlite::Error) -> Error {
    match error {
        // Its own text repeats all of the SQL.
        rusqlite::Error::SqlInputError { msg, offset, .. } => {
            Error::new(format!("{msg}, at byte {offset} of the statement"))
        }
        error => Error::new(match error.sqlite_error_code() {
            Some(ErrorCode::ReadOnly) => {
                "a query cannot write; execute does, to databases under /data".into()
            }
            Some(ErrorCode::AuthorizationForStatementDenied) => {
                "ATTACH and VACUUM INTO are not available, and a query cannot set a PRAGMA: put it in the \
                 script for execute".into()
            }
            _ => error.to_string(),
        }),
    }
}
