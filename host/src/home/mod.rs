//! The private home: where things live, and the files kept there.

pub mod clients;
pub mod config;
pub mod disk;
pub mod download;
pub mod install;
pub mod logs;
pub mod records;
pub mod registry;
mod stamp;
pub mod system;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

pub use config::settings::{Resolver, credential_value};
pub use stamp::Stamp;

use crate::policy::{Config, ConfigPath, Hints, Settings, Source};

/// Room for thousands of plugins with their grants.
const LARGEST_CONFIG: u64 = 8 << 20;

/// Absolute paths, none of which need exist yet.
#[derive(Debug, Clone)]
pub struct Home {
    pub root: PathBuf,
    pub plugins: PathBuf,
    pub config: PathBuf,
    plugins_given: bool,
    config_given: bool,
}

/// A file in the plugins folder.
#[derive(Debug, Clone, Copy)]
pub struct PluginFile<'a> {
    pub name: &'a str,
    pub path: &'a Path,
    /// SHA-256, in lower-case hex.
    pub digest: &'a str,
}

impl Home {
    pub fn at(root: PathBuf) -> Self {
        Self {
            plugins: root.join("plugins"),
            config: root.join("toolcrib.toml"),
            root,
            plugins_given: false,
            config_given: false,
        }
    }

    /// `$TOOLCRIB_HOME` or `~/.toolcrib`, with what `--plugins` and `--config` say.
    pub fn locate(plugins: Option<&Path>, config: Option<&Path>) -> anyhow::Result<Self> {
        let root = match std::env::var_os("TOOLCRIB_HOME").filter(|root| !root.is_empty()) {
            Some(root) => absolute(Path::new(&root))?,
            None => usual_root()
                .context("cannot tell where your home folder is\nhint: set TOOLCRIB_HOME")?,
        };
        let mut home = Self::at(root);
        if let Some(folder) = plugins {
            (home.plugins, home.plugins_given) = (absolute(folder)?, true);
        }
        if let Some(file) = config {
            (home.config, home.config_given) = (absolute(file)?, true);
        }
        Ok(home)
    }

    /// Makes a folder in the home, private to the user, and returns its path.
    pub fn private_folder(&self, name: &str) -> std::io::Result<PathBuf> {
        let folder = self.root.join(name);
        disk::make_private_folder(&folder)?;
        Ok(folder)
    }

    /// Removes the files that killed commands were writing.
    pub fn remove_abandoned_drafts(&self) {
        let own = ["", "builds", "cache", "pins", "secrets"].map(|name| self.root.join(name));
        for folder in own.iter().chain([&self.plugins]) {
            disk::remove_abandoned_drafts(folder);
        }
    }

    /// With no file in the usual place, this is the default config.
    pub fn read_config(&self) -> anyhow::Result<Config> {
        self.parse_config(&self.config_text()?)
    }

    /// For a config that has been in force: here a missing file is always an error.
    pub fn reread_config(&self) -> anyhow::Result<Config> {
        let text = disk::read_text(&self.config, LARGEST_CONFIG);
        self.parse_config(&text.with_context(|| self.cannot_read_config())?)
    }

    /// Fails if `--config` or a symlink names a file that is not there. The defaults in its place
    /// would serve the plugins without its `confirm`, `hide` and rates.
    pub fn require_named_config(&self) -> anyhow::Result<()> {
        match self.config.try_exists() {
            Ok(false) => self.without_config(),
            _ => Ok(()),
        }
    }

    fn without_config(&self) -> anyhow::Result<()> {
        ensure!(
            !self.config_given && !self.config.is_symlink(),
            "the config {} does not exist\nhint: correct the path, or create an empty file there",
            disk::resolve(&self.config).target.display()
        );
        Ok(())
    }

    fn config_text(&self) -> anyhow::Result<String> {
        let text = disk::found(disk::read_text(&self.config, LARGEST_CONFIG));
        match text.with_context(|| self.cannot_read_config())? {
            Some(text) => Ok(text),
            None => self.without_config().map(|()| String::new()),
        }
    }

    fn cannot_read_config(&self) -> String {
        format!("cannot read {}", self.config.display())
    }

    fn parse_config(&self, text: &str) -> anyhow::Result<Config> {
        if text.is_empty() {
            return Ok(Config::default());
        }
        text.parse()
            .map_err(|error| anyhow!("{}, {error}", self.config.display()))
    }

    /// The files, beside the config, whose change can change a plugin's settings.
    pub fn value_files(&self, config: &Config) -> Vec<PathBuf> {
        let file = |source: &Source| match source {
            Source::File(path) => expand(path).ok(),
            Source::Secret(name) => Some(self.secret_file(name)),
            Source::Text(_) | Source::Env(_) => None,
        };
        let mut files: Vec<PathBuf> = config.sources().filter_map(file).collect();
        files.sort();
        files.dedup();
        files
    }

    /// An error means that the plugin must not be served, and says why.
    /// For many plugins at once, use one [`Resolver`].
    pub fn settings(&self, config: &Config, file: PluginFile<'_>) -> anyhow::Result<Settings> {
        self.resolver(config).settings(file)
    }

    /// The global flags that were given, with their paths.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let plugins = self.plugins_given.then_some(("--plugins", &*self.plugins));
        plugins
            .into_iter()
            .chain(self.config_given.then_some(("--config", &*self.config)))
    }

    pub fn hints(&self) -> Hints {
        Hints::new(
            &self.config,
            self.flags().map(|(flag, path)| (flag as &str, path)),
        )
    }
}

/// What `~` stands for.
pub fn user_folder() -> Option<PathBuf> {
    std::env::home_dir().filter(|folder| folder.is_absolute())
}

/// The home where `TOOLCRIB_HOME` names no other.
pub fn usual_root() -> Option<PathBuf> {
    Some(user_folder()?.join(".toolcrib"))
}

/// A path from the config, made absolute.
pub fn expand(path: &ConfigPath) -> anyhow::Result<PathBuf> {
    path.expand(user_folder().as_deref())
        .map_err(|reason| anyhow!(reason))
}

/// A path from the command line. A client starts us without a shell, so `~` may still be in it.
pub fn absolute(path: &Path) -> anyhow::Result<PathBuf> {
    let path = match (path.strip_prefix("~"), user_folder()) {
        (Ok(rest), Some(folder)) => folder.join(rest),
        _ => std::path::absolute(path).with_context(|| format!("{path:?} is not a usable path"))?,
    };
    Ok(path.components().collect())
}

#[cfg(test)]
mod tests;
