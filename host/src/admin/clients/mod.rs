//! The MCP clients that `connect` knows, and where each keeps its servers.

mod entry;
mod file;
mod rules;
mod servers;
mod variables;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use entry::ServerEntry;
pub use servers::{RemoteEntry, ServerProgram};
pub use variables::{Filled, Inputs};

/// The name of toolcrib's entry, which clients show as the server's.
pub const SERVER_NAME: &str = "toolcrib";
/// Claude Desktop's files in its Windows package, under `%LOCALAPPDATA%`.
const CLAUDE_PACKAGE: [&str; 4] = ["Packages", "Claude_pzs8sxrjxfjjc", "LocalCache", "Roaming"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "title_case")]
pub enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[strum(to_string = "VS Code")]
    Vscode,
    Codex,
    #[strum(to_string = "Gemini CLI")]
    Gemini,
}

impl Client {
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
        let mut files = self.config_files()?;
        // VS Code still uses an entry in its older file, so a new one would be a second.
        let has_entry = |file: &PathBuf| matches!(self.entry_in(file), Ok(Some(_)));
        let is_older = files.get(1).is_some_and(has_entry) && !has_entry(&files[0]);
        Ok(files.swap_remove(is_older.into()))
    }

    /// The client's current file for all projects, then any older one that it still reads.
    pub fn config_files(self) -> Result<Vec<PathBuf>> {
        let user = crate::home::user_folder().context("cannot tell where your home folder is")?;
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
        let file = match self {
            Self::ClaudeDesktop => {
                let within = |base: PathBuf| base.join("Claude").join("claude_desktop_config.json");
                let usual = within(applications);
                let package = variable("LOCALAPPDATA")
                    .map(|local| local.join(PathBuf::from_iter(CLAUDE_PACKAGE)))
                    .filter(|package| package.is_dir());
                // Windows shows a package the usual file until it has its own, so making one
                // would hide the servers in the usual file.
                (package.map(within))
                    .filter(|own| own.exists() || !usual.exists())
                    .unwrap_or(usual)
            }
            Self::ClaudeCode => variable("CLAUDE_CONFIG_DIR")
                .unwrap_or(user)
                .join(".claude.json"),
            Self::Cursor => user.join(".cursor").join("mcp.json"),
            Self::Vscode => {
                let current = variable("COPILOT_HOME")
                    .unwrap_or_else(|| user.join(".copilot"))
                    .join("mcp-config.json");
                let older = applications.join("Code").join("User").join("mcp.json");
                return Ok(vec![current, older]);
            }
            Self::Codex => variable("CODEX_HOME")
                .unwrap_or_else(|| user.join(".codex"))
                .join("config.toml"),
            Self::Gemini => variable("GEMINI_CLI_HOME")
                .unwrap_or(user)
                .join(".gemini")
                .join("settings.json"),
        };
        Ok(vec![file])
    }
}
