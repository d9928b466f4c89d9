//! PostgreSQL, read-only, over a `tcp://` grant.

mod connection;
mod page;
mod settings;
mod statement;
mod tls;

/// Query a PostgreSQL database, read-only.
#[toolcrib_sdk::plugin(
    need(
        env = "DATABASE_URL",
        "postgres://USER@HOST/DATABASE; this plugin sees its password, there or in PGPASSWORD"
    ),
    need(net, "the server, as tcp://HOST:PORT")
)]
mod postgres {
    use toolcrib_sdk::Result;
    use toolcrib_sdk::serde_json::value::RawValue;

    use crate::page::{Bounds, PAGE_BYTES, Rows};
    use crate::statement;

    /// List tables and views. Pass `next_offset` as `offset` for more.
    #[tool(read_only, open_world = false)]
    fn list_tables(schema: Option<&str>, #[arg(default = 0)] offset: u32) -> Result<Rows> {
        let values = [schema.map(String::from)];
        statement::run(include_str!("tables.sql"), &values, Bounds::at(offset))
    }

    /// Get a table's or view's columns, constraints and indexes.
    #[tool(read_only, open_world = false)]
    fn describe_table(
        /// As list_tables writes it
        table: &str,
        #[arg(default = 0)] offset: u32,
    ) -> Result<Rows> {
        let values = [Some(table.into())];
        statement::run(include_str!("describe.sql"), &values, Bounds::at(offset))
    }

    /// Run one read-only statement. Pass `next_offset` as `offset` for more rows; that needs ORDER BY.
    #[tool(read_only, open_world = false)]
    fn query(
        sql: &str,
        /// For $1, $2, …
        #[schemars(with = "Option<Vec<crate::statement::Parameter>>")]
        params: Option<Vec<Box<RawValue>>>,
        #[arg(default = 100)]
        #[schemars(range(min = 1, max = 10_000))]
        limit: u32,
        #[arg(default = 0)] offset: u32,
        #[arg(default = PAGE_BYTES)]
        #[schemars(range(max = 4_000_000))]
        max_bytes: usize,
    ) -> Result<Rows> {
        let values = params.iter().flatten().map(|it| statement::as_text(it));
        let bounds = Bounds {
            limit,
            offset,
            bytes: max_bytes,
        };
        statement::run(sql, &values.collect::<Result<Vec<_>>>()?, bounds)
    }
}
