//! Telling whether a file has changed without reading it.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Differs whenever the bytes behind a path may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// The device and the inode.
    pub identity: (u64, u64),
    modified: Duration,
    /// Unlike `modified`, no program can set this back.
    changed: Duration,
}

impl Stamp {
    /// Follows symlinks. None if there is nothing to read.
    pub fn of(path: &Path) -> Option<Self> {
        std::fs::metadata(path).ok().as_ref().map(Self::from)
    }

    /// Whether another write could still get the same times, given how coarsely they are kept.
    pub fn is_fresh(&self) -> bool {
        let whole_seconds = self.changed.subsec_nanos() == 0;
        let grain = Duration::from_millis(if whole_seconds { 2000 } else { 20 });
        since_epoch(SystemTime::now()).abs_diff(self.changed) < grain
    }
}

impl From<&Metadata> for Stamp {
    fn from(facts: &Metadata) -> Self {
        let modified = facts.modified().map(since_epoch).unwrap_or_default();
        #[cfg(unix)]
        let (identity, changed) = {
            use std::os::unix::fs::MetadataExt;
            let changed = Duration::new(facts.ctime().unsigned_abs(), facts.ctime_nsec() as u32);
            ((facts.dev(), facts.ino()), changed)
        };
        #[cfg(not(unix))]
        let (identity, changed) = {
            let created = facts.created().map(since_epoch).unwrap_or_default();
            ((0, created.as_nanos() as u64), modified)
        };
        Self {
            size: facts.len(),
            identity,
            modified,
            changed,
        }
    }
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}
