//! The parts of a new table that are alike for a mounted server and a remote one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, InlineTable, Value};

use super::ToolFilter;
use crate::home::Home;
use crate::home::config::edit::{ConfigEdit, Grant};
use crate::model::Description;
use crate::policy::{PluginConfig, Source};

pub fn timeout_key(timeout: Duration) -> (&'static str, Option<Value>) {
    let seconds = format!("{}s", timeout.as_secs_f64().ceil());
    (
        "limits",
        Some(InlineTable::from_iter([("timeout", seconds)]).into()),
    )
}

impl ToolFilter {
    pub fn of_client(included: Option<Vec<String>>, excluded: Vec<String>) -> Self {
        // Gemini also takes `name(arguments)` here.
        let name = |tool: &String| tool.split('(').next().map(String::from);
        let included = included.map(|tools| tools.iter().filter_map(name).collect());
        Self { included, excluded }
    }

    /// `earlier` is the plugin's table before this edit.
    pub(in crate::admin) fn hide(
        &self,
        edit: &mut ConfigEdit<'_>,
        plugin: &str,
        earlier: &PluginConfig,
        description: &Description,
    ) -> Result<()> {
        let is_hidden = |tool: &&String| {
            self.excluded.contains(tool)
                || (self.included.as_ref()).is_some_and(|included| !included.contains(tool))
        };
        let hidden = description
            .tools
            .iter()
            .map(|tool| &tool.name)
            .filter(is_hidden);
        let hidden = Vec::from_iter(hidden.filter(|tool| !earlier.hide.contains(tool)));
        if hidden.is_empty() {
            return Ok(());
        }
        ensure!(
            *earlier == PluginConfig::default(),
            "toolcrib already has {plugin}, with tools that this client leaves out"
        );
        edit.set_keys(plugin, [("hide", Some(Array::from_iter(hidden).into()))])
    }
}

/// Each one's name, origin and value.
pub struct NewSecrets(Vec<(String, Option<String>, String)>);

/// Has the table name secrets in place of its credentials' values, and of these variables'.
pub fn use_secrets(
    home: &Home,
    edit: &mut ConfigEdit<'_>,
    plugin: &str,
    grants: &[Grant],
    variables: &[String],
) -> Result<NewSecrets> {
    let mut secrets = Vec::new();
    for mut grant in grants.iter().cloned() {
        let (stem, origin, source) = match &mut grant {
            Grant::Env(name, source) if variables.contains(name) => {
                let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                (format!("{plugin}_{name}"), None, source)
            }
            Grant::Credential(it) => (plugin.into(), Some(it.origin.to_string()), &mut it.value),
            _ => continue,
        };
        let is_free = |name: &String| {
            let named = Source::Secret(name.clone());
            !home.secret_file(name).exists() && edit.config().sources().all(|it| *it != named)
        };
        let numbered = (2..u16::MAX).map(|number| format!("{stem}_{number}"));
        let name = std::iter::once(stem.clone()).chain(numbered).find(is_free);
        let name = name.context("no name is free for a secret")?;
        if let Source::Text(value) = std::mem::replace(source, Source::Secret(name.clone())) {
            secrets.push((name, origin, value.0));
            edit.grant(plugin, &grant)?;
        }
    }
    Ok(NewSecrets(secrets))
}

impl NewSecrets {
    /// They are removed again unless `save` succeeds.
    pub fn store(&self, home: &Home, save: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut secrets = self.0.iter().cloned();
        let stored =
            secrets.try_for_each(|(name, origin, value)| home.set_secret(&name, origin, value));
        stored.and_then(|()| save()).inspect_err(|_| {
            for (name, ..) in &self.0 {
                home.remove_secret(name).ok();
            }
        })
    }
}
