//! rmcp's handle on a client.
//!
//! Requests go straight to rmcp's dispatch and not through its service loop, which costs several
//! tasks and channels for each. The dispatch wants a `Peer`, and only that loop makes one.

use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::{RunningService, serve_directly};
use rmcp::transport::Transport;
use rmcp::{Peer, RoleServer, ServerHandler};

use super::{Outlet, deliver};

/// A peer that only holds the client's handshake, and sends nothing.
pub fn detached() -> Peer<RoleServer> {
    serve_directly(Idle, Outbound(None), None).peer().clone()
}

/// A loop whose peer sends to `outlet` until it is dropped. Subscriptions need one.
pub fn relay(outlet: Arc<dyn Outlet>) -> RunningService<RoleServer, Idle> {
    serve_directly(Idle, Outbound(Some(outlet)), None)
}

pub struct Idle;

impl ServerHandler for Idle {}

struct Outbound(Option<Arc<dyn Outlet>>);

impl Transport<RoleServer> for Outbound {
    type Error = !;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), !>> + Send + 'static {
        let outlet = self.0.clone();
        async move {
            if let Some(outlet) = outlet {
                deliver(&*outlet, &message).await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        std::future::pending().await
    }

    async fn close(&mut self) -> Result<(), !> {
        Ok(())
    }
}
