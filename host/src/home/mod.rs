//! The private home: where things live, and the files kept there.

pub mod config;
pub mod disk;
pub mod logs;
pub mod records;
mod stamp;
pub mod system;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

pub use config::settings::{Resolver, credential_value};
pub use stamp::Stamp;

use crate::policy::{Config, ConfigPath, Hints, Source};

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
    pub fn locate(plugins: Option<&Path>, config: Option<&Path>) -> Result<Self> {
        let root = match std::env::var_os("TOOLCRIB_HOME").filter(|root| !root.is_empty()) {
            Some(root) => absolute(Path::new(&root))?,
            None => usual_root()
                .context("cannot tell where your home folder is\nhint: set TOOLCRIB_HOME")?,
        };
        Self::at(root).with_flags(plugins, config)
    }

    pub fn with_flags(mut self, plugins: Option<&Path>, config: Option<&Path>) -> Result<Self> {
        if let Some(folder) = plugins {
            (self.plugins, self.plugins_given) = (absolute(folder)?, true);
        }
        if let Some(file) = config {
            (self.config, self.config_given) = (absolute(file)?, true);
        }
        Ok(self)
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
    pub fn read_config(&self) -> Result<Config> {
        self.parse_config(&self.config_text()?)
    }

    /// For a reload. A missing file is an error here, so that the last config stays in force.
    pub fn reread_config(&self) -> Result<Config> {
        let text = disk::read_text(&self.config, LARGEST_CONFIG);
        self.parse_config(&text.with_context(disk::cannot("read", &self.config))?)
    }

    /// Fails if `--config` or a symlink names a file that is not there. Using the defaults instead
    /// would serve the plugins without its `confirm`, `hide` and rates.
    fn config_text(&self) -> Result<String> {
        let text = disk::found(disk::read_text(&self.config, LARGEST_CONFIG));
        let text = text.with_context(disk::cannot("read", &self.config))?;
        ensure!(
            text.is_some() || !(self.config_given || self.config.is_symlink()),
            "the config {} does not exist\nhint: correct the path, or create an empty file there",
            disk::resolve(&self.config).target.display()
        );
        Ok(text.unwrap_or_default())
    }

    fn parse_config(&self, text: &str) -> Result<Config> {
        if text.is_empty() {
            return Ok(Config::default());
        }
        text.parse()
            .map_err(|error| anyhow!("{}, {error}", self.config.display()))
    }

    /// The files that `{ file = … }` and `{ secret = … }` values are read from.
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

    /// The global flags that were given, with their paths.
    pub fn flags(&self) -> impl Iterator<Item = (&str, &Path)> {
        let plugins = self.plugins_given.then_some(("--plugins", &*self.plugins));
        plugins
            .into_iter()
            .chain(self.config_given.then_some(("--config", &*self.config)))
    }

    pub fn hints(&self) -> Hints {
        Hints::new(&self.config, self.flags())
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
pub fn expand(path: &ConfigPath) -> Result<PathBuf> {
    path.expand(user_folder().as_deref())
        .map_err(|reason| anyhow!(reason))
}

/// A path from the command line. A client starts us without a shell, so `~` may still be in it.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let path = match (path.strip_prefix("~"), user_folder()) {
        (Ok(rest), Some(folder)) => folder.join(rest),
        _ => std::path::absolute(path).with_context(|| format!("{path:?} is not a usable path"))?,
    };
    Ok(path.components().collect())
}

#[cfg(test)]
mod tests;
