//! Reads and writes toolcrib's entry in a client's file, and leaves all else in it as it is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut};

use super::{Client, SERVER_NAME, ServerEntry};
use crate::home::config::toml;
use crate::home::disk;
use crate::policy::text::clipped;

const HOME_VARIABLE: &str = "TOOLCRIB_HOME";
/// Claude Code keeps its history in the same file.
const LARGEST_FILE: u64 = 256 << 20;
/// Clients reject an entry that has these beside a URL.
const PROGRAM_KEYS: [&str; 6] = ["command", "args", "env", "env_vars", "envFile", "cwd"];

impl Client {
    /// Whether `file` has VS Code's older format, and not the one that it shares with Copilot.
    pub(super) fn is_editor_format(self, file: &Path) -> bool {
        self == Self::Vscode && file.ends_with("mcp.json") && !file.ends_with(".github/mcp.json")
    }

    pub(super) fn servers_key(self, file: &Path) -> &'static str {
        match self {
            Self::Codex => "mcp_servers",
            _ if self.is_editor_format(file) => "servers",
            _ => "mcpServers",
        }
    }

    /// toolcrib's entry in `file`, if it has one.
    pub fn entry_in(self, file: &Path) -> Result<Option<ServerEntry>> {
        self.entry(file, &read(file)?)
    }

    pub(super) fn entry(self, file: &Path, text: &str) -> Result<Option<ServerEntry>> {
        let (whole, key) = (parse(text, self == Self::Codex)?, self.servers_key(file));
        let members = whole.as_object().context("it does not hold an object")?;
        ensure!(
            whole[key].is_object() || whole[key].is_null(),
            "`{key}` is not an object"
        );
        // A project's file may list its servers at the top, where the key would hide them.
        let is_server = |value: &Value| value.get("command").or(value.get("url")).is_some();
        let is_project_file = file.ends_with(".mcp.json") || file.ends_with(".github/mcp.json");
        ensure!(
            !(is_project_file && whole[key].is_null() && members.values().any(is_server)),
            "its servers are not under `{key}`"
        );
        Option::deserialize(&whole[key][SERVER_NAME])
            .map_err(|_| anyhow!("`{key}.{SERVER_NAME}` is not a server's entry"))
    }

    /// `text` with `entry` in it. All else stays, including other keys of an earlier entry.
    pub fn with_entry(self, file: &Path, text: &str, entry: &ServerEntry) -> Result<String> {
        let key = self.servers_key(file);
        let edited = match self {
            Self::Codex => edit_toml(key, text, entry)?,
            _ => self.edit_json(file, text, entry)?,
        };
        ensure!(
            self.entry(file, &edited)?.as_ref() == Some(entry),
            "it has `{key}` or its `{SERVER_NAME}` twice, or that entry has both a command and a URL"
        );
        Ok(disk::with_line_ends_of(text, edited))
    }

    fn edit_json(self, file: &Path, text: &str, entry: &ServerEntry) -> Result<String> {
        let set = |object: &CstObject, key: &str, value: CstInputValue| match object.get(key) {
            Some(property) => property.set_value(value),
            None => drop(object.append(key, value)),
        };
        let remove = |object: &CstObject, key: &str| {
            if let Some(property) = object.get(key) {
                property.remove();
            }
        };
        let root = parse_json(text)?;
        let ours = root
            .object_value_or_set()
            .object_value_or_set(self.servers_key(file))
            .object_value_or_set(SERVER_NAME);
        if let Some(url) = &entry.url {
            PROGRAM_KEYS.iter().for_each(|key| remove(&ours, key));
            match self {
                Self::Cursor => remove(&ours, "type"),
                _ => set(&ours, "type", "http".into()),
            }
            set(&ours, "url", url.into());
            if let Some(value) = &entry.headers.authorization {
                let headers = ours.object_value_or_set("headers");
                set(&headers, "Authorization", value.into());
            }
        } else {
            if matches!(self, Self::ClaudeCode | Self::Vscode | Self::Cursor) {
                set(&ours, "type", "stdio".into());
            }
            set(&ours, "command", entry.command.as_str().into());
            set(&ours, "args", entry.args.clone().into());
            if let Some(home) = &entry.env.home {
                set(&ours.object_value_or_set("env"), HOME_VARIABLE, home.into());
            }
        }
        // Copilot's own file requires the key.
        if self == Self::Vscode && file.ends_with("mcp-config.json") && ours.get("tools").is_none()
        {
            set(&ours, "tools", vec!["*".to_owned()].into());
        }
        Ok(root.to_string())
    }

    /// Writes `entry` into `file`. Returns where the earlier file is kept, if there was one.
    pub fn connect(self, file: &Path, entry: &ServerEntry) -> Result<Option<PathBuf>> {
        let text = read(file)?;
        let old = self.entry(file, &text)?;
        ensure!(
            old.is_none_or(|old| entry.may_replace(&old)),
            "it already has a `{SERVER_NAME}` entry for another server\nhint: rename or delete that entry"
        );
        let edited = self.with_entry(file, &text, entry)?;
        let mut backup = None;
        if let Some(bytes) = disk::found(std::fs::read(file))? {
            let path = backup.insert(file.with_added_extension("toolcrib-backup"));
            disk::Draft::new(path, &bytes)?.commit()?;
        }
        let draft = disk::Draft::new(&disk::resolve(file).target, edited.as_bytes())?;
        ensure!(
            read(file)? == text,
            "the client changed it meanwhile\nhint: run this again"
        );
        draft.commit()?;
        Ok(backup)
    }
}

fn edit_toml(key: &str, text: &str, entry: &ServerEntry) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let table =
        toml::table(&mut document, key, SERVER_NAME).context("its servers are not a table")?;
    if let Some(url) = &entry.url {
        toml::set(table, "url", url);
        if let Some(variable) = &entry.bearer_token_env_var {
            toml::set(table, "bearer_token_env_var", variable);
        }
        PROGRAM_KEYS.iter().for_each(|key| toml::remove(table, key));
    } else {
        toml::set(table, "command", &entry.command);
        toml::set(table, "args", Array::from_iter(&entry.args));
        if let Some(home) = &entry.env.home {
            toml::set_within(table, "env", HOME_VARIABLE, home);
        }
    }
    Ok(document.to_string())
}

pub(super) fn parse(text: &str, is_toml: bool) -> Result<Value> {
    if !is_toml {
        return Ok(parse_json(text)?
            .to_serde_value()
            .unwrap_or_else(|| json!({})));
    }
    ::toml::from_str(text).map_err(|error| {
        let before = clipped(text, error.span().map_or(0, |span| span.start));
        let line = before.matches('\n').count() + 1;
        // The error's own form quotes the line, which may hold another server's key.
        anyhow!("{} on line {line}", error.message())
    })
}

pub(super) fn read(file: &Path) -> Result<String> {
    let text = disk::found(disk::read_text(file, LARGEST_FILE));
    Ok(text?.unwrap_or_default())
}

/// JSON with comments and trailing commas, which is the most that any of the clients takes.
pub(super) fn parse_json(text: &str) -> Result<CstRootNode> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(text, &options).map_err(|error| anyhow!("{error}"))
}
