//! The rows of the benchmark, in the order of the report.

mod bundled;
mod commands;
mod compared;
mod documents;
mod files;
mod gateways;
mod git;
mod growth;
mod inputs;
mod languages;
mod loading;
mod postgres;
mod pressure;
mod protocol;
mod registry;
mod sqlite;

use anyhow::Result;

use crate::lab::Lab;
use crate::report::Report;

type Run = fn(&Lab, &mut Report) -> Result<()>;

pub struct Row {
    pub name: &'static str,
    pub about: &'static str,
    pub run: Run,
}

const fn row(name: &'static str, about: &'static str, run: Run) -> Row {
    Row { name, about, run }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row("echo", "calls per second on pipes and sockets, 32 in flight", compared::echo),
    row("latency", "one call at a time, on one core", compared::latency),
    row("http", "calls per second on 32 HTTP connections", compared::http),
    row("large", "a 1 MiB echo", compared::large),
    row("start", "start to first result, cached", compared::start),
    row("memory", "resident memory after load", compared::memory),
    row("compute", "a JSON job of 20,000 records in the guest", compared::compute),
    row("mounted", "a sandboxed server beside mcp-proxy and sandbox-runtime", gateways::mounted),
    row("remote", "a remote server beside FastMCP's proxy", gateways::remote),
    row("drop", "from dropping a new plugin to calling it", loading::drop_in),
    row("many", "start-up and tools/list with 1 to 1,000 plugins", loading::many),
    row("fairness", "calls beside 16 endless loops, and cancelling those", pressure::fairness),
    row("team", "HTTP with a token, and 1,000 listening clients", pressure::team),
    row("idle", "the CPU time of a server at rest", pressure::idle),
    row("rust", "Rust SDK: first load, save to live, warm start, one call", languages::rust),
    row("python", "the same for the Python SDK, beside bare wasmtime and FastMCP", languages::python),
    row("js", "the same for the JavaScript SDK", languages::js),
    row("kinds", "the same for a plain component and WASI commands", languages::kinds),
    row("files", "the files plugin beside the official filesystem server", files::compare),
    row("methods", "each MCP method", protocol::methods),
    row("payloads", "large schemas and results, at 1x and 10x", protocol::payloads),
    row("access", "files and HTTP from a guest, at 1x and 10x", bundled::access),
    row("plugins", "each bundled plugin, at 1x and 10x", bundled::plugins),
    row("commands", "each command, with 10 and 100 plugins", commands::all),
];
