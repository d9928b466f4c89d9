//! Reads a database that other programs may be writing to, with no lock and no write.
//!
//! A query runs on a [`Snapshot`], which checks each page after it is read. If a writer may have
//! replaced one, the result is dropped. The next attempt first copies what the last one read,
//! which takes far less time than a query does, and the writer cannot disturb the copy.

mod snapshot;
mod vfs;
mod wal;

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use toolcrib_sdk::{Result, bail};

use self::snapshot::{Obstacle, Snapshot, Wanted};
use crate::files::{JOURNAL, Stamp};

/// A third of the default timeout. A slow query still gets `FEWEST_ATTEMPTS`.
const RETRY_TIME: Duration = Duration::from_secs(10);
const FEWEST_ATTEMPTS: u32 = 4;
/// A journal that stays for longer is a crash's, or a long transaction's.
const JOURNAL_WAIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(1);

/// Runs `read` on the database as it was at one moment during this call.
pub fn read<T>(path: &Path, read: impl Fn(Connection) -> Result<T>) -> Result<T> {
    Stamp::of(path)?;
    // SQLite keeps its logs beside the real file, not beside a symlink to it.
    let path = &fs::canonicalize(path)?;
    check_folder_is_visible(path)?;
    let (name, start) = (path.display(), Instant::now());
    let (mut wanted, mut attempts, mut last_without_journal) = (Wanted::default(), 0, start);
    while start.elapsed() < RETRY_TIME || attempts < FEWEST_ATTEMPTS {
        attempts += 1;
        match Snapshot::take(path, &wanted)? {
            Ok(snapshot) => {
                let (result, snapshot) = vfs::with_connection(path, snapshot, &read);
                if snapshot.finish(&mut wanted)? {
                    return result;
                }
            }
            Err(Obstacle::Journal) if last_without_journal.elapsed() > JOURNAL_WAIT => bail!(
                "{name} has a journal, {name}{JOURNAL}: a write is under way or was cut short.\n\
                 hint: try again, or query it once with the sqlite3 command, which repairs it"
            ),
            Err(Obstacle::Journal) => {
                sleep(PAUSE);
                continue;
            }
            Err(Obstacle::Writer) => sleep(PAUSE),
        }
        last_without_journal = Instant::now();
    }
    bail!(
        "{name} changed too fast for a consistent read, in each of {attempts} attempts.\n\
         hint: read fewer rows, try again when it is less busy, or query a copy made with \
         `.backup` in the sqlite3 command"
    )
}

fn check_folder_is_visible(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let grants = toolcrib_sdk::granted_paths();
    if grants.iter().any(|grant| folder.starts_with(&grant.path)) {
        return Ok(());
    }
    // This is refused, and so the host adds the command that grants the folder.
    let _ = fs::read_dir(folder);
    bail!(
        "{} is granted without its folder, so a write-ahead log or journal beside it cannot be \
         ruled out, and its rows might be stale. Grant the folder.",
        path.display()
    )
}
