//! Reads a process's HTTP requests, and sends each through the plugin's client.

use std::convert::Infallible;
use std::time::Duration;

use http::uri::Authority;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade, Upgraded};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use url::Url;

use super::{Proxy, Socket, websocket};
use crate::egress::request::{origin_of, remove_hop_by_hop};
use crate::egress::{Body, Error, Options, Reply};
use crate::policy::{Denial, net};

/// Frees the connections that a client keeps and does not use. Most clients give up sooner.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// What a connection turns into after its last request.
enum Upgrade {
    Connect(Authority),
    WebSocket(OnUpgrade),
}

type Pending = Mutex<Option<(OnUpgrade, Upgrade)>>;

impl Proxy {
    /// Without an `origin`, each request names its own, and a CONNECT gives the connection back.
    pub(super) async fn serve_requests(
        &self,
        stream: impl Socket,
        origin: Option<&Url>,
    ) -> Option<(TokioIo<Upgraded>, Authority)> {
        let pending = &Pending::default();
        let service = service_fn(|request| async move {
            let reply = self.answer(request, origin, pending).await;
            Ok::<_, Infallible>(reply.unwrap_or_else(refusal))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await.ok()?;
        let (upgraded, upgrade) = pending.lock().take()?;
        let stream = TokioIo::new(upgraded.await.ok()?);
        match upgrade {
            Upgrade::Connect(authority) => Some((stream, authority)),
            Upgrade::WebSocket(server) => {
                let server = TokioIo::new(server.await.ok()?);
                let _ = websocket::relay(stream, server, self.client.secrets.as_ref()).await;
                None
            }
        }
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        origin: Option<&Url>,
        pending: &Pending,
    ) -> Reply {
        let upgraded = upgrade::on(&mut request);
        if let Some(origin) = origin {
            *request.uri_mut() = target(&request, origin).map_err(|it| self.client.note(it))?;
        } else if request.method() == Method::CONNECT {
            let authority = request.uri().authority().filter(|it| it.port().is_some());
            let authority = authority.ok_or(Error::InvalidUrl)?.clone();
            *pending.lock() = Some((upgraded, Upgrade::Connect(authority)));
            return Ok(Response::default());
        }
        let mut response = self.client.send(request, Options::default())?.await?;
        match response.extensions_mut().remove() {
            Some(server) => *pending.lock() = Some((upgraded, Upgrade::WebSocket(server))),
            None => remove_hop_by_hop(response.headers_mut()),
        }
        Ok(response)
    }
}

/// A request goes to the origin that its connection was made to, and may name no other host.
fn target<B>(request: &Request<B>, origin: &Url) -> Result<Uri, Error> {
    let mut origin = origin.clone();
    let in_uri = request.uri().authority().map(|it| it.as_str().as_bytes());
    let in_headers = request.headers().get_all(header::HOST);
    for authority in in_headers.iter().map(HeaderValue::as_bytes).chain(in_uri) {
        let authority = str::from_utf8(authority).map_err(|_| Error::InvalidUrl)?;
        let named = super::origin(origin.scheme(), authority)?;
        if net::is_loopback(&named) && net::is_loopback(&origin) {
            // A connection does not show whether its client wrote `localhost` or the address.
            (origin.set_host(named.host_str())).map_err(|_| Error::InvalidUrl)?;
        } else if named.host() != origin.host() {
            let (named, origin) = (origin_of(&named), origin_of(&origin));
            let action = format!("send a request for {named} on a connection to {origin}");
            return Err(Error::Denied(Denial::Forbidden(action)));
        }
    }
    let path = request.uri().path_and_query().map(|it| it.as_str());
    let path = path.filter(|it| it.starts_with('/'));
    let uri = origin_of(&origin) + path.ok_or(Error::InvalidUrl)?;
    uri.parse().map_err(|_| Error::InvalidUrl)
}

fn refusal(error: Error) -> Response<Body> {
    let text = Full::from(format!("toolcrib: {error}\n"));
    let mut response = Response::new(text.map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = match error {
        Error::Denied(_) | Error::Revoked => StatusCode::FORBIDDEN,
        Error::InvalidUrl => StatusCode::BAD_REQUEST,
        _ => StatusCode::BAD_GATEWAY,
    };
    let plain = HeaderValue::from_static("text/plain");
    response.headers_mut().insert(header::CONTENT_TYPE, plain);
    response
}
