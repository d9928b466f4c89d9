//! A database's file, and the files that SQLite keeps beside it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use toolcrib_sdk::{Error, Result, bail};

const MAGIC: &[u8] = b"SQLite format 3\0";
const HEADER_LENGTH: u64 = 100;
pub const LOG: &str = "-wal";
pub const JOURNAL: &str = "-journal";

/// Whether a log or journal holds changes which the database lacks, or half has.
pub fn is_pending(database: &Path, suffix: &str) -> Result<bool> {
    // SQLite retires one by emptying it, or by zeroing its header.
    let start = open_beside(database, suffix, 1)?;
    Ok(start.is_some_and(|(_, first)| first.iter().any(|&byte| byte != 0)))
}

/// The file with this suffix and its first bytes, if it exists.
pub fn open_beside(database: &Path, suffix: &str, length: u64) -> Result<Option<(File, Vec<u8>)>> {
    let path = beside(database, suffix);
    match open(&path, length) {
        Ok(opened) => Ok(Some(opened)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => bail!(
            "pending changes in {} cannot be ruled out: {error}",
            path.display()
        ),
    }
}

pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn open(path: &Path, length: u64) -> io::Result<(File, Vec<u8>)> {
    let (file, mut bytes) = (File::open(path)?, Vec::with_capacity(length as usize));
    (&file).take(length).read_to_end(&mut bytes)?;
    Ok((file, bytes))
}

pub fn is_database(path: &Path) -> bool {
    open(path, HEADER_LENGTH).is_ok_and(|(_, header)| header.starts_with(MAGIC))
}

/// Differs after any write, once it is settled.
#[derive(PartialEq)]
pub struct Stamp {
    header: Vec<u8>,
    pub length: u64,
    modified: SystemTime,
}

impl Stamp {
    pub fn of(path: &Path) -> Result<Self> {
        let name = path.display();
        let stamp = Self::read(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::not_found(format!("there is no database at {name}")),
            _ => Error::from(error).context(format!("cannot read {name}")),
        })?;
        if !stamp.header.is_empty() && !stamp.header.starts_with(MAGIC) {
            bail!(
                "{name} is not a SQLite database, or it is encrypted. The name of a CSV file must \
                 end in .csv or .tsv."
            );
        }
        Ok(stamp)
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        Ok(Self {
            header: open(path, HEADER_LENGTH)?.1,
            length: metadata.len(),
            modified: metadata.modified()?,
        })
    }

    pub fn page_size(&self) -> Option<u64> {
        match u16::from_be_bytes(*self.header.get(16..)?.first_chunk()?) {
            1 => Some(65536),
            size => Some(size.into()),
        }
    }

    /// A write does not always change the header, and one in the same tick of the filesystem's
    /// clock as the last would not change the time.
    pub fn is_settled(&self) -> bool {
        let since_1970 = self.modified.duration_since(SystemTime::UNIX_EPOCH);
        let tick = match since_1970.unwrap_or_default().subsec_nanos() {
            0 => Duration::from_secs(2),
            _ => Duration::from_millis(20),
        };
        self.modified.elapsed().ok().is_none_or(|age| age >= tick)
    }
}
