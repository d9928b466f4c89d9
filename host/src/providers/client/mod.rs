//! An MCP client: all that a mounted server and a remote one have in common.
//!
//! A kind of server supplies a [`Connector`], as one arm of `providers::connector`. [`Servers`] makes
//! plugins of the tables that have one. The client is our own and keeps JSON as text, since rmcp's
//! would round large numbers. It passes every request through `providers::breaker`, so a transport
//! does not retry.

mod connection;
mod handshake;
mod inbox;
mod inspect;
mod listing;
mod peer;
mod pins;
mod pool;
mod questions;
mod runner;
mod server;
mod source;
mod subscriptions;
mod translate;
mod transport;
mod version;

pub use handshake::MODERN;
pub use inbox::Inbox;
pub use inspect::{Inspected, inspect};
pub use source::Servers;
pub use transport::{ConnectRequest, Connector, Error, Outgoing, Transport};
