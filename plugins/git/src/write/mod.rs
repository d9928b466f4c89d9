//! Changes a repository as git would, or refuses.
//!
//! A call that is stopped cannot remove its lock files. So each tool does its slow work first,
//! and then takes the locks, checks that nothing moved meanwhile, and renames files into place.

pub mod branch;
mod checkout;
pub mod commit;
mod files;
mod identity;
mod index;
mod objects;
mod refs;
pub mod stage;

use toolcrib_sdk::{Result, bail};

use crate::repository::{Repository, grant_of};

/// They change nothing that is written here.
const KNOWN_EXTENSIONS: [&str; 7] = [
    "noop",
    "objectformat",
    "partialclone",
    "preciousobjects",
    "refstorage",
    "relativeworktrees",
    "worktreeconfig",
];

const AUTO_CRLF_HINT: &str =
    "hint: run `git config core.autocrlf false` (or true) in the repository";

pub fn open(path: Option<&str>) -> Result<Repository> {
    let repository = Repository::open(path)?;
    let (config, common_dir) = (&repository.config, &repository.common_dir);
    let main = common_dir.parent().filter(|_| common_dir.ends_with(".git"));
    let shared = (common_dir.as_path(), main.unwrap_or(common_dir));
    let top = repository.work_tree.as_deref().map(|top| (top, top));
    for (folder, to_grant) in top.into_iter().chain([shared]) {
        if !grant_of(folder).is_some_and(|grant| grant.writable) {
            let (folder, to_grant) = (folder.display(), to_grant.display());
            bail!(
                "{folder} is granted only for reading\nhint: toolcrib grant git --write {to_grant}"
            );
        }
    }
    if let Some(unread) = &config.unread {
        bail!("git's settings are not all known: they include {unread}");
    }
    let is_unknown = |name: &&str| !KNOWN_EXTENSIONS.contains(name);
    if let Some(name) = (config
        .keys()
        .filter_map(|key| key.strip_prefix("extensions.")))
    .find(is_unknown)
    {
        bail!("this repository uses extensions.{name}, which is not supported for writing");
    }
    if config.is_on("core.sharedrepository") == Some(true)
        && !config.is("core.sharedrepository", "umask")
    {
        bail!("core.sharedRepository is set, and a plugin cannot set the permissions of files");
    }
    Ok(repository)
}

/// A remark, if git would have run one of these hooks.
fn hooks_not_run(repository: &Repository, names: &[&str]) -> String {
    if repository.config.get("core.hookspath").is_some() {
        return "* The hooks in core.hooksPath were not run\n".into();
    }
    let exists = |name: &&str| repository.common_dir.join("hooks").join(name).exists();
    match names.iter().copied().filter(exists).collect::<Vec<_>>()[..] {
        [] => String::new(),
        ref found => format!("* Hooks were not run: {}\n", found.join(", ")),
    }
}

/// A list that a result can hold. A change cannot be called again for its next page.
fn listed(lines: &[String]) -> String {
    const MOST: usize = 50;
    let mut text: String = lines
        .iter()
        .take(MOST)
        .map(|line| format!("{line}\n"))
        .collect();
    if lines.len() > MOST {
        text += &format!("and {} more\n", lines.len() - MOST);
    }
    text
}
