//! What is stored of a mounted or remote server: what it listed, and its tools' pinned definitions.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use super::pins::Summary;
use crate::home::{Home, disk};

impl Home {
    /// It can be deleted: the server is then started to be described again.
    pub fn listing_file(&self, plugin: &str) -> PathBuf {
        self.root.join("servers").join(format!("{plugin}.json"))
    }

    /// None if the server has never been seen. A damaged record must not pass for that.
    pub fn pinned_definitions(&self, plugin: &str) -> Result<Option<Summary>> {
        let file = self.summary_file(plugin);
        let read = || -> Result<_> {
            let bytes = disk::found(fs::read(&file))?;
            Ok(bytes.map(|it| serde_json::from_slice(&it)).transpose()?)
        };
        read().map_err(|error| {
            let command = self.hints().command(&["grant", plugin]);
            anyhow!("cannot read {}: {error}\nhint: {command}", file.display())
        })
    }

    /// Removes both records.
    pub fn forget_server(&self, plugin: &str) -> Result<()> {
        for file in [self.listing_file(plugin), self.summary_file(plugin)] {
            disk::found(fs::remove_file(&file))
                .with_context(|| format!("cannot remove {}", file.display()))?;
        }
        Ok(())
    }
}
