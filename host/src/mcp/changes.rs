//! Telling clients what changed: each caller hears only of what they can see.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    Notification, NotificationNoParam, ResourceUpdatedNotificationParam, ServerJsonRpcMessage,
    ServerNotification, SubscriptionFilter,
};
use rmcp::service::SubscriptionContext;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::{Origin, Server, Session, deliver};
use crate::catalog::{Changes, Event, FindTools, Snapshot};
use crate::model;
use crate::policy::Caller;

const MAX_SUBSCRIPTIONS: usize = 1000;
const MAX_URI_BYTES: usize = 4096;

const ALL_LISTS: Changes = Changes {
    tools: true,
    prompts: true,
    resources: true,
};

fn check_limits<'a>(
    count: usize,
    mut uris: impl Iterator<Item = &'a String>,
) -> Result<(), ErrorData> {
    if count <= MAX_SUBSCRIPTIONS && uris.all(|uri| uri.len() <= MAX_URI_BYTES) {
        return Ok(());
    }
    let problem = format!(
        "the limit is {MAX_SUBSCRIPTIONS} subscriptions, each to a URI of up to {MAX_URI_BYTES} bytes"
    );
    Err(ErrorData::invalid_params(problem, None))
}

pub fn check_filter(filter: &SubscriptionFilter) -> Result<(), ErrorData> {
    let uris = filter.resource_subscriptions.as_deref().unwrap_or_default();
    check_limits(uris.len(), uris.iter())
}

/// A mounted or remote server reports only the resources that it is asked to.
pub async fn tell_plugins(server: &Server, caller: &Caller, uris: &[String]) {
    for uri in uris {
        server.ready().await;
        server.catalog.subscribe(uri, caller);
    }
}

/// The resources that a client follows.
#[derive(Default)]
pub struct Subscriptions(Mutex<BTreeSet<String>>);

impl Subscriptions {
    pub fn add(&self, uri: String) -> Result<(), ErrorData> {
        let mut uris = self.0.lock();
        check_limits(
            uris.len() + usize::from(!uris.contains(&uri)),
            [&uri].into_iter(),
        )?;
        uris.insert(uri);
        Ok(())
    }

    pub fn remove(&self, uri: &str) {
        self.0.lock().remove(uri);
    }
}

/// The catalog's events as one caller's notifications.
struct Feed<'a> {
    server: &'a Server,
    caller: &'a Caller,
    subscriptions: &'a Subscriptions,
    events: Receiver<Event>,
    /// Swaps up to this one are no news.
    generation: u64,
}

impl Feed<'_> {
    /// What one event means to the caller, which is often nothing. None once the server closes.
    async fn next(&mut self) -> Option<Vec<ServerNotification>> {
        let event = tokio::select! {
            event = self.events.recv() => event,
            () = self.server.closed.cancelled() => return None,
        };
        let mut lists = Changes::default();
        match event {
            Ok(Event::Swapped { before, after }) if after.generation > self.generation => {
                self.generation = after.generation;
                lists = after.changes_since(&before, self.caller);
                if lists.resources {
                    return Some([self.announce(lists), self.replaced(&before, &after)].concat());
                }
            }
            // What a plugin changes in one caller's call is that caller's own.
            Ok(Event::Notice {
                plugin,
                caller,
                change,
            }) if caller.id == self.caller.id => match change {
                model::Change::ToolList => lists.tools = true,
                _ if !self.caller.may_use(&plugin) => {}
                model::Change::PromptList => lists.prompts = true,
                model::Change::ResourceList => lists.resources = true,
                model::Change::ResourceContents(uri) => {
                    let snapshot = self.server.catalog.snapshot();
                    if self.subscriptions.0.lock().contains(&uri)
                        && snapshot.owner_of(&uri, self.caller) == Some(&plugin)
                    {
                        return Some(vec![updated(uri)]);
                    }
                }
            },
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => return Some(self.everything()),
            Err(RecvError::Closed) => return None,
        }
        Some(self.announce(lists))
    }

    /// The followed resources that another build answers for now.
    fn replaced(&self, before: &Snapshot, after: &Snapshot) -> Vec<ServerNotification> {
        let uris = self.subscriptions.0.lock();
        let is_replaced = |uri: &&String| {
            let digests = [before, after].map(|it| it.digest_of(it.owner_of(uri, self.caller)?));
            digests[0] != digests[1]
        };
        uris.iter()
            .filter(is_replaced)
            .cloned()
            .map(updated)
            .collect()
    }

    /// For a client that missed events: anything may have changed.
    fn everything(&mut self) -> Vec<ServerNotification> {
        self.generation = self.server.catalog.snapshot().generation;
        let mut notifications = self.announce(ALL_LISTS);
        notifications.extend(self.subscriptions.0.lock().iter().cloned().map(updated));
        notifications
    }

    fn announce(&self, lists: Changes) -> Vec<ServerNotification> {
        use ServerNotification::{
            PromptListChangedNotification, ResourceListChangedNotification,
            ToolListChangedNotification,
        };

        let tools = lists.tools && self.server.catalog.find_tools != FindTools::Only;
        let notifications = [
            tools.then(|| ToolListChangedNotification(NotificationNoParam::default())),
            lists
                .prompts
                .then(|| PromptListChangedNotification(NotificationNoParam::default())),
            lists
                .resources
                .then(|| ResourceListChangedNotification(NotificationNoParam::default())),
        ];
        notifications.into_iter().flatten().collect()
    }
}

fn updated(uri: String) -> ServerNotification {
    let updated = Notification::new(ResourceUpdatedNotificationParam::new(uri));
    ServerNotification::ResourceUpdatedNotification(updated)
}

/// Before 2026-07-28, a client is told unasked.
pub async fn push(session: &Session, origin: &Origin) {
    let server = &*session.server;
    let events = server.catalog.events();
    let at_start = server.catalog.snapshot().generation;
    let Some(first) = server.closed.run_until_cancelled(server.ready()).await else {
        return;
    };
    let mut feed = Feed {
        server,
        caller: &origin.caller,
        subscriptions: &session.subscriptions,
        events,
        generation: first.max(session.generation.load(Ordering::Relaxed)),
    };
    // The catalog may have been swapped while the client had no stream open.
    let mut news = Some(if at_start > feed.generation {
        feed.everything()
    } else {
        Vec::new()
    });
    while let Some(notifications) = news {
        for notification in notifications {
            deliver(
                &*origin.outlet,
                &ServerJsonRpcMessage::notification(notification),
            )
            .await;
        }
        session.generation.store(feed.generation, Ordering::Relaxed);
        news = feed.next().await;
    }
}

/// From 2026-07-28, a client is told what it asked for on `subscriptions/listen`.
pub async fn listen(
    server: &Server,
    caller: &Caller,
    events: Receiver<Event>,
    subscription: SubscriptionContext,
) {
    let Some(generation) = server.closed.run_until_cancelled(server.ready()).await else {
        return;
    };
    let uris = subscription
        .accepted()
        .resource_subscriptions
        .iter()
        .flatten();
    let subscriptions = &Subscriptions(Mutex::new(uris.cloned().collect()));
    let mut feed = Feed {
        server,
        caller,
        subscriptions,
        events,
        generation,
    };
    while let Some(notifications) = feed.next().await {
        for notification in notifications {
            // The sink refuses the kinds that were not asked for.
            let _ = subscription.sink().send(notification).await;
        }
    }
}
