//! Takes making and clearing a large instance off the path of its calls.
//!
//! For an interpreter the two take longer than a small call does. So in the pause after a reply,
//! the used instance is dropped and the next is made. Each instance still serves one call only.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::guest::Guest;
use super::lanes::{self, Lane};
use crate::providers::wasm::Sandbox;

/// A smaller file is instantiated faster than a task is woken.
const WORTH_IT_FROM: u64 = 1 << 20;

/// A larger one takes so long that, on a busy core, the client should read its reply first.
const PAUSE_FROM: u64 = 8 << 20;
const PAUSE: Duration = Duration::from_millis(1);

/// A spare holds memory, and saves too little to matter to a call that comes later than this.
const KEEP_FOR: Duration = Duration::from_secs(5);

pub struct Standby {
    pauses: bool,
    slot: Mutex<Slot>,
    call_ended: Notify,
}

#[derive(Default)]
struct Slot {
    used: Option<Guest>,
    spare: Option<Guest>,
    is_tended: bool,
    /// The guest does something as it starts, so it must start within a call.
    is_unfit: bool,
}

impl Standby {
    pub fn for_file_of(size: u64) -> Option<Arc<Self>> {
        let (slot, call_ended) = Default::default();
        (size >= WORTH_IT_FROM).then(|| {
            Arc::new(Self {
                pauses: size >= PAUSE_FROM,
                slot,
                call_ended,
            })
        })
    }

    /// The spare, if one is ready. Otherwise the used instance makes room for a new one.
    pub fn take(&self) -> Option<Guest> {
        let (_used, spare) = {
            let mut slot = self.slot.lock();
            (slot.used.take(), slot.spare.take())
        };
        spare
    }

    /// The guest's handles must be closed, since closing a file can block.
    pub fn retire(self: &Arc<Self>, guest: Guest, sandbox: &Arc<Sandbox>) {
        let mut slot = self.slot.lock();
        if slot.is_unfit {
            return;
        }
        let _earlier = slot.used.replace(guest);
        if !std::mem::replace(&mut slot.is_tended, true) {
            tokio::spawn(self.clone().tend(sandbox.clone()));
        }
        drop(slot);
        self.call_ended.notify_one();
    }

    async fn tend(self: Arc<Self>, sandbox: Arc<Sandbox>) {
        loop {
            if tokio::time::timeout(KEEP_FOR, self.call_ended.notified())
                .await
                .is_err()
            {
                let mut slot = self.slot.lock();
                if slot.used.is_none() {
                    (slot.spare, slot.is_tended) = (None, false);
                    return;
                }
            }
            if self.pauses {
                tokio::time::sleep(PAUSE).await;
            }
            let Some(used) = self.slot.lock().used.take() else {
                continue;
            };
            // A spare has no files, so it never claims a thread.
            let work = used.into_spare().boxed();
            let making = lanes::run(&sandbox, Lane::Inline, Default::default(), work);
            let spare = tokio::time::timeout(KEEP_FOR, making)
                .await
                .ok()
                .and_then(|(spare, _)| spare);
            let mut slot = self.slot.lock();
            slot.is_unfit |= spare.is_none();
            slot.spare = spare;
        }
    }
}
