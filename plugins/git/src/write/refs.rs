//! Locks HEAD and branches, and writes their reflogs.

use std::fs::{self, File};
use std::io::Write;

use gix_hash::ObjectId;
use toolcrib_sdk::{Error, Result, bail};

use super::files::{Lock, at, changed_meanwhile, create_parents};
use super::identity;
use crate::refs;
use crate::repository::{Repository, read_optional};

#[derive(PartialEq)]
pub struct Head {
    /// The full name. None when HEAD is detached.
    pub branch: Option<String>,
    /// None before the first commit.
    pub id: Option<ObjectId>,
}

impl Head {
    pub fn read(repository: &Repository) -> Result<Self> {
        let branch = refs::current(repository)?;
        let id = match &branch {
            Some(name) => value(repository, name)?,
            None => Some(refs::commit(repository, "HEAD")?),
        };
        Ok(Self { branch, id })
    }

    /// Fails if HEAD is no longer as it was read.
    pub fn lock(&self, repository: &Repository, contents: &str) -> Result<Lock> {
        let lock = Lock::take(repository.git_dir.join("HEAD"), contents.as_bytes())?;
        match Self::read(repository)? == *self {
            true => Ok(lock),
            false => Err(changed_meanwhile("HEAD")),
        }
    }

    /// The branch's short name, or the commit's id.
    pub fn name(&self) -> String {
        match &self.branch {
            Some(name) => name.strip_prefix("refs/heads/").unwrap_or(name).into(),
            None => self.id.map(|id| id.to_string()).unwrap_or_default(),
        }
    }
}

/// None if there is no such branch. A damaged one must not pass for that, and be overwritten.
pub fn value(repository: &Repository, name: &str) -> Result<Option<ObjectId>> {
    let short = name.strip_prefix("refs/heads/").unwrap_or(name);
    let cause = match gix_validate::reference::branch_name(name.into()) {
        Err(error) => Some(format!(": {error}")),
        Ok(_) => (short == name || short == "@" || short.starts_with('-')).then(String::new),
    };
    if let Some(cause) = cause {
        return Err(Error::invalid_arguments(format!(
            "{short:?} is not a valid branch name{cause}"
        )));
    }
    match read_optional(&repository.common_dir.join(name))? {
        None => refs::find(repository, name),
        Some(text) => match ObjectId::from_hex(text.trim_ascii()) {
            Ok(id) => Ok(Some(id)),
            Err(_) => bail!("the branch {short} is damaged, or is a symbolic ref"),
        },
    }
}

/// Fails if the branch is no longer at `old`.
pub fn lock_branch(
    repository: &Repository,
    name: &str,
    old: Option<ObjectId>,
    new: ObjectId,
) -> Result<Lock> {
    let file = repository.common_dir.join(name);
    let lock = Lock::take(file.clone(), format!("{new}\n").as_bytes())?;
    if value(repository, name)? != old {
        return Err(changed_meanwhile(name));
    }
    // Deleted branches can leave an empty folder of this name.
    for folder in [file, repository.common_dir.join("logs").join(name)] {
        if folder.is_dir() {
            fs::remove_dir(&folder).map_err(at(&folder))?;
        }
    }
    Ok(lock)
}

/// Adds to the reflog of a ref that is locked.
pub fn log(
    repository: &Repository,
    name: &str,
    old: Option<ObjectId>,
    new: ObjectId,
    message: &str,
) -> Result<()> {
    let folder = if name == "HEAD" {
        &repository.git_dir
    } else {
        &repository.common_dir
    };
    let path = folder.join("logs").join(name);
    let starts_logs = repository.config.is_on("core.logallrefupdates");
    if !starts_logs.unwrap_or(repository.work_tree.is_some()) && !path.exists() {
        return Ok(());
    }
    // Like git, only a commit insists on an identity.
    let who = identity::of(repository, "committer").unwrap_or_else(|_| "unknown <unknown>".into());
    let (old, now) = (old.unwrap_or(new.kind().null()), identity::now());
    let words: Vec<_> = message.split_ascii_whitespace().collect();
    let line = format!("{old} {new} {who} {now}\t{}\n", words.join(" "));
    create_parents(&path)?;
    let file = File::options().append(true).create(true).open(&path);
    (file.and_then(|mut file| file.write_all(line.as_bytes()))).map_err(at(&path))
}
