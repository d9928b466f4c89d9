//! Writes what `git status --short --branch` does.

use std::collections::BTreeMap;

use gix_hash::ObjectId;
use gix_object::bstr::BString;
use toolcrib_sdk::Result;

use crate::diff::{self, Change, Index, Remarks, Side};
use crate::history;
use crate::page::Page;
use crate::refs;
use crate::repository::Repository;
use crate::store::Item;
use crate::store::index::Entry;
use crate::untracked::{GLOBAL_RULES_UNSEEN, Untracked};

/// By which of the base (1), our (2) and their (4) versions the index has.
const CONFLICTS: [&str; 8] = ["", "DD", "AU", "UD", "UA", "DU", "AA", "UU"];

pub fn write(repository: &Repository, path: &str, lists_all: bool, page: &mut Page) -> Result<()> {
    let head = refs::head(repository)?;
    let mut index = Index::read(repository)?;
    let mut finder = Untracked::new(repository, index.entries.iter())?;
    let untracked = finder.find(path, lists_all)?;
    index.narrow(path);

    let mut remarks = Remarks::default();
    let mut compare = |old, new| -> Result<_> {
        let mut changes = diff::uncommitted(repository, &index, old, new, path, &mut remarks)?;
        changes.retain(|change| !index.unmerged.contains_key(change.path()));
        Ok(changes)
    };
    let mut staged = compare(Side::of_commit(repository, head)?, Side::Index)?;
    let unstaged = compare(Side::Index, Side::WorkingFiles)?;
    diff::find_renames(repository, &mut staged)?;

    // The two letters, and where a renamed file came from.
    let mut rows = BTreeMap::<BString, (String, String)>::new();
    for change in &staged {
        let old = change.old.as_ref().filter(|_| change.similarity.is_some());
        let origin = old.map_or(String::new(), |old| format!("{} -> ", name(&old.path)));
        rows.insert(
            change.path().into(),
            (format!("{} ", letter(change)), origin),
        );
    }
    let mut mark = |path: &[u8], letter: &str| {
        let row = rows.entry(path.into());
        (row.or_insert(("  ".into(), String::new())).0).replace_range(1.., letter);
    };
    // A file that was only meant to be added, and is gone, is on neither side of a comparison.
    for entry in index.entries.iter().filter(|entry| entry.is_only_intended) {
        mark(&entry.path, "D");
    }
    for entry in &index.entries {
        // One that cannot be read has its remark already.
        if hides_untracked(repository, entry).unwrap_or(false) {
            mark(&entry.path, "?");
        }
    }
    for change in &unstaged {
        mark(change.path(), letter(change));
    }
    for (path, stages) in &index.unmerged {
        rows.insert(path.clone(), (CONFLICTS[*stages].into(), String::new()));
    }

    writeln!(page, "## {}", branch_line(repository, head)?);
    let lines = &mut remarks.lines;
    lines.extend((repository.unfinished()).map(|what| format!("A {what} is in progress")));
    if !untracked.is_empty() && !finder.has_global_rules {
        lines.push(GLOBAL_RULES_UNSEEN.into());
    }
    if rows.is_empty() && untracked.is_empty() && lines.is_empty() {
        lines.push(match repository.config.tracks_modes() {
            true => "No changes. A changed executable bit cannot be seen until it is staged".into(),
            false => "No changes".into(),
        });
    }
    remarks.write(page);
    for (path, (letters, origin)) in rows {
        writeln!(page, "{letters} {origin}{}", name(&path));
    }
    for path in untracked {
        writeln!(page, "?? {}", name(path.as_bytes()));
    }
    Ok(())
}

fn letter(change: &Change) -> &'static str {
    match (&change.old, &change.new) {
        (None, _) => "A",
        (_, None) => "D",
        _ if change.similarity.is_some() => "R",
        (Some(old), Some(new)) if old.item.kind() != new.item.kind() => "T",
        // A submodule at the same commit, with changes in it.
        (Some(old), Some(new)) if old.item == new.item => "m",
        _ => "M",
    }
}

/// Whether it is a submodule with untracked files in it.
fn hides_untracked(repository: &Repository, entry: &Entry) -> Result<bool> {
    if entry.item.kind() != Item::SUBMODULE {
        return Ok(false);
    }
    let path = str::from_utf8(&entry.path)?;
    let folder = repository.work_tree()?.join(path);
    if !repository.working_file(path)?.is_some_and(|it| it.is_dir())
        || !folder.join(".git").exists()
    {
        return Ok(false);
    }
    let inner = Repository::open(folder.to_str())?;
    let entries = Index::read(&inner)?.entries;
    let found = Untracked::new(&inner, entries.iter())?.find("", false)?;
    Ok(!found.is_empty()
        || entries
            .iter()
            .any(|it| hides_untracked(&inner, it).unwrap_or(false)))
}

/// Here a space needs quotes too, or a name could pass for a rename.
pub fn name(path: &[u8]) -> String {
    match diff::quoted("", path) {
        plain if plain.contains(' ') && !plain.starts_with('"') => format!("\"{plain}\""),
        name => name,
    }
}

fn branch_line(repository: &Repository, head: Option<ObjectId>) -> Result<String> {
    let Some(full_name) = refs::current(repository)? else {
        return Ok("HEAD (no branch)".into());
    };
    let branch = full_name.strip_prefix("refs/heads/").unwrap_or(&full_name);
    let Some(head) = head else {
        return Ok(format!("No commits yet on {branch}"));
    };
    let Some(upstream) = upstream(repository, branch) else {
        return Ok(branch.into());
    };
    let distance = match refs::find(repository, &upstream)? {
        None => " [gone]".into(),
        Some(other) => match history::ahead_and_behind(repository, head, other)? {
            [0, 0] => String::new(),
            [ahead, 0] => format!(" [ahead {ahead}]"),
            [0, behind] => format!(" [behind {behind}]"),
            [ahead, behind] => format!(" [ahead {ahead}, behind {behind}]"),
        },
    };
    let upstream = upstream.splitn(3, '/').last().unwrap_or_default();
    Ok(format!("{branch}...{upstream}{distance}"))
}

/// The ref that holds what was last fetched of the branch that `branch` follows.
fn upstream(repository: &Repository, branch: &str) -> Option<String> {
    let config = &repository.config;
    let merged = config.get(&format!("branch.{branch}.merge"))?;
    let remote = config.get(&format!("branch.{branch}.remote"))?;
    if remote == "." {
        return Some(merged.into());
    }
    config
        .all(&format!("remote.{remote}.fetch"))
        .iter()
        .find_map(|rule| {
            let (from, to) = rule.trim_start_matches('+').split_once(':')?;
            match from.split_once('*') {
                Some((start, end)) => {
                    Some(to.replace('*', merged.strip_prefix(start)?.strip_suffix(end)?))
                }
                None => (from == merged).then(|| to.into()),
            }
        })
}
