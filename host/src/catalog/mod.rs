//! Which plugins are loaded: watching, naming, routing and swapping.

mod audited;
mod calls;
mod descriptors;
mod digests;
mod folder;
mod inputs;
mod jobs;
mod loader;
mod plugin;
mod request;
mod resources;
mod results;
mod snapshot;
mod watcher;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwap;
use serde_json::{Map, Value};
use tokio::sync::{broadcast, watch};

pub use crate::sandbox::{Client, Contents, Kind, wit};
pub use descriptors::Listed;
pub use plugin::tool_name;
pub use request::{Event, Request, Unanswered};
pub use snapshot::{Changes, Report, Snapshot};

use self::loader::{Loader, Signal};
use self::snapshot::Route;
use crate::home::audit::AuditLog;
use crate::home::{Home, Stamp};
use crate::policy::{Caller, Config, Hints};
use crate::sandbox::Sandbox;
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
}

/// Compiles `file` into the cache, unless it is there, and describes it. It gets no grants.
pub async fn inspect(home: &Home, config: &Config, file: &Path) -> anyhow::Result<Arc<Contents>> {
    let (sandbox, file) = (sandbox(home, config)?, file.to_owned());
    let loading = tokio::task::spawn_blocking(move || sandbox.load(&file, &Default::default()));
    Ok(loading.await??.contents.clone())
}

fn sandbox(home: &Home, config: &Config) -> anyhow::Result<Arc<Sandbox>> {
    let cache = home.private_folder("cache");
    let cache = cache.with_context(|| format!("cannot write to {}", home.root.display()))?;
    Sandbox::new(&cache, &config.server)
}

impl Catalog {
    /// Reads the config, then loads and watches in the background.
    pub fn watch(home: Home) -> anyhow::Result<Arc<Self>> {
        Self::start(home, true)
    }

    /// Loads the plugins folder once, for a command that ends.
    pub async fn load(home: Home) -> anyhow::Result<Arc<Self>> {
        let catalog = Self::start(home, false)?;
        catalog.settled(Duration::MAX).await;
        Ok(catalog)
    }

    /// Like `load`, but does not wait for other plugins once this tool, prompt or URI is served.
    pub async fn load_for(home: Home, target: &str) -> anyhow::Result<Arc<Self>> {
        let (catalog, caller) = (Self::start(home, false)?, Caller::local());
        let is_served = |snapshot: &Snapshot| {
            let route = snapshot
                .tool_route(target, &caller)
                .or(snapshot.prompt_route(target, &caller));
            (route.is_some() || snapshot.owner(target, &caller).is_some()).then_some(())
        };
        if catalog.find(is_served).await.is_none() {
            catalog.settled(Duration::MAX).await;
        }
        Ok(catalog)
    }

    fn start(home: Home, keep_watching: bool) -> anyhow::Result<Arc<Self>> {
        allow_many_open_files();
        let config_stamp = Stamp::of(&home.config);
        let config = Arc::new(home.read_config()?);
        let sandbox = sandbox(&home, &config)?;
        let published = Arc::new(Published {
            snapshot: ArcSwap::from_pointee(Snapshot::new(0, config.clone(), Vec::new())),
            events: broadcast::Sender::new(256),
            settled: watch::Sender::new(false),
        });
        let (signals, inbox) = mpsc::channel();
        let catalog = Self {
            started: Instant::now(),
            published: published.clone(),
            audit: AuditLog::open(&home, &config)?,
            hints: home.hints(),
            loader: signals.clone(),
        };
        let loader = Loader::new(home, (config, config_stamp), sandbox, published, signals);
        let thread = std::thread::Builder::new().name("loader".into());
        thread
            .spawn(move || loader.run(&inbox, keep_watching))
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

/// The usual soft limit of 1,024 would let a few calls at their own limits starve the rest.
fn allow_many_open_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        // macOS refuses "unlimited".
        let most = if cfg!(target_os = "macos") {
            10_240
        } else {
            1 << 20
        };
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit
            .current
            .map(|now| now.max(limit.maximum.unwrap_or(most).min(most)));
        setrlimit(Resource::Nofile, limit).ok();
    }
}
