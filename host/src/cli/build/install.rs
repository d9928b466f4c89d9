//! Puts a build into the plugins folder, and remembers which versions came from which project.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Project;
use crate::catalog;
use crate::cli::term;
use crate::home::install::plugin_file;
use crate::home::{Home, PluginFile, disk};
use crate::model::Description;

/// A pin is at the newest build, unless the operator went back to an earlier one.
const REMEMBERED_BUILDS: usize = 64;
const MOST_TOOLS_SHOWN: usize = 8;

/// Kept in the home: were it in the project, a cloned one could claim another plugin's grants.
#[derive(Default, Serialize, Deserialize)]
struct History {
    project: String,
    /// Newest first.
    digests: Vec<String>,
}

/// Returns the line that says how the plugin stands now.
pub fn install(
    home: &Home,
    project: &Project,
    bytes: &[u8],
    contents: &Description,
) -> Result<String> {
    let name = &project.name;
    let builds = home.private_folder("builds")?;
    let digests = remember(&builds, project, &contents.digest)
        .with_context(|| format!("cannot write to {}", builds.display()))?;
    keep_stranger(&home.plugins, &builds, name, &digests)?;
    let built = home.install_built(name, bytes, &digests)?;

    let file = PluginFile {
        name,
        path: &built.path,
        digest: &built.digest,
    };
    let settings = home
        .settings(&home.read_config()?, file)
        .with_context(|| format!("{name} is installed, but not served"))?;
    if !settings.enabled {
        return Ok(format!("{name} is installed, but the config disables it"));
    }
    if let Some(reason) = &settings.withheld {
        let grant = home.hints().command(&["grant", name]);
        term::warning(format_args!(
            "{name} runs without grants: {reason}\nhint: {grant}"
        ));
    }
    let mut tools = Vec::new();
    for tool in &contents.tools {
        match catalog::tool_name(contents, &settings, &tool.name) {
            Ok(listed) => tools.push(listed),
            Err(reason) => term::warning(format_args!("a tool is left out: {reason}")),
        }
    }
    Ok(match tools.len() {
        1..=MOST_TOOLS_SHOWN => format!("{name} is live: {}", tools.join(", ")),
        count => format!("{name} is live, with {count} tools"),
    })
}

/// Adds `digest` to what this project has built under its name, and returns them all.
fn remember(builds: &Path, project: &Project, digest: &str) -> Result<Vec<String>> {
    let file = builds.join(format!("{}.json", project.name));
    let folder = project.folder.to_string_lossy();
    // With no usable history nothing is pinned again, which is the safe side.
    let mut history = fs::read(&file)
        .ok()
        .and_then(|bytes| serde_json::from_slice::<History>(&bytes).ok())
        .filter(|history| history.project == folder)
        .unwrap_or_default();
    history.project = folder.into_owned();
    history.digests.retain(|known| known != digest);
    history.digests.insert(0, digest.to_owned());
    history.digests.truncate(REMEMBERED_BUILDS);
    disk::replace(&file, &serde_json::to_vec(&history)?)?;
    Ok(history.digests)
}

/// A file of the same name that came from elsewhere may be the only copy.
fn keep_stranger(plugins: &Path, builds: &Path, name: &str, own: &[String]) -> Result<()> {
    let Some(file) = plugin_file(plugins, name)? else {
        return Ok(());
    };
    let old = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let digest = disk::digest(&old);
    if !own.contains(&digest) {
        let copy = builds.join(format!("{name}-{digest:.12}.wasm"));
        disk::replace(&copy, &old).with_context(|| format!("cannot write {}", copy.display()))?;
        term::warning(format_args!(
            "this replaces a {name} that was not built from this folder; that one is kept as {}",
            copy.display()
        ));
    }
    Ok(())
}
