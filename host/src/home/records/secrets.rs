//! What `toolcrib secret set` stores: one private JSON file for each secret.

use std::fs::{self, DirEntry};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::home::{Home, disk};
use crate::policy::Source;

#[derive(Serialize, Deserialize)]
pub struct StoredSecret {
    v: u32,
    /// With an origin, the value goes there and nowhere else.
    pub origin: Option<String>,
    pub value: String,
}

impl Home {
    pub fn secret_file(&self, name: &str) -> PathBuf {
        self.root.join("secrets").join(format!("{name}.json"))
    }

    fn checked_secret_file(&self, name: &str) -> Result<PathBuf> {
        Source::check_secret_name(name).map_err(|reason| anyhow!(reason))?;
        Ok(self.secret_file(name))
    }

    pub fn secret(&self, name: &str) -> Result<Option<StoredSecret>> {
        let file = self.checked_secret_file(name)?;
        let bytes = disk::found(fs::read(&file)).with_context(disk::cannot("read", &file))?;
        // The parser's own message could quote the value.
        let damaged = |_| anyhow!("{} is damaged; set the secret again", file.display());
        bytes
            .map(|bytes| serde_json::from_slice(&bytes).map_err(damaged))
            .transpose()
    }

    pub fn set_secret(&self, name: &str, origin: Option<String>, value: String) -> Result<()> {
        let file = self.checked_secret_file(name)?;
        let contents = serde_json::to_vec(&StoredSecret {
            v: 1,
            origin,
            value,
        })?;
        disk::replace(&file, &contents).with_context(disk::cannot("write", &file))
    }

    /// Says whether there was one.
    pub fn remove_secret(&self, name: &str) -> Result<bool> {
        Ok(disk::found(fs::remove_file(self.checked_secret_file(name)?))?.is_some())
    }

    pub fn secret_names(&self) -> Result<Vec<String>> {
        let name = |file: &DirEntry| Some(file.file_name().to_str()?.strip_suffix(".json")?.into());
        let files = disk::list(&self.root.join("secrets"))?;
        let mut names: Vec<String> = files.iter().filter_map(name).collect();
        names.sort();
        Ok(names)
    }
}
