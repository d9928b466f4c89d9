//! Carries out a [`MountPlan`]. Nothing is written to the config before the server has been tried.

use std::fs;

use anyhow::{Error, Result, ensure};
use toml_edit::{Array, Value};

use super::{MountPlan, Program, table};
use crate::admin::packages::{self, Installation, Options};
use crate::admin::{Admin, block_on};
use crate::home::config::edit::{ConfigEdit, Grant};
use crate::home::{self, Home};
use crate::model::Description;
use crate::policy::{Config, PathGrant, paths};
use crate::providers::client::{self, Inspected};

/// A plan whose package is installed. If it is dropped unapplied, so is a package that was new.
pub struct Prepared {
    pub plan: MountPlan,
    /// The package with its exact version, or the command.
    pub program: String,
    /// If there is one, the plan needs consent.
    pub takeover: Option<Takeover>,
    installation: Option<Installation>,
    home: Home,
}

/// Another program has this name's grants or `/data`.
pub struct Takeover {
    pub from: String,
    pub grants: Vec<Grant>,
}

pub struct Mounted {
    /// The error says why it did not answer. Some of `suggested` may be what it lacks.
    pub description: Result<Description>,
    /// It was mounted before, and tools have changed since. They stay held back.
    pub has_changed_tools: bool,
    /// The packages whose install scripts did not run.
    pub skipped_scripts: Vec<String>,
}

impl MountPlan {
    /// Installs its package, if it has one. The server does not run yet.
    pub fn prepare(self, admin: &Admin) -> Result<Prepared> {
        let (home, table) = (&admin.home, &self.table);
        let (program, installation) = match &self.program {
            Program::Command(command) => (command.clone(), None),
            Program::Package { package, python } => {
                let options = Options {
                    allows_scripts: self.allows_scripts,
                    python: python.clone(),
                    is_sandboxed: table.sandbox.unwrap_or(true),
                };
                let installed = block_on(packages::install(
                    home,
                    &admin.environment,
                    package,
                    &options,
                ))?;
                (installed.package.to_string(), Some(installed))
            }
        };
        let mut prepared = Prepared {
            plan: self,
            program,
            takeover: None,
            installation,
            home: home.clone(),
        };
        let (name, table) = (&prepared.plan.name, &prepared.plan.table);
        // Running unconfined is the widest grant of all.
        let has_much = admin.has_grants_or_data(name, table) || table.sandbox == Some(false);
        if has_much && !prepared.is_same_program() {
            let earlier = table.package.iter().chain(&table.command);
            let earlier = earlier.chain(table.args.iter().filter(|_| table.command.is_some()));
            prepared.takeover = Some(Takeover {
                from: Vec::from_iter(earlier.map(String::as_str)).join(" "),
                grants: Grant::all_of(table),
            });
        }
        Ok(prepared)
    }
}

impl Prepared {
    /// A command's arguments may be its code, as for `node`.
    fn is_same_program(&self) -> bool {
        let (table, program) = (&self.plan.table, Some(&self.program));
        match self.installation {
            Some(_) => table.package.as_ref() == program,
            None => table.command.as_ref() == program && table.args == self.plan.args,
        }
    }

    pub fn apply(&self, admin: &Admin, has_consent: bool) -> Result<Mounted> {
        ensure!(
            self.takeover.is_none() || has_consent,
            "nothing was changed"
        );
        let data = self.home.data_folder(&self.plan.name);
        let had_data = data.exists();
        let mounted = self.check_and_save(admin);
        let is_in_use = || {
            let config = self.home.read_config();
            config.map_or(true, |config| config.plugins.contains_key(&self.plan.name))
        };
        if mounted.is_err() && !had_data && !is_in_use() {
            fs::remove_dir_all(data).ok();
        }
        mounted
    }

    fn check_and_save(&self, admin: &Admin) -> Result<Mounted> {
        let (plan, home, name) = (&self.plan, &self.home, &self.plan.name);
        let skipped = self
            .installation
            .iter()
            .flat_map(|it| &it.record.skipped_scripts);
        let skipped_scripts = Vec::from_iter(skipped.cloned());
        let trial = self.edit()?.config().clone();
        let inspected = match self.inspect(admin, trial) {
            // It may only lack a path that it was given, and a grant needs its table.
            Err(error) if !plan.suggested.iter().any(|it| it.path().is_some()) => {
                let mut text = format!("{name} does not answer, so it was not added");
                if !skipped_scripts.is_empty() {
                    text += &format!(
                        "\nhint: the install scripts of {} did not run; `add --allow-scripts` runs them in the sandbox",
                        skipped_scripts.join(", ")
                    );
                }
                if plan.grants.is_empty() {
                    text += "\nhint: if it needs a variable, a path or a host in order to start, give it with --env, --read or --net";
                }
                return Err(error.context(text));
            }
            inspected => inspected,
        };

        let mut edit = self.edit()?;
        let mut has_changed_tools = false;
        if let Ok(inspected) = &inspected {
            plan.filter
                .hide(&mut edit, name, &plan.table, &inspected.description)?;
            has_changed_tools =
                self.is_same_program() && inspected.pinned.is_some() && inspected.needs_approval();
        }
        let secrets =
            table::use_secrets(home, &mut edit, name, &plan.grants, &plan.secret_variables)?;
        // The pin and the secrets go first, so that a running toolcrib never sees the table alone.
        secrets.store(home, || {
            match &inspected {
                Ok(inspected) if !has_changed_tools => inspected.pin(home)?,
                Ok(inspected) => inspected.remember(home)?,
                Err(_) if !self.is_same_program() => home.forget_server(name)?,
                _ => {}
            }
            edit.save()
        })?;
        if let Some(earlier) = &plan.table.package {
            packages::delete_if_unused(home, earlier)?;
        }
        Ok(Mounted {
            description: inspected.map(|inspected| inspected.description),
            has_changed_tools,
            skipped_scripts,
        })
    }

    /// The config with the server's table, in which each value is still plain text.
    fn edit(&self) -> Result<ConfigEdit<'_>> {
        let (plan, name) = (&self.plan, &self.plan.name);
        let mut edit = self.home.edit_config()?;
        let is_current = edit.table(name) == plan.table;
        ensure!(
            is_current,
            "{name}'s settings were changed meanwhile; try again"
        );
        let program = Some(Value::from(&self.program));
        let (package, command) = match self.installation {
            Some(_) => (program, None),
            None => (None, program),
        };
        let args = (!plan.args.is_empty()).then(|| Array::from_iter(&plan.args).into());
        let mut keys = vec![("package", package), ("command", command), ("args", args)];
        keys.extend(plan.timeout.map(table::timeout_key));
        edit.set_keys(name, keys)?;
        for grant in &plan.grants {
            edit.grant(name, grant)?;
        }
        Ok(edit)
    }

    fn inspect(&self, admin: &Admin, mut config: Config) -> Result<Inspected> {
        let name = &self.plan.name;
        let table = config.plugins.entry(name.clone()).or_default();
        table.enabled = None;
        // Many servers exit if a folder that they are given is missing, so an empty one stands in
        // for each that is not granted.
        let empty = tempfile::tempdir()?;
        for folder in &self.plan.folders {
            table.read.push(PathGrant {
                path: empty.path().to_string_lossy().parse().map_err(Error::msg)?,
                guest: Some(paths::own_guest_path(&home::expand(&folder.path)?)),
            });
        }
        block_on(client::inspect(
            &self.home,
            &admin.environment,
            &config,
            name,
        ))
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if self.installation.take().is_some_and(|it| it.is_new) {
            packages::delete_if_unused(&self.home, &self.program).ok();
        }
    }
}
