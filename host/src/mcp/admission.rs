//! When one caller's requests may start. Both transports go through it.
//!
//! A message reserves memory before it is parsed, and each request in it then waits for a slot.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::ClientRequest;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::unconstrained;

use super::{Outlet, message};
use crate::catalog::CALL_TOOL;
use crate::policy::auth::Rate;

/// Messages up to this size are in no budget, because each transport bounds their number.
pub const SMALL_BYTES: usize = 32 << 10;
/// Memory that one caller's parsed messages may take until they are answered.
const PARSED_BYTES: usize = 512 << 20;
const MAX_RUNNING: usize = 4096;

pub struct Admission {
    pub rate: RateLimiter,
    /// To be reserved for [`message::parsed_size`], and held until the reply is ready.
    pub memory: MemoryBudget,
    slots: Semaphore,
    slots_per_tool: usize,
    /// By a hash of the method and the name that it asks for.
    queues: Mutex<HashMap<u64, ToolQueue>>,
}

/// Each tool has its own, so that a flood of calls to a stuck tool delays no other.
#[derive(Clone)]
struct ToolQueue {
    slots: Arc<Semaphore>,
    /// One permit, held by the request that has waited longest. It keeps the others in order.
    front: Arc<Semaphore>,
}

/// A running request's slot among those of its tool, and among all.
pub type Slots<'a> = (OwnedSemaphorePermit, SemaphorePermit<'a>);

impl Admission {
    /// With no `slots_per_tool`, only the plugin's own queue limits the calls of one tool.
    pub fn new(slots_per_tool: Option<usize>) -> Arc<Self> {
        Arc::new(Self {
            rate: RateLimiter::new(),
            memory: MemoryBudget::new(PARSED_BYTES),
            slots: Semaphore::new(MAX_RUNNING),
            slots_per_tool: slots_per_tool.unwrap_or(Semaphore::MAX_PERMITS),
            queues: Mutex::default(),
        })
    }

    /// Waits until `request` may run. `None` once admission is closed.
    pub async fn admit(&self, request: &ClientRequest, outlet: &dyn Outlet) -> Option<Slots<'_>> {
        let queue = self.queue_for(request);
        // A ping must get through a busy server, and a subscription would never free its slot.
        let count = match request {
            ClientRequest::PingRequest(_) | ClientRequest::SubscriptionsListenRequest(_) => 0,
            _ => 1,
        };
        if queue.front.available_permits() > 0
            && let Ok(tool_slot) = queue.slots.clone().try_acquire_owned()
            && let Ok(slot) = self.slots.try_acquire_many(count)
        {
            return Some((tool_slot, slot));
        }
        // A task that has used up its tokio budget would join the queue late, and out of order.
        let _front = unconstrained(queue.front.acquire()).await;
        let tool_slot = queue.slots.clone().acquire_owned().await.ok()?;
        let slot = self.slots.acquire_many(count).await.ok()?;
        while let Some(drained) = outlet.backpressure() {
            drained.await;
        }
        (!self.slots.is_closed()).then_some((tool_slot, slot))
    }

    /// No request starts from now on.
    pub fn close(&self) {
        self.slots.close();
    }

    fn queue_for(&self, request: &ClientRequest) -> ToolQueue {
        let name = match request {
            ClientRequest::CallToolRequest(call) if call.params.name == CALL_TOOL => {
                let name = message::arguments(request).and_then(|json| json.root().get("name"));
                name.map_or("", |name| name.text().trim_matches('"'))
            }
            ClientRequest::CallToolRequest(call) => &call.params.name,
            ClientRequest::GetPromptRequest(get) => &get.params.name,
            ClientRequest::ReadResourceRequest(read) => {
                read.params.uri.split(':').next().unwrap_or_default()
            }
            _ => "",
        };
        let mut queues = self.queues.lock();
        let key = queues.hasher().hash_one((request.method(), name));
        // Clients choose the names, so unused queues are dropped before the map would grow.
        if queues.len() == queues.capacity() && !queues.contains_key(&key) {
            queues.retain(|_, queue| Arc::strong_count(&queue.slots) > 1);
        }
        let queue = queues.entry(key).or_insert_with(|| ToolQueue {
            slots: Arc::new(Semaphore::new(self.slots_per_tool)),
            front: Arc::new(Semaphore::new(1)),
        });
        queue.clone()
    }
}

/// Memory that large messages wait for.
pub struct MemoryBudget {
    free: Arc<Semaphore>,
    /// The most that one message counts for, so that it need not wait for all others to end.
    max_reservation: usize,
}

/// Returns its memory to the budget when dropped. A small message has none.
pub type Reservation = Option<OwnedSemaphorePermit>;

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self {
            free: Arc::new(Semaphore::new(bytes)),
            max_reservation: bytes / 4,
        }
    }

    pub async fn reserve(&self, bytes: usize) -> Reservation {
        if bytes <= SMALL_BYTES {
            return None;
        }
        let bytes = bytes.min(self.max_reservation) as u32;
        let reserved = self.free.clone().acquire_many_owned(bytes);
        unconstrained(reserved).await.ok()
    }

    /// Whether [`Self::reserve`] would finish in its first poll, whatever the size.
    pub fn fits_any_message(&self) -> bool {
        self.free.available_permits() >= self.max_reservation
    }
}

/// A token bucket. The rate comes with each request, since it can change with the config.
pub struct RateLimiter {
    created: Instant,
    /// When the bucket is full again, counted from `created`.
    full_at: Mutex<Duration>,
}

impl RateLimiter {
    fn new() -> Self {
        Self {
            created: Instant::now(),
            full_at: Mutex::default(),
        }
    }

    /// The error is how long to wait.
    pub fn take(&self, rate: Rate, requests: u32) -> Result<(), Duration> {
        let mut full_at = self.full_at.lock();
        *full_at = rate.take(requests, *full_at, self.created.elapsed())?;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        *self.full_at.lock() <= self.created.elapsed()
    }
}
