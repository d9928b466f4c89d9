//! What `.gitattributes` files say of a path.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use gix_filter::attributes::glob::pattern::Case;
use gix_filter::attributes::glob::search::pattern::List;
use gix_filter::attributes::search::{self, MetadataCollection, Outcome};
use gix_filter::attributes::{Search, State};
use gix_object::bstr::ByteSlice;
use toolcrib_sdk::Result;

use crate::history::Commit;
use crate::refs;
use crate::repository::{Repository, read_optional};
use crate::store::Item;

/// Each folder's file is read once, when a path in it first needs it.
#[derive(Default)]
pub struct Attributes {
    names: MetadataCollection,
    /// `info/attributes`, which overrides the rest.
    local: Option<Search>,
    /// The user's own file, which the rest override.
    global: Search,
    /// By the folder's path, with its last slash.
    folders: HashMap<Vec<u8>, Search>,
    /// Where a file that is not checked out is looked for.
    head_tree: Option<gix_hash::ObjectId>,
    /// By path, the files to read in place of the working ones. None for one that is to go.
    replaced: HashMap<Vec<u8>, Option<Item>>,
    ignores_case: bool,
}

/// From the innermost to the top.
fn folders(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (path.rfind_iter("/").map(|at| &path[..=at])).chain([&[][..]])
}

impl Attributes {
    pub fn with_files(replaced: HashMap<Vec<u8>, Option<Item>>) -> Self {
        Self {
            replaced,
            ..Self::default()
        }
    }

    pub fn get(&mut self, repository: &Repository, path: &[u8], name: &str) -> Result<State> {
        self.load(repository, path)?;
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&self.names, [name]);
        self.fill(path, &mut outcome);
        let found = outcome.iter_selected().next();
        Ok(found.map_or(State::Unspecified, |it| it.assignment.state.to_owned()))
    }

    /// For a path that `get` has been asked about.
    pub fn fill(&self, path: &[u8], outcome: &mut Outcome) {
        outcome.initialize(&self.names);
        let case = match self.ignores_case {
            true => Case::Fold,
            false => Case::Sensitive,
        };
        let in_folders = folders(path).filter_map(|folder| self.folders.get(folder));
        for search in self.local.iter().chain(in_folders).chain([&self.global]) {
            if !outcome.is_done() {
                search.pattern_matching_relative_path(path.into(), case, Some(false), outcome);
            }
        }
    }

    fn load(&mut self, repository: &Repository, path: &[u8]) -> Result<()> {
        let is_first = self.local.is_none();
        if is_first {
            // This defines the macro `binary`.
            Search::new_globals(None::<&Path>, &mut Vec::new(), &mut self.names)?;
            self.ignores_case = repository.config.is_on("core.ignorecase") == Some(true);
            let top = repository.work_tree.as_ref().unwrap_or(&repository.git_dir);
            let global = (repository.config).user_file(top, "core.attributesfile", "attributes")?;
            self.global = self.parse(&global.unwrap_or_default(), "attributes")?;
            if let Some(head) = refs::head(repository)? {
                self.head_tree = Some(Commit::read(repository, head)?.tree);
            }
        }
        for folder in folders(path) {
            if !self.folders.contains_key(folder) {
                let name = format!("{}.gitattributes", folder.as_bstr());
                let search = self.parse(&self.read(repository, &name)?, &name)?;
                self.folders.insert(folder.into(), search);
            }
        }
        if is_first {
            let text = read_optional(&repository.common_dir.join("info/attributes"))?;
            self.local = Some(self.parse(&text.unwrap_or_default(), "attributes")?);
        }
        Ok(())
    }

    fn read(&self, repository: &Repository, name: &str) -> Result<Vec<u8>> {
        let Some(work_tree) = &repository.work_tree else {
            return Ok(Vec::new());
        };
        if let Some(item) = self.replaced.get(name.as_bytes()) {
            return Ok(match item.filter(|item| item.kind() == Item::FILE) {
                Some(item) => repository.store.object(item.id)?.data.clone(),
                None => Vec::new(),
            });
        }
        let file = work_tree.join(name);
        if fs::symlink_metadata(&file).is_ok_and(|found| found.is_file()) {
            return Ok(fs::read(file)?);
        }
        if let Some(tree) = self.head_tree
            && let Some(item) = repository.store.lookup(tree, name)?
            && item.kind() == Item::FILE
        {
            return Ok(repository.store.object(item.id)?.data.clone());
        }
        Ok(Vec::new())
    }

    fn parse(&mut self, text: &[u8], name: &str) -> Result<Search> {
        let list = List::from_bytes(text, name.into(), Some(Path::new("")), search::Attributes)?;
        let mut search = Search::default();
        // Only a file at the top may define macros.
        search.add_pattern_list(list, &mut self.names, !name.contains('/'));
        Ok(search)
    }
}
