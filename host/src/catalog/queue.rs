//! One plugin's limits on time and on requests at once, whatever kind it is.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use tokio::sync::Semaphore;

use crate::policy::Limit;
use crate::providers::{PluginContext, Reply, Stop, Turn};
use crate::telemetry;

pub struct Queue {
    plugin: Arc<PluginContext>,
    turns: Arc<Semaphore>,
    waiting: AtomicU32,
}

impl Queue {
    pub fn new(plugin: &Arc<PluginContext>) -> Self {
        Self {
            turns: Arc::new(Semaphore::new(plugin.settings.limits.concurrency as usize)),
            waiting: AtomicU32::new(0),
            plugin: plugin.clone(),
        }
    }

    /// The caller's own queue comes first, so that one caller's waiting requests hold no turns.
    pub async fn admit(&self, caller_queue: Option<Arc<Semaphore>>) -> Reply<Turn> {
        let mut turn = pin!(tokio::task::unconstrained(async {
            let own = match caller_queue {
                Some(queue) => queue.acquire_owned().await.ok(),
                None => None,
            };
            [own, self.turns.clone().acquire_owned().await.ok()]
        }));
        if let Poll::Ready(turn) = futures::poll!(&mut turn) {
            return Ok(turn);
        }
        telemetry::queue_changed(&self.plugin.settings.name, 1);
        let _waiting = Waiting(self);
        if self.waiting.fetch_add(1, Relaxed) >= self.plugin.settings.limits.queue {
            return Err(Stop::Limit(Limit::Queue));
        }
        self.within_timeout(turn, Limit::Wait).await
    }

    pub async fn within_timeout<T>(&self, work: impl Future<Output = T>, limit: Limit) -> Reply<T> {
        if self.plugin.revoked.is_cancelled() {
            return Err(Stop::Revoked);
        }
        let mut work = pin!(work);
        // Most requests end in their first poll, and need no timer.
        if let Poll::Ready(output) = futures::poll!(&mut work) {
            return Ok(output);
        }
        let timed = tokio::time::timeout(self.plugin.settings.limits.timeout, work);
        let ended = self.unless_revoked(timed).await?;
        ended.map_err(|_| Stop::Limit(limit))
    }

    /// Every wait of a request goes through here. What ends after a revoke is thrown away.
    pub async fn unless_revoked<T>(&self, work: impl Future<Output = T>) -> Reply<T> {
        let revoked = &self.plugin.revoked;
        let output = revoked.run_until_cancelled(work).await;
        output
            .filter(|_| !revoked.is_cancelled())
            .ok_or(Stop::Revoked)
    }
}

struct Waiting<'a>(&'a Queue);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
        telemetry::queue_changed(&self.0.plugin.settings.name, -1);
    }
}
