//! Changing files, each in one step.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};

use toolcrib_sdk::{Error, Result, bail};

use crate::encoding::Format;
use crate::near;
use crate::paths::{at, join, parent};

/// Private to the call. The host moves a file from here onto a granted path atomically, with the
/// old file's permissions, even where that one file is all that is granted.
const STAGED: &str = "/tmp/staged";
const MAX_SYMLINKS: usize = 40;

/// Returns a remark for the result. A reader never sees a byte-order mark, so a rewrite keeps it.
pub fn text(path: &str, content: &str, label: Option<&str>) -> Result<String> {
    let mut start = Vec::new();
    if label.is_none()
        && let Ok(old) = File::open(path)
    {
        // What cannot be read has no mark to keep.
        let _ = old.take(3).read_to_end(&mut start);
    }
    let format = Format::of(&start, label)?;
    if format.mark == 0 {
        return replace(path, &format.encode(content)?).map(|()| String::new());
    }
    replace(
        path,
        &format.encode(content.trim_start_matches('\u{feff}'))?,
    )?;
    Ok(format!(
        ", in {} with a byte-order mark as before",
        format.encoding.name()
    ))
}

pub fn replace(path: &str, bytes: &[u8]) -> Result<()> {
    let target = through_symlinks(path)?;
    fs::write(STAGED, bytes).map_err(at(path))?;
    match fs::rename(STAGED, &target) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(missing_folder(&target)),
        moved => moved.map_err(at(path)),
    }
}

/// A rename onto a symlink would replace the link and leave its file unchanged.
fn through_symlinks(path: &str) -> Result<String> {
    let mut target = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        match fs::symlink_metadata(&target) {
            Ok(found) if found.is_symlink() => {
                // The host must see the link's name, since it protects some files by theirs.
                if let Err(error) = File::options().write(true).open(&target)
                    && error.kind() == ErrorKind::PermissionDenied
                {
                    return Err(at(path)(error));
                }
                let link = fs::read_link(&target).map_err(at(path))?;
                let link = link.to_string_lossy();
                target = if link.starts_with('/') {
                    link.into()
                } else {
                    join(parent(&target), &link)
                };
            }
            Ok(found) if found.is_dir() => bail!("{path} is a directory"),
            _ => return Ok(target),
        }
    }
    bail!("{path}: too many levels of symbolic links")
}

pub fn folder(path: &str) -> Result<()> {
    fs::create_dir_all(path).map_err(at(path))
}

pub fn rename(source: &str, destination: &str) -> Result<()> {
    fs::symlink_metadata(source).map_err(at(source))?;
    check_is_free(destination)?;
    match fs::rename(source, destination) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(missing_folder(destination)),
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            bail!(
                "{source} and {destination} are on different disks, and a move works only within one"
            )
        }
        moved => moved.map_err(at(source)),
    }
}

pub fn check_is_free(destination: &str) -> Result<()> {
    if fs::symlink_metadata(destination).is_ok() {
        bail!("the destination already exists: {destination}");
    }
    Ok(())
}

pub fn missing_folder(path: &str) -> Error {
    let folder = parent(path);
    let near = near::suggestion(folder);
    Error::new(format!(
        "the directory {folder} does not exist; make it with create_directory{near}"
    ))
}
