//! How each file in the plugins folder stands.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use super::Signal;
use crate::catalog::digests::KnownDigests;
use crate::catalog::folder::{self, Found};
use crate::catalog::jobs::{Finished, Jobs};
use crate::home::{Home, Stamp};
use crate::policy::names;
use crate::sandbox::{Program, Sandbox};
use crate::telemetry;

#[derive(Default)]
pub struct File {
    /// The last version that loaded.
    pub program: Option<Arc<Program>>,
    /// Why the file as it is now did not.
    pub error: Option<String>,
    stamp: Option<Stamp>,
    is_symlink: bool,
    trust: Trust,
}

/// Whether `stamp` vouches for what was last read.
#[derive(Default, PartialEq)]
enum Trust {
    #[default]
    Unread,
    Reading,
    /// It was read so soon after a write that another write could share the stamp.
    ReadTooSoon,
    Vouched,
}

pub struct Files {
    pub jobs: Jobs,
    sandbox: Arc<Sandbox>,
    by_path: BTreeMap<PathBuf, File>,
    known: KnownDigests,
    has_news_to_remember: bool,
    folder_error: Option<String>,
}

impl Files {
    pub fn new(home: &Home, sandbox: Arc<Sandbox>, signals: mpsc::Sender<Signal>) -> Self {
        Self {
            jobs: Jobs::new(sandbox.clone(), signals),
            sandbox,
            by_path: BTreeMap::new(),
            known: KnownDigests::read(home),
            has_news_to_remember: false,
            folder_error: None,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&PathBuf, &File)> {
        self.by_path.iter()
    }

    pub fn folder_error(&self) -> Option<&str> {
        self.folder_error.as_deref()
    }

    pub fn symlinks(&self) -> impl Iterator<Item = PathBuf> {
        self.iter()
            .filter(|(_, file)| file.is_symlink)
            .map(|(path, _)| path.clone())
    }

    pub fn wants_another_look(&self) -> bool {
        self.by_path
            .values()
            .any(|file| file.trust == Trust::ReadTooSoon)
    }

    /// The limits that a file failed on may have been raised.
    pub fn retry_failures(&mut self) {
        for file in self
            .by_path
            .values_mut()
            .filter(|file| file.error.is_some())
        {
            file.trust = Trust::Unread;
        }
    }

    /// Starts loading what is new or changed. True if anything is different already.
    pub fn look(&mut self, plugins: &Path) -> bool {
        let scanned = folder::scan(plugins);
        let error = scanned
            .as_ref()
            .err()
            .map(|error| format!("cannot read the folder: {error}"));
        let mut changed = std::mem::replace(&mut self.folder_error, error) != self.folder_error;
        // A folder that cannot be read for a moment has not lost its plugins.
        let Ok(found) = scanned else { return changed };
        let present: HashSet<_> = found.iter().map(|found| &found.path).collect();
        for (path, _) in self
            .by_path
            .extract_if(.., |path, _| !present.contains(path))
        {
            self.jobs.cancel(&path);
            changed = true;
        }
        for found in found {
            changed |= self.update(found);
        }
        self.has_news_to_remember |= changed;
        changed
    }

    fn update(
        &mut self,
        Found {
            path,
            stamp,
            is_symlink,
        }: Found,
    ) -> bool {
        let file = self.by_path.entry(path.clone()).or_default();
        file.is_symlink = is_symlink;
        let read_again = match file.trust {
            Trust::Unread => true,
            Trust::ReadTooSoon => stamp.is_some_and(|stamp| !stamp.is_fresh()),
            Trust::Reading | Trust::Vouched => false,
        };
        if stamp == file.stamp && !read_again {
            return false;
        }
        (file.stamp, file.trust) = (stamp, Trust::Vouched);
        self.jobs.cancel(&path);
        let (Some(stamp), Ok(_)) = (stamp, names::plugin_name(&path)) else {
            (file.program, file.error) = (None, Some("it is a symlink that leads nowhere".into()));
            return true;
        };
        match self
            .known
            .get(&stamp)
            .and_then(|digest| self.sandbox.cached(&path, digest))
        {
            Some(program) => file.take(&path, Ok(program)),
            None => {
                file.trust = Trust::Reading;
                self.jobs.add(&path, stamp);
                false
            }
        }
    }

    /// False if the file has changed again meanwhile.
    pub fn finish(&mut self, finished: Finished) -> bool {
        let Some(file) = self
            .by_path
            .get_mut(&finished.path)
            .filter(|_| self.jobs.accept(&finished))
        else {
            return false;
        };
        // A slow failure would be repeated for nothing, and a write in progress changes the size.
        let vouched = finished.was_at_rest || finished.program.is_err();
        file.trust = if vouched {
            Trust::Vouched
        } else {
            Trust::ReadTooSoon
        };
        self.has_news_to_remember |= finished.was_at_rest;
        file.take(&finished.path, finished.program);
        true
    }

    pub fn remember_digests(&mut self) {
        if std::mem::take(&mut self.has_news_to_remember) {
            let vouched = self
                .by_path
                .values()
                .filter(|f| f.trust == Trust::Vouched && f.error.is_none());
            let digest =
                |file: &File| Some((file.stamp?, file.program.as_ref()?.contents.digest.clone()));
            self.known.replace(vouched.filter_map(digest).collect());
        }
    }
}

impl File {
    pub fn is_being_read(&self) -> bool {
        self.trust == Trust::Reading
    }

    fn take(&mut self, path: &Path, loaded: anyhow::Result<Program>) -> bool {
        let error = loaded.as_ref().err().map(|error| format!("{error:#}"));
        let mut changed = std::mem::replace(&mut self.error, error) != self.error;
        if let Ok(program) = loaded
            && self
                .program
                .as_ref()
                .is_none_or(|old| old.contents.digest != program.contents.digest)
        {
            self.program = Some(Arc::new(program));
            changed = true;
        }
        if let (true, Ok(name)) = (changed, names::plugin_name(path)) {
            telemetry::loaded(&name, self.error.is_none());
        }
        changed
    }
}
