//! Outgoing `wasi:http` under toolcrib's rules.

mod client;
mod credentials;
mod exchange;
mod request;
mod scrub;

use std::sync::Arc;

use wasmtime::component::Linker;
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use self::exchange::Link;
use crate::policy::Incidents;
use crate::policy::{Limit, Settings};
use crate::providers::PluginContext;
use crate::providers::wasm::instance::state::State;

/// Each handle that a guest holds can pin this much host memory: one set of header fields, or
/// the chunks of a body that is not yet sent.
const LARGEST_FIELDS: usize = 32 << 10;
const LARGEST_CHUNK: usize = 16 << 10;

/// Runs after the rest of WASI is linked, with shadowing allowed.
pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.net.gate,
            ctx: &mut self.net.context,
            table: &mut self.table,
        }
    }
}

/// One instance's network. Making one costs no system call.
pub struct Net {
    context: WasiHttpCtx,
    gate: Gate,
}

/// Every request passes here.
struct Gate {
    plugin: Arc<PluginContext>,
    settings: Arc<Settings>,
    incidents: Incidents,
    traceparent: Option<String>,
    requests: u32,
    /// Built for the first request that is allowed.
    link: Option<Arc<Link>>,
}

impl Net {
    pub fn new(
        plugin: &Arc<PluginContext>,
        settings: &Arc<Settings>,
        incidents: &Incidents,
    ) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(LARGEST_FIELDS);
        let gate = Gate {
            plugin: plugin.clone(),
            settings: settings.clone(),
            incidents: incidents.clone(),
            traceparent: None,
            requests: 0,
            link: None,
        };
        Self { context, gate }
    }

    /// Starts the call's counts afresh.
    pub fn begin_call(&mut self, traceparent: Option<String>) {
        self.gate.traceparent = traceparent;
        self.gate.requests = 0;
    }
}

impl Gate {
    fn start(
        &mut self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<impl Future<Output = Result<http::Response<WasiBody>, Error>> + use<>, Error> {
        let (head, body) = request.into_parts();
        let traceparent = self.traceparent.as_deref();
        let allowed = request::prepare(head, &self.settings.grants, traceparent)
            .map_err(|refusal| refusal.report(&self.incidents))?;
        if self.requests >= self.settings.limits.requests {
            self.incidents.exceed(Limit::Requests);
            return Err(Error::HttpRequestDenied);
        }
        self.requests += 1;
        let link = match &mut self.link {
            Some(link) => link,
            none => none.insert(Arc::new(Link::new(&self.settings, &self.incidents)?)),
        };
        let revoked = self.plugin.revoked.clone();
        link.clone().start(allowed, body, options, revoked)
    }
}

type Task<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Gate {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Task<()>,
    ) -> Task<(http::Response<WasiBody>, Task<()>)> {
        let started = self.start(request, options.unwrap_or_default());
        Box::new(async { Ok((started?.await?, Box::new(async { Ok(()) }) as Task<()>)) })
    }

    /// The client writes it, from the URL that was checked.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        LARGEST_CHUNK
    }
}
