//! What the client needs of a way to reach a server, such as a child's stdio or Streamable HTTP.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Inbox;
use crate::json::Json;
use crate::model::{Enforced, Tool};
use crate::policy::{Caller, Denial, Incidents, Limit};
use crate::providers::PluginContext;

/// Reaches the server that one table of the config defines. Making one starts nothing.
#[async_trait]
pub trait Connector: Send + Sync {
    /// As `list` shows it.
    fn kind(&self) -> String;

    /// Differs whenever the table names another server, or starts it in another way.
    fn identity(&self) -> String;

    fn enforced(&self) -> Enforced;

    /// Whether each connection has a server to itself, so that one failing says nothing of others.
    fn starts_server(&self) -> bool {
        false
    }

    /// Why a tool cannot be called in this way from 2026-07-28 on, if it cannot.
    fn check_tool(&self, _: &Tool) -> Result<(), String> {
        Ok(())
    }

    /// Opens a connection for one caller. The client then does the handshake over it.
    async fn connect(&self, link: ConnectRequest) -> Result<Box<dyn Transport>, Error>;
}

/// What one connection is for, and where what comes out of it goes.
pub struct ConnectRequest {
    pub plugin: Arc<PluginContext>,
    pub caller: Arc<Caller>,
    /// What is noted here reaches a call on this connection.
    pub incidents: Incidents,
    pub inbox: Inbox,
}

/// One connection. Dropping it ends the connection, and any process behind it, at once.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends one message. Whatever the server sends goes to the [`Inbox`].
    ///
    /// For a request, the future may go on until the reply is in the inbox. It is polled while the
    /// call waits for the user too, and dropped once the reply is in or the request is cancelled.
    /// An error fails this request alone; [`Inbox::close`] fails them all.
    async fn send(&self, message: Outgoing) -> Result<(), Error>;

    /// The handshake is over. A transport with a stream for unasked messages opens it now.
    fn opened(&self, _version: &str) {}

    /// Lets the server finish in its own way. The caller bounds the wait, and then drops this.
    async fn shut_down(&self) {}

    /// The last lines that the server printed, to show after it has failed.
    fn last_output(&self) -> String {
        String::new()
    }

    /// The processor time that the server has used, if that can be seen from here.
    fn cpu_time(&self) -> Option<Duration> {
        None
    }

    /// The denials that the text of a failure points to.
    async fn denials_in(&self, _error: &str) -> Vec<Denial> {
        Vec::new()
    }
}

/// One JSON-RPC message, with what HTTP repeats of it in headers.
pub struct Outgoing {
    /// On one line.
    pub text: String,
    /// Set for a request.
    pub id: Option<u64>,
    /// None for the answer to a request of the server's.
    pub method: Option<&'static str>,
    /// The protocol version. None for `initialize`.
    pub version: Option<&'static str>,
    /// The tool's or prompt's name, or the resource's URI.
    pub name: Option<String>,
    /// For a tool whose input schema holds `x-mcp-header`: that schema, and the arguments.
    pub mirrored: Option<(Arc<Json>, Json)>,
}

/// Why a request has no reply. Each text is worded to follow the plugin's name.
#[derive(Debug, Clone)]
pub enum Error {
    /// The server cannot be reached, or broke off. Every caller may see `cause`.
    Down {
        cause: String,
        /// False only if the request cannot have arrived.
        was_sent: bool,
        retry_after: Option<Duration>,
    },
    /// The server is up, and asks for a wait.
    Busy {
        cause: String,
        retry_after: Option<Duration>,
    },
    /// The server ended, or broke the protocol. Every caller may see the text.
    Crashed(String),
    /// The server has forgotten the session. The request goes out again, on a new connection.
    Expired,
    /// The server turned the request down, but not in JSON-RPC, as one of the other era does.
    Rejected(String),
    /// The operator has to act, as for a login or a sandbox that cannot be set up.
    Refused(String),
    Limit(Limit),
}
