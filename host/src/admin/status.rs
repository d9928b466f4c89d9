//! The facts that `list` and `inspect` show.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Admin, Description, Load, files};
use crate::catalog::Report;
use crate::home::config::edit::plugin_table;
use crate::home::records::outages::Outage;
use crate::home::{self, PluginFile};
use crate::model::Listed;
use crate::policy::{Kind, Need, PluginConfig, Settings, Source};

/// Worded to follow the plugin's name.
pub const UNCONFINED: &str = "runs with all of your rights, since its table has `sandbox = false`: \
    its grants do not bound it, and no credential is added to its requests";

/// How one plugin stands.
pub struct PluginStatus {
    pub report: Report,
    pub table: PluginConfig,
    /// What a server last found, if that was that the plugin's other side is down.
    pub outage: Option<Outage>,
}

impl Admin {
    pub fn list(&self) -> Result<Vec<PluginStatus>> {
        self.statuses(Load::Describe)
    }

    pub(super) fn statuses(&self, load: Load) -> Result<Vec<PluginStatus>> {
        let snapshot = self.load_all(load)?;
        let status = |report: Report| PluginStatus {
            table: plugin_table(&snapshot.config, &report.name),
            outage: self.home.outage(&report.name),
            report,
        };
        Ok(snapshot.reports().into_iter().map(status).collect())
    }

    /// `typed` is a file, or the name of an installed or bundled plugin. Returns the file too.
    pub fn inspect(&self, typed: &Path) -> Result<(PathBuf, Arc<Description>)> {
        let (config, mut file) = (self.home.read_config()?, home::absolute(typed)?);
        if !file.is_file() {
            let installed = files::plugin_files(&self.home.plugins)?;
            let mut known = installed.into_iter().chain(files::bundled());
            let named = known.find(|(name, _)| typed.as_os_str() == name.as_str());
            file = named.map_or(file, |(_, path)| path);
        }
        let loaded = self.load_file(&config, &file, Load::Describe);
        let description = loaded.with_context(home::disk::cannot("inspect", typed))?;
        Ok((file, description))
    }

    /// Those of `needs` that no grant meets. An error says why the plugin cannot be served.
    pub fn unmet_needs(&self, name: &str, needs: &[Need]) -> Result<Vec<Need>> {
        Ok(unmet(needs, &self.settings(name)?))
    }

    /// Of an installed plugin, as its file and the config stand now.
    pub(super) fn settings(&self, name: &str) -> Result<Settings> {
        let (config, file) = (self.home.read_config()?, self.plugin_file(name)?);
        let table = plugin_table(&config, name);
        if table.kind() != Kind::Wasm {
            // Only the version that its table pins is ever served.
            let (path, digest) = (
                &self.home.config,
                &table.sha256.map(|pin| pin.0).unwrap_or_default(),
            );
            return self
                .home
                .resolver(&config)
                .settings(PluginFile { name, path, digest });
        }
        let path = &file.ok_or_else(|| self.no_such_plugin(name))?;
        let (digest, resolver) = (&files::digest(path)?, self.home.resolver(&config));
        resolver.settings(PluginFile { name, path, digest })
    }
}

impl PluginStatus {
    pub fn loaded(&self) -> Option<&Description> {
        self.report.description.as_deref()
    }

    /// The operator's description, or else the plugin's own.
    pub fn description(&self) -> Option<&str> {
        let own = || self.loaded()?.manifest.description.as_deref();
        let configured = || self.report.settings.as_ref()?.description.as_deref();
        configured().or_else(own)
    }

    /// Why its grants do not apply to its file, if they do not.
    pub fn withheld(&self) -> Option<&str> {
        self.report.settings.as_ref()?.withheld.as_deref()
    }

    /// Whether it runs in a sandbox. None unless it is a process.
    pub fn is_sandboxed(&self) -> Option<bool> {
        match self.table.kind() {
            Kind::Process(process) => Some(process.is_sandboxed),
            _ => None,
        }
    }

    /// The variables of a process whose values are kept out of the config, as secrets are.
    pub fn visible_secrets(&self) -> Vec<&str> {
        let variables = self
            .table
            .env
            .iter()
            .filter(|_| self.is_sandboxed().is_some());
        let secrets = variables.filter(|(_, source)| !matches!(source, Source::Text(_)));
        secrets.map(|(name, _)| name.as_str()).collect()
    }

    /// Its share of the JSON of `tools/list`.
    pub fn tools_bytes(&self) -> usize {
        let size = |tool: &Arc<Listed>| Value::from(tool.descriptor.clone()).to_string().len();
        self.report.tools.iter().map(size).sum()
    }

    pub fn unmet_needs(&self) -> Vec<Need> {
        match (self.loaded(), &self.report.settings) {
            (Some(plugin), Some(settings)) if settings.enabled => {
                unmet(&plugin.manifest.needs, settings)
            }
            _ => Vec::new(),
        }
    }
}

fn unmet(needs: &[Need], settings: &Settings) -> Vec<Need> {
    let user_folder = home::user_folder();
    let is_unmet = |need: &&Need| !need.is_met(&settings.grants, user_folder.as_deref());
    needs.iter().filter(is_unmet).cloned().collect()
}

/// JSON that a plugin gave as text. Text that is not JSON becomes a string.
pub fn parsed(json: Option<&str>) -> Value {
    let parse = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.into());
    json.map_or(Value::Null, parse)
}
