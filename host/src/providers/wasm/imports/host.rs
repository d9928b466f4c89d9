//! `toolcrib:plugin/host`: what a guest can ask of the host beyond WASI.

use wasmtime::component::{HasSelf, Linker, Resource};

use crate::providers::wasm::Round;
use crate::providers::wasm::instance::prints::shorten;
use crate::providers::wasm::instance::state::State;
use crate::providers::wasm::rate::Rate;
use crate::providers::wasm::wit::generated::toolcrib::plugin::{host, types};
use crate::providers::wasm::wit::{Answer, Change, GrantedPath, Level};

/// It stands for the store's call in progress, so it needs no entry in a table.
pub type Context = Resource<host::Context>;

const PROGRESS_PER_SECOND: u32 = 20;
const PROGRESS_BURST: u32 = 100;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    host::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl State {
    fn round(&self) -> Option<&Round> {
        self.call.as_ref().map(|call| &call.round)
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
        self.round()
            .map(|round| round.answers.clone())
            .unwrap_or_default()
    }

    fn state(&mut self, _: Context) -> Option<String> {
        self.round()?.state.clone()
    }

    fn client_capabilities(&mut self, _: Context) -> String {
        let client = self.round().and_then(|round| round.client.as_ref());
        client.map_or_else(|| "{}".into(), |client| client.capabilities())
    }

    fn log(&mut self, _: Context, level: Level, message: String) {
        let message = shorten(message);
        if self.plugin.log(&message)
            && let Some(client) = self.round().and_then(|round| round.client.as_ref())
        {
            client.log(&self.plugin.settings.name, level, message);
        }
    }

    fn progress(&mut self, _: Context, done: f64, total: Option<f64>, message: Option<String>) {
        if let Some(call) = &mut self.call
            && let Some(client) = &call.round.client
            && done.is_finite()
            && call
                .progress
                .get_or_insert_with(|| Rate::new(PROGRESS_PER_SECOND, PROGRESS_BURST))
                .allows()
        {
            client.progress(
                done,
                total.filter(|total| total.is_finite()),
                message.map(shorten),
            );
        }
    }

    fn notify(&mut self, _: Context, change: Change) {
        if let Some(round) = self.round() {
            self.plugin.notify(&round.caller, change);
        }
    }

    fn drop(&mut self, _: Context) -> wasmtime::Result<()> {
        Ok(())
    }
}
