//! Finds the working files that are neither in the index nor ignored.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs::{self, FileType};
use std::path::Path;

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use toolcrib_sdk::{Error, Result};

use crate::repository::{Repository, parents, read_optional};
use crate::store::Item;
use crate::store::index::Entry;

pub const GLOBAL_RULES_UNSEEN: &str =
    "Your global ignore file is not granted, so git may ignore some of the new files";

pub struct Untracked<'a> {
    repository: &'a Repository,
    top: &'a Path,
    case: Case,
    /// The kind of each path in the index, and of the folders above it.
    tracked: HashMap<String, u32>,
    /// Each folder's `.gitignore`, by the folder's path with its last slash.
    rules: HashMap<String, Search>,
    /// The user's rules and `info/exclude`, which those override.
    base: Search,
    pub has_global_rules: bool,
}

impl<'a> Untracked<'a> {
    pub fn new<'e>(
        repository: &'a Repository,
        entries: impl Iterator<Item = &'e Entry>,
    ) -> Result<Self> {
        let (top, config) = (repository.work_tree()?, &repository.config);
        let global = config.user_file(top, "core.excludesfile", "ignore")?;
        let local = read_optional(&repository.common_dir.join("info/exclude"))?;
        let mut this = Self {
            repository,
            top,
            case: match config.is_on("core.ignorecase") {
                Some(true) => Case::Fold,
                _ => Case::Sensitive,
            },
            tracked: HashMap::new(),
            rules: HashMap::new(),
            base: Search::default(),
            has_global_rules: global.is_some(),
        };
        for text in [global, local].into_iter().flatten() {
            (this.base).add_patterns_buffer(&text, "exclude", None, Default::default())?;
        }
        let mut folders = HashSet::new();
        for entry in entries {
            // The host lists a name that is not UTF-8 in the same way.
            let path = this.key(&String::from_utf8_lossy(&entry.path));
            folders.extend(parents(&path).map(str::to_owned));
            this.tracked.insert(path, entry.item.kind());
        }
        (this.tracked).extend(folders.into_iter().map(|path| (path, Item::FOLDER)));
        Ok(this)
    }

    fn key(&self, path: &str) -> String {
        match self.case {
            Case::Fold => path.to_ascii_lowercase(),
            Case::Sensitive => path.to_owned(),
        }
    }

    /// Those at or under `path`, sorted. Another repository is one name that ends in a slash, and
    /// so is a folder with nothing tracked in it, unless `lists_all`.
    pub fn find(&mut self, path: &str, lists_all: bool) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for folder in parents(path) {
            if !self.repository.is_folder(folder)
                || self.is_left_out(folder, true)?
                || self.is_other_repository(folder)
            {
                return Ok(found);
            }
        }
        if path.is_empty() {
            self.enter("", lists_all, false, &mut found)?;
        } else if let Some(file) = self.repository.working_file(path)? {
            self.visit(path, file.file_type(), lists_all, false, &mut found)?;
        }
        found.sort();
        Ok(found)
    }

    fn visit(
        &mut self,
        path: &str,
        kind: FileType,
        lists_all: bool,
        stops_at_one: bool,
        found: &mut Vec<String>,
    ) -> Result<()> {
        let tracked = self.tracked.get(&self.key(path)).copied();
        if !kind.is_dir() {
            let is_new = tracked.is_none_or(|kind| kind == Item::FOLDER);
            if is_new && (kind.is_file() || kind.is_symlink()) && !self.is_left_out(path, false)? {
                found.push(path.into());
            }
        } else if self.is_left_out(path, true)? {
        } else if self.is_other_repository(path) {
            found.push(format!("{path}/"));
        } else if lists_all || tracked == Some(Item::FOLDER) {
            self.enter(path, lists_all, stops_at_one, found)?;
        } else {
            let mut inside = Vec::new();
            self.enter(path, true, true, &mut inside)?;
            found.extend(inside.first().map(|_| format!("{path}/")));
        }
        Ok(())
    }

    fn enter(
        &mut self,
        folder: &str,
        lists_all: bool,
        stops_at_one: bool,
        found: &mut Vec<String>,
    ) -> Result<()> {
        // Read whole, so that a deep tree does not hold a folder open at each level.
        let list = || -> std::io::Result<Vec<_>> {
            let entries = fs::read_dir(self.top.join(folder))?;
            let entries = entries.map(|it| it.and_then(|it| Ok((it.file_name(), it.file_type()?))));
            entries.collect()
        };
        let entries = list().map_err(|error| Error::from(error).context(folder))?;
        let composes = self.repository.config.is_on("core.precomposeunicode") == Some(true);
        for (name, kind) in entries {
            let mut name: Cow<'_, str> = name.to_string_lossy();
            if composes {
                name = gix_utils::str::precompose(name);
            }
            let slash = if folder.is_empty() { "" } else { "/" };
            let path = format!("{folder}{slash}{name}");
            self.visit(&path, kind, lists_all, stops_at_one, found)?;
            if stops_at_one && !found.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn is_other_repository(&self, folder: &str) -> bool {
        let dot_git = self.top.join(folder).join(".git");
        self.tracked.get(&self.key(folder)) != Some(&Item::FOLDER)
            && (dot_git.is_file() || dot_git.join("HEAD").is_file())
    }

    /// Whether it is ignored, a submodule or git's own folder. The folders above it are not asked.
    fn is_left_out(&mut self, path: &str, is_folder: bool) -> Result<bool> {
        let key = self.key(path);
        if key.rsplit('/').next() == Some(".git")
            || self.tracked.get(&key) == Some(&Item::SUBMODULE)
        {
            return Ok(true);
        }
        let case = self.case;
        let ignores = |rules: &Search| {
            let rule = rules.pattern_matching_relative_path(path.into(), Some(is_folder), case);
            rule.map(|rule| !rule.pattern.is_negative())
        };
        for folder in (path.rmatch_indices('/').map(|(at, _)| &path[..=at])).chain([""]) {
            if !self.rules.contains_key(folder) {
                let (name, mut rules) = (format!("{folder}.gitignore"), Search::default());
                if (self.repository.working_file(&name)?).is_some_and(|file| file.is_file()) {
                    let (text, top) = (fs::read(self.top.join(&name))?, Some(Path::new("")));
                    rules.add_patterns_buffer(&text, name, top, Default::default())?;
                }
                self.rules.insert(folder.into(), rules);
            }
            if let Some(is_ignored) = ignores(&self.rules[folder]) {
                return Ok(is_ignored);
            }
        }
        Ok(ignores(&self.base) == Some(true))
    }
}
