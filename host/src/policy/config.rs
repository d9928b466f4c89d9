//! The config file's shape.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::auth::AuthConfig;
use super::http::HttpConfig;
use super::{Limits, LimitsConfig, PluginConfig, Size, Source, Time, names, parse};

/// toolcrib's config file, `toolcrib.toml`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// What one call of any plugin may use.
    pub limits: LimitsConfig,
    pub server: ServerConfig,
    pub audit: AuditConfig,
    /// Settings and grants, by plugin name.
    #[serde(deserialize_with = "plugin_tables")]
    pub plugins: BTreeMap<String, PluginConfig>,
    pub http: HttpConfig,
    pub auth: AuthConfig,
}

impl Config {
    /// What the names of a plugin's tools start with.
    pub fn prefix_of<'a>(&'a self, plugin: &'a str) -> &'a str {
        let entry = self.plugins.get(plugin);
        entry.and_then(|it| it.prefix.as_deref()).unwrap_or(plugin)
    }

    /// The limits of a plugin that has none of its own.
    pub fn default_limits(&self) -> Limits {
        self.limits.over(&Limits::default())
    }

    /// Every value that may come from a file, a variable or a secret.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.plugins.values().flat_map(PluginConfig::sources)
    }
}

/// `[server]`: what holds for all plugins together.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ServerConfig {
    /// Memory for all plugins. Default: half of what the machine or its cgroup has.
    #[serde(deserialize_with = "some_bytes")]
    #[schemars(with = "Size", skip_serializing)]
    pub memory: Option<u64>,
    /// Disk space for compiled plugins. Default 2GiB.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Size", skip_serializing)]
    pub cache_size: u64,
    /// The largest plugin file. Default 256MiB.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Size", skip_serializing)]
    pub plugin_size: u64,
    /// How long one plugin may take to compile. Default 5m.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "Time", skip_serializing)]
    pub compile_timeout: Duration,
    /// Memory for compiling one plugin. Default 4GiB.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Size", skip_serializing)]
    pub compile_memory: u64,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            memory: None,
            cache_size: 2 << 30,
            plugin_size: 256 << 20,
            compile_timeout: Duration::from_secs(5 * 60),
            compile_memory: 4 << 30,
        }
    }
}

/// `[audit]`: the log of calls. A server reads this table when it starts.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct AuditConfig {
    pub enabled: bool,
    /// The size at which a new file is begun. Default 32MiB.
    pub file_size: Size,
    /// How many older files are kept.
    pub keep: u8,
}

impl Default for AuditConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            file_size: Size(32 << 20),
            keep: 7,
        }
    }
}

fn bytes<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    Size::deserialize(from).map(|size| size.0)
}

fn some_bytes<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    bytes(from).map(Some)
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    Time::deserialize(from).map(|time| time.0)
}

/// A table under a name that no plugin can have would silently restrict nothing.
fn plugin_tables<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, PluginConfig>, D::Error> {
    #[derive(Deserialize)]
    #[serde(try_from = "PluginConfig")]
    struct Checked(PluginConfig);

    impl TryFrom<PluginConfig> for Checked {
        type Error = String;

        fn try_from(table: PluginConfig) -> Result<Self, String> {
            table.check_kind().map(|()| Self(table))
        }
    }

    let tables: BTreeMap<String, Checked> = parse::table(from, |key| {
        let name = names::normalised(key.strip_suffix(".wasm").unwrap_or(key))?;
        if name == key {
            Ok(())
        } else {
            Err(format!(
                "no plugin can have this name; write [plugins.{name}]"
            ))
        }
    })?;
    let unwrapped = tables.into_iter().map(|(name, table)| (name, table.0));
    Ok(unwrapped.collect())
}
