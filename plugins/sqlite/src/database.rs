//! Which database a name means, and how it is opened.

use std::fs;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, OpenFlags};
use toolcrib_sdk::{Error, Result, bail};

use crate::files::{JOURNAL, LOG, Stamp, beside, is_pending};
use crate::pragma::Effect;
use crate::{csv_file, live};

pub const EXAMPLE: &str = "bookshop";
pub const OWN_FOLDER: &str = "/data";

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub enum Database {
    Example,
    /// Under /data, where the host's lock lets one call in at a time.
    Own(PathBuf),
    /// Other programs may be writing to it, and WASI cannot take part in their locking.
    Shared(PathBuf),
}

impl Database {
    pub fn named(name: &str) -> Result<Self> {
        if name == EXAMPLE {
            return Ok(Self::Example);
        }
        let path = toolcrib_sdk::expand_home(name);
        if !path.starts_with('/') {
            return Err(Error::invalid_arguments(format!(
                "{name:?} is not an absolute path; list_databases shows the databases within \
                 reach, and one of your own would be {OWN_FOLDER}/{name}"
            )));
        }
        let path = PathBuf::from(path);
        let leaves_its_folder = path.components().any(|part| part == Component::ParentDir);
        let grants = toolcrib_sdk::granted_paths();
        let is_granted = grants.iter().any(|grant| path.starts_with(&grant.path));
        if path.starts_with(OWN_FOLDER) && !leaves_its_folder && !is_granted {
            Ok(Self::Own(path))
        } else {
            Ok(Self::Shared(path))
        }
    }

    pub fn uri_path(name: &str) -> String {
        utf8_percent_encode(name.trim_start_matches('/'), ESCAPED_IN_URI).to_string()
    }

    pub fn in_uri(path: &str) -> Result<Self> {
        match path {
            EXAMPLE => Ok(Self::Example),
            path => Self::named(&format!("/{}", path.trim_start_matches('/'))),
        }
    }

    /// Runs `read` on a connection that cannot write, again if the file changed meanwhile.
    /// It also gets a note on how a CSV file was read.
    pub fn read<T>(
        &self,
        csv: csv_file::Options,
        read: impl Fn(&Connection, Option<String>) -> Result<T>,
    ) -> Result<T> {
        let read_from = |mut connection: Connection, note| {
            connection.pragma_update(None, "query_only", true)?;
            connection.authorizer(Some(no_settings))?;
            read(&connection, note)
        };
        match self {
            Self::Example => {
                let connection = open_with(":memory:", OpenFlags::default())?;
                connection.execute_batch(include_str!("bookshop.sql"))?;
                read_from(connection, None)
            }
            Self::Own(path) | Self::Shared(path) if csv_file::is_csv(path) => {
                let connection = open_with(":memory:", OpenFlags::default())?;
                let note = csv_file::load(&connection, path, csv)
                    .map_err(|error| error.context(format!("cannot read {}", path.display())))?;
                read_from(connection, note)
            }
            Self::Own(path) => {
                // Immutable means no locks and no look at a journal; `recovered` answers for that.
                let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
                read_from(open(&recovered(path)?, "immutable=1", flags)?, None)
            }
            Self::Shared(path) => live::read(path, |connection| read_from(connection, None)),
        }
    }

    /// The same, for what needs no rows.
    pub fn read_schema<T>(
        &self,
        read: impl Fn(&Connection, Option<String>) -> Result<T>,
    ) -> Result<T> {
        let csv = csv_file::Options {
            has_header: true,
            with_rows: false,
        };
        self.read(csv, read)
    }

    pub fn open_to_write(&self) -> Result<Connection> {
        match self {
            Self::Own(path) => {
                fs::create_dir_all(path.parent().unwrap_or(path))?;
                open_alone(path)
            }
            Self::Example => bail!("the example cannot be changed; use a database under /data"),
            Self::Shared(path) if csv_file::is_csv(path) => {
                bail!("a CSV file can only be queried; execute changes databases under /data")
            }
            Self::Shared(path) => bail!(
                "{} cannot be changed: only databases under /data can. A plugin cannot take \
                 SQLite's file locks, so writing could corrupt a database that another program \
                 has open.",
                path.display()
            ),
        }
    }
}

/// One of the plugin's own databases or, if a call was stopped while it wrote, a repaired copy:
/// a read-only call cannot repair it in place.
fn recovered(path: &Path) -> Result<PathBuf> {
    for suffix in [LOG, JOURNAL] {
        if is_pending(path, suffix)? {
            let copy = PathBuf::from("/tmp/recovered.db");
            fs::copy(path, &copy)?;
            fs::copy(beside(path, suffix), beside(&copy, suffix))?;
            open_alone(&copy)?.execute_batch("SELECT 1 FROM sqlite_schema LIMIT 0")?;
            return Ok(copy);
        }
    }
    Stamp::of(path).map(|_| path.into())
}

/// Opens to write a file that nothing else is using. A write-ahead log then needs no shared memory.
fn open_alone(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
    open(path, "vfs=unix-none", flags)
}

pub fn open(path: &Path, options: &str, flags: OpenFlags) -> Result<Connection> {
    let name = path.to_string_lossy();
    let uri = format!("file:///{}?{options}", Database::uri_path(&name));
    open_with(&uri, flags | OpenFlags::SQLITE_OPEN_URI).map_err(|error| error.context(name))
}

fn open_with(name: &str, flags: OpenFlags) -> Result<Connection> {
    #[cfg(target_family = "wasm")]
    crate::platform::seed_from_host();
    let mut connection = Connection::open_with_flags(name, flags)?;
    // In a file, a large DISTINCT rewrites its pages many times over and meets the disk limit.
    connection.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE;
         PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -16384;",
    )?;
    connection.authorizer(Some(one_file_only))?;
    Ok(connection)
}

/// A setting would end with the connection, before any statement could use it.
fn no_settings(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Pragma {
            pragma_name,
            pragma_value,
        } if Effect::of(&pragma_name.to_ascii_lowercase(), pragma_value) != Effect::Reads => {
            Authorization::Deny
        }
        _ => one_file_only(context),
    }
}

/// An attached file would escape the checks made on the one that was opened.
pub fn one_file_only(context: AuthContext<'_>) -> Authorization {
    match context.action {
        // VACUUM attaches a nameless temporary file.
        AuthAction::Attach { filename: "" } => Authorization::Allow,
        AuthAction::Attach { .. }
        | AuthAction::Unknown {
            code: rusqlite::ffi::SQLITE_ATTACH,
            ..
        } => Authorization::Deny,
        _ => Authorization::Allow,
    }
}
