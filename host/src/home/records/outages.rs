//! Which plugins a server has found to be down, for the commands that run beside it.

use std::path::PathBuf;
use std::{fmt, fs, io};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::home::{Home, disk};
use crate::policy::text::one_line;

/// Written when a plugin's circuit breaker opens, and removed at its next answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub cause: String,
    /// Requests that failed in a row.
    pub failures: u32,
    pub next_try: Timestamp,
}

/// Worded to follow the plugin's name.
impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (failures, cause) = (self.failures, one_line(&self.cause));
        write!(f, "is down after {failures} failures in a row: {cause}. ")?;
        match self.next_try.duration_since(Timestamp::now()) {
            wait if wait.is_positive() => {
                let seconds = wait.as_secs() + 1;
                write!(f, "The next try is at {:.0}, in {seconds}s", self.next_try)
            }
            _ => write!(f, "The next try has been due since {:.0}", self.next_try),
        }
    }
}

impl Home {
    fn outage_file(&self, plugin: &str) -> PathBuf {
        self.root.join("outages").join(format!("{plugin}.json"))
    }

    pub fn outage(&self, plugin: &str) -> Option<Outage> {
        serde_json::from_slice(&fs::read(self.outage_file(plugin)).ok()?).ok()
    }

    pub fn record_outage(&self, plugin: &str, outage: &Outage) -> io::Result<()> {
        disk::replace(&self.outage_file(plugin), &serde_json::to_vec(outage)?)
    }

    pub fn forget_outage(&self, plugin: &str) -> io::Result<()> {
        disk::found(fs::remove_file(self.outage_file(plugin))).map(drop)
    }
}
