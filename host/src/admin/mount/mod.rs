//! Mounts a server that speaks MCP on stdio: installs its package, checks that it answers, pins its
//! tools and writes its table.

pub(super) mod known;
pub(super) mod launchers;
pub(super) mod paths;
mod save;
pub(super) mod table;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};

pub use launchers::Program;
pub use save::{Mounted, Prepared};

use super::Admin;
use crate::home::config::edit::{Grant, plugin_table};
use crate::home::{self, disk};
use crate::policy::{Kind, PathGrant, PluginConfig, Secret, Source, names};
use crate::providers::process::package::{Package, Registry};
use crate::providers::process::sandbox;

/// Words in a package's name that say nothing about it.
const FILLER: [&str; 2] = ["mcp", "server"];

pub struct MountPlan {
    pub name: String,
    pub program: Program,
    pub args: Vec<String>,
    pub grants: Vec<Grant>,
    /// What it seems to need and is not given. Move one to `grants` to give it.
    pub suggested: Vec<Grant>,
    /// The variables among `grants` whose values are stored as secrets. A credential's always is.
    pub secret_variables: Vec<String>,
    /// Whether npm's install scripts run, and PyPI's source distributions are built.
    pub allows_scripts: bool,
    pub filter: ToolFilter,
    pub(super) timeout: Option<Duration>,
    /// The folders among its arguments.
    folders: Vec<PathGrant>,
    /// As it was when the plan was made.
    pub(super) table: PluginConfig,
}

/// Which tools are served, by the server's own names.
#[derive(Default)]
pub struct ToolFilter {
    pub included: Option<Vec<String>>,
    pub excluded: Vec<String>,
}

/// Whether `source` is for [`Admin::plan_mount`].
pub fn is_package(source: &str) -> bool {
    Registry::split(source).is_some()
}

impl Admin {
    /// `words` are the arguments of `package`, or without one a whole command. Paths in them may
    /// be relative to the working directory.
    pub fn plan_mount(
        &self,
        name: Option<&str>,
        package: Option<&str>,
        words: &[String],
        grants: Vec<Grant>,
    ) -> Result<MountPlan> {
        let (program, taken) = match package {
            Some(text) => {
                let package = text.parse().map_err(Error::msg)?;
                let python = None;
                (Program::Package { package, python }, 0)
            }
            None => launchers::parse(words)?,
        };
        let name = match (name, program.package()) {
            (Some(name), _) => name.to_owned(),
            (None, Some(package)) => default_name(package)
                .map_err(|why| anyhow!("{why}\nhint: give it a name with --name"))?,
            (None, None) => bail!("a command needs a name\nhint: add --name NAME before the `--`"),
        };
        let base = std::env::current_dir().ok();
        let mut plan = self.plan_server(&name, program, &words[taken..], base.as_deref())?;
        plan.grants = grants;

        let earlier = plan.table.package.as_ref().and_then(|it| it.parse().ok());
        let both = Option::zip(earlier.as_ref(), plan.program.package());
        if plan.args.is_empty() && both.is_some_and(|(old, new)| new.is_version_of(old)) {
            plan.args = plan.table.args.clone();
        }
        let known = known::about(plan.program.package());
        let hosts = known.host.and_then(|host| host.parse().ok());
        plan.suggested.extend(hosts.map(Grant::Net));
        plan.add_defaults();
        let held = [Grant::all_of(&plan.table), plan.grants.clone()].concat();
        plan.suggested.retain(|it| !covers(&held, it));
        plan.folders
            .retain(|it| !covers(&held, &Grant::Read(it.clone())));
        Ok(plan)
    }

    /// A plan that grants nothing, and suggests reading each path that the server is given.
    pub(super) fn plan_server(
        &self,
        name: &str,
        mut program: Program,
        args: &[String],
        base: Option<&Path>,
    ) -> Result<MountPlan> {
        let config = self.home.read_config()?;
        let table = plugin_table(&config, name);
        let is_other_kind =
            !matches!(table.kind(), Kind::Process(_)) && table != Default::default();
        ensure!(
            !is_other_kind && self.plugin_file(name)?.is_none(),
            "toolcrib already has another kind of plugin named {name}\n\
             hint: choose another name, or first run: {}",
            self.home.hints().command(&["remove", name])
        );

        let (mut args, mut needed, mut folders) = (args.to_vec(), Vec::new(), Vec::new());
        if let Program::Command(command) = &mut program {
            if command.contains(std::path::is_separator) {
                let path = paths::make_absolute(command, base)?;
                let path = path.filter(|path| path.is_file());
                let path = path.with_context(|| format!("there is no program {command}"))?;
                // The sandbox shows a program to itself, but not the rest of its project.
                let project = paths::with_project(&path);
                needed.extend((project != path).then(|| project.to_owned()));
            } else {
                sandbox::find_program(Path::new(command))?;
            }
        }
        for arg in &mut args {
            let path = paths::make_absolute(arg, base)?;
            // Every sandbox has the system's programs and libraries.
            if let Some(path) = path.filter(|path| path.exists() && !path.starts_with("/usr")) {
                folders.extend(paths::grant(&path).filter(|_| path.is_dir()));
                needed.push(paths::with_project(&path).to_owned());
            }
        }
        let mut suggested = Vec::new();
        for grant in needed
            .iter()
            .filter_map(|path| paths::grant(path))
            .map(Grant::Read)
        {
            if !covers(&suggested, &grant) {
                suggested.push(grant);
            }
        }
        Ok(MountPlan {
            name: name.into(),
            program,
            args,
            grants: Vec::new(),
            suggested,
            secret_variables: Vec::new(),
            allows_scripts: false,
            filter: ToolFilter::default(),
            timeout: None,
            folders,
            table,
        })
    }
}

impl MountPlan {
    /// Moves one of `suggested` to `grants`.
    pub fn accept(&mut self, grant: &Grant) {
        self.suggested.retain(|other| other != grant);
        self.grants.push(grant.clone());
        let held = &self.grants;
        self.folders
            .retain(|it| !covers(held, &Grant::Read(it.clone())));
    }

    /// Adds what a well-known server needs in order to work in the sandbox.
    pub(super) fn add_defaults(&mut self) {
        let Some(package) = self.program.package() else {
            return;
        };
        let (known, is_sandboxed) = (
            known::about(Some(package)),
            self.table.sandbox != Some(false),
        );
        if let Some((name, value)) = known.variable.filter(|_| is_sandboxed)
            && !self.table.env.contains_key(name)
            && !(self.grants.iter()).any(|it| matches!(it, Grant::Env(own, _) if own == name))
        {
            self.grants.push(Grant::Env(name.into(), text(value)));
        }
    }
}

pub(super) fn text(value: impl Into<String>) -> Source {
    Source::Text(Secret(value.into()))
}

/// Whether `held` allows all that `wanted` does.
pub(super) fn covers(held: &[Grant], wanted: &Grant) -> bool {
    let real = |grant: &PathGrant| Some(disk::resolve(&home::expand(&grant.path).ok()?).target);
    held.iter().any(|held| match (held, wanted) {
        (Grant::Read(outer) | Grant::Write(outer), Grant::Read(inner))
        | (Grant::Write(outer), Grant::Write(inner)) => {
            let both = Option::zip(real(outer), real(inner));
            outer.guest.is_none() && both.is_some_and(|(outer, inner)| inner.starts_with(outer))
        }
        _ => held == wanted,
    })
}

/// `memory` for `@modelcontextprotocol/server-memory`, and `playwright` for `@playwright/mcp`.
fn default_name(package: &Package) -> Result<String, String> {
    let telling = |part: &str| {
        let words = part.trim_start_matches('@').split(['-', '_', '.']);
        Vec::from_iter(words.filter(|word| !FILLER.contains(word))).join("-")
    };
    let name = package
        .name
        .rsplit('/')
        .map(telling)
        .find(|it| !it.is_empty());
    names::normalised(name.as_deref().unwrap_or(package.base_name()))
}
