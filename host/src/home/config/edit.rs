//! Changes to the config file, made under a lock and checked before they are saved.

use std::fs::File;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, InlineTable, TableLike, Value};

use super::toml;
use crate::home::records::pins::Summary;
use crate::home::{Home, disk};
use crate::policy::net::NetGrant;
use crate::policy::{Config, CredentialConfig, PathGrant, Placement, PluginConfig, Source};

/// One thing that a plugin can be granted.
#[derive(Debug, Clone, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Grant {
    Read(PathGrant),
    Write(PathGrant),
    Net(NetGrant),
    Env(String, Source),
    #[strum(serialize = "credentials")]
    Credential(CredentialConfig),
    Sampling,
    Roots,
}

impl Grant {
    pub fn all_of(table: &PluginConfig) -> Vec<Self> {
        let variable = |(name, value)| Self::Env(name, value);
        let mut all: Vec<Self> = table.read.iter().cloned().map(Self::Read).collect();
        all.extend(table.write.iter().cloned().map(Self::Write));
        all.extend(table.net.iter().cloned().map(Self::Net));
        all.extend(table.env.clone().into_iter().map(variable));
        all.extend(table.credentials.iter().cloned().map(Self::Credential));
        all.extend(table.sampling.then_some(Self::Sampling));
        all.extend(table.roots.then_some(Self::Roots));
        all
    }

    /// Its key in a plugin's table.
    pub fn key(&self) -> &'static str {
        self.into()
    }

    pub fn path(&self) -> Option<&PathGrant> {
        match self {
            Self::Read(path) | Self::Write(path) => Some(path),
            _ => None,
        }
    }

    /// Whether both name one path, however it is spelled.
    pub fn has_path_of(&self, other: &Self) -> bool {
        let expanded = |grant: &Self| crate::home::expand(&grant.path()?.path).ok();
        expanded(self).is_some_and(|path| expanded(other) == Some(path))
    }

    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Read(one), Self::Read(two)) | (Self::Write(one), Self::Write(two)) => {
                one.guest == two.guest && self.has_path_of(other)
            }
            _ => self == other,
        }
    }
}

/// It never shows the value of a variable or a credential.
impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let key = self.key();
        match self {
            Self::Read(grant) | Self::Write(grant) => match &grant.guest {
                Some(guest) => write!(f, "{key} {} as {guest}", grant.path),
                None => write!(f, "{key} {}", grant.path),
            },
            Self::Net(host) => write!(f, "{key} {host}"),
            Self::Env(name, _) => write!(f, "{key} {name}"),
            Self::Credential(credential) => write!(f, "credential {}", credential.origin),
            Self::Sampling | Self::Roots => f.write_str(key),
        }
    }
}

/// A copy of `[plugins.NAME]`, or an empty table.
pub fn plugin_table(config: &Config, name: &str) -> PluginConfig {
    config.plugins.get(name).cloned().unwrap_or_default()
}

/// Other commands wait while it lives, so ask the user nothing meanwhile.
pub struct ConfigEdit<'a> {
    home: &'a Home,
    original: String,
    document: DocumentMut,
    config: Config,
    pinned: Vec<(String, Summary)>,
    _lock: File,
}

impl Home {
    pub fn edit_config(&self) -> Result<ConfigEdit<'_>> {
        let lock = disk::lock(&self.root.join(".config.lock"))
            .with_context(disk::cannot("write in", &self.root))?;
        let original = self.config_text()?;
        let config = self.parse_config(&original)?;
        Ok(ConfigEdit {
            home: self,
            document: original.parse()?,
            original,
            config,
            pinned: Vec::new(),
            _lock: lock,
        })
    }
}

impl ConfigEdit<'_> {
    /// The config with the changes so far.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn table(&self, plugin: &str) -> PluginConfig {
        plugin_table(&self.config, plugin)
    }

    fn change(&mut self, plugin: &str, change: impl FnOnce(&mut dyn TableLike)) -> Result<()> {
        let table = toml::table(&mut self.document, "plugins", plugin);
        change(table.context("`plugins` is not a table")?);
        self.reread()
    }

    fn reread(&mut self) -> Result<()> {
        // The error leaves out its line number, since this text is never saved.
        let parsed = self.document.to_string().parse::<Config>();
        self.config = parsed.map_err(|error| anyhow::anyhow!(error.message))?;
        Ok(())
    }

    /// Sets or removes keys of the plugin's table, which is checked once all are changed.
    pub fn set_keys<'k>(
        &mut self,
        plugin: &str,
        keys: impl IntoIterator<Item = (&'k str, Option<Value>)>,
    ) -> Result<()> {
        self.change(plugin, |table| {
            for (key, value) in keys {
                match value {
                    Some(value) => toml::set(table, key, value),
                    None => toml::remove(table, key),
                }
            }
        })
    }

    /// Pins the grants to a version. Saving also stores its summary, to compare the next one with.
    pub fn pin(&mut self, plugin: &str, version: &Summary) -> Result<()> {
        self.pinned.push((plugin.into(), version.clone()));
        self.set_pin(plugin, Some(&version.sha256))
    }

    /// With no digest, the grants are for any version.
    pub fn set_pin(&mut self, plugin: &str, digest: Option<&str>) -> Result<()> {
        self.change(plugin, |table| match digest {
            Some(digest) => toml::set(table, "sha256", digest),
            None => toml::remove(table, "sha256"),
        })
    }

    /// Says whether the grant is new. It fails if a path breaks a rule.
    pub fn grant(&mut self, plugin: &str, grant: &Grant) -> Result<bool> {
        let held = Grant::all_of(&self.table(plugin));
        if held.iter().any(|held| held.is_same(grant)) {
            return Ok(false);
        }
        if let Grant::Credential(new) = grant {
            let replaced = |old: &Grant| matches!(old, Grant::Credential(old) if clash(old, new));
            self.revoke(plugin, replaced)?;
        }
        let key = grant.key();
        self.change(plugin, |table| match grant {
            Grant::Read(path) | Grant::Write(path) => toml::push(table, key, path_value(path)),
            Grant::Net(host) => toml::push(table, key, host.to_string()),
            Grant::Env(name, source) => toml::set_within(table, key, name, source_value(source)),
            Grant::Credential(credential) => toml::push(table, key, credential_value(credential)),
            Grant::Sampling | Grant::Roots => toml::set(table, key, true),
        })?;
        if grant.path().is_some() {
            let resolver = self.home.resolver(&self.config);
            resolver.mounts(&self.table(plugin))?;
        }
        Ok(true)
    }

    /// Takes away the grants that `picks` is true for, and returns them.
    pub fn revoke(&mut self, plugin: &str, picks: impl Fn(&Grant) -> bool) -> Result<Vec<Grant>> {
        let all = Grant::all_of(&self.table(plugin));
        for same_key in all.chunk_by(|one, next| one.key() == next.key()) {
            // From the end, so that the indices of the others stay valid.
            let from_end = same_key.iter().enumerate().rev();
            for (index, grant) in from_end.filter(|(_, grant)| picks(grant)) {
                let table = toml::table(&mut self.document, "plugins", plugin);
                let table = table.context("`plugins` is not a table")?;
                match grant {
                    Grant::Env(name, _) => remove_variable(table, name),
                    Grant::Sampling | Grant::Roots => toml::unset(table, grant.key(), false),
                    _ => toml::remove_from(table, grant.key(), index),
                }
            }
        }
        self.reread()?;
        Ok(all.into_iter().filter(picks).collect())
    }

    /// Removes the plugin's whole table.
    pub fn forget(&mut self, plugin: &str) -> Result<()> {
        toml::remove_table(&mut self.document, "plugins", plugin);
        self.reread()
    }

    pub fn save(self) -> Result<()> {
        self.save_with(None)
    }

    /// Also puts a plugin's file in place, while the lock is held.
    ///
    /// The config goes first: it may hold the pin that keeps the grants from the new file, and the
    /// process can be killed between the two.
    pub fn save_with(self, plugin: Option<disk::Draft>) -> Result<()> {
        let text = disk::with_line_ends_of(&self.original, self.document.to_string());
        if text != self.original {
            let file = &self.home.config;
            disk::replace(file, text.as_bytes()).with_context(disk::cannot("write", file))?;
        }
        let committed = plugin.map_or(Ok(()), disk::Draft::commit);
        committed.context("cannot put the plugin in place")?;
        let mut pinned = self.pinned.iter();
        pinned.try_for_each(|(name, version)| self.home.remember_pinned(name, version))
    }
}

/// Whether two credentials would set the same header or query parameter for one origin.
pub fn clash(one: &CredentialConfig, other: &CredentialConfig) -> bool {
    let field = |credential: &CredentialConfig| match &credential.placement {
        Placement::Bearer | Placement::Basic => Placement::Header("authorization".into()),
        Placement::Header(name) => Placement::Header(name.to_lowercase()),
        query => query.clone(),
    };
    one.origin == other.origin && field(one) == field(other)
}

fn remove_variable(table: &mut dyn TableLike, name: &str) {
    let Some(env) = table.get_mut("env") else {
        return;
    };
    if let Some(variables) = env.as_table_like_mut() {
        toml::remove(variables, name);
    }
    if env.as_inline_table().is_some_and(InlineTable::is_empty) {
        toml::unset(table, "env", InlineTable::new());
    }
}

fn path_value(grant: &PathGrant) -> Value {
    let path = grant.path.to_string();
    match &grant.guest {
        Some(guest) => InlineTable::from_iter([("path", &path), ("as", guest)]).into(),
        None => path.into(),
    }
}

fn source_value(source: &Source) -> Value {
    let (key, text) = match source {
        Source::Text(text) => return text.0.as_str().into(),
        Source::Env(name) => ("env", name.clone()),
        Source::File(path) => ("file", path.to_string()),
        Source::Secret(name) => ("secret", name.clone()),
    };
    InlineTable::from_iter([(key, text)]).into()
}

fn credential_value(credential: &CredentialConfig) -> InlineTable {
    let mut table = InlineTable::from_iter([("origin", credential.origin.to_string())]);
    table.extend(match &credential.placement {
        Placement::Bearer => None,
        Placement::Basic => Some(("type", "basic")),
        Placement::Header(name) => Some(("header", name.as_str())),
        Placement::Query(name) => Some(("query", name.as_str())),
    });
    table.insert("value", source_value(&credential.value));
    table
}
