//! A reply that is plain JSON unless something must go out before it, and then an event stream.
//!
//! axum's `Sse` would copy each event, and so lose track of how much a caller has left unread.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::{self, BoxFuture};
use futures::{FutureExt, Stream, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, StatusCode};
use rmcp::model::ServerJsonRpcMessage;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::usage::Usage;
use crate::mcp::admission::SMALL_BYTES;
use crate::mcp::{Outlet, message};

/// Proxies end a connection that is silent for a minute, and some sooner.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// Bytes of events that may wait for a client to read them.
const MAX_QUEUED_BYTES: usize = 1 << 20;

const EVENT_START: &[u8] = b"event: message\ndata: ";
const EVENT_END: &[u8] = b"\n\n";
pub const COMMENT: &[u8] = b":\n\n";

/// Ends with the reply's JSON, and the status that it has if no event went out before it.
pub type Work = BoxFuture<'static, Option<(StatusCode, Bytes)>>;

/// What waits to go out on one request's stream.
pub struct EventQueue {
    usage: Arc<Usage>,
    /// False for a client that accepts only JSON, which gets nothing but the reply.
    can_stream: bool,
    sender: UnboundedSender<Bytes>,
    queued_bytes: AtomicUsize,
}

impl EventQueue {
    pub fn new(usage: Arc<Usage>, can_stream: bool) -> (Arc<Self>, UnboundedReceiver<Bytes>) {
        let (sender, receiver) = unbounded();
        let queue = Self {
            usage,
            can_stream,
            sender,
            queued_bytes: AtomicUsize::new(0),
        };
        (Arc::new(queue), receiver)
    }

    /// False once the stream has ended.
    pub fn push(&self, chunk: Bytes) -> bool {
        self.queued_bytes.fetch_add(chunk.len(), Relaxed);
        self.sender.unbounded_send(chunk).is_ok()
    }
}

impl Outlet for EventQueue {
    fn carries_questions(&self) -> bool {
        self.can_stream
    }

    fn send(&self, message: &ServerJsonRpcMessage) -> bool {
        if !self.can_stream {
            return true;
        }
        let queued = self.queued_bytes.load(Relaxed);
        if queued > MAX_QUEUED_BYTES || queued > SMALL_BYTES && self.usage.has_too_much_unread() {
            return false;
        }
        let mut event = EVENT_START.to_vec();
        message::write(message, &mut event);
        event.extend_from_slice(EVENT_END);
        self.push(self.usage.track_unread(event))
    }
}

/// Runs `work` on this task until it ends or sends an event. Dropping this future, or the
/// response, cancels it. `None` if it ended with nothing to send.
///
/// A stream asks `may_continue` before each chunk, and ends if it says no.
pub async fn respond(
    (queue, mut events): (Arc<EventQueue>, UnboundedReceiver<Bytes>),
    mut work: Work,
    may_continue: impl Fn() -> bool + Send + 'static,
) -> Option<Response> {
    let first = tokio::select! {
        biased;
        reply = &mut work => {
            if queue.queued_bytes.load(Relaxed) == 0 {
                return reply.map(|(status, json)| json_response(status, json));
            }
            work = future::ready(reply).boxed();
            None
        }
        event = events.next() => event,
        () = async { sleep(KEEP_ALIVE).await }, if queue.can_stream => None,
    };
    // On a task of its own, a call ends and frees its slots even if its client stops reading.
    let sender = queue.clone();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        if let Ok(Some((_, json))) = AssertUnwindSafe(work).catch_unwind().await {
            for chunk in [EVENT_START.into(), json, EVENT_END.into()] {
                sender.push(chunk);
            }
        }
        sender.sender.close_channel();
    }));
    let events = stream::iter(first).chain(events).inspect(move |chunk| {
        queue.queued_bytes.fetch_sub(chunk.len(), Relaxed);
    });
    let chunks = stream::unfold((events, task), async |(mut events, task)| {
        let chunk = timeout(KEEP_ALIVE, events.next()).await;
        Some((chunk.unwrap_or(Some(COMMENT.into()))?, (events, task)))
    });
    let chunks = chunks.take_while(move |_| future::ready(may_continue()));
    Some(stream_response(chunks))
}

pub fn stream_response(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let headers = [
        (CONTENT_TYPE, EVENT_STREAM_MIME_TYPE),
        (CACHE_CONTROL, "no-cache"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(chunks.map(Ok::<_, !>))).into_response()
}

pub fn json_response(status: StatusCode, json: impl Into<Body>) -> Response {
    let headers = [(CONTENT_TYPE, HeaderValue::from_static(JSON_MIME_TYPE))];
    (status, headers, json.into()).into_response()
}
