//! A server to compare: how it starts, and what it calls the benchmark's tools.

use std::process::Command;

use anyhow::{Context, Result};

use crate::client::Client;
use crate::measure::wait_until;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ours,
    WasmHost,
    Unsandboxed,
    /// Given on the command line. It is shown, but no target refers to it.
    Other,
}

pub struct Server {
    pub name: String,
    pub kind: Kind,
    pub has_http: bool,
    /// Whether it speaks 2026-07-28.
    pub has_stateless: bool,
    /// The command that serves stdio or, given a port, HTTP.
    pub command: Box<dyn Fn(Option<u16>) -> Command>,
    tools: Vec<String>,
}

impl Server {
    /// Starts the server once, which also fills its caches.
    pub fn new(
        name: &str,
        kind: Kind,
        command: impl Fn(Option<u16>) -> Command + 'static,
    ) -> Result<Self> {
        let list = || {
            let (mut client, mut tools) = (Client::start(command(None))?, Vec::new());
            wait_until("its tools", || {
                tools = client.tools()?.0;
                Ok(!tools.is_empty())
            })?;
            anyhow::Ok(tools)
        };
        Ok(Self {
            name: name.to_owned(),
            kind,
            has_http: false,
            has_stateless: true,
            tools: list().with_context(|| format!("{name} does not start"))?,
            command: Box::new(command),
        })
    }

    pub fn with_http(self) -> Self {
        Self {
            has_http: true,
            ..self
        }
    }

    pub fn without_stateless(self) -> Self {
        Self {
            has_stateless: false,
            ..self
        }
    }

    /// The server's own name for a tool, with whatever prefix it adds.
    pub fn tool(&self, name: &str) -> Option<&str> {
        let mut tools = self.tools.iter().map(String::as_str);
        tools.find(|tool| tool.rsplit(['_', '-', '.', '/']).next() == Some(name))
    }

    pub fn start(&self) -> Result<Client> {
        Client::start((self.command)(None))
    }
}
