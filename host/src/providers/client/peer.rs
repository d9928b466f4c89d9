//! Sends requests over one transport, and cancels those that are given up.

use std::fmt::Write;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::handshake::{CLIENT_INFO, MODERN};
use super::inbox::{Event, NoResult, Owner, Response};
use super::{ConnectRequest, Connector, Error, Inbox, Outgoing, Transport, questions};
use crate::json::{Json, quoted};
use crate::policy::{Caller, Incidents};
use crate::providers::{CallContext, PluginContext};

/// How long a process has to show that it has stopped a cancelled call.
const CANCEL_WAIT: Duration = Duration::from_secs(3);
/// A process that uses more of a processor than this, with no request, has not stopped.
const IDLE_SHARE: f32 = 0.1;

const META: &str = "io.modelcontextprotocol";

/// A request, before it has an id.
#[derive(Clone)]
pub struct Message {
    pub method: &'static str,
    /// Each member of `params`, followed by a comma.
    members: String,
    name: Option<String>,
    pub mirrored: Option<(Arc<Json>, Json)>,
}

impl Message {
    pub fn new(method: &'static str) -> Self {
        Self {
            method,
            members: String::new(),
            name: None,
            mirrored: None,
        }
    }

    /// `json` must be on one line.
    pub fn json(mut self, key: &str, json: &str) -> Self {
        let _ = write!(self.members, "\"{key}\":{json},");
        self
    }

    pub fn text(self, key: &str, text: Option<&str>) -> Self {
        match text {
            Some(text) => self.json(key, &quoted(text)),
            None => self,
        }
    }

    /// The member that says which tool, prompt or resource is meant.
    pub fn named(mut self, key: &str, name: &str) -> Self {
        self.name = Some(name.into());
        self.text(key, Some(name))
    }
}

pub struct Peer {
    pub plugin: Arc<PluginContext>,
    pub inbox: Inbox,
    pub transport: Box<dyn Transport>,
    /// None until the handshake names one.
    version: Mutex<Option<&'static str>>,
    can_restart: bool,
    /// Cancelled calls after which the server has not answered yet.
    unconfirmed: watch::Sender<u32>,
    /// Held while its processor time is watched. One watcher is enough.
    watching: tokio::sync::Mutex<()>,
    runtime: Handle,
}

impl Peer {
    pub async fn connect(
        connector: &dyn Connector,
        plugin: &Arc<PluginContext>,
        caller: &Arc<Caller>,
        incidents: &Incidents,
    ) -> Result<OpenPeer, Error> {
        let (inbox, mut answers) = Inbox::new(plugin, caller);
        let link = ConnectRequest {
            plugin: plugin.clone(),
            caller: caller.clone(),
            incidents: incidents.clone(),
            inbox: inbox.clone(),
        };
        let peer = Arc::new(Self {
            transport: connector.connect(link).await?,
            plugin: plugin.clone(),
            inbox,
            version: Mutex::default(),
            can_restart: connector.starts_server(),
            unconfirmed: watch::Sender::new(0),
            watching: Default::default(),
            runtime: Handle::current(),
        });
        let sender = peer.clone();
        peer.spawn(async move {
            while let Some(text) = answers.recv().await {
                let answer = sender.outgoing(text, None);
                sender.in_time(sender.transport.send(answer)).await;
            }
        });
        Ok(OpenPeer(peer))
    }

    pub fn set_version(&self, version: Option<&'static str>) {
        *self.version.lock() = version;
    }

    pub fn is_modern(&self) -> bool {
        *self.version.lock() == Some(MODERN)
    }

    /// Runs `work` for as long as the connection is open.
    pub fn spawn(
        &self,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let inbox = self.inbox.clone();
        self.runtime.spawn(async move {
            tokio::select! {
                () = inbox.closed() => {}
                () = work => {}
            }
        })
    }

    /// Holds work that no call waits for to the plugin's timeout.
    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        timeout(self.plugin.settings.limits.timeout, work)
            .await
            .ok()
    }

    /// The request goes out when it is first awaited.
    pub fn start(self: &Arc<Self>, message: &Message, call: Option<&Arc<CallContext>>) -> Request {
        let owner = call.cloned().map_or(Owner::Client, Owner::Call);
        let id = self.inbox.expect(owner);
        let (method, members) = (message.method, &message.members);
        let meta = self.meta(id, call.map(Arc::as_ref));
        let start = format_args!(r#""jsonrpc":"2.0","id":{id},"method":"{method}""#);
        let text = match meta.strip_suffix(',') {
            Some(meta) => format!(r#"{{{start},"params":{{{members}"_meta":{{{meta}}}}}}}"#),
            None => format!(
                r#"{{{start},"params":{{{}}}}}"#,
                members.trim_end_matches(',')
            ),
        };
        let outgoing = Outgoing {
            id: Some(id),
            name: message.name.clone(),
            mirrored: message.mirrored.clone(),
            ..self.outgoing(text, Some(method))
        };
        let peer = self.clone();
        let sending = async move {
            if let Err(error) = peer.transport.send(outgoing).await {
                peer.inbox.reply(id, Err(NoResult::Transport(error)));
            }
        };
        Request {
            peer: self.clone(),
            id,
            sending: Some(sending.boxed()),
            call_started: call.map(|_| Instant::now()),
            // The protocol forbids cancelling `initialize`.
            needs_cancel: !matches!(method, "initialize" | "server/discover"),
        }
    }

    /// A request of the client's own.
    pub async fn request(self: &Arc<Self>, message: Message) -> Response {
        self.start(&message, None).reply().await
    }

    pub async fn notify(&self, method: &'static str, params: &str) -> Result<(), Error> {
        let text = format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#);
        self.transport.send(self.outgoing(text, Some(method))).await
    }

    /// Whether a call was cancelled, and it is not known yet if the server still answers.
    pub fn is_in_doubt(&self) -> bool {
        *self.unconfirmed.borrow() > 0
    }

    pub async fn doubt_settled(&self) {
        let mut unconfirmed = self.unconfirmed.subscribe();
        tokio::select! {
            () = self.inbox.closed() => {}
            _ = unconfirmed.wait_for(|count| *count == 0) => {}
            () = sleep(CANCEL_WAIT * 2) => {}
        }
    }

    fn outgoing(&self, text: String, method: Option<&'static str>) -> Outgoing {
        Outgoing {
            text,
            id: None,
            method,
            version: *self.version.lock(),
            name: None,
            mirrored: None,
        }
    }

    /// The members of `_meta`, each followed by a comma.
    fn meta(&self, id: u64, call: Option<&CallContext>) -> String {
        let mut meta = String::new();
        let has_client = call.is_some_and(|call| call.client.is_some());
        if has_client {
            let _ = write!(meta, r#""progressToken":{id},"#);
        }
        if let Some(parent) = call.and_then(|call| call.traceparent.as_deref()) {
            let _ = write!(meta, r#""traceparent":{},"#, quoted(parent));
        }
        if self.is_modern() {
            let capabilities = questions::capabilities(&self.plugin.settings, call);
            let _ = write!(
                meta,
                r#""{META}/protocolVersion":"{MODERN}","{META}/clientInfo":{CLIENT_INFO},"{META}/clientCapabilities":{capabilities},"#
            );
            if has_client {
                // The client's own level is applied on the way to it.
                let _ = write!(meta, r#""{META}/logLevel":"debug","#);
            }
        }
        meta
    }

    async fn cancel(&self, id: u64) {
        let params = format!(r#"{{"requestId":{id}}}"#);
        self.in_time(self.notify("notifications/cancelled", &params))
            .await;
    }

    /// A server need not reply to a cancelled request. So it counts as having stopped the call if it
    /// answers another request and, after a timeout, leaves the processor alone.
    async fn cancel_or_restart(self: Arc<Self>, id: u64, has_timed_out: bool) {
        let answering = async {
            self.cancel(id).await;
            let probe = if self.is_modern() {
                "server/discover"
            } else {
                "ping"
            };
            self.request(Message::new(probe)).await
        };
        let waited = async {
            // A server that takes one request at a time may be busy with an earlier one.
            while self.inbox.has_call_before(id) {
                sleep(CANCEL_WAIT / 10).await;
            }
            sleep(CANCEL_WAIT).await;
        };
        let answers = tokio::select! {
            biased;
            _ = answering => true,
            () = waited => false,
        };
        if answers {
            self.unconfirmed.send_modify(|count| *count -= 1);
        }
        if !answers || has_timed_out && self.keeps_computing().await {
            let cause = "was stopped, because it went on with a call that was cancelled";
            self.inbox.close(Error::Crashed(cause.into()));
        }
    }

    async fn keeps_computing(&self) -> bool {
        let Ok(_watching) = self.watching.try_lock() else {
            return false;
        };
        loop {
            let (last_id, before) = (self.inbox.last_id(), self.transport.cpu_time());
            let was_busy = self.inbox.has_call_before(u64::MAX);
            sleep(CANCEL_WAIT).await;
            // While it has other requests, its processor time says nothing.
            if before.is_none() || !was_busy && self.inbox.last_id() == last_id {
                let used = self.transport.cpu_time().zip(before);
                return used.is_some_and(|(now, before)| {
                    now.saturating_sub(before) > CANCEL_WAIT.mul_f32(IDLE_SHARE)
                });
            }
        }
    }
}

/// Closes the connection when it is dropped, which ends every task that holds the peer.
pub struct OpenPeer(Arc<Peer>);

impl std::ops::Deref for OpenPeer {
    type Target = Arc<Peer>;

    fn deref(&self) -> &Arc<Peer> {
        &self.0
    }
}

impl Drop for OpenPeer {
    fn drop(&mut self) {
        self.inbox.close(Error::Crashed("was stopped".into()));
    }
}

/// Dropping it before its reply cancels it.
pub struct Request {
    peer: Arc<Peer>,
    id: u64,
    sending: Option<BoxFuture<'static, ()>>,
    /// When the round began, unless the request is the client's own.
    call_started: Option<Instant>,
    needs_cancel: bool,
}

impl Request {
    pub async fn next(&mut self) -> Event {
        let event = poll_fn(|context| {
            if let Some(sending) = &mut self.sending
                && sending.poll_unpin(context).is_ready()
            {
                self.sending = None;
            }
            self.peer.inbox.poll(self.id, context)
        });
        let event = event.await;
        self.needs_cancel &= !matches!(event, Event::Reply(_));
        event
    }

    /// For a request of the client's own, which gets no questions.
    pub async fn reply(mut self) -> Response {
        loop {
            if let Event::Reply(reply) = self.next().await {
                return reply;
            }
        }
    }

    /// Lets the request go on with no call that waits for it.
    pub fn park(&mut self) {
        self.peer.inbox.set_owner(self.id, Owner::Parked);
        self.call_started = None;
        if let Some(sending) = self.sending.take() {
            let task = AbortOnDropHandle::new(self.peer.spawn(sending));
            self.sending = Some(task.map(drop).boxed());
        }
    }

    pub fn resume(&mut self, call: &Arc<CallContext>) {
        self.peer
            .inbox
            .set_owner(self.id, Owner::Call(call.clone()));
        self.call_started = Some(Instant::now());
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        let needs_cancel = self.needs_cancel && self.peer.inbox.is_waiting(self.id);
        self.peer.inbox.forget(self.id);
        if !needs_cancel {
            return;
        }
        let (peer, id) = (self.peer.clone(), self.id);
        match self.call_started.filter(|_| peer.can_restart) {
            Some(started) => {
                // A timeout and a cancellation both drop the request. The timeout began earlier.
                let has_timed_out = started.elapsed() >= peer.plugin.settings.limits.timeout / 2;
                peer.unconfirmed.send_modify(|count| *count += 1);
                self.peer.spawn(peer.cancel_or_restart(id, has_timed_out))
            }
            None => self.peer.spawn(async move { peer.cancel(id).await }),
        };
    }
}
