//! Streamable HTTP. Each message is a POST, whose response is JSON or a stream of events.
//!
//! Before 2026-07-28 there may also be a session, a stream for unasked messages, and a way to
//! resume a stream.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::endpoint::Endpoint;
use super::events::{self, EVENT_STREAM, Events, Position};
use super::headers::{self, LAST_EVENT, SESSION, VERSION};
use crate::egress::{self, Body};
use crate::policy::text::{clipped, one_line};
use crate::providers::breaker::Try;
use crate::providers::client::{Error, Inbox, MODERN, Outgoing, Transport};

/// Some servers send a stream's head only with its first event, so calls wait no longer for it.
const LISTEN_WAIT: Duration = Duration::from_millis(500);
const LONGEST_LISTEN_PAUSE: Duration = Duration::from_secs(60);
/// Tries in a row that fail to open a reply's stream again.
const MOST_FAILED_RESUMES: u32 = 3;
const OLD_TRANSPORT_WAIT: Duration = Duration::from_secs(3);
const LARGEST_REFUSAL: usize = 1 << 20;
const LONGEST_EXCERPT: usize = 300;

pub struct Http(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    inbox: Inbox,
    session: OnceLock<HeaderValue>,
    /// Set by the handshake, and only before 2026-07-28.
    legacy_version: OnceLock<HeaderValue>,
    /// Cancelled once the stream for unasked messages is open, or calls should wait no more.
    listening: CancellationToken,
}

impl Http {
    pub fn new(endpoint: Endpoint, inbox: Inbox) -> Self {
        Self(Arc::new(Shared {
            endpoint,
            inbox,
            session: OnceLock::new(),
            legacy_version: OnceLock::new(),
            listening: CancellationToken::new(),
        }))
    }
}

#[async_trait]
impl Transport for Http {
    async fn send(&self, message: Outgoing) -> Result<(), Error> {
        self.0.send(message).await
    }

    fn opened(&self, version: &str) {
        let (false, Ok(version)) = (version == MODERN, version.parse()) else {
            return;
        };
        self.0.legacy_version.get_or_init(|| version);
        let shared = self.0.clone();
        tokio::spawn(async move {
            let _ends_the_wait = shared.listening.drop_guard_ref();
            tokio::select! {
                () = shared.inbox.closed() => {}
                () = shared.listen() => {}
            }
        });
    }

    async fn shut_down(&self) {
        if self.0.session.get().is_some() {
            let headers = self.0.session_headers();
            let _ = (self.0.endpoint.send(Method::DELETE, headers, Bytes::new())).await;
        }
    }
}

impl Shared {
    async fn send(&self, message: Outgoing) -> Result<(), Error> {
        let mut headers = self.session_headers();
        if let Some(version) = message.version {
            headers.insert(VERSION, HeaderValue::from_static(version));
        }
        if message.version == Some(MODERN) {
            // To close the request's stream is to cancel it.
            if message.method == Some("notifications/cancelled") {
                return Ok(());
            }
            headers::add_routing(&message, &mut headers);
        } else if message.name.is_some() && !self.listening.is_cancelled() {
            // What the request changes would be announced to nobody.
            timeout(LISTEN_WAIT, self.listening.cancelled()).await.ok();
            self.listening.cancel();
        }
        let is_initialize = message.method == Some("initialize");
        let response = self.post(headers, message.text.into()).await?;
        if !response.status().is_success() {
            return Box::pin(self.refused(response, message.id, is_initialize)).await;
        }
        if is_initialize && let Some(session) = response.headers().get(SESSION) {
            self.session.get_or_init(|| session.clone());
        }
        let Some(id) = message.id else {
            return Ok(());
        };
        if events::has_type(&response, EVENT_STREAM) {
            return self.read_stream(response, id).await;
        }
        let status = response.status();
        let body = events::whole(response.into_body(), self.inbox.longest_message()).await;
        let body = body.map_err(|error| self.broke_off(error))?;
        if let Ok(text) = str::from_utf8(&body) {
            self.inbox.receive(text, Some(id));
        }
        match self.inbox.is_waiting(id) {
            true => Err(Error::Rejected(format!(
                "answered {status}, but not as an MCP server does"
            ))),
            false => Ok(()),
        }
    }

    fn session_headers(&self) -> HeaderMap {
        let known = [(SESSION, &self.session), (VERSION, &self.legacy_version)];
        let known = known.into_iter();
        known
            .filter_map(|(name, value)| Some((name, value.get()?.clone())))
            .collect()
    }

    async fn post(&self, mut headers: HeaderMap, body: Bytes) -> Result<Response<Body>, Error> {
        headers.extend(post_headers());
        self.endpoint.send(Method::POST, headers, body).await
    }

    async fn get(&self, position: &Position) -> Result<Response<Body>, Error> {
        let mut headers = self.session_headers();
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        headers.extend(position.last_id.clone().map(|id| (LAST_EVENT, id)));
        self.endpoint.send(Method::GET, headers, Bytes::new()).await
    }

    /// The events of a response, if it is a stream.
    fn events(&self, response: Response<Body>) -> Option<Events> {
        (response.status().is_success() && events::has_type(&response, EVENT_STREAM))
            .then(|| Events::new(response.into_body(), self.inbox.longest_message()))
    }

    /// The server has the request by now. So no error from here on may lead to its being sent again.
    async fn read_stream(&self, response: Response<Body>, id: u64) -> Result<(), Error> {
        let (mut stream, mut position) = (self.events(response), Position::default());
        let (mut failure, mut failed_resumes) = (egress::Error::Incomplete, 0);
        loop {
            failed_resumes = if stream.is_some() {
                0
            } else {
                failed_resumes + 1
            };
            while let Some(events) = &mut stream {
                match events.next_message(&mut position).await {
                    Ok(Some(text)) => _ = self.inbox.receive(&text, Some(id)),
                    Ok(None) => break,
                    Err(error) => {
                        failure = error;
                        break;
                    }
                }
                if !self.inbox.is_waiting(id) {
                    stream.into_iter().for_each(Events::finish_in_background);
                    return Ok(());
                }
            }
            let can_resume = self.legacy_version.get().is_some()
                && position.last_id.is_some()
                && failure != egress::Error::TooLarge;
            if !can_resume || failed_resumes == MOST_FAILED_RESUMES {
                return Err(self.broke_off(failure));
            }
            sleep(position.retry()).await;
            let resumed = Box::pin(self.get(&position)).await;
            stream = resumed.ok().and_then(|response| self.events(response));
        }
    }

    fn broke_off(&self, error: egress::Error) -> Error {
        let mut error = self.endpoint.failed(error);
        if let Error::Down { was_sent, .. } = &mut error {
            *was_sent = true;
        }
        error
    }

    /// A JSON-RPC error in the body is the request's reply.
    async fn refused(
        &self,
        response: Response<Body>,
        id: Option<u64>,
        is_initialize: bool,
    ) -> Result<(), Error> {
        let status = response.status();
        let cause = format!("answered {status}");
        match Try::of_status(status, response.headers(), Ok(())) {
            Try::Busy { retry_after, .. } => return Err(Error::Busy { cause, retry_after }),
            Try::Failed { fault, .. } => {
                return Err(Error::Down {
                    cause,
                    was_sent: true,
                    retry_after: fault.retry_after,
                });
            }
            _ => {}
        }
        let is_page = events::has_type(&response, "text/html");
        let body = events::whole(response.into_body(), LARGEST_REFUSAL).await;
        let body = body.unwrap_or_default();
        let text = String::from_utf8_lossy(&body);
        if self.has_forgotten_session(status).await {
            return Err(Error::Expired);
        }
        if is_initialize && matches!(status.as_u16(), 400 | 404 | 405) {
            self.refuse_old_transport().await?;
        }
        let is_error = |json: Value| json["error"]["code"].is_i64();
        if id.is_some() && serde_json::from_str(&text).is_ok_and(is_error) {
            self.inbox.receive(&text, id);
        }
        if id.is_some_and(|id| !self.inbox.is_waiting(id)) {
            return Ok(());
        }
        Err(Error::Rejected(match text.trim() {
            text if text.is_empty() || is_page => cause,
            text => format!("{cause}: {}", one_line(clipped(text, LONGEST_EXCERPT))),
        }))
    }

    /// The protocol has a server say so with 404, but many say 400. A ping tells that from a 400
    /// for the request itself.
    async fn has_forgotten_session(&self, status: StatusCode) -> bool {
        const PING: &[u8] = br#"{"jsonrpc":"2.0","id":"session","method":"ping"}"#;
        match (self.session.get(), status) {
            (Some(_), StatusCode::NOT_FOUND) => true,
            (Some(_), StatusCode::BAD_REQUEST) => {
                let pinged = self.post(self.session_headers(), Bytes::from_static(PING));
                (pinged.await).is_ok_and(|response| response.status() == status)
            }
            _ => false,
        }
    }

    /// A server on HTTP+SSE answers a GET with the address to send messages to.
    async fn refuse_old_transport(&self) -> Result<(), Error> {
        let first_event = async {
            let mut events = self.events(self.get(&Position::default()).await.ok()?)?;
            loop {
                let event = events.next().await.ok()??;
                if event.data.is_some() {
                    return event.event;
                }
            }
        };
        match timeout(OLD_TRANSPORT_WAIT, first_event).await {
            Ok(Some(name)) if name == "endpoint" => Err(Error::Refused(
                "offers only the deprecated HTTP+SSE transport at this URL, and toolcrib needs \
                 Streamable HTTP\nhint: many servers offer that at /mcp, beside /sse"
                    .into(),
            )),
            _ => Ok(()),
        }
    }

    /// Keeps the stream for unasked messages open, unless the server has none for this session.
    async fn listen(&self) {
        let (mut position, mut pause) = (Position::default(), Duration::ZERO);
        loop {
            let opened = self.get(&position).await;
            self.listening.cancel();
            let started = Instant::now();
            match opened {
                Ok(response) if is_temporary(response.status()) => {}
                Ok(response) => {
                    let Some(mut events) = self.events(response) else {
                        return;
                    };
                    if !pause.is_zero() && position.last_id.is_none() {
                        self.inbox.note_missed_changes();
                    }
                    while let Ok(Some(text)) = events.next_message(&mut position).await {
                        self.inbox.receive(&text, None);
                        pause = Duration::ZERO;
                    }
                }
                Err(Error::Down { .. }) => {}
                Err(_) => return,
            }
            if started.elapsed() > LONGEST_LISTEN_PAUSE {
                pause = Duration::ZERO;
            }
            pause = (pause.saturating_mul(2).min(LONGEST_LISTEN_PAUSE)).max(position.retry());
            sleep(pause).await;
        }
    }
}

/// A server says 409 while it thinks that the last stream is still open.
fn is_temporary(status: StatusCode) -> bool {
    matches!(status.as_u16(), 409 | 429 | 500 | 502..=504)
}

pub fn post_headers() -> [(http::HeaderName, HeaderValue); 2] {
    let both = HeaderValue::from_static("application/json, text/event-stream");
    let json = HeaderValue::from_static("application/json");
    [(ACCEPT, both), (CONTENT_TYPE, json)]
}
