//! Command lines that download a server each time they run, such as `npx`, and what they stand for.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use crate::providers::process::package::{Package, normal_name};

/// What is started.
#[derive(Debug, Clone, PartialEq)]
pub enum Program {
    Package {
        package: Package,
        /// Which Python to install it for.
        python: Option<String>,
    },
    Command(String),
}

impl Program {
    pub fn package(&self) -> Option<&Package> {
        match self {
            Self::Package { package, .. } => Some(package),
            Self::Command(_) => None,
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package { package, .. } => package.fmt(f),
            Self::Command(command) => command.fmt(f),
        }
    }
}

/// The program that `words` starts, and how many of the words that takes up.
pub fn parse(words: &[String]) -> Result<(Program, usize)> {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let command =
        *(words.first().filter(|word| !word.is_empty())).context("the command is empty")?;
    // Configs for Windows go through its shell to start npx.
    let start = match words[..] {
        [_, "/c" | "/C", next, ..] if stem(command) == "cmd" && stem(next) == "npx" => 2,
        _ => 0,
    };
    let (name, rest) = (stem(words[start]), &words[start + 1..]);
    let (program, left) = match (name.as_str(), rest) {
        ("npx" | "bunx" | "pnpx", rest) | ("pnpm", ["dlx", rest @ ..]) => npx(rest)?,
        ("uvx", rest) | ("uv", ["tool", "run", rest @ ..]) => uvx(rest)?,
        ("docker" | "podman" | "nerdctl", _) => {
            bail!("it runs in a container, and {name} cannot be reached from the sandbox")
        }
        ("uv" | "pipx" | "poetry" | "pdm" | "npm" | "pnpm" | "yarn", _) => bail!(
            "{name} may install packages each time that it starts\n\
             hint: install the project, and name its own program, such as .venv/bin/python"
        ),
        ("sh" | "bash" | "zsh" | "cmd" | "env", _)
            if (rest.iter().flat_map(|word| word.split_whitespace()))
                .any(|word| ["npx", "uvx", "docker"].contains(&stem(word).as_str())) =>
        {
            bail!(
                "it goes through {name} to a command that would download the server at each start"
            )
        }
        _ => (Program::Command(command.into()), rest),
    };
    Ok((program, words.len() - left.len()))
}

fn stem(command: &str) -> String {
    let name = Path::new(command).file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_lowercase();
    let bare = name.strip_suffix(".exe").or(name.strip_suffix(".cmd"));
    bare.unwrap_or(&name).into()
}

/// A launcher's options, the first word after them, and the rest.
struct Line<'a, 'b> {
    options: Vec<(&'a str, &'a str)>,
    target: &'a str,
    rest: &'b [&'a str],
}

impl<'a, 'b> Line<'a, 'b> {
    /// `ignored` options take no value, and `known` ones may each come once.
    fn read(mut words: &'b [&'a str], ignored: &[&str], known: &[&str]) -> Result<Self> {
        let mut options: Vec<(&str, &str)> = Vec::new();
        loop {
            let word = *words.split_off_first().context("it names no package")?;
            let (flag, joined) = match word.split_once('=') {
                Some((flag, value)) => (flag, Some(value)),
                None => (word, None),
            };
            if !word.starts_with('-') {
                return Ok(Self {
                    options,
                    target: word,
                    rest: words,
                });
            } else if known.contains(&flag) && options.iter().all(|(seen, _)| *seen != flag) {
                let value = joined.or_else(|| words.split_off_first().copied());
                options.push((flag, value.context("it names no package")?));
            } else if word != "--" && !ignored.contains(&flag) {
                bail!("toolcrib cannot install it with the option {flag}");
            }
        }
    }

    fn option(&self, names: &[&str]) -> Option<&'a str> {
        let found = self.options.iter().find(|(flag, _)| names.contains(flag));
        found.map(|(_, value)| *value)
    }
}

fn package(text: &str) -> Result<Package> {
    // The text is not quoted, as a URL may hold a login.
    text.parse()
        .map_err(|why| anyhow!("its package is not from a registry: {why}"))
}

fn npx<'a, 'b>(words: &'b [&'a str]) -> Result<(Program, &'b [&'a str])> {
    let ignored = [
        "-y",
        "--yes",
        "-q",
        "--quiet",
        "-s",
        "--silent",
        "--prefer-online",
        "--prefer-offline",
    ];
    let line = Line::read(words, &ignored, &["-p", "--package"])?;
    let package = match line.option(&["-p", "--package"]) {
        Some(from) => package(&format!("npm:{from}#{}", line.target))?,
        None => package(&format!("npm:{}", line.target))?,
    };
    let python = None;
    Ok((Program::Package { package, python }, line.rest))
}

fn uvx<'a, 'b>(words: &'b [&'a str]) -> Result<(Program, &'b [&'a str])> {
    let ignored = [
        "-q",
        "--quiet",
        "--refresh",
        "--isolated",
        "--no-cache",
        "--no-progress",
    ];
    let line = Line::read(words, &ignored, &["--from", "-p", "--python"])?;
    let mut package = match line.option(&["--from"]) {
        Some(from) => package(&format!("pypi:{from}#{}", line.target))?,
        None => package(&format!("pypi:{}", line.target))?,
    };
    (package.program).take_if(|program| normal_name(program) == package.name);
    let python = line.option(&["-p", "--python"]).map(String::from);
    Ok((Program::Package { package, python }, line.rest))
}
