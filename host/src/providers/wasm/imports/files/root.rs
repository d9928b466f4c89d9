//! An opened area, and places within it. Nothing reached through these can lie outside the area.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, Metadata};

use super::layout::Area;
use super::{ErrorCode, Result, sys};

/// As many as Linux follows.
const MOST_SYMLINKS: u32 = 40;

pub struct Root {
    pub dir: Dir,
    /// Where `dir` is on the host. A grant's has its symlinks resolved.
    pub path: PathBuf,
}

/// A path within an area. It need not exist.
pub struct Spot {
    pub area: Area,
    pub root: Arc<Root>,
    /// Relative to the root; empty for the root itself.
    pub rest: PathBuf,
    /// The root is the folder around a granted file, so no symlink may be followed in it.
    pub alone: bool,
}

impl Spot {
    pub fn host_path(&self) -> PathBuf {
        self.root.path.join(&self.rest)
    }

    pub fn relative(&self) -> &Path {
        if self.is_root() {
            Path::new(".")
        } else {
            &self.rest
        }
    }

    pub fn is_root(&self) -> bool {
        self.rest.as_os_str().is_empty()
    }

    pub fn metadata(&self, follow: bool) -> io::Result<Metadata> {
        if follow && !self.alone {
            self.root.dir.metadata(self.relative())
        } else {
            self.root.dir.symlink_metadata(self.relative())
        }
    }

    /// The folder that holds the spot, and its name there. No symlink is followed on the way,
    /// so what was checked by its path is what gets changed.
    pub fn parent(&self) -> io::Result<(Dir, &OsStr)> {
        let mut names = self.relative().iter();
        let last = names.next_back().unwrap_or_default();
        let mut dir = self.root.dir.try_clone()?;
        for name in names {
            dir = sys::open_child_folder(&dir, name)?;
        }
        Ok((dir, last))
    }
}

/// Whether cap-std gave up at a symlink that is absolute or leaves the root.
pub fn left_the_root(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none()
}

/// `path` with every symlink resolved. Its end need not exist.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    fn resolve(path: &Path, symlinks_left: &mut u32) -> Result<PathBuf> {
        if let Ok(real) = fs::canonicalize(path) {
            return Ok(real);
        }
        let (parent, name) = (path.parent().zip(path.file_name())).ok_or(ErrorCode::NoEntry)?;
        let parent = resolve(parent, symlinks_left)?;
        let path = parent.join(name);
        let Ok(target) = fs::read_link(&path) else {
            return Ok(path);
        };
        *symlinks_left = symlinks_left.checked_sub(1).ok_or(ErrorCode::Loop)?;
        resolve(&parent.join(target), symlinks_left)
    }
    resolve(path, &mut { MOST_SYMLINKS })
}
