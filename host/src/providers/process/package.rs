//! A server that comes from npm or PyPI: how it is named, and where it is installed.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::home::{Home, disk};

/// The folder in the home that holds every package.
pub const PACKAGES: &str = "packages";
/// npm's limit on a name. With the version, it must also fit in a folder's name.
const LONGEST: usize = 214;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Registry {
    Npm,
    Pypi,
}

impl Registry {
    fn prefix(self) -> &'static str {
        match self {
            Self::Npm => "npm:",
            Self::Pypi => "pypi:",
        }
    }

    /// The registry that `text` starts with, and what follows.
    pub fn split(text: &str) -> Option<(Self, &str)> {
        [Self::Npm, Self::Pypi]
            .into_iter()
            .find_map(|registry| Some((registry, text.strip_prefix(registry.prefix())?)))
    }
}

/// `npm:NAME[@VERSION][#PROGRAM]` or `pypi:NAME[[EXTRAS]][@VERSION][#PROGRAM]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Package {
    pub registry: Registry,
    /// For PyPI, in its normal form.
    pub name: String,
    /// Sorted.
    pub extras: Vec<String>,
    /// On the command line it may be a tag or a range. In the config it is exact.
    pub version: Option<String>,
    /// Which of its programs is the server, if that is not plain from its name.
    pub program: Option<String>,
}

/// What starts an installed package.
#[derive(Debug, Clone, PartialEq)]
pub struct Installed {
    /// The package and its dependencies. The server only needs to read it.
    pub folder: PathBuf,
    /// An executable file in `folder`.
    pub program: PathBuf,
    /// The `node` or `python` that it was installed for, outside `folder` and with no link in its
    /// path. The server needs to read that runtime, and to have this file's folder on its `PATH`.
    pub runtime: PathBuf,
}

/// One installed version, which plugins that name it share. The record is written last, and out of
/// the installer's reach: a folder that no record names is not an installation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub v: u32,
    /// The name of the folder beside the record, with what npm or uv wrote and its lock file.
    pub folder: String,
    pub runtime: PathBuf,
    /// The package's own programs, without those of its dependencies.
    pub programs: Vec<String>,
    /// The packages whose install scripts did not run.
    pub skipped_scripts: Vec<String>,
}

impl Record {
    pub fn read(file: &Path) -> Result<Option<Self>> {
        let read = || -> Result<_> {
            let Some(bytes) = disk::found(std::fs::read(file))? else {
                return Ok(None);
            };
            let record: Self = serde_json::from_slice(&bytes)?;
            ensure!(is_plain_name(&record.folder), "it names no folder");
            Ok(Some(record))
        };
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    /// Its folder or its runtime, if that is gone.
    pub fn missing(&self, home: &Home) -> Option<PathBuf> {
        let folder = home.root.join(PACKAGES).join(&self.folder);
        [folder, self.runtime.clone()]
            .into_iter()
            .find(|path| !path.exists())
    }
}

impl Package {
    pub fn is_exact(&self) -> bool {
        self.version.as_deref().is_some_and(|version| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || ".+-!".contains(c);
            let is_number = |part: &str| part.parse::<u64>().is_ok();
            let release = version.split(['-', '+']).next().unwrap_or_default();
            version.chars().all(is_plain)
                && match self.registry {
                    Registry::Npm => {
                        release.split('.').count() == 3 && release.split('.').all(is_number)
                    }
                    Registry::Pypi => version.starts_with(|c: char| c.is_ascii_digit()),
                }
        })
    }

    pub fn is_version_of(&self, other: &Self) -> bool {
        self.registry == other.registry && self.name == other.name
    }

    /// The name without an npm scope.
    pub fn base_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// The name with its extras.
    pub fn full_name(&self) -> String {
        match self.extras.is_empty() {
            true => self.name.clone(),
            false => format!("{}[{}]", self.name, self.extras.join(",")),
        }
    }

    /// `None` unless the version is exact.
    pub fn record_file(&self, home: &Home) -> Option<PathBuf> {
        let version = self.version.as_ref().filter(|_| self.is_exact())?;
        let name = format!("{}{}@{version}", self.registry.prefix(), self.full_name());
        let name = name.replacen(':', "-", 1).replace('/', "+");
        Some(home.root.join(PACKAGES).join(name + ".json"))
    }

    /// What to start for the plugin named `plugin`. The error gives the command that installs it.
    pub fn installed(&self, home: &Home, plugin: &str) -> Result<Installed> {
        let add = || (home.hints()).command(&["add", &self.to_string(), "--name", plugin]);
        let Some(file) = self.record_file(home) else {
            bail!("{self} names no exact version\nhint: {}", add());
        };
        let Some(record) = Record::read(&file)? else {
            bail!("{self} is not installed\nhint: {}", add());
        };
        if let Some(path) = record.missing(home) {
            let path = path.display();
            bail!(
                "{self} needs {path}, which is gone or out of reach\nhint: {}",
                add()
            );
        }
        let program = self.choose_program(&record.programs)?;
        let folder = home.root.join(PACKAGES).join(&record.folder);
        let program = match (self.registry, cfg!(windows)) {
            (Registry::Npm, false) => folder.join("node_modules/.bin").join(program),
            (Registry::Npm, true) => folder.join(format!(r"node_modules\.bin\{program}.cmd")),
            (Registry::Pypi, false) => folder.join("venv/bin").join(program),
            (Registry::Pypi, true) => folder.join(format!(r"venv\Scripts\{program}.exe")),
        };
        // The sandbox shows a program to itself, so a link must not choose what that is.
        let inside = disk::resolve(&folder).target;
        ensure!(
            disk::resolve(&program).target.starts_with(inside),
            "the program of {self} is a link that leads out of the package"
        );
        Ok(Installed {
            folder,
            program,
            runtime: record.runtime,
        })
    }

    /// The one that was asked for, the only one, or the one named as the package is.
    pub fn choose_program<'a>(&self, programs: &'a [String]) -> Result<&'a str> {
        let wanted = self.program.as_deref().unwrap_or(self.base_name());
        let is_wanted = |name: &&String| *name == wanted || normal_name(name) == wanted;
        match (programs.iter().find(is_wanted), programs) {
            (Some(program), _) => Ok(program),
            (None, [only]) if self.program.is_none() => Ok(only),
            (None, []) => bail!("{} has no program to start", self.name),
            (None, [first, ..]) => {
                let example = Self {
                    program: Some(first.clone()),
                    ..self.clone()
                };
                bail!(
                    "{} has no program named {wanted}; it has {}\nhint: name one, as in {example}",
                    self.name,
                    programs.join(", ")
                )
            }
        }
    }
}

/// PyPI takes runs of `-`, `_` and `.` to be the same, in any case.
pub fn normal_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// Safe as a file's name, and not taken for an option.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && (name.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl FromStr for Package {
    type Err = String;

    /// Takes only what a registry serves: no path, URL, git repository or alias.
    fn from_str(text: &str) -> Result<Self, String> {
        let (registry, rest) = Registry::split(text.trim())
            .ok_or("a package is written npm:NAME@VERSION or pypi:NAME@VERSION")?;
        if rest.len() > LONGEST {
            return Err(format!("a package is named in at most {LONGEST} bytes"));
        }
        let (rest, program) = match rest.split_once('#') {
            Some((rest, program)) => (rest, Some(program)),
            None => (rest, None),
        };
        let (name, version) = match registry {
            Registry::Npm => match rest.rsplit_once('@') {
                Some((name, version)) if !name.is_empty() => (name, Some(version)),
                _ => (rest, None),
            },
            // `NAME==1.0` and `NAME>=1` are how Python's users write a version.
            Registry::Pypi => match rest.find(['@', '=', '<', '>', '~', '!']) {
                Some(at) => {
                    let (name, version) = rest.split_at(at);
                    let exact = (version.strip_prefix('@')).or(version.strip_prefix("=="));
                    (name.trim(), Some(exact.unwrap_or(version).trim()))
                }
                None => (rest, None),
            },
        };
        let (name, extras) = match name.strip_suffix(']').and_then(|n| n.split_once('[')) {
            Some((name, extras)) if registry == Registry::Pypi => {
                (name, extras.split(',').map(str::trim).collect())
            }
            _ => (name, Vec::new()),
        };
        let is_name = match name.strip_prefix('@').and_then(|n| n.split_once('/')) {
            Some((scope, name)) => {
                registry == Registry::Npm && is_plain_name(scope) && is_plain_name(name)
            }
            None => is_plain_name(name),
        };
        let is_archive = |text: &str| {
            let ends = [".tgz", ".tar", ".tar.gz", ".whl", ".zip"];
            (ends.iter()).any(|end| text.to_ascii_lowercase().ends_with(end))
        };
        if !is_name || is_archive(name) || !extras.iter().copied().all(is_plain_name) {
            return Err(
                "that is not a package's name; a path, URL or repository will not do".into(),
            );
        }
        let is_version = |version: &str| {
            version.starts_with(|c: char| !".- ".contains(c))
                && !is_archive(version)
                && (version.chars())
                    .all(|c| c.is_ascii_alphanumeric() || ".+-_!^~<>=*,| ".contains(c))
        };
        if !version.is_none_or(is_version) {
            return Err("what follows the package's name is not a version".into());
        }
        if !program.is_none_or(is_plain_name) {
            return Err("what follows `#` is not a program's name".into());
        }
        let mut extras: Vec<String> = extras.into_iter().map(normal_name).collect();
        extras.sort();
        extras.dedup();
        Ok(Self {
            registry,
            name: match registry {
                Registry::Npm => name.into(),
                Registry::Pypi => normal_name(name),
            },
            extras,
            version: version.map(String::from),
            program: program.map(String::from),
        })
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.registry.prefix(), self.full_name())?;
        if let Some(version) = &self.version {
            write!(f, "@{version}")?;
        }
        match &self.program {
            Some(program) => write!(f, "#{program}"),
            None => Ok(()),
        }
    }
}
