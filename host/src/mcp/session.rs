//! One client: what it said in its handshake, and what is in flight to and from it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use rmcp::model::{
    CancelledNotificationParam, ClientJsonRpcMessage, ClientNotification, ClientRequest,
    ClientResult, ErrorCode, GetMeta, InitializeRequestParams, LoggingLevel, Notification,
    ProtocolVersion, RequestId, ServerJsonRpcMessage, ServerNotification, ServerRequest,
    ServerResult,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, Service};
use serde_json::Value;
use tokio::sync::oneshot;

use super::changes::{self, Subscriptions};
use super::handler::Handler;
use super::message::{self, Incoming, MAX_BATCH_REPLY_BYTES, Reply, Request, Verbatim};
use super::requested::{record_refusal, record_unread};
use super::{Origin, Outlet, Server, deliver, peer};
use crate::catalog::{Catalog, RefusalReason};
use crate::policy::Caller;

/// How long a client has to answer a question. A person may be typing.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

type Answer = Result<Value, ErrorData>;

pub struct Session {
    pub(super) server: Arc<Server>,
    /// Set by the handshake, which 2026-07-28 does not have.
    peer: OnceLock<Peer<RoleServer>>,
    pub(super) log_level: Mutex<LoggingLevel>,
    pub(super) subscriptions: Subscriptions,
    /// The last generation of the catalog that the client has been told of.
    pub(super) generation: AtomicU64,
    /// The client's requests that did not end in their first poll, and so can be cancelled.
    running: Waiters<()>,
    /// Our requests that the client has yet to answer.
    asked: Waiters<Answer>,
    next_id: AtomicU64,
}

impl Session {
    pub fn new(server: Arc<Server>) -> Arc<Self> {
        Arc::new(Self {
            server,
            peer: OnceLock::new(),
            log_level: Mutex::new(LoggingLevel::Info),
            subscriptions: Subscriptions::default(),
            generation: AtomicU64::new(0),
            running: Waiters::default(),
            asked: Waiters::default(),
            next_id: AtomicU64::new(1),
        })
    }

    /// The version that the handshake agreed on.
    pub fn version(&self) -> Option<ProtocolVersion> {
        Some(self.peer.get()?.peer_info()?.protocol_version.clone())
    }

    /// Skips the handshake, for an HTTP client that sends no session id.
    pub fn assume(&self, version: ProtocolVersion) {
        self.greet(InitializeRequestParams::default().with_protocol_version(version));
    }

    pub(super) fn greet(&self, handshake: InitializeRequestParams) {
        self.peer
            .get_or_init(peer::detached)
            .set_peer_info(handshake);
        let generation = self.server.catalog.snapshot().generation;
        self.generation.store(generation, Relaxed);
    }

    /// The reply, unless the message needs none or is cancelled. Dropping the future cancels it too.
    pub async fn handle(self: Arc<Self>, incoming: Incoming, origin: Origin) -> Option<Reply> {
        match incoming {
            Incoming::One(ClientJsonRpcMessage::Request(request)) => {
                self.handle_request(request, origin).await
            }
            Incoming::One(message) => {
                self.note(message);
                None
            }
            Incoming::Batch(members) => self.handle_batch(members, origin).await,
            Incoming::Refused(error) => {
                Some(self.refuse(error, &origin.caller, RefusalReason::BadRequest))
            }
        }
    }

    async fn handle_request(self: &Arc<Self>, request: Request, origin: Origin) -> Option<Reply> {
        let (id, admission) = (request.id.clone(), origin.admission.clone());
        let mut work = pin!(async {
            let queued = Queued(&self.server.catalog, &origin.caller, &request);
            let _slots = admission.admit(&request.request, &*origin.outlet).await?;
            std::mem::forget(queued);
            // Boxed, so that a request takes little memory while it is queued.
            let dispatch = Box::pin(self.dispatch(request.request, request.id, origin));
            Some(AssertUnwindSafe(dispatch).catch_unwind().await)
        });
        // Most requests end within their first poll, before anyone could cancel them.
        let outcome = match futures::poll!(work.as_mut()) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => {
                let mut cancelled = self.running.expect(id.clone());
                tokio::select! {
                    biased;
                    Ok(()) = &mut cancelled.receiver => None,
                    outcome = work => outcome,
                }
            }
        };
        let panicked = || ErrorData::internal_error("toolcrib failed; see its log", None);
        Some(match outcome?.unwrap_or_else(|_| Err(panicked())) {
            Ok((result, verbatim)) => {
                Reply::One(ServerJsonRpcMessage::response(result, id), verbatim)
            }
            Err(error) => Reply::error(error, Some(id)),
        })
    }

    fn handle_batch(
        self: Arc<Self>,
        members: Vec<Incoming>,
        origin: Origin,
    ) -> BoxFuture<'static, Option<Reply>> {
        Box::pin(async move {
            if self.version() != Some(ProtocolVersion::V_2025_03_26) {
                let problem = "only protocol version 2025-03-26 has batches";
                let error = ErrorData::invalid_request(problem, None);
                let error = ServerJsonRpcMessage::error(error, None);
                return Some(self.refuse(error, &origin.caller, RefusalReason::BadRequest));
            }
            let total = AtomicUsize::new(0);
            let replies = members.into_iter().map(|member| async {
                let reply = match member.as_request() {
                    Some(one) if matches!(one.request, ClientRequest::InitializeRequest(_)) => {
                        let problem = "initialize cannot be batched";
                        let error = ErrorData::invalid_request(problem, None);
                        Reply::error(error, Some(one.id.clone()))
                    }
                    _ => self.clone().handle(member, origin.clone()).await?,
                };
                let json = reply.to_vec();
                let add = |sum| Some(sum + json.len()).filter(|&sum| sum <= MAX_BATCH_REPLY_BYTES);
                if total.try_update(Relaxed, Relaxed, add).is_ok() {
                    return Some(json);
                }
                let limit = MAX_BATCH_REPLY_BYTES >> 20;
                let why = format!("the limit for a batch's replies is {limit} MiB");
                Some(reply.dropped(ErrorCode::INTERNAL_ERROR, &why).to_vec())
            });
            let mut out = Vec::new();
            for reply in join_all(replies).await.into_iter().flatten() {
                out.push(if out.is_empty() { b'[' } else { b',' });
                out.extend(reply);
            }
            (!out.is_empty()).then(|| {
                out.push(b']');
                Reply::Batch(out)
            })
        })
    }

    /// Audits a message that could not be read, and so may have been a call.
    pub fn refuse(
        &self,
        error: ServerJsonRpcMessage,
        caller: &Caller,
        reason: RefusalReason,
    ) -> Reply {
        let reply = Reply::One(error, None);
        record_unread(&self.server.catalog, &caller.id, reply.id(), "", reason);
        reply
    }

    /// Tells a client that made a handshake what changes, until the server closes.
    pub async fn push_changes(self: Arc<Self>, origin: Origin) {
        changes::push(&self, &origin).await;
    }

    /// Takes in a notification or a response.
    fn note(&self, message: ClientJsonRpcMessage) {
        match message {
            ClientJsonRpcMessage::Notification(message) => {
                if let ClientNotification::CancelledNotification(cancelled) = message.notification
                    && let Some(id) = cancelled.params.request_id
                {
                    self.running.wake(&id, ());
                }
            }
            ClientJsonRpcMessage::Response(response) => {
                if let ClientResult::CustomResult(result) = response.result {
                    self.asked.wake(&response.id, Ok(result.0));
                }
            }
            ClientJsonRpcMessage::Error(error) => {
                if let Some(id) = error.id {
                    self.asked.wake(&id, Err(error.error));
                }
            }
            ClientJsonRpcMessage::Request(_) => {}
        }
    }

    async fn dispatch(
        self: &Arc<Self>,
        mut request: ClientRequest,
        id: RequestId,
        origin: Origin,
    ) -> Result<(ServerResult, Option<Verbatim>), ErrorData> {
        let default_peer = || self.server.default_peer.get_or_init(peer::detached);
        let peer = self.peer.get().unwrap_or_else(default_peer);
        let mut context = RequestContext::new(id.clone(), peer.clone());
        if !request.get_meta().is_empty() {
            context.meta = std::mem::take(request.get_meta_mut());
        }
        let mut events = None;
        let mut _relay = None;
        let mut has_version = true;
        match &request {
            ClientRequest::InitializeRequest(_) | ClientRequest::PingRequest(_) => {}
            _ if self.peer.get().is_none() && context.meta.protocol_version().is_none() => {
                has_version = false;
            }
            ClientRequest::SubscriptionsListenRequest(listen) => {
                changes::check_filter(&listen.params.notifications)?;
                // Before rmcp acknowledges, so that nothing after the acknowledgement is missed.
                events = Some(self.server.catalog.events());
                let uris = listen
                    .params
                    .notifications
                    .resource_subscriptions
                    .as_deref();
                changes::tell_plugins(&self.server, &origin.caller, uris.unwrap_or_default()).await;
                context.peer = _relay
                    .insert(peer::relay(origin.outlet.clone()))
                    .peer()
                    .clone();
            }
            _ => {}
        }
        let handler = Handler {
            session: self.clone(),
            origin,
            events: Mutex::new(events),
            arguments: Mutex::new(message::arguments(&request).cloned()),
            verbatim: Mutex::new(None),
        };
        let result = if has_version {
            handler.handle_request(request, context).await
        } else {
            let problem = "send initialize first, or put io.modelcontextprotocol/protocolVersion \
                           and io.modelcontextprotocol/clientCapabilities in the request's _meta";
            Err(ErrorData::invalid_params(problem, None))
        };
        // A call whose arguments were never taken was refused for its protocol version.
        if handler.arguments.into_inner().is_some() {
            let (caller, reason) = (&handler.origin.caller.id, RefusalReason::BadRequest);
            record_unread(
                &self.server.catalog,
                caller,
                Some(&id),
                "tools/call",
                reason,
            );
        }
        Ok((result?, handler.verbatim.into_inner()))
    }

    /// Sends the client a request of our own. An error says why there is no answer.
    pub(super) async fn ask(
        &self,
        request: ServerRequest,
        outlet: &dyn Outlet,
    ) -> Result<Value, String> {
        let id = RequestId::Number(self.next_id.fetch_add(1, Relaxed) as i64);
        let mut answer = self.asked.expect(id.clone());
        let mut cancel = CancelOnDrop {
            id: Some(id.clone()),
            outlet,
        };
        let exchange = async {
            deliver(outlet, &ServerJsonRpcMessage::request(request, id)).await;
            tokio::select! {
                biased;
                answer = &mut answer.receiver => answer.ok(),
                () = self.server.closed.cancelled() => None,
            }
        };
        match tokio::time::timeout(ANSWER_TIMEOUT, exchange).await {
            Ok(Some(answer)) => {
                cancel.id = None;
                answer.map_err(|error| {
                    format!("the client answered with an error: {}", error.message)
                })
            }
            Ok(None) => Err("the server is stopping".into()),
            Err(_) => Err(format!(
                "none came in {} minutes",
                ANSWER_TIMEOUT.as_secs() / 60
            )),
        }
    }
}

/// Audits a request that is dropped while it waits for admission, which the catalog never sees.
struct Queued<'a>(&'a Catalog, &'a Caller, &'a Request);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        record_refusal(self.0, &self.1.id, self.2, RefusalReason::Busy);
    }
}

/// Cancels a question to the client when nobody waits for its answer any more.
struct CancelOnDrop<'a> {
    id: Option<RequestId>,
    outlet: &'a dyn Outlet,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let cancelled = Notification::new(CancelledNotificationParam::new(Some(id), None));
            let cancelled = ServerNotification::CancelledNotification(cancelled);
            self.outlet
                .send(&ServerJsonRpcMessage::notification(cancelled));
        }
    }
}

/// Futures that each wait for a message about one request.
struct Waiters<T>(Mutex<HashMap<RequestId, oneshot::Sender<T>>>);

struct Waiter<'a, T> {
    waiters: &'a Waiters<T>,
    id: RequestId,
    receiver: oneshot::Receiver<T>,
}

impl<T> Default for Waiters<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Waiters<T> {
    fn expect(&self, id: RequestId) -> Waiter<'_, T> {
        let (sender, receiver) = oneshot::channel();
        self.0.lock().insert(id.clone(), sender);
        Waiter {
            waiters: self,
            id,
            receiver,
        }
    }

    fn wake(&self, id: &RequestId, value: T) {
        if let Some(sender) = self.0.lock().remove(id) {
            let _ = sender.send(value);
        }
    }
}

impl<T> Drop for Waiter<'_, T> {
    fn drop(&mut self) {
        self.receiver.close();
        let mut waiters = self.waiters.0.lock();
        // A careless client may have given the id to another request by now.
        if waiters
            .get(&self.id)
            .is_some_and(oneshot::Sender::is_closed)
        {
            waiters.remove(&self.id);
        }
    }
}
