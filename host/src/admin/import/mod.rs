//! Moves a client's servers behind toolcrib.
//!
//! Each server is mounted by its own plan. Only then does it leave the client's file, so
//! a run that is cut short loses nothing, and the next one finds the server mounted.

mod propose;
mod remote;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Admin;
use super::clients::{Client, Inputs, SERVER_NAME, ServerEntry};
use super::mount::MountPlan;
use super::remote::RemotePlan;
use crate::home::{self, Home, disk};

/// For one of a client's files.
pub struct ImportPlan {
    pub client: Client,
    pub file: PathBuf,
    /// The project that the file is for. What moves is served in all projects.
    pub project: Option<PathBuf>,
    /// By the client's names. An error says why that server stays.
    pub servers: Vec<(String, Result<ServerPlan>)>,
    entries: Vec<(String, Value)>,
}

pub enum ServerPlan {
    Program(Box<MountPlan>),
    Remote(Box<RemotePlan>),
}

impl Admin {
    /// The client's files for all projects, or else `file`.
    pub fn files_to_import(&self, client: Client, file: Option<&Path>) -> Result<Vec<PathBuf>> {
        let mut files = match file {
            Some(file) => vec![home::absolute(file)?],
            None => client.config_files()?,
        };
        let first = files[0].clone();
        files.retain(|file| file.exists());
        ensure!(
            !files.is_empty(),
            "{} does not exist\nhint: name the file with {client}'s servers with --file",
            first.display()
        );
        Ok(files)
    }

    pub fn plan_import(
        &self,
        client: Client,
        file: &Path,
        inputs: Inputs<'_>,
    ) -> Result<ImportPlan> {
        // A broken config is one error, and not a reason for each server to stay.
        self.home.read_config()?;
        let unusable = disk::cannot("import from", file);
        let listed = client.servers(file, inputs).with_context(unusable)?;
        self.is_connected(client, file).with_context(unusable)?;
        let (mut servers, mut entries) = (Vec::new(), Vec::new());
        for server in listed {
            if server.program.is_ok() {
                entries.push((server.name.clone(), server.entry));
            }
            let plan = (server.program).and_then(|mut entry| {
                Ok(match entry.remote.take() {
                    Some(it) => {
                        ServerPlan::Remote(remote::plan(self, &server.name, it, entry)?.into())
                    }
                    None => ServerPlan::Program(propose::plan(self, &server.name, entry)?.into()),
                })
            });
            servers.push((server.name, plan));
        }
        Ok(ImportPlan {
            client,
            file: file.into(),
            project: client.project_of(file),
            servers,
            entries,
        })
    }

    /// Whether `file` has toolcrib's entry. One that would not serve what moves is an error.
    fn is_connected(&self, client: Client, file: &Path) -> Result<bool> {
        let Some(entry) = client.entry_in(file)? else {
            return Ok(false);
        };
        let places = |home: &Home| [&home.root, &home.config].map(|it| disk::resolve(it).target);
        let served = entry.home().filter(|_| entry.is_local());
        ensure!(
            served.is_some_and(|served| places(&served) == places(&self.home)),
            "its `{SERVER_NAME}` entry is for another server, home or config\n\
             hint: import with that entry's TOOLCRIB_HOME and --config, or delete the entry"
        );
        Ok(true)
    }
}

impl ImportPlan {
    /// Takes the servers `moved` out of the file, and adds toolcrib. Returns where the backup is.
    pub fn apply(&self, admin: &Admin, moved: &[String]) -> Result<PathBuf> {
        let (client, file) = (self.client, &self.file);
        let replace = || {
            // VS Code reads two files, and would start a toolcrib for each.
            let mut read_together = client.config_files()?;
            if !read_together.contains(file) {
                read_together.clear();
            }
            let is_connected = admin.is_connected(client, file)?
                || (read_together.iter()).any(|it| admin.is_connected(client, it).unwrap_or(false));
            let ours = (!is_connected).then(|| ServerEntry::local(&admin.home, None));
            let entries = self.entries.iter().filter(|(name, _)| moved.contains(name));
            let entries = Vec::from_iter(entries.map(|(name, entry)| (name.as_str(), entry)));
            client.replace_servers(&admin.home, file, &entries, ours.transpose()?.as_ref())
        };
        replace().with_context(|| {
            format!(
                "the servers are mounted, but {} still lists them",
                file.display()
            )
        })
    }
}
