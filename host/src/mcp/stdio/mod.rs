//! MCP on standard input and output: one message a line.
//!
//! One task reads, runs and writes. A request is polled as soon as it is parsed, and most end there.

#[cfg(target_os = "linux")]
mod direct;
mod lines;
mod outbox;
mod requests;
mod streams;

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;

use self::lines::Lines;
use self::outbox::{Outbox, Sender};
use self::requests::Requests;
use super::{Server, stop_signal};

/// Replies leave in groups of this size, so that the client has work while we do the rest.
const LINES_PER_WRITE: usize = 16;
/// How many such groups are done before other tasks, timers and signals get their turn.
const WRITES_PER_TURN: usize = 16;

/// After the end of input, how long the next request may take to end.
const END_GRACE: Duration = Duration::from_secs(5);
const SIGNAL_GRACE: Duration = Duration::from_secs(2);

/// Serves until the input ends, the output closes or a signal comes.
pub async fn serve(server: Arc<Server>) -> io::Result<()> {
    let signal = stop_signal();
    // Waking a task costs nothing, while waking the future that a runtime blocks on is a system call.
    let served = tokio::spawn(async move {
        let mut connection = Connection::new(server);
        tokio::select! {
            served = connection.run() => return served,
            () = signal => {}
        }
        connection.stop_reading();
        tokio::time::timeout(SIGNAL_GRACE, connection.run())
            .await
            .unwrap_or(Ok(()))
    });
    match served.await? {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Ok(())
        }
        served => served,
    }
}

struct Connection {
    input: Option<Box<dyn streams::Input>>,
    lines: Lines,
    sender: Sender,
    requests: Requests,
}

impl Connection {
    fn new(server: Arc<Server>) -> Self {
        let outbox = Arc::new(Outbox::default());
        Self {
            input: Some(streams::input()),
            lines: Lines::default(),
            sender: Sender::new(outbox.clone(), streams::output()),
            requests: Requests::new(server, outbox),
        }
    }

    /// What has been read but not started is dropped.
    fn stop_reading(&mut self) {
        self.input = None;
        self.lines = Lines::default();
        self.requests.origin.admission.close();
    }

    async fn run(&mut self) -> io::Result<()> {
        let mut grace = None;
        std::future::poll_fn(|cx| {
            if let Poll::Ready(served) = self.poll_serve(cx) {
                return Poll::Ready(served);
            }
            let left = self.requests.unanswered.len();
            // A client that is slow to read is waited for.
            if self.input.is_some() || left == 0 || self.requests.outbox.is_full() {
                grace = None;
                return Poll::Pending;
            }
            // The time starts again whenever a request ends, so a long script gets all its answers.
            grace.take_if(|(before, _)| *before != left);
            let (_, timer) =
                grace.get_or_insert_with(|| (left, Box::pin(tokio::time::sleep(END_GRACE))));
            timer.poll_unpin(cx).map(Ok)
        })
        .await
    }

    /// Ready once the input has ended and everything is answered.
    fn poll_serve(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.requests.outbox.waker.register(cx.waker());
        for _ in 0..WRITES_PER_TURN {
            let may_finish_more = (0..LINES_PER_WRITE).all(|_| self.requests.finish_one(cx));
            let wants_input = self.take_lines(cx);
            let is_sent = self.sender.poll_send(cx)?.is_ready();
            let has_lines = !wants_input && self.requests.can_take_more();
            if may_finish_more || has_lines || self.requests.can_resume() {
                continue;
            }
            if !wants_input {
                return Poll::Pending;
            }
            let Some(input) = &mut self.input else {
                self.requests.session.server.close();
                let is_done = is_sent && self.requests.unanswered.is_empty();
                return if is_done {
                    Poll::Ready(Ok(()))
                } else {
                    Poll::Pending
                };
            };
            match std::task::ready!(input.poll_read(cx, self.lines.space()))? {
                0 => {
                    self.input = None;
                    self.lines.finish();
                }
                read => self.lines.filled(read),
            }
        }
        // Wakes the task again, but only after the runtime has looked for I/O and timers.
        let _ = std::pin::pin!(tokio::task::yield_now()).poll(cx);
        Poll::Pending
    }

    /// Starts one group of lines, and says whether it ran out of them.
    fn take_lines(&mut self, cx: &mut Context<'_>) -> bool {
        for _ in 0..LINES_PER_WRITE {
            if !self.requests.can_take_more() {
                break;
            }
            match self.lines.next() {
                Some(line) => self.requests.start(line, cx),
                None => return true,
            }
        }
        false
    }
}
