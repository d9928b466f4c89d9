//! The plugins that are listed but may have no machine code yet.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::jobs::{Outcome, Reporter, in_background};
use crate::policy::names;
use crate::providers::backoff::Backoff;
use crate::providers::wasm::compile::{Cancel, Transient};
use crate::providers::wasm::engine::program::Program;

/// One runs at a time, since it uses every core. A call does not wait for its plugin's turn.
pub struct Compiles {
    reporter: Reporter,
    pending: HashMap<PathBuf, Pending>,
    running: Option<Running>,
}

struct Pending {
    program: Arc<Program>,
    retry: Option<Backoff>,
}

struct Running {
    path: PathBuf,
    since: Instant,
    cancel: Cancel,
    is_wanted: bool,
}

impl Compiles {
    pub fn new(reporter: Reporter) -> Self {
        Self {
            reporter,
            pending: HashMap::new(),
            running: None,
        }
    }

    /// Whether each plugin has its code, or has failed to get it at least once.
    pub fn all_were_tried(&self) -> bool {
        self.pending.values().all(|one| one.retry.is_some())
    }

    /// Says which version of a file needs code now, if any does.
    pub fn set(&mut self, path: &Path, program: Option<&Arc<Program>>) {
        let earlier = self.pending.get(path).map(|one| Arc::as_ptr(&one.program));
        if earlier == program.map(Arc::as_ptr) {
            return;
        }
        if let Some(running) = self.running.as_mut().filter(|one| one.path == path) {
            running.cancel.cancel();
            running.is_wanted = false;
        }
        match program.cloned() {
            Some(program) => {
                let retry = None;
                self.pending.insert(path.into(), Pending { program, retry })
            }
            None => self.pending.remove(path),
        };
    }

    /// Starts on the smallest, unless one is running.
    pub fn start_next(&mut self) {
        if self.running.is_some() {
            return;
        }
        self.pending.retain(|_, one| !one.program.has_code());
        let due = self.pending.iter();
        let due = due.filter(|(_, one)| one.retry.is_none_or(|retry| retry.is_over()));
        let Some((path, next)) = due.min_by_key(|(_, one)| one.program.description.size) else {
            return;
        };
        let (program, cancel) = (next.program.clone(), Cancel::default());
        self.running = Some(Running {
            path: path.clone(),
            since: Instant::now(),
            cancel: cancel.clone(),
            is_wanted: true,
        });
        let reporter = self.reporter.clone();
        in_background(
            move || program.compile(&cancel),
            move |outcome| reporter.send(Outcome::Compiled(outcome)),
        );
    }

    /// The file and its outcome, unless it will be tried again or is no longer wanted.
    pub fn finish(&mut self, outcome: anyhow::Result<()>) -> Option<(PathBuf, anyhow::Result<()>)> {
        let Running { path, since, .. } = self.running.take().filter(|one| one.is_wanted)?;
        match outcome {
            Err(error) if error.is::<Transient>() => {
                let retry = &mut self.pending.get_mut(&path)?.retry;
                if let (None, Ok(plugin)) = (&retry, names::plugin_name(&path)) {
                    tracing::warn!(%plugin, "{} is not compiled yet: {error}", path.display());
                }
                *retry = Some(Backoff::after(*retry, since.elapsed()));
                None
            }
            outcome => {
                self.pending.remove(&path);
                Some((path, outcome))
            }
        }
    }
}

impl Drop for Compiles {
    fn drop(&mut self) {
        if let Some(running) = &self.running {
            running.cancel.cancel();
        }
    }
}
