//! `/mcp`: authenticates a request, reads its message, finds its session and has it answered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::ALLOW;
use http::{HeaderMap, Method, StatusCode};
use rmcp::model::{
    ClientRequest, ErrorCode, ErrorData, GetMeta, ProtocolVersion, ServerJsonRpcMessage,
};

use super::auth::Principal;
use super::connections::Connection;
use super::headers::{self, SESSION, TRACEPARENT, VERSION};
use super::oauth::Rejection;
use super::refusal::{REFUSED, Refusal};
use super::sessions::SessionGuard;
use super::state::Shared;
use super::stream::{self, EventQueue};
use super::usage::{MAX_UNREAD_BYTES, Usage};
use super::{body, challenge};
use crate::catalog::RefusalReason;
use crate::mcp::admission::SMALL_BYTES;
use crate::mcp::message::{self, Incoming, Reply};
use crate::mcp::{Origin, Session, random_id};
use crate::policy::{Config, Size};

/// A session keeps what `initialize` said.
const MAX_INITIALIZE_BYTES: usize = 1 << 20;

/// If the body comes this long after the head, the token is checked again in case it was revoked.
const LATE_BODY: Duration = Duration::from_millis(1);

pub async fn serve(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut head, body) = request.into_parts();
    let principal = match shared.auth.authenticate(&head.headers).await {
        Ok(principal) => principal,
        Err(rejection) => {
            let message = body::peek(body).await;
            let refusal = challenge::refusal(&shared, rejection, message.as_ref());
            return Err(refusal.with_message(message));
        }
    };
    let caller = principal.caller.clone();
    let connection = head.extensions.remove().expect("`routes` adds it");
    let open = OpenRequest::begin(shared, principal, connection, head.headers);
    let response = match (open, head.method) {
        (Err(refusal), _) => Err(refusal.with_message(body::peek(body).await)),
        (Ok(open), Method::POST) => open.post(body).await,
        (Ok(open), Method::GET) => open.get().await,
        (Ok(open), Method::DELETE) => open.delete(),
        (Ok(_), _) => {
            let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "MCP messages go by POST");
            Err(refusal.with_header(ALLOW, "POST, GET, DELETE"))
        }
    };
    response.map_err(|refusal| refusal.with_caller(&caller.id))
}

/// Which session handles a message.
enum Mode {
    /// 2026-07-28, where a request carries all that it needs.
    Stateless,
    Initialize,
    /// An older client that sent no session id.
    WithoutSession(&'static ProtocolVersion),
    InSession(SessionGuard),
}

/// An authenticated request. It counts as open until its reply is ready or its stream ends.
struct OpenRequest {
    shared: Arc<Shared>,
    config: Arc<Config>,
    principal: Arc<Principal>,
    connection: Arc<Connection>,
    headers: HeaderMap,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.principal.usage.open_requests.fetch_sub(1, Relaxed);
        *self.connection.idle_since.lock() = Some(Instant::now());
    }
}

impl OpenRequest {
    fn begin(
        shared: Arc<Shared>,
        principal: Arc<Principal>,
        connection: Arc<Connection>,
        headers: HeaderMap,
    ) -> Result<Self, Refusal> {
        let others = principal.usage.open_requests.fetch_add(1, Relaxed);
        *connection.idle_since.lock() = None;
        let open = Self {
            config: shared.config(),
            shared,
            principal,
            connection,
            headers,
        };
        let share = open.shared.connections.limit(&open.config).div_ceil(2);
        if others >= share {
            let why = format!(
                "you have {share} requests and streams open, which is your half of http.connections"
            );
            let refusal = Refusal::new(StatusCode::TOO_MANY_REQUESTS, why);
            return Err(refusal.retry_after(Duration::from_secs(1)));
        }
        Ok(open)
    }

    async fn post(self, body: Body) -> Result<Response, Refusal> {
        let can_stream = match headers::check_media_types(&self.headers) {
            Ok(can_stream) => can_stream,
            Err(refusal) => return Err(refusal.with_message(body::peek(body).await)),
        };
        let (usage, authenticated) = (self.principal.usage.clone(), Instant::now());
        let (incoming, size, reservation) =
            body::parse(body, &usage, self.config.http.idle_timeout).await?;
        let mode = match self.check(&incoming, size, authenticated) {
            Ok(mode) => mode,
            Err(refusal) => return Err(refusal.with_message(Some(incoming))),
        };
        let session = match &mode {
            Mode::InSession(guard) => guard.session.clone(),
            _ => Session::new(self.shared.server.clone()),
        };
        if let Mode::WithoutSession(version) = mode {
            session.assume(version.clone());
        }
        let id = incoming.as_request().map(|request| request.id.clone());
        let is_listening = is_listen(&incoming);
        let events = EventQueue::new(usage.clone(), can_stream);
        let origin = self.origin(&events.0);
        let opening = matches!(mode, Mode::Initialize)
            .then(|| (self.shared.clone(), session.clone(), origin.caller.clone()));
        let work = Box::pin(async move {
            let _reservation = reservation;
            answer(session, incoming, origin, mode, usage).await
        });
        // A call gets its result even if its token lapses meanwhile. A subscription ends.
        let may_continue = move || !is_listening || self.is_still_authorised();
        let mut response = match (stream::respond(events, work, may_continue).await, id) {
            (Some(response), _) => response,
            (None, None) => StatusCode::ACCEPTED.into_response(),
            // It was cancelled: a stream that ends with no reply. Plain JSON has to say something.
            (None, Some(_)) if can_stream => stream::stream_response(futures::stream::empty()),
            (None, id) => {
                let error = ErrorData::new(REFUSED, "the request was cancelled", None);
                stream::json_response(StatusCode::OK, Reply::error(error, id).to_vec())
            }
        };
        if let Some((shared, session, caller)) = opening
            && session.version().is_some()
        {
            let (id, config) = (random_id(), shared.config());
            let header = id.parse().expect("hex fits a header");
            response.headers_mut().insert(&SESSION, header);
            (shared.sessions).open(id, session, size, caller, &config.http);
        }
        Ok(response)
    }

    /// Every reason to refuse a message once it has been read.
    fn check(&self, incoming: &Incoming, size: usize, began: Instant) -> Result<Mode, Refusal> {
        if began.elapsed() > LATE_BODY && !self.is_still_authorised() {
            let lapsed = Rejection::Invalid("the token lapsed while the request was arriving");
            return Err(challenge::refusal(&self.shared, lapsed, None));
        }
        if let Incoming::Refused(_) = incoming {
            return self.check_rate(1).map(|()| Mode::Stateless);
        }
        // Only requests count, so a caller over their rate may still cancel and answer.
        self.check_rate(incoming.requests().count())?;
        let mode = self.mode(incoming)?;
        challenge::check_scopes(&self.shared, &self.principal, incoming)?;
        if is_listen(incoming) {
            headers::require_stream(&self.headers)?;
        }
        let subscribes = |one: &message::Request| one.request.method() == "resources/subscribe";
        match &mode {
            Mode::Initialize if size > MAX_INITIALIZE_BYTES => {
                let limit = Size(MAX_INITIALIZE_BYTES as u64);
                let why = format!("initialize may be at most {limit}");
                return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why));
            }
            Mode::InSession(guard) if incoming.requests().any(subscribes) => {
                self.shared.sessions.grow(guard, size, &self.config.http);
            }
            _ => {}
        }
        Ok(mode)
    }

    fn is_still_authorised(&self) -> bool {
        self.shared.auth.still_accepts(&self.principal)
    }

    fn check_rate(&self, requests: usize) -> Result<(), Refusal> {
        let Some(rate) = self.principal.rate else {
            return Ok(());
        };
        let limiter = &self.principal.usage.admission.rate;
        limiter.take(rate, requests as u32).map_err(|wait| {
            let why = format!("you are over your rate limit of {rate}");
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, why)
                .with_reason(RefusalReason::RateLimited)
                .retry_after(wait)
        })
    }

    /// Finds the message's protocol version, and checks the headers that this version has.
    fn mode(&self, incoming: &Incoming) -> Result<Mode, Refusal> {
        let headers = &self.headers;
        let header = headers::single(headers, &VERSION)?;
        let request = incoming.as_request().map(|one| &one.request);
        if let Some(request @ ClientRequest::InitializeRequest(_)) = request {
            // It negotiates, so any version will do.
            return headers::check_routing(headers, request, false).map(|()| Mode::Initialize);
        }
        for one in incoming.requests() {
            if let Some(declared) = one.request.get_meta().protocol_version() {
                headers::expect(headers, &VERSION, Some(declared.as_str()))?;
            }
        }
        let version = header.map_or(Ok(&ProtocolVersion::V_2025_03_26), headers::known_version)?;
        let is_discover = matches!(request, Some(ClientRequest::DiscoverRequest(_)));
        if is_discover || !version.has_initialize() {
            request.map_or(Ok(()), |request| self.check_stateless(request))?;
            return Ok(Mode::Stateless);
        }
        if let Some(request) = request {
            headers::check_routing(headers, request, false)?;
        }
        let session = self.session()?;
        Ok(session.map_or(Mode::WithoutSession(version), Mode::InSession))
    }

    fn check_stateless(&self, request: &ClientRequest) -> Result<(), Refusal> {
        let meta = request.get_meta();
        let missing = meta.missing_required_keys(&ProtocolVersion::V_2026_07_28);
        if !missing.is_empty() {
            let keys = missing.join(" and ");
            let why = format!("the request's _meta lacks a valid {keys}");
            let error = ErrorData::invalid_params(why, None);
            return Err(Refusal::of(StatusCode::BAD_REQUEST, error));
        }
        headers::check_routing(&self.headers, request, true)?;
        let snapshot = self.shared.server.catalog().snapshot();
        if let ClientRequest::CallToolRequest(call) = request
            && let Some(tool) = snapshot.tool(&call.params.name, &self.principal.caller)
            && let Some(schema) = tool.descriptor.get("inputSchema")
        {
            let arguments = message::arguments(request).map(|json| json.root());
            headers::check_parameters(&self.headers, schema, arguments)?;
        }
        Ok(())
    }

    fn session(&self) -> Result<Option<SessionGuard>, Refusal> {
        let (sessions, caller) = (&self.shared.sessions, &self.principal.caller);
        let id = headers::single(&self.headers, &SESSION)?;
        let found = id.map(|id| sessions.find(id, caller, &self.config.http));
        found.map(|one| one.ok_or_else(no_such_session)).transpose()
    }

    fn origin(&self, events: &Arc<EventQueue>) -> Origin {
        let traceparent = self.headers.get(&TRACEPARENT);
        Origin {
            caller: self.principal.caller.clone(),
            admission: self.principal.usage.admission.clone(),
            outlet: events.clone(),
            traceparent: traceparent.and_then(|value| Some(value.to_str().ok()?.into())),
        }
    }

    /// Opens a session's stream of change notifications, in place of any earlier one.
    async fn get(self) -> Result<Response, Refusal> {
        let guard = self.session()?.ok_or_else(needs_session)?;
        headers::require_stream(&self.headers)?;
        self.check_rate(1)?;
        let events = EventQueue::new(self.principal.usage.clone(), true);
        // Some proxies and clients pass on the head only with the first bytes.
        events.0.push(stream::COMMENT.into());
        let changes = guard.session.clone().push_changes(self.origin(&events.0));
        let ended = guard.replace_stream();
        let work = Box::pin(async move {
            let _guard = guard;
            ended.run_until_cancelled(changes).await;
            None
        });
        let response = stream::respond(events, work, move || self.is_still_authorised()).await;
        Ok(response.expect("the comment opens a stream"))
    }

    fn delete(self) -> Result<Response, Refusal> {
        let id = headers::single(&self.headers, &SESSION)?.ok_or_else(needs_session)?;
        match self.shared.sessions.close(id, &self.principal.caller) {
            true => Ok(StatusCode::OK.into_response()),
            false => Err(no_such_session()),
        }
    }
}

async fn answer(
    session: Arc<Session>,
    incoming: Incoming,
    origin: Origin,
    mode: Mode,
    usage: Arc<Usage>,
) -> Option<(StatusCode, Bytes)> {
    let is_one_message = matches!(incoming, Incoming::One(_));
    let reply = session.handle(incoming, origin);
    let reply = match &mode {
        Mode::InSession(guard) => guard.ended.run_until_cancelled(reply).await??,
        _ => reply.await?,
    };
    let status = match &reply {
        // A malformed message, or a batch in a version that has none.
        Reply::One(..) if !is_one_message => StatusCode::BAD_REQUEST,
        Reply::One(ServerJsonRpcMessage::Error(one), _) if matches!(mode, Mode::Stateless) => {
            status_of(one.error.code)
        }
        _ => StatusCode::OK,
    };
    let json = reply.to_vec();
    Some(if json.len() <= SMALL_BYTES {
        (status, json.into())
    } else if usage.has_too_much_unread() {
        let limit = Size(MAX_UNREAD_BYTES as u64);
        let why = format!("you have left {limit} of replies unread");
        (StatusCode::OK, reply.dropped(REFUSED, &why).to_vec().into())
    } else {
        (status, usage.track_unread(json))
    })
}

/// From 2026-07-28 some errors have a status of their own.
fn status_of(code: ErrorCode) -> StatusCode {
    match code {
        ErrorCode::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        ErrorCode::UNSUPPORTED_PROTOCOL_VERSION | ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}

fn is_listen(incoming: &Incoming) -> bool {
    let request = incoming.as_request().map(|one| &one.request);
    matches!(request, Some(ClientRequest::SubscriptionsListenRequest(_)))
}

fn no_such_session() -> Refusal {
    let why = "there is no such session; send initialize to open another";
    Refusal::new(StatusCode::NOT_FOUND, why)
}

fn needs_session() -> Refusal {
    let why = "MCP messages go by POST; GET and DELETE are for a session, named in Mcp-Session-Id";
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why).with_header(ALLOW, "POST")
}
