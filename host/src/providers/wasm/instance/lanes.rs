//! Which threads a call runs on.
//!
//! A quick call finishes on the thread that read its request, which saves two thread hops. One that
//! computes for longer moves to workers, and a long one to workers of low priority, so that however
//! many guests loop, neither the protocol nor short calls queue behind them.
//!
//! Any file operation can hang, so before its first one a call moves to a thread of its own.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, RemoteHandle};
use tokio::runtime::{Builder, Runtime};

use crate::providers::wasm::Sandbox;

/// Where a call starts.
#[derive(Clone, Copy)]
pub enum Lane {
    Inline,
    Workers,
}

/// A call that computes for less than this is not worth moving.
pub const QUICK: Duration = Duration::from_millis(1);

const LONG: Duration = Duration::from_millis(10);

/// More than there can be instances, so that no call waits for a thread that a hung one holds.
const MOST_OWN_THREADS: usize = 4096;

static SHORT_WORKERS: LazyLock<Runtime> = LazyLock::new(|| workers("guest", || {}));
static LONG_WORKERS: LazyLock<Runtime> = LazyLock::new(|| workers("guest-long", step_back));

fn workers(name: &str, on_start: fn()) -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(std::thread::available_parallelism().map_or(1, usize::from))
        .max_blocking_threads(MOST_OWN_THREADS)
        .thread_name(name)
        .on_thread_start(on_start)
        // A turn lasts up to a tick, so look for new work and timers after each.
        .global_queue_interval(1)
        .event_interval(1)
        .enable_all()
        .build()
        .expect("cannot start worker threads")
}

/// Lowers the priority of this thread. Elsewhere than on Linux, it would be the whole process's.
fn step_back() {
    #[cfg(target_os = "linux")]
    rustix::process::nice(5).ok();
}

/// An instance's way to ask for a thread that it may block. Once it has, all its calls get one.
#[derive(Clone, Default)]
pub struct OwnThread(Arc<AtomicBool>);

impl OwnThread {
    /// The rest of the call runs where it may block.
    pub async fn claim(&self) {
        poll_fn(|_| {
            if self.is_claimed() {
                return Poll::Ready(());
            }
            // The lane sees this at the pause, and polls next from the new thread.
            self.0.store(true, Relaxed);
            Poll::Pending
        })
        .await;
    }

    pub fn is_claimed(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Drops `value` where that may block.
pub fn drop_on_own_thread(value: impl Send + 'static) {
    SHORT_WORKERS.spawn_blocking(move || drop(value));
}

/// Runs `work`, and gives its output and how long it ran. Dropping this drops the work, at its
/// next pause and on its own thread.
pub async fn run<T: Send + 'static>(
    sandbox: &Arc<Sandbox>,
    lane: Lane,
    thread: OwnThread,
    work: BoxFuture<'static, T>,
) -> (T, Duration) {
    let mut timed = Timed {
        work,
        thread,
        busy: Duration::ZERO,
    };
    if matches!(lane, Lane::Inline)
        && !timed.thread.is_claimed()
        && let Some(output) = timed.poll_for(sandbox, QUICK / 4).await
    {
        return (output, timed.busy);
    }
    let mut running = hand_over(sandbox.clone(), timed);
    loop {
        match running.await {
            Stage::Ended(output, busy) => return (output, busy),
            Stage::Moved(next) => running = next,
        }
    }
}

/// How the work left a lane.
enum Stage<T> {
    Ended(T, Duration),
    Moved(RemoteHandle<Stage<T>>),
}

fn hand_over<T: Send + 'static>(
    sandbox: Arc<Sandbox>,
    mut timed: Timed<T>,
) -> RemoteHandle<Stage<T>> {
    let (workers, allowance) = if timed.busy > LONG {
        (&*LONG_WORKERS, Duration::MAX)
    } else {
        (&*SHORT_WORKERS, LONG)
    };
    let blocks = timed.thread.is_claimed();
    let stage = async move {
        match timed.poll_for(&sandbox, allowance).await {
            Some(output) => Stage::Ended(output, timed.busy),
            None => Stage::Moved(hand_over(sandbox, timed)),
        }
    };
    let (task, handle) = stage.remote_handle();
    if blocks {
        workers.spawn_blocking(move || workers.block_on(task));
    } else {
        workers.spawn(task);
    }
    handle
}

struct Timed<T> {
    work: BoxFuture<'static, T>,
    thread: OwnThread,
    busy: Duration,
}

impl<T> Timed<T> {
    /// Polls until the work ends, or pauses with a reason to move: it has claimed a thread, or has
    /// run for more than `allowance`.
    async fn poll_for(&mut self, sandbox: &Sandbox, allowance: Duration) -> Option<T> {
        let has_own_thread = self.thread.is_claimed();
        poll_fn(|context| {
            let _ticking = sandbox.ticker.start();
            let started = Instant::now();
            let polled = Pin::new(&mut self.work).poll(context);
            self.busy += started.elapsed();
            let moves = self.busy > allowance || self.thread.is_claimed() != has_own_thread;
            match polled {
                Poll::Pending if moves => Poll::Ready(None),
                polled => polled.map(Some),
            }
        })
        .await
    }
}
