//! Instances that outlive their call: one for each caller, used in turn.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::guest::Guest;
use super::lanes;
use crate::providers::wasm::Sandbox;

const DROP_WHEN_IDLE_FOR: Duration = Duration::from_secs(30 * 60);

/// Instances share one pool, so past this many callers the longest idle one gives way.
const MOST_CALLERS: usize = 64;

pub type Slot = tokio::sync::Mutex<Kept>;

/// The instance is out of its slot during a call, so a call that is dropped takes it along.
pub struct Kept {
    guest: Option<Guest>,
    last_used: Instant,
}

#[derive(Default)]
pub struct KeptInstances(Mutex<HashMap<String, Arc<Slot>>>);

impl Kept {
    pub fn take(&mut self) -> Option<Guest> {
        self.guest.take()
    }

    pub fn put_back(&mut self, guest: Guest) {
        self.guest = Some(guest);
        self.last_used = Instant::now();
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // It may hold open files, and closing one can block.
        if let Some(guest) = self.guest.take_if(|guest| guest.own_thread().is_claimed()) {
            lanes::drop_on_own_thread(guest);
        }
    }
}

impl KeptInstances {
    pub fn slot(self: &Arc<Self>, caller: &str, sandbox: &Arc<Sandbox>) -> Arc<Slot> {
        let mut slots = self.0.lock();
        if let Some(slot) = slots.get(caller) {
            return slot.clone();
        }
        if slots.len() >= MOST_CALLERS {
            let idle = slots
                .iter()
                .filter_map(|(id, slot)| Some((idle_since(slot)?, id.clone())));
            if let Some((_, longest_idle)) = idle.min() {
                slots.remove(&longest_idle);
            }
        }
        if slots.is_empty() {
            tokio::spawn(expire(Arc::downgrade(self), Arc::downgrade(sandbox)));
        }
        let slot = Arc::new(Slot::new(Kept {
            guest: None,
            last_used: Instant::now(),
        }));
        slots.insert(caller.to_owned(), slot.clone());
        slot
    }
}

/// None while a call uses the slot or waits for it.
fn idle_since(slot: &Arc<Slot>) -> Option<Instant> {
    if Arc::strong_count(slot) > 1 {
        return None;
    }
    slot.try_lock().ok().map(|kept| kept.last_used)
}

/// Drops idle instances until none is left.
async fn expire(instances: Weak<KeptInstances>, sandbox: Weak<Sandbox>) -> Option<()> {
    loop {
        tokio::time::sleep(DROP_WHEN_IDLE_FOR / 30).await;
        let instances = instances.upgrade()?;
        let mut slots = instances.0.lock();
        slots.retain(|_, slot| idle_since(slot).is_none_or(|at| at.elapsed() < DROP_WHEN_IDLE_FOR));
        if slots.is_empty() {
            // Starts the countdown after which the pool gives their memory back.
            drop(sandbox.upgrade()?.ticker.start());
            return None;
        }
    }
}
