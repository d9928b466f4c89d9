//! The thread that keeps the catalog in step with the plugins folder and the config.

mod compiles;
mod config;
mod files;
mod purpose;
mod serving;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

pub use purpose::Purpose;

use self::config::LiveConfig;
use self::files::Files;
use self::serving::Serving;
use super::Published;
use super::jobs::Finished;
use super::watcher::Watcher;
use crate::home::{Home, Stamp};
use crate::policy::Config;
use crate::providers::wasm::Sandbox;

/// A copy raises many events; the look comes once they pause, or have gone on for long.
const QUIET: Duration = Duration::from_millis(10);
const NOISY_AT_MOST: Duration = Duration::from_millis(250);

/// A change waits this long for files that are still loading, so that a rename is one change.
const GATHER: Duration = Duration::from_millis(200);

/// For filesystems that send no events. A large folder is looked at less often, to stay idle.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_secs(10);

/// Watching begins this late, so that a short session spends nothing on it before its first reply.
const WATCH_AFTER: Duration = Duration::from_millis(20);

pub enum Signal {
    Touched,
    Finished(Box<Finished>),
    Compiled(anyhow::Result<()>),
    Stop,
}

pub struct Loader {
    home: Home,
    purpose: Purpose,
    sandbox: Arc<Sandbox>,
    published: Arc<Published>,
    signals: Sender<Signal>,
    config: LiveConfig,
    files: Files,
    serving: Serving,
    watcher: Option<Watcher>,
    next_look: Instant,
    /// When the events that no look has covered yet began.
    touched_since: Option<Instant>,
    /// When the changes that are not published yet began.
    changed_since: Option<Instant>,
}

impl Loader {
    pub fn new(
        home: Home,
        purpose: Purpose,
        (config, stamp): (Arc<Config>, Option<Stamp>),
        sandbox: Arc<Sandbox>,
        published: Arc<Published>,
        signals: Sender<Signal>,
    ) -> Self {
        Self {
            config: LiveConfig::new(&home, config, stamp),
            files: Files::new(&home, sandbox.clone(), signals.clone()),
            serving: Serving::default(),
            watcher: None,
            next_look: Instant::now() + WATCH_AFTER,
            touched_since: None,
            changed_since: Some(Instant::now()),
            home,
            purpose,
            sandbox,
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
        let keep_watching = self.purpose == Purpose::Serve;
        self.look_at_files();
        loop {
            self.files.jobs.start_due();
            self.publish_if_due();
            if !keep_watching && *self.published.settled.borrow() {
                return;
            }
            self.compile_if_due();
            let gathered = self.changed_since.map(|since| since + GATHER);
            let due = [
                keep_watching.then_some(self.next_look),
                gathered,
                self.files.jobs.next_turn(),
            ];
            let wait = due
                .into_iter()
                .flatten()
                .min()
                .map_or(Duration::MAX, |due| due - Instant::now());
            match inbox.recv_timeout(wait) {
                Ok(Signal::Touched) => {
                    let since = *self.touched_since.get_or_insert_with(Instant::now);
                    self.next_look = (Instant::now() + QUIET).min(since + NOISY_AT_MOST);
                }
                Ok(Signal::Finished(finished)) => {
                    let was_wanted = self.files.finish(*finished);
                    self.note_change(was_wanted);
                }
                Ok(Signal::Compiled(outcome)) => {
                    let was_withdrawn = self.files.finish_compile(outcome);
                    self.note_change(was_withdrawn);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Signal::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
            if keep_watching && Instant::now() >= self.next_look {
                self.look();
            }
        }
    }

    fn note_change(&mut self, changed: bool) {
        if changed {
            self.changed_since.get_or_insert_with(Instant::now);
        }
    }

    /// Descriptions come first, since a client may keep the first list that it gets.
    fn compile_if_due(&mut self) {
        if self.watcher.is_some() && self.files.jobs.is_idle() {
            self.files.compiles.start_next();
            if !self.published.compiled.load(Relaxed) && self.files.compiles.all_were_tried() {
                self.published.compiled.store(true, Relaxed);
            }
        }
    }

    fn look_at_files(&mut self) -> bool {
        let config = self.config.current();
        self.files.look(&self.home.plugins, &self.purpose, config)
    }

    fn look(&mut self) {
        if self.watcher.is_none() {
            self.home.remove_abandoned_drafts();
        }
        let started = Instant::now();
        let was_touched = self.touched_since.take().is_some();
        self.follow(was_touched);
        let earlier = self.config.current().clone();
        let config_changed = self.config.look(&self.home);
        let server = &self.config.current().server;
        if *server != earlier.server {
            self.sandbox.reconfigure(server);
            self.files.retry_failures();
        }
        let files_changed = self.look_at_files();
        self.note_change(config_changed || files_changed);
        let idle = (started.elapsed() * 1000).clamp(LOOK_EVERY, LOOK_AT_LEAST_EVERY);
        let soon = files_changed || !self.files.jobs.is_idle() || self.files.wants_another_look();
        let wait = self
            .config
            .wants_another_look()
            .or(soon.then_some(GATHER / 2));
        self.next_look = Instant::now() + wait.unwrap_or(idle);
    }

    /// Comes before each look, so that whatever the look misses raises an event.
    fn follow(&mut self, was_touched: bool) {
        let watcher = self.watcher.get_or_insert_with(|| {
            let signals = self.signals.clone();
            Watcher::new(move || drop(signals.send(Signal::Touched)))
        });
        if was_touched {
            watcher.distrust();
        }
        watcher.follow(
            &self.home.plugins,
            self.config.files(&self.home).chain(self.files.symlinks()),
        );
    }

    fn publish_if_due(&mut self) {
        let loaded = self.files.jobs.is_idle();
        // A new file and its new pin arrive together, and must take effect together.
        let is_whole = loaded && self.config.wants_another_look().is_none();
        let due = self
            .changed_since
            .take_if(|since| is_whole || since.elapsed() >= GATHER)
            .is_some();
        if due {
            self.serving.publish(
                &self.home,
                self.config.current(),
                &self.files,
                &self.published,
            );
        }
        let is_done = loaded && self.changed_since.is_none();
        if is_done && self.purpose != Purpose::Serve {
            return self.finish();
        }
        if (due || is_done) && !*self.published.settled.borrow() {
            self.published.settled.send_replace(loaded);
        }
        if loaded {
            self.files.remember_digests();
        }
    }

    /// Ends the loading for a command, which may exit as soon as it hears of that.
    fn finish(&mut self) {
        if matches!(self.purpose, Purpose::Request(_))
            && !self.purpose.is_answered_by(&self.published.snapshot.load())
        {
            // The error names the nearest tool, whichever plugin has it.
            self.purpose = Purpose::List;
            self.look_at_files();
            self.note_change(true);
            self.files.jobs.start_due();
            return self.publish_if_due();
        }
        self.files.remember_digests();
        self.home.remove_abandoned_drafts();
        self.published.settled.send_replace(true);
    }
}
