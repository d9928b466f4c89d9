//! What `toolcrib login` stores: one private JSON file for each plugin and caller.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::home::{Home, Stamp, disk};
use crate::policy::{Caller, ServerUrl};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub v: u32,
    /// The tokens go to this server and to no other.
    pub url: String,
    /// It tells one login from the next, and stays as the tokens are renewed.
    pub since: Timestamp,
    pub client: OAuthClient,
    pub scopes: Vec<String>,
    /// None once the authorization server has ended the login.
    pub tokens: Option<Tokens>,
}

/// All that a renewal needs, so that it takes one request and no discovery.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OAuthClient {
    pub issuer: Option<String>,
    pub token_endpoint: String,
    pub resource: String,
    pub id: String,
    pub secret: Option<String>,
    /// Otherwise it goes as basic authentication.
    pub posts_secret: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// Shortly before the access token expires.
    pub renew_at: Option<Timestamp>,
}

/// Where one caller's login to one plugin is, or would be.
#[derive(Clone)]
pub struct LoginFile(PathBuf);

/// While it lives, no other toolcrib changes the login.
pub struct LockedLogin {
    file: LoginFile,
    _lock: File,
}

impl Home {
    fn logins_folder(&self, plugin: &str) -> PathBuf {
        self.root.join("logins").join(plugin)
    }

    pub fn login_file(&self, plugin: &str, caller: &Caller) -> LoginFile {
        let name = format!("{}.json", caller.folder_name());
        LoginFile(self.logins_folder(plugin).join(name))
    }

    /// Deletes every caller's login to a plugin. Returns how many there were.
    pub fn remove_logins(&self, plugin: &str) -> Result<usize> {
        let (folder, mut count) = (self.logins_folder(plugin), 0);
        for entry in disk::list(&folder).with_context(disk::cannot("read", &folder))? {
            if entry.path().extension().is_some_and(|it| it == "json") {
                count += usize::from(LoginFile(entry.path()).lock()?.remove()?);
            }
        }
        disk::found(fs::remove_dir_all(&folder)).with_context(disk::cannot("delete", &folder))?;
        Ok(count)
    }
}

impl LoginFile {
    pub fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.0)
    }

    /// A login to another URL counts as none.
    pub fn read(&self, server: &ServerUrl) -> Result<Option<Login>> {
        let file = &self.0;
        let bytes = disk::found(fs::read(file)).with_context(disk::cannot("read", file))?;
        // The parser's own message could quote a token.
        let damaged = |_| anyhow!("{} is damaged", file.display());
        let login = bytes.map(|bytes| serde_json::from_slice::<Login>(&bytes).map_err(damaged));
        Ok((login.transpose()?).filter(|login| login.url == server.url().as_str()))
    }

    /// Blocks while another toolcrib renews the login.
    pub fn lock(&self) -> Result<LockedLogin> {
        let path = self.0.with_extension("lock");
        Ok(LockedLogin {
            _lock: disk::lock(&path).with_context(disk::cannot("lock", &path))?,
            file: self.clone(),
        })
    }
}

impl LockedLogin {
    fn path(&self) -> &Path {
        &self.file.0
    }

    pub fn write(&self, login: &Login) -> Result<()> {
        let written = disk::replace(self.path(), &serde_json::to_vec(login)?);
        written.with_context(disk::cannot("write", self.path()))
    }

    /// Says whether there was one.
    pub fn remove(&self) -> Result<bool> {
        let removed = disk::found(fs::remove_file(self.path()));
        Ok((removed.with_context(disk::cannot("delete", self.path()))?).is_some())
    }
}
