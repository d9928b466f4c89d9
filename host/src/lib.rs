//! An MCP server that runs every tool as a sandboxed WebAssembly component.
//!
//! The command is the product; these modules are not a stable interface.
//! Each uses only those below it: `cli`, `mcp`, `catalog`, `sandbox`, `schema`,
//! `telemetry`, `home`, `policy`.

pub mod catalog;
pub mod cli;
pub mod home;
pub mod json;
pub mod mcp;
pub mod policy;
pub mod providers;
pub mod schema;
pub mod telemetry;
