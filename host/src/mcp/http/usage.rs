//! What each caller is using, so that one caller can neither exhaust memory nor crowd out another.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::mcp::admission::{Admission, MemoryBudget};

/// Bytes of one caller's bodies that may be on their way in.
const ARRIVING_BYTES: usize = 64 << 20;
/// Bytes of replies that one caller has not read. Beyond this they get no large ones.
pub const MAX_UNREAD_BYTES: usize = 256 << 20;

pub struct Usage {
    pub admission: Arc<Admission>,
    pub arriving: MemoryBudget,
    pub open_requests: AtomicUsize,
    unread_bytes: AtomicUsize,
}

impl Usage {
    pub fn has_too_much_unread(&self) -> bool {
        self.unread_bytes.load(Relaxed) > MAX_UNREAD_BYTES
    }

    /// Counts `bytes` as unread until they have been written or dropped.
    pub fn track_unread(self: &Arc<Self>, bytes: Vec<u8>) -> Bytes {
        self.unread_bytes.fetch_add(bytes.len(), Relaxed);
        Bytes::from_owner(Unread(self.clone(), bytes))
    }
}

struct Unread(Arc<Usage>, Vec<u8>);

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.1
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.0.unread_bytes.fetch_sub(self.1.len(), Relaxed);
    }
}

#[derive(Default)]
pub struct UsageByCaller(Mutex<HashMap<String, Arc<Usage>>>);

impl UsageByCaller {
    /// It is shared by all of a caller's tokens, and outlasts a change of the config.
    pub fn of(&self, caller: &str) -> Arc<Usage> {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, one| Arc::strong_count(one) > 1 || !one.admission.rate.is_full());
        }
        let usage = all.entry(caller.into()).or_insert_with(|| {
            Arc::new(Usage {
                // A caller may stand for many clients, so an overloaded plugin says that it is busy.
                admission: Admission::new(None),
                arriving: MemoryBudget::new(ARRIVING_BYTES),
                open_requests: AtomicUsize::new(0),
                unread_bytes: AtomicUsize::new(0),
            })
        });
        usage.clone()
    }
}
