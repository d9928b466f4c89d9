//! The config files of MCP clients, and toolcrib's entry in them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut};

use super::{Home, disk, toml};

const ENTRY: &str = "toolcrib";
const HOME_VARIABLE: &str = "TOOLCRIB_HOME";
/// Claude Code keeps its history in the same file.
const LARGEST_FILE: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
}

/// How a client starts toolcrib.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// Empty where the client connects to a URL.
    pub command: String,
    pub args: Vec<String>,
    pub env: Env,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Env {
    #[serde(rename = "TOOLCRIB_HOME")]
    pub home: Option<String>,
}

impl Entry {
    /// Starts this very program on `home`. A client has no shell, so each path is absolute.
    pub fn of(home: &Home) -> Result<Self> {
        let text = |path: &Path| {
            path.to_str()
                .map(String::from)
                .with_context(|| format!("{} is not valid Unicode", path.display()))
        };
        let mut args = vec!["serve".to_owned()];
        for (flag, path) in home.flags() {
            args.extend([flag.into(), text(path)?]);
        }
        let is_usual = super::usual_root().as_ref() == Some(&home.root);
        let env = Env {
            home: (!is_usual).then(|| text(&home.root)).transpose()?,
        };
        Ok(Self {
            command: text(&program()?)?,
            args,
            env,
        })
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

impl Client {
    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        }
    }

    /// Its name on the command line.
    pub fn id(self) -> String {
        clap::ValueEnum::to_possible_value(&self)
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }

    pub fn ignores_list_changes(self) -> bool {
        matches!(self, Self::ClaudeDesktop | Self::Cursor | Self::Codex)
    }

    /// The file that holds this user's servers for all projects.
    pub fn config_file(self) -> Result<PathBuf> {
        let user = super::user_folder().context("cannot tell where your home folder is")?;
        let variable = |name| {
            std::env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let applications = if cfg!(windows) {
            variable("APPDATA").unwrap_or_else(|| user.join(r"AppData\Roaming"))
        } else if cfg!(target_os = "macos") {
            user.join("Library/Application Support")
        } else {
            variable("XDG_CONFIG_HOME").unwrap_or_else(|| user.join(".config"))
        };
        Ok(match self {
            Self::ClaudeDesktop => applications
                .join("Claude")
                .join("claude_desktop_config.json"),
            Self::ClaudeCode => variable("CLAUDE_CONFIG_DIR")
                .unwrap_or(user)
                .join(".claude.json"),
            Self::Cursor => user.join(".cursor").join("mcp.json"),
            Self::Vscode => applications.join("Code").join("User").join("mcp.json"),
            Self::Codex => variable("CODEX_HOME")
                .unwrap_or_else(|| user.join(".codex"))
                .join("config.toml"),
            Self::Gemini => user.join(".gemini").join("settings.json"),
        })
    }

    fn servers_key(self) -> &'static str {
        match self {
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
            _ => "mcpServers",
        }
    }

    /// toolcrib's entry in `file`, if it has one.
    pub fn entry_in(self, file: &Path) -> Result<Option<Entry>> {
        self.entry(&read(file)?)
    }

    fn entry(self, text: &str) -> Result<Option<Entry>> {
        let whole = match self {
            Self::Codex => ::toml::from_str(text).map_err(|error| {
                let before =
                    crate::policy::text::clipped(text, error.span().map_or(0, |span| span.start));
                // The error's own form quotes the line, which may hold another server's key.
                anyhow!(
                    "{} on line {}",
                    error.message(),
                    before.matches('\n').count() + 1
                )
            })?,
            _ => parse_json(text)?
                .to_serde_value()
                .unwrap_or_else(|| json!({})),
        };
        let (whole, key): (Value, _) = (whole, self.servers_key());
        ensure!(whole.is_object(), "it does not hold an object");
        ensure!(
            whole[key].is_object() || whole[key].is_null(),
            "`{key}` is not an object"
        );
        Option::deserialize(&whole[key][ENTRY])
            .map_err(|_| anyhow!("`{key}.{ENTRY}` is not a server's entry"))
    }

    /// `text` with `entry` in it. All else stays, including other keys of an earlier entry.
    pub fn with_entry(self, text: &str, entry: &Entry) -> Result<String> {
        let edited = match self {
            Self::Codex => self.edit_toml(text, entry)?,
            _ => self.edit_json(text, entry)?,
        };
        let found = self.entry(&edited)?;
        ensure!(
            found.as_ref() == Some(entry),
            "it has `{}` or its `{ENTRY}` twice",
            self.servers_key()
        );
        Ok(disk::with_line_ends_of(text, edited))
    }

    fn edit_toml(self, text: &str, entry: &Entry) -> Result<String> {
        let mut document: DocumentMut = text.parse()?;
        let table = toml::table(&mut document, self.servers_key(), ENTRY)
            .context("its servers are not a table")?;
        toml::set(table, "command", &entry.command);
        toml::set(table, "args", Array::from_iter(&entry.args));
        match (
            &entry.env.home,
            table.get_mut("env").and_then(|env| env.as_table_like_mut()),
        ) {
            (Some(home), _) => toml::set_within(table, "env", HOME_VARIABLE, home),
            (None, Some(env)) => toml::remove(env, HOME_VARIABLE),
            (None, None) => {}
        }
        Ok(document.to_string())
    }

    fn edit_json(self, text: &str, entry: &Entry) -> Result<String> {
        let set = |object: &CstObject, key: &str, value: CstInputValue| match object.get(key) {
            Some(property) => property.set_value(value),
            None => drop(object.append(key, value)),
        };
        let root = parse_json(text)?;
        let ours = root
            .object_value_or_set()
            .object_value_or_set(self.servers_key())
            .object_value_or_set(ENTRY);
        if matches!(self, Self::ClaudeCode | Self::Vscode | Self::Cursor) {
            set(&ours, "type", "stdio".into());
        }
        set(&ours, "command", entry.command.as_str().into());
        set(&ours, "args", entry.args.clone().into());
        match &entry.env.home {
            Some(home) => set(&ours.object_value_or_set("env"), HOME_VARIABLE, home.into()),
            None => ours
                .object_value("env")
                .and_then(|env| env.get(HOME_VARIABLE))
                .into_iter()
                .for_each(|old| old.remove()),
        }
        Ok(root.to_string())
    }

    /// Writes `entry` into `file`. Returns where the earlier file is kept, if there was one.
    pub fn connect(self, file: &Path, entry: &Entry) -> Result<Option<PathBuf>> {
        let text = read(file)?;
        if self.entry(&text)?.is_some_and(|old| old.command.is_empty()) {
            bail!(
                "it already has a `{ENTRY}` entry that starts no program\nhint: rename or delete that entry"
            );
        }
        let edited = self.with_entry(&text, entry)?;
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

fn read(file: &Path) -> Result<String> {
    let text = disk::found(disk::read_text(file, LARGEST_FILE));
    Ok(text?.unwrap_or_default())
}

/// JSON with comments and trailing commas, which is the most that any of the clients takes.
fn parse_json(text: &str) -> Result<CstRootNode> {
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
