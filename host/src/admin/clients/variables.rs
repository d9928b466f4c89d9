//! The variables that clients fill into a server's entry.

use std::path::{MAIN_SEPARATOR_STR, Path};

use anyhow::{Context, Result, bail, ensure};

use super::Client;
use crate::home::{self, disk};

const LARGEST_ENV_FILE: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    None,
    /// `${NAME}` and `${NAME:-default}`.
    Braces,
    /// Those, and `$NAME`.
    Shell,
    /// `${env:NAME}`, `${input:ID}`, `${workspaceFolder}` and the like.
    Editor,
}

/// Gives the value of one of VS Code's inputs, if there is someone to ask.
pub type Inputs<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Variables<'a> {
    syntax: Syntax,
    project: Option<&'a Path>,
    inputs: Inputs<'a>,
}

/// Text with its variables filled in.
#[derive(Clone, Default, PartialEq)]
pub struct Filled {
    pub text: String,
    /// The environment variables and inputs that went into it.
    pub sources: Vec<String>,
}

impl From<String> for Filled {
    fn from(text: String) -> Self {
        let sources = Vec::new();
        Self { text, sources }
    }
}

impl<'a> Variables<'a> {
    pub fn new(client: Client, file: &Path, project: Option<&'a Path>, inputs: Inputs<'a>) -> Self {
        let syntax = match client {
            Client::ClaudeDesktop | Client::Codex => Syntax::None,
            Client::Cursor => Syntax::Editor,
            Client::Vscode if client.is_editor_format(file) => Syntax::Editor,
            Client::ClaudeCode | Client::Vscode => Syntax::Braces,
            Client::Gemini => Syntax::Shell,
        };
        Self {
            syntax,
            project,
            inputs,
        }
    }

    /// A variable without a value is an error, where a client would pass on its name or nothing.
    pub fn fill(&self, mut rest: &str) -> Result<Filled> {
        let mut filled = Filled::default();
        while let Some((before, after)) = rest.split_once('$') {
            filled.text += before;
            let is_end = |c: char| !c.is_ascii_alphanumeric() && c != '_';
            let (word, after_word) = after.split_at(after.find(is_end).unwrap_or(after.len()));
            let reference = match after.strip_prefix('{') {
                _ if self.syntax == Syntax::None => None,
                Some(inner) => Some(inner.split_once('}').context("a `${` is not closed")?),
                None if self.syntax == Syntax::Shell && !word.is_empty() => {
                    Some((word, after_word))
                }
                None => None,
            };
            let (value, after) = match reference {
                Some((reference, after)) => (self.value(reference, &mut filled.sources)?, after),
                None => ("$".into(), after),
            };
            filled.text += &value;
            rest = after;
        }
        filled.text += rest;
        Ok(filled)
    }

    fn value(&self, reference: &str, sources: &mut Vec<String>) -> Result<String> {
        if self.syntax != Syntax::Editor {
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (reference, None),
            };
            ensure!(!reference.contains("${"), "one variable is inside another");
            sources.push(name.into());
            return from_environment(name).or_else(|error| default.map(Into::into).ok_or(error));
        }
        let project = || (self.project).context("it depends on which project is open");
        let text = |path: &Path| path.to_string_lossy().into_owned();
        Ok(match reference.split_once(':').unwrap_or((reference, "")) {
            ("env", name) => {
                sources.push(name.into());
                from_environment(name)?
            }
            ("input", id) => {
                sources.push(id.into());
                (self.inputs)(id).with_context(|| {
                    format!("the client keeps the input `{id}`; on a terminal, import asks for it")
                })?
            }
            ("userHome", "") => text(&home::user_folder().context("you have no home folder")?),
            ("workspaceFolder" | "workspaceRoot", "") => text(project()?),
            ("workspaceFolderBasename", "") => {
                text(project()?.file_name().unwrap_or_default().as_ref())
            }
            ("pathSeparator" | "/", "") => MAIN_SEPARATOR_STR.into(),
            _ => bail!("only the client knows `${{{reference}}}`"),
        })
    }
}

fn from_environment(name: &str) -> Result<String> {
    // What follows a `$` in a password is no name, and must not be shown.
    let is_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    match std::env::var(name) {
        Ok(value) => Ok(value),
        Err(_) if name.chars().all(is_name) => bail!("the variable {name} is not set here"),
        Err(_) => bail!("it names a variable that is not set here"),
    }
}

/// The `NAME=VALUE` lines of an `envFile`. As in VS Code, a `$` there is only a character.
pub fn read_env_file(file: &Path) -> Result<Vec<(String, String)>> {
    let text = disk::read_text(file, LARGEST_ENV_FILE)
        .with_context(|| format!("cannot read {}", file.display()))?;
    let mut pairs = Vec::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let unclear = || format!("line {} of {} is not NAME=VALUE", index + 1, file.display());
        let line = line.strip_prefix("export ").unwrap_or(line);
        let (name, value) = line.split_once('=').with_context(unclear)?;
        let value = value.trim_start();
        let value = match value.chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => {
                let (inner, after) = value[1..].split_once(quote).with_context(unclear)?;
                let after = after.trim_start();
                ensure!(after.is_empty() || after.starts_with('#'), unclear());
                match quote {
                    '"' => inner.replace("\\n", "\n").replace("\\r", "\r"),
                    _ => inner.into(),
                }
            }
            _ => value.split('#').next().unwrap_or_default().trim().into(),
        };
        pairs.push((name.trim().into(), value));
    }
    Ok(pairs)
}
