//! Which plugins are loaded: watching, naming, routing and swapping.

mod audited;
mod backoff;
mod calls;
mod descriptors;
mod digests;
mod folder;
mod inputs;
mod jobs;
mod loader;
mod plugin;
mod refusals;
mod request;
mod resources;
mod results;
mod snapshot;
mod watcher;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use serde_json::{Map, Value};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

pub use crate::providers::wasm::{Client, Contents, Kind, wit};
pub use descriptors::Listed;
pub use plugin::tool_name;
pub use refusals::{Refusal, RefusalReason};
pub use request::{Event, Request, Unanswered};
pub use snapshot::{Changes, Report, Snapshot};

use self::loader::{Loader, Purpose, Signal};
use self::snapshot::Route;
use crate::home::logs::audit::AuditLog;
use crate::home::{Home, Stamp, system};
use crate::policy::{Config, Hints};
use crate::providers::wasm::Sandbox;
use crate::providers::wasm::compile::Stage;
use crate::telemetry;

pub type Object = Map<String, Value>;

/// How long a request for an unknown name waits for start-up loading to bring it.
const START_UP_PATIENCE: Duration = Duration::from_secs(60);

/// For how long after the start a name that a plugin still loading could claim is held back.
const RIVALS_PATIENCE: Duration = Duration::from_secs(8);

pub struct Catalog {
    started: Instant,
    published: Arc<Published>,
    audit: AuditLog,
    hints: Hints,
    loader: mpsc::Sender<Signal>,
}

/// What the loader's thread hands to everyone else.
struct Published {
    snapshot: ArcSwap<Snapshot>,
    events: broadcast::Sender<Event>,
    /// Whether start-up loading is over. It is sent again with each swap until then.
    settled: watch::Sender<bool>,
    /// Whether the compiles that follow start-up loading are over too.
    compiled: AtomicBool,
    /// The loader's thread has died, and nothing is served.
    failed: CancellationToken,
}

/// Compiles `file` into the cache, unless it is there, and describes it. It gets no grants.
pub async fn inspect(home: &Home, config: &Config, file: &Path) -> anyhow::Result<Arc<Contents>> {
    load_file(home, config, file, Stage::Code).await
}

/// Like `inspect`, but quick, since it leaves compiling for later.
pub async fn describe(home: &Home, config: &Config, file: &Path) -> anyhow::Result<Arc<Contents>> {
    load_file(home, config, file, Stage::Description).await
}

async fn load_file(
    home: &Home,
    config: &Config,
    file: &Path,
    stage: Stage,
) -> anyhow::Result<Arc<Contents>> {
    let (sandbox, file) = (sandbox(home, config)?, file.to_owned());
    let load = move || sandbox.load(&file, stage, &Default::default());
    Ok(tokio::task::spawn_blocking(load).await??.contents.clone())
}

fn sandbox(home: &Home, config: &Config) -> anyhow::Result<Arc<Sandbox>> {
    let cache = home.private_folder("cache");
    let cache = cache.with_context(|| format!("cannot write to {}", home.root.display()))?;
    Sandbox::new(&cache, &config.server)
}

impl Catalog {
    /// Reads the config, then loads and watches in the background.
    pub fn watch(home: Home) -> anyhow::Result<Arc<Self>> {
        Self::start(home, Purpose::Serve)
    }

    /// Loads the plugins folder once, for a command that ends.
    pub async fn load(home: Home) -> anyhow::Result<Arc<Self>> {
        Self::start(home, Purpose::List)?.loaded().await
    }

    /// Like `load`, but also compiles each plugin, to find out whether it does.
    pub async fn check(home: Home) -> anyhow::Result<Arc<Self>> {
        Self::start(home, Purpose::Check)?.loaded().await
    }

    /// Like `load`, but does not wait for other plugins once this tool, prompt or URI is served.
    pub async fn load_for(home: Home, target: &str) -> anyhow::Result<Arc<Self>> {
        let request = Purpose::Request(target.into());
        let catalog = Self::start(home, request.clone())?;
        let is_served = |snapshot: &Snapshot| request.is_answered_by(snapshot).then_some(());
        match catalog.find(is_served).await {
            Some(()) => Ok(catalog),
            None => catalog.loaded().await,
        }
    }

    async fn loaded(self: Arc<Self>) -> anyhow::Result<Arc<Self>> {
        self.settled(Duration::MAX).await;
        if self.published.failed.is_cancelled() {
            return Err(self.failure().await);
        }
        Ok(self)
    }

    fn start(home: Home, purpose: Purpose) -> anyhow::Result<Arc<Self>> {
        system::allow_many_open_files();
        let config_stamp = Stamp::of(&home.config);
        let config = Arc::new(home.read_config()?);
        let sandbox = sandbox(&home, &config)?;
        let published = Arc::new(Published {
            snapshot: ArcSwap::from_pointee(Snapshot::new(0, config.clone(), Vec::new())),
            events: broadcast::Sender::new(256),
            settled: watch::Sender::new(false),
            compiled: AtomicBool::new(false),
            failed: CancellationToken::new(),
        });
        let (signals, inbox) = mpsc::channel();
        let catalog = Self {
            started: Instant::now(),
            published: published.clone(),
            audit: AuditLog::open(&home, &config)?,
            hints: home.hints(),
            loader: signals.clone(),
        };
        let loader = Loader::new(
            home,
            purpose,
            (config, config_stamp),
            sandbox,
            published,
            signals,
        );
        let thread = std::thread::Builder::new().name("loader".into());
        thread
            .spawn(move || loader.run(&inbox))
            .context("cannot start a thread")?;
        Ok(Arc::new(catalog))
    }

    /// Waits until start-up loading is over, for at most `patience`, and says whether it is.
    pub async fn settled(&self, patience: Duration) -> bool {
        if *self.published.settled.borrow() {
            return true;
        }
        let mut settled = self.published.settled.subscribe();
        tokio::time::timeout(patience, settled.wait_for(|settled| *settled))
            .await
            .is_ok()
    }

    /// Whether start-up is over, so that no call waits for its plugin to compile.
    pub fn is_ready(&self) -> bool {
        *self.published.settled.borrow() && self.published.compiled.load(Relaxed)
    }

    /// Resolves only if the catalog can no longer follow the config, and so serves nothing.
    pub async fn failure(&self) -> anyhow::Error {
        self.published.failed.cancelled().await;
        anyhow!("loading plugins ran into a fault in toolcrib, so none is served")
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.published.snapshot.load_full()
    }

    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.published.events.subscribe()
    }

    /// Writes what the audit log and the traces have pending. Call it before the process exits.
    pub fn flush(&self) {
        self.audit.flush();
        telemetry::flush();
    }

    /// Waits for plugins that may have a better right to a name, but not for a slow compile.
    async fn rivals_loaded(&self) {
        self.settled(RIVALS_PATIENCE.saturating_sub(self.started.elapsed()))
            .await;
    }

    /// Finds a tool or a prompt. No rival can take a name that is under the plugin's own prefix.
    async fn route(&self, look: impl Fn(&Snapshot) -> Option<Route>) -> Option<Route> {
        let route = self.find(&look).await?;
        let settings = route.plugin.settings();
        if settings.prefix == settings.name {
            return Some(route);
        }
        self.rivals_loaded().await;
        self.find(look).await
    }

    /// Looks something up, waiting while start-up loading may still bring it.
    async fn find<T>(&self, look: impl Fn(&Snapshot) -> Option<T>) -> Option<T> {
        let look = || look(&self.published.snapshot.load());
        if let Some(found) = look() {
            return Some(found);
        }
        let mut swaps = self.published.settled.subscribe();
        let over = swaps.wait_for(|settled| *settled || look().is_some());
        drop(tokio::time::timeout(START_UP_PATIENCE, over).await);
        look()
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        self.loader.send(Signal::Stop).ok();
    }
}
