//! The clock that makes guests yield. It runs only while they do.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use crate::providers::wasm::Sandbox;

const TICK: Duration = Duration::from_millis(1);

/// Ticking on for a while spares a run of calls the cost of waking the thread.
const LINGER_TICKS: u32 = 30;

/// How long no guest runs before the sandbox gives memory back.
const REST_AFTER: Duration = Duration::from_secs(10);

pub struct Ticker {
    sandbox: Weak<Sandbox>,
    thread: OnceLock<Thread>,
    spawning: Mutex<()>,
    running: AtomicUsize,
    ran_lately: AtomicBool,
    asleep: AtomicBool,
}

/// The clock ticks while one of these lives.
pub struct Ticking<'a>(&'a Ticker);

impl Ticker {
    pub fn new(sandbox: Weak<Sandbox>) -> Self {
        Self {
            sandbox,
            thread: OnceLock::new(),
            spawning: Mutex::new(()),
            running: AtomicUsize::new(0),
            ran_lately: AtomicBool::new(false),
            asleep: AtomicBool::new(true),
        }
    }

    pub fn start(&self) -> Ticking<'_> {
        self.running.fetch_add(1, SeqCst);
        if !self.ran_lately.load(SeqCst) {
            self.ran_lately.store(true, SeqCst);
        }
        if self.asleep.load(SeqCst)
            && let Some(thread) = self.thread.get()
            && self.asleep.swap(false, SeqCst)
        {
            thread.unpark();
        }
        Ticking(self)
    }

    /// Starts the thread unless it runs. This must have succeeded before a guest is made.
    pub fn spawn(&self) -> std::io::Result<()> {
        if self.thread.get().is_some() {
            return Ok(());
        }
        let _alone = self.spawning.lock();
        if self.thread.get().is_none() {
            let sandbox = self.sandbox.clone();
            let clock = thread::Builder::new().name("ticker".into());
            let clock = clock.spawn(move || while tick_then_sleep(&sandbox).is_some() {})?;
            self.thread.get_or_init(|| clock.thread().clone());
        }
        Ok(())
    }

    fn is_needed(&self) -> bool {
        self.ran_lately.swap(false, SeqCst) || self.running.load(SeqCst) > 0
    }
}

/// One spell of activity and the quiet after it. None once the sandbox is gone.
fn tick_then_sleep(sandbox: &Weak<Sandbox>) -> Option<()> {
    {
        let sandbox = sandbox.upgrade()?;
        let ticker = &sandbox.ticker;
        let mut quiet_ticks = 0;
        while quiet_ticks < LINGER_TICKS {
            thread::sleep(TICK);
            sandbox.tick();
            quiet_ticks = if ticker.is_needed() {
                0
            } else {
                quiet_ticks + 1
            };
        }
        ticker.asleep.store(true, SeqCst);
        // A guest that started before the flag was set has not woken us.
        if ticker.is_needed() {
            ticker.asleep.store(false, SeqCst);
            return Some(());
        }
    }
    let is_asleep = || Some(sandbox.upgrade()?.ticker.asleep.load(SeqCst));
    let rest_at = std::time::Instant::now() + REST_AFTER;
    while is_asleep()? {
        match rest_at.checked_duration_since(std::time::Instant::now()) {
            Some(left) => thread::park_timeout(left),
            None => {
                sandbox.upgrade()?.release_memory();
                thread::park();
            }
        }
    }
    Some(())
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}
