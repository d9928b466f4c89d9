//! Which plugins are served under which names, and the one way by which requests reach them.

mod descriptors;
mod errors;
mod loader;
mod pipeline;
mod plugin;
mod prompts;
mod questions;
mod queue;
mod refusals;
mod request;
mod resources;
mod results;
mod snapshot;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

pub use crate::providers::native::find::{CALL_TOOL, FIND_TOOLS};
pub use errors::{RequestError, RpcError};
pub use plugin::tool_name;
pub use refusals::{Refusal, RefusalReason};
pub use request::{Event, Request};
pub use snapshot::{Changes, Report, Snapshot};

use self::loader::{Loader, Signal};
use self::plugin::Plugin;
use self::snapshot::Route;
use crate::home::logs::audit::AuditLog;
use crate::home::{Home, Stamp};
use crate::json::Json;
use crate::model::{Description, Listed};
use crate::policy::{Caller, Config, Hints};
use crate::providers::native::find;
use crate::providers::wasm::{self, compile::Stage};
use crate::providers::{self, Environment, Host, PluginContext, Provider, Purpose, Source};
use crate::telemetry;

/// How long a request for an unknown name waits for start-up loading to bring it.
const UNKNOWN_NAME_WAIT: Duration = Duration::from_secs(60);

/// How long the first lists wait for start-up loading. Some clients give up after 10 s.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(8);

/// Whether to serve a tool that searches the catalog, and one that calls what it found.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum FindTools {
    #[default]
    Off,
    /// Listed before the plugins' tools.
    Also,
    /// Listed alone.
    Only,
}

#[derive(Default)]
pub struct Options {
    pub environment: Environment,
    pub find_tools: FindTools,
    /// Beside those that toolcrib has itself.
    pub sources: Vec<Box<dyn Source>>,
}

pub struct Catalog {
    pub find_tools: FindTools,
    /// Every caller may use it, and no config applies to it.
    finder: Option<Arc<Plugin>>,
    host: Arc<Host>,
    published: Arc<Published>,
    audit: AuditLog,
    hints: Hints,
    loader: mpsc::Sender<Signal>,
}

/// What the loader's thread hands to everyone else.
struct Published {
    started: Instant,
    snapshot: ArcSwap<Snapshot>,
    events: broadcast::Sender<Event>,
    /// Whether start-up loading is over. It is sent again with each swap until then.
    settled: watch::Sender<bool>,
    /// Whether the compiles that follow start-up loading are over too.
    prepared: AtomicBool,
    /// The loader's thread has died, and nothing is served.
    failed: CancellationToken,
}

impl Published {
    async fn settled(&self, timeout: Duration) {
        if !*self.settled.borrow() {
            let mut settled = self.settled.subscribe();
            drop(tokio::time::timeout(timeout, settled.wait_for(|settled| *settled)).await);
        }
    }

    /// Waits for plugins that may claim a name too, but only in the first seconds.
    async fn after_startup(&self) {
        self.settled(STARTUP_TIMEOUT.saturating_sub(self.started.elapsed()))
            .await;
    }
}

/// Describes a file that need not be in the plugins folder. It gets no grants. This blocks.
pub fn describe_file(
    home: &Home,
    environment: &Environment,
    config: &Config,
    file: &Path,
    stage: Stage,
) -> anyhow::Result<Arc<Description>> {
    let host = Host::new(home.clone(), environment.clone(), config, || {});
    wasm::describe_file(&host, &config.server, file, stage)
}

impl Catalog {
    /// Reads the config, then loads and watches in the background.
    pub fn watch(home: Home, options: Options) -> anyhow::Result<Arc<Self>> {
        Self::start(home, options, Purpose::Serve)
    }

    /// Loads the plugins once, for a command that ends.
    pub async fn load(home: Home, environment: Environment) -> anyhow::Result<Arc<Self>> {
        Self::once(home, environment, Purpose::List).await
    }

    /// Like `load`, but also finds out whether each plugin would run.
    pub async fn check(home: Home, environment: Environment) -> anyhow::Result<Arc<Self>> {
        Self::once(home, environment, Purpose::Check).await
    }

    /// Like `load`, but does not wait for other plugins once this tool, prompt or URI is served.
    pub async fn load_for(
        home: Home,
        environment: Environment,
        target: &str,
    ) -> anyhow::Result<Arc<Self>> {
        Self::once(home, environment, Purpose::Request(target.into())).await
    }

    async fn once(
        home: Home,
        environment: Environment,
        purpose: Purpose,
    ) -> anyhow::Result<Arc<Self>> {
        let options = Options {
            environment,
            ..Options::default()
        };
        let catalog = Self::start(home, options, purpose.clone())?;
        if let Purpose::Request(target) = &purpose
            && (catalog.find(|it| it.serves(target).then_some(())).await).is_some()
        {
            return Ok(catalog);
        }
        catalog.published.settled(Duration::MAX).await;
        match catalog.published.failed.is_cancelled() {
            true => Err(catalog.failure().await),
            false => Ok(catalog),
        }
    }

    fn start(home: Home, options: Options, purpose: Purpose) -> anyhow::Result<Arc<Self>> {
        let config_stamp = Stamp::of(&home.config);
        let config = Arc::new(home.read_config()?);
        let (signals, inbox) = mpsc::channel();
        let waker = signals.clone();
        let wake = move || drop(waker.send(Signal::SourceWoke));
        let host = Host::new(home, options.environment, &config, wake);
        let mut sources = providers::sources(&host, &config)?;
        sources.extend(options.sources);
        let published = Arc::new(Published {
            started: Instant::now(),
            snapshot: ArcSwap::from_pointee(Snapshot::new(0, config.clone(), Vec::new())),
            events: broadcast::Sender::new(256),
            settled: watch::Sender::new(false),
            prepared: AtomicBool::new(false),
            failed: CancellationToken::new(),
        });
        let finder = (options.find_tools != FindTools::Off).then(|| finder(&host, &published));
        let catalog = Self {
            find_tools: options.find_tools,
            finder: finder.transpose()?,
            host: host.clone(),
            published: published.clone(),
            audit: AuditLog::open(&host.home, &config)?,
            hints: host.home.hints(),
            loader: signals.clone(),
        };
        let config = (config, config_stamp);
        let loader = Loader::new(host, purpose, sources, config, published, signals);
        let thread = std::thread::Builder::new().name("loader".into());
        thread
            .spawn(move || loader.run(&inbox))
            .context("cannot start a thread")?;
        Ok(Arc::new(catalog))
    }

    /// Waits until start-up loading is over, but not for a slow compile.
    pub async fn loaded(&self) {
        self.published.settled(STARTUP_TIMEOUT).await;
    }

    /// Whether start-up is over, so that no call waits for its plugin to compile.
    pub fn is_ready(&self) -> bool {
        *self.published.settled.borrow() && self.published.prepared.load(Relaxed)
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

    /// The two tools of `FindTools`, which are in no snapshot.
    pub fn own_tools(&self) -> impl Iterator<Item = &Arc<Listed>> {
        let tools = self.finder.iter().flat_map(|finder| &finder.tools);
        tools.map(|item| &item.listed)
    }

    /// The arguments as the tool would get them. Those that it would refuse are left as they are.
    pub async fn cleaned(&self, tool: &str, arguments: &Arc<Json>, caller: &Caller) -> Arc<Json> {
        let cleaned = async {
            let Route { plugin, item } = self.tool_route(tool, caller).await?;
            let schema = &plugin.description().signatures[item.index].input;
            schema.clean(arguments, &plugin.schema_checks).await.ok()
        };
        cleaned.await.unwrap_or_else(|| arguments.clone())
    }

    /// Tells the servers that plugins run on to exit, and gives them a moment to do so.
    pub async fn shut_down(&self) {
        let Host {
            stopping, closing, ..
        } = &*self.host;
        stopping.cancel();
        closing.close();
        drop(tokio::time::timeout(providers::STOP_WAIT, closing.wait()).await);
    }

    /// Writes what the audit log and the traces have pending. Call it before the process exits.
    pub fn flush(&self) {
        self.audit.flush();
        telemetry::flush();
    }

    async fn tool_route(&self, name: &str, caller: &Caller) -> Option<Route> {
        if let Some(plugin) = &self.finder
            && let Some(item) = plugin.tools.iter().find(|it| it.listed.name == name)
        {
            let (plugin, item) = (plugin.clone(), item.clone());
            return Some(Route { plugin, item });
        }
        self.route(|it| it.tool_route(name, caller).cloned()).await
    }

    /// Finds a tool or a prompt. No other plugin can take a name that is under a plugin's own prefix.
    async fn route(&self, look: impl Fn(&Snapshot) -> Option<Route>) -> Option<Route> {
        let route = self.find(&look).await?;
        let settings = route.plugin.settings();
        if settings.prefix == settings.name {
            return Some(route);
        }
        self.published.after_startup().await;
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
        drop(tokio::time::timeout(UNKNOWN_NAME_WAIT, over).await);
        look()
    }
}

fn finder(host: &Host, published: &Arc<Published>) -> anyhow::Result<Arc<Plugin>> {
    let published = published.clone();
    let provider: Arc<dyn Provider> = find::provider(move |caller| {
        let published = published.clone();
        async move {
            published.after_startup().await;
            published.snapshot.load().tools(&caller)
        }
    })?;
    let context = PluginContext::new(Arc::new(find::settings()), &host.memory, |_, _| {});
    let plugin = Plugin::new(&provider, context, None);
    Ok(Arc::new(plugin.map_err(anyhow::Error::msg)?))
}

impl Drop for Catalog {
    fn drop(&mut self) {
        self.loader.send(Signal::Stop).ok();
    }
}
