use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use super::{DescriptorType, FolderEntry, MetadataHashValue, Open, identity_by_path};

/// Whatever a name turns out to be, opening it neither waits nor takes a terminal.
const HARMLESS: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);

#[cfg(target_os = "linux")]
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC).union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Opens a folder unless any part of its path is a symlink. None where one call cannot do that.
#[cfg(target_os = "linux")]
pub fn open_without_symlinks(path: &Path) -> Option<io::Result<Dir>> {
    use rustix::fs::{CWD, ResolveFlags, openat2};
    use rustix::io::Errno;
    match openat2(CWD, path, FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(folder) => Some(Ok(Dir::from_std_file(folder.into()))),
        // An old kernel, or a container that filters the call.
        Err(Errno::NOSYS | Errno::PERM) => None,
        Err(error) => Some(Err(error.into())),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn open_without_symlinks(_path: &Path) -> Option<io::Result<Dir>> {
    None
}

/// Opens a path that was just resolved and checked, refusing a symlink that has appeared since.
pub fn open_real_folder(path: &Path) -> io::Result<Dir> {
    if let Some(opened) = open_without_symlinks(path) {
        return opened;
    }
    let folder = rustix::fs::open(path, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
    Ok(Dir::from_std_file(folder.into()))
}

/// Follows no symlink.
pub fn open_child_folder(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    let folder = rustix::fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
    Ok(Dir::from_std_file(folder.into()))
}

/// Follows no symlink.
pub fn open_child(parent: &Dir, name: &OsStr, how: Open) -> io::Result<File> {
    let mut flags = match (how.read, how.write) {
        (true, true) => OFlags::RDWR,
        (false, true) => OFlags::WRONLY,
        (_, false) => OFlags::RDONLY,
    };
    flags |= HARMLESS | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    flags.set(OFlags::CREATE, how.create);
    flags.set(OFlags::EXCL, how.exclusive);
    flags.set(OFlags::TRUNC, how.truncate);
    Ok(rustix::fs::openat(parent, name, flags, Mode::from_raw_mode(0o666))?.into())
}

/// Opens to read, following symlinks that stay within `root`.
pub fn open_beneath(root: &Dir, path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(HARMLESS.bits() as i32);
    Ok(root.open_with(path, &options)?.into_std())
}

/// A folder that is being listed. cap-std's own listing opens it twice and hides its device.
pub struct Entries {
    stream: rustix::fs::Dir,
    device: u64,
}

impl Entries {
    /// Follows symlinks that stay within `root`.
    pub fn open(root: &Dir, path: &Path) -> io::Result<Self> {
        // Only a folder has a `.`. For a bare slash, cap-std may give a handle that cannot list.
        let folder = open_beneath(root, &path.join("."))?;
        Ok(Self {
            device: Metadata::from_file(&folder)?.dev(),
            stream: rustix::fs::Dir::new(folder)?,
        })
    }

    pub fn read(&mut self) -> io::Result<Option<FolderEntry>> {
        while let Some(entry) = self.stream.read().transpose()? {
            let name = entry.file_name();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            let mut file_type = entry.file_type();
            if file_type == FileType::Unknown {
                file_type = rustix::fs::statat(self.stream.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(file_type, |found| FileType::from_raw_mode(found.st_mode));
            }
            return Ok(Some(FolderEntry {
                name: name.to_string_lossy().into_owned(),
                type_: match file_type {
                    FileType::RegularFile => DescriptorType::RegularFile,
                    FileType::Directory => DescriptorType::Directory,
                    FileType::Symlink => DescriptorType::SymbolicLink,
                    _ => DescriptorType::Unknown,
                },
                identity: Some(inode(self.device, entry.ino())),
            }));
        }
        Ok(None)
    }
}

/// One system call, but not confined to `root`: a hint that must not reach the guest.
pub fn seems_a_file(root: &Dir, path: &Path) -> bool {
    rustix::fs::statat(root, path, AtFlags::empty())
        .is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::RegularFile)
}

pub fn read_at(file: &File, length: usize, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    if length > 0 {
        rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), offset)?;
    }
    bytes.truncate(length);
    Ok(bytes)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Loses nothing that another program appends at the same time.
pub fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let flags = rustix::fs::fcntl_getfl(file)?;
    rustix::fs::fcntl_setfl(file, flags | OFlags::APPEND)?;
    let written = file.write_all(bytes);
    rustix::fs::fcntl_setfl(file, flags)?;
    written
}

/// A file that vanishes with this process unless it is linked. None where there is no such thing.
#[cfg(target_os = "linux")]
pub fn open_unnamed(folder: &Dir) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(folder, ".", flags, Mode::from_raw_mode(0o666)).ok()?);
    path_in_proc(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
pub fn open_unnamed(_folder: &Dir) -> Option<File> {
    None
}

/// Names a file from `open_unnamed`.
pub fn link(file: &File, folder: &Dir, name: &OsStr) -> io::Result<()> {
    let (from, flags) = (path_in_proc(file), AtFlags::SYMLINK_FOLLOW);
    Ok(rustix::fs::linkat(
        rustix::fs::CWD,
        from,
        folder,
        name,
        flags,
    )?)
}

fn path_in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Without its access control list, a file's group bits would give the group what the list gave
/// to a few users.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn copy_attributes(file: &File, from: &File) -> io::Result<()> {
    use rustix::buffer::spare_capacity;
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};
    /// Linux allows no larger list or value.
    const LARGEST: usize = 64 << 10;
    let mut names = Vec::with_capacity(LARGEST);
    flistxattr(from, spare_capacity(&mut names))?;
    // Those under `security` grant privileges to the old contents, or vouch for them.
    let is_kept = |name: &&[u8]| !name.is_empty() && !name.starts_with(b"security.");
    for name in names.split(|&byte| byte == 0).filter(is_kept) {
        let mut value = Vec::with_capacity(LARGEST);
        if fgetxattr(from, name, spare_capacity(&mut value)).is_ok() {
            let _ = fsetxattr(file, name, &value, XattrFlags::empty());
        }
    }
    Ok(())
}

/// Gives `file` the owner, mode and attributes of the file that it will replace, as far as the user
/// and the filesystem allow. New contents never inherit set-user-ID.
pub fn copy_access(file: &File, folder: &Dir, name: &OsStr, from: &Metadata) {
    use std::os::unix::fs::fchown;
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    let _ = open_child(folder, name, Open::READ).and_then(|old| copy_attributes(file, &old));
    let _ = fchown(file, Some(from.uid()), Some(from.gid()))
        .or_else(|_| fchown(file, None, Some(from.gid())));
    let _ = file.set_permissions(Permissions::from_mode(from.mode() & 0o777));
}

pub fn link_count(metadata: &Metadata) -> u64 {
    metadata.nlink()
}

pub fn identity(metadata: Option<&Metadata>, path: &str) -> MetadataHashValue {
    metadata.map_or_else(|| identity_by_path(path), |it| inode(it.dev(), it.ino()))
}

/// libc makes an inode number of the lower half alone, so the device is mixed into that too.
fn inode(device: u64, number: u64) -> MetadataHashValue {
    MetadataHashValue {
        lower: number ^ device.reverse_bits(),
        upper: device,
    }
}
