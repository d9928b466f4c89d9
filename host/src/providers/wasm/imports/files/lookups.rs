//! The operations on paths that change nothing.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Metadata;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, MetadataHashValue,
};

use super::access::Slot;
use super::handle::{Node, OpenFile};
use super::layout::{self, Area, Route};
use super::root::Spot;
use super::sys::{Entries, type_of};
use super::tree::{Intent, Tree};
use super::{ErrorCode, Result, sys};
use crate::policy::Denial;

/// A folder's entries, read as the guest asks for them.
pub struct Listing {
    folder: String,
    /// Entries that lead to an area. They come first, and hide real ones of the same name.
    signposts: Vec<DirectoryEntry>,
    signposts_given: usize,
    real: Option<Entries>,
    _slot: Slot,
}

impl Tree {
    /// None for a folder that exists only in the guest's tree.
    async fn metadata(&mut self, path: &str, follow: bool) -> Result<Option<Metadata>> {
        if self.layout.is_fixed_folder(path) {
            return Ok(None);
        }
        match self.look(path, follow, |spot| spot.metadata(follow)).await {
            Err(ErrorCode::NoEntry) if !self.layout.signposts(path).is_empty() => Ok(None),
            found => Ok(Some(found?.1)),
        }
    }

    pub async fn stat(&mut self, path: String, follow: bool) -> Result<DescriptorStat> {
        let metadata = self.metadata(&path, follow).await?;
        let identity = sys::identity(metadata.as_ref(), &path);
        self.last_seen = Some((path, follow, identity));
        Ok(stat_of(metadata.as_ref()))
    }

    pub async fn identity(&mut self, path: &str, follow: bool) -> Result<MetadataHashValue> {
        match self.last_seen.take() {
            Some((seen, followed, identity)) if seen == path && followed == follow => Ok(identity),
            _ => Ok(sys::identity(
                self.metadata(path, follow).await?.as_ref(),
                path,
            )),
        }
    }

    pub async fn open_folder(&mut self, path: String, follow: bool) -> Result<Node> {
        // Most folders are opened to be listed, and one open serves for both steps.
        if follow
            && !self.layout.is_fixed_folder(&path)
            && let Ok((_, entries)) = self.look(&path, true, read_folder).await
        {
            let path = Arc::<str>::from(path);
            self.last_opened = Some((path.clone(), entries));
            return Ok(Node::Folder(path));
        }
        match self.metadata(&path, follow).await? {
            Some(found) if found.is_symlink() => Err(ErrorCode::Loop),
            Some(found) if !found.is_dir() => Err(ErrorCode::NotDirectory),
            _ => Ok(Node::Folder(path.into())),
        }
    }

    pub async fn open_to_read(&mut self, path: String, follow: bool) -> Result<Node> {
        if !self.layout.is_fixed_folder(&path) {
            let slot = self.call.slot()?;
            let opened = self.look(&path, follow, |spot| open_if_file(spot, follow));
            if let (area, Some(file)) = opened.await? {
                return self.adopt(file, area, path, DescriptorFlags::READ, slot);
            }
        }
        match self.open_folder(path.clone(), follow).await {
            Err(ErrorCode::NotDirectory) => Err(self.refuse_special(&path)),
            opened => opened,
        }
    }

    /// Hands an opened file to the guest, unless it has just been swapped for something else.
    pub fn adopt(
        &mut self,
        file: File,
        area: Area,
        path: String,
        flags: DescriptorFlags,
        slot: Slot,
    ) -> Result<Node> {
        let metadata = Metadata::from_file(&file)?;
        if !metadata.is_file() {
            return Err(self.refuse_special(&path));
        }
        let identity = sys::identity(Some(&metadata), &path);
        let call = self.call.clone();
        let file = OpenFile::new(file, call, area, path, flags, identity, slot);
        Ok(Node::File(self.track(file)))
    }

    pub fn refuse_special(&self, path: &str) -> ErrorCode {
        self.call
            .forbid(format!("open {path}, which is a pipe, socket or device"))
    }

    pub async fn read_link(&mut self, path: &str) -> Result<String> {
        if self.layout.is_fixed_folder(path) {
            return Err(ErrorCode::Invalid);
        }
        let read = |spot: &Spot| spot.root.dir.read_link_contents(spot.relative());
        let (_, target) = self.look(path, false, read).await?;
        if target.is_absolute() {
            // The host's name for the target may not be the guest's.
            return self.without_symlinks(path).await;
        }
        (target.into_os_string().into_string()).map_err(|_| ErrorCode::IllegalByteSequence)
    }

    pub async fn list(&mut self, folder: &str) -> Result<Listing> {
        let slot = self.call.slot()?;
        let names = self.layout.signposts(folder);
        let real = if self.layout.route(folder) == Route::Above {
            // The host's folder holds more than is shown.
            self.call.deny(Denial::Read(folder.into()));
            None
        } else if let Some((_, entries)) = self.last_opened.take_if(|(path, _)| **path == *folder) {
            Some(entries)
        } else {
            match self.look(folder, true, read_folder).await {
                Err(ErrorCode::NoEntry) if !names.is_empty() => None,
                opened => Some(opened?.1),
            }
        };
        let mut signposts = Vec::new();
        for name in names {
            if let Ok(found) = self.metadata(&layout::joined(folder, &name), true).await {
                let type_ = stat_of(found.as_ref()).type_;
                signposts.push(DirectoryEntry { type_, name });
            }
        }
        Ok(Listing {
            folder: folder.into(),
            signposts,
            signposts_given: 0,
            real,
            _slot: slot,
        })
    }

    pub fn next_entry(&mut self, listing: &mut Listing) -> Result<Option<DirectoryEntry>> {
        self.call.check_not_revoked()?;
        if let Some(signpost) = listing.signposts.get(listing.signposts_given) {
            listing.signposts_given += 1;
            return Ok(Some(signpost.clone()));
        }
        let Some(entries) = &mut listing.real else {
            return Ok(None);
        };
        while let Some(entry) = entries.read()? {
            let (name, type_) = (entry.name, entry.type_);
            if listing.signposts.iter().any(|shown| shown.name == name) {
                continue;
            }
            // The last path's buffer is used again.
            let mut path = self.last_seen.take().map(|seen| seen.0).unwrap_or_default();
            path.clone_from(&listing.folder);
            layout::push(&mut path, &name);
            let identity = entry.identity.unwrap_or_else(|| sys::identity(None, &path));
            self.last_seen = Some((path, false, identity));
            return Ok(Some(DirectoryEntry { type_, name }));
        }
        Ok(None)
    }

    pub async fn sync_folder(
        &mut self,
        path: &str,
        how: fn(&File) -> io::Result<()>,
    ) -> Result<()> {
        if cfg!(windows) || self.layout.route(path) == Route::Above {
            return Ok(());
        }
        let spot = self.find(path, Intent::Read).await?;
        let spot = self.resolve(spot, true, Intent::Read).await?;
        let (parent, name) = spot.parent()?;
        let folder = sys::open_child_folder(&parent, name)?;
        let synced = how(&folder.open(".")?.into_std());
        self.call.note_full_disk(spot.area, synced)
    }
}

/// Looks first, because merely opening a pipe or a device can disturb it.
fn open_if_file(spot: &Spot, follow: bool) -> io::Result<Option<File>> {
    if follow && !spot.alone {
        if sys::seems_a_file(&spot.root.dir, spot.relative()) || spot.metadata(true)?.is_file() {
            return sys::open_beneath(&spot.root.dir, spot.relative()).map(Some);
        }
    } else if spot.metadata(false)?.is_file() {
        let folder = spot.rest.parent().filter(|it| !it.as_os_str().is_empty());
        let folder = folder.map(|it| spot.root.dir.open_dir(it)).transpose()?;
        let folder = folder.as_ref().unwrap_or(&spot.root.dir);
        let name = spot.rest.file_name().unwrap_or_default();
        return sys::open_child(folder, name, sys::Open::READ).map(Some);
    }
    Ok(None)
}

fn read_folder(spot: &Spot) -> io::Result<Entries> {
    if spot.alone {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Entries::open(&spot.root.dir, spot.relative())
}

/// None stands for a folder that exists only in the guest's tree.
pub fn stat_of(metadata: Option<&Metadata>) -> DescriptorStat {
    let time = |get: fn(&Metadata) -> io::Result<cap_std::time::SystemTime>| {
        let time = get(metadata?).ok()?.into_std();
        let since = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Some(Datetime {
            seconds: since.as_secs(),
            nanoseconds: since.subsec_nanos(),
        })
    };
    DescriptorStat {
        type_: metadata.map_or(DescriptorType::Directory, |it| type_of(it.file_type())),
        link_count: metadata.map_or(1, sys::link_count),
        size: metadata.map_or(0, Metadata::len),
        data_access_timestamp: time(Metadata::accessed),
        data_modification_timestamp: time(Metadata::modified),
        // As in Wasmtime: guests' standard libraries report this as the time of creation.
        status_change_timestamp: time(Metadata::created),
    }
}
