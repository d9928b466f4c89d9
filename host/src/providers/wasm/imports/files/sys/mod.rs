//! The few file operations that differ by platform.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::fs::File;
use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};
use std::io;
use std::path::Path;

use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorType, MetadataHashValue};

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;
use crate::home::disk;

#[derive(Clone, Copy)]
pub struct Open {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
}

impl Open {
    pub const READ: Self = Self {
        read: true,
        write: false,
        create: false,
        exclusive: false,
        truncate: false,
    };
    pub const CREATE_NEW: Self = Self {
        write: true,
        create: true,
        exclusive: true,
        ..Self::READ
    };
    /// Enough to set a file's times.
    pub const TIMES: Self = Self {
        write: cfg!(windows),
        ..Self::READ
    };
}

/// One name in a folder.
pub struct FolderEntry {
    /// Lossy, since an error for a name that is not UTF-8 would end the listing in most guests.
    pub name: String,
    pub type_: DescriptorType,
    /// None where the listing does not tell.
    pub identity: Option<MetadataHashValue>,
}

pub fn type_of(file_type: cap_std::fs::FileType) -> DescriptorType {
    if file_type.is_file() {
        DescriptorType::RegularFile
    } else if file_type.is_dir() {
        DescriptorType::Directory
    } else if file_type.is_symlink() {
        DescriptorType::SymbolicLink
    } else {
        DescriptorType::Unknown
    }
}

/// Opens one of the host's own files to read and write, making it and its folder if need be.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(path).or_else(|error| {
        disk::make_private_folder(path.parent().ok_or(error)?)?;
        options.open(path)
    })
}

pub fn random_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// For what has no inode number.
fn identity_by_path(path: &str) -> MetadataHashValue {
    let mut hasher = DefaultHasher::new();
    hasher.write(path.as_bytes());
    MetadataHashValue {
        lower: hasher.finish(),
        upper: 0,
    }
}
