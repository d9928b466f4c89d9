//! Finds the host's file behind a guest's path, and decides whether it may be reached.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};

use cap_std::fs::Dir;
use wasmtime_wasi::p2::bindings::filesystem::types::MetadataHashValue;

use super::access::CallAccess;
use super::handle::OpenFile;
use super::layout::{self, Area, Layout, Route};
use super::protected::Redirects;
use super::root::{Root, Spot, left_the_root, real_path};
use super::scratch::Scratch;
use super::{ErrorCode, Result, sys};
use crate::home::disk;
use crate::policy::{Denial, paths};

/// These bound the time that resolving one path takes.
const LONGEST_PATH: usize = 4096;
const MOST_SEGMENTS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
}

pub struct Tree {
    pub call: Arc<CallAccess>,
    pub layout: Layout,
    /// libc asks for a path's identity right after each stat and each directory entry.
    pub last_seen: Option<(String, bool, MetadataHashValue)>,
    /// The folder that the guest opened last, until it lists it.
    pub last_opened: Option<(Arc<str>, sys::Entries)>,
    /// Opened anew in each call, so a folder that was deleted and made again is found.
    roots: Vec<(Area, Arc<Root>)>,
    pub scratch: Option<Scratch>,
    pub redirects: Redirects,
    open_files: Vec<Weak<OpenFile>>,
}

impl Tree {
    pub fn new(call: CallAccess, caller_folder: &str) -> Self {
        let grants = &call.settings.grants;
        let has_files = grants.data.is_some();
        let mounts = grants.mounts.iter().filter(|_| has_files);
        Self {
            layout: Layout {
                mounts: (mounts.map(|mount| paths::for_caller(mount, caller_folder))).collect(),
                has_private_areas: has_files,
            },
            call: Arc::new(call),
            redirects: Redirects::default(),
            last_seen: None,
            last_opened: None,
            roots: Vec::new(),
            scratch: None,
            open_files: Vec::new(),
        }
    }

    pub fn end_call(&mut self) {
        for file in self.open_files.iter().filter_map(Weak::upgrade) {
            file.close_if_gone();
        }
        self.forget_lookups();
        self.roots.clear();
        self.redirects.clear();
        self.call.end();
        self.scratch = None;
    }

    /// For when paths may come to mean something else.
    pub fn forget_lookups(&mut self) {
        self.last_seen = None;
        self.last_opened = None;
    }

    pub fn track(&mut self, file: OpenFile) -> Arc<OpenFile> {
        let file = Arc::new(file);
        self.open_files.retain(|file| file.strong_count() > 0);
        self.open_files.push(Arc::downgrade(&file));
        file
    }

    /// The normalised guest path of `relative` in `folder`.
    pub async fn absolute(&mut self, folder: &str, relative: &str) -> Result<String> {
        if relative.is_empty() {
            return Err(ErrorCode::NoEntry);
        }
        if relative.starts_with('/') {
            return Err(ErrorCode::NotPermitted);
        }
        if relative.contains('\0') || (cfg!(windows) && relative.contains('\\')) {
            return Err(ErrorCode::Invalid);
        }
        let length = folder.len() + 1 + relative.len();
        let slashes = |text: &str| text.bytes().filter(|&byte| byte == b'/').count();
        if length > LONGEST_PATH || slashes(folder) + slashes(relative) > MOST_SEGMENTS {
            return Err(ErrorCode::NameTooLong);
        }
        let mut path = String::with_capacity(length);
        path.push_str(folder);
        for name in relative.split('/') {
            match name {
                "" | "." => {}
                ".." => {
                    // The parent of a symlink's target, not of the symlink.
                    if matches!(self.layout.route(&path), Route::Inside(Area::Grant(_), rest) if !rest.is_empty())
                    {
                        path = self.without_symlinks(&path).await?;
                    }
                    layout::pop(&mut path);
                }
                name => layout::push(&mut path, name),
            }
        }
        Ok(path)
    }

    pub async fn without_symlinks(&mut self, path: &str) -> Result<String> {
        let spot = self.find(path, Intent::Read).await?;
        let spot = self.resolve(spot, true, Intent::Read).await?;
        let Area::Grant(index) = spot.area else {
            return Ok(path.into());
        };
        let mut path = self.layout.mounts[index].guest.clone();
        for name in spot.rest.iter().filter(|_| !spot.alone) {
            let name = name.to_str().ok_or(ErrorCode::IllegalByteSequence)?;
            layout::push(&mut path, name);
        }
        Ok(path)
    }

    /// Runs a look-up that follows symlinks. Most stay in their grant, and need no resolving here.
    pub async fn look<T>(
        &mut self,
        path: &str,
        follow: bool,
        look_up: impl Fn(&Spot) -> io::Result<T>,
    ) -> Result<(Area, T)> {
        let spot = self.find(path, Intent::Read).await?;
        match look_up(&spot) {
            Err(error) if left_the_root(&error) => {}
            found => return Ok((spot.area, found?)),
        }
        let spot = self.resolve(spot, follow, Intent::Read).await?;
        Ok((spot.area, look_up(&spot)?))
    }

    /// The spot that a path names, symlinks aside.
    pub async fn find(&mut self, path: &str, intent: Intent) -> Result<Spot> {
        let Route::Inside(area, rest) = self.layout.route(path) else {
            return Err(self.miss(path, intent));
        };
        let spot = self.enter(area, Path::new(rest)).await?;
        if !matches!(area, Area::Grant(_)) && (intent == Intent::Read || rest.contains('/')) {
            // The caller may have meant the host's own /tmp or /data, which the guest's hides.
            let first = spot.rest.iter().next();
            if first.is_some_and(|first| !spot.root.dir.exists(first))
                && Path::new(layout::first_two_segments(path)).exists()
            {
                self.miss(path, intent);
            }
        }
        Ok(spot)
    }

    fn miss(&self, path: &str, intent: Intent) -> ErrorCode {
        if intent == Intent::Write {
            return self.call.deny(Denial::Write(path.into()));
        }
        let above_a_search = |folder| self.layout.leads_to_a_grant(folder);
        if !layout::is_probe(path) && !layout::ignore_rules_folder(path).is_some_and(above_a_search)
        {
            self.call.deny(Denial::Read(path.into()));
        }
        ErrorCode::NoEntry
    }

    /// The same place with no symlink on the way to it, perhaps in another grant.
    /// `follow` says whether a symlink at the very end counts.
    pub async fn resolve(&mut self, spot: Spot, follow: bool, intent: Intent) -> Result<Spot> {
        if !matches!(spot.area, Area::Grant(_)) || spot.alone || spot.is_root() {
            return Ok(spot);
        }
        let named = spot.host_path();
        let real = match named.parent().zip(named.file_name()) {
            Some((parent, name)) if !follow => real_path(parent)?.join(name),
            _ => real_path(&named)?,
        };
        if real == named {
            return Ok(spot);
        }
        let grants = self.real_grants();
        let Some(index) = layout::innermost(&grants, &real) else {
            let target = real.to_string_lossy().into_owned();
            return Err(self.call.deny(match intent {
                Intent::Read => Denial::Read(target),
                Intent::Write => Denial::Write(target),
            }));
        };
        let rest = (real.strip_prefix(&grants[index].0)).map_err(|_| ErrorCode::Invalid)?;
        self.enter(Area::Grant(index), rest).await
    }

    /// Where each grant really is, and whether it is writable.
    pub fn real_grants(&self) -> Vec<(PathBuf, bool)> {
        (self.layout.mounts.iter().enumerate())
            .map(|(index, mount)| {
                let real = match self.opened(Area::Grant(index)) {
                    Some(root) => root.path.clone(),
                    None => real_path(&mount.host).unwrap_or_else(|_| mount.host.clone()),
                };
                (real, mount.writable)
            })
            .collect()
    }

    pub fn is_scratch_file(&self, path: &str) -> bool {
        self.opened(Area::Scratch).is_some_and(|root| {
            matches!(self.layout.route(path), Route::Inside(Area::Scratch, rest) if root.dir.is_file(rest))
        })
    }

    fn opened(&self, area: Area) -> Option<&Arc<Root>> {
        let found = self.roots.iter().find(|(opened, _)| *opened == area);
        found.map(|(_, root)| root)
    }

    async fn enter(&mut self, area: Area, rest: &Path) -> Result<Spot> {
        self.call.check_not_revoked()?;
        let root = match self.opened(area) {
            Some(root) => root.clone(),
            None => {
                self.call.enter(area).await?;
                let root = match area {
                    Area::Grant(index) => match self.open_grant(index)? {
                        (path, Some(dir)) => Arc::new(Root { dir, path }),
                        (path, None) => return lone_file(area, &path, rest),
                    },
                    Area::Data | Area::Scratch => self.open_private(area)?,
                };
                self.roots.push((area, root.clone()));
                root
            }
        };
        Ok(Spot {
            area,
            root,
            rest: rest.into(),
            alone: false,
        })
    }

    /// A grant's real path, and its folder if it is one. Symlinks can have changed since the
    /// config was read, so what a grant may never reach is checked here again.
    fn open_grant(&self, index: usize) -> Result<(PathBuf, Option<Dir>)> {
        let (mount, grants) = (&self.layout.mounts[index], &self.call.settings.grants);
        let check = |real: &Path, is_folder| match grants.forbids(real, mount.writable, is_folder) {
            Some(reason) => Err(self.call.forbid(format!("use {}: {reason}", mount.guest))),
            None => Ok(()),
        };
        // A path with no `..` and no symlink is its own real path.
        if !mount.host.components().any(|it| it == Component::ParentDir)
            && let Some(Ok(dir)) = sys::open_without_symlinks(&mount.host)
        {
            check(&mount.host, true)?;
            return Ok((mount.host.clone(), Some(dir)));
        }
        let real = real_path(&mount.host)?;
        let found = real.metadata();
        let to_make = found.is_err() && paths::is_per_caller(&grants.mounts[index]);
        let is_folder = to_make || found.is_ok_and(|found| found.is_dir());
        check(&real, is_folder)?;
        if to_make {
            let made = disk::make_private_folder(&real);
            self.call.note_full_disk(Area::Grant(index), made)?;
        }
        let dir = is_folder
            .then(|| sys::open_real_folder(&real))
            .transpose()?;
        Ok((real, dir))
    }

    fn open_private(&mut self, area: Area) -> Result<Arc<Root>> {
        let path = if area == Area::Data {
            let path = self.call.data_folder()?;
            disk::make_private_folder(&path).map(|()| path)
        } else {
            let data = self.call.settings.grants.data.as_ref();
            Scratch::create(&data.ok_or(ErrorCode::NoEntry)?.join("tmp"))
                .map(|scratch| self.scratch.insert(scratch).path.clone())
        };
        let path = path.map_err(|error| self.call.home_failed(error))?;
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        Ok(Arc::new(Root { dir, path }))
    }
}

/// A grant of a file, or of a path where nothing is yet.
fn lone_file(area: Area, real: &Path, rest: &Path) -> Result<Spot> {
    let (parent, name) = (real.parent().zip(real.file_name())).ok_or(ErrorCode::NoEntry)?;
    if !rest.as_os_str().is_empty() {
        real.metadata()?;
        return Err(ErrorCode::NotDirectory);
    }
    Ok(Spot {
        area,
        root: Arc::new(Root {
            dir: sys::open_real_folder(parent)?,
            path: parent.into(),
        }),
        rest: name.into(),
        alone: true,
    })
}
