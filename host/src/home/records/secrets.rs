//! What `toolcrib secret set` stores: one private JSON file for each secret.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry, File};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::home::{Home, disk};
use crate::policy::{Caller, Source};

#[derive(Default, Serialize, Deserialize)]
pub struct StoredSecret {
    v: u32,
    /// With an origin, the value goes there and nowhere else.
    pub origin: Option<String>,
    /// For the callers that have none of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// By the caller's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub callers: BTreeMap<String, String>,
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

    /// Sets the shared value.
    pub fn set_secret(&self, name: &str, origin: Option<String>, value: String) -> Result<()> {
        self.set_secret_for(name, None, origin, value)
    }

    /// Sets one caller's value, or the shared one, and keeps the others.
    pub fn set_secret_for(
        &self,
        name: &str,
        caller: Option<&Caller>,
        origin: Option<String>,
        value: String,
    ) -> Result<()> {
        let _lock = self.lock_secrets()?;
        let mut secret = match self.secret(name) {
            // A damaged file is replaced. One that cannot be read may hold others' values.
            Err(error) if error.is::<std::io::Error>() => return Err(error),
            stored => stored.ok().flatten().unwrap_or_default(),
        };
        match caller {
            Some(caller) => secret.callers.insert(caller.id.clone(), value),
            None => secret.value.replace(value),
        };
        let is_only_value = secret.callers.len() + usize::from(secret.value.is_some()) == 1;
        ensure!(
            is_only_value || secret.origin == origin,
            "the secret {name} has other values, which were given for {}\nhint: first run: {}",
            secret.origin.as_deref().unwrap_or("no one origin"),
            self.hints().command(&["secret", "remove", name])
        );
        self.write_secret(
            name,
            &StoredSecret {
                v: 1,
                origin,
                ..secret
            },
        )
    }

    /// Says whether there was one.
    pub fn remove_secret(&self, name: &str) -> Result<bool> {
        let _lock = self.lock_secrets()?;
        Ok(disk::found(fs::remove_file(self.checked_secret_file(name)?))?.is_some())
    }

    /// Removes one caller's value, and says whether there was one.
    pub fn remove_secret_for(&self, name: &str, caller: &Caller) -> Result<bool> {
        let _lock = self.lock_secrets()?;
        let mut secret = self.secret(name)?.unwrap_or_default();
        if secret.callers.remove(&caller.id).is_none() {
            return Ok(false);
        }
        self.write_secret(name, &secret).map(|()| true)
    }

    fn lock_secrets(&self) -> Result<File> {
        disk::lock(&self.root.join(".secrets.lock"))
            .with_context(disk::cannot("write in", &self.root))
    }

    fn write_secret(&self, name: &str, secret: &StoredSecret) -> Result<()> {
        let file = self.checked_secret_file(name)?;
        disk::replace(&file, &serde_json::to_vec(secret)?)
            .with_context(disk::cannot("write", &file))
    }

    pub fn secret_names(&self) -> Result<Vec<String>> {
        let name = |file: &DirEntry| Some(file.file_name().to_str()?.strip_suffix(".json")?.into());
        let files = disk::list(&self.root.join("secrets"))?;
        let mut names: Vec<String> = files.iter().filter_map(name).collect();
        names.sort();
        Ok(names)
    }
}
