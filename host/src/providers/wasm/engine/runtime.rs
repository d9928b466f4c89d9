//! An engine, and the programs that are linked against it.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wasmtime::Engine;
use wasmtime::component::{Component, InstancePre, Linker};

use crate::providers::wasm::imports::{config_store, files, host, sockets};
use crate::providers::wasm::instance::state::State;
use crate::providers::wasm::kinds::Exports;

pub struct Runtime {
    pub engine: Engine,
    linker: OnceLock<Linker<State>>,
    by_digest: Mutex<HashMap<String, Arc<Linked>>>,
    /// Wasmtime stops counting the warm pages of a dropped program, but keeps them.
    has_uncounted_memory: AtomicBool,
}

/// A program that is ready to instantiate.
pub struct Linked {
    pub pre: InstancePre<State>,
    pub exports: Exports,
}

impl Runtime {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            linker: OnceLock::new(),
            by_digest: Mutex::default(),
            has_uncounted_memory: AtomicBool::new(false),
        }
    }

    fn linker(&self) -> wasmtime::Result<&Linker<State>> {
        if let Some(linker) = self.linker.get() {
            return Ok(linker);
        }
        let mut linker = Linker::new(&self.engine);
        linker.allow_shadowing(true);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        files::link(&mut linker)?;
        sockets::link(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        config_store::link(&mut linker)?;
        host::link(&mut linker)?;
        Ok(self.linker.get_or_init(|| linker))
    }

    pub fn linked(&self, digest: &str) -> Option<Arc<Linked>> {
        self.by_digest.lock().get(digest).cloned()
    }

    pub fn link(&self, digest: &str, component: &Component) -> anyhow::Result<Arc<Linked>> {
        let pre = self.linker()?.instantiate_pre(component).map_err(|error| {
            anyhow::Error::from(error).context("it needs an import that toolcrib does not offer")
        })?;
        let linked = Arc::new(Linked {
            exports: Exports::find(&pre)?,
            pre,
        });
        Ok(self
            .by_digest
            .lock()
            .entry(digest.to_owned())
            .or_insert(linked)
            .clone())
    }

    pub fn forget(&self, digest: &str) {
        let forgotten = self.by_digest.lock().remove(digest);
        self.has_uncounted_memory
            .fetch_or(forgotten.is_some(), Relaxed);
    }

    /// Whether the pool may keep more than `bytes` resident for instances to come.
    pub fn may_keep_over(&self, bytes: usize) -> bool {
        self.engine.pooling_allocator_metrics().is_some_and(|pool| {
            let counted = pool.unused_memory_bytes_resident() + pool.unused_table_bytes_resident();
            counted > bytes || self.has_uncounted_memory.load(Relaxed)
        })
    }
}
