//! The `wasi:filesystem` interfaces, as thin wrappers around [`Tree`](super::tree::Tree).

use std::fs::{File, FileTimes};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use wasmtime::component::{HasData, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::handle::{Node, OpenFile, Stream};
use super::lookups::{Listing, stat_of};
use super::{ErrorCode, Files, Result};

type Fd = Resource<types::Descriptor>;
type Entries = Resource<types::DirectoryEntryStream>;

pub struct Filesystem;

impl HasData for Filesystem {
    type Data<'a> = View<'a>;
}

pub struct View<'a> {
    pub files: &'a mut Files,
    pub table: &'a mut ResourceTable,
}

/// Wasmtime's bindings name its own types, while the table holds ours and checks which is which.
fn retyped<From: 'static, To: 'static>(handle: &Resource<From>) -> Resource<To> {
    Resource::new_own(handle.rep())
}

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

impl View<'_> {
    fn node(&self, fd: &Fd) -> FsResult<Node> {
        Ok(self.table.get::<Node>(&retyped(fd))?.clone())
    }

    fn file(&self, fd: &Fd) -> FsResult<Arc<OpenFile>> {
        match self.node(fd)? {
            Node::File(file) => Ok(file),
            Node::Folder(_) => Err(ErrorCode::IsDirectory.into()),
        }
    }

    async fn entered_file(&mut self, fd: Fd) -> FsResult<Arc<OpenFile>> {
        let file = self.file(&fd)?;
        file.enter().await?;
        Ok(file)
    }

    fn folder(&self, fd: &Fd) -> FsResult<Arc<str>> {
        match self.node(fd)? {
            Node::Folder(path) => Ok(path),
            Node::File(_) => Err(ErrorCode::NotDirectory.into()),
        }
    }

    async fn path(&mut self, fd: Fd, relative: &str) -> FsResult<String> {
        let folder = self.folder(&fd)?;
        Ok(self.files.tree().absolute(&folder, relative).await?)
    }

    fn writer(&mut self, fd: Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let stream: DynOutputStream = Box::new(Stream::new(self.file(&fd)?, offset));
        Ok(self.table.push(stream)?)
    }

    async fn flush(&mut self, fd: Fd, how: fn(&File) -> std::io::Result<()>) -> FsResult<()> {
        match self.node(&fd)? {
            Node::File(file) => Ok(file.sync(how)?),
            Node::Folder(path) => Ok(self.files.tree().sync_folder(&path, how).await?),
        }
    }

    async fn refuse_link(&mut self, kind: &str, fd: Fd, path: &str) -> FsResult<()> {
        let path = self.path(fd, path).await?;
        let call = &self.files.tree().call;
        Err(call.forbid(format!("create the {kind} {path}")).into())
    }
}

fn file_times(accessed: NewTimestamp, modified: NewTimestamp) -> Result<FileTimes> {
    let time = |new| match new {
        NewTimestamp::NoChange => Ok(None),
        NewTimestamp::Now => Ok(Some(SystemTime::now())),
        NewTimestamp::Timestamp(at) => SystemTime::UNIX_EPOCH
            .checked_add(Duration::from_secs(at.seconds))
            .and_then(|time| time.checked_add(Duration::from_nanos(at.nanoseconds.into())))
            .map(Some)
            .ok_or(ErrorCode::Overflow),
    };
    let times = FileTimes::new();
    let times = time(accessed)?.map_or(times, |time| times.set_accessed(time));
    Ok(time(modified)?.map_or(times, |time| times.set_modified(time)))
}

impl preopens::Host for View<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let root = self.table.push(Node::Folder("/".into()))?;
        Ok(vec![(retyped(&root), "/".into())])
    }
}

impl types::Host for View<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref().copied())
    }
}

impl types::HostDescriptor for View<'_> {
    async fn open_at(
        &mut self,
        fd: Fd,
        path_flags: PathFlags,
        path: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let synced = DescriptorFlags::FILE_INTEGRITY_SYNC
            | DescriptorFlags::DATA_INTEGRITY_SYNC
            | DescriptorFlags::REQUESTED_WRITE_SYNC;
        if flags.intersects(synced) {
            return Err(ErrorCode::Unsupported.into());
        }
        let writes = flags.contains(DescriptorFlags::WRITE)
            || open.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
        let (path, follow) = (self.path(fd, &path).await?, follows(path_flags));
        let tree = self.files.tree();
        let node = match (open.contains(OpenFlags::DIRECTORY), writes) {
            (false, false) => tree.open_to_read(path, follow).await?,
            (false, true) => tree.open_to_write(path, follow, open, flags).await?,
            (true, false) => tree.open_folder(path, follow).await?,
            (true, true) => return Err(ErrorCode::IsDirectory.into()),
        };
        Ok(retyped(&self.table.push(node)?))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table.delete::<Node>(retyped(&fd))?;
        Ok(())
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let stream: DynInputStream = Box::new(Stream::new(self.file(&fd)?, Some(offset)));
        Ok(self.table.push(stream)?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(fd, None)
    }

    async fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self.entered_file(fd).await?.read(length, offset)?;
        let at_end = bytes.is_empty() && length > 0;
        Ok((bytes, at_end))
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.entered_file(fd).await?.write(&bytes, Some(offset))?;
        Ok(bytes.len() as u64)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        Ok(self.entered_file(fd).await?.set_size(size)?)
    }

    async fn advise(&mut self, fd: Fd, _offset: u64, _length: u64, _: Advice) -> FsResult<()> {
        self.file(&fd).map(drop)
    }

    async fn sync(&mut self, fd: Fd) -> FsResult<()> {
        self.flush(fd, File::sync_all).await
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.flush(fd, File::sync_data).await
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(match self.node(&fd)? {
            Node::File(file) => file.flags,
            Node::Folder(_) => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
        })
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(match self.node(&fd)? {
            Node::File(_) => DescriptorType::RegularFile,
            Node::Folder(_) => DescriptorType::Directory,
        })
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        match self.node(&fd)? {
            Node::File(file) => {
                file.enter().await?;
                Ok(stat_of(Some(&file.metadata()?)))
            }
            Node::Folder(path) => Ok(self.files.tree().stat(path.to_string(), true).await?),
        }
    }

    async fn stat_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        let path = self.path(fd, &path).await?;
        Ok(self.files.tree().stat(path, follows(flags)).await?)
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        match self.node(&fd)? {
            Node::File(file) => Ok(file.identity),
            Node::Folder(path) => Ok(self.files.tree().identity(&path, true).await?),
        }
    }

    async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        let path = self.path(fd, &path).await?;
        Ok(self.files.tree().identity(&path, follows(flags)).await?)
    }

    async fn is_same_object(&mut self, one: Fd, other: Fd) -> wasmtime::Result<bool> {
        let halves = |hash: MetadataHashValue| (hash.lower, hash.upper);
        let one = self.metadata_hash(one).await.ok().map(halves);
        let other = self.metadata_hash(other).await.ok().map(halves);
        Ok(one.is_some() && one == other)
    }

    async fn set_times(
        &mut self,
        fd: Fd,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let times = file_times(accessed, modified)?;
        let path = match self.node(&fd)? {
            Node::File(file) if file.flags.contains(DescriptorFlags::WRITE) => {
                file.enter().await?;
                return Ok(file.set_times(times)?);
            }
            // Opening to read did not check that it may be changed.
            Node::File(file) => file.path().into(),
            Node::Folder(path) => path,
        };
        Ok(self.files.tree().set_times(&path, true, times).await?)
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let (path, times) = (self.path(fd, &path).await?, file_times(accessed, modified)?);
        let tree = self.files.tree();
        Ok(tree.set_times(&path, follows(flags), times).await?)
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Entries> {
        let folder = self.folder(&fd)?;
        let listing = self.files.tree().list(&folder).await?;
        Ok(retyped(&self.table.push(listing)?))
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let path = self.path(fd, &path).await?;
        Ok(self.files.tree().read_link(&path).await?)
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let path = self.path(fd, &path).await?;
        Ok(self.files.tree().create_folder(&path).await?)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let path = self.path(fd, &path).await?;
        Ok(self.files.tree().remove_folder(&path).await?)
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let path = self.path(fd, &path).await?;
        Ok(self.files.tree().remove_file(&path).await?)
    }

    async fn rename_at(&mut self, fd: Fd, old: String, new_fd: Fd, new: String) -> FsResult<()> {
        let (old, new) = (self.path(fd, &old).await?, self.path(new_fd, &new).await?);
        Ok(self.files.tree().rename(&old, &new).await?)
    }

    async fn symlink_at(&mut self, fd: Fd, _target: String, path: String) -> FsResult<()> {
        self.refuse_link("symlink", fd, &path).await
    }

    async fn link_at(
        &mut self,
        _old_fd: Fd,
        _: PathFlags,
        _old: String,
        fd: Fd,
        path: String,
    ) -> FsResult<()> {
        self.refuse_link("hard link", fd, &path).await
    }
}

impl types::HostDirectoryEntryStream for View<'_> {
    async fn read_directory_entry(&mut self, entries: Entries) -> FsResult<Option<DirectoryEntry>> {
        let listing = self.table.get_mut::<Listing>(&retyped(&entries))?;
        Ok(self.files.tree().next_entry(listing)?)
    }

    fn drop(&mut self, entries: Entries) -> wasmtime::Result<()> {
        self.table.delete::<Listing>(retyped(&entries))?;
        Ok(())
    }
}
