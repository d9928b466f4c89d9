//! Compiles and runs guests under limits. The only user of wasmtime.

mod cache;
pub mod compile;
mod config_store;
mod contents;
mod engine;
pub mod files;
mod guest;
mod host;
mod incidents;
mod kept;
mod kinds;
mod lanes;
mod memory;
pub mod net;
mod plugin;
mod prints;
mod rate;
mod round;
mod runner;
mod runtime;
mod standby;
pub mod state;
mod ticker;
pub mod wit;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub use contents::{Contents, Kind, Signature};
pub use incidents::Incidents;
pub use kinds::{CallTool, Complete, GetPrompt, Job, ListResources, ReadResource};
pub use round::{Client, Round, Stop, Usage};
pub use runner::Runner;

use self::cache::Cache;
use self::engine::{Layout, POOLS};
use self::memory::Budget;
use self::runtime::Runtime;
use self::ticker::Ticker;
use crate::policy::ServerConfig;

/// Idle instance slots may hold this much before it is worth rebuilding the engine.
const IDLE_MEMORY_ALLOWANCE: usize = 8 << 20;

/// What all plugins of one process share.
pub struct Sandbox {
    config: ArcSwap<ServerConfig>,
    cache: Cache,
    budget: Arc<Budget>,
    layout: Layout,
    /// One for each pool. They are given up after an idle spell, and made on demand.
    runtimes: Mutex<[Option<Arc<Runtime>>; POOLS.len()]>,
    ticker: Ticker,
}

/// A plugin's file whose compiled code is in the cache. The code is mapped on the first call.
pub struct Program {
    pub contents: Arc<Contents>,
    source: PathBuf,
    sandbox: Arc<Sandbox>,
    /// Held while its entry in the cache is made again, so that only one call does that.
    restoring: Arc<tokio::sync::Mutex<()>>,
    /// A second reading of the same file must not unlink the first when it is dropped.
    was_called: AtomicBool,
}

impl Sandbox {
    pub fn new(cache_folder: &Path, config: &ServerConfig) -> anyhow::Result<Arc<Self>> {
        Self::with_layout(cache_folder, config, Layout::Pooled).or_else(|error| {
            tracing::debug!("no room for an instance pool, so calls will be slower: {error:#}");
            Self::with_layout(cache_folder, config, Layout::Tight)
        })
    }

    fn with_layout(
        cache_folder: &Path,
        config: &ServerConfig,
        layout: Layout,
    ) -> anyhow::Result<Arc<Self>> {
        let budget = Arc::new(Budget::new(config.memory));
        let engine = engine::with_layout(layout, POOLS[0], budget.total())?;
        let cache = Cache::open(cache_folder, &engine)
            .with_context(|| format!("cannot use the cache at {}", cache_folder.display()))?;
        Ok(Arc::new_cyclic(|sandbox| Self {
            config: ArcSwap::from_pointee(config.clone()),
            cache,
            budget,
            layout,
            runtimes: Mutex::new([Some(Arc::new(Runtime::new(engine))), None]),
            ticker: Ticker::new(sandbox.clone()),
        }))
    }

    pub fn reconfigure(&self, config: &ServerConfig) {
        self.budget.resize(config.memory);
        self.config.store(Arc::new(config.clone()));
    }

    /// The program with this digest, if it has been compiled before.
    pub fn cached(self: &Arc<Self>, source: &Path, digest: &str) -> Option<Program> {
        let contents = self.cache.contents(digest)?;
        (contents.size <= self.config.load().plugin_size).then(|| Program {
            contents: Arc::new(contents),
            source: source.to_owned(),
            sandbox: self.clone(),
            restoring: Arc::default(),
            was_called: AtomicBool::new(false),
        })
    }

    /// Reads a plugin's file and compiles it unless the cache has it. This blocks.
    pub fn load(
        self: &Arc<Self>,
        source: &Path,
        cancel: &compile::Cancel,
    ) -> anyhow::Result<Program> {
        let config = self.config.load_full();
        let binary = compile::Binary::read(source, config.plugin_size)?;
        if let Some(program) = self.cached(source, &binary.digest) {
            return Ok(program);
        }
        compile::in_child(&binary, self.cache.path(), self.layout, &config, cancel)?;
        self.cached(source, &binary.digest)
            .context("its compiled code went missing from the cache")
    }

    /// The first runtime with room for an instance. Each instance holds a reference to its own.
    fn runtime(&self) -> anyhow::Result<Arc<Runtime>> {
        let mut runtimes = self.runtimes.lock();
        let (slot, pool) = std::iter::zip(&mut *runtimes, POOLS)
            .find(|(slot, pool)| slot.as_ref().map_or(0, Arc::strong_count) <= pool.fills_at)
            .expect("the last pool never fills");
        if let Some(runtime) = slot {
            return Ok(runtime.clone());
        }
        let engine = engine::with_layout(self.layout, pool, self.budget.total())?;
        Ok(slot.insert(Arc::new(Runtime::new(engine))).clone())
    }

    fn tick(&self) {
        for runtime in self.runtimes.lock().iter().flatten() {
            runtime.engine.increment_epoch();
        }
    }

    /// Gives back the memory that the pools keep warm. Only dropping an engine does that.
    fn rest(&self) {
        let unused = self.runtimes.lock().each_mut().map(|slot| {
            slot.take_if(|runtime| {
                Arc::strong_count(runtime) == 1 && runtime.may_keep_over(IDLE_MEMORY_ALLOWANCE)
            })
        });
        drop(unused);
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if *self.was_called.get_mut() {
            let runtimes = self.sandbox.runtimes.lock().clone();
            for runtime in runtimes.iter().flatten() {
                runtime.forget(&self.contents.digest);
            }
        }
    }
}
