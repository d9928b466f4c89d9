//! One version of a plugin's file: its description, and the way to its machine code.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::runtime::{Linked, Runtime};
use crate::model::Description;
use crate::providers::wasm::Sandbox;
use crate::providers::wasm::compile::{self, Binary, Cancel, Stage, Transient};

/// Its code may not be compiled yet. It is mapped on the first call.
pub struct Program {
    pub description: Arc<Description>,
    pub sandbox: Arc<Sandbox>,
    source: PathBuf,
    /// Open until there is code, so that a listed version runs even if another file takes its name.
    uncompiled: Mutex<Option<File>>,
    /// The code's file, which outlasts its entry in the cache.
    kept_code: Mutex<Option<File>>,
    /// Held by the one call that compiles. The others share its failure, which is left here.
    compiling: Arc<tokio::sync::Mutex<Option<(Instant, String)>>>,
    /// A second reading of the same file must not unlink the first when it is dropped.
    was_called: AtomicBool,
}

impl Program {
    pub fn new(sandbox: &Arc<Sandbox>, source: &Path, description: Description) -> Self {
        let has_code = sandbox.cache.has_code(&description.digest);
        Self {
            uncompiled: Mutex::new((!has_code).then(|| Binary::open(source).ok()).flatten()),
            description: Arc::new(description),
            sandbox: sandbox.clone(),
            source: source.to_owned(),
            kept_code: Mutex::default(),
            compiling: Arc::default(),
            was_called: AtomicBool::new(false),
        }
    }

    pub fn has_code(&self) -> bool {
        self.kept_code.lock().is_some() || self.sandbox.cache.has_code(&self.description.digest)
    }

    /// Lets this version run whatever happens to the cache and to its file. It costs an open file.
    pub fn keep_code(&self) {
        if let Ok(file) = self.sandbox.cache.open_code(&self.description.digest) {
            *self.kept_code.lock() = Some(file);
            *self.uncompiled.lock() = None;
        }
    }

    /// Puts its code into the cache. This blocks.
    pub fn compile(&self, cancel: &Cancel) -> anyhow::Result<()> {
        let config = self.sandbox.config.load_full();
        let binary = match &*self.uncompiled.lock() {
            Some(file) => Binary::read_from(file, config.plugin_size),
            None => Binary::read(&self.source, config.plugin_size),
        }?;
        ensure!(
            binary.digest == self.description.digest,
            "its file was replaced before this version could be compiled"
        );
        compile::in_child(&binary, Stage::Code, &self.sandbox, cancel)?;
        *self.uncompiled.lock() = None;
        Ok(())
    }

    /// Waits for the code if there is none yet. Dropping the future leaves the compile running.
    pub async fn link(self: &Arc<Self>) -> anyhow::Result<(Arc<Runtime>, Arc<Linked>)> {
        let (sandbox, digest) = (&self.sandbox, &self.description.digest);
        self.was_called.store(true, Relaxed);
        let runtime = sandbox.runtime().map_err(Transient::if_shortage)?;
        if let Some(linked) = runtime.linked(digest) {
            return Ok((runtime, linked));
        }
        let (component, _turn) = match self.cached_component(&runtime.engine) {
            Ok(component) => (component, None),
            // It is not compiled yet, or the cache was emptied, or the file in it is damaged.
            Err(_) => {
                let arrived = Instant::now();
                let mut turn = self.compiling.clone().lock_owned().await;
                if let Some(linked) = runtime.linked(digest) {
                    return Ok((runtime, linked));
                }
                if let Some((_, reason)) = turn.as_ref().filter(|(failed, _)| *failed > arrived) {
                    return Err(anyhow!("{reason}"));
                }
                let (program, engine) = (self.clone(), runtime.engine.clone());
                let (done, outcome) = tokio::sync::oneshot::channel();
                let work = move || {
                    let made = program.make_component(&engine);
                    let failure = made.as_ref().err();
                    *turn = failure.map(|error| (Instant::now(), format!("{error:#}")));
                    done.send((made, turn)).ok();
                };
                compile::spawn(work)?;
                let (made, turn) = outcome.await?;
                (made?, Some(turn))
            }
        };
        let linked = runtime.link(digest, &component)?;
        Ok((runtime, linked))
    }

    fn cached_component(&self, engine: &Engine) -> anyhow::Result<Component> {
        let cache = &self.sandbox.cache;
        let component = cache.component(engine, &self.description.digest)?;
        self.keep_code();
        Ok(component)
    }

    fn make_component(&self, engine: &Engine) -> anyhow::Result<Component> {
        // An earlier call may have compiled it, and been cancelled before it could link.
        if let Ok(component) = self.cached_component(engine) {
            return Ok(component);
        }
        let kept = self.kept_code.lock().as_ref().map(File::try_clone);
        if let Some(Ok(file)) = kept
            && let Ok(component) =
                crate::providers::wasm::compile::cache::component_from(engine, file)
        {
            return Ok(component);
        }
        self.compile(&Cancel::default())?;
        self.cached_component(engine)
            .map_err(Transient::if_shortage)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let runtime = self.sandbox.runtime.lock().clone();
        if let (Some(runtime), true) = (runtime, *self.was_called.get_mut()) {
            runtime.forget(&self.description.digest);
        }
    }
}
