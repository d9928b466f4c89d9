//! The SDKs and scaffolds that the binary carries, and their copies in projects.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use super::Language;
use crate::home::disk;

/// Holds a project's SDK, build tools and intermediate files. Deleting it loses nothing.
pub const WORK_FOLDER: &str = ".toolcrib";

/// The files of `sdk/` and `wit/`, as listed by the crate's build script.
static EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

type File = (&'static str, &'static [u8]);

fn under(prefix: String) -> impl Iterator<Item = File> {
    EMBEDDED
        .iter()
        .filter_map(move |(name, contents)| Some((name.strip_prefix(&prefix)?, *contents)))
}

pub fn template(language: Language) -> impl Iterator<Item = File> {
    under(format!("sdk/{}/template/", language.key()))
}

/// Makes the project's work folder, which git ignores.
pub fn work_folder(project: &Path) -> Result<PathBuf> {
    let work = project.join(WORK_FOLDER);
    // `sync` deletes what it does not know, which through a link could be anything.
    for folder in [&work, &work.join("sdk")] {
        ensure!(
            !folder.is_symlink(),
            "{} is a symbolic link\nhint: remove it; the build makes that folder",
            folder.display()
        );
    }
    write(&work.join(".gitignore"), b"*\n").with_context(disk::cannot("write to", &work))?;
    Ok(work)
}

/// Makes `work/sdk` hold this binary's SDK and WIT, and nothing else.
pub fn sync(work: &Path, language: Language) -> io::Result<()> {
    let folder = work.join("sdk");
    let sources = under(format!("sdk/{}/", language.key()))
        .filter(|(name, _)| !name.starts_with("template/"));
    let wit = under(String::new()).filter(|(name, _)| name.starts_with("wit/"));
    let files: HashMap<_, _> = sources
        .chain(wit)
        .map(|(name, contents)| (folder.join(name), contents))
        .collect();
    remove_unknown(&folder, &|path| files.contains_key(path))?;
    files
        .iter()
        .try_for_each(|(path, contents)| write(path, contents))
}

fn remove_unknown(folder: &Path, is_known: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    for entry in disk::list(folder)? {
        let (path, kind) = (entry.path(), entry.file_type()?);
        if entry.file_name() == "__pycache__" {
            continue;
        }
        if kind.is_dir() {
            remove_unknown(&path, is_known)?;
        } else if kind.is_symlink() || !is_known(&path) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Leaves a file that is already right untouched, so that Cargo has nothing to redo.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, contents)
}
