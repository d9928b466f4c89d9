//! One instance's way to `egress`, and outgoing `wasi:http` on it.

use std::sync::Arc;

use http_body_util::BodyExt;
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use super::sockets::Sockets;
use crate::egress::{self, Egress, HttpClient, Options};
use crate::policy::{Denial, Incidents, Limit, Settings};
use crate::providers::PluginContext;
use crate::providers::wasm::instance::state::State;

/// Each handle that a guest holds can pin this much host memory: one set of header fields, or
/// the chunks of a body that is not yet sent.
const LARGEST_FIELDS: usize = 32 << 10;
const LARGEST_CHUNK: usize = 16 << 10;

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let (Net { ctx, hooks, .. }, table) = (&mut self.net, &mut self.table);
        WasiHttpCtxView { ctx, hooks, table }
    }
}

/// One instance's network. Making one costs no system call.
pub struct Net {
    ctx: WasiHttpCtx,
    hooks: Hooks,
    pub(super) sockets: Sockets,
}

struct Hooks {
    egress: Arc<Egress>,
    plugin: Arc<PluginContext>,
    settings: Arc<Settings>,
    incidents: Incidents,
    traceparent: Option<String>,
    requests: u32,
    /// Built for the first request.
    client: Option<Arc<HttpClient>>,
}

impl Net {
    pub fn new(
        egress: &Arc<Egress>,
        plugin: &Arc<PluginContext>,
        settings: &Arc<Settings>,
        incidents: &Incidents,
    ) -> Self {
        let mut ctx = WasiHttpCtx::new();
        ctx.set_field_size_limit(LARGEST_FIELDS);
        let hooks = Hooks {
            egress: egress.clone(),
            plugin: plugin.clone(),
            settings: settings.clone(),
            incidents: incidents.clone(),
            traceparent: None,
            requests: 0,
            client: None,
        };
        let sockets = Sockets::default();
        Self {
            ctx,
            hooks,
            sockets,
        }
    }

    /// Starts the call's counts afresh.
    pub fn begin_call(&mut self, traceparent: Option<String>) {
        (self.hooks.traceparent, self.hooks.requests) = (traceparent, 0);
    }

    /// Starts a connection, which counts as a request.
    pub(super) fn start<T>(
        &mut self,
        start: impl FnOnce(&Arc<HttpClient>) -> Result<T, egress::Error>,
    ) -> Result<T, egress::Error> {
        self.hooks.start(start)
    }
}

impl Hooks {
    fn start<T>(
        &mut self,
        start: impl FnOnce(&Arc<HttpClient>) -> Result<T, egress::Error>,
    ) -> Result<T, egress::Error> {
        let (settings, revoked) = (&self.settings, &self.plugin.revoked);
        if self.requests >= settings.limits.requests {
            self.incidents.exceed(Limit::Requests);
            return Err(egress::Error::TooManyRequests);
        }
        let new = || HttpClient::new(&self.egress, settings, &self.incidents, revoked);
        let client = self.client.take().map_or_else(new, Ok)?;
        start(self.client.insert(client)).inspect(|_| self.requests += 1)
    }
}

type Task<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        mut request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Task<()>,
    ) -> Task<(http::Response<WasiBody>, Task<()>)> {
        if let Some(traceparent) = self.traceparent.as_ref().and_then(|it| it.parse().ok()) {
            request.headers_mut().insert("traceparent", traceparent);
        }
        let asked = options.unwrap_or_default();
        let connect = asked.connect_timeout.unwrap_or_default();
        let options = Options {
            head_timeout: (asked.first_byte_timeout).map(|it| it.saturating_add(connect)),
            read_timeout: asked.between_bytes_timeout,
            endless_events: false,
        };
        let started = self.start(|client| client.send(request, options));
        Box::new(async {
            let response = started.map_err(error_code)?.await.map_err(error_code)?;
            let response = response.map(|body| body.map_err(error_code).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Task<()>))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        LARGEST_CHUNK
    }
}

fn error_code(error: egress::Error) -> Error {
    use egress::Error as E;
    let (rcode, info_code) = (None, None);
    match error {
        E::Denied(Denial::PrivateAddress(_)) | E::NotPublic => Error::DestinationIpProhibited,
        E::Denied(_) | E::Revoked => Error::HttpRequestDenied,
        E::InvalidUrl => Error::HttpRequestUriInvalid,
        E::TooManyRequests => Error::ConnectionLimitReached,
        E::TooLarge => Error::HttpResponseBodySize(None),
        E::Dns(_) => Error::DnsError { rcode, info_code },
        E::Unreachable => Error::DestinationUnavailable,
        E::Refused => Error::ConnectionRefused,
        E::Reset => Error::ConnectionTerminated,
        E::ConnectTimeout => Error::ConnectionTimeout,
        E::ReadTimeout => Error::ConnectionReadTimeout,
        E::Certificate => Error::TlsCertificateError,
        E::Tls => Error::TlsProtocolError,
        E::Incomplete => Error::HttpResponseIncomplete,
        E::Protocol => Error::HttpProtocolError,
        E::Internal(message) => Error::InternalError(Some(message)),
    }
}
