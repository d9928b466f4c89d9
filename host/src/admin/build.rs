//! Installs a project's build. Grants pass to it only from earlier builds of the same project.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Action, Admin, Description, Finding, Load, files};
use crate::catalog;
use crate::home::disk;

/// A pin is at the newest build, unless the operator went back to an earlier one.
const REMEMBERED_BUILDS: usize = 64;

/// Kept in the home: were it in the project, a cloned one could claim another plugin's grants.
#[derive(Default, Serialize, Deserialize)]
struct History {
    project: String,
    /// Newest first.
    digests: Vec<String>,
}

pub struct BuildPlan {
    pub description: Arc<Description>,
    pub bytes: Vec<u8>,
    name: String,
}

impl Admin {
    /// Compiles `file`, so that a server finds it in the cache and a faulty build replaces nothing.
    pub fn plan_build(&self, name: &str, file: &Path) -> Result<BuildPlan> {
        let loaded = self.load_file(&self.home.read_config()?, file, Load::Compile);
        Ok(BuildPlan {
            description: loaded.with_context(|| format!("{name} was built, but does not load"))?,
            bytes: fs::read(file)?,
            name: name.into(),
        })
    }
}

impl BuildPlan {
    /// Returns the listed names of its tools, or None if the config disables it.
    pub fn apply(
        self,
        admin: &Admin,
        project: &Path,
        warn: impl Fn(Finding),
    ) -> Result<Option<Vec<String>>> {
        let (home, name, digest) = (&admin.home, &*self.name, &*disk::digest(&self.bytes));
        let builds = home.private_folder("builds")?;
        let own = remember(&builds.join(format!("{name}.json")), project, digest)
            .with_context(disk::cannot("write to", &builds))?;

        let (path, draft) = files::draft_plugin(&home.plugins, name, &self.bytes)?;
        let mut edit = home.edit_config()?;
        let table = edit.table(name);
        if let Some(old) = disk::found(fs::read(&path)).with_context(disk::cannot("read", &path))?
            && let other = disk::digest(&old)
            && !own.contains(&other)
        {
            // It came from elsewhere, and may be the only copy.
            let copy = builds.join(format!("{name}-{other:.12}.wasm"));
            disk::replace(&copy, &old).with_context(disk::cannot("write", &copy))?;
            warn(Finding::warning(format!(
                "this replaces a {name} that was not built from this folder; that one is kept as {}",
                copy.display()
            )));
            if admin.is_unpinned(&table) && admin.has_grants_or_data(name, &table) {
                edit.set_pin(name, Some(&other))?;
            }
        }
        if table.sha256.is_some_and(|pin| own.contains(&pin.0)) {
            edit.set_pin(name, Some(digest))?;
        }
        edit.save_with(Some(draft))?;

        let settings = admin.settings(name);
        let settings = settings.with_context(|| format!("{name} is installed, but not served"))?;
        if !settings.enabled {
            return Ok(None);
        }
        if let Some(reason) = &settings.withheld {
            let text = format!("{name} runs without grants: {reason}");
            warn(Finding::warning(text).with_hint(Action::Pin(name.into())));
        }
        let mut tools = Vec::new();
        for tool in &self.description.tools {
            match catalog::tool_name(&self.description, &settings, &tool.name) {
                Ok(listed) => tools.push(listed),
                Err(reason) => warn(Finding::warning(format!("a tool is left out: {reason}"))),
            }
        }
        Ok(Some(tools))
    }
}

/// Adds `digest` to what this project has built under its name, and returns them all.
fn remember(file: &Path, project: &Path, digest: &str) -> Result<Vec<String>> {
    let folder = project.to_string_lossy();
    // With no usable history nothing is pinned again, which is the safe side.
    let mut history = fs::read(file)
        .ok()
        .and_then(|bytes| serde_json::from_slice::<History>(&bytes).ok())
        .filter(|history| history.project == folder)
        .unwrap_or_default();
    history.project = folder.into_owned();
    history.digests.retain(|known| known != digest);
    history.digests.insert(0, digest.to_owned());
    history.digests.truncate(REMEMBERED_BUILDS);
    disk::replace(file, &serde_json::to_vec(&history)?)?;
    Ok(history.digests)
}
