//! An MCP server that runs every tool in a sandbox.
//!
//! `examples/embed.rs` shows how a program of your own serves plugins. The modules are not a stable
//! interface yet. docs/architecture.md says which may use which.

pub mod admin;
pub mod catalog;
pub mod cli;
pub mod egress;
pub mod home;
pub mod json;
pub mod mcp;
pub mod model;
pub mod policy;
pub mod providers;
mod runtime;
pub mod schema;
pub mod telemetry;

const USER_AGENT: &str = concat!("toolcrib/", env!("CARGO_PKG_VERSION"));
