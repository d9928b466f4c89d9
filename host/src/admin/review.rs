//! Shows how an MCP server's tools have changed since they were pinned, and pins them anew.

use anyhow::{Result, bail};

use super::{Admin, block_on};
use crate::home::config::edit::plugin_table;
use crate::policy::Pin;
use crate::providers::client::{self, Inspected};

pub struct ReviewPlan {
    /// Of the definitions that would be pinned.
    pub digest: String,
    /// Empty for a server that has no pins yet.
    pub changes: Vec<String>,
    /// Some tool is held back, and would be served.
    pub needs_consent: bool,
    inspected: Inspected,
}

impl Admin {
    /// Starts the server once. None for a plugin of another kind, and for one that is disabled.
    /// It refuses definitions that have another digest than `expected`.
    pub fn plan_review(&self, name: &str, expected: Option<&Pin>) -> Result<Option<ReviewPlan>> {
        let config = self.home.read_config()?;
        let table = plugin_table(&config, name);
        if !table.kind().is_server() || table.enabled == Some(false) {
            return Ok(None);
        }
        let inspected = block_on(client::inspect(
            &self.home,
            &self.environment,
            &config,
            name,
        ))?;
        let digest = inspected.summary.sha256.clone();
        if expected.is_some_and(|expected| expected.0 != digest) {
            bail!(
                "{name}'s tools do not have that digest, so they were not pinned\nhint: {}",
                self.home.hints().command(&["grant", name])
            );
        }
        Ok(Some(ReviewPlan {
            digest,
            changes: inspected.changes(),
            needs_consent: inspected.needs_approval(),
            inspected,
        }))
    }
}

impl ReviewPlan {
    /// Without the consent that it needs, the changed tools are listed as held back.
    pub fn apply(&self, admin: &Admin, has_consent: bool) -> Result<()> {
        match self.needs_consent && !has_consent {
            true => self.inspected.remember(&admin.home),
            false => self.inspected.pin(&admin.home),
        }
    }
}
