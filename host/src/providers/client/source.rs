//! Makes a plugin of each table that defines a server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use tokio::runtime::Builder;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use super::server::{Server, identity_of};
use super::version::Version;
use super::{inspect, pins};
use crate::home::{Home, Stamp};
use crate::policy::{Config, Settings};
use crate::providers::backoff::Backoff;
use crate::providers::{self, Found, Host, Progress, Provider, Purpose, Source};
use crate::runtime::LazyRuntime;

/// Servers that are started at once to be described.
const MOST_STARTS: usize = 8;
/// Between two starts that other callers' listings lead to.
const REFRESH_PAUSE: Duration = Duration::from_secs(10);

pub struct Servers {
    host: Arc<Host>,
    config: Option<(Arc<Config>, Purpose)>,
    entries: BTreeMap<String, ServerState>,
    has_changed: bool,
    starts: Arc<Semaphore>,
    runtime: LazyRuntime,
}

struct ServerState {
    server: Arc<Server>,
    is_enabled: bool,
    version: Option<Arc<Version>>,
    failure: Option<Failure>,
    /// Of its listing and its pins.
    stamps: [Option<Stamp>; 2],
    is_due: bool,
    refreshed: Option<Instant>,
    job: Option<Job>,
}

struct Failure {
    error: String,
    /// With others, it is tried again at once.
    settings: Option<Settings>,
    backoff: Backoff,
}

struct Job {
    _task: Option<AbortOnDropHandle<()>>,
    outcome: oneshot::Receiver<Outcome>,
    started: Instant,
    settings: Option<Settings>,
    /// No list waits for a server that is known, or that has failed before.
    is_awaited: bool,
}

struct Outcome {
    version: Option<Arc<Version>>,
    error: Option<anyhow::Error>,
}

/// When a job starts the server.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Never,
    IfUnknown,
    /// If that fails, the listing that is known stands.
    ToRefresh,
    ToCheck,
}

impl Servers {
    pub fn new(host: &Arc<Host>) -> Self {
        let own = || {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(1).thread_name("toolcrib-servers");
            builder
        };
        Self {
            host: host.clone(),
            config: None,
            entries: BTreeMap::new(),
            has_changed: false,
            starts: Arc::new(Semaphore::new(MOST_STARTS)),
            runtime: LazyRuntime::new(host.environment.runtime.clone(), own),
        }
    }

    fn read_tables(&mut self, config: &Config, purpose: &Purpose) {
        let mut earlier = std::mem::take(&mut self.entries);
        for (name, table) in config
            .plugins
            .iter()
            .filter(|(name, _)| purpose.needs(name, config))
        {
            let Some(connector) = providers::connector(&self.host, name, table) else {
                continue;
            };
            let is_enabled = table.enabled.unwrap_or(true);
            let entry = match earlier.remove(name) {
                Some(entry)
                    if entry.server.identity == identity_of(&*connector)
                        && entry.is_enabled == is_enabled =>
                {
                    entry
                }
                replaced => {
                    self.has_changed = true;
                    let server = Server::new(&self.host, name, connector);
                    ServerState::new(server, is_enabled, replaced.and_then(|entry| entry.version))
                }
            };
            self.entries.insert(name.clone(), entry);
        }
        self.has_changed |= !earlier.is_empty();
    }
}

impl Source for Servers {
    fn scan(&mut self, config: &Arc<Config>, purpose: &Purpose) {
        let is_same = |(old, for_old): &(_, _)| Arc::ptr_eq(old, config) && for_old == purpose;
        if !self.config.as_ref().is_some_and(is_same) {
            self.read_tables(config, purpose);
            self.config = Some((config.clone(), purpose.clone()));
        }
        let home = &self.host.home;
        for (name, entry) in &mut self.entries {
            let stamps = files(home, name).map(|file| Stamp::of(&file));
            entry.is_due |= std::mem::replace(&mut entry.stamps, stamps) != stamps;
            if let Some(failure) = &entry.failure
                && entry.job.is_none()
                && *purpose == Purpose::Serve
            {
                entry.is_due |= failure.backoff.is_over()
                    || inspect::settings(home, config, name).ok() != failure.settings;
            }
        }
    }

    fn advance(&mut self) -> Progress {
        let Some((config, purpose)) = &self.config else {
            return Progress::default();
        };
        for entry in self.entries.values_mut() {
            self.has_changed |= entry.finish_job();
            if let Some(start) = entry.due(purpose) {
                entry.start_job(start, config, &self.runtime, &self.starts);
                self.has_changed |= entry.finish_job();
            }
        }
        Progress {
            changed: std::mem::take(&mut self.has_changed),
            is_loading: self.entries.values().any(ServerState::is_loading),
            ..Progress::default()
        }
    }

    fn plugins(&self) -> Vec<Found> {
        let found = |(name, entry): (&String, &ServerState)| Found {
            name: name.clone(),
            path: self.host.home.config.clone(),
            provider: entry.version.clone().map(|it| it as Arc<dyn Provider>),
            error: entry.failure.as_ref().map(|it| it.error.clone()),
            is_loading: entry.is_loading(),
        };
        self.entries.iter().map(found).collect()
    }

    fn watched(&self) -> Vec<PathBuf> {
        self.entries
            .keys()
            .flat_map(|name| files(&self.host.home, name))
            .collect()
    }
}

fn files(home: &Home, name: &str) -> [PathBuf; 2] {
    [home.listing_file(name), home.summary_file(name)]
}

impl ServerState {
    /// Until the new server is described, calls go to it under the `earlier` one's description.
    fn new(server: Arc<Server>, is_enabled: bool, earlier: Option<Arc<Version>>) -> Self {
        let meanwhile = |earlier: Arc<Version>| Version {
            server: server.clone(),
            ..Version::clone(&earlier)
        };
        Self {
            version: earlier.map(meanwhile).map(Arc::new),
            server,
            is_enabled,
            failure: None,
            stamps: [None; 2],
            is_due: true,
            refreshed: None,
            job: None,
        }
    }

    fn is_loading(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.is_awaited)
    }

    fn due(&mut self, purpose: &Purpose) -> Option<Start> {
        if self.job.is_some() {
            return None;
        }
        let is_due =
            std::mem::take(&mut self.is_due) | self.server.has_changed.swap(false, Relaxed);
        let may_refresh = self
            .refreshed
            .is_none_or(|last| last.elapsed() >= REFRESH_PAUSE);
        if !self.is_enabled {
            is_due.then_some(Start::Never)
        } else if *purpose == Purpose::Check {
            self.refreshed
                .replace(Instant::now())
                .is_none()
                .then_some(Start::ToCheck)
        } else if may_refresh && self.server.may_be_outdated.swap(false, Relaxed) {
            self.refreshed = Some(Instant::now());
            Some(Start::ToRefresh)
        } else {
            is_due.then_some(Start::IfUnknown)
        }
    }

    fn start_job(
        &mut self,
        start: Start,
        config: &Config,
        runtime: &LazyRuntime,
        starts: &Arc<Semaphore>,
    ) {
        let (server, earlier, starts) = (self.server.clone(), self.version.clone(), starts.clone());
        let is_known = server.listing().is_some();
        let settings = inspect::settings(&server.host.home, config, &server.name);
        let (give, outcome) = oneshot::channel();
        let mut job = Job {
            _task: None,
            outcome,
            started: Instant::now(),
            settings: settings.as_ref().ok().cloned(),
            is_awaited: self.failure.is_none() && !is_known,
        };
        match runtime.handle() {
            Ok(runtime) => {
                let task = runtime.spawn(async move {
                    let loading = load(&server, start, settings, &starts, earlier);
                    let loaded = std::panic::AssertUnwindSafe(loading).catch_unwind().await;
                    let fault = |_| Outcome::failed(anyhow::anyhow!("a fault in toolcrib"));
                    give.send(loaded.unwrap_or_else(fault)).ok();
                    (server.host.wake)();
                });
                job._task = Some(AbortOnDropHandle::new(task));
            }
            Err(error) => drop(give.send(Outcome::failed(error.into()))),
        }
        self.job = Some(job);
    }

    /// Whether the plugin now stands otherwise.
    fn finish_job(&mut self) -> bool {
        let Some(Ok(outcome)) = self.job.as_mut().map(|job| job.outcome.try_recv()) else {
            return false;
        };
        let Some(job) = self.job.take() else {
            return false;
        };
        let earlier = self.failure.take();
        self.failure = outcome.error.map(|error| Failure {
            error: format!("{error:#}"),
            settings: job.settings,
            backoff: Backoff::after(earlier.as_ref().map(|it| it.backoff), job.started.elapsed()),
        });
        let before = std::mem::replace(&mut self.version, outcome.version);
        job.is_awaited
            || before.as_ref().map(Arc::as_ptr) != self.version.as_ref().map(Arc::as_ptr)
            || earlier.as_ref().map(|it| &it.error) != self.failure.as_ref().map(|it| &it.error)
    }
}

impl Outcome {
    fn failed(error: anyhow::Error) -> Self {
        let (version, error) = (None, Some(error));
        Self { version, error }
    }
}

async fn load(
    server: &Arc<Server>,
    start: Start,
    settings: Result<Settings>,
    starts: &Semaphore,
    earlier: Option<Arc<Version>>,
) -> Outcome {
    let reloading = server.clone();
    spawn_blocking(move || reloading.reload()).await.ok();
    let is_known = server.listing().is_some();
    let (mut fetched, mut error) = (None, None);
    if start != Start::Never && (start != Start::IfUnknown || !is_known) {
        let _turn = starts.acquire().await;
        match async { inspect::fetch_listing(server, settings?).await }.await {
            Ok(listing) => fetched = Some(listing),
            Err(failure) if !is_known => return Outcome::failed(failure),
            Err(failure) if start == Start::ToCheck => error = Some(failure),
            Err(failure) => tracing::warn!(plugin = %server.name, "{failure:#}"),
        }
    }
    let server = server.clone();
    let made = spawn_blocking(move || {
        fetched
            .into_iter()
            .for_each(|listing| server.remember(listing));
        make_version(&server, earlier)
    });
    match made.await.context("a fault in toolcrib").flatten() {
        Ok(version) => Outcome {
            version: Some(version),
            error,
        },
        Err(error) => Outcome::failed(error),
    }
}

/// A server with no pins is pinned as it is first seen.
fn make_version(server: &Arc<Server>, earlier: Option<Arc<Version>>) -> Result<Arc<Version>> {
    let (home, name) = (&server.host.home, &server.name);
    let Some(listing) = server.listing() else {
        return Ok(Version::unknown(server));
    };
    let pinned = match home.pinned_definitions(name)? {
        Some(pinned) => pinned,
        None => {
            let summary = pins::summary(&listing);
            home.remember_pinned(name, &summary)?;
            summary
        }
    };
    Version::new(server, &listing, &pinned, earlier)
}
