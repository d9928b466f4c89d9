//! `toolcrib:plugin/host`: what a guest can ask of the host beyond WASI.

use wasmtime::component::{HasSelf, Linker, Resource};

use crate::policy::text::shorten;
use crate::providers::CallContext;
use crate::providers::wasm::instance::state::State;
use crate::providers::wasm::wit::host::{self, Change, GrantedPath, Level};
use crate::providers::wasm::wit::types::{self, Answer};

/// It stands for the store's call in progress, so it needs no entry in a table.
pub type Context = Resource<host::Context>;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    host::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl State {
    fn context(&self) -> Option<&CallContext> {
        self.call.as_ref().map(|call| &call.context)
    }
}

impl types::Host for State {}

impl host::Host for State {
    async fn granted_paths(&mut self) -> Vec<GrantedPath> {
        self.files.granted_paths().await
    }

    fn home_folder(&mut self) -> Option<String> {
        self.files.home_folder()
    }

    fn time_zone(&mut self) -> String {
        let zone = jiff::tz::TimeZone::system();
        zone.iana_name().unwrap_or("UTC").to_owned()
    }

    fn panicked(&mut self, message: String) {
        if let Some(call) = &mut self.call {
            call.panic = Some(shorten(message));
        }
    }
}

impl host::HostContext for State {
    fn answers(&mut self, _: Context) -> Vec<Answer> {
        let answers = self.context().into_iter().flat_map(|call| &call.answers);
        answers.cloned().map(Into::into).collect()
    }

    fn state(&mut self, _: Context) -> Option<String> {
        self.context()?.state.clone()
    }

    fn client_capabilities(&mut self, _: Context) -> String {
        (self.context()).map_or_else(|| "{}".into(), CallContext::client_capabilities)
    }

    fn log(&mut self, _: Context, level: Level, message: String) {
        if let Some(call) = self.context() {
            call.log(&self.plugin, level.into(), message);
        }
    }

    fn progress(&mut self, _: Context, done: f64, total: Option<f64>, message: Option<String>) {
        if let Some(call) = self.context() {
            call.progress(done, total, message);
        }
    }

    fn notify(&mut self, _: Context, change: Change) {
        if let Some(call) = self.context() {
            self.plugin.notify(&call.caller, change.into());
        }
    }

    fn drop(&mut self, _: Context) -> wasmtime::Result<()> {
        Ok(())
    }
}
