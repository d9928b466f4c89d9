//! What an installer gets of the user's set-up so that it can reach their registry.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::home::{self, disk};

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
const CA_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"];
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Settings {
    pub variables: BTreeMap<String, String>,
    /// Files and folders that it may read.
    pub files: BTreeSet<PathBuf>,
}

impl Settings {
    /// The proxies and certificate authorities that any program would use.
    pub fn network() -> Self {
        let mut settings = Self::default();
        for (name, value) in variables() {
            if PROXY_VARIABLES.contains(&name.to_uppercase().as_str()) {
                settings.set(&name, value);
            } else if CA_VARIABLES.contains(&name.as_str()) {
                settings.share(&value);
                settings.set(&name, value);
            }
        }
        settings
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.insert(name.into(), value.into());
    }

    /// Shares what a setting names, if that is a path or a `file:` URL that exists.
    pub fn share(&mut self, value: &str) -> Option<PathBuf> {
        let path = local_path(value).filter(|path| path.exists() && path.parent().is_some())?;
        self.files.insert(path.clone());
        Some(path)
    }

    /// Shares a config file, and returns its text.
    pub fn share_text(&mut self, file: &Path) -> Option<String> {
        let text = disk::read_text(file, LARGEST_FILE).ok()?;
        self.files.insert(file.into());
        Some(text)
    }
}

pub fn local_path(value: &str) -> Option<PathBuf> {
    match value.starts_with("file:") {
        true => url::Url::parse(value).ok()?.to_file_path().ok(),
        false if value.starts_with("~/") => home::absolute(Path::new(value)).ok(),
        false => Some(PathBuf::from(value)).filter(|path| path.is_absolute()),
    }
}

/// toolcrib's own variables that are text and not empty.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(_, value)| !value.is_empty())
}
