//! Mounted servers: programs that speak MCP on stdio, each in the system's sandbox.

mod output;
pub mod package;
mod paths;
pub mod sandbox;
mod stdio;

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;

use self::package::Package;
use self::sandbox::{Launch, Network};
use super::Host;
use super::client::{ConnectRequest, Connector, Error, Transport};
use crate::egress::Proxy;
use crate::home;
use crate::model::Enforced;
use crate::policy::{ConfigPath, ProcessConfig, Program};

pub struct Process {
    host: Arc<Host>,
    config: ProcessConfig,
}

impl Process {
    pub fn new(host: &Arc<Host>, config: ProcessConfig) -> Self {
        let host = host.clone();
        Self { host, config }
    }

    fn launch(&self, link: &ConnectRequest) -> Result<Launch> {
        let (home, settings) = (
            &self.host.home,
            &link.plugin.settings.for_caller(&link.caller),
        );
        let data = settings.grants.data.as_ref().context("it has no /data")?;
        let data = data.join(link.caller.folder_name());
        let mut launch = match &self.config.program {
            Program::Command(command) => Launch::new(with_home(command)?, home, data),
            Program::Package(text) => {
                let package: Package = text.parse().map_err(anyhow::Error::msg)?;
                let installed = package.installed(home, &settings.name)?;
                Launch {
                    tools: vec![installed.runtime],
                    read_only: vec![installed.folder],
                    ..Launch::new(installed.program, home, data)
                }
            }
        };
        launch.args = self
            .config
            .args
            .iter()
            .map(|arg| with_home(arg))
            .collect::<Result<_>>()?;
        launch.env = settings.grants.env.clone();
        launch.grants = settings.grants.clone();
        launch.caller = link.caller.clone();
        launch.memory = settings.limits.memory;
        launch.confined = self.config.is_sandboxed;
        if launch.confined {
            // With no `net` grant too, so that a refused host gets its hint.
            let proxy = Proxy::new(
                &self.host.egress,
                settings,
                &link.incidents,
                &link.plugin.revoked,
            )?;
            launch.network = Network::Proxy(proxy);
        }
        Ok(launch)
    }
}

/// No shell starts a server, and in the sandbox its own `~` is `/data`.
fn with_home(word: &str) -> Result<std::ffi::OsString> {
    match word.parse::<ConfigPath>() {
        Ok(path) if word.starts_with("~/") => Ok(home::expand(&path)?.into()),
        _ => Ok(word.into()),
    }
}

#[async_trait]
impl Connector for Process {
    fn kind(&self) -> String {
        "process".into()
    }

    fn identity(&self) -> String {
        let (kind, program) = match &self.config.program {
            Program::Package(package) => ("package", package),
            Program::Command(command) => ("command", command),
        };
        serde_json::json!([kind, program, self.config.args, self.config.is_sandboxed]).to_string()
    }

    fn enforced(&self) -> Enforced {
        Enforced { read_only: false }
    }

    fn starts_server(&self) -> bool {
        true
    }

    async fn connect(&self, link: ConnectRequest) -> Result<Box<dyn Transport>, Error> {
        let started = async {
            let launch = self.launch(&link)?;
            let child = sandbox::spawn(launch.clone(), &self.host.environment).await?;
            stdio::Stdio::new(child, launch, link)
        };
        match started.await {
            Ok(stdio) => Ok(Box::new(stdio)),
            Err(error) => Err(Error::Refused(format!("cannot start: {error:#}"))),
        }
    }
}
