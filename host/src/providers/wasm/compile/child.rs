//! The child's side: compile one file, describe it and store the results.

use std::io::{self, BufRead, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use bytesize::ByteSize;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::binary::Outline;
use super::cache::{Cache, Claim};
use super::functions::Functions;
use super::{Binary, Order, Stage, Transient};
use crate::egress::Egress;
use crate::model::{Description, Failure};
use crate::policy::{Caller, Limit, Limits, ServerConfig, Settings};
use crate::providers::memory::{Budget, reported_bytes};
use crate::providers::wasm::Sandbox;
use crate::providers::wasm::engine::config::{self, Compiler};
use crate::providers::wasm::engine::program::Program;
use crate::providers::wasm::instance::runner::WasmRunner;
use crate::providers::wasm::kinds::Describe;
use crate::providers::{CallContext, Environment, PluginContext, Stop};

/// Reports an outcome and ends the process.
type End = fn(anyhow::Result<()>) -> !;

/// Reads one order from stdin and fills it.
pub fn serve_order(cache_folder: &Path, end: End) -> ! {
    end(fill(cache_folder, end).map_err(Transient::if_shortage))
}

fn fill(cache_folder: &Path, end: End) -> anyhow::Result<()> {
    let (order, binary) = read_order().context("`toolcrib compile` is for toolcrib's own use")?;
    // The server's calls come first. A description is brief, and the first list waits for it.
    #[cfg(unix)]
    if order.stage == Stage::Code {
        rustix::process::nice(5).ok();
    }
    watch_over(&order, end)?;

    let engine = Engine::new(&config::code_settings(order.layout))?;
    let cache = Cache::open(cache_folder, &engine).map_err(unwritable(cache_folder))?;
    let component = binary.component()?;
    let work = Work {
        order: &order,
        binary: &binary,
        outline: Outline::of(&component)?,
        component: &component,
        cache: &cache,
    };
    match order.stage {
        Stage::Description => work.describe_quickly()?,
        Stage::Code => work.compile()?,
    }
    cache.trim(order.cache_size).ok();
    Ok(())
}

fn unwritable(cache: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| {
        let doing = format!("cannot write to the cache at {}", cache.display());
        let error = anyhow::Error::from(error).context(doing);
        Transient::error(error, "make it a folder that you can write")
    }
}

struct Work<'a> {
    order: &'a Order,
    binary: &'a Binary,
    component: &'a [u8],
    outline: Outline<'a>,
    cache: &'a Cache,
}

impl Work<'_> {
    fn describe_quickly(&self) -> anyhow::Result<()> {
        let _claim = self.claim(Stage::Description)?;
        // Another server may have done the work while we waited.
        if self.cache.description(&self.order.digest).is_some() {
            return Ok(());
        }
        let attempt = || {
            let sandbox = self.sandbox(Compiler::Quick)?;
            let component = Component::from_binary(&sandbox.runtime()?.engine, self.component)?;
            self.describe(&sandbox, &component)
        };
        match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(Ok(description)) => self.store(&description),
            // The quick compiler may be what fell short, so only the other can refuse a file.
            _ => self.compile(),
        }
    }

    fn compile(&self) -> anyhow::Result<()> {
        let (cache, digest) = (self.cache, &self.order.digest);
        let _claim = self.claim(Stage::Code)?;
        let sandbox = self.sandbox(Compiler::Optimising)?;
        let runtime = sandbox.runtime()?;
        let component = match cache.component(&runtime.engine, digest) {
            Ok(component) => component,
            Err(_) => {
                self.write_code()?;
                let loaded = cache.component(&runtime.engine, digest);
                loaded.context("it does not fit an instance")?
            }
        };
        if cache.description(digest).is_none() {
            self.store(&self.describe(&sandbox, &component)?)?;
        }
        Ok(())
    }

    fn write_code(&self) -> anyhow::Result<()> {
        let mut config = config::code_settings(self.order.layout);
        let functions = Functions::for_code(self.cache, self.outline.largest_code_section);
        let functions = functions.map(Arc::new);
        if let Some(functions) = &functions {
            config.enable_incremental_compilation(functions.clone())?;
        }
        let engine = Engine::new(&config)?;
        let code = engine
            .precompile_component(self.component)
            .map_err(|error| anyhow::Error::from(error).context("it does not compile"))?;
        let written = std::thread::scope(|scope| {
            if let Some(functions) = &functions {
                scope.spawn(|| functions.save(self.cache));
            }
            self.cache.write(&self.order.digest, "code", &code)
        });
        // The server is waiting, and freeing all this would take 50 ms for an interpreter.
        std::mem::forget((engine, functions));
        written.map_err(unwritable(self.cache.path()))
    }

    fn describe(
        &self,
        sandbox: &Arc<Sandbox>,
        component: &Component,
    ) -> anyhow::Result<Description> {
        let runtime = sandbox.runtime()?;
        runtime.link(&self.order.digest, component)?;
        let file = || Description {
            digest: self.order.digest.clone(),
            size: self.binary.bytes.len() as u64,
            imports: self.outline.imports.clone(),
            ..Description::default()
        };
        let job = Describe {
            file: file(),
            package_docs: self.outline.package_docs.map(<[u8]>::to_vec),
        };
        describe(Program::new(sandbox, Path::new(""), file()), job)?.checked()
    }

    fn sandbox(&self, compiler: Compiler) -> anyhow::Result<Arc<Sandbox>> {
        let (cache, server) = (self.cache.path(), &ServerConfig::default());
        let budget = &Arc::new(Budget::new(Some(self.order.memory)));
        // It compiles nothing that would need a helper.
        let environment = &Environment::default();
        let (egress, layout) = (&Egress::new(None), self.order.layout);
        Sandbox::with(cache, server, environment, budget, egress, layout, compiler)
    }

    fn claim(&self, entry: Stage) -> anyhow::Result<Claim> {
        let claim = self.cache.claim(entry, &self.order.digest);
        claim.map_err(unwritable(self.cache.path()))
    }

    fn store(&self, description: &Description) -> anyhow::Result<()> {
        let written = self.cache.write_description(description);
        written.map_err(unwritable(self.cache.path()))
    }
}

fn read_order() -> anyhow::Result<(Order, Binary)> {
    let mut input = std::io::stdin().lock();
    let mut line = String::new();
    input.read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    let mut bytes = vec![0; order.size];
    input.read_exact(&mut bytes)?;
    let digest = order.digest.clone();
    Ok((order, Binary { bytes, digest }))
}

/// Ends the process when it takes too long, grows too large or is no longer wanted.
fn watch_over(order: &Order, end: End) -> anyhow::Result<()> {
    super::spawn(move || {
        std::io::stdin().read_exact(&mut [0]).ok();
        end(Err(anyhow!("the compile was cancelled")))
    })?;
    let (timeout, memory, started) = (order.timeout, order.memory, Instant::now());
    let over = move |what: String, key: &str| {
        end(Err(anyhow!(
            "compiling it took {what}\nhint: raise `{key}` under [server] in the config"
        )))
    };
    super::spawn(move || {
        loop {
            if started.elapsed() > timeout {
                over(format!("longer than {timeout:?}"), "compile_timeout");
            }
            if reported_bytes("/proc/self/status", "VmRSS:").is_some_and(|bytes| bytes > memory) {
                over(
                    format!("more than {} of memory", ByteSize(memory)),
                    "compile_memory",
                );
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    })
}

/// Asks the guest what it offers, with no grants.
fn describe(program: Program, job: Describe) -> anyhow::Result<Description> {
    // The answer is cached for every config, so these are fixed, and leave room for a large heap.
    const TIMEOUT: Duration = Duration::from_secs(20);
    let limits = Limits {
        memory: 1 << 30,
        fuel: 20_000_000_000,
        ..Limits::default()
    };
    let settings = Arc::new(Settings {
        limits,
        ..Settings::default()
    });
    let plugin = PluginContext::new(settings, &program.sandbox.budget, |_, _| {});
    let runner = WasmRunner::new(Arc::new(program), &plugin);
    let call = CallContext::read_only(Arc::new(Caller::local()));
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let timed = async { tokio::time::timeout(TIMEOUT, runner.run(job, call)).await };
    let described = executor
        .block_on(timed)
        .unwrap_or(Err(Stop::Limit(Limit::Timeout)));
    described.map_err(|stop| match stop {
        Stop::Trap(what) => anyhow!("while describing itself, it {what}"),
        Stop::Limit(limit) => {
            let limit = format!("{limit:?}").to_lowercase();
            anyhow!("while describing itself, it went over the {limit} limit")
        }
        Stop::Failure(Failure::Failed(reason)) => anyhow!(reason),
        other => anyhow!("it did not describe itself: {other:?}"),
    })
}
