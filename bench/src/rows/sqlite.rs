//! The sqlite plugin on CSV files, and on databases with a write-ahead log.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::growth::Growth;
use crate::client::Work;
use crate::home::Home;
use crate::process::run;

/// Leaves the log behind, as a crash does. With `checkpoint`, it holds only the last commit.
const MAKE_DATABASE: &str = "
const [path, rows, checkpoint] = process.argv.slice(1);
const database = new (require('node:sqlite').DatabaseSync)(path);
database.exec(`PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
  CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${rows})
  SELECT i, printf('%0100d', i) AS note FROM n`);
if (checkpoint === 'true') database.exec('PRAGMA wal_checkpoint(TRUNCATE)');
database.exec(`UPDATE t SET note = 'changed' WHERE rowid = 1`);
for (const suffix of ['', '-wal']) fs.copyFileSync(path + suffix, path + '.copy' + suffix);
";

fn granted(home: &Home) -> Result<PathBuf> {
    let folder = home.scratch("granted")?;
    home.configure(&format!("[plugins.sqlite]\nread = [{folder:?}]"))?;
    Ok(folder)
}

fn database(home: &Home, rows: usize, checkpoint: bool) -> Result<PathBuf> {
    let folder = granted(home)?;
    let mut node = Command::new("node");
    node.args(["-e", MAKE_DATABASE]).arg(folder.join("live.db"));
    run(node.args([rows.to_string(), checkpoint.to_string()]))?;
    Ok(folder.join("live.db.copy"))
}

fn query(database: PathBuf, sql: &str, reply: &str) -> Result<Work> {
    let arguments = json!({"database": database, "sql": sql});
    Ok(Work::call("sqlite_query", arguments, reply))
}

pub fn measure(table: &mut Growth) -> Result<()> {
    let sum = |rows: usize| (rows * (rows + 1) / 2).to_string();
    let rows = table.lab.size(50_000);
    let label = "`sqlite`: sum N rows that are in a WAL";
    table.measure("sqlite", label, rows, |home, rows| {
        let path = database(home, rows, false)?;
        query(path, "SELECT sum(i) FROM t", &sum(rows))
    })?;
    let label = "`sqlite`: read one of N rows, in WAL mode";
    table.measure("sqlite", label, rows, |home, rows| {
        let path = database(home, rows, true)?;
        query(path, "SELECT note FROM t WHERE rowid = 1", "changed")
    })?;
    let rows = table.lab.size(10_000);
    let label = "`sqlite`: sum a CSV file of N rows";
    table.measure("sqlite", label, rows, |home, rows| {
        let mut text = String::from("units,zip,city,price\n");
        for row in 1..=rows {
            writeln!(text, "{row},00501,Holtsville,12.50")?;
        }
        let path = granted(home)?.join("sales.csv");
        fs::write(&path, text)?;
        query(path, "SELECT sum(units) FROM csv", &sum(rows))
    })
}
