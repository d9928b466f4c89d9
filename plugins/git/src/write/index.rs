//! The index, while it is being changed.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use gix_object::bstr::{BStr, BString, ByteSlice};
use gix_validate::path::component;
use toolcrib_sdk::{Error, Result, bail};

use super::files::{Lock, changed_meanwhile};
use crate::diff::{Index, is_untouched, quoted};
use crate::repository::{Repository, read_optional};
use crate::store::Item;
use crate::store::index::{Entry, encode, has_right_checksum};

pub struct Staging {
    pub entries: BTreeMap<BString, Entry>,
    pub written: Duration,
    /// The file as it was read.
    bytes: Option<Vec<u8>>,
    inserted: HashSet<BString>,
}

impl Staging {
    pub fn read(repository: &Repository) -> Result<Self> {
        if let Some(operation) = repository.unfinished() {
            bail!("a {operation} is in progress; finish or abort it with git");
        }
        if repository.config.is_on("core.sparsecheckout") == Some(true) {
            bail!("a sparse checkout is not supported for writing");
        }
        let (index, bytes) = Index::with_bytes(repository)?;
        if let Some(path) = index.unmerged.keys().next() {
            bail!("{} has a conflict; resolve it with git", quoted("", path));
        }
        if (bytes.as_ref()).is_some_and(|bytes| !has_right_checksum(bytes, repository.store.hash)) {
            bail!("cannot read the index: it is damaged");
        }
        Ok(Self {
            entries: (index
                .entries
                .into_iter()
                .map(|entry| (entry.path.clone(), entry)))
            .collect(),
            written: index.written,
            bytes,
            inserted: HashSet::new(),
        })
    }

    /// The entries at or under `path`.
    pub fn within(&self, path: &[u8]) -> impl Iterator<Item = &Entry> + use<'_> {
        let slash: &[u8] = if path.is_empty() { b"" } else { b"/" };
        let folder = BString::from([path, slash].concat());
        let under = self.entries.range(folder.clone()..).map(|(_, entry)| entry);
        let under = under.take_while(move |entry| entry.path.starts_with(&folder));
        self.entries.get(BStr::new(path)).into_iter().chain(under)
    }

    /// Gives the other entries that it displaced: a path cannot be both a file and a folder.
    pub fn insert(&mut self, entry: Entry) -> Result<Vec<BString>> {
        check_path(&entry.path, entry.item)?;
        let above = entry
            .path
            .find_iter("/")
            .map(|at| BString::from(&entry.path[..at]));
        let below = self.within(&entry.path).map(|it| it.path.clone());
        let mut displaced: Vec<_> = above.chain(below).collect();
        displaced.retain(|path| self.entries.remove(path).is_some() && *path != entry.path);
        self.inserted.insert(entry.path.clone());
        self.entries.insert(entry.path.clone(), entry);
        Ok(displaced)
    }

    /// Takes the lock, with the new index in it. Fails if the file is no longer as it was read.
    pub fn lock(&mut self, repository: &Repository) -> Result<Lock> {
        // Git distrusts an entry from the second in which the index was written. A newer index
        // would hide a change made in that second, so such an entry loses its time.
        for entry in self.entries.values_mut() {
            if entry.modified.as_secs() >= self.written.as_secs()
                && !self.inserted.contains(&entry.path)
            {
                let found = entry
                    .path
                    .to_str()
                    .ok()
                    .and_then(|path| repository.working_file(path).ok()?);
                if !found.is_some_and(|found| is_untouched(entry, &found, self.written)) {
                    entry.modified = Duration::ZERO;
                }
            }
        }
        let is_compact =
            (self.bytes.as_ref()).is_some_and(|bytes| bytes.starts_with(b"DIRC\0\0\0\x04"));
        let entries: Vec<_> = self.entries.values().collect();
        self.lock_with(
            repository,
            &encode(&entries, is_compact, repository.store.hash)?,
        )
    }

    /// Keeps others from changing the index, until the lock is dropped.
    pub fn hold(&self, repository: &Repository) -> Result<Lock> {
        self.lock_with(repository, b"")
    }

    fn lock_with(&self, repository: &Repository, contents: &[u8]) -> Result<Lock> {
        let file = repository.git_dir.join("index");
        let lock = Lock::take(file.clone(), contents)?;
        match read_optional(&file)? == self.bytes && repository.unfinished().is_none() {
            true => Ok(lock),
            false => Err(changed_meanwhile("the index")),
        }
    }
}

/// Refuses what git does, such as any spelling of `.git`.
pub fn check_path(path: &[u8], item: Item) -> Result<()> {
    let options = component::Options {
        protect_windows: false,
        ..Default::default()
    };
    let mode = (item.kind() == Item::SYMLINK).then_some(component::Mode::Symlink);
    for name in path.split_str("/") {
        gix_validate::path::component(name.into(), mode, options).map_err(|error| {
            Error::from(error).context(format!("git does not allow the path {}", quoted("", path)))
        })?;
    }
    Ok(())
}
