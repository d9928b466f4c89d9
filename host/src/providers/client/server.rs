//! What is known of the server that one table defines. It outlasts the server's connections, and
//! the versions of its plugin.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Connector;
use super::listing::{Items, Listing};
use super::pool::Pool;
use crate::home::{Home, Stamp, disk};
use crate::policy::Caller;
use crate::providers::{Host, PluginContext};

/// Past this many, the callers with no connection are forgotten.
const MOST_CALLERS: usize = 4096;
/// For one caller. Clients do not always say when they stop following, so the oldest gives way.
const MOST_SUBSCRIPTIONS: usize = 1000;

pub struct Server {
    pub host: Arc<Host>,
    pub name: String,
    pub connector: Box<dyn Connector>,
    /// A digest, since the connector's own may hold a key.
    pub identity: String,
    /// The plugin's description is due to be made again.
    pub has_changed: AtomicBool,
    /// Another caller than the local one was offered something else than the listing holds.
    pub may_be_outdated: AtomicBool,
    listing: Mutex<Option<Arc<Listing>>>,
    /// Of the file when it was last read or written. Held meanwhile.
    stamp: Mutex<Option<Stamp>>,
    /// The tools of the local caller's connection, once it has changed them.
    running_tools: Mutex<Weak<Items>>,
    pool: Mutex<Weak<Pool>>,
    callers: Mutex<HashMap<String, Arc<CallerState>>>,
}

/// What one caller keeps from one connection to the next.
#[derive(Default)]
pub struct CallerState {
    subscriptions: Mutex<VecDeque<String>>,
    /// The first page of `resources/list`, as it was last seen.
    pub resources: Mutex<Option<String>>,
    /// Cancelled once the last connection is over.
    pub last_connection: Mutex<Option<CancellationToken>>,
}

impl CallerState {
    pub fn subscribe(&self, uri: &str) {
        let mut uris = self.subscriptions.lock();
        uris.retain(|other| other != uri);
        if uris.len() == MOST_SUBSCRIPTIONS {
            uris.pop_front();
        }
        uris.push_back(uri.into());
    }

    pub fn subscriptions(&self) -> BTreeSet<String> {
        self.subscriptions.lock().iter().cloned().collect()
    }
}

pub fn is_local(caller: &Caller) -> bool {
    caller.id == Caller::local().id
}

pub fn identity_of(connector: &dyn Connector) -> String {
    disk::digest(connector.identity().as_bytes())
}

pub fn write_listing(home: &Home, name: &str, listing: &Listing) -> std::io::Result<()> {
    disk::replace(&home.listing_file(name), &serde_json::to_vec(listing)?)
}

impl Server {
    pub fn new(host: &Arc<Host>, name: &str, connector: Box<dyn Connector>) -> Arc<Self> {
        Arc::new(Self {
            host: host.clone(),
            name: name.into(),
            identity: identity_of(&*connector),
            connector,
            has_changed: AtomicBool::new(false),
            may_be_outdated: AtomicBool::new(false),
            listing: Mutex::default(),
            stamp: Mutex::default(),
            running_tools: Mutex::default(),
            pool: Mutex::default(),
            callers: Mutex::default(),
        })
    }

    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.listing.lock().clone()
    }

    /// Takes in what another toolcrib has written. A file that cannot be read is as good as none.
    pub fn reload(&self) {
        let file = self.host.home.listing_file(&self.name);
        let (mut seen, stamp) = (self.stamp.lock(), Stamp::of(&file));
        if std::mem::replace(&mut *seen, stamp) != stamp
            && let Ok(bytes) = std::fs::read(&file)
            && let Ok(listing) = serde_json::from_slice::<Listing>(&bytes)
            && listing.identity == self.identity
        {
            *self.listing.lock() = Some(Arc::new(listing));
        }
    }

    /// Blocks while it writes.
    pub fn remember(&self, listing: Listing) {
        let mut seen = self.stamp.lock();
        if self.listing().as_deref() == Some(&listing) {
            return;
        }
        let (home, name) = (&self.host.home, &self.name);
        if let Err(error) = write_listing(home, name, &listing) {
            tracing::warn!(plugin = %name, "cannot write {}: {error}", home.listing_file(name).display());
        }
        *seen = Stamp::of(&home.listing_file(name));
        *self.listing.lock() = Some(Arc::new(listing));
        self.announce(&self.has_changed);
    }

    /// Takes in what a connection has listed. Only the local caller's is shown to others, since a
    /// list may hold its caller's data.
    pub async fn update(self: &Arc<Self>, caller: &Caller, change: impl FnOnce(&mut Listing)) {
        let Some(before) = self.listing() else { return };
        let mut after = Listing::clone(&before);
        change(&mut after);
        if after == *before {
            return;
        }
        if is_local(caller) {
            let this = self.clone();
            tokio::task::spawn_blocking(move || this.remember(after))
                .await
                .ok();
        } else {
            self.announce(&self.may_be_outdated);
        }
    }

    pub fn running_tools(&self) -> Option<Arc<Items>> {
        self.running_tools.lock().upgrade()
    }

    /// They count for as long as the connection holds them.
    pub fn set_running_tools(&self, tools: &Arc<Items>) {
        *self.running_tools.lock() = Arc::downgrade(tools);
        self.announce(&self.has_changed);
    }

    pub fn announce(&self, flag: &AtomicBool) {
        flag.store(true, Relaxed);
        (self.host.wake)();
    }

    /// The connections go on, unless what the server is granted or limited to has changed.
    pub fn pool(self: &Arc<Self>, plugin: &Arc<PluginContext>) -> Arc<Pool> {
        let mut current = self.pool.lock();
        if let Some(pool) = current.upgrade() {
            if pool.suits(&plugin.settings) {
                return pool;
            }
            pool.retire();
        }
        let pool = Pool::new(self, plugin);
        *current = Arc::downgrade(&pool);
        pool
    }

    pub fn caller_state(&self, caller: &Caller) -> Arc<CallerState> {
        let mut callers = self.callers.lock();
        if callers.len() >= MOST_CALLERS {
            callers.retain(|_, state| Arc::strong_count(state) > 1);
        }
        callers.entry(caller.id.clone()).or_default().clone()
    }
}
