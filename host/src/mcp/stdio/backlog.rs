//! A burst of calls that wait for their first poll. A second thread helps to work them off.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, MaybeDone};
use parking_lot::Mutex;

use super::outbox::Outbox;

/// Waking the helper takes as long as a few calls do, so fewer than this are no burst.
pub const BURST: usize = 8;

/// Enough to keep two threads busy. More is left unparsed.
const CAPACITY: usize = 64;

/// How long the helper looks out for more. One that slept between two reads would wake late, and
/// often on the core that is busy already.
const LINGER: Duration = Duration::from_micros(200);

pub struct Backlog<T> {
    shared: Arc<Shared<T>>,
    /// Started by the first burst. None where there is no second core or thread to be had.
    helper: std::cell::OnceCell<Option<Thread>>,
}

struct Shared<T> {
    outbox: Arc<Outbox>,
    state: Mutex<State<T>>,
}

struct State<T> {
    waiting: VecDeque<BoxFuture<'static, T>>,
    /// What the helper has polled, whether or not that ended it.
    returned: Vec<MaybeDone<BoxFuture<'static, T>>>,
    helper_is_awake: bool,
    helper_is_polling: bool,
}

impl<T: Send + 'static> Backlog<T> {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        let state = Mutex::new(State {
            waiting: VecDeque::new(),
            returned: Vec::new(),
            helper_is_awake: false,
            helper_is_polling: false,
        });
        Self {
            shared: Arc::new(Shared { outbox, state }),
            helper: Default::default(),
        }
    }

    pub fn push(&self, work: BoxFuture<'static, T>) {
        self.shared.state.lock().waiting.push_back(work);
    }

    pub fn has_room(&self) -> bool {
        self.shared.state.lock().waiting.len() < CAPACITY
    }

    /// Whether every call has had its first poll.
    pub fn is_settled(&self) -> bool {
        let state = self.shared.state.lock();
        state.waiting.is_empty() && !state.helper_is_polling
    }

    pub fn has_work(&self) -> bool {
        !self.shared.state.lock().waiting.is_empty() && !self.shared.outbox.is_full()
    }

    /// The next call, for this thread to poll. The helper is woken if many are left.
    pub fn next(&self) -> Option<BoxFuture<'static, T>> {
        let mut state = self.shared.state.lock();
        let work = self.shared.pop(&mut state)?;
        if state.waiting.len() >= BURST
            && !state.helper_is_awake
            && let Some(helper) = self.helper.get_or_init(|| self.spawn())
        {
            state.helper_is_awake = true;
            drop(state);
            helper.unpark();
        }
        Some(work)
    }

    pub fn take_returned(&self) -> Vec<MaybeDone<BoxFuture<'static, T>>> {
        std::mem::take(&mut self.shared.state.lock().returned)
    }

    fn spawn(&self) -> Option<Thread> {
        thread::available_parallelism()
            .ok()
            .filter(|cores| cores.get() > 1)?;
        let (shared, runtime) = (self.shared.clone(), tokio::runtime::Handle::current());
        let helper = thread::Builder::new().name("backlog".into());
        let helper = helper.spawn(move || {
            let _inside = runtime.enter();
            loop {
                thread::park();
                let mut last_work = Instant::now();
                while last_work.elapsed() < LINGER {
                    if shared.work_off() {
                        last_work = Instant::now();
                    }
                    thread::yield_now();
                }
                shared.state.lock().helper_is_awake = false;
            }
        });
        Some(helper.ok()?.thread().clone())
    }
}

impl<T> Shared<T> {
    /// No call starts while the client is not reading.
    fn pop(&self, state: &mut State<T>) -> Option<BoxFuture<'static, T>> {
        state.waiting.pop_front_if(|_| !self.outbox.is_full())
    }

    /// Polls calls until none is left, and says whether there was one.
    fn work_off(&self) -> bool {
        let mut state = self.state.lock();
        while let Some(work) = self.pop(&mut state) {
            state.helper_is_polling = true;
            drop(state);
            let mut work = MaybeDone::Future(work);
            // The connection polls it again, with a waker of its own.
            let _ = work.poll_unpin(&mut Context::from_waker(Waker::noop()));
            state = self.state.lock();
            state.returned.push(work);
        }
        let has_worked = std::mem::take(&mut state.helper_is_polling);
        drop(state);
        if has_worked {
            self.outbox.waker.wake();
        }
        has_worked
    }
}
