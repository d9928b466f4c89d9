//! SQLite databases: anyone's to read, the plugin's own to write. Also CSV files, to read.

mod csv_file;
mod database;
mod files;
mod find;
mod live;
#[cfg(target_family = "wasm")]
mod platform;
mod pragma;
mod schema;
mod script;
mod statements;

/// Query SQLite databases and CSV files, and keep databases of your own under /data.
#[toolcrib_sdk::plugin(need(read, "the folders that hold your databases"))]
mod sqlite {
    use toolcrib_sdk::{Output, Resource, Result, Value};

    use super::csv_file;
    use super::database::Database;
    use super::find::{self, Databases};
    use super::schema::{self, Tables};
    use super::script::{self, Executed};
    use super::statements::{self, Bounds, PAGE_BYTES, Rows};

    /// Find databases. The other tools take one's absolute path, or `bookshop`, an example.
    #[tool(read_only, open_world = false)]
    fn list_databases() -> Databases {
        find::databases()
    }

    /// List tables and views, with their columns.
    #[tool(read_only, open_world = false)]
    fn list_tables(database: &str) -> Result<Tables> {
        Database::named(database)?.read_schema(schema::tables)
    }

    /// Get a table's or view's columns, keys, indexes and SQL.
    #[tool(read_only, open_world = false)]
    fn describe_table(database: &str, table: &str) -> Result<Output> {
        let describe = |connection: &_, _| schema::describe(connection, table);
        Output::json(&Database::named(database)?.read_schema(describe)?)
    }

    /// Run one read-only statement. Pass `next_offset` as `offset` for more rows.
    #[tool(read_only, open_world = false)]
    #[allow(clippy::too_many_arguments)]
    fn query(
        /// Absolute path. A .csv or .tsv file is a database with one table, `csv`
        database: &str,
        sql: &str,
        /// For `?`
        #[schemars(with = "Option<Vec<super::statements::Parameter>>")]
        params: Option<Vec<Value>>,
        /// For `:name`
        named_params: Option<toolcrib_sdk::serde_json::Map<String, Value>>,
        #[arg(default = 100)]
        #[schemars(range(min = 1, max = 10_000))]
        limit: u32,
        offset: Option<u64>,
        #[arg(default = PAGE_BYTES)]
        #[schemars(range(max = 2_000_000))]
        max_bytes: usize,
        /// Whether a CSV file's first row names its columns
        #[arg(default = true)]
        csv_header: bool,
    ) -> Result<Rows> {
        let values = statements::Values::new(params, named_params);
        let bounds = Bounds {
            limit,
            offset: offset.unwrap_or(0),
            bytes: max_bytes,
        };
        let csv = csv_file::Options {
            has_header: csv_header,
            with_rows: true,
        };
        Database::named(database)?.read(csv, |connection, note| {
            let rows = statements::query(connection, sql, values.clone(), bounds)?;
            Ok(Rows { note, ..rows })
        })
    }

    /// Run a script as one transaction, with foreign keys on. Only databases under /data can be made or changed.
    #[tool(destructive, open_world = false)]
    fn execute(
        /// Such as /data/notes.db
        database: &str,
        sql: &str,
        /// For `?`, across all statements
        #[schemars(with = "Option<Vec<super::statements::Parameter>>")]
        params: Option<Vec<Value>>,
        /// For `:name`
        named_params: Option<toolcrib_sdk::serde_json::Map<String, Value>>,
    ) -> Result<Executed> {
        let mut connection = Database::named(database)?.open_to_write()?;
        let values = statements::Values::new(params, named_params);
        script::execute(&mut connection, sql, values)
    }

    /// A database's schema, as SQL. The path is the file's without its first slash, or `bookshop`.
    #[resource("sqlite://schema/{+path}", mime_type = "application/sql")]
    fn schema(path: &str) -> Result<String> {
        Database::in_uri(path)?.read_schema(|connection, _| schema::as_sql(connection))
    }

    #[list_resources]
    fn schemas() -> Vec<Resource> {
        let resource = |name: String| {
            let uri = format!("sqlite://schema/{}", Database::uri_path(&name));
            Resource::new(uri, name).mime_type("application/sql")
        };
        let databases = find::databases().databases;
        databases.into_iter().map(resource).collect()
    }
}
