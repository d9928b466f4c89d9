//! Listings, trees, searches by name, and facts about one file.

use std::cmp::Reverse;
use std::fs;
use std::time::SystemTime;

use toolcrib_sdk::{Output, Result, data, serde_json};

use crate::bound::{self, Lines, Room};
use crate::disk::{Entry, entries};
use crate::glob::{Excluded, Glob};
use crate::paths::{Grants, at, below, join};
use crate::walk::{Next, Visit, Walk};

#[data]
#[serde(rename_all = "lowercase")]
pub enum SortBy {
    Name,
    Size,
}

fn marker(entry: &Entry) -> &'static str {
    if entry.is_dir() { "[DIR] " } else { "[FILE] " }
}

pub fn names(folder: &str, mut lines: Lines) -> Result<Output> {
    for entry in entries(folder).map_err(at(folder))? {
        lines.push(&[marker(&entry), &entry.name]);
    }
    Ok(lines.finish([]))
}

pub fn sizes(folder: &str, sort_by: SortBy, mut lines: Lines) -> Result<Output> {
    // A symlink counts as itself: its target may lie outside the grants.
    let sized = |entry: Entry| {
        let found = (!entry.is_dir()).then(|| fs::symlink_metadata(join(folder, &entry.name)).ok());
        (found.flatten().map(|metadata| metadata.len()), entry)
    };
    let mut all: Vec<_> = entries(folder)
        .map_err(at(folder))?
        .into_iter()
        .map(sized)
        .collect();
    match sort_by {
        SortBy::Name => all.sort_by_cached_key(|(_, entry)| entry.name.to_lowercase()),
        SortBy::Size => all.sort_by_key(|(size, _)| Reverse(*size)),
    }
    for (size, entry) in &all {
        let size = size
            .map(|bytes| format!("{:>10}", readable(bytes)))
            .unwrap_or_default();
        lines.push(&[marker(entry), &format!("{:30} {size}", entry.name)]);
    }
    let folders = all.iter().filter(|(_, entry)| entry.is_dir()).count();
    let total = readable(all.iter().filter_map(|(size, _)| *size).sum());
    lines.text += if all.is_empty() { "\n" } else { "\n\n" };
    lines.text += &format!(
        "Total: {} files, {folders} directories\nCombined size: {total}",
        all.len() - folders
    );
    Ok(lines.finish([]))
}

fn readable(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let hundredths = (bytes as f64 * 100.0 / (1_u64 << (10 * power)) as f64).round() as u64;
            format!(
                "{}.{:02} {}B",
                hundredths / 100,
                hundredths % 100,
                ["K", "M", "G", "T"][power as usize - 1]
            )
        }
    }
}

/// Where a tree or a search looks.
pub struct Scope {
    root: String,
    excluded: Excluded,
    /// The folder from which git's rules count, unless nothing is to be ignored.
    top: Option<String>,
}

impl Scope {
    pub fn new(
        path: &str,
        exclude: Option<Vec<String>>,
        include_ignored: Option<bool>,
    ) -> Result<Self> {
        let grants = Grants::get();
        let root = grants.to_read(path)?;
        let top = grants
            .covering(&root)
            .filter(|_| include_ignored != Some(true));
        Ok(Self {
            top: top.map(str::to_owned),
            excluded: Excluded::new(&exclude.unwrap_or_default())?,
            root,
        })
    }

    fn walk(&self) -> Walk<'_> {
        let walk = Walk::new(&self.root, &self.excluded);
        match &self.top {
            Some(top) => walk.ignoring(top),
            None => walk,
        }
    }
}

pub fn tree(
    scope: &Scope,
    max_depth: Option<usize>,
    limit: Option<usize>,
    room: Room,
) -> Result<Output> {
    let tree_to = |depth| Tree::of(scope, depth, limit.unwrap_or(usize::MAX), room);
    let whole = tree_to(max_depth.unwrap_or(usize::MAX))?;
    if whole.cut_by.is_none() {
        return Ok(bound::with_notes(whole.json, whole.notes));
    }
    // Whole levels tell more than the start of the first deep folder would.
    let (mut depth, mut shown) = (1, tree_to(1)?);
    let mut cut = shown.cut_by.map(|bound| {
        format!("Only the first {} entries fit, and no directory was opened: raise {bound}, or page with list_directory.", shown.entries)
    });
    while cut.is_none() {
        let deeper = tree_to(depth + 1)?;
        match deeper.cut_by {
            Some(bound) => {
                cut = Some(format!(
                    "Only {depth} levels fit. A directory without `children` was not opened: ask for its tree, use excludePatterns or raise {bound}."
                ))
            }
            // The tree has shrunk meanwhile.
            None if deeper.json == shown.json => break,
            None => (depth, shown) = (depth + 1, deeper),
        }
    }
    Ok(bound::with_notes(
        shown.json,
        shown.notes.into_iter().chain(cut),
    ))
}

struct Tree {
    json: String,
    entries: usize,
    notes: Vec<String>,
    /// The argument that stopped the walk.
    cut_by: Option<&'static str>,
}

impl Tree {
    /// If it is cut, the JSON is of use only at a `max_depth` of 1.
    fn of(scope: &Scope, max_depth: usize, limit: usize, room: Room) -> Result<Self> {
        let mut json = TreeJson {
            text: b"[".to_vec(),
            depth: 1,
        };
        let (mut entries, mut weight, mut cut_by) = (0, 0, None);
        let mut walk = scope.walk();
        walk.run(|visit| {
            let opens = visit.entry.is_dir() && visit.depth < max_depth;
            let before = json.text.len();
            json.push(visit.entry, visit.depth, opens);
            weight += bound::weight(&json.text[before..]);
            if entries == limit || !room.fits(weight) {
                json.text.truncate(before);
                cut_by = Some(if entries == limit {
                    "limit"
                } else {
                    "maxBytes"
                });
                return Next::Stop;
            }
            entries += 1;
            if opens { Next::Enter } else { Next::Skip }
        })?;
        let before = json.text.len();
        json.close_to(0);
        if max_depth > 1 && !room.fits(weight + bound::weight(&json.text[before..])) {
            cut_by.get_or_insert("maxBytes");
        }
        Ok(Self {
            json: String::from_utf8(json.text)?,
            entries,
            notes: walk
                .ignored_note()
                .into_iter()
                .chain(walk.failures_note())
                .collect(),
            cut_by,
        })
    }
}

/// Indented JSON, written as the walk goes so that its size is always known.
struct TreeJson {
    text: Vec<u8>,
    /// How many arrays are open.
    depth: usize,
}

impl TreeJson {
    fn push(&mut self, entry: &Entry, depth: usize, opens: bool) {
        self.close_to(depth);
        if !self.text.ends_with(b"[") {
            self.text.push(b',');
        }
        self.line(4 * depth - 2, "{");
        self.line(4 * depth, "\"name\": ");
        serde_json::to_writer(&mut self.text, &entry.name).expect("a Vec takes any string");
        self.text.push(b',');
        self.line(
            4 * depth,
            if entry.is_dir() {
                "\"type\": \"directory\""
            } else {
                "\"type\": \"file\""
            },
        );
        if opens {
            self.text.push(b',');
            self.line(4 * depth, "\"children\": [");
            self.depth += 1;
        } else {
            self.line(4 * depth - 2, "}");
        }
    }

    fn close_to(&mut self, depth: usize) {
        while self.depth > depth {
            self.depth -= 1;
            if self.text.ends_with(b"[") {
                self.text.push(b']');
            } else {
                self.line(4 * self.depth, "]");
            }
            if self.depth > 0 {
                self.line(4 * self.depth - 2, "}");
            }
        }
    }

    fn line(&mut self, indent: usize, text: &str) {
        self.text.push(b'\n');
        self.text.resize(self.text.len() + indent, b' ');
        self.text.extend_from_slice(text.as_bytes());
    }
}

pub fn search(scope: &Scope, pattern: &str, mut lines: Lines) -> Result<Output> {
    let glob = Glob::new(below(&scope.root, pattern).unwrap_or(pattern))?;
    let max_depth = glob.depth();
    let may_match = |visit: &Visit| {
        (visit.entry.is_dir() && visit.depth < max_depth) || glob.matches(visit.relative)
    };
    let mut walk = scope.walk().wanting(&may_match);
    walk.run(|visit| {
        if glob.matches(visit.relative) && !lines.push(&[visit.path]) {
            Next::Stop
        } else if visit.depth < max_depth {
            Next::Enter
        } else {
            Next::Skip
        }
    })?;
    let mut hint = None;
    if lines.text.is_empty() {
        lines.text += "No matches found";
        hint = (max_depth == 1 && walk.ignored == 0).then(|| {
            format!(
                "This pattern matches whole names directly in the directory. Try `**/*{}*`.",
                pattern.trim_matches('*')
            )
        });
    }
    let notes = [hint, walk.ignored_note(), walk.failures_note()];
    Ok(lines.finish(notes.into_iter().flatten()))
}

pub fn info(path: &str) -> Result<String> {
    let found = fs::metadata(path).map_err(at(path))?;
    let mut lines = vec![format!("size: {}", found.len())];
    for (name, time) in [
        ("created", found.created()),
        ("modified", found.modified()),
        ("accessed", found.accessed()),
    ] {
        let known = time.ok().filter(|time| *time != SystemTime::UNIX_EPOCH);
        if let Some(time) = known.and_then(|time| jiff::Timestamp::try_from(time).ok()) {
            lines.push(format!("{name}: {time:.0}"));
        }
    }
    lines.push(format!(
        "isDirectory: {}\nisFile: {}",
        found.is_dir(),
        found.is_file()
    ));
    Ok(lines.join("\n"))
}
