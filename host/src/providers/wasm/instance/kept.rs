//! Instances that outlive their call: one for each caller, used in turn.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::guest::Guest;
use crate::providers::wasm::Sandbox;

const DROP_WHEN_IDLE_FOR: Duration = Duration::from_secs(30 * 60);

/// Instances share one pool, so past this many callers the longest idle one is dropped.
const MOST_CALLERS: usize = 64;

pub struct KeptInstances {
    sandbox: Arc<Sandbox>,
    by_caller: Mutex<HashMap<String, Arc<Slot>>>,
}

/// The instance is out of its slot during a call, so a call that is dropped takes it along.
pub struct Slot {
    pub queue: Arc<Semaphore>,
    sandbox: Arc<Sandbox>,
    guest: Mutex<Option<Guest>>,
    last_used: Mutex<Instant>,
}

impl Slot {
    pub fn take(&self) -> Option<Guest> {
        self.guest.lock().take()
    }

    pub fn put(&self, guest: Guest) {
        *self.guest.lock() = Some(guest);
        *self.last_used.lock() = Instant::now();
    }

    /// None while a call uses the slot or waits for it.
    fn idle_since(self: &Arc<Self>) -> Option<Instant> {
        let is_idle = Arc::strong_count(self) == 1 && Arc::strong_count(&self.queue) == 1;
        is_idle.then(|| *self.last_used.lock())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // It may hold open files, and closing one can block.
        if let Some(guest) = self.take().filter(|guest| guest.own_thread().is_claimed()) {
            self.sandbox.workers.drop_on_own_thread(guest);
        }
    }
}

impl KeptInstances {
    pub fn new(sandbox: &Arc<Sandbox>) -> Arc<Self> {
        let (sandbox, by_caller) = (sandbox.clone(), Mutex::default());
        Arc::new(Self { sandbox, by_caller })
    }

    pub fn slot(self: &Arc<Self>, caller: &str) -> Arc<Slot> {
        let mut slots = self.by_caller.lock();
        if let Some(slot) = slots.get(caller) {
            return slot.clone();
        }
        if slots.len() >= MOST_CALLERS {
            let idle = slots
                .iter()
                .filter_map(|(id, slot)| Some((slot.idle_since()?, id.clone())));
            if let Some((_, longest_idle)) = idle.min() {
                slots.remove(&longest_idle);
            }
        }
        if slots.is_empty() {
            tokio::spawn(expire(Arc::downgrade(self)));
        }
        let slot = Arc::new(Slot {
            queue: Arc::new(Semaphore::new(1)),
            sandbox: self.sandbox.clone(),
            guest: Mutex::default(),
            last_used: Mutex::new(Instant::now()),
        });
        slots.insert(caller.to_owned(), slot.clone());
        slot
    }
}

/// Drops idle instances until none is left.
async fn expire(instances: Weak<KeptInstances>) -> Option<()> {
    loop {
        tokio::time::sleep(DROP_WHEN_IDLE_FOR / 30).await;
        let instances = instances.upgrade()?;
        let mut slots = instances.by_caller.lock();
        let is_recent = |at: Instant| at.elapsed() < DROP_WHEN_IDLE_FOR;
        slots.retain(|_, slot| slot.idle_since().is_none_or(is_recent));
        if slots.is_empty() {
            // Starts the countdown after which the pool gives their memory back.
            drop(instances.sandbox.ticker.start());
            return None;
        }
    }
}
