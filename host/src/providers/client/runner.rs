//! Puts the catalog's requests to a server.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::json;

use super::connection::Lease;
use super::handshake::{Broken, Era};
use super::inbox::{Event, NoResult};
use super::listing::NO_RESOURCES;
use super::peer::Message;
use super::pool::{Pool, Slot};
use super::server::is_local;
use super::version::{Version, held_back_reason};
use super::{Error, questions, translate};
use crate::json::{Json, quoted};
use crate::model::{
    Completion, CompletionQuery, Content, Failure, Page, PromptResult, ResourceContents, Subject,
    ToolResult,
};
use crate::policy::{Caller, Incidents};
use crate::providers::breaker::{Fault, Try};
use crate::providers::{CallContext, Reply, Runner, Stop};

/// Reading this much JSON can take a millisecond, so it is done on another thread.
const LARGE_RESULT: usize = 256 << 10;

const REMOTE_LIST_WAIT: Duration = Duration::from_secs(1);

const RESOURCE_NOT_FOUND: i64 = -32002;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

pub struct ServerRunner {
    pub version: Arc<Version>,
    pub pool: Arc<Pool>,
}

/// What one kind of request gives.
trait Output: Sized + Send + 'static {
    const READ: fn(&str) -> Result<Self, String>;

    /// What the server says went wrong, if it says so in a result.
    fn error_text(&self) -> Option<String> {
        None
    }

    /// What stands for a JSON-RPC error with this code, if the error is not to be passed on as it is.
    fn instead_of(_code: i64, _message: &str) -> Option<Result<Self, Failure>> {
        None
    }
}

impl Output for ToolResult {
    const READ: fn(&str) -> Result<Self, String> = translate::tool_result;

    fn error_text(&self) -> Option<String> {
        let texts = self.content.iter().filter_map(|block| match block {
            Content::Text(block) => Some(block.text.as_str()),
            _ => None,
        });
        self.is_error.then(|| texts.collect::<Vec<_>>().join("\n"))
    }
}

impl Output for Vec<ResourceContents> {
    const READ: fn(&str) -> Result<Self, String> = translate::resource_contents;

    /// The two eras have different codes for it.
    fn instead_of(code: i64, message: &str) -> Option<Result<Self, Failure>> {
        matches!(code, RESOURCE_NOT_FOUND | INVALID_PARAMS)
            .then(|| Err(Failure::NotFound(message.into())))
    }
}

impl Output for Page {
    const READ: fn(&str) -> Result<Self, String> = translate::page;

    fn instead_of(code: i64, _: &str) -> Option<Result<Self, Failure>> {
        (code == METHOD_NOT_FOUND).then(|| Ok(Self::default()))
    }
}

impl Output for PromptResult {
    const READ: fn(&str) -> Result<Self, String> = translate::prompt_result;
}

impl Output for Completion {
    const READ: fn(&str) -> Result<Self, String> = translate::completion;

    fn instead_of(code: i64, _: &str) -> Option<Result<Self, Failure>> {
        (code == METHOD_NOT_FOUND).then(|| Ok(Self::default()))
    }
}

/// One round of one request.
struct Round<'a> {
    runner: &'a ServerRunner,
    slot: Arc<Slot>,
    message: Message,
    tool: Option<&'a str>,
    call: Arc<CallContext>,
    incidents: Incidents,
}

impl ServerRunner {
    async fn request<T: Output>(
        &self,
        message: Message,
        tool: Option<&str>,
        call: CallContext,
    ) -> Reply<T> {
        let incidents = Incidents::default();
        call.usage.follow(&incidents);
        // A process that broke off would do so again. Whether a tool is safe to repeat is its
        // server's own business, so here its word is enough.
        let is_repeatable =
            call.read_only && call.state.is_none() && !self.pool.server.connector.starts_server();
        let round = Round {
            runner: self,
            slot: self.pool.slot(&call.caller),
            message,
            tool,
            call: Arc::new(call),
            incidents,
        };
        let reply = round
            .slot
            .breaker
            .run(is_repeatable, || round.attempt())
            .await;
        match round.call.usage.noted().limit {
            Some(limit) => Err(Stop::Limit(limit)),
            None => reply,
        }
    }

    fn name(&self) -> &str {
        &self.pool.server.name
    }

    fn returned(&self, what: String) -> Failure {
        self.pool.plugin.warn(&format!("returned {what}"));
        Failure::Failed(format!("The plugin {} returned {what}", self.name()))
    }
}

impl Round<'_> {
    async fn attempt<T: Output>(&self) -> Try<T> {
        let mut may_reopen = true;
        loop {
            let leased = self
                .runner
                .pool
                .lease(&self.slot, &self.call.caller, &self.incidents);
            let lease = match leased.await {
                Ok(lease) => lease,
                Err(broken) => return self.broken(broken, false),
            };
            let (connection, peer) = (&lease.connection, &lease.connection.peer);
            let error = match self.exchange(&lease).await {
                Ok(tried) => return tried,
                Err(error) => error,
            };
            if matches!(error, Error::Expired) {
                connection.retire();
                if std::mem::take(&mut may_reopen) {
                    continue;
                }
            }
            let broken = Broken::on(peer, error);
            self.explain(&lease, &broken.output).await;
            return match self.broken(broken, true) {
                Try::Failed {
                    reply: Err(stop), ..
                } if peer.inbox.ending().is_some() && !connection.count_end() => Try::Stopped(stop),
                tried => tried,
            };
        }
    }

    async fn exchange<T: Output>(&self, lease: &Lease) -> Result<Try<T>, Error> {
        let (connection, call) = (&lease.connection, &self.call);
        let (peer, name) = (&connection.peer, self.runner.name());
        let stopped = |text| Ok(Try::Stopped(Failure::Failed(text).into()));
        let mut request = if connection.hello.era == Era::Legacy && call.state.is_some() {
            let Some(request) = connection.parked.resume(call) else {
                return stopped(format!(
                    "{name} no longer waits for this answer. Make the call again."
                ));
            };
            request
        } else if let Some(refusal) = self.held_back(lease) {
            return stopped(refusal);
        } else {
            connection.finish_subscribing().await;
            match connection.hello.era {
                Era::Modern if call.state.is_some() || !call.answers.is_empty() => {
                    peer.start(&self.with_answers(), Some(call))
                }
                _ => peer.start(&self.message, Some(call)),
            }
        };
        let reply = loop {
            match request.next().await {
                Event::Reply(Ok(result)) => break self.read(result, connection.hello.era).await,
                Event::Reply(Err(NoResult::Transport(error))) => return Err(error),
                Event::Reply(Err(NoResult::Rpc(json))) => {
                    let error = translate::rpc_error(&json);
                    self.explain(lease, &error.message).await;
                    break T::instead_of(error.code, &error.message)
                        .unwrap_or(Err(Failure::Other(json)));
                }
                Event::Questions(mut asked) => {
                    let settings = &peer.plugin.settings;
                    questions::refuse_unanswerable(
                        &mut asked,
                        &peer.inbox,
                        settings,
                        call,
                        &self.incidents,
                    );
                    if !asked.is_empty() {
                        let input = connection.parked.park(request, asked, &peer.inbox);
                        break Err(Failure::InputRequired(input));
                    }
                }
            }
        };
        self.slot.fruitless_starts.store(0, Relaxed);
        if let Some(text) = reply.as_ref().ok().and_then(T::error_text) {
            self.explain(lease, &text).await;
        }
        Ok(Try::Answered(reply.map_err(Stop::from)))
    }

    /// The catalog lists the pinned definition, but this connection may have another.
    fn held_back(&self, lease: &Lease) -> Option<String> {
        let (tool, version) = (self.tool?, &self.runner.version);
        let objection = lease
            .connection
            .check_tool(tool, |digest| version.pins.objection(tool, digest))?;
        let reason = held_back_reason(&version.server, objection);
        Some(format!(
            "The tool {tool} of {} is {reason}",
            self.runner.name()
        ))
    }

    fn with_answers(&self) -> Message {
        let answers = self
            .call
            .answers
            .iter()
            .map(|it| format!("{}:{}", quoted(&it.key), it.value));
        let answers = format!("{{{}}}", answers.collect::<Vec<_>>().join(","));
        let message = self
            .message
            .clone()
            .text("requestState", self.call.state.as_deref());
        match self.call.answers.is_empty() {
            true => message,
            false => message.json("inputResponses", &answers),
        }
    }

    async fn read<T: Output>(&self, result: String, era: Era) -> Result<T, Failure> {
        let is_large = result.len() >= LARGE_RESULT;
        let read = move || {
            if era == Era::Modern
                && let Some(input) = translate::input_required(&result)?
            {
                return Ok(Err(Failure::InputRequired(input)));
            }
            T::READ(&result).map(Ok)
        };
        let read = match is_large {
            true => (tokio::task::spawn_blocking(read).await)
                .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
            false => read(),
        };
        read.map_err(|what| self.runner.returned(what))?
    }

    async fn explain(&self, lease: &Lease, error: &str) {
        for denial in lease.denials_behind(error).await {
            self.incidents.deny(denial);
        }
    }

    /// `was_open` is false if the error came from opening the connection, before the request.
    fn broken<T>(&self, broken: Broken, was_open: bool) -> Try<T> {
        let text = broken.text();
        let failure = |text| Stop::from(Failure::Failed(format!("{} {text}", self.runner.name())));
        let failed = |stop, cause: &str, was_sent, retry_after| Try::Failed {
            reply: Err(stop),
            fault: Fault {
                cause: format!("it {cause}"),
                was_sent,
                retry_after,
            },
        };
        // A process that failed to start is not tried again for the same call.
        let is_final = was_open || self.runner.pool.server.connector.starts_server();
        match broken.error {
            Error::Down {
                cause,
                was_sent,
                retry_after,
            } => failed(failure(text), &cause, was_sent && is_final, retry_after),
            Error::Crashed(cause) => failed(Stop::Trap(text), &cause, true, None),
            Error::Busy { retry_after, .. } => Try::Busy {
                reply: Err(failure(text)),
                retry_after,
            },
            Error::Limit(limit) => Try::Stopped(Stop::Limit(limit)),
            Error::Expired | Error::Rejected(_) | Error::Refused(_) => Try::Stopped(failure(text)),
        }
    }
}

#[async_trait]
impl Runner for ServerRunner {
    /// Starts the process, or waits to hear whether a cancelled call has left it stuck.
    fn prepare<'a>(&'a self, call: &'a CallContext) -> Option<BoxFuture<'a, Reply<()>>> {
        if call.is_listing || !self.pool.server.connector.starts_server() {
            return None;
        }
        let slot = self.pool.slot(&call.caller);
        let connection = slot.connection();
        if connection.as_ref().is_some_and(|it| !it.peer.is_in_doubt()) || slot.breaker.is_open() {
            return None;
        }
        let prepared = async move {
            // The server may be stuck only for want of the answers that this round brings.
            if let Some(connection) = connection.filter(|_| call.state.is_none()) {
                connection.peer.doubt_settled().await;
            }
            // The request itself reports a failure, through the breaker.
            let _ = self
                .pool
                .lease(&slot, &call.caller, &Incidents::default())
                .await;
            Ok(())
        };
        Some(prepared.boxed())
    }

    fn subscribe(&self, caller: &Caller, uri: &str) {
        let slot = self.pool.slot(caller);
        slot.state.subscribe(uri);
        if let Some(connection) = slot.connection() {
            connection.subscribe();
        }
    }

    async fn call_tool(
        &self,
        name: &str,
        arguments: &Json,
        call: CallContext,
    ) -> Reply<ToolResult> {
        let mut message = Message::new("tools/call")
            .named("name", name)
            .json("arguments", arguments.text());
        let schema = self.version.mirroring.get(name);
        message.mirrored = schema.map(|schema| (schema.clone(), arguments.clone()));
        self.request(message, Some(name), call).await
    }

    /// The first page that this caller last got stands in if there is no connection, and for a
    /// remote server that is slow or down.
    async fn list_resources(&self, cursor: Option<&str>, call: CallContext) -> Reply<Page> {
        let slot = self.pool.slot(&call.caller);
        let is_remote = !self.pool.server.connector.starts_server();
        let known = match is_local(&call.caller) {
            _ if cursor.is_some() => None,
            true => self.pool.server.listing().map(|it| it.resources.clone()),
            false => {
                let mut known = slot.state.resources.lock();
                let before = known.clone();
                // So only a caller's first listing can wait. A later connection announces the rest.
                if is_remote && before.is_none() {
                    *known = Some(NO_RESOURCES.into());
                }
                before
            }
        };
        let message = Message::new("resources/list").text("cursor", cursor);
        let asking = self.request(message, None, call);
        let Some(known) = known else {
            return asking.await;
        };
        if slot.connection().is_some() {
            if !is_remote {
                return asking.await;
            }
            if let Ok(Ok(page)) = tokio::time::timeout(REMOTE_LIST_WAIT, asking).await {
                return Ok(page);
            }
        }
        Ok(translate::page(&known).map_err(|what| self.returned(what))?)
    }

    async fn read_resource(&self, uri: &str, call: CallContext) -> Reply<Vec<ResourceContents>> {
        self.request(Message::new("resources/read").named("uri", uri), None, call)
            .await
    }

    async fn get_prompt(
        &self,
        name: &str,
        arguments: &str,
        call: CallContext,
    ) -> Reply<PromptResult> {
        let message = Message::new("prompts/get")
            .named("name", name)
            .json("arguments", arguments);
        self.request(message, None, call).await
    }

    async fn complete(&self, query: CompletionQuery, call: CallContext) -> Reply<Completion> {
        let subject = match query.subject {
            Subject::Prompt(name) => json!({ "type": "ref/prompt", "name": name }),
            Subject::Template(uri) => json!({ "type": "ref/resource", "uri": uri }),
        };
        let argument = json!({ "name": query.argument, "value": query.typed });
        let message = Message::new("completion/complete")
            .json("ref", &subject.to_string())
            .json("argument", &argument.to_string())
            .json("context", &format!(r#"{{"arguments":{}}}"#, query.filled));
        self.request(message, None, call).await
    }
}
