//! Going through a tree in order of name, with no look at a file beyond its folder's entry.
//! Symlinks are entries like any other, and are not followed.

use std::fs;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolcrib_sdk::Result;

use crate::disk::{Entry, entries};
use crate::glob::Excluded;
use crate::paths::{at, below, join};

const IGNORED_NAMED: usize = 5;

/// An entry that the walk has reached.
pub struct Visit<'a> {
    pub path: &'a str,
    /// From the walk's root.
    pub relative: &'a str,
    pub entry: &'a Entry,
    /// 1 directly in the root.
    pub depth: usize,
}

pub enum Next {
    /// Into this entry, if it is a folder.
    Enter,
    Skip,
    Stop,
}

pub struct Walk<'a> {
    root: &'a str,
    excluded: &'a Excluded,
    /// The rules of the folders on the way here, outermost first. None leaves nothing out.
    rules: Option<Vec<Rules>>,
    /// How many entries git's rules left out, and the first few.
    pub ignored: usize,
    first_ignored: Vec<String>,
    /// Whether the caller would miss an entry. Only those count as left out.
    wanted: &'a dyn Fn(&Visit) -> bool,
    /// Paths that could not be read, with the reason.
    pub failures: Vec<String>,
}

struct Rules {
    patterns: Gitignore,
    /// The rules of folders above a repository do not reach into it.
    starts_repository: bool,
}

impl<'a> Walk<'a> {
    pub fn new(root: &'a str, excluded: &'a Excluded) -> Self {
        Self {
            root,
            excluded,
            rules: None,
            ignored: 0,
            first_ignored: Vec::new(),
            wanted: &|_| true,
            failures: Vec::new(),
        }
    }

    /// Leaves out what git would. Rules count from `top` down, as nothing above it can be read.
    pub fn ignoring(mut self, top: &str) -> Self {
        let (mut rules, mut folder) = (Vec::new(), top.to_owned());
        for name in below(top, self.root)
            .unwrap_or_default()
            .split_terminator('/')
        {
            rules.push(Rules::of(&folder, |name| {
                fs::symlink_metadata(join(&folder, name)).is_ok()
            }));
            folder = join(&folder, name);
        }
        self.rules = Some(rules);
        self
    }

    pub fn wanting(self, wanted: &'a dyn Fn(&Visit) -> bool) -> Self {
        Self { wanted, ..self }
    }

    pub fn run(&mut self, mut visit: impl FnMut(Visit) -> Next) -> Result<()> {
        let entries = entries(self.root).map_err(at(self.root))?;
        self.descend(
            &mut self.root.trim_end_matches('/').to_owned(),
            &entries,
            1,
            &mut visit,
        );
        Ok(())
    }

    /// False once the visitor has stopped the walk.
    fn descend(
        &mut self,
        path: &mut String,
        found: &[Entry],
        depth: usize,
        visit: &mut dyn FnMut(Visit) -> Next,
    ) -> bool {
        if let Some(rules) = &mut self.rules {
            rules.push(Rules::of(path, |name| {
                found.iter().any(|entry| entry.name == name)
            }));
        }
        let length = path.len();
        for entry in found {
            path.truncate(length);
            path.extend(["/", &entry.name]);
            let relative = below(self.root, path).unwrap_or_default();
            if self.excluded.matches(relative) {
                continue;
            }
            let reached = Visit {
                path,
                relative,
                entry,
                depth,
            };
            if self.is_ignored(path, entry) {
                if (self.wanted)(&reached) {
                    self.ignored += 1;
                    if self.ignored <= IGNORED_NAMED {
                        self.first_ignored.push(relative.into());
                    }
                }
                continue;
            }
            match visit(reached) {
                Next::Stop => return false,
                Next::Enter if entry.is_dir() => match entries(path) {
                    Ok(inner) if !self.descend(path, &inner, depth + 1, visit) => return false,
                    Ok(_) => {}
                    Err(error) => self.failures.push(at(path)(error).to_string()),
                },
                _ => {}
            }
        }
        self.rules.as_mut().map(Vec::pop);
        true
    }

    fn is_ignored(&self, path: &str, entry: &Entry) -> bool {
        let Some(all) = &self.rules else { return false };
        for rules in all.iter().rev() {
            let verdict = rules.patterns.matched(path, entry.is_dir());
            if !verdict.is_none() || rules.starts_repository {
                return verdict.is_ignore() || entry.name == ".git";
            }
        }
        entry.name == ".git"
    }

    pub fn ignored_note(&self) -> Option<String> {
        let more = match self.ignored.saturating_sub(IGNORED_NAMED) {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let names = self.first_ignored.join(", ");
        (self.ignored > 0).then(|| {
            format!("Left out, as git ignores them: {names}{more}. includeIgnored shows them.")
        })
    }

    /// "No matches" must not hide "could not look".
    pub fn failures_note(&self) -> Option<String> {
        let (count, first) = (self.failures.len(), self.failures.first()?);
        Some(format!("{count} could not be read. The first is {first}."))
    }
}

impl Rules {
    fn of(folder: &str, has: impl Fn(&str) -> bool) -> Self {
        let starts_repository = has(".git");
        let files = [
            (starts_repository, ".git/info/exclude"),
            (has(".gitignore"), ".gitignore"),
        ];
        let mut builder = None;
        for bytes in files
            .iter()
            .filter(|(present, _)| *present)
            .filter_map(|(_, name)| fs::read(join(folder, name)).ok())
        {
            let builder = builder.get_or_insert_with(|| GitignoreBuilder::new(folder));
            for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
                // As git does, pass over a line that is no pattern.
                let _ = builder.add_line(None, line);
            }
        }
        let patterns = builder
            .and_then(|builder| builder.build().ok())
            .unwrap_or_else(Gitignore::empty);
        Self {
            patterns,
            starts_repository,
        }
    }
}
