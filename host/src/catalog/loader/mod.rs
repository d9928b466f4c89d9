//! The thread that keeps the catalog in step with the plugins folder and the config.

mod config;
mod files;
mod serving;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use self::config::LiveConfig;
use self::files::Files;
use self::serving::Serving;
use super::Published;
use super::jobs::Finished;
use super::watcher::Watcher;
use crate::home::{Home, Stamp};
use crate::policy::Config;
use crate::sandbox::Sandbox;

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
    Stop,
}

pub struct Loader {
    home: Home,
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
            sandbox,
            published,
            signals,
        }
    }

    pub fn run(mut self, inbox: &Receiver<Signal>, keep_watching: bool) {
        self.files.look(&self.home.plugins);
        loop {
            self.files.jobs.start_due();
            self.publish_if_due();
            if !keep_watching && *self.published.settled.borrow() {
                return;
            }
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

    fn look(&mut self) {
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
        let files_changed = self.files.look(&self.home.plugins);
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
        if (due || (loaded && self.changed_since.is_none())) && !*self.published.settled.borrow() {
            self.published.settled.send_replace(loaded);
        }
        if loaded {
            self.files.remember_digests();
        }
    }
}
