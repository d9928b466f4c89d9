//! The working files, as git sees them, with a remark wherever that cannot be known.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::path::Path;
use std::time::Duration;

use gix_object::bstr::{BString, ByteSlice};
use toolcrib_sdk::{Result, bail};

use super::convert::{Conversion, is_lfs_pointer};
use super::index::{Index, modified};
use super::{Side, Source, Version, quoted, uncommitted};
use crate::page::Page;
use crate::refs;
use crate::repository::Repository;
use crate::store::Item;
use crate::store::index::Entry;

#[derive(Default)]
pub struct Remarks {
    pub lines: Vec<String>,
    /// Paths that may have changed, but must be left out of the diff.
    pub not_compared: BTreeSet<BString>,
}

impl Remarks {
    pub fn marked(&self) -> impl Iterator<Item = String> {
        (self.lines.iter()).map(|line| format!("* {}\n", line.replace('\n', " ")))
    }

    pub fn write(&self, page: &mut Page) {
        self.marked().for_each(|line| page.push(&line));
    }

    fn skip(&mut self, path: &BString, reason: String) {
        self.not_compared.insert(path.clone());
        self.lines.push(format!("Not compared: {reason}"));
    }
}

pub fn versions(
    repository: &Repository,
    index: &Index,
    remarks: &mut Remarks,
) -> Result<Vec<Version>> {
    let version = |entry: &Entry| {
        let version = version(repository, index.written, entry, remarks);
        version
            .map_err(|error| error.context(&entry.path))
            .transpose()
    };
    index.ours().filter_map(version).collect()
}

/// A file saved in the same instant as the index may have changed with no new time.
pub fn is_untouched(entry: &Entry, found: &Metadata, index_written: Duration) -> bool {
    (modified(found), found.len() as u32) == (entry.modified, entry.size)
        && entry.modified < index_written
}

/// None if the file is gone, or is not compared.
pub fn version(
    repository: &Repository,
    index_written: Duration,
    entry: &Entry,
    remarks: &mut Remarks,
) -> Result<Option<Version>> {
    let mut version = Version::stored(entry.path.clone(), entry.item);
    let is_on = |key| repository.config.is_on(key);
    // In a sparse checkout, git compares a skipped file if it is there after all.
    let finds_skipped = || {
        is_on("core.sparsecheckout") == Some(true)
            && is_on("sparse.expectfilesoutsideofpatterns") != Some(true)
    };
    if entry.is_assumed_unchanged || (entry.is_skipped && !finds_skipped()) {
        return Ok(Some(version));
    }
    let name = || quoted("", &entry.path);
    let Ok(path) = entry.path.to_str() else {
        remarks.skip(&entry.path, format!("the name {} is not UTF-8", name()));
        return Ok(None);
    };
    let file = repository.work_tree()?.join(path);
    let Some(found) = repository.working_file(path)? else {
        return Ok(entry.is_skipped.then_some(version));
    };
    if found.is_dir() {
        if entry.item.kind() != Item::SUBMODULE {
            return Ok(None);
        }
        return Ok(submodule(&file, version, remarks)
            .map_err(|error| {
                remarks.skip(&entry.path, format!("the submodule {}: {error}", name()))
            })
            .ok());
    }
    if is_untouched(entry, &found, index_written) {
        return Ok(Some(version));
    }
    if found.is_symlink() && !is_link_text_shown(&file, &found) {
        let reason = format!("the sandbox hides the target of the symlink {}", name());
        remarks.skip(&entry.path, reason);
        return Ok(None);
    }
    // WASI has no executable bit, so a file keeps the mode that the index has.
    version.item.mode = match (found.is_symlink(), entry.item.kind()) {
        (true, _) => Item::SYMLINK,
        (false, Item::SYMLINK) if is_on("core.symlinks") == Some(false) => Item::SYMLINK,
        (false, Item::FILE) => entry.item.mode,
        (false, _) => Item::FILE | 0o644,
    };
    match convert(repository, entry, path, found.len(), &mut version, remarks) {
        Ok(()) => Ok(Some(version)),
        Err(error) => {
            remarks.skip(&entry.path, format!("{}: {error}", name()));
            Ok(None)
        }
    }
}

/// Gives `version` the id of the working file, and the way to read it.
fn convert(
    repository: &Repository,
    entry: &Entry,
    path: &str,
    size: u64,
    version: &mut Version,
    remarks: &mut Remarks,
) -> Result<()> {
    let is_link = version.item.kind() == Item::SYMLINK;
    let mut hash_as = |conversion: Conversion| -> Result<_> {
        version.source = Source::Working(conversion);
        let (id, size) = conversion.hash(repository, path)?;
        version.item.id = id;
        Ok((id, size))
    };
    if is_link {
        return hash_as(Conversion::None).map(drop);
    }
    let staged = entry.item.id;
    let staged_data = || repository.store.unless_too_large(staged).ok().flatten();
    let text = |auto_crlf| Conversion::Text { auto_crlf, staged };
    let filter = (repository.attributes.borrow_mut()).get(repository, path.as_bytes(), "filter")?;
    let filter = filter.as_ref().as_bstr();
    if filter.is_some_and(|name| name == "lfs")
        && staged_data().is_some_and(|it| is_lfs_pointer(&it.data))
    {
        return hash_as(Conversion::Lfs).map(drop);
    }

    let auto_crlf = repository.config.auto_crlf();
    let (id, stored_size) = hash_as(text(auto_crlf.unwrap_or(true)))?;
    if let Some(filter) = filter.filter(|_| id != staged) {
        bail!("it may have changed, and its filter {filter:?} cannot be run");
    }
    // The setting may be in the user's own config, which is not granted. It shows if the working
    // file had more bytes than were stored when it was staged, by at most one for each line.
    let was_converted = || {
        staged_data().is_some_and(|stored| {
            let lines = stored.data.find_iter("\n").count();
            (stored.data.len() + 1..=stored.data.len() + lines).contains(&(entry.size as usize))
        })
    };
    if auto_crlf.is_none()
        && stored_size != size
        && !was_converted()
        && text(false).hash(repository, path)?.0 != id
    {
        remarks.lines.push(format!(
            "CRLF in {} is read as LF. Git does so only with core.autocrlf, which this \
             repository does not set, and your global config cannot be seen",
            quoted("", &entry.path)
        ));
    }
    Ok(())
}

/// The commit that is checked out in it, and whether its tracked files differ from that.
fn submodule(folder: &Path, mut version: Version, remarks: &mut Remarks) -> Result<Version> {
    if !folder.join(".git").exists() {
        return Ok(version);
    }
    let inner = Repository::open(folder.to_str())?;
    let head = refs::head(&inner)?;
    version.item.id = head.unwrap_or(version.item.id);
    let (index, mut own) = (Index::read(&inner)?, Remarks::default());
    for (old, new) in [
        (Side::of_commit(&inner, head)?, Side::Index),
        (Side::Index, Side::WorkingFiles),
    ] {
        if !uncommitted(&inner, &index, old, new, "", &mut own)?.is_empty() {
            version.source = Source::DirtySubmodule;
            return Ok(version);
        }
    }
    let name = quoted("", &version.path);
    (remarks.lines).extend(own.lines.iter().map(|line| format!("In {name}: {line}")));
    Ok(version)
}

/// Of an absolute symlink, the host gives only where it ends, and only if that is in a grant.
/// A symlink's size is the length of its own text.
fn is_link_text_shown(link: &Path, found: &Metadata) -> bool {
    fs::read_link(link)
        .is_ok_and(|target| !target.has_root() || target.as_os_str().len() as u64 == found.len())
}
