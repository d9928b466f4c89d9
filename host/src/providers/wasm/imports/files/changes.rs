//! The operations on paths that change something.

use std::ffi::OsStr;
use std::fs::FileTimes;
use std::io;
use std::path::PathBuf;

use cap_std::fs::{Dir, Metadata};
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, OpenFlags};

use super::handle::Node;
use super::layout::{self, Area};
use super::quota::ENTRY_COST;
use super::root::{Spot, real_path};
use super::sys::{self, Open};
use super::tree::{Intent, Tree};
use super::{ErrorCode, Result};
use crate::policy::Denial;

/// A name that the guest may change, and what is there now.
pub struct Target {
    pub spot: Spot,
    pub folder: Dir,
    pub name: Box<OsStr>,
    pub found: Option<Metadata>,
}

impl Target {
    pub fn existing(&self) -> Result<&Metadata> {
        self.found.as_ref().ok_or(ErrorCode::NoEntry)
    }
}

/// What is to happen to a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It is made, written or replaced by a file.
    Write,
    /// It is removed or moved away.
    Remove,
    /// A folder is moved to it.
    PlaceFolder,
}

impl Tree {
    /// Every change of a path passes here.
    pub async fn target(&mut self, path: &str, follow: bool, change: Change) -> Result<Target> {
        self.forget_lookups();
        let spot = self.find(path, Intent::Write).await?;
        let named = spot.host_path();
        let spot = self.resolve(spot, follow, Intent::Write).await?;
        self.call.check_write(spot.area, path)?;
        if matches!(spot.area, Area::Grant(_)) {
            // `as`, or a name in another case, can lead into another grant by another route.
            let (grants, real) = (self.real_grants(), true_name(&spot)?);
            match layout::innermost(&grants, &real).map(|index| &grants[index]) {
                Some((top, true)) => self.check_not_protected(path, top, &named, &real, change)?,
                _ => return Err(self.call.deny(Denial::Write(path.into()))),
            }
        }
        let (folder, name) = spot.parent()?;
        let found = match folder.symlink_metadata(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let name = name.into();
        Ok(Target {
            spot,
            folder,
            name,
            found,
        })
    }

    /// Moving the way to a grant would free a read-only one, or point one somewhere else.
    pub fn check_no_grant_moves(&self, target: &Target, path: &str) -> Result<()> {
        let mut holds_a_grant = target.spot.is_root();
        if let Area::Grant(_) = target.spot.area {
            let real = true_name(&target.spot)?;
            holds_a_grant |= self.layout.mounts.iter().any(|mount| {
                mount.host.starts_with(&real)
                    || real_path(&mount.host).is_ok_and(|top| top.starts_with(&real))
            });
        }
        if holds_a_grant {
            let action = format!("move, replace or remove {path}, which is or holds a grant");
            return Err(self.call.forbid(action));
        }
        Ok(())
    }

    pub async fn open_to_write(
        &mut self,
        path: String,
        follow: bool,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> Result<Node> {
        let how = Open {
            read: flags.contains(DescriptorFlags::READ),
            write: true,
            create: open.contains(OpenFlags::CREATE),
            exclusive: open.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE),
            truncate: open.contains(OpenFlags::TRUNCATE),
        };
        let slot = self.call.slot()?;
        let target = self
            .target(&path, follow && !how.exclusive, Change::Write)
            .await?;
        let area = target.spot.area;
        match &target.found {
            None if how.create => self.call.charge(area, ENTRY_COST, ENTRY_COST)?,
            None => return Err(ErrorCode::NoEntry),
            Some(_) if how.exclusive => return Err(ErrorCode::Exist),
            Some(found) if found.is_dir() => return Err(ErrorCode::IsDirectory),
            Some(found) if found.is_symlink() => return Err(ErrorCode::Loop),
            Some(found) if !found.is_file() => return Err(self.refuse_special(&path)),
            Some(_) => {}
        }
        let file = sys::open_child(&target.folder, &target.name, how);
        let file = self.call.note_full_disk(area, file)?;
        self.adopt(file, area, path, flags, slot)
    }

    pub async fn create_folder(&mut self, path: &str) -> Result<()> {
        // Making a path's missing folders must get past those that exist, writable or not.
        if self.layout.is_fixed_folder(path)
            || (self.find(path, Intent::Write).await?.metadata(false)).is_ok()
        {
            return Err(ErrorCode::Exist);
        }
        let target = self.target(path, false, Change::Write).await?;
        self.call.charge(target.spot.area, ENTRY_COST, ENTRY_COST)?;
        let made = target.folder.create_dir(&*target.name);
        self.call.note_full_disk(target.spot.area, made)
    }

    pub async fn remove_folder(&mut self, path: &str) -> Result<()> {
        let target = self.target(path, false, Change::Remove).await?;
        if !target.existing()?.is_dir() {
            return Err(ErrorCode::NotDirectory);
        }
        self.check_no_grant_moves(&target, path)?;
        Ok(target.folder.remove_dir(&*target.name)?)
    }

    pub async fn remove_file(&mut self, path: &str) -> Result<()> {
        let target = self.target(path, false, Change::Remove).await?;
        if target.existing()?.is_dir() {
            return Err(ErrorCode::IsDirectory);
        }
        if target.existing()?.is_symlink() {
            self.check_no_grant_moves(&target, path)?;
            self.redirects.clear();
        }
        Ok(target.folder.remove_file(&*target.name)?)
    }

    pub async fn set_times(&mut self, path: &str, follow: bool, times: FileTimes) -> Result<()> {
        let target = self.target(path, follow, Change::Write).await?;
        if !target.existing()?.is_file() && !target.existing()?.is_dir() {
            return Err(ErrorCode::Unsupported);
        }
        let file = sys::open_child(&target.folder, &target.name, Open::TIMES)?;
        Ok(file.set_times(times)?)
    }
}

/// The spot's host path as the filesystem spells it, which may ignore case.
pub fn true_name(spot: &Spot) -> Result<PathBuf> {
    let path = spot.host_path();
    if path.is_symlink() {
        Ok(path)
    } else {
        real_path(&path)
    }
}
