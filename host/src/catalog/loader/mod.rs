//! The thread that keeps the catalog in step with the sources of plugins and with the config.

mod config;
mod serving;
mod watcher;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use self::config::LiveConfig;
use self::serving::Serving;
use self::watcher::Watcher;
use super::Published;
use crate::home::Stamp;
use crate::policy::Config;
use crate::providers::{Host, Purpose, Source};

/// A copy raises many events; the scan comes once they pause, or have gone on for long.
const QUIET: Duration = Duration::from_millis(10);
const NOISY_AT_MOST: Duration = Duration::from_millis(250);

/// A change waits this long for files that are still loading, so that a rename is one change.
const GATHER: Duration = Duration::from_millis(200);

/// For filesystems that send no events. A large folder is scanned less often, to stay idle.
const SCAN_EVERY: Duration = Duration::from_secs(1);
const SCAN_AT_LEAST_EVERY: Duration = Duration::from_secs(10);

/// Watching begins this late, so that a short session spends nothing on it before its first reply.
const WATCH_AFTER: Duration = Duration::from_millis(20);

pub enum Signal {
    FileEvent,
    SourceWoke,
    Stop,
}

pub struct Loader {
    host: Arc<Host>,
    purpose: Purpose,
    sources: Vec<Box<dyn Source>>,
    published: Arc<Published>,
    signals: Sender<Signal>,
    config: LiveConfig,
    serving: Serving,
    watcher: Option<Watcher>,
    next_scan: Instant,
    /// When the file events that no scan has covered yet began.
    touched_since: Option<Instant>,
    /// When the changes that are not published yet began.
    changed_since: Option<Instant>,
}

impl Loader {
    pub fn new(
        host: Arc<Host>,
        purpose: Purpose,
        sources: Vec<Box<dyn Source>>,
        (config, stamp): (Arc<Config>, Option<Stamp>),
        published: Arc<Published>,
        signals: Sender<Signal>,
    ) -> Self {
        Self {
            config: LiveConfig::new(&host.home, config, stamp),
            serving: Serving::default(),
            watcher: None,
            next_scan: Instant::now() + WATCH_AFTER,
            touched_since: None,
            changed_since: Some(Instant::now()),
            host,
            purpose,
            sources,
            published,
            signals,
        }
    }

    pub fn run(mut self, inbox: &Receiver<Signal>) {
        if catch_unwind(AssertUnwindSafe(|| self.keep_in_step(inbox))).is_err() {
            // A grant that is taken away from now on would stay in force.
            self.serving.stop(&self.published);
            self.published.failed.cancel();
            self.published.settled.send_replace(true);
        }
    }

    fn keep_in_step(&mut self, inbox: &Receiver<Signal>) {
        let is_server = self.purpose == Purpose::Serve;
        self.scan_sources();
        loop {
            let is_done = self.advance();
            if is_done && !is_server {
                if matches!(&self.purpose, Purpose::Request(it) if !self.published.snapshot.load().serves(it))
                {
                    // The error names the nearest tool, whichever plugin has it.
                    self.purpose = Purpose::List;
                    self.scan_sources();
                    continue;
                }
                // A command may exit as soon as it hears that loading is over.
                self.host.home.remove_abandoned_drafts();
                self.published.settled.send_replace(true);
                // Sources may own what their plugins run on.
                while !matches!(inbox.recv(), Ok(Signal::Stop) | Err(_)) {}
                return;
            }
            let gathered = self.changed_since.map(|since| since + GATHER);
            let due = self.next_scan.min(gathered.unwrap_or(self.next_scan));
            match inbox.recv_timeout(due - Instant::now()) {
                Ok(Signal::FileEvent) => {
                    let since = *self.touched_since.get_or_insert_with(Instant::now);
                    self.next_scan = (Instant::now() + QUIET).min(since + NOISY_AT_MOST);
                }
                Ok(Signal::SourceWoke) | Err(RecvTimeoutError::Timeout) => {}
                Ok(Signal::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
            match Instant::now() >= self.next_scan {
                true if is_server => self.scan(),
                true => self.next_scan = Instant::now() + SCAN_EVERY,
                false => {}
            }
        }
    }

    /// Lets each source go on, and publishes what is due. True if nothing is left to publish.
    fn advance(&mut self) -> bool {
        let (mut is_loading, mut is_preparing) = (false, false);
        for source in &mut self.sources {
            let progress = source.advance();
            is_loading |= progress.is_loading;
            is_preparing |= progress.is_preparing;
            if progress.changed {
                self.changed_since.get_or_insert_with(Instant::now);
            }
            if let Some(wait) = progress.again_in {
                self.next_scan = self.next_scan.min(Instant::now() + wait);
            }
        }
        // A new file and its new pin arrive together, and must take effect together.
        let is_whole = || !is_loading && !self.config.is_changing(&self.host.home);
        let is_due = |since: &mut Instant| is_whole() || since.elapsed() >= GATHER;
        let publishes = self.changed_since.take_if(is_due).is_some();
        if publishes {
            let found = self.sources.iter().flat_map(|it| it.plugins()).collect();
            (self.serving).publish(&self.host, self.config.current(), found, &self.published);
        }
        let is_done = !is_loading && self.changed_since.is_none();
        if (publishes || is_done) && !*self.published.settled.borrow() {
            let is_settled = !is_loading && self.purpose == Purpose::Serve;
            self.published.settled.send_replace(is_settled);
        }
        self.published
            .prepared
            .fetch_or(is_done && !is_preparing, Relaxed);
        is_done
    }

    fn scan_sources(&mut self) {
        for source in &mut self.sources {
            source.scan(self.config.current(), &self.purpose);
        }
    }

    fn scan(&mut self) {
        if self.watcher.is_none() {
            self.host.home.remove_abandoned_drafts();
        }
        let started = Instant::now();
        self.watch();
        let memory = self.config.current().server.memory;
        if self.config.look(&self.host.home) {
            self.changed_since.get_or_insert_with(Instant::now);
        }
        if self.config.current().server.memory != memory {
            self.host.memory.resize(self.config.current().server.memory);
        }
        self.scan_sources();
        let idle = (started.elapsed() * 1000).clamp(SCAN_EVERY, SCAN_AT_LEAST_EVERY);
        self.next_scan = Instant::now() + self.config.wants_another_look().unwrap_or(idle);
    }

    /// Comes before each scan, so that whatever the scan misses raises an event.
    fn watch(&mut self) {
        let watcher = self.watcher.get_or_insert_with(|| {
            let signals = self.signals.clone();
            Watcher::new(move || drop(signals.send(Signal::FileEvent)))
        });
        if self.touched_since.take().is_some() {
            watcher.reset();
        }
        let home = &self.host.home;
        let of_sources = self.sources.iter().flat_map(|source| source.watched());
        watcher.follow(&home.plugins, self.config.files(home).chain(of_sources));
    }
}
