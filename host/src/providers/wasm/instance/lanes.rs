//! Which threads a call runs on.
//!
//! A quick call finishes on the thread that read its request, which saves two thread hops. One that
//! computes for longer moves to workers, and a long one to workers of low priority, so that however
//! many guests loop, neither the protocol nor short calls queue behind them.
//!
//! Any file operation can hang, so before its first one a call moves to a thread of its own.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, RemoteHandle};
use tokio::runtime::{Builder, Handle};

use crate::providers::wasm::Sandbox;
use crate::runtime::LazyRuntime;

/// A call that computes for less than this is not worth moving.
pub const QUICK: Duration = Duration::from_millis(1);

const LONG: Duration = Duration::from_millis(10);

/// More than there can be instances, so that no call waits for a thread that a hung one holds.
const MOST_OWN_THREADS: usize = 4096;

pub struct Workers {
    short: LazyRuntime,
    long: LazyRuntime,
}

impl Workers {
    pub fn new(given: Option<&Handle>) -> Self {
        Self {
            short: LazyRuntime::new(given.cloned(), || workers("guest", || {})),
            long: LazyRuntime::new(given.cloned(), || workers("guest-long", lower_priority)),
        }
    }

    /// Drops `value` where that may block.
    pub fn drop_on_own_thread(&self, value: impl Send + 'static) {
        if let Ok(workers) = self.short.handle() {
            workers.spawn_blocking(move || drop(value));
        }
    }
}

fn workers(name: &str, on_start: fn()) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder
        .max_blocking_threads(MOST_OWN_THREADS)
        .thread_name(name)
        .on_thread_start(on_start)
        // A turn lasts up to a tick, so look for new work and timers after each.
        .global_queue_interval(1)
        .event_interval(1);
    builder
}

/// Lowers the priority of this thread. Elsewhere than on Linux, it would be the whole process's.
fn lower_priority() {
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

/// Runs `work`, and gives its output and how long it ran. Dropping this drops the work, at its
/// next pause and on its own thread.
pub async fn run<T: Send + 'static>(
    sandbox: &Arc<Sandbox>,
    start_inline: bool,
    thread: OwnThread,
    work: BoxFuture<'static, T>,
) -> io::Result<(T, Duration)> {
    let mut timed = Timed {
        work,
        thread,
        busy: Duration::ZERO,
    };
    if start_inline
        && !timed.thread.is_claimed()
        && let Some(output) = timed.poll_for(sandbox, QUICK / 4).await
    {
        return Ok((output, timed.busy));
    }
    let mut running = hand_over(sandbox.clone(), timed);
    loop {
        match running?.await {
            Stage::Ended(output, busy) => return Ok((output, busy)),
            Stage::Moved(next) => running = next,
        }
    }
}

/// How the work left a lane.
enum Stage<T> {
    Ended(T, Duration),
    Moved(io::Result<RemoteHandle<Stage<T>>>),
}

fn hand_over<T: Send + 'static>(
    sandbox: Arc<Sandbox>,
    mut timed: Timed<T>,
) -> io::Result<RemoteHandle<Stage<T>>> {
    let (workers, allowance) = if timed.busy > LONG {
        (&sandbox.workers.long, Duration::MAX)
    } else {
        (&sandbox.workers.short, LONG)
    };
    let workers = workers.handle()?.clone();
    let blocks = timed.thread.is_claimed();
    let stage = async move {
        match timed.poll_for(&sandbox, allowance).await {
            Some(output) => Stage::Ended(output, timed.busy),
            None => Stage::Moved(hand_over(sandbox, timed)),
        }
    };
    let (task, handle) = stage.remote_handle();
    if blocks {
        workers
            .clone()
            .spawn_blocking(move || workers.block_on(task));
    } else {
        workers.spawn(task);
    }
    Ok(handle)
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
