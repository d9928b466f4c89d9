//! What all connections share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::auth::Authenticator;
use super::connections::Connections;
use super::sessions::Sessions;
use crate::mcp::Server;
use crate::policy::Config;

pub struct Shared {
    pub server: Arc<Server>,
    pub auth: Authenticator,
    pub sessions: Sessions,
    pub connections: Connections,
    /// Set at the first signal, and fails `/readyz`.
    pub is_stopping: AtomicBool,
}

impl Shared {
    pub fn config(&self) -> Arc<Config> {
        self.server.catalog().snapshot().config.clone()
    }
}
