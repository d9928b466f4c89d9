//! The `.wasm` files in the plugins folder, as they come, change and go.

mod compiles;
mod digests;
mod jobs;
mod scan;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use self::compiles::Compiles;
use self::digests::KnownDigests;
use self::jobs::{Finished, Jobs, Outcome, Reporter};
use self::scan::ScannedFile;
use super::Sandbox;
use super::compile::{Stage, Transient};
use super::engine::program::Program;
use crate::home::Stamp;
use crate::policy::{Config, names};
use crate::providers::backoff::Backoff;
use crate::providers::{Found, Host, Progress, Purpose, Source};
use crate::telemetry;

/// While files are changing or loading.
const SCAN_AGAIN_IN: Duration = Duration::from_millis(100);

#[derive(Default)]
struct File {
    /// The last version that loaded.
    program: Option<Arc<Program>>,
    /// Why the file as it is now did not.
    error: Option<String>,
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

pub struct Folder {
    path: PathBuf,
    sandbox: Arc<Sandbox>,
    jobs: Jobs,
    compiles: Compiles,
    outcomes: mpsc::Receiver<Outcome>,
    by_path: BTreeMap<PathBuf, File>,
    known: KnownDigests,
    /// Why the folder itself cannot be read.
    error: Option<String>,
    /// Only a server scans twice. Compiling waits for that, and so does not slow its first reply.
    scans: u64,
    changed: bool,
    has_new_digests: bool,
}

impl Source for Folder {
    fn scan(&mut self, config: &Arc<Config>, purpose: &Purpose) {
        self.scans += u64::from(*purpose == Purpose::Serve);
        if config.server != **self.sandbox.config.load() {
            self.sandbox.config.store(Arc::new(config.server.clone()));
            // The limits that a file failed on may have been raised.
            let failed = self.by_path.values_mut().filter(|it| it.error.is_some());
            failed.for_each(|file| file.trust = Trust::Unread);
        }
        let scanned = scan::scan(&self.path);
        let error = scanned.as_ref().err();
        let error = error.map(|error| format!("cannot read the folder: {error}"));
        self.changed |= std::mem::replace(&mut self.error, error) != self.error;
        // A folder that cannot be read for a moment has not lost its plugins.
        let Ok(files) = scanned else { return };
        let present: HashSet<_> = files.iter().map(|file| &file.path).collect();
        for (path, _) in (self.by_path).extract_if(.., |path, _| !present.contains(path)) {
            self.jobs.cancel(&path);
            self.compiles.set(&path, None);
            self.changed = true;
        }
        for file in files {
            self.changed |= self.update(file, |plugin| stage(plugin, purpose, config));
        }
        self.has_new_digests |= self.changed;
    }

    fn advance(&mut self) -> Progress {
        while let Ok(outcome) = self.outcomes.try_recv() {
            self.changed |= match outcome {
                Outcome::Loaded(finished) => self.finish(*finished),
                Outcome::Compiled(outcome) => self.finish_compile(outcome),
            };
        }
        self.jobs.start_due();
        let is_loading = !self.jobs.is_idle();
        // Descriptions come first, since a client may keep the first list that it gets.
        let may_compile = !is_loading && self.scans > 1;
        if may_compile {
            self.compiles.start_next();
        }
        if !is_loading {
            self.remember_digests();
        }
        let changed = std::mem::take(&mut self.changed);
        let is_fresh = |file: &File| file.trust == Trust::ReadTooSoon;
        let is_changing = changed || is_loading || self.by_path.values().any(is_fresh);
        Progress {
            changed,
            is_loading,
            is_preparing: !(may_compile && self.compiles.all_were_tried()),
            again_in: is_changing.then_some(SCAN_AGAIN_IN),
        }
    }

    fn plugins(&self) -> Vec<Found> {
        let failed = |path: &Path, error| Found {
            name: path.file_name().unwrap_or_default().display().to_string(),
            path: path.to_owned(),
            error: Some(error),
            ..Found::default()
        };
        let found = |(path, file): (&PathBuf, &File)| match names::plugin_name(path) {
            Ok(name) => Found {
                name,
                path: path.clone(),
                provider: file.program.clone().map(|program| program as _),
                error: file.error.clone(),
                is_loading: file.is_being_read(),
            },
            Err(reason) => failed(path, reason),
        };
        let folder = self.error.clone().map(|error| failed(&self.path, error));
        self.by_path.iter().map(found).chain(folder).collect()
    }

    fn watched(&self) -> Vec<PathBuf> {
        let symlinks = self.by_path.iter().filter(|(_, file)| file.is_symlink);
        symlinks.map(|(path, _)| path.clone()).collect()
    }
}

/// How much is needed of a plugin's file, if anything.
fn stage(plugin: &str, purpose: &Purpose, config: &Config) -> Option<Stage> {
    let will_run = match purpose {
        Purpose::Request(name) => !name.contains(':') && !config.prefix_of(plugin).is_empty(),
        purpose => *purpose == Purpose::Check,
    };
    let stage = if will_run {
        Stage::Code
    } else {
        Stage::Description
    };
    purpose.needs(plugin, config).then_some(stage)
}

impl Folder {
    pub fn new(host: &Arc<Host>, config: &Config) -> anyhow::Result<Self> {
        let sandbox = Sandbox::new(host, &config.server)?;
        let (sender, outcomes) = mpsc::channel();
        let reporter = Reporter(sender, host.clone());
        Ok(Self {
            path: host.home.plugins.clone(),
            jobs: Jobs::new(sandbox.clone(), reporter.clone()),
            compiles: Compiles::new(reporter),
            known: KnownDigests::read(&host.home),
            by_path: BTreeMap::new(),
            error: None,
            scans: 0,
            changed: false,
            has_new_digests: false,
            sandbox,
            outcomes,
        })
    }

    /// Starts loading the file if it is new or changed. True if anything is different already.
    fn update(
        &mut self,
        ScannedFile {
            path,
            stamp,
            is_symlink,
        }: ScannedFile,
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
        // A version that can answer calls is replaced only by another that can.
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
    fn finish(&mut self, finished: Finished) -> bool {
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
        self.has_new_digests |= finished.was_at_rest;
        let failure = finished.program.as_ref().err();
        file.retry = failure
            .filter(|error| error.is::<Transient>())
            .map(|_| Backoff::after(file.retry, finished.took));
        file.take(&finished.path, finished.program);
        self.compiles.set(&finished.path, file.program.as_ref());
        true
    }

    /// True if a version that was listed turns out not to compile, and so is withdrawn.
    fn finish_compile(&mut self, outcome: anyhow::Result<()>) -> bool {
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

    fn remember_digests(&mut self) {
        if std::mem::take(&mut self.has_new_digests) {
            let digests = self.by_path.values().filter_map(|file| {
                let stamp = file.stamp.filter(|_| file.error.is_none())?;
                let digest = match file.trust {
                    Trust::Vouched => file.program.as_ref()?.description.digest.as_str(),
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
    fn is_being_read(&self) -> bool {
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
                .is_none_or(|old| old.description.digest != program.description.digest)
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
