//! Waits on loopback for the browser to come back from the authorization server.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Request, Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::task::JoinSet;
use url::form_urlencoded;

use crate::policy::RedirectUri;

/// A browser opens connections that it never uses.
const HEAD_WAIT: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 64;

pub struct Listener {
    socket: TcpListener,
    pub uri: String,
}

/// The query that the authorization server sends the browser back with.
pub struct Answer(pub String);

impl Answer {
    pub fn get(&self, name: &str) -> Option<String> {
        let found = form_urlencoded::parse(self.0.as_bytes()).find(|(key, _)| key == name);
        found.map(|(_, value)| value.into_owned())
    }
}

impl Listener {
    pub fn bind(configured: Option<&RedirectUri>) -> Result<Self> {
        let address = configured.map_or((Ipv4Addr::LOCALHOST, 0).into(), |uri| uri.address);
        let socket = TcpListener::bind(address);
        let socket =
            socket.with_context(|| format!("cannot listen on {address} for the browser"))?;
        socket.set_nonblocking(true)?;
        let uri = match configured {
            Some(uri) => uri.text.clone(),
            None => format!("http://{}/callback", socket.local_addr()?),
        };
        Ok(Self { socket, uri })
    }

    /// Any page or program can reach the port, so only a request that knows `state` counts.
    pub async fn answer(self, state: &str) -> Result<Answer> {
        let socket = tokio::net::TcpListener::from_std(self.socket)?;
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = socket.accept(), if connections.len() < MOST_CONNECTIONS => {
                    connections.spawn(serve(accepted?.0, state.to_owned()));
                }
                Some(served) = connections.join_next() => {
                    if let Ok(Some(answer)) = served {
                        return Ok(answer);
                    }
                }
            }
        }
    }
}

async fn serve(stream: tokio::net::TcpStream, state: String) -> Option<Answer> {
    let found = std::sync::OnceLock::new();
    let respond = |request: Request<hyper::body::Incoming>| {
        let answer = Answer(request.uri().query().unwrap_or_default().into());
        let (status, text) = if answer.get("state").as_ref() == Some(&state) {
            found.get_or_init(|| answer);
            let text =
                "toolcrib has the answer. You can close this page, and go back to the terminal.";
            (StatusCode::OK, text)
        } else {
            let text = "This is not the answer to the login that toolcrib is waiting for.";
            (StatusCode::NOT_FOUND, text)
        };
        let mut response = Response::new(format!("{text}\n"));
        *response.status_mut() = status;
        let plain = header::HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, plain);
        std::future::ready(Ok::<_, Infallible>(response))
    };
    let mut server = http1::Builder::new();
    server
        .keep_alive(false)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_WAIT);
    let _ = server
        .serve_connection(TokioIo::new(stream), service_fn(respond))
        .await;
    found.into_inner()
}
