//! What a database holds.

use rusqlite::{Connection, Params, Row};
use toolcrib_sdk::{Error, Result, data, serde_json};

use crate::statements::PAGE_BYTES;

#[data(output)]
pub struct Tables {
    tables: Vec<Table>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[data(output)]
struct Table {
    name: String,
    // `table` or `view`.
    kind: String,
    // Empty where they cannot be read; describe_table says why.
    columns: Vec<String>,
}

#[data(output)]
pub struct Description {
    name: String,
    sql: Option<String>,
    columns: Vec<Column>,
    foreign_keys: Vec<ForeignKey>,
    indexes: Vec<Index>,
}

#[data(output)]
struct Column {
    name: String,
    r#type: String,
    not_null: bool,
    // An SQL expression.
    default: Option<String>,
    primary_key: bool,
}

#[data(output)]
struct ForeignKey {
    column: String,
    references_table: String,
    // Null for that table's primary key.
    references_column: Option<String>,
}

#[data(output)]
struct Index {
    name: String,
    unique: bool,
    // Null stands for an expression.
    columns: Vec<Option<String>>,
}

fn all<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare(sql)?.query_map(params, read)?.collect()
}

fn columns(connection: &Connection, table: &str) -> rusqlite::Result<Vec<Column>> {
    let sql = "SELECT name, type, \"notnull\", dflt_value, pk
               FROM pragma_table_xinfo(?) WHERE hidden != 1";
    all(connection, sql, [table], |row| {
        Ok(Column {
            name: row.get(0)?,
            r#type: row.get(1)?,
            not_null: row.get(2)?,
            default: row.get(3)?,
            primary_key: row.get(4)?,
        })
    })
}

pub fn tables(connection: &Connection, note: Option<String>) -> Result<Tables> {
    let sql = "SELECT name, type FROM sqlite_schema
               WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name";
    let names: Vec<(String, String)> = all(connection, sql, [], |row| row.try_into())?;
    let count = names.len();
    let table = |(name, kind): (String, String)| {
        // One broken view, or one table of an extension that we lack, must not hide the others.
        let columns = columns(connection, &name).unwrap_or_default();
        let columns = columns.into_iter().map(|column| column.name).collect();
        Table {
            name,
            kind,
            columns,
        }
    };
    let mut size = 0;
    let fits = |table: &Table| {
        let is_first = size == 0;
        size += serde_json::to_string(table).map_or(0, |json| json.len() + 1);
        is_first || size <= PAGE_BYTES
    };
    let tables: Vec<_> = names.into_iter().map(table).take_while(fits).collect();
    let cut = (tables.len() < count).then(|| {
        let shown = tables.len();
        format!(
            "These are the first {shown} of {count}, by name. Query sqlite_schema for the rest."
        )
    });
    let note = cut.or(note);
    Ok(Tables { tables, note })
}

pub fn describe(connection: &Connection, table: &str) -> Result<Description> {
    let sql = "SELECT name, sql FROM sqlite_schema
               WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE";
    let found: Vec<(String, _)> = all(connection, sql, [table], |row| row.try_into())?;
    let (name, sql) = found.into_iter().next().ok_or_else(|| {
        Error::not_found(format!(
            "there is no table {table:?}; list_tables shows them"
        ))
    })?;
    let keys = "SELECT \"from\", \"table\", \"to\" FROM pragma_foreign_key_list(?)";
    let foreign_keys = all(connection, keys, [&name], |row| {
        Ok(ForeignKey {
            column: row.get(0)?,
            references_table: row.get(1)?,
            references_column: row.get(2)?,
        })
    })?;
    let indexes = "SELECT name, \"unique\" FROM pragma_index_list(?) ORDER BY name";
    let indexes = all(connection, indexes, [&name], |row| {
        let name: String = row.get(0)?;
        let parts = "SELECT name FROM pragma_index_info(?) ORDER BY seqno";
        Ok(Index {
            columns: all(connection, parts, [&name], |part| part.get(0))?,
            unique: row.get(1)?,
            name,
        })
    })?;
    Ok(Description {
        columns: columns(connection, &name)?,
        name,
        sql,
        foreign_keys,
        indexes,
    })
}

pub fn as_sql(connection: &Connection) -> Result<String> {
    let sql = "SELECT sql || ';' || char(10) FROM sqlite_schema
               WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' ORDER BY rowid";
    Ok(all(connection, sql, [], |row| row.get::<_, String>(0))?.concat())
}
