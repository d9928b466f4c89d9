//! The index.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::time::{Duration, SystemTime};

use gix_object::bstr::BString;
use toolcrib_sdk::{Error, Result};

use super::Version;
use crate::repository::{Repository, read_optional};
use crate::store::index::{Entry, parse};

/// In a conflict, the current branch's version.
const OURS: u16 = 2;

pub struct Index {
    pub entries: Vec<Entry>,
    /// Each path in conflict, with a bit for each stage that it has.
    pub unmerged: BTreeMap<BString, usize>,
    pub written: Duration,
}

pub fn modified(metadata: &Metadata) -> Duration {
    let time = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
    (time.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default()
}

impl Index {
    pub fn read(repository: &Repository) -> Result<Self> {
        Ok(Self::with_bytes(repository)?.0)
    }

    /// Also gives the file, if there is one.
    pub fn with_bytes(repository: &Repository) -> Result<(Self, Option<Vec<u8>>)> {
        repository.work_tree()?;
        let file = repository.git_dir.join("index");
        // Before the read, since too early a time only makes more files be compared.
        let written = fs::metadata(&file).map_or(Duration::ZERO, |it| modified(&it));
        let bytes = read_optional(&file)?;
        let parsed = bytes
            .as_ref()
            .map(|bytes| parse(bytes, repository.store.hash));
        let entries = (parsed.transpose())
            .map_err(|error| Error::from(error).context("cannot read the index"))?
            .unwrap_or_default();
        let mut unmerged = BTreeMap::new();
        for entry in entries.iter().filter(|entry| entry.stage != 0) {
            *unmerged.entry(entry.path.clone()).or_default() |= 1 << (entry.stage - 1);
        }
        Ok((
            Self {
                entries,
                unmerged,
                written,
            },
            bytes,
        ))
    }

    /// Keeps the entries at or under `path`.
    pub fn narrow(&mut self, path: &str) {
        let is_within = |name: &[u8]| {
            let rest = name.strip_prefix(path.as_bytes());
            rest.is_some_and(|rest| path.is_empty() || matches!(rest, [] | [b'/', ..]))
        };
        self.entries.retain(|entry| is_within(&entry.path));
        self.unmerged.retain(|name, _| is_within(name));
    }

    /// One entry for each path.
    pub fn ours(&self) -> impl Iterator<Item = &Entry> {
        (self.entries.iter()).filter(|entry| matches!(entry.stage, 0 | OURS))
    }

    pub fn staged(&self) -> Vec<Version> {
        (self.ours().filter(|entry| !entry.is_only_intended))
            .map(|entry| Version::stored(entry.path.clone(), entry.item))
            .collect()
    }
}
