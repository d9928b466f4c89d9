//! The connections to one server under one set of grants: one for each caller, opened on demand.

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Lease};
use super::handshake::{Broken, Start};
use super::server::{CallerState, Server};
use crate::policy::{Caller, Denial, Incidents, Settings};
use crate::providers::PluginContext;
use crate::providers::STOP_WAIT;
use crate::providers::breaker::Breaker;

/// Past this many, or `concurrency` if that is more, the one that has been idle longest stops.
const MOST_CONNECTIONS: usize = 64;
/// Past this many, the callers with no connection are forgotten.
const MOST_SLOTS: usize = 1024;

/// The wait before a process starts again doubles with each start that has answered nothing.
/// The circuit breaker takes over after five.
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MOST_DOUBLINGS: u32 = 5;
/// The calls that waited for a start that failed all get its error.
const FAILED_START_STANDS: Duration = Duration::from_secs(1);

pub struct Pool {
    pub server: Arc<Server>,
    pub plugin: Arc<PluginContext>,
    /// For a server that all callers share.
    breaker: Option<Arc<Breaker>>,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    retired: CancellationToken,
}

/// One caller's place in the pool.
pub struct Slot {
    pub breaker: Arc<Breaker>,
    pub state: Arc<CallerState>,
    /// Starts since the server last answered a request.
    pub fruitless_starts: AtomicU32,
    connection: Mutex<Weak<Connection>>,
    /// Held during a start.
    failed_start: tokio::sync::Mutex<Option<(Instant, Broken, Vec<Denial>)>>,
}

impl Slot {
    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.connection.lock().upgrade().filter(|it| it.is_usable())
    }

    fn lease(&self, call: &Incidents) -> Option<Lease> {
        let connection = self.connection.lock().upgrade();
        connection?.lease(call)
    }
}

impl Pool {
    pub fn new(server: &Arc<Server>, plugin: &Arc<PluginContext>) -> Arc<Self> {
        let breaker = || Arc::new(Breaker::new(&server.host.home, &plugin.settings));
        Arc::new(Self {
            server: server.clone(),
            plugin: plugin.clone(),
            breaker: (!server.connector.starts_server()).then(breaker),
            slots: Mutex::default(),
            retired: server.host.stopping.child_token(),
        })
    }

    /// Whether `settings` differ from the pool's only in how the catalog lists and asks.
    pub fn suits(&self, settings: &Settings) -> bool {
        let own = &self.plugin.settings;
        let as_own = Settings {
            prefix: own.prefix.clone(),
            description: own.description.clone(),
            hide: own.hide.clone(),
            confirm: own.confirm.clone(),
            schemes: own.schemes.clone(),
            ..settings.clone()
        };
        as_own == **own && !self.plugin.revoked.is_cancelled()
    }

    /// Each connection stops when its calls have ended.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    pub fn slot(&self, caller: &Caller) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(&caller.id) {
            return slot.clone();
        }
        if slots.len() >= MOST_SLOTS {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.connection().is_some());
        }
        let own_breaker = || Arc::new(Breaker::new(&self.server.host.home, &self.plugin.settings));
        let slot = Arc::new(Slot {
            breaker: self.breaker.clone().unwrap_or_else(own_breaker),
            state: self.server.caller_state(caller),
            fruitless_starts: AtomicU32::new(0),
            connection: Mutex::default(),
            failed_start: Default::default(),
        });
        slots.insert(caller.id.clone(), slot.clone());
        slot
    }

    /// The caller's connection, which is opened if there is none. Denials go to `call`.
    pub async fn lease(
        &self,
        slot: &Slot,
        caller: &Arc<Caller>,
        call: &Incidents,
    ) -> Result<Lease, Broken> {
        match slot.lease(call) {
            Some(lease) => Ok(lease),
            // The box keeps this rare path out of every call's future.
            None => Box::pin(self.open(slot, caller, call)).await,
        }
    }

    async fn open(
        &self,
        slot: &Slot,
        caller: &Arc<Caller>,
        call: &Incidents,
    ) -> Result<Lease, Broken> {
        let mut failed_start = slot.failed_start.lock().await;
        if let Some(lease) = slot.lease(call) {
            return Ok(lease);
        }
        let fail = |broken: &Broken, denials: &[Denial]| {
            denials.iter().for_each(|denial| call.deny(denial.clone()));
            Err(broken.clone())
        };
        if self.server.connector.starts_server() {
            if let Some((when, broken, denials)) = &*failed_start
                && when.elapsed() < FAILED_START_STANDS
            {
                return fail(broken, denials);
            }
            self.wait_to_start(slot).await;
        }
        self.make_room();
        let incidents = Incidents::default();
        let start = Start {
            connector: &*self.server.connector,
            plugin: &self.plugin,
            caller,
            incidents: &incidents,
        };
        match Connection::open(&self.server, start, &slot.state, self.retired.clone(), call).await {
            Ok(lease) => {
                *slot.connection.lock() = Arc::downgrade(&lease.connection);
                // A subscription may have come during the start.
                lease.connection.subscribe();
                Ok(lease)
            }
            Err(broken) => {
                let denials = incidents.take().denials;
                let (_, broken, denials) = failed_start.insert((Instant::now(), broken, denials));
                fail(broken, denials)
            }
        }
    }

    async fn wait_to_start(&self, slot: &Slot) {
        // The process before it may still be writing to the same `/data`.
        let last = slot.state.last_connection.lock().clone();
        if let Some(last) = last {
            tokio::time::timeout(STOP_WAIT, last.cancelled()).await.ok();
        }
        if let Some(doublings) = slot.fruitless_starts.fetch_add(1, Relaxed).checked_sub(1) {
            tokio::time::sleep(FIRST_BACKOFF * (1 << doublings.min(MOST_DOUBLINGS))).await;
        }
    }

    fn make_room(&self) {
        let open: Vec<_> = self
            .slots
            .lock()
            .values()
            .filter_map(|slot| slot.connection())
            .collect();
        if open.len() >= MOST_CONNECTIONS.max(self.plugin.settings.limits.concurrency as usize) {
            let idle = open.iter().filter_map(|it| Some((it.idle_since()?, it)));
            if let Some((_, connection)) = idle.min_by_key(|(since, _)| *since) {
                connection.retire();
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.retire();
    }
}
