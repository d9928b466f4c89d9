//! Finds a project's language and name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use serde::Deserialize;

use crate::home::disk;
use crate::policy::names;

const LARGEST_MANIFEST: u64 = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, strum::Display)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(aliases = ["javascript", "ts", "typescript"])]
    #[strum(to_string = "JavaScript")]
    Js,
}

impl Language {
    pub fn of(folder: &Path) -> Result<Self> {
        let mut found = Self::value_variants()
            .iter()
            .filter(|language| folder.join(language.manifest()).exists());
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(*only),
            (Some(first), Some(second)) => bail!(
                "{} has both {} and {}\nhint: choose with --lang {} or --lang {}",
                folder.display(),
                first.manifest(),
                second.manifest(),
                first.key(),
                second.key()
            ),
            (None, _) => bail!(
                "{} has no Cargo.toml, pyproject.toml or package.json\n\
                 hint: start a project with `toolcrib new NAME --lang rust|python|js`",
                folder.display()
            ),
        }
    }

    /// Its value of `--lang`, and its folder under `sdk/`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    pub fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Js => "package.json",
        }
    }
}

pub struct Project {
    /// Absolute, and free of symlinks.
    pub folder: PathBuf,
    pub language: Language,
    pub name: String,
    /// False for a crate that gets the SDK from elsewhere, or does without.
    pub uses_written_sdk: bool,
}

/// Where each of the three manifests keeps the name.
#[derive(Deserialize)]
struct Manifest {
    name: Option<String>,
    #[serde(alias = "project")]
    package: Option<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: Option<String>,
}

impl Project {
    pub fn read(folder: &Path, language: Language) -> Result<Self> {
        let path = folder.join(language.manifest());
        let unreadable = disk::cannot("read", &path);
        let text = disk::read_text(&path, LARGEST_MANIFEST).with_context(unreadable)?;
        let manifest: Manifest = match language {
            Language::Js => serde_json::from_str(&text).with_context(unreadable)?,
            _ => toml::from_str(&text).with_context(unreadable)?,
        };
        ensure!(
            language != Language::Rust || manifest.package.is_some(),
            "{} has no [package]\nhint: build the folder of one member of the workspace",
            path.display()
        );
        let named = manifest.package.and_then(|package| package.name);
        let given = named.or(manifest.name).unwrap_or_else(|| {
            let name = folder.file_name().unwrap_or_default();
            name.to_string_lossy().into_owned()
        });
        // npm puts a scope in front: @scope/name.
        let unscoped = given.rsplit('/').next().unwrap_or_default();
        let name = names::normalised(unscoped)
            .map_err(|reason| anyhow!("{reason}\nhint: set another name in {}", path.display()))?;
        Ok(Self {
            folder: folder.to_owned(),
            language,
            name,
            uses_written_sdk: language != Language::Rust || text.contains(".toolcrib/sdk"),
        })
    }
}
