//! Compiles and runs guests under limits. The only user of wasmtime.

pub mod compile;
mod contents;
mod engine;
mod imports;
mod instance;
mod kinds;
mod plugin;
mod rate;
mod round;
pub mod wit;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::policy::Incidents;
pub use contents::{Contents, Kind, Signature};
pub use engine::memory::Reservation;
pub use engine::program::Program;
pub use instance::runner::Runner;
pub use kinds::{CallTool, Complete, GetPrompt, Job, ListResources, ReadResource};
pub use round::{Client, Round, Stop, Usage};

use self::compile::cache::Cache;
use self::compile::{Binary, Cancel, Stage, Transient};
use self::engine::config::{Compiler, Layout, POOLS};
use self::engine::memory::Budget;
use self::engine::runtime::Runtime;
use self::engine::ticker::Ticker;
use crate::policy::ServerConfig;

/// Idle instance slots may hold this much before it is worth rebuilding the engine.
const IDLE_MEMORY_ALLOWANCE: usize = 8 << 20;

/// What all plugins of one process share.
pub struct Sandbox {
    config: ArcSwap<ServerConfig>,
    cache: Cache,
    budget: Arc<Budget>,
    layout: Layout,
    compiler: Compiler,
    /// One for each pool. They are given up after an idle spell, and made on demand.
    runtimes: Mutex<[Option<Arc<Runtime>>; POOLS.len()]>,
    ticker: Ticker,
}

impl Sandbox {
    pub fn new(cache_folder: &Path, config: &ServerConfig) -> anyhow::Result<Arc<Self>> {
        let with = |layout| Self::with(cache_folder, config, layout, Compiler::Optimising);
        with(Layout::Pooled).or_else(|error| {
            tracing::debug!("no room for an instance pool, so calls will be slower: {error:#}");
            with(Layout::Tight)
        })
    }

    fn with(
        cache_folder: &Path,
        config: &ServerConfig,
        layout: Layout,
        compiler: Compiler,
    ) -> anyhow::Result<Arc<Self>> {
        let budget = Arc::new(Budget::new(config.memory));
        let engine = engine::config::new(layout, compiler, POOLS[0], budget.total())?;
        let cache = Cache::open(cache_folder, &engine)
            .with_context(|| format!("cannot use the cache at {}", cache_folder.display()))?;
        Ok(Arc::new_cyclic(|sandbox| Self {
            config: ArcSwap::from_pointee(config.clone()),
            cache,
            budget,
            layout,
            compiler,
            runtimes: Mutex::new([Some(Arc::new(Runtime::new(engine))), None]),
            ticker: Ticker::new(sandbox.clone()),
        }))
    }

    pub fn reconfigure(&self, config: &ServerConfig) {
        self.budget.resize(config.memory);
        self.config.store(Arc::new(config.clone()));
    }

    /// The program with this digest, if the cache has what is needed of it.
    pub fn cached(self: &Arc<Self>, source: &Path, digest: &str, stage: Stage) -> Option<Program> {
        let contents = self.cache.contents(digest)?;
        let is_usable = contents.size <= self.config.load().plugin_size
            && (stage == Stage::Description || self.cache.has_code(digest));
        is_usable.then(|| Program::new(self, source, contents))
    }

    /// Reads a plugin's file, and makes what is needed unless the cache has it. This blocks.
    pub fn load(
        self: &Arc<Self>,
        source: &Path,
        stage: Stage,
        cancel: &Cancel,
    ) -> anyhow::Result<Program> {
        let most = self.config.load().plugin_size;
        let binary = Binary::read(source, most)?;
        if let Some(program) = self.cached(source, &binary.digest, stage) {
            return Ok(program);
        }
        compile::in_child(&binary, stage, self, cancel)?;
        self.cached(source, &binary.digest, stage).ok_or_else(|| {
            let lost = anyhow!("what was compiled cannot be read back from the cache");
            Transient::error(lost, "try again")
        })
    }

    /// The first runtime with room for an instance. Each instance holds a reference to its own.
    fn runtime(&self) -> anyhow::Result<Arc<Runtime>> {
        // No guest may run without the clock.
        self.ticker.spawn().context("cannot start a thread")?;
        let mut runtimes = self.runtimes.lock();
        let (slot, pool) = std::iter::zip(&mut *runtimes, POOLS)
            .find(|(slot, pool)| slot.as_ref().map_or(0, Arc::strong_count) <= pool.fills_at)
            .expect("the last pool never fills");
        if let Some(runtime) = slot {
            return Ok(runtime.clone());
        }
        let engine = engine::config::new(self.layout, self.compiler, pool, self.budget.total())?;
        Ok(slot.insert(Arc::new(Runtime::new(engine))).clone())
    }

    fn tick(&self) {
        for runtime in self.runtimes.lock().iter().flatten() {
            runtime.engine.increment_epoch();
        }
    }

    /// Gives back the memory that is kept warm. For a pool, only dropping its engine does that.
    fn rest(&self) {
        let unused = self.runtimes.lock().each_mut().map(|slot| {
            slot.take_if(|runtime| {
                Arc::strong_count(runtime) == 1 && runtime.may_keep_over(IDLE_MEMORY_ALLOWANCE)
            })
        });
        drop(unused);
        // The allocator gives freed memory back only when it is next used.
        mimalloc::collect(true);
    }
}
