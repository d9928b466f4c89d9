//! The floor for a fresh instance per call: wasmtime alone, at its fastest settings, with no
//! protocol, fuel, limits or validation.

use anyhow::{Result, ensure};
use hyper::{Request, Response};
use wasmtime::component::{Component, HasSelf, Linker, Resource, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use toolcrib::plugin::{host, types};

wasmtime::component::bindgen!({ path: "../wit", world: "tools-plugin" });

pub struct Plugin(ToolsPluginPre<State>);

impl Plugin {
    pub fn compile(wasm: &[u8]) -> Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        pool.table_elements(1 << 20)
            .max_core_instance_size(16 << 20);
        pool.max_component_instance_size(64 << 20)
            .total_tables(64)
            .total_memories(64);
        if PoolingAllocationConfig::is_pagemap_scan_available() {
            pool.pagemap_scan(Enabled::Yes);
            pool.linear_memory_keep_resident(64 << 20)
                .table_keep_resident(1 << 20);
        }
        let engine = Engine::new(Config::new().allocation_strategy(pool))?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker)?;
        ToolsPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        let linked = linker.instantiate_pre(&Component::new(&engine, wasm)?)?;
        Ok(Self(ToolsPluginPre::new(linked)?))
    }

    pub fn call(&self, tool: &str, arguments: &str, expected: &str) -> Result<()> {
        let mut store = Store::new(self.0.engine(), State::default());
        let instance = self.0.instantiate(&mut store)?;
        let tools = instance.toolcrib_plugin_tools();
        let result = tools.call_call(&mut store, Resource::new_own(0), tool, &arguments.into())?;
        let first = result
            .as_ref()
            .ok()
            .and_then(|result| result.content.first());
        let is_right = matches!(first, Some(types::Content::Text(block)) if block.text == expected);
        ensure!(is_right, "a wrong result: {result:?}");
        Ok(())
    }
}

#[derive(Default)]
struct State {
    table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: NoNetwork,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.hooks,
            table: &mut self.table,
            ctx: &mut self.http,
        }
    }
}

#[derive(Default)]
struct NoNetwork;

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for NoNetwork {
    fn send_request(
        &mut self,
        _: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}

impl types::Host for State {}

impl host::Host for State {
    fn granted_paths(&mut self) -> Vec<host::GrantedPath> {
        Vec::new()
    }

    fn home_folder(&mut self) -> Option<String> {
        None
    }

    fn time_zone(&mut self) -> String {
        "UTC".into()
    }

    fn panicked(&mut self, _: String) {}
}

type Context = Resource<host::Context>;

impl host::HostContext for State {
    fn answers(&mut self, _: Context) -> Vec<types::Answer> {
        Vec::new()
    }

    fn state(&mut self, _: Context) -> Option<String> {
        None
    }

    fn client_capabilities(&mut self, _: Context) -> String {
        "{}".into()
    }

    fn log(&mut self, _: Context, _: host::Level, _: String) {}

    fn progress(&mut self, _: Context, _: f64, _: Option<f64>, _: Option<String>) {}

    fn notify(&mut self, _: Context, _: host::Change) {}

    fn drop(&mut self, _: Context) -> wasmtime::Result<()> {
        Ok(())
    }
}
