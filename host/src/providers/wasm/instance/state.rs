//! What a store holds.

use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};

use super::meter::Meter;
use super::prints::{Prints, Stream};
use crate::egress::Egress;
use crate::policy::{Caller, Incidents, Settings};
use crate::providers::wasm::imports::files::Files;
use crate::providers::wasm::imports::net::Net;
use crate::providers::{CallContext, PluginContext};

/// One request cannot be interrupted, and this much takes about a millisecond.
const MOST_RANDOM_BYTES: u64 = 4 << 20;

pub struct State {
    pub table: ResourceTable,
    pub files: Files,
    pub net: Net,
    pub plugin: Arc<PluginContext>,
    /// The plugin's, with this caller's secrets.
    pub settings: Arc<Settings>,
    pub meter: Meter,
    pub incidents: Incidents,
    pub call: Option<ActiveCall>,
    /// Made on first use: it costs as much as a quarter of a small call.
    wasi: Option<Box<Wasi>>,
}

pub struct ActiveCall {
    pub context: CallContext,
    pub panic: Option<String>,
}

struct Wasi {
    context: WasiCtx,
    prints: Prints,
}

impl State {
    pub fn new(egress: &Arc<Egress>, plugin: &Arc<PluginContext>, caller: &Arc<Caller>) -> Self {
        let (limits, incidents) = (&plugin.settings.limits, Incidents::default());
        let settings = plugin.settings.for_caller(caller);
        let mut table = ResourceTable::new();
        // Each handle can hold buffers that no other limit counts.
        table.set_max_capacity(
            1024 + 4 * limits.open_files as usize + 8 * limits.parallel_requests as usize,
        );
        Self {
            table,
            files: Files::new(plugin, caller, &incidents),
            net: Net::new(egress, plugin, &settings, &incidents),
            plugin: plugin.clone(),
            settings,
            meter: Meter::new(&plugin.account, limits.memory, &incidents),
            incidents,
            call: None,
            wasi: None,
        }
    }

    /// Gives the guest arguments and input, and collects its stdout as its result.
    pub fn become_command(&mut self, arguments: &[&str], stdin: String) -> Prints {
        let mut builder = WasiCtx::builder();
        builder
            .args(arguments)
            .stdin(wasmtime_wasi::p2::pipe::MemoryInputPipe::new(stdin));
        let prints = Prints::collecting(&self.plugin, &self.incidents);
        self.wasi = Some(Wasi::new(&mut builder, &self.settings, prints.clone()));
        prints
    }

    pub fn prints(&self) -> Option<&Prints> {
        self.wasi.as_ref().map(|wasi| &wasi.prints)
    }
}

impl Wasi {
    fn new(builder: &mut WasiCtxBuilder, settings: &Settings, prints: Prints) -> Box<Self> {
        let context = builder
            .envs(&settings.grants.env)
            .stdout(prints.stream(Stream::Out))
            .stderr(prints.stream(Stream::Err))
            .max_random_size(MOST_RANDOM_BYTES)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        Box::new(Self { context, prints })
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            Wasi::new(
                &mut WasiCtx::builder(),
                &self.settings,
                Prints::logging(&self.plugin),
            )
        });
        WasiCtxView {
            ctx: &mut wasi.context,
            table: &mut self.table,
        }
    }
}
