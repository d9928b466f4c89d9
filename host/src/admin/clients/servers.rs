//! Reads the other servers in a client's file, and takes out those that have moved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toml_edit::DocumentMut;

use super::rules::Rules;
use super::variables::{self, Filled, Inputs, Variables};
use super::{Client, SERVER_NAME, ServerEntry, file};
use crate::home::config::toml;
use crate::home::{self, Home, disk};

/// Keys that restrict nothing, and so can be left behind. Any other that is not read here might.
const HARMLESS_KEYS: [&str; 16] = [
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "description",
    "dev",
    "gallery",
    "icon",
    "name",
    "required",
    "startup_timeout_ms",
    "startup_timeout_sec",
    "supports_parallel_tool_calls",
    "transport",
    "transportType",
    "trust",
    "version",
];

pub struct Server {
    pub name: String,
    /// As it is in the file.
    pub entry: Value,
    /// The error says why it must stay.
    pub program: Result<ServerProgram>,
}

/// A server, with its variables filled in.
#[derive(Default)]
pub struct ServerProgram {
    /// If it has this, it has no command.
    pub remote: Option<RemoteEntry>,
    pub command: String,
    pub args: Vec<Filled>,
    pub env: BTreeMap<String, Filled>,
    /// Its own `cwd`.
    pub cwd: Option<PathBuf>,
    /// The project whose file lists it, where the client starts it.
    pub project: Option<PathBuf>,
    /// The only tools that the client offers.
    pub included: Option<Vec<String>>,
    pub excluded: Vec<String>,
    pub timeout: Option<Duration>,
}

pub struct RemoteEntry {
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

impl RemoteEntry {
    fn take(keys: &mut Keys, variables: &Variables<'_>) -> Result<Option<Self>> {
        let key = ["httpUrl", "serverUrl", "url"]
            .into_iter()
            .find(|it| keys.0.contains_key(*it));
        let Some(key) = key else { return Ok(None) };
        let url = variables.fill(&keys.take::<String>(key, "text")?.unwrap_or_default())?;
        ensure!(
            url.sources.is_empty(),
            "its URL takes a variable, and only a header can be kept as a secret"
        );
        let variable = |name: String| {
            (std::env::var(&name).ok())
                .with_context(|| format!("the variable {name} is not set here"))
        };
        let mut texts = |key| -> Result<BTreeMap<String, String>> {
            Ok(keys.take(key, "an object of texts")?.unwrap_or_default())
        };
        let mut headers = BTreeMap::new();
        for (name, value) in texts("headers")?.into_iter().chain(texts("http_headers")?) {
            let value = variables.fill(&value).context("in its headers")?;
            headers.insert(name.to_lowercase(), value.text);
        }
        for (name, source) in texts("env_http_headers")? {
            headers.insert(name.to_lowercase(), variable(source)?);
        }
        if let Some(source) = keys.take("bearer_token_env_var", "text")? {
            headers.insert(
                "authorization".into(),
                format!("Bearer {}", variable(source)?),
            );
        }
        Ok(Some(Self {
            url: url.text,
            headers,
        }))
    }
}

impl Client {
    /// The folder of the project that `file` belongs to, unless it is for all projects.
    pub fn project_of(self, file: &Path) -> Option<PathBuf> {
        let mut folder = file.parent()?;
        if !file.ends_with(".mcp.json") {
            let names = [".cursor", ".vscode", ".github", ".codex", ".gemini"];
            folder = (folder.parent()).filter(|_| names.iter().any(|it| folder.ends_with(it)))?;
        }
        let is_own = self.config_file().is_ok_and(|own| own == file);
        (!is_own).then(|| folder.into())
    }

    /// Each server in `file` but toolcrib.
    pub fn servers(self, file: &Path, inputs: Inputs<'_>) -> Result<Vec<Server>> {
        let text = file::read(file)?;
        // This also checks the file's shape.
        self.entry(file, &text)?;
        let whole = file::parse(&text, self == Self::Codex)?;
        let listed = &whole[self.servers_key(file)];
        let project = self.project_of(file);
        let rules = Rules::read(self, file, project.as_deref())?;
        let variables = Variables::new(self, file, project.as_deref(), inputs);
        let is_ours_off =
            listed[SERVER_NAME]["enabled"] == false || listed[SERVER_NAME]["disabled"] == true;

        let mut servers = Vec::new();
        let entries = listed.as_object().into_iter().flatten();
        for (name, entry) in entries.filter(|(name, _)| *name != SERVER_NAME) {
            let read = || {
                ensure!(
                    !is_ours_off,
                    "the client's entry for {SERVER_NAME} is switched off"
                );
                rules.check(name)?;
                let keys = entry.as_object().context("it is not a server's entry")?;
                self.program(Keys(keys.clone()), project.clone(), &variables)
            };
            servers.push(Server {
                name: name.clone(),
                entry: entry.clone(),
                program: read(),
            });
        }
        let projects = whole["projects"].as_object().into_iter().flatten();
        for (folder, settings) in projects.filter(|_| self == Self::ClaudeCode) {
            let entries = settings["mcpServers"].as_object().into_iter().flatten();
            servers.extend(entries.filter(|(name, _)| *name != SERVER_NAME).map(
                |(name, entry)| Server {
                    name: name.clone(),
                    entry: entry.clone(),
                    program: Err(anyhow!(
                        "it is only for {folder}, and would be served everywhere"
                    )),
                },
            ));
        }
        Ok(servers)
    }

    fn program(
        self,
        mut keys: Keys,
        project: Option<PathBuf>,
        variables: &Variables<'_>,
    ) -> Result<ServerProgram> {
        let is_off = keys.take("enabled", "true or false")? == Some(false)
            || keys.take("disabled", "true or false")? == Some(true);
        ensure!(!is_off, "it is switched off");
        let kind: Option<String> = keys.take("type", "text")?;
        let remote = RemoteEntry::take(&mut keys, variables)?;
        let command: String = match (&remote, kind.as_deref()) {
            (_, Some("sse")) => bail!("it is on the deprecated HTTP+SSE transport"),
            (Some(_), None | Some("http" | "streamable-http" | "streamableHttp")) => {
                let is_local = |key: &&str| keys.0.contains_key(*key);
                if let Some(key) = ["args", "env", "env_vars", "cwd", "envFile"]
                    .into_iter()
                    .find(is_local)
                {
                    bail!("toolcrib cannot carry over its `{key}`");
                }
                String::new()
            }
            (None, None | Some("stdio" | "local")) => {
                keys.take("command", "text")?.context("it has no command")?
            }
            _ => bail!("its `type` is not stdio with a command, or http with a URL"),
        };
        let args: Vec<Value> = keys.take("args", "a list")?.unwrap_or_default();
        let env: Map<String, Value> = keys.take("env", "an object")?.unwrap_or_default();
        let passed: Vec<String> = keys
            .take("env_vars", "a list of names")?
            .unwrap_or_default();
        let cwd: Option<String> = keys.take("cwd", "text")?;
        let env_file: Option<String> = keys.take("envFile", "text")?;

        let mut program = ServerProgram {
            remote,
            ..ServerProgram::default()
        };
        let (included, excluded) = match self {
            Self::Codex => ("enabled_tools", "disabled_tools"),
            Self::Gemini => ("includeTools", "excludeTools"),
            _ => ("tools", "disabledTools"),
        };
        program.included = (keys.take::<Vec<String>>(included, "a list of tools")?)
            .filter(|tools| included != "tools" || !tools.iter().any(|tool| tool == "*"));
        program.excluded = keys.take(excluded, "a list of tools")?.unwrap_or_default();
        let seconds = match self {
            Self::Codex => keys.take::<f64>("tool_timeout_sec", "a number")?,
            _ => (keys.take::<f64>("timeout", "a number")?).map(|millis| millis / 1000.0),
        };
        // A few hundred milliseconds is a number that was meant as seconds.
        program.timeout = (seconds.filter(|seconds| *seconds >= 1.0))
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        if let Some(key) = keys
            .0
            .keys()
            .find(|key| !HARMLESS_KEYS.contains(&key.as_str()))
        {
            bail!("toolcrib cannot carry over its `{key}`");
        }

        let fill = |key: &str, value: &Value| {
            match value {
                Value::String(text) => variables.fill(text),
                Value::Number(_) | Value::Bool(_) => Ok(value.to_string().into()),
                _ => Err(anyhow!("it is not text")),
            }
            .with_context(|| format!("in `{key}`"))
        };
        let path = |key: &str, text: String| -> Result<PathBuf> {
            let path = PathBuf::from(fill(key, &text.into())?.text);
            match &project {
                _ if path.is_absolute() || path.starts_with("~") => home::absolute(&path),
                Some(project) => home::absolute(&project.join(path)),
                None => bail!("its `{key}` depends on where the client runs"),
            }
        };
        program.command = fill("command", &command.into())?.text;
        program.args = args
            .iter()
            .map(|arg| fill("args", arg))
            .collect::<Result<_>>()?;
        program.cwd = cwd.map(|cwd| path("cwd", cwd)).transpose()?;
        if let Some(file) = env_file {
            let pairs = variables::read_env_file(&path("envFile", file)?)?;
            (program.env).extend(pairs.into_iter().map(|(name, text)| (name, text.into())));
        }
        for name in passed {
            let text = std::env::var(&name).ok();
            let text = text.with_context(|| format!("the variable {name} is not set here"))?;
            program.env.insert(name, text.into());
        }
        for (name, value) in env {
            if value.is_null() {
                program.env.remove(&name);
            } else {
                let value = fill(&format!("env.{name}"), &value)?;
                program.env.insert(name, value);
            }
        }
        program.project = project;
        Ok(program)
    }

    /// Takes the entries `moved` out of `file` and puts `ours` in. Returns where the backup is.
    pub fn replace_servers(
        self,
        home: &Home,
        file: &Path,
        moved: &[(&str, &Value)],
        ours: Option<&ServerEntry>,
    ) -> Result<PathBuf> {
        let (key, is_toml) = (self.servers_key(file), self == Self::Codex);
        let text = file::read(file)?;
        let before = file::parse(&text, is_toml)?;
        let changed = "the client changed it meanwhile\nhint: run this again";
        let is_same = |(name, entry): &(&str, &Value)| before[key][name] == **entry;
        ensure!(moved.iter().all(is_same), changed);

        let mut edited = match ours {
            Some(ours) => self.with_entry(file, &text, ours)?,
            None => text.clone(),
        };
        if is_toml {
            let mut document: DocumentMut = edited.parse()?;
            for (name, _) in moved {
                toml::remove_table(&mut document, key, name);
            }
            edited = document.to_string();
        } else {
            let root = file::parse_json(&edited)?;
            let servers = root.object_value_or_set().object_value_or_set(key);
            for (name, _) in moved {
                while let Some(entry) = servers.get(name) {
                    entry.remove();
                }
            }
            edited = root.to_string();
        }
        let after = file::parse(&edited, is_toml)?;
        let is_gone = |(name, _): &(&str, &Value)| after[key].get(name).is_none();
        ensure!(moved.iter().all(is_gone), "it has `{key}` twice");

        // It holds keys, so it goes where no grant reaches and no project is committed.
        let when = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
        let name = format!(
            "{}-{when}.{}",
            self.id(),
            if is_toml { "toml" } else { "json" }
        );
        let backup = home.private_folder("backups")?.join(name);
        disk::replace(&backup, &std::fs::read(file)?)?;
        let edited = disk::with_line_ends_of(&text, edited);
        let draft = disk::Draft::new(&disk::resolve(file).target, edited.as_bytes())?;
        ensure!(file::read(file)? == text, changed);
        draft.commit()?;
        Ok(backup)
    }
}

/// The keys of an entry that have not been read yet.
struct Keys(Map<String, Value>);

impl Keys {
    fn take<T: DeserializeOwned>(&mut self, key: &str, expected: &str) -> Result<Option<T>> {
        // The parser's own message could quote a key.
        serde_json::from_value(self.0.remove(key).unwrap_or_default())
            .map_err(|_| anyhow!("its `{key}` is not {expected}"))
    }
}
