//! Listing, reading and copying, straight through WASI. `std::fs` makes twice as many host calls for each
//! entry and each file, to learn inode numbers and to set up streams.

use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};
use std::sync::LazyLock;

use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags,
};

const CHUNK_BYTES: u64 = 64 << 10;

/// The host has one preopen, `/`, and routes every path itself.
static ROOT: LazyLock<Descriptor> = LazyLock::new(|| preopens::get_directories().swap_remove(0).0);

fn from_root(path: &str) -> &str {
    path.strip_prefix('/')
        .filter(|rest| !rest.is_empty())
        .unwrap_or(".")
}

fn open(path: &str, flags: OpenFlags) -> io::Result<Descriptor> {
    ROOT.open_at(
        PathFlags::SYMLINK_FOLLOW,
        from_root(path),
        flags,
        DescriptorFlags::READ,
    )
    .map_err(error)
}

/// The same for every name of one file or folder.
pub fn identity(path: &str, follow: bool) -> io::Result<(u64, u64)> {
    let flags = if follow {
        PathFlags::SYMLINK_FOLLOW
    } else {
        PathFlags::empty()
    };
    let hash = ROOT
        .metadata_hash_at(flags, from_root(path))
        .map_err(error)?;
    Ok((hash.upper, hash.lower))
}

fn error(code: ErrorCode) -> io::Error {
    match code {
        ErrorCode::NoEntry => ErrorKind::NotFound.into(),
        ErrorCode::Access | ErrorCode::NotPermitted => ErrorKind::PermissionDenied.into(),
        ErrorCode::NotDirectory => ErrorKind::NotADirectory.into(),
        ErrorCode::IsDirectory => ErrorKind::IsADirectory.into(),
        ErrorCode::Exist => ErrorKind::AlreadyExists.into(),
        ErrorCode::Quota => ErrorKind::QuotaExceeded.into(),
        ErrorCode::InsufficientSpace => ErrorKind::StorageFull.into(),
        ErrorCode::Loop => io::Error::other("too many levels of symbolic links"),
        other => io::Error::other(other.name()),
    }
}

pub struct Entry {
    pub name: String,
    kind: DescriptorType,
}

impl Entry {
    pub fn is_dir(&self) -> bool {
        self.kind == DescriptorType::Directory
    }

    pub fn is_file(&self) -> bool {
        self.kind == DescriptorType::RegularFile
    }

    pub fn is_symlink(&self) -> bool {
        self.kind == DescriptorType::SymbolicLink
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            kind: self.kind,
        }
    }
}

/// In order of name.
pub fn entries(folder: &str) -> io::Result<Vec<Entry>> {
    let folder = open(folder, OpenFlags::DIRECTORY)?;
    let stream = folder.read_directory().map_err(error)?;
    let mut keyed = Vec::new();
    while let Some(entry) = stream.read_directory_entry().map_err(error)? {
        // WebAssembly compares strings a byte at a time, and this settles most pairs in one step.
        let start = entry
            .name
            .bytes()
            .zip((0..8).rev())
            .map(|(byte, place)| u64::from(byte) << (8 * place));
        keyed.push((
            start.sum::<u64>(),
            Entry {
                name: entry.name,
                kind: entry.type_,
            },
        ));
    }
    keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.name.cmp(&b.1.name)));
    Ok(keyed.into_iter().map(|(_, entry)| entry).collect())
}

/// Open for reading.
pub struct File {
    descriptor: Descriptor,
    chunk: io::Cursor<Vec<u8>>,
    /// Where the next chunk starts.
    next: u64,
    /// Once known, it saves the read that would find the end.
    end: Option<u64>,
}

impl File {
    pub fn open(path: &str) -> io::Result<Self> {
        Ok(Self {
            descriptor: open(path, OpenFlags::empty())?,
            chunk: Default::default(),
            next: 0,
            end: None,
        })
    }

    /// None for a folder. Files in /proc claim to be empty.
    pub fn size(&mut self) -> io::Result<Option<u64>> {
        let found = self.descriptor.stat().map_err(error)?;
        self.end = Some(found.size).filter(|size| *size > 0);
        Ok((found.type_ != DescriptorType::Directory).then_some(found.size))
    }

    /// Fails if anything has that name, and then or on any other failure leaves no new file.
    pub fn copy_to(mut self, path: &str) -> io::Result<()> {
        // A file that is growing must not be chased.
        self.size()?;
        let (path, new) = (from_root(path), OpenFlags::CREATE | OpenFlags::EXCLUSIVE);
        let copy = ROOT
            .open_at(PathFlags::empty(), path, new, DescriptorFlags::WRITE)
            .map_err(error)?;
        let written = self.write_into(copy);
        if written.is_err() {
            let _ = ROOT.unlink_file_at(path);
        }
        written
    }

    fn write_into(&mut self, copy: Descriptor) -> io::Result<()> {
        let mut position = 0;
        while let chunk @ [_, ..] = self.fill_buf()? {
            let written = copy.write(chunk, position).map_err(error)?;
            self.consume(written as usize);
            position += written;
        }
        Ok(())
    }
}

impl BufRead for File {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let left = self
            .end
            .map_or(u64::MAX, |end| end.saturating_sub(self.next));
        if self.chunk.fill_buf()?.is_empty() && left > 0 {
            let (bytes, _) = self
                .descriptor
                .read(left.min(CHUNK_BYTES), self.next)
                .map_err(error)?;
            self.next += bytes.len() as u64;
            self.chunk = io::Cursor::new(bytes);
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.consume(amount);
    }
}

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}

impl Seek for File {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else {
            return Err(ErrorKind::Unsupported.into());
        };
        (self.next, self.chunk) = (position, Default::default());
        Ok(position)
    }
}
