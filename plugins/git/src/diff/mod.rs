//! Finds what differs between trees, the index and the working files.

mod attributes;
mod convert;
mod index;
mod patch;
mod renames;
mod working;

use std::collections::BTreeMap;
use std::rc::Rc;

use gix_hash::ObjectId;
use gix_object::Kind;
use gix_object::bstr::{BStr, BString};
use toolcrib_sdk::{Result, bail};

pub use self::attributes::Attributes;
pub use self::convert::{Conversion, to_working};
pub use self::index::{Index, modified};
pub use self::patch::{looks_like_text, quoted, short};
pub use self::renames::{find as find_renames, renamed_from};
pub use self::working::{Remarks, is_untouched, version as working_version};
use crate::history::{self, Commit};
use crate::page::Page;
use crate::refs;
use crate::repository::Repository;
use crate::store::{Item, Object};

pub struct Options {
    /// Empty for everything.
    pub path: String,
    pub stat: bool,
    pub context: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Tree(ObjectId),
    Index,
    WorkingFiles,
}

impl Side {
    /// With no commit, the empty tree.
    pub fn of_commit(repository: &Repository, id: Option<ObjectId>) -> Result<Self> {
        Ok(Self::Tree(match id {
            Some(id) => Commit::read(repository, id)?.tree,
            None => repository.store.hash.empty_tree(),
        }))
    }

    /// What `git diff` would compare, given the same.
    pub fn pair(
        repository: &Repository,
        from: Option<&str>,
        to: Option<&str>,
        staged: bool,
    ) -> Result<(Self, Self)> {
        let commit = |name| refs::commit(repository, name);
        let tree = |id| Self::of_commit(repository, Some(id));
        let uncommitted = if staged {
            Self::Index
        } else {
            Self::WorkingFiles
        };
        let Some(from) = from else {
            let old = match staged {
                true => Self::of_commit(repository, refs::head(repository)?)?,
                false => Self::Index,
            };
            return Ok((old, uncommitted));
        };
        let (old, new) = match (from.split_once(".."), to) {
            (None, None) => return Ok((tree(commit(from)?)?, uncommitted)),
            (None, Some(to)) => (commit(from)?, commit(to)?),
            (Some((old, new)), None) if !staged => match new.strip_prefix('.') {
                Some(new) => {
                    let new = commit(new)?;
                    (history::merge_base(repository, commit(old)?, new)?, new)
                }
                None => (commit(old)?, commit(new)?),
            },
            _ => bail!("a range in `from` goes with neither `to` nor `staged`"),
        };
        Ok((tree(old)?, tree(new)?))
    }
}

/// One side of a change.
#[derive(Clone)]
pub struct Version {
    pub path: BString,
    pub item: Item,
    pub source: Source,
}

/// Where a version's contents come from.
#[derive(Clone, Copy)]
pub enum Source {
    Store,
    Working(Conversion),
    /// A submodule with changes that are not committed.
    DirtySubmodule,
}

impl Version {
    pub fn stored(path: BString, item: Item) -> Self {
        Self {
            path,
            item,
            source: Source::Store,
        }
    }

    fn is_dirty(&self) -> bool {
        matches!(self.source, Source::DirtySubmodule)
    }

    /// None if it is too large to read.
    pub fn contents(&self, repository: &Repository) -> Result<Option<Rc<Object>>> {
        let data = match (self.source, self.item.kind()) {
            (_, Item::SUBMODULE) => {
                let mark = if self.is_dirty() { "-dirty" } else { "" };
                Some(format!("Subproject commit {}{mark}\n", self.item.id).into())
            }
            (Source::Working(conversion), _) => {
                conversion.read(repository, &self.path.to_string())?
            }
            _ => return repository.store.unless_too_large(self.item.id),
        };
        let kind = Kind::Blob;
        Ok(data.map(|data| Rc::new(Object { kind, data })))
    }
}

#[derive(Default)]
pub struct Change {
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// Of a rename, in percent.
    pub similarity: Option<usize>,
}

impl Change {
    pub fn path(&self) -> &BStr {
        let version = self.new.as_ref().or(self.old.as_ref());
        version.map_or("".into(), |version| version.path.as_ref())
    }
}

pub fn write(
    repository: &Repository,
    old: Side,
    new: Side,
    options: &Options,
    page: &mut Page,
) -> Result<()> {
    let mut remarks = Remarks::default();
    let mut changes = match (old, new) {
        (Side::Tree(old), Side::Tree(new)) => {
            between_trees(repository, old, new, options.path.as_bytes())?
        }
        _ => {
            let mut index = Index::read(repository)?;
            index.narrow(&options.path);
            for path in index.unmerged.keys() {
                remarks
                    .lines
                    .push(format!("Unmerged path {}", quoted("", path)));
            }
            uncommitted(repository, &index, old, new, &options.path, &mut remarks)?
        }
    };
    remarks.write(page);
    renames::find(repository, &mut changes)?;
    changes.sort_by(|one, other| one.path().cmp(other.path()));
    for change in &changes {
        if page.is_full() {
            break;
        }
        patch::write(repository, change, options, page)?;
    }
    Ok(())
}

/// Reads only the folders that differ.
pub fn between_trees(
    repository: &Repository,
    old: ObjectId,
    new: ObjectId,
    path: &[u8],
) -> Result<Vec<Change>> {
    let store = &repository.store;
    let mut pending = vec![(
        BString::from(path),
        [store.lookup(old, path)?, store.lookup(new, path)?],
    )];
    let mut changes = Vec::new();
    let is_folder = |item: &Item| item.kind() == Item::FOLDER;
    while let Some((path, sides)) = pending.pop() {
        let files = sides.map(|side| side.filter(|item| !is_folder(item)));
        if files[0] != files[1] {
            let [old, new] = files.map(|file| file.map(|it| Version::stored(path.clone(), it)));
            changes.push(Change {
                old,
                new,
                similarity: None,
            });
        }
        let mut children = BTreeMap::<BString, [Option<Item>; 2]>::new();
        for (side, folder) in sides.into_iter().enumerate() {
            if let Some(folder) = folder.filter(is_folder) {
                for (name, item) in store.entries(folder.id)? {
                    children.entry(name).or_default()[side] = Some(item);
                }
            }
        }
        for (name, sides) in children.into_iter().filter(|(_, [old, new])| old != new) {
            let slash: &[u8] = if path.is_empty() { b"" } else { b"/" };
            pending.push(([&path, slash, &name].concat().into(), sides));
        }
    }
    Ok(changes)
}

/// `index` must be narrowed to `path`.
pub fn uncommitted(
    repository: &Repository,
    index: &Index,
    old: Side,
    new: Side,
    path: &str,
    remarks: &mut Remarks,
) -> Result<Vec<Change>> {
    let mut versions = |side| match side {
        Side::Tree(tree) => {
            let empty = repository.store.hash.empty_tree();
            let added = between_trees(repository, empty, tree, path.as_bytes())?.into_iter();
            Ok(added.filter_map(|change| change.new).collect())
        }
        Side::Index => Ok(index.staged()),
        Side::WorkingFiles => working::versions(repository, index, remarks),
    };
    let mut changes = BTreeMap::<BString, Change>::new();
    for version in versions(old)? {
        let change = changes.entry(version.path.clone()).or_default();
        change.old = Some(version);
    }
    for version in versions(new)? {
        let change = changes.entry(version.path.clone()).or_default();
        change.new = Some(version);
    }
    changes.retain(|path, _| !remarks.not_compared.contains(path));
    let item = |version: &Option<Version>| version.as_ref().map(|it| (it.item, it.is_dirty()));
    let differs = |change: &Change| item(&change.old) != item(&change.new);
    Ok(changes.into_values().filter(differs).collect())
}
