//! The child's side: compile one file, describe it and store both.

use std::io::{BufRead, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use bytesize::ByteSize;
use wasmtime::Engine;

use super::binary::Outline;
use super::functions::Functions;
use super::{Binary, Order, vet};
use crate::policy::{Caller, Limits, ServerConfig, Settings};
use crate::sandbox::cache::Cache;
use crate::sandbox::kinds::Describe;
use crate::sandbox::memory::reported_bytes;
use crate::sandbox::wit::Failure;
use crate::sandbox::{Contents, Program, Round, Runner, Sandbox, Stop, engine};

/// Reads one order from stdin and fills it. `fail` reports a reason and ends the process.
pub fn serve_order(cache_folder: &Path, fail: fn(&str) -> !) -> anyhow::Result<()> {
    let (order, binary) = read_order().context("`toolcrib compile` is for toolcrib's own use")?;
    // The server's calls come first.
    #[cfg(unix)]
    rustix::process::nice(5).ok();
    watch_over(&order, fail);

    let mut config = engine::code_settings(order.layout);
    let cache = Cache::open(cache_folder, &Engine::new(&config)?)?;
    let _claim = cache
        .claim(&order.digest)
        .context("cannot write to the cache")?;
    let server = ServerConfig {
        memory: Some(order.memory),
        ..ServerConfig::default()
    };
    let sandbox = Sandbox::with_layout(cache_folder, &server, order.layout)?;
    let runtime = sandbox.runtime()?;
    // Another server may have done the work while we waited.
    if cache.contents(&order.digest).is_some()
        && cache.component(&runtime.engine, &order.digest).is_ok()
    {
        return Ok(());
    }

    let component = binary.component()?;
    let outline = Outline::of(&component)?;
    let functions = Functions::for_code(&cache, outline.largest_code_section).map(Arc::new);
    if let Some(functions) = &functions {
        config.enable_incremental_compilation(functions.clone())?;
    }
    let code = Engine::new(&config)?
        .precompile_component(&component)
        .map_err(|error| anyhow::Error::from(error).context("it does not compile"))?;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            functions
                .iter()
                .for_each(|functions| functions.save(&cache))
        });
        cache
            .write(&order.digest, "code", &code)
            .context("cannot write to the cache")?;
        let loaded = cache.component(&runtime.engine, &order.digest);
        let linked = runtime.link(
            &order.digest,
            &loaded.context("it does not fit an instance")?,
        )?;
        let blank = Contents::blank(&binary, linked.exports.kind(), outline.imports.clone());
        let program = Program {
            contents: Arc::new(blank),
            source: "".into(),
            restoring: Arc::default(),
            was_called: false.into(),
            sandbox,
        };
        let contents = describe(program, outline.package_docs)?;
        let text = serde_json::to_vec(&contents)?;
        cache
            .write(&order.digest, "json", &text)
            .context("cannot write to the cache")
    })?;
    cache.trim(order.cache_size).ok();
    // The server is waiting, and freeing all this would take 50 ms for an interpreter.
    std::process::exit(0)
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
fn watch_over(order: &Order, fail: fn(&str) -> !) {
    std::thread::spawn(move || {
        std::io::stdin().read_exact(&mut [0]).ok();
        fail("the compile was cancelled")
    });
    let (timeout, memory, started) = (order.timeout, order.memory, Instant::now());
    let over = move |what: String, key: &str| {
        fail(&format!(
            "compiling it took {what}\nhint: raise `{key}` under [server] in the config"
        ))
    };
    std::thread::spawn(move || {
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
    });
}

/// Asks the guest what it offers, with no grants.
fn describe(program: Program, package_docs: Option<&[u8]>) -> anyhow::Result<Contents> {
    // The answer is cached for every config, so these are fixed, and leave room for a large heap.
    let limits = Limits {
        memory: 1 << 30,
        timeout: Duration::from_secs(20),
        fuel: 20_000_000_000,
        ..Limits::default()
    };
    let blank = program.contents.clone();
    let settings = Arc::new(Settings {
        limits,
        ..Settings::default()
    });
    let runner = Runner::new(Arc::new(program), settings, |_, _| {});
    let round = Round {
        caller: Arc::new(Caller::local()),
        read_only: true,
        traceparent: None,
        answers: Vec::new(),
        state: None,
        client: None,
        usage: Arc::default(),
    };
    let job = Describe {
        package_docs: package_docs.map(<[u8]>::to_vec),
    };
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let described = executor
        .block_on(runner.run(job, round))
        .map_err(|stop| match stop {
            Stop::Trap(what) => anyhow!("while describing itself, it {what}"),
            Stop::Limit(limit) => {
                anyhow!(
                    "while describing itself, it went over the {} limit",
                    format!("{limit:?}").to_lowercase()
                )
            }
            Stop::Failure(Failure::Failed(reason)) => anyhow!(reason),
            other => anyhow!("it did not describe itself: {other:?}"),
        })?;
    vet::contents(&blank, described)
}
