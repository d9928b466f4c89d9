//! Which files in the plugins folder are plugins.

use std::io;
use std::path::{Path, PathBuf};

use crate::home::Stamp;
use crate::policy::names::is_plugin_name;

pub struct ScannedFile {
    pub path: PathBuf,
    /// None for a symlink that leads nowhere.
    pub stamp: Option<Stamp>,
    pub is_symlink: bool,
}

/// A folder that does not exist yet is empty.
pub fn scan(folder: &Path) -> io::Result<Vec<ScannedFile>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut found = Vec::new();
    for entry in entries {
        let entry = entry?;
        if !is_plugin_name(&entry.file_name().to_string_lossy()) {
            continue;
        }
        let is_symlink = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let facts = if is_symlink {
            std::fs::metadata(entry.path())
        } else {
            entry.metadata()
        };
        match facts {
            Ok(facts) if facts.is_dir() => {}
            Err(_) if !is_symlink => {}
            facts => {
                let stamp = facts.ok().as_ref().map(Stamp::from);
                found.push(ScannedFile {
                    path: entry.path(),
                    stamp,
                    is_symlink,
                });
            }
        }
    }
    Ok(found)
}
