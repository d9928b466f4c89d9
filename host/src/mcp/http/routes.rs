//! The paths, and the checks of `Host` and `Origin` that come before them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_TYPE, HOST, ORIGIN};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use tower::ServiceExt;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use tower_http::set_header::SetResponseHeaderLayer;

use super::connections::Connection;
use super::oauth::{self, METADATA_PATH};
use super::refusal::Refusal;
use super::state::Shared;
use super::stream::json_response;
use super::{challenge, endpoint};
use crate::catalog::RefusalReason;
use crate::home::logs::audit::refusals::anonymous;
use crate::policy::text::clipped;
use crate::telemetry::metrics;

#[derive(Clone)]
pub struct Routes {
    shared: Arc<Shared>,
    plain: Router,
    /// The same with CORS, which only browsers pay for.
    with_cors: Router,
}

impl Routes {
    pub fn new(shared: Arc<Shared>) -> Self {
        let plain = Router::new()
            .route("/mcp", any(endpoint::serve))
            .route("/mcp/", any(endpoint::serve))
            .route("/healthz", any("ok\n"))
            .route("/readyz", any(readiness))
            .route("/metrics", get(render_metrics))
            .route(METADATA_PATH, get(oauth_metadata))
            .route(&format!("{METADATA_PATH}/"), get(oauth_metadata))
            .route(&format!("{METADATA_PATH}/{{*path}}"), get(oauth_metadata))
            .fallback(async || not_found())
            .with_state(shared.clone());
        let cors = CorsLayer::new()
            // `check_site` has refused the origins that are not allowed.
            .allow_origin(AllowOrigin::mirror_request())
            .allow_methods([Method::POST, Method::GET, Method::DELETE])
            // Tools name their own `Mcp-Param-*` headers, so no fixed list would do.
            .allow_headers(AllowHeaders::mirror_request())
            .max_age(Duration::from_secs(600));
        let exposed = HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate, Retry-After");
        let expose = SetResponseHeaderLayer::overriding(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        Self {
            with_cors: plain.clone().layer((expose, cors)),
            plain,
            shared,
        }
    }

    pub async fn respond(
        &self,
        connection: &Arc<Connection>,
        mut request: Request<Incoming>,
    ) -> Response {
        request.extensions_mut().insert(connection.clone());
        let (method, path) = (request.method(), request.uri().path());
        let may_be_call = method == Method::POST && matches!(path, "/mcp" | "/mcp/");
        // These reveal nothing, and a load balancer sends them under any host name.
        let is_probe = matches!(path, "/healthz" | "/readyz");
        let is_browser = method == Method::OPTIONS || request.headers().contains_key(ORIGIN);
        let response = if !is_probe && let Err(why) = self.check_site(request.headers()) {
            let refusal = Refusal::new(StatusCode::FORBIDDEN, why);
            let refusal = refusal.with_reason(RefusalReason::WrongSite);
            refusal.into_response()
        } else if is_browser && !is_probe {
            self.with_cors
                .clone()
                .oneshot(request)
                .await
                .into_response()
        } else {
            self.plain.clone().oneshot(request).await.into_response()
        };
        if let Some(refusal) = response.extensions().get::<Arc<Refusal>>()
            && (may_be_call || !refusal.is_bad_request())
        {
            refusal.record(self.shared.server.catalog(), &anonymous(connection.peer));
        }
        metrics::responded(response.status().as_u16());
        response
    }

    /// Keeps web pages out, whether they call across origins or by DNS rebinding.
    fn check_site(&self, headers: &HeaderMap) -> Result<(), String> {
        let config = self.shared.config();
        let text = |name| Some(headers.get(name)?.to_str().unwrap_or_default());
        let authority = text(HOST).unwrap_or_default();
        let host = match authority.rsplit_once(':') {
            Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => host,
            _ => authority,
        };
        let own_host = self.shared.auth.own_url.host_str();
        let is_own = own_host.is_some_and(|own| own.eq_ignore_ascii_case(host));
        if !is_own && !config.http.answers_to(host) {
            let host = clipped(host, 256);
            return Err(format!(
                "this server does not answer to the host {host:?}; its operator can add that to http.hosts"
            ));
        }
        match text(ORIGIN) {
            Some(origin) if !config.http.welcomes(origin, authority) => Err(format!(
                "pages of the origin {:?} may not call this server; its operator can add that to http.origins",
                clipped(origin, 256)
            )),
            _ => Ok(()),
        }
    }
}

async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    if shared.is_stopping.load(Relaxed) {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else if shared.server.catalog().is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "loading plugins\n")
    }
}

async fn render_metrics(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    if !shared.config().http.public_metrics {
        let principal = shared.auth.authenticate(&headers).await;
        let principal = principal.map_err(|why| challenge::refusal(&shared, why, None))?;
        if !principal.reads_metrics {
            let why = "/metrics names every plugin, so it needs a token that reaches everything or was made with --metrics";
            return Err(Refusal::new(StatusCode::FORBIDDEN, why).with_caller(&principal.caller.id));
        }
    }
    let text = metrics::render(shared.connections.count(), shared.sessions.count());
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
}

async fn oauth_metadata(State(shared): State<Arc<Shared>>) -> Result<Response, Refusal> {
    let config = shared.config();
    let oauth = config.auth.oauth.as_ref().ok_or_else(not_found)?;
    let metadata = oauth::metadata(oauth, shared.auth.public_url(&config));
    Ok(json_response(StatusCode::OK, metadata.to_string()))
}

fn not_found() -> Refusal {
    let why = "there is nothing here; MCP is served at /mcp";
    Refusal::new(StatusCode::NOT_FOUND, why)
}
