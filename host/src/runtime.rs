//! Where background work runs: on the embedding program's runtime, or on threads of our own.

use std::io;
use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

/// Starts its threads at first use, unless it was given a runtime.
pub struct LazyRuntime {
    handle: OnceLock<Handle>,
    own: Mutex<Option<Runtime>>,
    builder: fn() -> Builder,
}

impl LazyRuntime {
    pub fn new(given: Option<Handle>, builder: fn() -> Builder) -> Self {
        Self {
            handle: given.map(OnceLock::from).unwrap_or_default(),
            own: Mutex::default(),
            builder,
        }
    }

    pub fn handle(&self) -> io::Result<&Handle> {
        if let Some(handle) = self.handle.get() {
            return Ok(handle);
        }
        let mut own = self.own.lock();
        let runtime = match &mut *own {
            Some(runtime) => runtime,
            none => none.insert((self.builder)().enable_all().build()?),
        };
        Ok(self.handle.get_or_init(|| runtime.handle().clone()))
    }
}

impl Drop for LazyRuntime {
    fn drop(&mut self) {
        // The last owner may be one of its own tasks, which cannot wait for itself.
        if let Some(runtime) = self.own.get_mut().take() {
            runtime.shutdown_background();
        }
    }
}
