//! The copies of OpenAPI documents that plugins are served from.

use std::path::PathBuf;
use std::{fs, io};

use crate::home::{Home, disk};
use crate::policy::DocumentSource;

impl Home {
    pub fn documents_folder(&self, plugin: &str) -> PathBuf {
        self.root.join("openapi").join(plugin)
    }

    /// The copy with the pinned digest. With no pin, it is the first one taken from `source`.
    pub fn document_file(
        &self,
        plugin: &str,
        source: &DocumentSource,
        pin: Option<&str>,
    ) -> PathBuf {
        let first = || format!("first-{}", disk::digest(source.in_full().as_bytes()));
        let name = pin.map_or_else(first, String::from);
        self.documents_folder(plugin).join(name)
    }

    /// Removes a plugin's copies, but for the one with this digest.
    pub fn forget_other_documents(&self, plugin: &str, digest: &str) -> io::Result<()> {
        for entry in self.documents_folder(plugin).read_dir()? {
            let entry = entry?;
            if entry.file_name() != digest {
                disk::found(fs::remove_file(entry.path()))?;
            }
        }
        Ok(())
    }
}
