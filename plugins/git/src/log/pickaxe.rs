//! Tells whether a commit changed how often a text occurs in a file, as `git log -S` does.

use std::collections::HashMap;

use gix_hash::ObjectId;
use gix_object::bstr::Finder;
use toolcrib_sdk::Result;

use crate::diff::{self, Change};
use crate::repository::Repository;

pub struct Pickaxe<'a> {
    finder: Finder<'a>,
    /// One commit's old version is the new one of an earlier commit. None if it is too large.
    counts: HashMap<ObjectId, Option<usize>>,
    pub has_skipped: bool,
}

impl<'a> Pickaxe<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            finder: Finder::new(text),
            counts: HashMap::new(),
            has_skipped: false,
        }
    }

    pub fn matches(&mut self, repository: &Repository, mut changes: Vec<Change>) -> Result<bool> {
        if !self.any_differs(repository, &changes)? {
            return Ok(false);
        }
        // Text that only moved with its file was neither added nor removed.
        diff::find_renames(repository, &mut changes)?;
        self.any_differs(repository, &changes)
    }

    fn any_differs(&mut self, repository: &Repository, changes: &[Change]) -> Result<bool> {
        for change in changes {
            let mut counts = [Some(0); 2];
            for (count, version) in counts.iter_mut().zip([&change.old, &change.new]) {
                let Some(version) = version else { continue };
                *count = match self.counts.get(&version.item.id) {
                    Some(known) => *known,
                    None => version.contents(repository)?.map(|it| self.count(&it.data)),
                };
                self.counts.insert(version.item.id, *count);
            }
            if counts.contains(&None) {
                self.has_skipped = true;
            } else if counts[0] != counts[1] {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn count(&self, mut data: &[u8]) -> usize {
        let mut count = 0;
        while let Some(at) = self.finder.find(data) {
            (data, count) = (&data[at + self.finder.needle().len()..], count + 1);
        }
        count
    }
}
