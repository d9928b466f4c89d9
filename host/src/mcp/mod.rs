//! The protocol and its transports. The only user of rmcp.
//!
//! A transport parses bytes with [`message::parse`], hands each message to its client's
//! [`Session`], and writes the [`message::Reply`]. `admission` decides when a request may start.

// 2026-07-28 deprecates sampling, roots and logging, which clients still use.
#![allow(deprecated)]

mod admission;
mod changes;
mod client;
mod content;
mod handler;
pub mod http;
mod lists;
pub mod local;
pub mod message;
mod peer;
mod question;
mod requested;
mod rounds;
mod seal;
mod session;
pub mod stdio;
mod target;
mod tasks;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rmcp::model::ServerJsonRpcMessage;
use rmcp::{Peer, RoleServer};
use tokio::sync::OnceCell;
use tokio::sync::futures::Notified;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use session::Session;

use crate::catalog::Catalog;
use crate::policy::Caller;

/// What all clients of one process share.
pub struct Server {
    catalog: Arc<Catalog>,
    tools: lists::ToolCache,
    seal: seal::Seal,
    tasks: tasks::Tasks,
    /// The calls that have become tasks and have not ended.
    running_tasks: TaskTracker,
    /// The catalog's generation when the first lists could be answered.
    first_generation: OnceCell<u64>,
    /// The peer of every client that has made no handshake.
    default_peer: OnceLock<Peer<RoleServer>>,
    closed: CancellationToken,
}

impl Server {
    pub fn new(catalog: Arc<Catalog>) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            catalog,
            tools: lists::ToolCache::default(),
            seal: seal::Seal::from_environment()?,
            tasks: tasks::Tasks::default(),
            running_tasks: TaskTracker::new(),
            first_generation: OnceCell::new(),
            default_peer: OnceLock::new(),
            closed: CancellationToken::new(),
        }))
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// Ends what would otherwise never end: subscriptions, and waits for a client's answer.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Waits out start-up loading, once for everyone. Nobody has seen a list from before the
    /// generation that this returns, so only later ones are announced.
    async fn ready(&self) -> u64 {
        let wait = || async {
            self.catalog.loaded().await;
            self.catalog.snapshot().generation
        };
        *self.first_generation.get_or_init(wait).await
    }
}

/// Carries notifications and questions to a client. Replies go back through the transport.
pub trait Outlet: Send + Sync {
    /// Must not block, and may run on a guest's thread. False means that there is no room now.
    fn send(&self, message: &ServerJsonRpcMessage) -> bool;

    /// Whether a request of the server's own would reach the client.
    fn carries_questions(&self) -> bool {
        true
    }

    /// While the client is too far behind for queued requests to start, what to wait for.
    fn backpressure(&self) -> Option<Notified<'_>> {
        None
    }
}

/// Sends a message that must not be lost, waiting for room if the client is behind.
async fn deliver(outlet: &dyn Outlet, message: &ServerJsonRpcMessage) {
    while !outlet.send(message) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Where a message came from.
#[derive(Clone)]
pub struct Origin {
    pub caller: Arc<Caller>,
    admission: Arc<admission::Admission>,
    pub outlet: Arc<dyn Outlet>,
    /// From the transport. One in the request's `_meta` comes first.
    pub traceparent: Option<String>,
}

/// Resolves on SIGINT or SIGTERM. They are caught from this call on, not from the first poll.
#[cfg(unix)]
pub fn stop_signal() -> impl Future<Output = ()> + Send {
    use tokio::signal::unix::{SignalKind, signal};

    let signals = (
        signal(SignalKind::interrupt()),
        signal(SignalKind::terminate()),
    );
    async move {
        // Without handlers the signals still end the process.
        let (Ok(mut interrupt), Ok(mut terminate)) = signals else {
            return std::future::pending().await;
        };
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Resolves on Ctrl-C.
#[cfg(not(unix))]
pub async fn stop_signal() {
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}

/// 128 random bits in hex.
fn random_id() -> String {
    hex::encode(random_bytes::<16>())
}

fn random_bytes<const N: usize>() -> [u8; N] {
    use ring::rand::{SecureRandom, SystemRandom};

    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .expect("the system has a source of randomness");
    bytes
}
