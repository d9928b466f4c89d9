//! One caller's connection to a server, from its start until it has been idle for long enough.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::handshake::{Broken, Era, Hello, Start};
use super::inbox::{PROMPTS, RESOURCES, TOOLS};
use super::listing::{self, Items};
use super::peer::{Message, OpenPeer};
use super::pins::{self, Digests};
use super::questions::ParkedCalls;
use super::server::{CallerState, Server, is_local};
use super::subscriptions::Subscribed;
use super::{Error, translate};
use crate::model::Change;
use crate::policy::{Caller, Denial, Incidents};
use crate::providers::STOP_WAIT;
/// Between two listings, however often the server says that its lists have changed.
const LISTING_PAUSE: Duration = Duration::from_millis(250);
/// Parked calls are looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Of the tools that a server has added or changed while it ran, this much is remembered.
const LATER_TOOLS_BYTES: usize = 4 << 20;

pub struct Connection {
    pub parked: ParkedCalls,
    pub peer: OpenPeer,
    pub hello: Hello,
    server: Arc<Server>,
    caller: Arc<Caller>,
    state: Arc<CallerState>,
    /// What the server has run into, and no call has been told of yet.
    incidents: Incidents,
    activity: Mutex<Activity>,
    /// A call has ended on a connection that is due to stop.
    on_unused: Notify,
    tools: Mutex<Tools>,
    subscribed: tokio::sync::Mutex<Subscribed>,
    pending_subscriptions: AtomicU32,
    _over: DropGuard,
}

struct Activity {
    calls: Vec<(u64, Incidents)>,
    last_call: u64,
    last_used: Instant,
    /// Denials from while no call was under way. They may explain the next one that fails.
    earlier_denials: Vec<Denial>,
    is_retired: bool,
    /// A call has reported the connection's end to the circuit breaker.
    is_end_counted: bool,
}

struct Tools {
    digests: Digests,
    at_start: Arc<Items>,
    now: Arc<Items>,
}

impl Connection {
    /// The connection stops once `retired` is cancelled and its calls have ended.
    pub async fn open(
        server: &Arc<Server>,
        start: Start<'_>,
        state: &Arc<CallerState>,
        retired: CancellationToken,
        call: &Incidents,
    ) -> Result<Lease, Broken> {
        let (peer, hello) = start.open(server.listing().map(|it| it.era)).await?;
        let mut subscribed = Subscribed::default();
        subscribed
            .update(&peer, &hello, state.subscriptions())
            .await;
        if hello.era == Era::Legacy && hello.offers("logging") {
            // The client's own level is applied on the way to it.
            let message = Message::new("logging/setLevel").text("level", Some("debug"));
            let request = peer.start(&message, None);
            peer.spawn(async move { drop(request.reply().await) });
        }
        // No call may reach a tool before its definition is known to be the pinned one.
        let tools = Arc::new(
            start
                .step(
                    &peer,
                    listing::settled(&peer, || listing::tools(&peer, &hello)),
                )
                .await?,
        );
        let update = server.update(start.caller, |listing| {
            (listing.era, listing.version) = (hello.era, hello.version.clone());
            listing.set_tools(Items::clone(&tools));
        });
        update.await;
        // The other lists may have changed too while there was no connection.
        peer.inbox.note_changed(PROMPTS | RESOURCES);

        let over = CancellationToken::new();
        *state.last_connection.lock() = Some(over.clone());
        let connection = Arc::new(Self {
            parked: ParkedCalls::default(),
            tools: Mutex::new(Tools {
                digests: digests(&tools).await,
                at_start: tools.clone(),
                now: tools,
            }),
            peer,
            hello,
            server: server.clone(),
            caller: start.caller.clone(),
            state: state.clone(),
            incidents: start.incidents.clone(),
            activity: Mutex::new(Activity {
                calls: Vec::new(),
                last_call: 0,
                last_used: Instant::now(),
                earlier_denials: Vec::new(),
                is_retired: false,
                is_end_counted: false,
            }),
            on_unused: Notify::new(),
            subscribed: subscribed.into(),
            pending_subscriptions: AtomicU32::new(0),
            _over: over.drop_guard(),
        });
        let lease = connection.begin_call(&mut connection.activity.lock(), call);
        server.host.closing.spawn(connection.supervise(retired));
        Ok(lease)
    }

    /// None if the connection takes no more calls. What the server runs into goes to `call`.
    pub fn lease(self: &Arc<Self>, call: &Incidents) -> Option<Lease> {
        let mut activity = self.activity.lock();
        (!activity.is_retired && self.peer.inbox.ending().is_none())
            .then(|| self.begin_call(&mut activity, call))
    }

    pub fn is_usable(&self) -> bool {
        !self.activity.lock().is_retired && self.peer.inbox.ending().is_none()
    }

    /// It stops when the calls under way have ended.
    pub fn retire(&self) {
        self.activity.lock().is_retired = true;
        self.on_unused.notify_one();
    }

    /// None while it has a call, or is stopping.
    pub fn idle_since(&self) -> Option<Instant> {
        let activity = self.activity.lock();
        (activity.calls.is_empty() && !activity.is_retired).then_some(activity.last_used)
    }

    /// True only once, so that a crash is one failure however many calls it ends.
    pub fn count_end(&self) -> bool {
        !std::mem::replace(&mut self.activity.lock().is_end_counted, true)
    }

    /// Applies `check` to the digest of the tool's definition on this connection, if it has one.
    pub fn check_tool<T>(&self, name: &str, check: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        check(self.tools.lock().digests.get(name)?)
    }

    /// Tells the server of the caller's newest subscription.
    pub fn subscribe(self: &Arc<Self>) {
        self.pending_subscriptions.fetch_add(1, Relaxed);
        let this = self.clone();
        self.peer.spawn(async move {
            this.update_subscriptions().await;
            this.pending_subscriptions.fetch_sub(1, Relaxed);
        });
    }

    /// A call must not overtake a subscription that came before it.
    pub async fn finish_subscribing(&self) {
        if self.pending_subscriptions.load(Relaxed) > 0 {
            Box::pin(self.update_subscriptions()).await;
        }
    }

    async fn update_subscriptions(&self) {
        let mut subscribed = self.subscribed.lock().await;
        subscribed
            .update(&self.peer, &self.hello, self.state.subscriptions())
            .await;
    }

    fn begin_call(self: &Arc<Self>, activity: &mut Activity, call: &Incidents) -> Lease {
        self.share_incidents(activity);
        activity.last_call += 1;
        activity.calls.push((activity.last_call, call.clone()));
        Lease {
            connection: self.clone(),
            id: activity.last_call,
        }
    }

    /// Nothing says which call a process was working for, so each one under way is told.
    fn share_incidents(&self, activity: &mut Activity) {
        let noted = self.incidents.take();
        for (_, call) in &activity.calls {
            noted
                .denials
                .iter()
                .for_each(|denial| call.deny(denial.clone()));
            noted.limit.into_iter().for_each(|limit| call.exceed(limit));
        }
        if activity.calls.is_empty() && !noted.denials.is_empty() {
            let (hints, plugin) = (self.server.host.home.hints(), &self.peer.plugin);
            for denial in &noted.denials {
                plugin.warn(&hints.denial(&plugin.settings, denial));
            }
            activity.earlier_denials = noted.denials;
        }
    }

    /// Holds the connection open. Once this ends, the last call to let go of it ends the server.
    async fn supervise(self: Arc<Self>, retired: CancellationToken) {
        let (inbox, plugin) = (&self.peer.inbox, &self.peer.plugin);
        let unused = tokio::select! {
            biased;
            () = plugin.revoked.cancelled() => false,
            () = inbox.closed() => false,
            () = self.until_unused(&retired) => true,
            () = self.follow_changes() => false,
        };
        if unused {
            let stopping = timeout(STOP_WAIT, self.peer.transport.shut_down());
            plugin.revoked.run_until_cancelled(stopping).await;
        }
        match inbox.ending().filter(|_| !unused) {
            Some(Error::Crashed(cause)) => plugin.warn(&cause),
            Some(Error::Limit(limit)) => {
                plugin.warn(&self.server.host.home.hints().limit(&plugin.settings, limit));
            }
            _ => {}
        }
        inbox.close(Error::Crashed("was stopped".into()));
    }

    async fn until_unused(&self, retired: &CancellationToken) {
        let idle = self.peer.plugin.settings.limits.idle;
        loop {
            let has_parked = self.parked.expire();
            let (wait, is_retired) = {
                let mut activity = self.activity.lock();
                let left = idle.saturating_sub(activity.last_used.elapsed());
                let is_free = activity.calls.is_empty();
                activity.is_retired |=
                    retired.is_cancelled() || is_free && !has_parked && left.is_zero();
                if activity.is_retired && is_free {
                    return;
                }
                (
                    if left.is_zero() { idle } else { left },
                    activity.is_retired,
                )
            };
            tokio::select! {
                () = sleep(wait.min(LONGEST_SLEEP)) => {}
                () = self.on_unused.notified() => {}
                () = retired.cancelled(), if !is_retired => {}
            }
        }
    }

    async fn follow_changes(&self) {
        loop {
            self.peer.inbox.changed().await;
            let lists = self.peer.inbox.take_changed();
            if !matches!(
                self.peer.in_time(self.list_again(lists)).await,
                Some(Ok(()))
            ) && self.peer.inbox.ending().is_none()
            {
                self.peer.plugin.warn("did not give its changed lists");
            }
            sleep(LISTING_PAUSE).await;
        }
    }

    async fn list_again(&self, lists: u8) -> Result<(), Error> {
        let (peer, server, caller) = (&self.peer, &self.server, &self.caller);
        if lists & TOOLS != 0 {
            self.set_tools(listing::tools(peer, &self.hello).await?)
                .await;
        }
        if lists & PROMPTS != 0 {
            let prompts = listing::prompts(peer, &self.hello).await?;
            server
                .update(caller, |listing| listing.prompts = prompts)
                .await;
        }
        if lists & RESOURCES != 0 {
            let (templates, page) = listing::resources(peer, &self.hello).await?;
            let known = server.listing().filter(|_| is_local(caller));
            let before = self.state.resources.lock().replace(page.clone());
            // A change past the first page shows only in the server's word for it.
            let is_news = before.is_some() || known.is_some_and(|known| known.resources != page);
            let update = server.update(caller, |listing| {
                listing.templates = templates;
                if is_local(caller) {
                    listing.resources = page;
                }
            });
            update.await;
            if is_news && self.hello.offers("resources") {
                peer.plugin.notify(caller, Change::ResourceList);
            }
        }
        Ok(())
    }

    async fn set_tools(&self, now: Items) {
        let now = Arc::new(now);
        let digests = digests(&now).await;
        let at_start = {
            let mut tools = self.tools.lock();
            if tools.now == now {
                return;
            }
            (tools.digests, tools.now) = (digests, now.clone());
            tools.at_start.clone()
        };
        let update = self.server.update(&self.caller, |listing| {
            listing.later_tools = later_tools(&listing.later_tools, &at_start, &now);
        });
        update.await;
        match is_local(&self.caller) {
            true => self.server.set_running_tools(&now),
            false => self.server.announce(&self.server.may_be_outdated),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let tools = self.tools.get_mut();
        if tools.now != tools.at_start {
            tools.now = Arc::default();
            self.server.announce(&self.server.has_changed);
        }
    }
}

/// The newest definition of each tool that differs from how the server started.
fn later_tools(known: &[String], at_start: &[String], now: &[String]) -> Items {
    use std::collections::{BTreeMap, HashSet};
    let at_start: HashSet<_> = at_start.iter().collect();
    let later = known
        .iter()
        .chain(now)
        .filter(|item| !at_start.contains(item));
    let by_name: BTreeMap<_, _> = later.map(|item| (translate::name_of(item), item)).collect();
    let mut bytes = 0;
    let fits = |item: &&String| {
        bytes += item.len();
        bytes <= LATER_TOOLS_BYTES
    };
    by_name.into_values().take_while(fits).cloned().collect()
}

/// A long list would hold up the thread's other requests.
async fn digests(tools: &Arc<Items>) -> Digests {
    let tools = tools.clone();
    let digests = tokio::task::spawn_blocking(move || pins::digests(&tools)).await;
    digests.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// One round's use of a connection, which keeps it from being idle.
pub struct Lease {
    pub connection: Arc<Connection>,
    id: u64,
}

impl Lease {
    /// The denials that may be why the call failed with `error`, beside those made during it.
    pub async fn denials_behind(&self, error: &str) -> Vec<Denial> {
        let mut denials = self.connection.peer.transport.denials_in(error).await;
        denials.append(&mut self.connection.activity.lock().earlier_denials);
        denials
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let connection = &self.connection;
        let mut activity = connection.activity.lock();
        connection.share_incidents(&mut activity);
        activity.calls.retain(|(id, _)| *id != self.id);
        activity.last_used = Instant::now();
        if activity.is_retired {
            connection.on_unused.notify_one();
        }
    }
}
