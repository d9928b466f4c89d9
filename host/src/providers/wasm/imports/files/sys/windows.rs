use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::windows::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Dir, Metadata, OpenOptions, ReadDir};

use super::{FolderEntry, MetadataHashValue, Open, identity_by_path, type_of};

pub fn open_without_symlinks(_path: &Path) -> Option<io::Result<Dir>> {
    None
}

pub fn open_real_folder(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority())
}

fn refuse_symlink(parent: &Dir, name: &OsStr) -> io::Result<()> {
    match parent.symlink_metadata(name) {
        Ok(found) if found.is_symlink() => Err(io::ErrorKind::InvalidInput.into()),
        _ => Ok(()),
    }
}

pub fn open_child_folder(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    refuse_symlink(parent, name)?;
    parent.open_dir(name)
}

pub fn open_child(parent: &Dir, name: &OsStr, how: Open) -> io::Result<File> {
    refuse_symlink(parent, name)?;
    let mut options = OpenOptions::new();
    options.read(how.read).write(how.write);
    options.create(how.create).create_new(how.exclusive);
    options.truncate(how.truncate);
    Ok(parent.open_with(name, &options)?.into_std())
}

pub fn open_beneath(root: &Dir, path: &Path) -> io::Result<File> {
    Ok(root.open(path)?.into_std())
}

pub struct Entries(ReadDir);

impl Entries {
    pub fn open(root: &Dir, path: &Path) -> io::Result<Self> {
        root.read_dir(path).map(Self)
    }

    pub fn read(&mut self) -> io::Result<Option<FolderEntry>> {
        let Some(entry) = self.0.next().transpose()? else {
            return Ok(None);
        };
        Ok(Some(FolderEntry {
            name: entry.file_name().to_string_lossy().into_owned(),
            type_: type_of(entry.file_type()?),
            identity: None,
        }))
    }
}

pub fn seems_a_file(root: &Dir, path: &Path) -> bool {
    root.is_file(path)
}

pub fn read_at(file: &File, length: usize, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let read = file.seek_read(&mut bytes, offset)?;
    bytes.truncate(read);
    Ok(bytes)
}

pub fn write_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

pub fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::End(0))?;
    file.write_all(bytes)
}

pub fn open_unnamed(_folder: &Dir) -> Option<File> {
    None
}

pub fn link(_file: &File, _folder: &Dir, _name: &OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A file takes its access rules from its folder.
pub fn copy_access(_file: &File, _folder: &Dir, _name: &OsStr, _from: &Metadata) {}

/// The standard library gives neither link counts nor file numbers on Windows.
pub fn link_count(_metadata: &Metadata) -> u64 {
    1
}

pub fn identity(_metadata: Option<&Metadata>, path: &str) -> MetadataHashValue {
    identity_by_path(path)
}
