//! WebAssembly plugins: compiles `.wasm` files and runs them under limits. The only user of wasmtime.

pub mod compile;
mod engine;
mod folder;
mod imports;
mod instance;
mod kinds;
mod wit;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub use folder::Folder;

use self::compile::cache::Cache;
use self::compile::{Binary, Cancel, Stage, Transient};
use self::engine::config::{self, Compiler, Layout};
use self::engine::program::Program;
use self::engine::runtime::Runtime;
use self::engine::ticker::Ticker;
use self::instance::lanes::Workers;
use super::memory::Budget;
use super::{Environment, Host};
use crate::egress::Egress;
use crate::model::Description;
use crate::policy::ServerConfig;

/// Idle instance slots may hold this much before it is worth rebuilding the engine.
const IDLE_MEMORY_ALLOWANCE: usize = 8 << 20;

/// Describes a file that need not be in the plugins folder. It gets no grants. This blocks.
pub fn describe_file(
    host: &Host,
    config: &ServerConfig,
    file: &Path,
    stage: Stage,
) -> anyhow::Result<Arc<Description>> {
    let program = Sandbox::new(host, config)?.load(file, stage, &Cancel::default())?;
    Ok(program.description.clone())
}

/// What all wasm plugins of one catalog share.
pub struct Sandbox {
    config: ArcSwap<ServerConfig>,
    helper: PathBuf,
    cache: Cache,
    budget: Arc<Budget>,
    egress: Arc<Egress>,
    layout: Layout,
    compiler: Compiler,
    /// It is given up after an idle spell, and made again on demand.
    runtime: Mutex<Option<Arc<Runtime>>>,
    ticker: Ticker,
    workers: Workers,
}

impl Sandbox {
    fn new(host: &Host, config: &ServerConfig) -> anyhow::Result<Arc<Self>> {
        let cache = host.home.private_folder("cache");
        let cache =
            cache.with_context(|| format!("cannot write to {}", host.home.root.display()))?;
        let (given, budget, egress) = (&host.environment, &host.memory, &host.egress);
        let compiler = Compiler::Optimising;
        let with = |layout| Self::with(&cache, config, given, budget, egress, layout, compiler);
        with(Layout::Pooled).or_else(|error| {
            tracing::debug!("no room for an instance pool, so calls will be slower: {error:#}");
            with(Layout::Tight)
        })
    }

    fn with(
        cache_folder: &Path,
        config: &ServerConfig,
        environment: &Environment,
        budget: &Arc<Budget>,
        egress: &Arc<Egress>,
        layout: Layout,
        compiler: Compiler,
    ) -> anyhow::Result<Arc<Self>> {
        let engine = config::new_engine(layout, compiler, budget.total())?;
        let cache = Cache::open(cache_folder, &engine)
            .with_context(|| format!("cannot use the cache at {}", cache_folder.display()))?;
        Ok(Arc::new_cyclic(|sandbox| Self {
            config: ArcSwap::from_pointee(config.clone()),
            helper: environment.helper.clone(),
            cache,
            budget: budget.clone(),
            egress: egress.clone(),
            layout,
            compiler,
            runtime: Mutex::new(Some(Arc::new(Runtime::new(engine)))),
            ticker: Ticker::new(sandbox.clone()),
            workers: Workers::new(environment.runtime.as_ref()),
        }))
    }

    /// The program with this digest, if the cache has what is needed of it.
    fn cached(self: &Arc<Self>, source: &Path, digest: &str, stage: Stage) -> Option<Program> {
        let description = self.cache.description(digest)?;
        let is_usable = description.size <= self.config.load().plugin_size
            && (stage == Stage::Description || self.cache.has_code(digest));
        is_usable.then(|| Program::new(self, source, description))
    }

    /// Reads a plugin's file, and makes what is needed unless the cache has it. This blocks.
    fn load(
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

    fn runtime(&self) -> anyhow::Result<Arc<Runtime>> {
        // No guest may run without the clock.
        self.ticker.spawn().context("cannot start a thread")?;
        let mut slot = self.runtime.lock();
        if let Some(runtime) = &*slot {
            return Ok(runtime.clone());
        }
        let engine = config::new_engine(self.layout, self.compiler, self.budget.total())?;
        Ok(slot.insert(Arc::new(Runtime::new(engine))).clone())
    }

    fn tick(&self) {
        if let Some(runtime) = &*self.runtime.lock() {
            runtime.engine.increment_epoch();
        }
    }

    /// Gives back the memory that is kept warm. For a pool, only dropping its engine does that.
    fn release_memory(&self) {
        let unused = self.runtime.lock().take_if(|runtime| {
            Arc::strong_count(runtime) == 1 && runtime.may_keep_over(IDLE_MEMORY_ALLOWANCE)
        });
        drop(unused);
        // The allocator gives freed memory back only when it is next used.
        mimalloc::collect(true);
    }
}
