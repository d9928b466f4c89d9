//! Follows one file through its renames.

use std::collections::HashMap;

use gix_hash::ObjectId;
use gix_object::bstr::BString;
use toolcrib_sdk::Result;

use crate::diff::{self, Change, Version};
use crate::history::Commit;
use crate::repository::Repository;
use crate::store::Item;

/// The file's name in each commit that waits, since each line of history has its own.
#[derive(Default)]
pub struct Follow(HashMap<ObjectId, BString>);

impl Follow {
    /// What the commit did to the file, and the parents to go on to. `path` is its name at a tip.
    pub fn step(
        &mut self,
        repository: &Repository,
        commit: &Commit,
        path: &str,
    ) -> Result<(Option<Change>, Vec<ObjectId>)> {
        let path = self.0.remove(&commit.id).unwrap_or_else(|| path.into());
        let file_in = |tree| -> Result<_> {
            let item = repository.store.lookup(tree, &path)?;
            let file = item.filter(|item| item.kind() != Item::FOLDER);
            Ok(file.map(|item| Version::stored(path.clone(), item)))
        };
        let (new, mut sources) = (file_in(commit.tree)?, Vec::new());
        for &id in &commit.parents {
            let tree = Commit::read(repository, id)?.tree;
            sources.push((id, tree, file_in(tree)?));
        }
        let item = |version: &Option<Version>| version.as_ref().map(|it| it.item);
        let is_unchanged = sources.iter().any(|(_, _, old)| item(old) == item(&new));
        if new.is_some() && is_unchanged {
            // A branch that lacks the file gave nothing to a merge that took it whole.
            sources.retain(|(_, _, old)| old.is_some());
        }
        for (id, tree, old) in &mut sources {
            if new.is_some() && old.is_none() {
                let changes = diff::between_trees(repository, *tree, commit.tree, b"")?;
                *old = diff::renamed_from(repository, changes, &path)?;
            }
            match old {
                Some(old) => drop(self.0.insert(*id, old.path.clone())),
                None => drop(self.0.entry(*id).or_insert_with(|| path.clone())),
            }
        }
        let parents = sources.iter().map(|(id, ..)| *id).collect();
        let old = sources.pop().and_then(|(_, _, old)| old);
        let is_shown =
            commit.parents.len() < 2 && !is_unchanged && (old.is_some() || new.is_some());
        Ok((
            is_shown.then_some(Change {
                old,
                new,
                similarity: None,
            }),
            parents,
        ))
    }
}
