//! Deleting a file or a tree. What can be refused is refused before anything is deleted.

use std::fs;
use std::io::{self, ErrorKind};

use toolcrib_sdk::{Result, bail};

use crate::disk::{entries, identity};
use crate::paths::{Grants, at, below, join, parent, reason};
use crate::tally::{Sample, Tally};

pub fn path(grants: &Grants, path: &str, recursive: bool) -> Result<String> {
    check_holds_no_grant(grants, path)?;
    check_no_symlink_leads_to(grants, path)?;
    let found = fs::symlink_metadata(path).map_err(at(path))?;
    if !found.is_dir() {
        fs::remove_file(path).map_err(at(path))?;
        return Ok(if found.is_symlink() {
            format!("Deleted the symlink {path}, and not its target.")
        } else {
            format!("Deleted {path}.")
        });
    }
    match fs::remove_dir(path) {
        Ok(()) => return Ok(format!("Deleted the empty directory {path}.")),
        Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => return Err(at(path)(error)),
        Err(_) if !recursive => bail!("{path} is not empty; set `recursive` to delete all of it"),
        Err(_) => {}
    }
    // A rename to the same name changes nothing, but the host refuses it if the folder holds a
    // grant under any name, or a protected file. Without this check, deleting a repository would
    // take its history and then stop at its config.
    if let Err(error) = fs::rename(path, path) {
        bail!(
            "Nothing was deleted: {path} cannot be removed as a whole ({}).",
            reason(path, &error)
        );
    }
    let mut deletion = Deletion::default();
    match deletion.folder(path) {
        Ok(()) => Ok(format!("Deleted {path}: {}.", deletion.tally)),
        Err(failure) if deletion.deleted.is_empty() => bail!("Nothing was deleted. {failure}"),
        Err(failure) => bail!(
            "Stopped at {failure}\nDeleted {} before that, in order of name. \
             The rest is untouched. These are gone, with their contents:\n{}",
            deletion.tally,
            deletion.deleted.into_iter().collect::<Sample>(),
        ),
    }
}

fn check_holds_no_grant(grants: &Grants, path: &str) -> Result<()> {
    // A grant has other names through a symlink, through `as`, or in another letter case.
    let own = identity(path, false).ok();
    let mut granted = grants.0.iter().map(|grant| &grant.path);
    let is_it =
        |grant: &String| grant == path || (own.is_some() && own == identity(grant, true).ok());
    if granted.clone().any(is_it) {
        bail!("Nothing was deleted: {path} is itself granted.");
    }
    if let Some(grant) = granted.find(|grant| below(path, grant).is_some()) {
        bail!("Nothing was deleted: {path} holds {grant}, which is granted.");
    }
    Ok(())
}

/// A grant's own path may be a symlink, since the operator chose it.
fn check_no_symlink_leads_to(grants: &Grants, path: &str) -> Result<()> {
    let mut folder = parent(path);
    while folder != "/" && !grants.0.iter().any(|grant| grant.path == folder) {
        if fs::symlink_metadata(folder).is_ok_and(|found| found.is_symlink()) {
            bail!("Nothing was deleted: {folder} is a symlink. Give the real path.");
        }
        folder = parent(folder);
    }
    Ok(())
}

#[derive(Default)]
struct Deletion {
    tally: Tally,
    /// A folder stands for all that was in it.
    deleted: Vec<String>,
}

impl Deletion {
    /// Stops at the first failure, and returns its path and cause.
    fn folder(&mut self, folder: &str) -> Result<(), String> {
        let failure = |path: &str, error: io::Error| format!("{path}: {}.", reason(path, &error));
        let earlier = self.deleted.len();
        for entry in entries(folder).map_err(|error| failure(folder, error))? {
            let path = join(folder, &entry.name);
            // The listing may be stale, and a folder in it may be a symlink by now.
            match fs::remove_file(&path) {
                Ok(()) => {
                    self.tally.files += 1;
                    self.deleted.push(path);
                }
                Err(error) if error.kind() == ErrorKind::IsADirectory => self.folder(&path)?,
                Err(error) => return Err(failure(&path, error)),
            }
        }
        fs::remove_dir(folder).map_err(|error| failure(folder, error))?;
        self.tally.folders += 1;
        self.deleted.truncate(earlier);
        self.deleted.push(folder.into());
        Ok(())
    }
}
