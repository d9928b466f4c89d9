//! Finds and writes the files in a plugins folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::home::disk;
use crate::policy::names;

/// The plugins in a folder, as names and files, sorted.
pub fn plugin_files(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for entry in disk::list(folder).with_context(disk::cannot("read", folder))? {
        let path = entry.path();
        if names::is_plugin_name(&entry.file_name().to_string_lossy())
            && let Ok(name) = names::plugin_name(&path)
        {
            files.push((name, path));
        }
    }
    files.sort();
    Ok(files)
}

pub(super) fn files_named(folder: &Path, name: &str) -> Result<Vec<PathBuf>> {
    let named = |(own, path): (String, PathBuf)| (own == name).then_some(path);
    Ok(plugin_files(folder)?
        .into_iter()
        .filter_map(named)
        .collect())
}

pub(super) fn digest(file: &Path) -> Result<String> {
    let bytes = std::fs::read(file).with_context(disk::cannot("read", file))?;
    Ok(disk::digest(&bytes))
}

/// The file of the plugin `name`, if `folder` has it.
pub fn plugin_file(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    let mut files = files_named(folder, name)?;
    if let [one, other, ..] = &files[..] {
        bail!(
            "{} and {} are both named {name}\nhint: rename or delete one",
            one.display(),
            other.display()
        );
    }
    Ok(files.pop())
}

/// Readies `bytes` to become the plugin `name`, under the file name that it has already, if any.
pub fn draft_plugin(folder: &Path, name: &str, bytes: &[u8]) -> Result<(PathBuf, disk::Draft)> {
    let path = plugin_file(folder, name)?.unwrap_or_else(|| folder.join(format!("{name}.wasm")));
    let draft = disk::Draft::new(&path, bytes).and_then(disk::Draft::readable_by_all);
    let draft = draft.with_context(disk::cannot("write", &path))?;
    Ok((path, draft))
}

/// Writes the plugin in one step, and leaves the config alone.
pub fn write_plugin(folder: &Path, name: &str, bytes: &[u8]) -> Result<PathBuf> {
    let (path, draft) = draft_plugin(folder, name, bytes)?;
    draft.commit().with_context(disk::cannot("write", &path))?;
    Ok(path)
}

/// The plugins that came with this program: in its archive, or in a checkout's `target`.
pub fn bundled() -> Vec<(String, PathBuf)> {
    let program = std::env::current_exe()
        .map(|path| disk::resolve(&path).target)
        .unwrap_or_default();
    let Some(folder) = program.parent() else {
        return Vec::new();
    };
    let mut candidates = vec![folder.join("plugins")];
    // Above any other folder, such as one in /tmp, `plugins` could be another user's.
    let is_named = |name| folder.ends_with(name);
    if ["bin", "release", "debug"].into_iter().any(is_named) {
        let shared = folder.with_file_name("share").join("toolcrib");
        candidates.extend([shared.join("plugins"), folder.with_file_name("plugins")]);
    }
    let mut found = candidates.iter().filter_map(|one| plugin_files(one).ok());
    found.find(|files| !files.is_empty()).unwrap_or_default()
}
