//! Runs one plugin's calls: admits them, times them and gives each an instance.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use futures::FutureExt;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use super::guest::Guest;
use super::kept::{Kept, KeptInstances};
use super::lanes::{self, Lane};
use super::standby::Standby;
use crate::policy::{Caller, Instance, Limit, Settings};
use crate::providers::wasm::engine::memory::Reservation;
use crate::providers::wasm::plugin::Plugin;
use crate::providers::wasm::wit::Change;
use crate::providers::wasm::{Job, Kind, Program, Round, Stop};
use crate::telemetry;

/// On a busy machine a quick call or two can look slow, for having lost the core.
const SLOW_STREAK: u32 = 3;

/// One version of a plugin under one set of settings.
pub struct Runner {
    program: Arc<Program>,
    plugin: Arc<Plugin>,
    turns: Arc<Semaphore>,
    waiting: AtomicU32,
    kept: Option<Arc<KeptInstances>>,
    standby: Option<Arc<Standby>>,
    /// How many calls in a row were not quick: the best guess at how long the next will take.
    slow_calls: AtomicU32,
}

impl Runner {
    pub fn new(
        program: Arc<Program>,
        settings: Arc<Settings>,
        on_change: impl Fn(&Arc<Caller>, Change) + Send + Sync + 'static,
    ) -> Self {
        let contents = &program.contents;
        // A command runs once, by its nature.
        let keep = contents.kind != Kind::Command
            && settings
                .instance
                .map_or(contents.manifest.keep_instance, |i| i == Instance::Kept);
        Self {
            turns: Arc::new(Semaphore::new(settings.limits.concurrency as usize)),
            waiting: AtomicU32::new(0),
            kept: keep.then(Arc::default),
            standby: Standby::for_file_of(contents.size).filter(|_| !keep),
            slow_calls: AtomicU32::new(0),
            plugin: Arc::new(Plugin::new(
                settings,
                &program.sandbox.budget,
                Box::new(on_change),
            )),
            program,
        }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.plugin.settings
    }

    /// Stops the calls in flight, and any that still reach this runner.
    pub fn revoke(&self) {
        self.plugin.revoked.cancel();
    }

    /// Counts memory that the host holds for this plugin. None if the budget has no room.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        self.plugin.account.reserve(bytes as u64)
    }

    /// Writes why a call failed to the plugin's log.
    pub fn warn(&self, message: &str) {
        self.plugin.warn(message);
    }

    /// Dropping the future stops the guest.
    pub async fn run<J: Job>(&self, job: J, round: Round) -> Result<J::Output, Stop> {
        let (turn, mut kept) = self.admit(&round.caller).await?;
        if self.plugin.revoked.is_cancelled() {
            return Err(Stop::Revoked);
        }
        let spare = self.standby.as_ref().and_then(|standby| standby.take());
        let spare = spare.map(|guest| guest.assigned_to(&round.caller));
        let mut guest = match spare.or_else(|| kept.as_mut()?.take()) {
            Some(guest) => guest,
            None => {
                let (runtime, linked) = self
                    .unless_revoked(self.program.link())
                    .await?
                    .map_err(|error| Stop::Trap(format!("could not start: {error:#}")))?;
                Guest::new(runtime, linked, &self.plugin, &round.caller)
            }
        };
        let has_standby = self.standby.is_some();
        let thread = guest.own_thread().clone();
        let work = async move {
            // A call that hangs in a file operation keeps its turn, which bounds how many can.
            let _turn = turn;
            let outcome = guest.call(job, round).await;
            let is_sound = matches!(outcome, Ok(_) | Err(Stop::Failure(_)));
            match kept {
                Some(mut kept) if is_sound => kept.put_back(guest),
                _ if has_standby && guest.is_quick_to_drop() => {
                    guest.close_handles();
                    return (outcome, Some(guest));
                }
                _ => drop(guest),
            }
            (outcome, None)
        };
        let inline = self.slow_calls.load(Relaxed) < SLOW_STREAK;
        let lane = if inline { Lane::Inline } else { Lane::Workers };
        let running = lanes::run(&self.program.sandbox, lane, thread, work.boxed());
        let running = AssertUnwindSafe(running);
        let ended = self
            .within_timeout(running.catch_unwind(), Limit::Timeout)
            .await;
        let quick = matches!(&ended, Ok(Ok((_, busy))) if *busy < lanes::QUICK);
        let streak = |before: u32| {
            if quick {
                0
            } else {
                SLOW_STREAK.min(before + 1)
            }
        };
        // Threads that only read it do not contend.
        let changed = |before| Some(streak(before)).filter(|&now| now != before);
        self.slow_calls.try_update(Relaxed, Relaxed, changed).ok();
        match ended? {
            Ok(((outcome, used), _)) => {
                if let (Some(standby), Some(used)) = (&self.standby, used) {
                    standby.retire(used, &self.program.sandbox);
                }
                outcome
            }
            Err(_) => Err(Stop::Trap(
                "ran into a fault in toolcrib; the server's log has more".into(),
            )),
        }
    }

    /// Waits for the caller's kept instance, if there is one, and then for a turn.
    async fn admit(
        &self,
        caller: &Caller,
    ) -> Result<(OwnedSemaphorePermit, Option<OwnedMutexGuard<Kept>>), Stop> {
        let mut admission = pin!(tokio::task::unconstrained(async {
            let kept = match &self.kept {
                Some(kept) => Some(
                    kept.slot(&caller.id, &self.program.sandbox)
                        .lock_owned()
                        .await,
                ),
                None => None,
            };
            (
                self.turns
                    .clone()
                    .acquire_owned()
                    .await
                    .expect("the semaphore is never closed"),
                kept,
            )
        }));
        if let Poll::Ready(admitted) = futures::poll!(&mut admission) {
            return Ok(admitted);
        }
        let place = Place::take(self);
        if place.ahead >= self.settings().limits.queue {
            return Err(Stop::Limit(Limit::Queue));
        }
        self.within_timeout(admission, Limit::Wait).await
    }

    async fn within_timeout<T>(
        &self,
        work: impl Future<Output = T>,
        limit: Limit,
    ) -> Result<T, Stop> {
        let mut work = pin!(work);
        // Most calls end in their first poll, and need no timer.
        if let Poll::Ready(output) = futures::poll!(&mut work) {
            return Ok(output);
        }
        let timed = tokio::time::timeout(self.settings().limits.timeout, work);
        let ended = self.unless_revoked(timed).await?;
        ended.map_err(|_| Stop::Limit(limit))
    }

    /// Every wait of a call goes through here. What ends after a revoke is thrown away.
    async fn unless_revoked<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        let revoked = &self.plugin.revoked;
        tokio::select! {
            biased;
            output = work => if revoked.is_cancelled() { Err(Stop::Revoked) } else { Ok(output) },
            () = revoked.cancelled() => Err(Stop::Revoked),
        }
    }
}

/// A place in a plugin's queue.
struct Place<'a> {
    runner: &'a Runner,
    ahead: u32,
}

impl<'a> Place<'a> {
    fn take(runner: &'a Runner) -> Self {
        telemetry::queue_changed(&runner.settings().name, 1);
        Self {
            runner,
            ahead: runner.waiting.fetch_add(1, Relaxed),
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.runner.waiting.fetch_sub(1, Relaxed);
        telemetry::queue_changed(&self.runner.settings().name, -1);
    }
}
