//! Runs one statement, in a read-only transaction that is never committed.
//!
//! The server's own parser decides what kind may run. It prepares one statement at most, and says whether
//! that gives rows. None that ends or changes a transaction does, nor do `COPY`, `DO` and `SET`.

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, BindError};
use postgres_protocol::{IsNull, Oid};
use toolcrib_sdk::serde_json::{self, value::RawValue};
use toolcrib_sdk::{Error, Result, bail, data};

use crate::connection::Connection;
use crate::page::{Bounds, Page, Rows};
use crate::settings::Settings;

/// `MOVE` needs it to have a name.
const PORTAL: &str = "page";

/// Up to PostgreSQL 15, `set_config('transaction_read_only', NULL, true)` makes the transaction
/// writable, and no rollback undoes a change to a sequence. The others run SQL from a string.
const REFUSED_FUNCTIONS: [&str; 6] = [
    "set_config",
    "query_to_xml",
    "query_to_xmlschema",
    "query_to_xml_and_xmlschema",
    "ts_rewrite",
    "ts_stat",
];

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

/// The server reads each value from text, so a number keeps all of its digits.
pub fn as_text(value: &RawValue) -> Result<Option<String>> {
    match value.get() {
        "null" => Ok(None),
        text if text.starts_with('"') => Ok(serde_json::from_str(text)?),
        other => Ok(Some(other.into())),
    }
}

pub fn run(sql: &str, values: &[Option<String>], bounds: Bounds) -> Result<Rows> {
    check_text(sql)?;
    let settings = Settings::from_env()?;
    let mut server = Connection::open(&settings)?;
    let set_timeout = format!("SET LOCAL statement_timeout = {}", settings.timeout_ms);
    let columns = prepare(&mut server, &set_timeout, sql, values.len())?;

    let out = &mut server.outgoing;
    let write = |value: &Option<String>, out: &mut bytes::BytesMut| {
        out.extend_from_slice(value.as_deref().unwrap_or_default().as_bytes());
        Ok(value.as_ref().map_or(IsNull::Yes, |_| IsNull::No))
    };
    frontend::bind(PORTAL, "", [], values, write, [], out).map_err(|error| match error {
        BindError::Conversion(error) => Error::new(error.to_string()),
        BindError::Serialization(error) => error.into(),
    })?;
    if bounds.offset > 0 {
        frontend::sync(out);
        // The rows that are skipped may have changed the timeout.
        let skip = format!("MOVE FORWARD {} IN {PORTAL}; {set_timeout}", bounds.offset);
        frontend::query(&skip, out)?;
    }
    // One more row tells whether there is another page.
    frontend::execute(PORTAL, i32::try_from(bounds.limit)? + 1, out)?;
    frontend::sync(out);

    let mut page = Page::new(columns, bounds);
    loop {
        match server.receive()? {
            Message::DataRow(row) if !page.add(&row)? => break,
            Message::CommandComplete(done) if done.tag()?.starts_with("MOVE") => {
                server.until_ready(|_| Ok(()))?;
            }
            Message::CommandComplete(_) | Message::PortalSuspended => break,
            _ => {}
        }
    }
    Ok(page.finish())
}

/// Looks in strings and comments too, so that it need not agree with the server on where they end.
fn check_text(sql: &str) -> Result<()> {
    if sql.contains('\0') {
        bail!("the SQL holds a NUL character, which PostgreSQL does not allow");
    }
    let sql = sql.to_ascii_lowercase();
    let mut words = sql.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // Such a name is written with escapes, and could be any of them.
    let escaped = sql.contains("u&\"").then_some("U&\"");
    if let Some(word) = words.find(|it| REFUSED_FUNCTIONS.contains(it)).or(escaped) {
        bail!(
            "`{word}` is refused, since it could turn read-only mode off. \
             If it is only text, pass it in `params`."
        );
    }
    Ok(())
}

/// Starts the transaction and has the server check the statement. Gives its columns.
fn prepare(
    server: &mut Connection,
    set_timeout: &str,
    sql: &str,
    given: usize,
) -> Result<Vec<(String, Oid)>> {
    // After its first query, a transaction cannot be made writable.
    let begin = format!(
        "BEGIN READ ONLY; {set_timeout}; SET LOCAL extra_float_digits = 3; \
         SET LOCAL DateStyle = ISO; SELECT 1"
    );
    frontend::query(&begin, &mut server.outgoing)?;
    frontend::parse("", sql, [], &mut server.outgoing)?;
    frontend::describe(b'S', "", &mut server.outgoing)?;
    frontend::sync(&mut server.outgoing);
    server.until_ready(|_| Ok(()))?;

    let (mut wanted, mut columns) = (0, None);
    server.until_ready(|message| {
        match message {
            Message::ParameterDescription(body) => wanted = body.parameters().count()?,
            Message::RowDescription(body) => {
                let fields = body
                    .fields()
                    .map(|it| Ok((it.name().into(), it.type_oid())));
                columns = Some(fields.collect()?);
            }
            _ => {}
        }
        Ok(())
    })?;
    let Some(columns) = columns else {
        bail!(
            "this plugin is read-only, and runs only a statement that gives rows, \
             such as SELECT, SHOW or EXPLAIN"
        );
    };
    if wanted != given {
        let mismatch = format!("the SQL takes {wanted} params, and {given} were given");
        return Err(Error::invalid_arguments(mismatch));
    }
    Ok(columns)
}
