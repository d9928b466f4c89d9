//! Hands each message from a server to the request that it belongs to.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::json::quoted;
use crate::model::{Change, Level};
use crate::policy::Caller;
use crate::policy::text::{clipped, shorten};
use crate::providers::{CallContext, PluginContext};

/// Escapes and base64 make a message up to three times as long as the result in it.
const BYTES_PER_OUTPUT_BYTE: u64 = 3;
/// So that a small `output` limit leaves room for the list of tools.
const SHORTEST_LIMIT: u64 = 4 << 20;

/// As many as the catalog passes on in one round.
const MOST_QUESTIONS: usize = 16;
/// A question that comes for a parked call stays in memory until that call's next round.
const LARGEST_KEPT: usize = 64 << 10;
/// Answers that wait to be sent. A server that asks faster than it reads goes without the rest.
const MOST_ANSWERS: usize = 64;
const LONGEST_ID: usize = 256;
const LONGEST_URI: usize = 4096;

const METHOD_NOT_FOUND: i32 = -32601;

/// The lists that a server can say have changed, as bits.
pub(super) const TOOLS: u8 = 1;
pub(super) const PROMPTS: u8 = 2;
pub(super) const RESOURCES: u8 = 4;

/// Where a transport puts what the server sends.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    plugin: Arc<PluginContext>,
    caller: Arc<Caller>,
    state: Mutex<State>,
    closed: CancellationToken,
    answers: mpsc::Sender<String>,
    changed_lists: AtomicU8,
    on_change: Notify,
    on_acknowledged: Notify,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: BTreeMap<u64, Waiting>,
    ending: Option<Error>,
}

struct Waiting {
    owner: Owner,
    since: Instant,
    reply: Option<Response>,
    questions: Vec<Question>,
    waker: Option<Waker>,
}

/// Who waits for a reply.
pub(super) enum Owner {
    /// The client itself, as for a listing.
    Client,
    Call(Arc<CallContext>),
    /// A call whose user is being asked something.
    Parked,
}

/// A result, as JSON text.
pub(super) type Response = Result<String, NoResult>;

pub(super) enum NoResult {
    /// A JSON-RPC error object.
    Rpc(String),
    Transport(Error),
}

pub(super) enum Event {
    Reply(Response),
    Questions(Vec<Question>),
}

/// A request from the server, which it makes before 2026-07-28.
pub(super) struct Question {
    /// As JSON.
    pub id: String,
    pub method: String,
    pub params: String,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<Cow<'a, str>>,
    params: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// The parameters of every notification that is passed on.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Notice<'a> {
    #[serde(borrow)]
    progress_token: Option<&'a RawValue>,
    progress: f64,
    total: Option<f64>,
    message: Option<String>,
    level: String,
    data: Option<&'a RawValue>,
    uri: String,
}

impl Inbox {
    /// Takes one message, or a batch. `related` is the request on whose stream it came.
    /// False if it is not JSON-RPC.
    pub fn receive(&self, text: &str, related: Option<u64>) -> bool {
        let one = |text: &str| {
            let message = text.starts_with('{').then(|| serde_json::from_str(text));
            matches!(
                message.map(|it| it.map(|it| self.route(it, related))),
                Some(Ok(()))
            )
        };
        let text = text.trim_start();
        if !text.starts_with('[') {
            return one(text);
        }
        let batch: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
        !batch.is_empty() && batch.iter().all(|message| one(message.get()))
    }

    /// Ends the connection, and fails every request that waits. The first error stands.
    pub fn close(&self, error: Error) {
        let mut state = self.0.state.lock();
        state.ending.get_or_insert(error);
        state.waiting.values_mut().for_each(Waiting::wake);
        drop(state);
        self.0.closed.cancel();
    }

    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }

    /// Whether this request still has no reply.
    pub fn is_waiting(&self, id: u64) -> bool {
        let state = self.0.state.lock();
        state.waiting.get(&id).is_some_and(|it| it.reply.is_none())
    }

    /// The server had no way to announce changes for a while, so its lists are read again.
    pub fn note_missed_changes(&self) {
        self.note_changed(TOOLS | PROMPTS | RESOURCES);
    }

    /// Past this many bytes in one message, stop reading and give `Error::Limit(Limit::Output)`.
    pub fn longest_message(&self) -> usize {
        let output = self.0.plugin.settings.limits.output;
        let bytes = output.saturating_mul(BYTES_PER_OUTPUT_BYTE);
        bytes.max(SHORTEST_LIMIT).try_into().unwrap_or(usize::MAX)
    }

    /// The receiver gets the answers to the server's own requests, to send them.
    pub(super) fn new(
        plugin: &Arc<PluginContext>,
        caller: &Arc<Caller>,
    ) -> (Self, mpsc::Receiver<String>) {
        let (answers, to_send) = mpsc::channel(MOST_ANSWERS);
        let shared = Shared {
            plugin: plugin.clone(),
            caller: caller.clone(),
            state: Mutex::default(),
            closed: CancellationToken::new(),
            answers,
            changed_lists: AtomicU8::new(0),
            on_change: Notify::new(),
            on_acknowledged: Notify::new(),
        };
        (Self(Arc::new(shared)), to_send)
    }

    /// Why the connection is closed, if it is.
    pub(super) fn ending(&self) -> Option<Error> {
        self.0.state.lock().ending.clone()
    }

    /// Gives a new request its id.
    pub(super) fn expect(&self, owner: Owner) -> u64 {
        let mut state = self.0.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        let waiting = Waiting {
            owner,
            since: Instant::now(),
            reply: None,
            questions: Vec::new(),
            waker: None,
        };
        state.waiting.insert(id, waiting);
        id
    }

    pub(super) fn set_owner(&self, id: u64, owner: Owner) {
        if let Some(waiting) = self.0.state.lock().waiting.get_mut(&id) {
            (waiting.owner, waiting.since) = (owner, Instant::now());
        }
    }

    pub(super) fn poll(&self, id: u64, context: &Context<'_>) -> Poll<Event> {
        let state = &mut *self.0.state.lock();
        let Some(waiting) = state.waiting.get_mut(&id) else {
            return Poll::Pending;
        };
        let ended = || Some(Err(NoResult::Transport(state.ending.clone()?)));
        if let Some(reply) = waiting.reply.take().or_else(ended) {
            Poll::Ready(Event::Reply(reply))
        } else if waiting.questions.is_empty() {
            waiting.waker = Some(context.waker().clone());
            Poll::Pending
        } else {
            Poll::Ready(Event::Questions(std::mem::take(&mut waiting.questions)))
        }
    }

    /// Ends the wait for a request. Questions that it never read may be another call's.
    pub(super) fn forget(&self, id: u64) {
        let waiting = self.0.state.lock().waiting.remove(&id);
        for question in waiting.into_iter().flat_map(|it| it.questions) {
            self.ask(question, None);
        }
    }

    /// Whether a call that was sent before this request is still under way.
    pub(super) fn has_call_before(&self, id: u64) -> bool {
        let state = self.0.state.lock();
        let mut earlier = state.waiting.range(..id);
        earlier.any(|(_, it)| !matches!(it.owner, Owner::Client))
    }

    pub(super) fn last_id(&self) -> u64 {
        self.0.state.lock().last_id
    }

    pub(super) fn reply(&self, id: u64, reply: Response) {
        if let Some(waiting) = self.0.state.lock().waiting.get_mut(&id) {
            waiting.reply.get_or_insert(reply);
            waiting.wake();
        }
    }

    /// Answers the server's request `id`. Both are JSON.
    pub(super) fn answer(&self, id: &str, result: &str) {
        let message = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
        self.0.answers.try_send(message).ok();
    }

    pub(super) fn refuse(&self, id: &str, reason: &str) {
        let error = format!(
            r#"{{"code":{METHOD_NOT_FOUND},"message":{}}}"#,
            quoted(reason)
        );
        let message = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
        self.0.answers.try_send(message).ok();
    }

    pub(super) fn note_changed(&self, lists: u8) {
        self.0.changed_lists.fetch_or(lists, Relaxed);
        self.0.on_change.notify_one();
    }

    pub(super) fn take_changed(&self) -> u8 {
        self.0.changed_lists.swap(0, Relaxed)
    }

    pub(super) async fn changed(&self) {
        self.0.on_change.notified().await;
    }

    /// Resolves when the server next accepts a `subscriptions/listen`.
    pub(super) fn acknowledged(&self) -> impl Future<Output = ()> {
        self.0.on_acknowledged.notified()
    }

    fn route(&self, message: Message<'_>, related: Option<u64>) {
        let params = message.params.map_or("{}", RawValue::get);
        match (message.method.as_deref(), message.id) {
            (None, id) => {
                let reply = match message.error {
                    Some(error) => Err(NoResult::Rpc(error.get().into())),
                    None => Ok(message.result.map_or("{}", RawValue::get).into()),
                };
                match (id.and_then(number).or(related), reply) {
                    (Some(id), reply) => self.reply(id, reply),
                    (None, Err(NoResult::Rpc(error))) => _ = self.0.plugin.log(&shorten(error)),
                    (None, _) => {}
                }
            }
            (Some(method), None) => {
                if let Ok(notice) = serde_json::from_str(params) {
                    self.notice(method, notice, related);
                }
            }
            (Some(_), Some(id)) if id.get().len() > LONGEST_ID => {}
            (Some("ping"), Some(id)) => self.answer(id.get(), "{}"),
            (
                Some(method @ ("elicitation/create" | "sampling/createMessage" | "roots/list")),
                Some(id),
            ) => {
                let (id, method, params) = (id.get().into(), method.into(), params.into());
                self.ask(Question { id, method, params }, related);
            }
            (Some(_), Some(id)) => self.refuse(id.get(), "Method not found"),
        }
    }

    /// On stdio nothing says which call a question is for. They are all one caller's, so it goes to
    /// the likeliest: the one that began or went on last, and has no question open.
    fn ask(&self, question: Question, related: Option<u64>) {
        let mut state = self.0.state.lock();
        let calls = state.waiting.iter_mut().filter(|(id, it)| {
            related.is_none_or(|related| related == **id)
                && !matches!(it.owner, Owner::Client)
                && it.reply.is_none()
                && it.questions.len() < MOST_QUESTIONS
                && (matches!(it.owner, Owner::Call(_)) || question.params.len() <= LARGEST_KEPT)
        });
        let likeliest = calls.map(|(_, it)| it).max_by_key(|it| {
            let is_running = matches!(it.owner, Owner::Call(_));
            (is_running, it.questions.is_empty(), it.since)
        });
        match likeliest {
            Some(waiting) => {
                waiting.questions.push(question);
                waiting.wake();
            }
            None => self.refuse(&question.id, "The client can be asked only during a call"),
        }
    }

    fn notice(&self, method: &str, notice: Notice<'_>, related: Option<u64>) {
        let plugin = &self.0.plugin;
        match method.strip_prefix("notifications/").unwrap_or_default() {
            "progress" => {
                let id = notice.progress_token.and_then(number);
                if let Some(call) = id.and_then(|id| self.call(Some(id))) {
                    call.progress(notice.progress, notice.total, notice.message);
                }
            }
            "message" => {
                let data = notice.data.map_or("", RawValue::get);
                let text = serde_json::from_str(data).unwrap_or_else(|_| data.to_owned());
                match self.call(related) {
                    Some(call) => call.log(plugin, level(&notice.level), text),
                    None => _ = plugin.log(&shorten(text)),
                }
            }
            "resources/updated" => {
                let uri = clipped(&notice.uri, LONGEST_URI).into();
                plugin.notify(&self.0.caller, Change::ResourceContents(uri));
            }
            "tools/list_changed" => self.note_changed(TOOLS),
            "prompts/list_changed" => self.note_changed(PROMPTS),
            "resources/list_changed" => self.note_changed(RESOURCES),
            "subscriptions/acknowledged" => self.0.on_acknowledged.notify_waiters(),
            _ => {}
        }
    }

    /// The call that waits for this request, or else the newest.
    fn call(&self, id: Option<u64>) -> Option<Arc<CallContext>> {
        let state = self.0.state.lock();
        let ids = id.map_or(0..=u64::MAX, |id| id..=id);
        state
            .waiting
            .range(ids)
            .rev()
            .find_map(|(_, it)| match &it.owner {
                Owner::Call(call) => Some(call.clone()),
                _ => None,
            })
    }
}

impl Waiting {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// Some servers give a number back as a string.
fn number(id: &RawValue) -> Option<u64> {
    id.get().trim_matches('"').parse().ok()
}

fn level(name: &str) -> Level {
    match name {
        "debug" => Level::Debug,
        "notice" => Level::Notice,
        "warning" => Level::Warning,
        "error" => Level::Error,
        "critical" => Level::Critical,
        "alert" => Level::Alert,
        "emergency" => Level::Emergency,
        _ => Level::Info,
    }
}
