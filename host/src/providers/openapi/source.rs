//! Keeps the config's REST APIs loaded, each from the home's copy of its document.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Api, Definition, Document, fetch};
use crate::home::{self, Stamp, disk};
use crate::policy::{Config, DocumentSource};
use crate::providers::{Found, Host, Progress, Provider, Purpose, Source};

/// How long a server's first lists wait for a document that is being downloaded.
const DOWNLOAD_WAIT: Duration = Duration::from_secs(2);

/// After a failure. The wait doubles, up to about five minutes.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const MOST_DOUBLINGS: u32 = 7;

/// The parsers recurse for each level of a document.
const STACK: usize = 16 << 20;

pub struct Apis {
    host: Arc<Host>,
    slots: BTreeMap<String, Slot>,
    has_changed: bool,
}

struct Slot {
    definition: Definition,
    /// Of the document's own file.
    stamp: Option<Stamp>,
    api: Option<Arc<Api>>,
    error: Option<String>,
    loading: Option<Loading>,
    failures: u32,
    retry_at: Option<Instant>,
}

struct Loading {
    outcome: Receiver<Result<Loaded>>,
    /// When lists stop waiting for it.
    wait_until: Option<Instant>,
}

/// With a notice, if its file is no longer what was pinned.
type Loaded = (Api, Option<String>);

impl Apis {
    pub fn new(host: &Arc<Host>) -> Self {
        Self {
            host: host.clone(),
            slots: BTreeMap::new(),
            has_changed: false,
        }
    }
}

impl Source for Apis {
    fn scan(&mut self, config: &Arc<Config>, purpose: &Purpose) {
        let mut earlier = std::mem::take(&mut self.slots);
        for (name, table) in &config.plugins {
            let definition = Definition::of(config, name);
            let Some(definition) = definition.filter(|_| purpose.needs(name, config)) else {
                continue;
            };
            let stamp = file_of(&definition).and_then(|file| Stamp::of(&file));
            let downloads = || {
                definition.config.document.url().is_some()
                    && !copy_of(&self.host, name, &definition).exists()
            };
            if table.enabled == Some(false) && (*purpose == Purpose::Serve || downloads()) {
                continue;
            }
            let old = earlier.remove(name);
            let is_same = |old: &Slot| old.definition == definition && old.stamp == stamp;
            let is_due = |old: &Slot| old.retry_at.is_some_and(|at| at <= Instant::now());
            let slot = match old {
                Some(old) if is_same(&old) && !is_due(&old) => old,
                old => {
                    let same = old.as_ref().filter(|old| is_same(old));
                    let failures = same.map_or(0, |old| old.failures);
                    let wait = if failures == 0 {
                        DOWNLOAD_WAIT
                    } else {
                        Duration::ZERO
                    };
                    let is_bounded = *purpose == Purpose::Serve && downloads();
                    let (api, error) = old.map(|old| (old.api, old.error)).unwrap_or_default();
                    Slot {
                        loading: Some(Loading {
                            outcome: start(&self.host, name, &definition),
                            wait_until: is_bounded.then(|| Instant::now() + wait),
                        }),
                        retry_at: None,
                        definition,
                        stamp,
                        api,
                        error,
                        failures,
                    }
                }
            };
            self.slots.insert(name.clone(), slot);
        }
        self.has_changed |= !earlier.is_empty();
    }

    fn advance(&mut self) -> Progress {
        let mut progress = Progress {
            changed: std::mem::take(&mut self.has_changed),
            ..Progress::default()
        };
        for slot in self.slots.values_mut() {
            let Some(loading) = &slot.loading else {
                continue;
            };
            let outcome = match loading.outcome.try_recv() {
                Ok(outcome) => outcome,
                Err(TryRecvError::Disconnected) => Err(anyhow!("its document could not be loaded")),
                Err(TryRecvError::Empty) => {
                    progress.is_loading |= loading.wait_until.is_none_or(|at| Instant::now() < at);
                    continue;
                }
            };
            (slot.loading, progress.changed) = (None, true);
            match outcome {
                Ok((api, notice)) => (slot.api, slot.error) = (Some(Arc::new(api)), notice),
                // The last version could serve operations that the config no longer selects.
                Err(error) => {
                    (slot.api, slot.error) = (None, Some(format!("{error:#}")));
                    let wait = FIRST_RETRY * (1 << slot.failures.min(MOST_DOUBLINGS));
                    slot.retry_at = Some(Instant::now() + wait);
                    slot.failures += 1;
                }
            }
        }
        progress
    }

    fn plugins(&self) -> Vec<Found> {
        let found = |(name, slot): (&String, &Slot)| Found {
            name: name.clone(),
            path: self.host.home.config.clone(),
            provider: slot.api.clone().map(|api| api as Arc<dyn Provider>),
            error: slot.error.clone(),
            is_loading: slot.loading.is_some(),
        };
        self.slots.iter().map(found).collect()
    }
}

fn file_of(definition: &Definition) -> Option<PathBuf> {
    match &definition.config.document {
        DocumentSource::File(path) => home::expand(path).ok(),
        DocumentSource::Url(_) => None,
    }
}

fn copy_of(host: &Host, name: &str, definition: &Definition) -> PathBuf {
    let (source, pin) = (&definition.config.document, definition.pin.as_deref());
    host.home.document_file(name, source, pin)
}

/// The channel closes with no outcome if the thread cannot start, or panics.
fn start(host: &Arc<Host>, name: &str, definition: &Definition) -> Receiver<Result<Loaded>> {
    let (host, name, definition) = (host.clone(), name.to_owned(), definition.clone());
    let (done, outcome) = channel();
    let work = move || {
        done.send(load(&host, &name, &definition)).ok();
        (host.wake)();
    };
    let thread = std::thread::Builder::new().name("toolcrib-openapi".into());
    thread.stack_size(STACK).spawn(work).ok();
    outcome
}

fn load(host: &Host, name: &str, definition: &Definition) -> Result<Loaded> {
    let (source, copy) = (&definition.config.document, copy_of(host, name, definition));
    let accept = || {
        let words = ["add", "--openapi", &source.to_string(), "--name", name];
        let command = host.home.hints().command(&words);
        format!("hint: to review it and take it, run: {command}")
    };
    let is_kept = copy.exists();
    let bytes = match is_kept {
        true => fetch::read(&copy).with_context(|| format!("cannot read {}", copy.display()))?,
        false => fetch::fetch(source, &host.egress)?,
    };
    let document = Document::parse(&bytes, source.url());
    let document = document.with_context(|| format!("cannot use {source}"))?;
    ensure!(
        definition.pin.iter().all(|pin| *pin == document.digest),
        "{} is not the document that `sha256` pins\n{}",
        if is_kept {
            copy.display().to_string()
        } else {
            source.to_string()
        },
        accept()
    );
    if !is_kept {
        let saved = disk::replace(&copy, &bytes);
        // Without `sha256`, the copy is the only pin.
        if definition.pin.is_none() {
            saved.with_context(|| format!("cannot keep a copy in {}", copy.display()))?;
        }
    }
    let now = file_of(definition).filter(|_| is_kept);
    let has_changed = now.is_some_and(|file| fetch::read(&file).is_ok_and(|now| now != bytes));
    drop(bytes);
    let notice = || {
        format!(
            "{source} has changed, and the pinned copy is served\n{}",
            accept()
        )
    };
    let api = Api::new(&document, definition, &host.home, &host.egress)?;
    Ok((api, has_changed.then(notice)))
}
