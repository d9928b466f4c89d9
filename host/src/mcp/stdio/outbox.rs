//! What waits to be written. Many messages leave in one write.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, ServerJsonRpcMessage};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::lines::KEPT_BYTES;
use super::streams::Output;
use crate::mcp::Outlet;
use crate::mcp::message::{self, Reply};

/// With this much unwritten, the client is not reading, and no more of its requests are started.
const FULL_BYTES: usize = 1 << 20;

/// With this much, the requests that are running have to wait as well.
const OVERFULL_BYTES: usize = 32 << 20;
/// The largest reply that is still queued beyond that.
const OVERFULL_REPLY_BYTES: usize = 4096;

#[derive(Default)]
pub struct Outbox {
    queued: Mutex<Vec<u8>>,
    /// Wakes the writer for a message from another task or thread.
    pub waker: AtomicWaker,
    /// Notified when the outbox stops being full.
    drained: Notify,
}

impl Outbox {
    /// The request is always answered, although with an error if its reply cannot be kept.
    pub fn reply(&self, reply: &Reply) {
        let mut queued = self.queued.lock();
        let start = queued.len();
        reply.write(&mut queued);
        if start >= OVERFULL_BYTES && queued.len() - start > OVERFULL_REPLY_BYTES {
            queued.truncate(start);
            let error = reply.dropped(ErrorCode::INTERNAL_ERROR, "the client had stopped reading");
            error.write(&mut queued);
        }
        queued.push(b'\n');
    }

    pub fn is_overfull(&self) -> bool {
        self.queued.lock().len() >= OVERFULL_BYTES
    }

    pub fn is_full(&self) -> bool {
        self.queued.lock().len() >= FULL_BYTES
    }
}

impl Outlet for Outbox {
    fn send(&self, message: &ServerJsonRpcMessage) -> bool {
        let mut queued = self.queued.lock();
        let has_room = queued.len() < FULL_BYTES;
        if has_room {
            message::write(message, &mut queued);
            queued.push(b'\n');
            self.waker.wake();
        }
        has_room
    }

    fn backpressure(&self) -> Option<Notified<'_>> {
        let drained = self.drained.notified();
        self.is_full().then_some(drained)
    }
}

pub struct Sender {
    outbox: Arc<Outbox>,
    output: Output,
    sending: Vec<u8>,
    sent: usize,
}

impl Sender {
    pub fn new(outbox: Arc<Outbox>, output: Output) -> Self {
        Self {
            outbox,
            output,
            sending: Vec::new(),
            sent: 0,
        }
    }

    /// Ready once the outbox is empty.
    pub fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            if self.sent == self.sending.len() {
                self.sent = 0;
                self.sending.clear();
                if self.sending.capacity() > KEPT_BYTES {
                    self.sending = Vec::new();
                }
                let mut queued = self.outbox.queued.lock();
                if queued.is_empty() {
                    return self.output.as_mut().poll_flush(cx);
                }
                std::mem::swap(&mut *queued, &mut self.sending);
                if self.sending.len() >= FULL_BYTES {
                    self.outbox.drained.notify_waiters();
                }
            }
            match ready!(
                self.output
                    .as_mut()
                    .poll_write(cx, &self.sending[self.sent..])
            )? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.sent += written,
            }
        }
    }
}
