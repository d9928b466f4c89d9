//! Adds a remote MCP server: checks that it answers, pins its tools and writes its table.

use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};

use super::mount::{ToolFilter, table};
use super::{Admin, block_on};
use crate::home::config::edit::{ConfigEdit, Grant, plugin_table};
use crate::model::Description;
use crate::policy::{Caller, PluginConfig, ServerUrl, names};
use crate::providers::client::{self, Inspected};

/// Labels of a host's name that say nothing about the server.
const FILLER: [&str; 4] = ["api", "localhost", "mcp", "www"];

pub struct RemotePlan {
    pub name: String,
    pub url: ServerUrl,
    /// The values of its credentials are stored as secrets.
    pub grants: Vec<Grant>,
    pub filter: ToolFilter,
    pub(super) timeout: Option<Duration>,
    /// A server that asks for a credential first is not added.
    pub(super) needs_tools: bool,
    /// As it was when the plan was made.
    pub(super) table: PluginConfig,
}

pub enum Added {
    Described {
        description: Box<Description>,
        /// It was added before, and tools have changed since. They stay held back.
        has_changed_tools: bool,
    },
    /// It shows its tools only to a login or a key.
    NeedsCredential,
}

impl Admin {
    /// A plugin that has the name must be the same server.
    pub fn plan_remote(&self, name: Option<&str>, url: &str) -> Result<RemotePlan> {
        let url: ServerUrl = url.parse().map_err(Error::msg)?;
        let name = name.map(String::from).or_else(|| default_name(&url));
        let name =
            name.ok_or_else(|| anyhow!("{url} suggests no name\nhint: give it one with --name"))?;
        let config = self.home.read_config()?;
        let table = plugin_table(&config, &name);
        ensure!(
            table.url.as_ref() == Some(&url) || !self.is_plugin(&config, &name)?,
            "toolcrib already has another plugin named {name}\n\
             hint: choose another name, or first run: {}",
            self.home.hints().command(&["remove", &name])
        );
        Ok(RemotePlan {
            name,
            url,
            grants: Vec::new(),
            filter: ToolFilter::default(),
            timeout: None,
            needs_tools: false,
            table,
        })
    }

    /// Reads the tools of a server that has been added, as after a login.
    pub fn plan_refresh(&self, name: &str) -> Result<RemotePlan> {
        let url = self.server_url(&self.home.read_config()?, name)?;
        self.plan_remote(Some(name), url.url().as_str())
    }
}

impl RemotePlan {
    /// Nothing is written for a server that does not answer.
    pub fn apply(&self, admin: &Admin) -> Result<Added> {
        let (home, name, is_new) = (&admin.home, &self.name, self.table.url.is_none());
        let mut trial = self.edit(admin)?.config().clone();
        trial.plugins.entry(name.clone()).or_default().enabled = None;
        let inspected = match block_on(client::inspect(home, &admin.environment, &trial, name)) {
            Ok(inspected) => Some(inspected),
            Err(error) if !is_new => return Err(error),
            Err(error) => {
                let network = admin.login_network(&trial, name, &self.url, &Caller::local())?;
                if !matches!(block_on(network.challenge(&self.url)), Ok(Some(_))) {
                    return Err(error.context("nothing was added"));
                }
                ensure!(
                    !self.needs_tools,
                    "{name} needs a login, or another key\n\
                     hint: add it with `toolcrib add --mcp URL --name {name}`, log in, and import again"
                );
                None
            }
        };

        let mut edit = self.edit(admin)?;
        let has_changed_tools =
            !is_new && inspected.as_ref().is_some_and(Inspected::needs_approval);
        if let Some(inspected) = &inspected {
            (self.filter).hide(&mut edit, name, &self.table, &inspected.description)?;
        }
        let secrets = table::use_secrets(home, &mut edit, name, &self.grants, &[])?;
        // The pins and the secrets go first, so that a running toolcrib never sees the table alone.
        secrets.store(home, || {
            match &inspected {
                Some(inspected) if has_changed_tools => inspected.remember(home)?,
                Some(inspected) => inspected.pin(home)?,
                None => home.forget_server(name)?,
            }
            edit.save()
        })?;
        Ok(
            inspected.map_or(Added::NeedsCredential, |inspected| Added::Described {
                description: Box::new(inspected.description),
                has_changed_tools,
            }),
        )
    }

    fn edit<'a>(&self, admin: &'a Admin) -> Result<ConfigEdit<'a>> {
        let (mut edit, name) = (admin.home.edit_config()?, &self.name);
        let is_current = edit.table(name) == self.table;
        ensure!(
            is_current,
            "{name}'s settings were changed meanwhile; try again"
        );
        if self.table.url.is_none() {
            edit.set_keys(name, [("url", Some(self.url.url().as_str().into()))])?;
            edit.set_keys(name, self.timeout.map(table::timeout_key))?;
        }
        for grant in &self.grants {
            edit.grant(name, grant)?;
        }
        Ok(edit)
    }
}

/// `tracker` for `https://mcp.tracker.example/mcp`.
fn default_name(url: &ServerUrl) -> Option<String> {
    let host = url.url().domain()?;
    let without_ending = host.rsplit_once('.').map_or(host, |(start, _)| start);
    let mut labels = without_ending.split('.');
    names::normalised(labels.find(|label| !FILLER.contains(label))?).ok()
}
