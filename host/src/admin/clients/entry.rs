//! toolcrib's entry in a client's config: the program to start, or the URL to connect to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use url::Url;

use super::Client;
use crate::admin::download;
use crate::home::{self, Home, disk};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ServerEntry {
    /// Empty where the client connects to a URL.
    pub command: String,
    pub args: Vec<String>,
    pub env: Env,
    pub(super) url: Option<String>,
    pub(super) headers: Headers,
    /// Codex's way to name the token's variable.
    pub(super) bearer_token_env_var: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Env {
    #[serde(rename = "TOOLCRIB_HOME")]
    pub home: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub(super) struct Headers {
    #[serde(rename = "Authorization")]
    pub authorization: Option<String>,
}

impl ServerEntry {
    /// Starts this very program on `home`. A client has no shell, so each path is absolute.
    ///
    /// It keeps the paths that `old` names: without its `--config`, the client would be served
    /// without that config's restrictions.
    pub fn local(home: &Home, old: Option<&Self>) -> Result<Self> {
        let text = |path: &Path| {
            path.to_str()
                .map(String::from)
                .with_context(|| format!("{} is not valid Unicode", path.display()))
        };
        let mut args = vec!["serve".to_owned()];
        for flag in ["--plugins", "--config"] {
            let given = home.flags().find(|(own, _)| *own == flag);
            let path = given
                .map(|(_, path)| path)
                .or_else(|| old?.flag_value(flag));
            if let Some(path) = path {
                args.extend([flag.into(), text(path)?]);
            }
        }
        args.extend(old.and_then(Self::find_tools).cloned());
        let is_usual = home::usual_root().as_ref() == Some(&home.root);
        let root = (!is_usual).then(|| text(&home.root)).transpose()?;
        Ok(Self {
            command: text(&program()?)?,
            args,
            env: Env {
                home: root.or_else(|| old?.env.home.clone()),
            },
            ..Self::default()
        })
    }

    /// Connects to `url`. The client reads the token from `variable`, so that no file holds it.
    pub fn remote(
        client: Client,
        file: &Path,
        url: &Url,
        variable: Option<&str>,
        old: Option<&Self>,
    ) -> Result<Self> {
        ensure!(
            matches!(url.scheme(), "https" | "http"),
            "--url takes an http or https URL"
        );
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "a login in the URL would be stored in the client's file\nhint: use --token-env NAME"
        );
        let mut entry = Self {
            url: Some(url.to_string()),
            ..Self::default()
        };
        let Some(name) = variable else {
            if let Some(old) = old {
                entry.headers = old.headers.clone();
                entry.bearer_token_env_var = old.bearer_token_env_var.clone();
            }
            return Ok(entry);
        };
        // The value is not quoted, in case it is the token.
        ensure!(
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name
                    .chars()
                    .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_')),
            "--token-env takes the name of a variable in capitals, such as TOOLCRIB_TOKEN, and not the token"
        );
        ensure!(
            url.scheme() == "https" || download::is_loopback(url),
            "over plain http, anyone on the way could read the token\nhint: use an https URL"
        );
        let header = |prefix| Some(format!("Bearer ${{{prefix}{name}}}"));
        if client == Client::Codex {
            entry.bearer_token_env_var = Some(name.into());
        } else if client == Client::Cursor || client.is_editor_format(file) {
            entry.headers.authorization = header("env:");
        } else {
            entry.headers.authorization = header("");
        }
        Ok(entry)
    }

    pub fn is_local(&self) -> bool {
        !self.command.is_empty()
    }

    /// Its `--find-tools` argument, which may have a mode.
    pub fn find_tools(&self) -> Option<&String> {
        self.args.iter().find(|arg| arg.starts_with("--find-tools"))
    }

    /// An entry for a URL can hold a login under any key, which must not go to another server.
    pub(super) fn may_replace(&self, old: &Self) -> bool {
        let origin = |entry: &Self| Some(entry.url.as_ref()?.parse::<Url>().ok()?.origin());
        old.is_local() || origin(self).is_some_and(|ours| Some(ours) == origin(old))
    }

    /// The path that follows `flag` in the arguments.
    fn flag_value(&self, flag: &str) -> Option<&Path> {
        let mut args = self.args.iter();
        let path = match args.find_map(|arg| arg.strip_prefix(flag))? {
            "" => args.next()?.as_str(),
            joined => joined.strip_prefix('=')?,
        };
        Some(Path::new(path))
    }

    /// The home that a local entry serves.
    pub fn home(&self) -> Option<Home> {
        let root = self.env.home.as_ref().map(PathBuf::from);
        let served = Home::at(root.or_else(home::usual_root)?);
        let (plugins, config) = (self.flag_value("--plugins"), self.flag_value("--config"));
        served.with_flags(plugins, config).ok()
    }
}

/// A link on the PATH outlives an upgrade, where the file that it leads to may not.
fn program() -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot tell where this program is")?;
    let real = disk::resolve(&program).target;
    let name = format!("toolcrib{}", std::env::consts::EXE_SUFFIX);
    let search = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&search).map(|folder| folder.join(&name));
    Ok(candidates
        .find(|path| path.is_absolute() && disk::resolve(path).target == real)
        .unwrap_or(program))
}
