//! The kinds of plugin, and the three traits through which the catalog uses them.
//!
//! A [`Source`] finds the plugins of one kind. A [`Provider`] is one version of one of them.
//! A [`Runner`] answers that version's requests under one set of settings.

mod backoff;
pub mod breaker;
mod call;
pub mod client;
pub mod memory;
pub mod native;
pub mod openapi;
mod plugin;
pub mod process;
mod protected;
pub mod remote;
pub mod wasm;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use call::{CallContext, Client, Stop, Turn, Usage};
pub use plugin::PluginContext;

use crate::egress::Egress;
use crate::home::Home;
use crate::json::Json;
use crate::model::{
    Completion, CompletionQuery, Description, Failure, Page, PromptResult, ResourceContents,
    ToolResult,
};
use crate::policy::{Caller, Config, Kind, PluginConfig};

/// How long a server has to exit once its input has ended.
pub const STOP_WAIT: Duration = Duration::from_secs(2);

/// Every kind of plugin that toolcrib serves.
pub fn sources(host: &Arc<Host>, config: &Config) -> anyhow::Result<Vec<Box<dyn Source>>> {
    Ok(vec![
        Box::new(wasm::Folder::new(host, config)?),
        Box::new(client::Servers::new(host)),
        Box::new(openapi::Apis::new(host)),
    ])
}

/// Every kind of MCP server that a table can define.
fn connector(
    host: &Arc<Host>,
    _name: &str,
    table: &PluginConfig,
) -> Option<Box<dyn client::Connector>> {
    match table.kind() {
        Kind::Process(config) => Some(Box::new(process::Process::new(host, config))),
        Kind::Remote(url) => Some(Box::new(remote::Remote::new(host, url))),
        _ => None,
    }
}

/// What the program that runs the catalog supplies.
#[derive(Clone, Default)]
pub struct Environment {
    /// The `toolcrib` program, of this library's version. It is run to compile a `.wasm` file.
    pub helper: PathBuf,
    /// Runs long calls and connections. With none, toolcrib starts its own threads at first use.
    pub runtime: Option<Handle>,
}

/// What all sources of one catalog share.
pub struct Host {
    pub home: Home,
    pub environment: Environment,
    pub egress: Arc<Egress>,
    pub memory: Arc<memory::Budget>,
    /// Has the loader call [`Source::advance`] soon.
    pub wake: Box<dyn Fn() + Send + Sync>,
    /// Cancelled when the program is about to exit.
    pub stopping: CancellationToken,
    /// Tasks that then get a moment to end, so that a server can save its state.
    pub closing: TaskTracker,
}

impl Host {
    pub fn new(
        home: Home,
        environment: Environment,
        config: &Config,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            home,
            egress: Egress::new(environment.runtime.clone()),
            environment,
            memory: Arc::new(memory::Budget::new(config.server.memory)),
            wake: Box::new(wake),
            stopping: CancellationToken::new(),
            closing: TaskTracker::new(),
        })
    }
}

/// What the plugins are loaded for, which decides how much is done for each.
#[derive(Clone, PartialEq)]
pub enum Purpose {
    /// Describe all, then get them ready and follow changes.
    Serve,
    List,
    /// Find out whether each would run.
    Check,
    /// One request for this tool, prompt or URI.
    Request(String),
}

impl Purpose {
    /// False if the plugin can be left unread.
    pub fn needs(&self, plugin: &str, config: &Config) -> bool {
        // Any plugin may claim a URI's scheme, but a name starts with its plugin's prefix.
        let Self::Request(name) = self else {
            return true;
        };
        let prefix = config.prefix_of(plugin);
        let is_under = |rest: &str| rest.is_empty() || rest.starts_with('_');
        name.contains(':') || prefix.is_empty() || name.strip_prefix(prefix).is_some_and(is_under)
    }
}

/// Finds the plugins of one kind. It lives on the loader's thread, and does slow work on others.
pub trait Source: Send {
    /// Looks for new, changed and removed plugins. The loader calls this at the start, when the
    /// config or a watched file has changed, and about once a second.
    fn scan(&mut self, _: &Arc<Config>, _: &Purpose) {}

    /// Takes in the work that has ended, and starts what is due.
    fn advance(&mut self) -> Progress {
        Progress::default()
    }

    fn plugins(&self) -> Vec<Found>;

    /// Files whose change calls for a scan, beside the config and the plugins folder.
    fn watched(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

#[derive(Default)]
pub struct Progress {
    /// `plugins` would give something else than it did at the last `advance`.
    pub changed: bool,
    /// Descriptions are still to come. The first lists wait for them, for a few seconds.
    pub is_loading: bool,
    /// Some plugin's first call would still have to wait, as for a compile.
    pub is_preparing: bool,
    /// When to advance and scan again even though nothing wakes the loader.
    pub again_in: Option<Duration>,
}

/// How one plugin stands with its source.
#[derive(Default)]
pub struct Found {
    /// If it is not a valid name, `error` says so.
    pub name: String,
    /// The file that defines it: its own, or the config.
    pub path: PathBuf,
    /// The last version that loaded. The same `Arc` for as long as it has not changed.
    pub provider: Option<Arc<dyn Provider>>,
    /// Why the plugin as it is now did not load.
    pub error: Option<String>,
    /// A newer version is being read.
    pub is_loading: bool,
}

/// One version of one plugin.
pub trait Provider: Send + Sync {
    /// What it offers, and what it holds its tools to.
    fn description(&self) -> &Arc<Description>;

    /// Called again whenever the plugin's settings change. It must be quick and start nothing.
    fn runner(self: Arc<Self>, plugin: &Arc<PluginContext>) -> Box<dyn Runner>;
}

pub type Reply<T> = Result<T, Stop>;

/// Answers requests that the catalog has authorised, validated, approved and admitted.
///
/// A timeout, a cancellation or a revoked grant drops the future, which must stop the work. The
/// runner is dropped, and so shuts down, once it is replaced and its last request has ended.
#[async_trait]
pub trait Runner: Send + Sync {
    /// One permit, if this caller's requests cannot overlap.
    fn caller_queue(&self, _: &Caller) -> Option<Arc<Semaphore>> {
        None
    }

    /// Work that the next request needs and that its timeout should not count, such as a compile.
    fn prepare<'a>(&'a self, _: &'a CallContext) -> Option<BoxFuture<'a, Reply<()>>> {
        None
    }

    /// A client of `caller` has begun to follow this resource. It must not block.
    fn subscribe(&self, _: &Caller, _uri: &str) {}

    /// `name` is the plugin's own, and `arguments` have passed the tool's schema.
    async fn call_tool(&self, name: &str, arguments: &Json, call: CallContext)
    -> Reply<ToolResult>;

    async fn list_resources(&self, _cursor: Option<&str>, _: CallContext) -> Reply<Page> {
        Ok(Page::default())
    }

    async fn read_resource(&self, uri: &str, _: CallContext) -> Reply<Vec<ResourceContents>> {
        Err(Failure::NotFound(format!("Resource not found: {uri}")).into())
    }

    /// `arguments` is a JSON object of strings.
    async fn get_prompt(
        &self,
        name: &str,
        _arguments: &str,
        _: CallContext,
    ) -> Reply<PromptResult> {
        Err(Failure::NotFound(format!("Unknown prompt: {name}")).into())
    }

    async fn complete(&self, _: CompletionQuery, _: CallContext) -> Reply<Completion> {
        Ok(Completion::default())
    }
}
