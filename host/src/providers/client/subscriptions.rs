//! Has a server report changes: to its lists, and to the resources that a caller follows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::handshake::{Era, Hello};
use super::inbox::NoResult;
use super::peer::{Message, Peer};
use crate::model::Object;

/// Calls wait this long at most for the server to accept a subscription.
const ACCEPT_WAIT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What one connection has asked for.
#[derive(Default)]
pub struct Subscribed {
    /// None before the first update.
    uris: Option<BTreeSet<String>>,
    listening: Option<AbortOnDropHandle<()>>,
}

impl Subscribed {
    pub async fn update(&mut self, peer: &Arc<Peer>, hello: &Hello, mut uris: BTreeSet<String>) {
        if !hello.has_flag("resources", "subscribe") {
            uris.clear();
        }
        if self.uris.as_ref() == Some(&uris) {
            return;
        }
        match hello.era {
            Era::Legacy => {
                let is_new =
                    |uri: &&String| self.uris.as_ref().is_none_or(|old| !old.contains(*uri));
                let subscribe = |uri: &String| {
                    let message = Message::new("resources/subscribe").named("uri", uri);
                    peer.start(&message, None).reply()
                };
                let requests: Vec<_> = uris.iter().filter(is_new).map(subscribe).collect();
                let all = futures::future::join_all(requests);
                let task = peer.spawn(async move { drop(all.await) });
                tokio::time::timeout(ACCEPT_WAIT, task).await.ok();
            }
            Era::Modern => {
                let filter = filter(hello, &uris);
                if !filter.is_empty() {
                    let accepted = peer.inbox.acknowledged();
                    let listening = listen(peer.clone(), Value::Object(filter).to_string());
                    let mut listening = AbortOnDropHandle::new(peer.spawn(listening));
                    tokio::select! {
                        () = accepted => {}
                        _ = &mut listening => {}
                        () = tokio::time::sleep(ACCEPT_WAIT) => {}
                    }
                    // The earlier stream ends only now, so that nothing falls between the two.
                    self.listening = Some(listening);
                }
            }
        }
        self.uris = Some(uris);
    }
}

fn filter(hello: &Hello, uris: &BTreeSet<String>) -> Object {
    let lists = ["tools", "prompts", "resources"].into_iter();
    let changing = lists.filter(|list| hello.has_flag(list, "listChanged"));
    let mut filter: Object = changing
        .map(|list| (format!("{list}ListChanged"), json!(true)))
        .collect();
    if !uris.is_empty() {
        filter.insert("resourceSubscriptions".into(), json!(uris));
    }
    filter
}

/// Keeps a stream of notifications open, unless the server refuses one.
async fn listen(peer: Arc<Peer>, filter: String) {
    let mut pause = FIRST_PAUSE;
    loop {
        let started = Instant::now();
        let message = Message::new("subscriptions/listen").json("notifications", &filter);
        if let Err(NoResult::Rpc(_)) = peer.request(message).await {
            return;
        }
        if started.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
        peer.inbox.note_missed_changes();
    }
}
