//! The folder behind one call's `/tmp`.
//!
//! Its call holds a lock on a file beside it. One whose lock is free was left by a killed process.
//! That file also holds the path of the call's temporary file in a granted folder, if it has one.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::lock::LockedFile;
use super::sys;

/// With more entries than this, a folder is removed off the call's thread.
const QUICK_TO_REMOVE: usize = 64;

pub struct Scratch {
    pub path: PathBuf,
    lock: Option<LockedFile>,
}

impl Scratch {
    pub fn create(parent: &Path) -> io::Result<Self> {
        let scratch = loop {
            if let Some(scratch) = Self::claim(parent.join(sys::random_name()))? {
                break scratch;
            }
        };
        fs::create_dir(&scratch.path)?;
        for entry in fs::read_dir(parent)?.flatten() {
            let path = entry.path();
            if path.extension().is_some()
                && let Ok(Some(abandoned)) = Self::claim(path.with_extension(""))
            {
                // Dropping it removes the rest.
                let _ = abandoned.remove_temporary();
            }
        }
        Ok(scratch)
    }

    /// If this process is killed, whoever sweeps up this folder removes `path` too.
    pub fn record_temporary(&self, path: &Path) -> io::Result<()> {
        let Some(lock) = &self.lock else {
            return Ok(());
        };
        sys::write_at(lock.file(), format!("{}\0", path.display()).as_bytes(), 0)
    }

    fn remove_temporary(&self) -> io::Result<()> {
        let Some(lock) = &self.lock else {
            return Ok(());
        };
        match io::read_to_string(lock.file())?.split_once('\0') {
            Some((path, _)) => fs::remove_file(path),
            None => Ok(()),
        }
    }

    fn claim(path: PathBuf) -> io::Result<Option<Self>> {
        let lock_path = path.with_extension("lock");
        // Another call may have swept the file away between its making and its locking.
        let lock = LockedFile::try_take(&lock_path)?.filter(|_| lock_path.exists());
        Ok(lock.is_some().then(|| Self { path, lock }))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let (path, lock) = (std::mem::take(&mut self.path), self.lock.take());
        if !remove(&path, QUICK_TO_REMOVE) {
            // If no thread starts, or the process ends first, a later call sweeps it up.
            let _ = std::thread::Builder::new().spawn(move || {
                remove(&path, usize::MAX);
                drop(lock);
            });
        }
    }
}

/// Removes the folder and then its lock file, unless that takes over `most` entries.
fn remove(top: &Path, most: usize) -> bool {
    match flatten(top, most) {
        Ok(false) => return false,
        Err(error) if top.exists() => {
            tracing::warn!("cannot remove {}: {error}", top.display());
        }
        _ => drop(fs::remove_file(top.with_extension("lock"))),
    }
    true
}

/// A guest can nest folders deeper than `remove_dir_all` can descend, so each is moved to the top.
fn flatten(top: &Path, mut most: usize) -> io::Result<bool> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if most == 0 {
                return Ok(false);
            }
            most -= 1;
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
            } else if folder == top {
                folders.push(entry.path());
            } else {
                let moved = top.join(sys::random_name());
                fs::rename(entry.path(), &moved)?;
                folders.push(moved);
            }
        }
        if folder != top {
            fs::remove_dir(folder)?;
        }
    }
    fs::remove_dir(top).map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_folders_nested_deeper_than_any_path() {
        let parent = tempfile::tempdir().unwrap();
        let top = parent.path().join("top");
        fs::create_dir_all(top.join("a")).unwrap();
        for _ in 0..3000 {
            fs::create_dir(top.join("b")).unwrap();
            fs::rename(top.join("a"), top.join("b/a")).unwrap();
            fs::rename(top.join("b"), top.join("a")).unwrap();
        }
        assert!(!remove(&top, QUICK_TO_REMOVE));
        assert!(remove(&top, usize::MAX));
        assert!(!top.exists());
    }
}
