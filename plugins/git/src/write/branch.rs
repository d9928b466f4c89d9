//! Makes a branch, and switches to one.

use std::fs;

use toolcrib_sdk::{Error, Result, bail};

use super::checkout::Checkout;
use super::hooks_not_run;
use super::index::Staging;
use super::refs::{self, Head};
use crate::diff::short;
use crate::history::Commit;
use crate::repository::{Repository, parents, read_text};

/// The refs tool gives full names, so those are taken too.
fn names(branch: &str) -> (&str, String) {
    let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
    (branch, format!("refs/heads/{branch}"))
}

pub fn create(repository: &Repository, branch: &str, start: &str) -> Result<String> {
    let (branch, name) = names(branch);
    if refs::value(repository, &name)?.is_some() {
        bail!("the branch {branch} already exists");
    }
    let id = crate::refs::commit(repository, start)?;
    let all = crate::refs::all(repository)?;
    let holds = |outer: &str, inner: &str| parents(inner).any(|folder| folder == outer);
    if let Some(other) = all.keys().find(|it| holds(it, &name) || holds(&name, it)) {
        bail!("{name} cannot exist beside {other}");
    }
    let lock = refs::lock_branch(repository, &name, None, id)?;
    refs::log(
        repository,
        &name,
        None,
        id,
        &format!("branch: Created from {start}"),
    )?;
    lock.commit()?;

    let mut text = format!("Created {branch} at {}.\n", short(id));
    let remote = format!(
        "refs/remotes/{}",
        start
            .trim_start_matches("refs/")
            .trim_start_matches("remotes/")
    );
    if all.contains_key(&remote) || all.contains_key(&format!("{remote}/HEAD")) {
        text += "* It has no upstream, since a plugin cannot write the config\n";
    }
    Ok(text)
}

pub fn switch(repository: &Repository, branch: &str) -> Result<String> {
    let (branch, name) = names(branch);
    let Some(id) = refs::value(repository, &name)? else {
        return Err(Error::not_found(format!(
            "there is no local branch {branch:?}; create_branch makes one from a commit, tag or remote branch"
        )));
    };
    let (head, mut index) = (Head::read(repository)?, Staging::read(repository)?);
    if head.branch.as_ref() == Some(&name) {
        return Ok(format!("Already on {branch}.\n"));
    }
    check_not_in_use(repository, &name)?;
    let tree = |id| Commit::read(repository, id).map(|commit| commit.tree);
    let old = head.id.map_or(Ok(id.kind().empty_tree()), tree)?;
    if head.id.is_some() && !repository.git_dir.join("index").exists() {
        bail!("nothing is checked out yet, as after `git clone --no-checkout`; switch with git");
    }
    let checkout = Checkout::prepare(repository, &mut index, old, tree(id)?)?;

    let index_lock = index.lock(repository)?;
    let head_lock = head.lock(repository, &format!("ref: {name}\n"))?;
    let _branch = refs::lock_branch(repository, &name, Some(id), id)?;
    let reason = format!("checkout: moving from {} to {branch}", head.name());
    checkout.apply(repository, || {
        refs::log(repository, "HEAD", head.id, id, &reason)?;
        index_lock.commit()
    })?;
    head_lock.commit()?;
    let hooks = hooks_not_run(repository, &["post-checkout"]);
    Ok(format!(
        "Switched from {} to {branch}.\n{hooks}",
        head.name()
    ))
}

/// A commit in one worktree would leave another on the same branch looking as if it undid it.
fn check_not_in_use(repository: &Repository, name: &str) -> Result<()> {
    let mut folders = Vec::new();
    if repository.config.is_on("core.bare") != Some(true) {
        folders.push(repository.common_dir.clone());
    }
    for entry in fs::read_dir(repository.common_dir.join("worktrees"))
        .into_iter()
        .flatten()
    {
        folders.push(entry?.path());
    }
    for folder in folders
        .iter()
        .filter(|folder| **folder != repository.git_dir)
    {
        for file in ["HEAD", "rebase-merge/head-name", "rebase-apply/head-name"] {
            if read_text(&folder.join(file))?
                .trim_start_matches("ref:")
                .trim()
                == name
            {
                bail!("{name} is checked out in another worktree");
            }
        }
    }
    Ok(())
}
