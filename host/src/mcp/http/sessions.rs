//! The sessions of clients before 2026-07-28. Each is found only under its own caller.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::mcp::Session;
use crate::policy::Caller;
use crate::policy::http::HttpConfig;

/// A session counts once more toward the limit for each this many bytes that it holds.
const SLOT_BYTES: usize = 16 << 10;
/// A session's subscriptions are bounded, so it cannot hold more than this.
const MAX_SESSION_BYTES: usize = 5 << 20;
/// Many clients never delete a session. One unused for this long is among the first to be evicted.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

pub struct HttpSession {
    pub session: Arc<Session>,
    /// Fires when the session is deleted, expires or is evicted.
    pub ended: CancellationToken,
    /// Dropping it ends the open GET stream.
    stream: Mutex<Option<DropGuard>>,
    opened_by: Arc<Caller>,
    opened: Instant,
    /// When the last request or stream after `initialize` ended.
    last_used: Mutex<Option<Instant>>,
    bytes: AtomicUsize,
}

impl HttpSession {
    /// Ends the open GET stream, and returns the token that ends the new one.
    pub fn replace_stream(&self) -> CancellationToken {
        let ended = self.ended.child_token();
        *self.stream.lock() = Some(ended.clone().drop_guard());
        ended
    }

    fn slots(&self) -> usize {
        1 + self.bytes.load(Relaxed).min(MAX_SESSION_BYTES) / SLOT_BYTES
    }

    fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    fn has_expired(self: &Arc<Self>, config: &HttpConfig) -> bool {
        let idle_since = || self.last_used.lock().unwrap_or(self.opened);
        !self.is_in_use() && idle_since().elapsed() >= config.session_timeout.0
    }

    /// The lowest is evicted first: unused and abandoned sessions, then idle ones, oldest first.
    fn eviction_rank(self: &Arc<Self>, now: Instant) -> (bool, bool, Instant) {
        let used = *self.last_used.lock();
        let is_recent = used.is_some_and(|used| now - used < ABANDONED_AFTER);
        (self.is_in_use(), is_recent, used.unwrap_or(self.opened))
    }
}

/// Keeps a session from expiring, for as long as a request or stream lasts.
pub struct SessionGuard(Arc<HttpSession>);

impl Deref for SessionGuard {
    type Target = HttpSession;

    fn deref(&self) -> &HttpSession {
        &self.0
    }
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        *self.last_used.lock() = Some(Instant::now());
    }
}

/// One caller's sessions by id. Removing one fires its `ended`.
type SessionsById = HashMap<String, (Arc<HttpSession>, DropGuard)>;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, SessionsById>>);

/// Until `wanted` more slots fit, evicts a session of the caller who holds the most. A caller that
/// floods therefore loses only sessions of its own.
fn evict(table: &mut HashMap<String, SessionsById>, wanted: usize, config: &HttpConfig) {
    let slots = |own: &SessionsById| own.values().map(|(one, _)| one.slots()).sum::<usize>();
    let now = Instant::now();
    let mut taken: usize = table.values().map(slots).sum();
    while taken + wanted > config.sessions.get() as usize
        && let Some(most) = table.values_mut().max_by_key(|own| slots(own))
        && let Some((id, _)) = most.iter().min_by_key(|(_, one)| one.0.eviction_rank(now))
        && let Some((evicted, _)) = most.remove(&id.clone())
    {
        taken -= evicted.slots();
    }
    table.retain(|_, own| !own.is_empty());
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.0.lock().values().map(HashMap::len).sum()
    }

    pub fn open(
        &self,
        id: String,
        session: Arc<Session>,
        bytes: usize,
        caller: Arc<Caller>,
        config: &HttpConfig,
    ) {
        let new = Arc::new(HttpSession {
            session,
            ended: CancellationToken::new(),
            stream: Mutex::default(),
            opened_by: caller,
            opened: Instant::now(),
            last_used: Mutex::default(),
            bytes: bytes.into(),
        });
        let end_on_removal = new.ended.clone().drop_guard();
        let mut table = self.0.lock();
        evict(&mut table, new.slots(), config);
        let own = table.entry(new.opened_by.id.clone()).or_default();
        own.insert(id, (new, end_on_removal));
    }

    /// Notes that a session now holds `bytes` more.
    pub fn grow(&self, session: &HttpSession, bytes: usize, config: &HttpConfig) {
        let mut table = self.0.lock();
        let before = session.slots();
        session.bytes.fetch_add(bytes, Relaxed);
        if session.slots() > before {
            evict(&mut table, 0, config);
        }
    }

    pub fn find(&self, id: &str, caller: &Caller, config: &HttpConfig) -> Option<SessionGuard> {
        let mut table = self.0.lock();
        let own = table.get_mut(&caller.id)?;
        let (found, _) = own.get(id)?;
        // What was subscribed to or begun under wider access must not be reached under narrower.
        if !caller.access().covers(found.opened_by.access()) {
            return None;
        }
        if found.has_expired(config) {
            own.remove(id);
            return None;
        }
        Some(SessionGuard(found.clone()))
    }

    /// Whether there was such a session.
    pub fn close(&self, id: &str, caller: &Caller) -> bool {
        let mut table = self.0.lock();
        let own = table.get_mut(&caller.id);
        own.is_some_and(|own| own.remove(id).is_some())
    }
}
