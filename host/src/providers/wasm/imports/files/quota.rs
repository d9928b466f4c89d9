//! How much a `/data` folder holds. Used only under the write lock.
//!
//! Measuring takes a walk of the folder, so a file keeps an upper bound. It is raised before each
//! write, which keeps it true after a kill, and measured afresh only when it passes the quota.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::sys;

/// What a file or folder counts as on top of its contents: about the block that it takes.
pub const ENTRY_COST: u64 = 4096;

pub struct Quota {
    data: PathBuf,
    record: File,
    at_most: Option<u64>,
    /// The call will fail anyway, so a guest that keeps trying gets no more walks.
    has_refused: bool,
}

impl Quota {
    pub fn open(folder: &Path, data: PathBuf) -> io::Result<Self> {
        let mut record = sys::open_private(&folder.join("usage"))?;
        let mut text = String::new();
        let read = record.read_to_string(&mut text);
        Ok(Self {
            data,
            record,
            at_most: read.ok().and_then(|_| text.trim().parse().ok()),
            has_refused: false,
        })
    }

    /// False if `growth` more bytes would not fit in `quota`.
    pub fn reserve(&mut self, growth: u64, quota: u64) -> io::Result<bool> {
        let fitting = |used: u64| used.checked_add(growth).filter(|&total| total <= quota);
        let total = match self.at_most.and_then(fitting) {
            Some(total) => Some(total),
            None if self.has_refused => None,
            None => fitting(measure(&self.data)?),
        };
        if let Some(total) = total {
            sys::write_at(&self.record, format!("{total:<20}\n").as_bytes(), 0)?;
            self.at_most = Some(total);
        }
        self.has_refused |= total.is_none();
        Ok(total.is_some())
    }
}

fn measure(top: &Path) -> io::Result<u64> {
    let mut total = 0_u64;
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            total = total.saturating_add(ENTRY_COST);
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else {
                total = total.saturating_add(entry.metadata()?.len());
            }
        }
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_was_refused_measures_no_more() {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path().join("data");
        fs::create_dir(&data).unwrap();
        let mut quota = Quota::open(folder.path(), data.clone()).unwrap();
        assert!(!quota.reserve(2, 1).unwrap());
        // A walk would now fail.
        fs::remove_dir(data).unwrap();
        assert!(!quota.reserve(2, 1).unwrap());
    }
}
