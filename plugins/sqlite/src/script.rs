//! Runs a script in one transaction. Each statement takes effect, or the script fails and names it.

use std::sync::{Arc, Mutex};

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization, TransactionOperation};
use rusqlite::{Batch, Connection, Statement};
use toolcrib_sdk::serde_json::Map;
use toolcrib_sdk::{Result, Value, bail, data};

use crate::database::one_file_only;
use crate::pragma::{self, Effect};
use crate::statements::{Bounds, PAGE_BYTES, Rows, Values, explain, page, quoted, whole};

const RETURNED: Bounds = Bounds {
    limit: 100,
    offset: 0,
    bytes: PAGE_BYTES,
};
const ONE_CALL: &str = "lasts only until the end of this call";

#[data(output)]
pub struct Executed {
    // Rows inserted, updated or deleted, by triggers too.
    changes: u64,
    last_insert_rowid: i64,
    // The first rows of the last statement that gives any, as with RETURNING.
    #[serde(skip_serializing_if = "Option::is_none")]
    returned: Option<Vec<Map<String, Value>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

/// What SQLite's parser reports of a statement.
#[derive(Default)]
struct Parsed {
    pragma: Option<(String, Option<String>)>,
    transaction: Option<TransactionOperation>,
    savepoint: Option<(TransactionOperation, String)>,
    attaches: bool,
    dropped_table: Option<String>,
    writes_main: bool,
    writes_temp: bool,
}

impl Parsed {
    /// A pragma acts while it is parsed, so one that may not run is disabled here.
    fn note(&mut self, context: AuthContext<'_>) -> Authorization {
        match context.action {
            AuthAction::Pragma {
                pragma_name,
                pragma_value,
            } => {
                let name = pragma_name.to_ascii_lowercase();
                let runs = matches!(
                    Effect::of(&name, pragma_value),
                    Effect::Reads | Effect::Writes | Effect::OnThisCall
                );
                self.pragma = Some((name, pragma_value.map(String::from)));
                if !runs {
                    return Authorization::Ignore;
                }
            }
            AuthAction::Transaction { operation } => self.transaction = Some(operation),
            AuthAction::Savepoint {
                operation,
                savepoint_name,
            } => self.savepoint = Some((operation, savepoint_name.to_ascii_lowercase())),
            AuthAction::Attach { .. } => self.attaches = true,
            AuthAction::DropTable { table_name } => self.dropped_table = Some(table_name.into()),
            AuthAction::Insert { .. } | AuthAction::Update { .. } | AuthAction::Delete { .. } => {
                self.writes_main |= context.database_name == Some("main");
                self.writes_temp |= context.database_name == Some("temp");
            }
            _ => {}
        }
        one_file_only(context)
    }
}

/// A setting that cannot change within a transaction.
struct Switch {
    name: &'static str,
    is_on: bool,
    is_wanted: bool,
}

struct Script<'a> {
    connection: &'a Connection,
    values: Values,
    /// `foreign_keys` and `defer_foreign_keys`. A dump fills its tables in any order.
    switches: [Switch; 2],
    has_begin: bool,
    savepoints: Vec<String>,
    /// A pragma for this call only, until a statement follows that it can apply to.
    unused_pragma: Option<String>,
    ends_with_temp_write: bool,
    /// Dropped tables, each with a table whose rows the drop deleted or changed.
    cascades: Vec<(String, String)>,
    returned: Option<Rows>,
}

pub fn execute(connection: &mut Connection, sql: &str, values: Values) -> Result<Executed> {
    // Closing the connection rolls back what was not committed.
    let returned = run(connection, whole(sql)?, values)
        .map_err(|error| error.context("nothing was changed"))?;
    let is_cut = (returned.as_ref()).is_some_and(|rows| rows.next_offset.is_some());
    let records = |Rows { columns, rows, .. }| {
        let record = |row: Vec<Value>| columns.iter().cloned().zip(row).collect();
        rows.into_iter().map(record).collect()
    };
    Ok(Executed {
        changes: connection.total_changes(),
        last_insert_rowid: connection.last_insert_rowid(),
        returned: returned.map(records),
        note: is_cut.then_some("`returned` has only the first rows. Read the rest with query."),
    })
}

fn run(connection: &mut Connection, sql: &str, values: Values) -> Result<Option<Rows>> {
    // It cannot run in a transaction, and is atomic by itself.
    if (sql.trim().trim_end_matches(';')).eq_ignore_ascii_case("vacuum") {
        values.check_all_bound()?;
        connection.execute_batch(sql).map_err(explain)?;
        return Ok(None);
    }
    // It holds a value only while one of the script's statements is parsed.
    let parsed = Arc::new(Mutex::new(None::<Parsed>));
    let shared = parsed.clone();
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        match shared.lock().as_deref_mut() {
            Ok(Some(parsed)) => parsed.note(context),
            _ => one_file_only(context),
        }
    }))?;
    let swap = |value| Some(std::mem::replace(&mut *parsed.lock().ok()?, value)).flatten();

    let mut script = Script::new(connection, values);
    let mut statements = Batch::new(connection, sql);
    loop {
        swap(Some(Parsed::default()));
        let next = statements.next().map_err(explain)?;
        let parsed = swap(None).unwrap_or_default();
        match next {
            Some(mut statement) => script.take(&mut statement, parsed)?,
            None => return script.commit(),
        }
    }
}

impl<'a> Script<'a> {
    fn new(connection: &'a Connection, values: Values) -> Self {
        let on = |name| Switch {
            name,
            is_on: true,
            is_wanted: true,
        };
        Self {
            connection,
            values,
            switches: pragma::SWITCHES.map(on),
            has_begin: false,
            savepoints: Vec::new(),
            unused_pragma: None,
            ends_with_temp_write: false,
            cascades: Vec::new(),
            returned: None,
        }
    }

    fn take(&mut self, statement: &mut Statement<'_>, parsed: Parsed) -> Result<()> {
        if parsed.attaches {
            bail!("ATTACH is not available");
        }
        if let Some(operation) = parsed.transaction {
            return self.mark_transaction(operation);
        }
        // A virtual table runs pragmas of its own when it is first used, but sets none.
        let mut is_pragma = false;
        if let Some((name, Some(value))) = &parsed.pragma {
            match Effect::of(name, Some(value)) {
                Effect::Reads | Effect::Writes => is_pragma = true,
                Effect::OnThisCall => {
                    self.unused_pragma.take_if(|unused| unused == name);
                    if pragma::boolean(value) != Some(false) {
                        self.unused_pragma = Some(name.clone());
                    }
                    return Ok(statement.raw_query().next().map(drop)?);
                }
                Effect::Switch => return self.switch(name, value),
                Effect::Fixed => return pragma::require(self.connection, name, value),
            }
        } else if let Some((name, None)) = &parsed.pragma {
            pragma::check_known(self.connection, name)?;
        }
        self.begin()?;
        if !statement.readonly() && !is_pragma {
            self.before_write(parsed.dropped_table.as_deref())?;
        }
        self.values.bind(statement)?;
        let rows = page(statement, RETURNED, true)?;
        if let Some((operation, name)) = parsed.savepoint {
            self.mark_savepoint(operation, name);
            return Ok(());
        }
        self.unused_pragma = None;
        self.ends_with_temp_write = parsed.writes_temp && !parsed.writes_main;
        // The script cannot look at the answer and then roll back.
        if (parsed.pragma).is_some_and(|(name, _)| name == "foreign_key_check")
            && let Some([table, _, parent, ..]) = rows.rows.first().map(Vec::as_slice)
            && !self.switches[0].is_on
        {
            bail!(
                "PRAGMA foreign_key_check found rows of {table} that refer to no row of {parent}"
            );
        }
        if !rows.columns.is_empty() {
            self.returned = Some(rows);
        }
        Ok(())
    }

    /// As late as can be, so that the switches before it take effect.
    fn begin(&self) -> Result<()> {
        if self.connection.is_autocommit() {
            let defer = self.switches[1].is_on;
            let sql = format!("BEGIN; PRAGMA defer_foreign_keys = {defer}");
            self.connection.execute_batch(&sql)?;
        }
        Ok(())
    }

    /// The script's own transactions all become part of the one around it.
    fn mark_transaction(&mut self, operation: TransactionOperation) -> Result<()> {
        match (operation, self.has_begin) {
            (TransactionOperation::Rollback, _) => {
                bail!("ROLLBACK is not available: each call is one transaction")
            }
            (TransactionOperation::Begin, true) => bail!("BEGIN follows another BEGIN"),
            (TransactionOperation::Begin, false) => self.has_begin = true,
            (_, false) if self.savepoints.is_empty() => {
                bail!("COMMIT has no BEGIN: each call is one transaction, and commits by itself")
            }
            _ => (self.has_begin, self.savepoints) = (false, Vec::new()),
        }
        Ok(())
    }

    fn mark_savepoint(&mut self, operation: TransactionOperation, name: String) {
        let position = self.savepoints.iter().rposition(|open| *open == name);
        match (operation, position) {
            (TransactionOperation::Begin, _) => self.savepoints.push(name),
            (TransactionOperation::Release, Some(at)) => self.savepoints.truncate(at),
            (_, Some(at)) => self.savepoints.truncate(at + 1),
            (_, None) => {}
        }
    }

    fn switch(&mut self, name: &str, value: &str) -> Result<()> {
        let Some(is_wanted) = pragma::boolean(value) else {
            bail!("PRAGMA {name} is ON or OFF, not {value}");
        };
        for switch in self.switches.iter_mut().filter(|it| it.name == name) {
            switch.is_wanted = is_wanted;
            if self.connection.is_autocommit() {
                self.connection.pragma_update(None, name, is_wanted)?;
                switch.is_on = is_wanted;
            }
        }
        // Each call starts with foreign keys on, and SQLite itself ends deferring at a commit.
        self.unused_pragma.take_if(|unused| unused == name);
        if name == "foreign_keys" && !is_wanted {
            self.unused_pragma = Some(name.into());
        }
        Ok(())
    }

    fn before_write(&mut self, dropped_table: Option<&str>) -> Result<()> {
        if let Some(Switch { name, .. }) = self.switches.iter().find(|it| it.is_on != it.is_wanted)
        {
            bail!(
                "PRAGMA {name} cannot change in the middle of a script, which is one transaction. \
                 Put it first, or split the script into two calls"
            );
        }
        let Some(table) = dropped_table else {
            return self.check_cascades();
        };
        (self.cascades).retain(|(_, child)| !child.eq_ignore_ascii_case(table));
        if self.switches[0].is_on {
            let children = cascading_children(self.connection, table)?.into_iter();
            (self.cascades).extend(children.map(|child| (table.into(), child)));
        }
        Ok(())
    }

    /// The sqlite3 command has foreign keys off, so a script that is safe there would lose rows here.
    fn check_cascades(&self) -> Result<()> {
        match self.cascades.first() {
            Some((parent, child)) => bail!(
                "DROP TABLE {parent} would delete or change the rows of {child} that refer to it. \
                 To keep them, start the script with PRAGMA foreign_keys = OFF. To lose them, \
                 first DELETE FROM {parent}"
            ),
            None => Ok(()),
        }
    }

    fn commit(self) -> Result<Option<Rows>> {
        self.values.check_all_bound()?;
        self.check_cascades()?;
        if self.has_begin {
            bail!("BEGIN has no COMMIT, and a transaction {ONE_CALL}");
        }
        if let Some(name) = self.savepoints.first() {
            bail!("SAVEPOINT {name} has no RELEASE, and {ONE_CALL}");
        }
        if let Some(name) = self.unused_pragma {
            bail!("PRAGMA {name} {ONE_CALL}. Put it before the statements that it is for");
        }
        if self.ends_with_temp_write && has_rows(self.connection, "sqlite_temp_schema", "1")? {
            bail!("a TEMP table, view or trigger {ONE_CALL}. Use it here, or leave out TEMP");
        }
        if !self.connection.is_autocommit() {
            self.connection.execute_batch("COMMIT").map_err(explain)?;
        }
        Ok(self.returned)
    }
}

fn has_rows(connection: &Connection, table: &str, condition: &str) -> Result<bool> {
    let sql = format!("SELECT 1 FROM {} WHERE {condition}", quoted(table));
    Ok(connection.prepare(&sql)?.exists([])?)
}

/// The other tables with rows that an `ON DELETE` action would reach from `table`.
fn cascading_children(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let mut keys = connection.prepare(
        "SELECT child.name, key.\"from\"
         FROM sqlite_schema AS child, pragma_foreign_key_list(child.name) AS key
         WHERE child.type = 'table' AND child.name != ?1 COLLATE NOCASE
           AND key.\"table\" = ?1 COLLATE NOCASE AND key.on_delete NOT IN ('NO ACTION', 'RESTRICT')",
    )?;
    let mut children = Vec::new();
    for key in keys.query_map([table], |row| <(String, String)>::try_from(row))? {
        let (child, column) = key?;
        if has_rows(connection, &child, &format!("{} NOTNULL", quoted(&column)))? {
            children.push(child);
        }
    }
    Ok(children)
}
