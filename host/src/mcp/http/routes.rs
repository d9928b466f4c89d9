//! Which requests are looked at, and which path answers them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ALLOW,
    CONNECTION, HOST, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;

use super::accounts::Visit;
use super::connections::Connection;
use super::reply::{self, Refusal, Response};
use super::{Shared, body, challenge, endpoint, oauth};
use crate::catalog::RefusalReason;
use crate::home::logs::audit::refusals::anonymous;
use crate::policy::Config;
use crate::policy::text::clipped;
use crate::telemetry::metrics;

const METHODS: &str = "POST, GET, DELETE";

pub async fn answer(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    request: Request<Incoming>,
) -> Response {
    let (head, body) = request.into_parts();
    let config = shared.config();
    let refuse = |refusal: Refusal| {
        // Only a POST to the endpoint can have been a request for a tool.
        if refusal.is_about_access() || (head.method == Method::POST && is_endpoint(&head)) {
            refusal.record(shared.server.catalog(), &anonymous(connection.peer));
        }
        Response::from(refusal)
    };
    let mut response = match head.uri.path() {
        // These tell nothing, and a load balancer sends them under any host name.
        "/healthz" => reply::text(StatusCode::OK, "ok\n"),
        "/readyz" => readiness(shared),
        _ => match check_site(shared, &config, &head) {
            Err(refusal) => refuse(refusal.because(RefusalReason::WrongSite)),
            Ok(origin) => {
                let routed = route(shared, connection, &config, &head, body).await;
                let mut response = routed.unwrap_or_else(refuse);
                if let Some(origin) = origin {
                    open_to(origin, &mut response);
                }
                response
            }
        },
    };
    let status = response.status();
    metrics::responded(status.as_u16());
    connection.refused.store(!status.is_success(), Relaxed);
    if shared.draining.load(Relaxed) {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(CONNECTION, close);
    }
    response
}

fn is_endpoint(head: &Parts) -> bool {
    matches!(head.uri.path(), "/mcp" | "/mcp/")
}

fn readiness(shared: &Shared) -> Response {
    if shared.leaving.load(Relaxed) {
        reply::text(StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else if shared.server.catalog().is_ready() {
        reply::text(StatusCode::OK, "ok\n")
    } else {
        reply::text(StatusCode::SERVICE_UNAVAILABLE, "loading plugins\n")
    }
}

/// Keeps web pages out, by whatever name they reach us. Returns the origin of one that is welcome.
fn check_site<'a>(
    shared: &Shared,
    config: &Config,
    head: &'a Parts,
) -> Result<Option<&'a HeaderValue>, Refusal> {
    let authority = head.headers.get(HOST).and_then(|host| host.to_str().ok());
    let authority = authority.unwrap_or_default();
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => host,
        _ => authority,
    };
    let is_own = |own: &str| own.eq_ignore_ascii_case(host);
    if !shared.own_url.host_str().is_some_and(is_own) && !config.http.answers_to(host) {
        let host = clipped(host, 256);
        let why = format!(
            "this server does not answer to the host {host:?}; its operator can add that to http.hosts"
        );
        return Err(Refusal::new(StatusCode::FORBIDDEN, why));
    }
    let Some(header) = head.headers.get(ORIGIN) else {
        return Ok(None);
    };
    let origin = header.to_str().unwrap_or_default();
    if !config.http.welcomes(origin, authority) {
        let origin = clipped(origin, 256);
        let why = format!(
            "pages of the origin {origin:?} may not call this server; its operator can add that to http.origins"
        );
        return Err(Refusal::new(StatusCode::FORBIDDEN, why));
    }
    Ok(Some(header))
}

fn open_to(origin: &HeaderValue, response: &mut Response) {
    let exposed = "Mcp-Session-Id, WWW-Authenticate, Retry-After";
    response.headers_mut().extend([
        (ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
        (
            ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static(exposed),
        ),
        (VARY, HeaderValue::from_static("Origin")),
    ]);
}

fn preflight(head: &Parts) -> Response {
    let mut response = reply::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(
        ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static(METHODS),
    );
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from(600));
    // Tools name their own `Mcp-Param-*` headers, so no fixed list would do.
    if let Some(asked) = head.headers.get(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    response
}

async fn route(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    config: &Arc<Config>,
    head: &Parts,
    body: Incoming,
) -> Result<Response, Refusal> {
    match (head.uri.path(), &head.method) {
        (_, &Method::OPTIONS) => Ok(preflight(head)),
        _ if is_endpoint(head) => serve_endpoint(shared, connection, config, head, body).await,
        ("/metrics", &Method::GET) => {
            if !config.http.public_metrics {
                let admitted = shared.gate.admit(shared, config, &head.headers).await;
                let pass = admitted.map_err(|why| challenge::refusal(shared, config, why, None))?;
                if !pass.reads_metrics {
                    let why = "/metrics names every plugin, so it needs a token that reaches everything or was made with --metrics";
                    return Err(Refusal::new(StatusCode::FORBIDDEN, why).sent_by(&pass.caller.id));
                }
            }
            let text = metrics::render(shared.connections.count(), shared.sessions.count());
            Ok(reply::whole(StatusCode::OK, metrics::CONTENT_TYPE, text))
        }
        (path, method) => match &config.auth.oauth {
            Some(oauth) if method == Method::GET && path.starts_with(oauth::METADATA_PATH) => {
                let metadata = oauth::metadata(oauth, shared.public_url(config));
                Ok(reply::whole(
                    StatusCode::OK,
                    reply::JSON,
                    metadata.to_string(),
                ))
            }
            _ => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "there is nothing here; MCP is served at /mcp",
            )),
        },
    }
}

async fn serve_endpoint(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    config: &Arc<Config>,
    head: &Parts,
    body: Incoming,
) -> Result<Response, Refusal> {
    let pass = match shared.gate.admit(shared, config, &head.headers).await {
        Ok(pass) => pass,
        Err(rejection) => {
            let refuse =
                |incoming: Option<&_>| challenge::refusal(shared, config, rejection, incoming);
            return Err(body::refuse(shared, body, refuse).await);
        }
    };
    let caller = pass.caller.clone();
    let answer = match (Visit::begin(shared, connection, config, pass), &head.method) {
        (Err(refusal), _) => Err(body::refuse(shared, body, |_| refusal).await),
        (Ok(visit), &Method::POST) => endpoint::post(visit, config, &head.headers, body).await,
        (Ok(visit), &Method::GET) => endpoint::get(visit, config, &head.headers),
        (Ok(visit), &Method::DELETE) => endpoint::delete(&visit, &head.headers),
        (Ok(_), _) => Err(
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "MCP messages go by POST")
                .with(ALLOW, METHODS),
        ),
    };
    answer.map_err(|refusal| refusal.sent_by(&caller.id))
}
