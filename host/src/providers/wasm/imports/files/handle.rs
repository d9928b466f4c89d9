//! What a guest's descriptors and file streams stand for.

use std::fs::{File, FileTimes};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use cap_std::fs::Metadata;
use parking_lot::Mutex;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, MetadataHashValue};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::access::{CallAccess, Slot};
use super::layout::Area;
use super::{ErrorCode, Result, sys};

/// The most that one read returns or one stream write takes.
const LARGEST_CHUNK: usize = 1 << 20;

#[derive(Clone)]
pub enum Node {
    /// Only its guest path, so that every use of it passes the same checks.
    Folder(Arc<str>),
    File(Arc<OpenFile>),
}

pub struct OpenFile {
    file: Mutex<Option<File>>,
    call: Arc<CallAccess>,
    area: Area,
    path: String,
    pub flags: DescriptorFlags,
    pub identity: MetadataHashValue,
    _slot: Slot,
}

impl OpenFile {
    pub fn new(
        file: File,
        call: Arc<CallAccess>,
        area: Area,
        path: String,
        flags: DescriptorFlags,
        identity: MetadataHashValue,
        slot: Slot,
    ) -> Self {
        Self {
            file: Mutex::new(Some(file)),
            call,
            area,
            path,
            flags,
            identity,
            _slot: slot,
        }
    }

    /// Otherwise a kept instance could hold disk space, in files with no name, that nothing counts.
    pub fn close_if_gone(&self) {
        let unlinked = || self.metadata().is_ok_and(|it| sys::link_count(&it) == 0);
        if self.area == Area::Scratch || unlinked() {
            *self.file.lock() = None;
        }
    }

    /// A file kept from an earlier call needs the lock again. Precedes reading and writing.
    pub async fn enter(&self) -> Result<()> {
        self.call.enter(self.area).await
    }

    fn with<T>(&self, action: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        self.call.check_not_revoked()?;
        let file = self.file.lock();
        let result = action(file.as_ref().ok_or(ErrorCode::BadDescriptor)?);
        self.call.note_full_disk(self.area, result)
    }

    pub fn metadata(&self) -> Result<Metadata> {
        self.with(Metadata::from_file)
    }

    pub fn sync(&self, how: fn(&File) -> io::Result<()>) -> Result<()> {
        if self.flags.contains(DescriptorFlags::WRITE) && self.area != Area::Scratch {
            self.with(how)?;
        }
        Ok(())
    }

    pub fn read(&self, length: u64, offset: u64) -> Result<Vec<u8>> {
        let length = length.min(LARGEST_CHUNK as u64) as usize;
        self.with(|file| sys::read_at(file, length, offset))
    }

    fn check_write(&self) -> Result<()> {
        if !self.flags.contains(DescriptorFlags::WRITE) {
            return Err(ErrorCode::BadDescriptor);
        }
        self.call.check_write(self.area, &self.path)
    }

    /// With no offset, appends. A hole costs as much as the zeros that it stands for.
    pub fn write(&self, bytes: &[u8], offset: Option<u64>) -> Result<()> {
        self.check_write()?;
        if bytes.is_empty() {
            return Ok(());
        }
        let length = bytes.len() as u64;
        let growth = match offset {
            Some(offset) => (offset.saturating_add(length)).saturating_sub(self.metadata()?.len()),
            None => length,
        };
        self.call.charge(self.area, length.max(growth), growth)?;
        self.with(|file| match offset {
            Some(offset) => sys::write_at(file, bytes, offset),
            None => sys::append(file, bytes),
        })
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.check_write()?;
        let growth = size.saturating_sub(self.metadata()?.len());
        self.call.charge(self.area, growth, growth)?;
        self.with(|file| file.set_len(size))
    }

    pub fn set_times(&self, times: FileTimes) -> Result<()> {
        self.check_write()?;
        self.with(|file| file.set_times(times))
    }

    pub fn path(&self) -> &str {
        &self.path
    }
}

/// Reads and writes at once, on the guest's thread. It waits only for the write lock.
pub struct Stream {
    file: Arc<OpenFile>,
    /// None appends.
    offset: Option<u64>,
    lock_failure: Option<ErrorCode>,
}

impl Stream {
    pub fn new(file: Arc<OpenFile>, offset: Option<u64>) -> Self {
        Self {
            file,
            offset,
            lock_failure: None,
        }
    }

    fn is_ready(&mut self) -> StreamResult<bool> {
        match self.lock_failure.take() {
            Some(code) => Err(failed(code)),
            None => Ok(!self.file.call.must_wait(self.file.area)),
        }
    }

    fn advance(&mut self, length: usize) {
        self.offset = self.offset.map(|at| at.saturating_add(length as u64));
    }
}

fn failed(code: ErrorCode) -> StreamError {
    StreamError::LastOperationFailed(wasmtime::Error::new(code))
}

#[async_trait::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {
        self.lock_failure = self.file.enter().await.err();
    }
}

impl InputStream for Stream {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if size == 0 || !self.is_ready()? {
            return Ok(Bytes::new());
        }
        let offset = self.offset.unwrap_or_default();
        let bytes = self.file.read(size as u64, offset).map_err(failed)?;
        if bytes.is_empty() {
            return Err(StreamError::Closed);
        }
        self.advance(bytes.len());
        Ok(bytes.into())
    }
}

impl OutputStream for Stream {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(if self.is_ready()? { LARGEST_CHUNK } else { 0 })
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > self.check_write()? {
            return Err(StreamError::trap("wrote more than check-write permitted"));
        }
        self.file.write(&bytes, self.offset).map_err(failed)?;
        self.advance(bytes.len());
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}
