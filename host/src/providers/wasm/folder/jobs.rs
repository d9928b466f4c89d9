//! The files that are being read and compiled, and those that wait their turn.

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::anyhow;

use crate::home::Stamp;
use crate::providers::Host;
use crate::providers::wasm::Sandbox;
use crate::providers::wasm::compile::{self, Cancel, Stage};
use crate::providers::wasm::engine::program::Program;

/// Each compile uses every core, so two at a time keep them busy.
const AT_ONCE: usize = 2;

/// A compile that takes longer stops holding up the queue, until this many are running.
const SLOW_AFTER: Duration = Duration::from_millis(500);
const MOST_WITH_SLOW_ONES: usize = 6;

/// Smaller files than this never wait for slow ones.
const SMALL: u64 = 2 << 20;

pub enum Outcome {
    Loaded(Box<Finished>),
    Compiled(anyhow::Result<()>),
}

/// How background work gets its outcome to the loader's thread.
#[derive(Clone)]
pub struct Reporter(pub mpsc::Sender<Outcome>, pub Arc<Host>);

impl Reporter {
    pub fn send(&self, outcome: Outcome) {
        self.0.send(outcome).ok();
        (self.1.wake)();
    }
}

pub struct Finished {
    pub path: PathBuf,
    /// Whether the stamp vouches for these bytes at a later start.
    pub was_at_rest: bool,
    pub program: anyhow::Result<Program>,
    pub took: Duration,
    number: u64,
}

struct Running {
    number: u64,
    since: Instant,
    cancel: Cancel,
}

pub struct Jobs {
    sandbox: Arc<Sandbox>,
    reporter: Reporter,
    /// Smallest first.
    waiting: BTreeSet<(u64, PathBuf)>,
    stamps: HashMap<PathBuf, (Stamp, Stage)>,
    running: HashMap<PathBuf, Running>,
    started: u64,
}

impl Jobs {
    pub fn new(sandbox: Arc<Sandbox>, reporter: Reporter) -> Self {
        let (waiting, stamps, running) = Default::default();
        Self {
            sandbox,
            reporter,
            waiting,
            stamps,
            running,
            started: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn add(&mut self, path: &Path, stamp: Stamp, stage: Stage) {
        self.cancel(path);
        self.waiting.insert((stamp.size, path.to_owned()));
        self.stamps.insert(path.to_owned(), (stamp, stage));
    }

    pub fn cancel(&mut self, path: &Path) {
        if let Some((path, (stamp, _))) = self.stamps.remove_entry(path) {
            self.waiting.remove(&(stamp.size, path));
        }
        if let Some(job) = self.running.remove(path) {
            job.cancel.cancel();
        }
    }

    /// False if the job was cancelled meanwhile.
    pub fn accept(&mut self, finished: &Finished) -> bool {
        let wanted = self
            .running
            .get(&finished.path)
            .is_some_and(|job| job.number == finished.number);
        wanted && self.running.remove(&finished.path).is_some()
    }

    pub fn start_due(&mut self) {
        while let Some((size, _)) = self.waiting.first() {
            let young = self
                .running
                .values()
                .filter(|job| job.since.elapsed() < SLOW_AFTER)
                .count();
            let most = if *size < SMALL {
                2 * MOST_WITH_SLOW_ONES
            } else {
                MOST_WITH_SLOW_ONES
            };
            if young >= AT_ONCE || self.running.len() >= most {
                return;
            }
            let next = self
                .waiting
                .pop_first()
                .and_then(|(_, path)| self.stamps.remove_entry(&path));
            if let Some((path, (stamp, stage))) = next {
                self.start(path, stamp, stage);
            }
        }
    }

    fn start(&mut self, path: PathBuf, stamp: Stamp, stage: Stage) {
        self.started += 1;
        let (number, cancel) = (self.started, Cancel::default());
        let job = Running {
            number,
            since: Instant::now(),
            cancel: cancel.clone(),
        };
        self.running.insert(path.clone(), job);
        let (sandbox, reporter) = (self.sandbox.clone(), self.reporter.clone());
        let (source, since, was_at_rest) = (path.clone(), Instant::now(), !stamp.is_fresh());
        let report = move |program| {
            let finished = Finished {
                was_at_rest: was_at_rest && Stamp::of(&path) == Some(stamp),
                took: since.elapsed(),
                path,
                program,
                number,
            };
            reporter.send(Outcome::Loaded(Box::new(finished)));
        };
        in_background(move || sandbox.load(&source, stage, &cancel), report);
    }
}

/// Runs `work` on a thread. `report` hears of it even if none starts, or if it panics.
pub fn in_background<T>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    report: impl FnOnce(anyhow::Result<T>) + Clone + Send + 'static,
) {
    let report_there = report.clone();
    let started = compile::spawn(move || {
        let fault = |_| Err(anyhow!("it ran into a fault in toolcrib"));
        report_there(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(fault));
    });
    if let Err(error) = started {
        report(Err(error));
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.running.values().for_each(|job| job.cancel.cancel());
    }
}
