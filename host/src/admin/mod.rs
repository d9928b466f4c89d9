//! Changes the home, and reports on it, for every front end. Nothing here prints or asks.
//!
//! A `plan_…` method changes nothing, and returns what would happen as data. The front end shows
//! that, asks what it must, and calls the plan's `apply`. No lock is held in between.
//!
//! Every method blocks. From async code, call them through `spawn_blocking`.

pub mod add;
pub mod build;
pub mod clients;
pub mod connect;
mod doctor;
mod download;
pub mod files;
mod finding;
pub mod grant;
pub mod import;
pub mod login;
pub mod mount;
pub mod openapi;
mod packages;
pub mod pin;
mod registry;
pub mod remote;
pub mod remove;
pub mod review;
pub mod secret;
pub mod source;
pub mod status;
pub mod token;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};

pub use finding::{Action, Finding, Hint, Severity};

use crate::catalog::{self, Catalog, Snapshot};
use crate::home::Home;
use crate::model::Description;
use crate::policy::{Config, names};
use crate::providers::Environment;
use crate::providers::wasm::compile::Stage;

pub struct Admin {
    pub home: Home,
    pub environment: Environment,
}

/// How far a plugin is loaded.
#[derive(Clone, Copy)]
enum Load {
    Describe,
    /// Also finds out whether it compiles, and leaves its machine code in the cache.
    Compile,
}

impl Admin {
    fn load_file(&self, config: &Config, file: &Path, load: Load) -> Result<Arc<Description>> {
        let stage = match load {
            Load::Describe => Stage::Description,
            Load::Compile => Stage::Code,
        };
        catalog::describe_file(&self.home, &self.environment, config, file, stage)
    }

    fn load_all(&self, load: Load) -> Result<Arc<Snapshot>> {
        let (home, environment) = (self.home.clone(), self.environment.clone());
        let catalog = match load {
            Load::Describe => block_on(Catalog::load(home, environment)),
            Load::Compile => block_on(Catalog::check(home, environment)),
        };
        Ok(catalog?.snapshot())
    }

    fn plugin_file(&self, name: &str) -> Result<Option<PathBuf>> {
        files::plugin_file(&self.home.plugins, name)
    }

    /// Whether `name` has a file, or a table in the config.
    fn is_plugin(&self, config: &Config, name: &str) -> Result<bool> {
        Ok(config.plugins.contains_key(name) || self.plugin_file(name)?.is_some())
    }

    fn no_such_plugin(&self, name: &str) -> anyhow::Error {
        let files = files::plugin_files(&self.home.plugins).unwrap_or_default();
        let hint = match names::nearest(name, files.iter().map(|(name, _)| name.as_str())) {
            Some(near) => format!("did you mean {near}?"),
            None => self.home.hints().command(&["list"]),
        };
        let folder = self.home.plugins.display();
        anyhow!("there is no plugin {name} in {folder}\nhint: {hint}")
    }
}

/// Runs `work` to its end. Tasks that it leaves behind do not delay the return.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
