//! A plugin's grants as real paths, with what must stay as it is inside the writable ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Launch;
use crate::home::disk::{self, Resolved};
use crate::policy::protected::Name;
use crate::policy::{Mount, paths};
use crate::providers::protected;

/// Each is a mount on Linux, and bubblewrap takes at most 9,000 arguments.
const MOST_RULES: usize = 2_000;

pub struct Grant {
    pub mount: Mount,
    pub real: Resolved,
}

impl Grant {
    /// Whether `as` gives it another path than the host's.
    pub fn is_moved(&self) -> bool {
        self.mount.guest != paths::own_guest_path(&self.mount.host)
    }
}

pub struct Granted {
    /// Those that exist.
    pub grants: Vec<Grant>,
    /// Whether each real path is writable. The innermost decides, and none can be moved.
    pub rules: BTreeMap<PathBuf, bool>,
}

impl Granted {
    pub fn of(launch: &Launch) -> Result<Self> {
        let mut granted = Self {
            grants: Vec::new(),
            rules: BTreeMap::new(),
        };
        for mount in &launch.grants.mounts {
            if let Some(grant) = look_up(mount, launch)? {
                let rule = granted.rules.entry(grant.real.target.clone());
                *rule.or_default() |= mount.writable;
                granted.grants.push(grant);
            }
        }
        for Grant { mount, real } in &granted.grants {
            if let Some(link) = real.links.iter().find(|link| granted.is_writable(link)) {
                bail!(
                    "{} cannot be granted: the server could point the symlink {} anywhere\n\
                     hint: grant the path that it leads to",
                    mount.host.display(),
                    link.display()
                );
            }
        }
        let tops = granted.rules.clone();
        // With a folder on the way to a grant moved, that grant would mean other files next time.
        for folder in tops.keys().flat_map(|top| top.ancestors().skip(1)) {
            if granted.is_writable(folder) {
                granted.rules.insert(folder.into(), true);
            }
        }
        for (top, _) in tops
            .iter()
            .filter(|(top, writable)| **writable && top.is_dir())
        {
            granted.protect_below(top, &tops)?;
        }
        Ok(granted)
    }

    pub fn is_writable(&self, real: &Path) -> bool {
        let innermost = real.ancestors().find_map(|path| self.rules.get(path));
        innermost.is_some_and(|writable| *writable)
    }

    /// Finds the files that make git or an MCP client run commands, unless a grant names them.
    fn protect_below(&mut self, top: &Path, tops: &BTreeMap<PathBuf, bool>) -> Result<()> {
        let mut found = Vec::new();
        let mut leads: Vec<_> = protected::moved_configs().collect();
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            // Through `.`, since a folder that can be listed but not entered also hides its files.
            let listing = folder.join(".").read_dir();
            let Ok(entries) = listing.and_then(Iterator::collect::<Result<Vec<_>, _>>) else {
                ensure!(folder != top, "cannot look into {}", top.display());
                // Its owner could open it up again, once the search has passed it by.
                found.push(folder);
                continue;
            };
            let has_head = entries.iter().any(|it| it.file_name() == "HEAD");
            let is_git = Name::of(&folder).is(".git")
                || (has_head && protected::is_git_folder(&folder, None));
            if is_git {
                self.rules.entry(folder.clone()).or_insert(true);
            }
            let mut has_protected = false;
            for entry in entries {
                let name = Name::new(&entry.file_name());
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                let is_listed = name.is_listed_in(&folder);
                has_protected |= is_listed || name.is(".git");
                if is_git && name.is_git_data() {
                    continue;
                }
                let path = entry.path();
                if is_listed || (is_git && !name.holds_git_folders()) {
                    found.push(path);
                } else if !is_folder {
                    found.extend(name.is(".git").then_some(path));
                } else if !name.is("node_modules") && !tops.contains_key(&path) {
                    // Installed packages are most of a project's files, and are code already.
                    folders.push(path);
                }
            }
            if has_protected {
                leads.extend(protected::leads_from(&folder));
            }
            ensure!(
                self.rules.len() + found.len() <= MOST_RULES,
                "{} holds more than {MOST_RULES} files of git and MCP clients, each of which must \
                 be protected\nhint: grant write access to a smaller folder",
                top.display()
            );
        }
        found.append(&mut leads);
        for real in found.iter().map(|path| disk::resolve(path).target) {
            let is_named = tops.contains_key(&real);
            if real.starts_with(top) && !is_named && real.exists() && self.is_writable(&real) {
                // The folders that were only to be kept in place must not open it up again.
                let from = self.rules.range_mut::<PathBuf, _>(&real..);
                for (path, writable) in from.take_while(|(path, _)| path.starts_with(&real)) {
                    let mut between = path.ancestors().take_while(|it| *it != real);
                    *writable &= between.any(|it| tops.contains_key(it));
                }
                self.rules.insert(real, false);
            }
        }
        Ok(())
    }
}

/// What a grant may never reach is checked again, since a symlink may have changed.
fn look_up(mount: &Mount, launch: &Launch) -> Result<Option<Grant>> {
    let is_per_caller = paths::is_per_caller(mount);
    let mount = paths::for_caller(mount, &launch.caller.folder_name());
    let real = disk::resolve(&mount.host);
    let (name, is_file) = (mount.host.display(), real.target.is_file());
    if let Some(reason) = (launch.grants).forbids(&real.target, mount.writable, !is_file) {
        bail!("{name} cannot be granted: {reason}");
    }
    // To pass over a read grant would leave it to the write grant around it.
    let exists = real.target.try_exists();
    if !exists.with_context(|| format!("cannot look at {name}"))? && is_per_caller {
        disk::make_private_folder(&real.target).with_context(|| format!("cannot make {name}"))?;
    }
    Ok((is_file || real.target.is_dir()).then_some(Grant { mount, real }))
}
