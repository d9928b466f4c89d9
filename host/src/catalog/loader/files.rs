//! How each file in the plugins folder stands.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use super::compiles::Compiles;
use super::{Purpose, Signal};
use crate::catalog::backoff::Backoff;
use crate::catalog::digests::KnownDigests;
use crate::catalog::folder::{self, Found};
use crate::catalog::jobs::{Finished, Jobs};
use crate::home::{Home, Stamp};
use crate::policy::{Config, names};
use crate::providers::wasm::compile::{Stage, Transient};
use crate::providers::wasm::{Program, Sandbox};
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
    /// Set while `error` is not the file's fault.
    retry: Option<Backoff>,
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
    pub compiles: Compiles,
    sandbox: Arc<Sandbox>,
    by_path: BTreeMap<PathBuf, File>,
    known: KnownDigests,
    has_news_to_remember: bool,
    folder_error: Option<String>,
}

impl Files {
    pub fn new(home: &Home, sandbox: Arc<Sandbox>, signals: mpsc::Sender<Signal>) -> Self {
        Self {
            jobs: Jobs::new(sandbox.clone(), signals.clone()),
            compiles: Compiles::new(signals),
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
    pub fn look(&mut self, plugins: &Path, purpose: &Purpose, config: &Config) -> bool {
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
            self.compiles.set(&path, None);
            changed = true;
        }
        for found in found {
            changed |= self.update(found, |plugin| purpose.stage(plugin, config));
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
        stage: impl FnOnce(&str) -> Option<Stage>,
    ) -> bool {
        let file = self.by_path.entry(path.clone()).or_default();
        file.is_symlink = is_symlink;
        let read_again = match file.trust {
            Trust::Unread => true,
            Trust::ReadTooSoon => stamp.is_some_and(|stamp| !stamp.is_fresh()),
            Trust::Reading => false,
            Trust::Vouched => file.retry.is_some_and(|retry| retry.is_over()),
        };
        if stamp == file.stamp && !read_again {
            return false;
        }
        if stamp != file.stamp {
            file.retry = None;
            file.keep_code();
        }
        (file.stamp, file.trust) = (stamp, Trust::Vouched);
        self.jobs.cancel(&path);
        let (Some(stamp), Ok(name)) = (stamp, names::plugin_name(&path)) else {
            (file.program, file.error) = (None, Some("it is a symlink that leads nowhere".into()));
            self.compiles.set(&path, None);
            return true;
        };
        // A version that can answer calls gives way only to another that can.
        let stage = match &file.program {
            Some(serving) if serving.has_code() => Some(Stage::Code),
            _ => stage(&name),
        };
        let Some(stage) = stage else {
            file.trust = Trust::Unread;
            return false;
        };
        let known = self.known.get(&stamp);
        match known.and_then(|digest| self.sandbox.cached(&path, digest, stage)) {
            Some(program) => {
                file.retry = None;
                let changed = file.take(&path, Ok(program));
                self.compiles.set(&path, file.program.as_ref());
                changed
            }
            None => {
                file.trust = Trust::Reading;
                self.jobs.add(&path, stamp, stage);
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
        let failure = finished.program.as_ref().err();
        file.retry = failure
            .filter(|error| error.is::<Transient>())
            .map(|_| Backoff::after(file.retry, finished.took));
        file.take(&finished.path, finished.program);
        self.compiles.set(&finished.path, file.program.as_ref());
        true
    }

    /// True if a version that was listed turns out not to compile, and so is withdrawn.
    pub fn finish_compile(&mut self, outcome: anyhow::Result<()>) -> bool {
        let Some((path, outcome)) = self.compiles.finish(outcome) else {
            return false;
        };
        let Some(file) = self.by_path.get_mut(&path) else {
            return false;
        };
        let Err(error) = outcome else {
            if file.is_being_read() || file.error.is_some() {
                file.keep_code();
            }
            return false;
        };
        file.program = None;
        // An error that is there already is about a newer version.
        if file.error.is_none() {
            file.take(&path, Err(error));
        }
        true
    }

    pub fn remember_digests(&mut self) {
        if std::mem::take(&mut self.has_news_to_remember) {
            let digests = self.by_path.values().filter_map(|file| {
                let stamp = file.stamp.filter(|_| file.error.is_none())?;
                let digest = match file.trust {
                    Trust::Vouched => file.program.as_ref()?.contents.digest.as_str(),
                    _ => self.known.get(&stamp)?,
                };
                Some((stamp, digest.to_owned()))
            });
            let digests = digests.collect();
            self.known.replace(digests);
        }
    }
}

impl File {
    pub fn is_being_read(&self) -> bool {
        self.trust == Trust::Reading
    }

    /// For a version that the file may no longer hold, and that could not be compiled again.
    fn keep_code(&self) {
        if let Some(program) = &self.program {
            program.keep_code();
        }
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
