//! Files that are written in full before they take their place.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use jiff::Timestamp;
use toolcrib_sdk::{Error, Result, bail};

use crate::repository::Repository;

pub fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::from(error).context(path.display())
}

pub fn create_parents(path: &Path) -> Result<()> {
    match path.parent() {
        Some(folder) if !folder.is_dir() => fs::create_dir_all(folder).map_err(at(folder)),
        _ => Ok(()),
    }
}

/// Removed when dropped, unless it was moved.
pub struct Temporary(Option<PathBuf>);

impl Temporary {
    /// A name with no file yet. It is among the objects, where `git gc` clears what is left.
    pub fn name(repository: &Repository) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let time = Timestamp::now().as_nanosecond();
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("objects/tmp_obj_{time}_{count}");
        Self(Some(repository.common_dir.join(name)))
    }

    pub fn create(repository: &Repository) -> Result<(Self, File)> {
        let this = Self::name(repository);
        let file = File::create_new(this.path()).map_err(at(this.path()))?;
        Ok((this, file))
    }

    pub fn path(&self) -> &Path {
        self.0.as_deref().unwrap_or(Path::new(""))
    }

    pub fn move_to(mut self, place: &Path) -> Result<()> {
        create_parents(place)?;
        fs::rename(self.path(), place).map_err(at(place))?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            _ = fs::remove_file(path);
        }
    }
}

/// Git's lock on a file: `NAME.lock`, which holds the new contents.
pub struct Lock {
    file: Temporary,
    place: PathBuf,
}

impl Lock {
    pub fn take(place: PathBuf, contents: &[u8]) -> Result<Self> {
        let path = place.with_added_extension("lock");
        create_parents(&path)?;
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(
                "{} exists, so git seems to be running. Try again, or remove it if git is not",
                path.display()
            ),
            file => file.map_err(at(&path))?,
        };
        let lock = Self {
            file: Temporary(Some(path)),
            place,
        };
        file.write_all(contents).map_err(at(&lock.place))?;
        Ok(lock)
    }

    pub fn commit(self) -> Result<()> {
        self.file.move_to(&self.place)
    }
}

pub fn changed_meanwhile(what: &str) -> Error {
    Error::new(format!(
        "{what} changed during the call, which did nothing; try again"
    ))
}
