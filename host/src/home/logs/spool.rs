//! Hands lines to a thread that writes them, so that no call waits on a disk or a pipe.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// With this much pending, the writer waits no longer for more.
const BATCH: usize = 256 << 10;
const CAPACITY: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum WhenFull {
    Wait,
    Discard,
}

type Sink = Box<dyn FnMut(&[u8]) + Send>;

/// Its thread starts with the first line, and sleeps while there is none.
pub struct Spool {
    name: &'static str,
    linger: Duration,
    when_full: WhenFull,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    work: Condvar,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    pending: Vec<u8>,
    /// Here until the thread takes it.
    sink: Option<Sink>,
    is_writing: bool,
    is_urgent: bool,
    is_closed: bool,
}

impl Spool {
    /// Lines gather for `linger` before they go to `sink`.
    pub fn new(
        name: &'static str,
        linger: Duration,
        when_full: WhenFull,
        sink: impl FnMut(&[u8]) + Send + 'static,
    ) -> Self {
        let shared = Arc::<Shared>::default();
        shared.state.lock().sink = Some(Box::new(sink));
        Self {
            name,
            linger,
            when_full,
            shared,
        }
    }

    /// `write` appends whole lines.
    pub fn push(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.shared.state.lock();
        if state.pending.len() >= CAPACITY {
            if self.when_full == WhenFull::Discard || state.sink.is_some() {
                return;
            }
            self.shared
                .progress
                .wait_while(&mut state, |state| state.pending.len() >= CAPACITY);
        }
        let before = state.pending.len();
        write(&mut state.pending);
        if before == 0 || (before < BATCH && state.pending.len() >= BATCH) {
            if state.sink.is_some() {
                let (shared, linger) = (self.shared.clone(), self.linger);
                // If there is no thread to be had, `flush` writes the lines.
                let _ = std::thread::Builder::new()
                    .name(self.name.into())
                    .spawn(move || shared.drain(linger));
            }
            self.shared.work.notify_one();
        }
    }

    /// Waits until all is written, with a timeout: nobody may be reading the pipe.
    pub fn flush(&self) {
        let timeout = Duration::from_secs(if self.when_full == WhenFull::Wait {
            10
        } else {
            1
        });
        let mut guard = self.shared.state.lock();
        let state = &mut *guard;
        if let (Some(sink), false) = (&mut state.sink, state.pending.is_empty()) {
            sink(&std::mem::take(&mut state.pending));
        }
        state.is_urgent = !state.pending.is_empty();
        self.shared.work.notify_one();
        let is_busy = |state: &mut State| state.is_urgent || state.is_writing;
        self.shared
            .progress
            .wait_while_for(&mut guard, is_busy, timeout);
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.flush();
        self.shared.state.lock().is_closed = true;
        self.shared.work.notify_one();
    }
}

impl Shared {
    fn drain(&self, linger: Duration) {
        let mut state = self.state.lock();
        let Some(mut sink) = state.sink.take() else {
            return;
        };
        let mut batch = Vec::new();
        loop {
            self.work.wait_while(&mut state, |state| {
                state.pending.is_empty() && !state.is_closed
            });
            if state.pending.is_empty() {
                return;
            }
            let can_wait = |state: &mut State| !state.is_urgent && state.pending.len() < BATCH;
            self.work.wait_while_for(&mut state, can_wait, linger);
            std::mem::swap(&mut batch, &mut state.pending);
            (state.is_urgent, state.is_writing) = (false, true);
            parking_lot::MutexGuard::unlocked(&mut state, || sink(&batch));
            batch.clear();
            batch.shrink_to(2 * BATCH);
            state.is_writing = false;
            self.progress.notify_all();
        }
    }
}
