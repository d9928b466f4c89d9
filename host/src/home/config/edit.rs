//! Changes to the config file, made under a lock and checked before they are saved.

use std::fs::File;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, InlineTable, TableLike, Value};

use super::toml;
use crate::home::{Home, disk};
use crate::policy::net::NetGrant;
use crate::policy::{Config, CredentialConfig, PathGrant, Placement, PluginConfig, Source};

/// One thing that a plugin can be granted.
#[derive(Debug, Clone, PartialEq)]
pub enum Grant {
    Read(PathGrant),
    Write(PathGrant),
    Net(NetGrant),
    Env(String, Source),
    Credential(CredentialConfig),
    Sampling,
    Roots,
}

impl Grant {
    pub fn all_of(entry: &PluginConfig) -> Vec<Self> {
        let mut all: Vec<Self> = entry.read.iter().cloned().map(Self::Read).collect();
        all.extend(entry.write.iter().cloned().map(Self::Write));
        all.extend(entry.net.iter().cloned().map(Self::Net));
        all.extend(
            entry
                .env
                .clone()
                .into_iter()
                .map(|(name, value)| Self::Env(name, value)),
        );
        all.extend(entry.credentials.iter().cloned().map(Self::Credential));
        all.extend(entry.sampling.then_some(Self::Sampling));
        all.extend(entry.roots.then_some(Self::Roots));
        all
    }
}

/// It shows no value.
impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = |grant: &PathGrant| match &grant.guest {
            Some(guest) => format!("{} as {guest}", grant.path),
            None => grant.path.to_string(),
        };
        match self {
            Self::Read(grant) => write!(f, "read {}", place(grant)),
            Self::Write(grant) => write!(f, "write {}", place(grant)),
            Self::Net(grant) => write!(f, "net {grant}"),
            Self::Env(name, _) => write!(f, "env {name}"),
            Self::Credential(credential) => write!(f, "credential {}", credential.origin),
            Self::Sampling => f.write_str("sampling"),
            Self::Roots => f.write_str("roots"),
        }
    }
}

/// Other commands wait while it lives, so ask the user nothing meanwhile.
pub struct ConfigEdit<'a> {
    home: &'a Home,
    original: String,
    document: DocumentMut,
    config: Config,
    _lock: File,
}

impl Home {
    pub fn edit_config(&self) -> Result<ConfigEdit<'_>> {
        let lock = disk::lock(&self.root.join(".config.lock"))
            .with_context(|| format!("cannot write in {}", self.root.display()))?;
        let original = self.config_text()?;
        let config = self.parse_config(&original)?;
        Ok(ConfigEdit {
            home: self,
            document: original.parse()?,
            original,
            config,
            _lock: lock,
        })
    }
}

impl ConfigEdit<'_> {
    /// The config with the changes so far.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn entry(&self, plugin: &str) -> PluginConfig {
        self.config.plugins.get(plugin).cloned().unwrap_or_default()
    }

    fn change(&mut self, plugin: &str, change: impl FnOnce(&mut dyn TableLike)) -> Result<()> {
        change(
            toml::table(&mut self.document, "plugins", plugin)
                .context("`plugins` is not a table")?,
        );
        self.reread()
    }

    fn reread(&mut self) -> Result<()> {
        // The line would be one of a file that is never written.
        let parsed = self.document.to_string().parse::<Config>();
        self.config = parsed.map_err(|error| anyhow::anyhow!(error.message))?;
        Ok(())
    }

    /// With no digest, the grants are for any version.
    pub fn pin(&mut self, plugin: &str, digest: Option<&str>) -> Result<()> {
        self.change(plugin, |table| match digest {
            Some(digest) => toml::set(table, "sha256", digest),
            None => toml::remove(table, "sha256"),
        })
    }

    /// Says whether the grant is new. It fails if a path breaks a rule.
    pub fn grant(&mut self, plugin: &str, grant: &Grant) -> Result<bool> {
        if Grant::all_of(&self.entry(plugin))
            .iter()
            .any(|held| is_same(held, grant))
        {
            return Ok(false);
        }
        if let Grant::Credential(new) = grant {
            self.revoke(
                plugin,
                |held| matches!(held, Grant::Credential(old) if compete(old, new)),
            )?;
        }
        self.change(plugin, |table| match grant {
            Grant::Read(path) => toml::push(table, "read", path_value(path)),
            Grant::Write(path) => toml::push(table, "write", path_value(path)),
            Grant::Net(host) => toml::push(table, "net", host.to_string()),
            Grant::Env(name, source) => toml::set_within(table, "env", name, source_value(source)),
            Grant::Credential(credential) => {
                toml::push(table, "credentials", credential_value(credential))
            }
            Grant::Sampling => toml::set(table, "sampling", true),
            Grant::Roots => toml::set(table, "roots", true),
        })?;
        if matches!(grant, Grant::Read(_) | Grant::Write(_)) {
            self.home
                .resolver(&self.config)
                .mounts(&self.entry(plugin))?;
        }
        Ok(true)
    }

    /// Takes away the grants that `is_doomed` picks, and returns them.
    pub fn revoke(
        &mut self,
        plugin: &str,
        is_doomed: impl Fn(&Grant) -> bool,
    ) -> Result<Vec<Grant>> {
        let all = Grant::all_of(&self.entry(plugin));
        let doomed: Vec<Grant> = all
            .iter()
            .filter(|grant| is_doomed(grant))
            .cloned()
            .collect();
        if doomed.is_empty() {
            return Ok(doomed);
        }
        let list_of = |grant: &Grant| match grant {
            Grant::Read(_) => "read",
            Grant::Write(_) => "write",
            Grant::Net(_) => "net",
            Grant::Credential(_) => "credentials",
            _ => "",
        };
        self.change(plugin, |table| {
            for key in ["read", "write", "net", "credentials"] {
                let marks: Vec<bool> = all
                    .iter()
                    .filter(|grant| list_of(grant) == key)
                    .map(&is_doomed)
                    .collect();
                if marks.contains(&true) {
                    toml::remove_from(table, key, &marks);
                }
            }
            for grant in &doomed {
                match grant {
                    Grant::Env(name, _) => remove_variable(table, name),
                    Grant::Sampling => toml::unset(table, "sampling", false),
                    Grant::Roots => toml::unset(table, "roots", false),
                    _ => {}
                }
            }
        })?;
        Ok(doomed)
    }

    /// Removes the plugin's whole table.
    pub fn forget(&mut self, plugin: &str) -> Result<()> {
        toml::remove_table(&mut self.document, "plugins", plugin);
        self.reread()
    }

    pub fn save(self) -> Result<()> {
        self.save_with(None)
    }

    /// Puts a plugin's file in place in the same instant, so that a server sees file and pin together.
    pub fn save_with(self, plugin: Option<disk::Draft>) -> Result<()> {
        let text = disk::with_line_ends_of(&self.original, self.document.to_string());
        let failed = || format!("cannot write {}", self.home.config.display());
        let draft = || disk::Draft::new(&disk::resolve(&self.home.config).target, text.as_bytes());
        let config = (text != self.original)
            .then(draft)
            .transpose()
            .with_context(failed)?;
        plugin
            .map(disk::Draft::commit)
            .transpose()
            .context("cannot put the plugin in place")?;
        config
            .map(disk::Draft::commit)
            .transpose()
            .with_context(failed)?;
        Ok(())
    }
}

/// Whether two grants are the same, however their paths are spelled.
fn is_same(one: &Grant, other: &Grant) -> bool {
    match (one, other) {
        (Grant::Read(one), Grant::Read(other)) | (Grant::Write(one), Grant::Write(other)) => {
            one.guest == other.guest && is_same_path(one, other)
        }
        _ => one == other,
    }
}

pub fn is_same_path(one: &PathGrant, other: &PathGrant) -> bool {
    crate::home::expand(&one.path)
        .is_ok_and(|path| crate::home::expand(&other.path).is_ok_and(|other| other == path))
}

/// Whether two credentials would go in the same place in the same requests.
pub fn compete(one: &CredentialConfig, other: &CredentialConfig) -> bool {
    let place = |credential: &CredentialConfig| match &credential.placement {
        Placement::Bearer | Placement::Basic => Placement::Header("authorization".into()),
        Placement::Header(name) => Placement::Header(name.to_lowercase()),
        query => query.clone(),
    };
    one.origin == other.origin && place(one) == place(other)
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
