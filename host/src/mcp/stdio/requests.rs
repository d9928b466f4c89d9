//! The client's requests that have no reply yet.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::Sleep;

use super::lines::Line;
use super::outbox::Outbox;
use crate::catalog::RefusalReason;
use crate::mcp::admission::Admission;
use crate::mcp::{Origin, Server, Session, message};
use crate::policy::Caller;

/// Well below a plugin's default queue, so that a long script is never told that a plugin is busy.
const SLOTS_PER_TOOL: usize = 256;
/// With this much unanswered, reading stops and the client has to wait.
const MAX_UNANSWERED_BYTES: usize = 80 << 20;
/// The least that a request counts for, which allows about 10,000.
const MIN_REQUEST_BYTES: usize = 8 << 10;
/// How long requests are paused for a client that is far behind. Not for ever: a call that is not
/// polled cannot time out, and may hold a lock that other servers wait for.
const MAX_PAUSE: Duration = Duration::from_secs(10);

pub struct Requests {
    pub session: Arc<Session>,
    pub outbox: Arc<Outbox>,
    pub origin: Origin,
    /// Each puts its reply in the outbox, and returns its part of `unanswered_bytes`.
    pub unanswered: FuturesUnordered<BoxFuture<'static, usize>>,
    unanswered_bytes: usize,
    pause: Option<Pin<Box<Sleep>>>,
    is_pushing_changes: bool,
}

impl Requests {
    pub fn new(server: Arc<Server>, outbox: Arc<Outbox>) -> Self {
        Self {
            session: Session::new(server),
            origin: Origin {
                caller: Arc::new(Caller::local()),
                admission: Admission::new(Some(SLOTS_PER_TOOL)),
                outlet: outbox.clone(),
                traceparent: None,
            },
            outbox,
            unanswered: FuturesUnordered::new(),
            unanswered_bytes: 0,
            pause: None,
            is_pushing_changes: false,
        }
    }

    pub fn can_take_more(&self) -> bool {
        self.unanswered_bytes < MAX_UNANSWERED_BYTES
            && self.origin.admission.memory.fits_any_message()
            && !self.outbox.is_full()
    }

    /// Whether the client has caught up during a pause. No waker tells of that.
    pub fn can_resume(&self) -> bool {
        self.pause.is_some() && !self.outbox.is_overfull()
    }

    /// Polls the unanswered requests until one ends, and says whether one did.
    pub fn finish_one(&mut self, cx: &mut Context<'_>) -> bool {
        if self.outbox.is_overfull() {
            let start = || Box::pin(tokio::time::sleep(MAX_PAUSE));
            let pause = self.pause.get_or_insert_with(start);
            if pause.poll_unpin(cx).is_pending() {
                return false;
            }
        } else {
            self.pause = None;
        }
        let Poll::Ready(Some(bytes)) = self.unanswered.poll_next_unpin(cx) else {
            return false;
        };
        self.unanswered_bytes -= bytes;
        true
    }

    /// Gives a message its first poll, in which most are answered. Needs [`Self::can_take_more`].
    pub fn start(&mut self, line: Line<'_>, cx: &mut Context<'_>) {
        let (session, origin) = (self.session.clone(), self.origin.clone());
        let text = match line {
            Line::Text(text) => text,
            Line::TooLong(id) => {
                let error = message::too_large(id);
                let reply = session.refuse(error, &origin.caller, RefusalReason::TooLarge);
                return self.outbox.reply(&reply);
            }
        };
        let memory = &origin.admission.memory;
        let reservation = memory.reserve(message::parsed_size(text)).now_or_never();
        let (incoming, outbox) = (message::parse(text), self.outbox.clone());
        let bytes = text.len().max(MIN_REQUEST_BYTES);
        let mut work = Box::pin(async move {
            if let Some(reply) = session.handle(incoming, origin).await {
                outbox.reply(&reply);
            }
            drop(reservation);
            bytes
        });
        if work.poll_unpin(cx).is_pending() {
            self.unanswered.push(work);
            self.unanswered_bytes += bytes;
            // The set gives the request a waker of its own when it is next polled.
            cx.waker().wake_by_ref();
        }
        if !self.is_pushing_changes && self.session.version().is_some() {
            self.is_pushing_changes = true;
            tokio::spawn(self.session.clone().push_changes(self.origin.clone()));
        }
    }
}
