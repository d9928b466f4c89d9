//! What a guest can import, one module for each capability.

pub mod config_store;
pub mod files;
pub mod host;
pub mod net;
pub mod sockets;
