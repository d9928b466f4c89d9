//! Keeps a write grant away from the files that make git or an MCP client run commands.
//!
//! There is one rule: a protected path can be changed only under a grant that lies at or in it.

use std::path::{Path, PathBuf};

use super::Result;
use super::changes::Change;
use super::root::real_path;
use super::tree::Tree;
use crate::home::disk;
use crate::policy::Denial;
use crate::policy::protected::{GIT_MARKS, Name};
use crate::providers::protected::{is_git_folder, leads_from, moved_configs};

impl Tree {
    /// The guest's `path` is the host's `named`, and without symlinks `real`, in the grant at `top`.
    pub fn check_not_protected(
        &mut self,
        path: &str,
        top: &Path,
        named: &Path,
        real: &Path,
        change: Change,
    ) -> Result<()> {
        let redirects = self.redirects.on_the_way(top, real);
        let redirected = redirects
            .clone()
            .find(|to| real.starts_with(to) && !top.starts_with(to));
        let by_link = || {
            let part = (named != real).then(|| protected_part(top, named, change))??;
            real_path(&part).ok().filter(|part| !top.starts_with(part))
        };
        let part = (protected_part(top, real, change))
            .or_else(by_link)
            .or_else(|| redirected.cloned());

        // No grant would help with these, since a grant's own folder cannot be moved or removed.
        let moves_folder =
            change == Change::PlaceFolder || (change == Change::Remove && real.is_dir());
        let holds_redirect = || redirects.clone().any(|to| to.starts_with(real));
        if moves_folder && (part.as_deref() == Some(real) || holds_redirect()) {
            return Err(self.call.forbid(format!(
                "move, replace or remove {path}, which can make git or an MCP client run commands"
            )));
        }
        match part {
            None => Ok(()),
            Some(part) => Err(self.call.deny(Denial::Protected {
                path: path.into(),
                name: part.to_string_lossy().into_owned(),
            })),
        }
    }
}

/// The innermost protected path that is or holds `path`, leaving out `top` and what is above it.
fn protected_part(top: &Path, path: &Path, change: Change) -> Option<PathBuf> {
    let mut found = None;
    // In `.git/modules` and its kin, but not yet in one of the repositories there.
    let mut is_between_repositories = false;
    let mut parts: Vec<_> = path
        .ancestors()
        .take_while(|it| !top.starts_with(it))
        .collect();
    while let Some(part) = parts.pop() {
        let (folder, name, is_last) = (part.parent()?, Name::of(part), parts.is_empty());
        let by_git = if Name::of(folder).is(".git") || is_git_folder(folder, None) {
            is_between_repositories = name.holds_git_folders();
            let removes_mark = is_last && change == Change::Remove && name.is_any(&GIT_MARKS);
            removes_mark || !(name.is_git_data() || is_between_repositories)
        } else {
            // A config that was written beforehand would come to count.
            name.is_any(&GIT_MARKS) && is_git_folder(folder, Some(&name))
        };
        let by_itself = is_last && (name.is(".git") || is_between_repositories);
        if by_git || by_itself || name.is_listed_in(folder) {
            found = Some(part);
        }
    }
    found.map(Path::to_owned)
}

/// Whether this entry keeps the folders above it from being moved.
pub fn stays_in_place(entry: &Path) -> bool {
    let (name, folder) = (Name::of(entry), entry.parent().unwrap_or(entry));
    name.is(".git") || name.is_listed_in(folder) || (name.is("HEAD") && is_git_folder(folder, None))
}

/// Where protected names lead: by a symlink, a setting of git or a variable.
///
/// It holds the answer for each folder on the way to the last path that the call changed.
#[derive(Default)]
pub struct Redirects(Vec<(PathBuf, Vec<PathBuf>)>);

impl Redirects {
    /// For when a path may come to lead somewhere else.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The real paths that are led to from the folders between `top` and `path`.
    fn on_the_way(&mut self, top: &Path, path: &Path) -> impl Iterator<Item = &PathBuf> + Clone {
        let above = path.ancestors().skip(1);
        let mut folders: Vec<_> = above.take_while(|it| it.starts_with(top)).collect();
        folders.reverse();
        let known = std::iter::zip(&self.0, &folders).take_while(|((was, _), is)| was == *is);
        self.0.truncate(known.count());
        for &folder in &folders[self.0.len()..] {
            let mut leads = leads_from(folder);
            if folder == top {
                leads.extend(moved_configs());
            }
            let real = leads.iter().map(|lead| disk::resolve(lead).target);
            self.0.push((folder.into(), real.collect()));
        }
        self.0.iter().flat_map(|(_, leads)| leads)
    }
}
