//! The postgres plugin, on Debian's PostgreSQL.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use super::growth::Growth;
use crate::client::Work;
use crate::home::Home;
use crate::process::run;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

struct Server {
    programs: PathBuf,
    folder: TempDir,
    port: u16,
    user: Option<u32>,
}

impl Server {
    fn start() -> Result<Self> {
        let missing = "install Debian's postgresql";
        let versions = fs::read_dir("/usr/lib/postgresql").context(missing)?;
        let newest = versions.flatten().map(|entry| entry.path()).max();
        let server = Self {
            programs: newest.context(missing)?.join("bin"),
            folder: TempDir::with_prefix("toolcrib-bench-")?,
            port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
            user: rustix::process::geteuid().is_root().then_some(NOBODY),
        };
        chown(server.folder.path(), server.user, None)?;
        server.run("initdb", &["--no-sync", "--no-locale", "-U", "bench"])?;
        let options = format!("-p {} -h 127.0.0.1 -k '' -F", server.port);
        server.run("pg_ctl", &["start", "-l", "log", "-o", &options])?;
        Ok(server)
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(self.programs.join(program));
        command.args(arguments).current_dir(self.folder.path());
        command.env("PGDATA", self.folder.path().join("data"));
        if let Some(user) = self.user {
            command.uid(user);
        }
        run(&mut command).map(drop)
    }

    /// Empties the database, runs `script` in it, and grants it to the plugin.
    fn prepare(&self, home: &Home, script: &str) -> Result<()> {
        let address = format!("127.0.0.1:{}", self.port);
        let url = format!("postgres://bench@{address}/postgres");
        let script = format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {script}; ANALYZE");
        self.run("psql", &["-Xq", "-c", &script, &url])?;
        home.configure(&format!(
            "[plugins.postgres]\nnet = ['tcp://{address}']\nenv.DATABASE_URL = '{url}'"
        ))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.run("pg_ctl", &["stop", "-m", "immediate"]);
    }
}

pub fn measure(table: &mut Growth) -> Result<()> {
    let server = Server::start()?;
    let rows = |size| format!("CREATE TABLE t AS SELECT 'r' || generate_series(1, {size}) AS name");
    table.measure("postgres", "`postgres`: read N rows", 1000, |home, size| {
        server.prepare(home, &rows(size))?;
        let arguments = json!({"sql": "TABLE t", "limit": size, "max_bytes": 4_000_000});
        Ok(Work::call("postgres_query", arguments, &format!("r{size}")))
    })?;
    let label = "`postgres`: the page after N rows";
    table.measure("postgres", label, 10_000, |home, size| {
        server.prepare(home, &rows(size + 1))?;
        let arguments = json!({"sql": "TABLE t", "offset": size});
        let last = format!("r{}", size + 1);
        Ok(Work::call("postgres_query", arguments, &last))
    })?;
    table.measure("postgres", "`postgres`: list N tables", 30, |home, size| {
        let tables = Vec::from_iter((1..=size).map(|n| format!("CREATE TABLE t{n} ()")));
        server.prepare(home, &tables.join(";"))?;
        let last = format!("t{size}");
        Ok(Work::call("postgres_list_tables", json!({}), &last))
    })?;
    let label = "`postgres`: describe N columns";
    table.measure("postgres", label, 30, |home, size| {
        let columns = Vec::from_iter((1..=size).map(|n| format!("c{n} int")));
        server.prepare(home, &format!("CREATE TABLE t ({})", columns.join(",")))?;
        let (arguments, last) = (json!({"table": "t"}), format!("c{size}"));
        Ok(Work::call("postgres_describe_table", arguments, &last))
    })
}
