//! Finds the commit that last changed each line of a file.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use gix_hash::ObjectId;
use gix_imara_diff::{Algorithm, Diff, InternedInput};
use gix_object::bstr::{BString, ByteSlice};
use toolcrib_sdk::{Error, Result, bail};

use crate::diff::{self, Index, Remarks, Side, Version};
use crate::history::{self, Commit};
use crate::log;
use crate::page::{excerpt, json_size};
use crate::refs;
use crate::repository::Repository;
use crate::store::index::Entry;
use crate::store::{Item, LARGEST_OBJECT, Object};

/// A line's position in an older version, and in the one that was asked about.
type Line = (usize, usize);
/// The commit that wrote a line, and the file's name there. None if it is not committed.
type Origin = Option<Rc<(ObjectId, BString)>>;

pub fn blame(
    repository: &Repository,
    revision: Option<&str>,
    path: &str,
    (start, end): (Option<u32>, Option<u32>),
    page_size: usize,
) -> Result<String> {
    let mut remarks = Remarks::default();
    let (version, committed) = versions(repository, revision, path, &mut remarks)?;
    let file = contents(repository, &version)?;
    if !diff::looks_like_text(&file.data) {
        bail!("{path:?} is a binary file");
    }
    let count = file.data.lines().count();
    let first = start.map_or(0, |line| line.saturating_sub(1) as usize);
    let end = end
        .filter(|line| *line > 0)
        .map_or(count, |line| count.min(line as usize));
    if count == 0 {
        return Ok("The file is empty.".into());
    } else if first >= end {
        return Err(Error::invalid_arguments(format!(
            "`start_line` is past `end_line`, or past the file's {count} lines"
        )));
    }
    // Only the lines that could fit the page are traced.
    let mut size = 0;
    let lines: Vec<_> = (file.data.lines().enumerate().take(end).skip(first))
        .map(|(position, line)| format!("{}\t{}\n", position + 1, excerpt(line, 0)))
        .take_while(|line| {
            size += line.len();
            size - line.len() <= page_size
        })
        .collect();
    let origins = trace(repository, &file, committed, first..first + lines.len())?;

    if repository.config.get("blame.ignorerevsfile").is_some() {
        remarks
            .lines
            .push("blame.ignoreRevsFile is not followed".into());
    }
    let mut text: String = remarks.marked().collect();
    let (mailmap, mut described) = (history::mailmap(repository)?, HashSet::new());
    let (mut next, mut size) = (first, json_size(&text));
    for (position, (line, origin)) in lines.iter().zip(&origins).enumerate() {
        let heading = match origin.as_deref() {
            _ if position > 0 && origins[position - 1] == *origin => String::new(),
            None => "Not committed yet\n".into(),
            Some(origin) if !described.insert(origin) => format!("{}\n", diff::short(origin.0)),
            Some((id, old_path)) => {
                let details = Commit::read(repository, *id)?.details(&mailmap)?;
                let place = match old_path == path {
                    true => String::new(),
                    false => format!(" (in {})", diff::quoted("", old_path)),
                };
                let (id, subject) = (diff::short(*id), log::subject(&details.message));
                format!(
                    "{id} {} {}{place} {subject}\n",
                    details.date, details.author
                )
            }
        };
        let part = heading + line;
        size += json_size(&part);
        if size > page_size && position > 0 {
            break;
        }
        text += &part;
        next += 1;
    }
    if next < end {
        text += &format!(
            "\n[There is more. Call again with start_line={}.]",
            next + 1
        );
    }
    Ok(text)
}

/// The version to explain, and the newest committed one, with its commit.
fn versions(
    repository: &Repository,
    revision: Option<&str>,
    path: &str,
    remarks: &mut Remarks,
) -> Result<(Version, Option<(Commit, Version)>)> {
    if revision.is_some() || repository.work_tree.is_none() {
        let revision = revision.unwrap_or("HEAD");
        let commit = Commit::read(repository, refs::commit(repository, revision)?)?;
        let version = (file_in(repository, &commit, path.as_bytes())?)
            .ok_or_else(|| Error::not_found(format!("{revision} has no file {path:?}")))?;
        return Ok((version.clone(), Some((commit, version))));
    }
    let index = Index::read(repository)?;
    let is_wanted = |it: &&Entry| it.path == path && is_file(it.item);
    let working = match index.entries.iter().find(is_wanted) {
        Some(entry) => diff::working_version(repository, index.written, entry, remarks)?,
        None => None,
    };
    let Some(working) = working else {
        let cause = remarks.lines.pop();
        let cause = cause.unwrap_or_else(|| format!("{path:?} is not a tracked working file"));
        return Err(Error::not_found(format!(
            "{cause}; for a committed one, give `revision`"
        )));
    };
    let Some(head) = refs::head(repository)? else {
        return Ok((working, None));
    };
    let head = Commit::read(repository, head)?;
    let mut committed = file_in(repository, &head, path.as_bytes())?;
    if committed.is_none() {
        let old = Side::Tree(head.tree);
        let staged = diff::uncommitted(repository, &index, old, Side::Index, "", remarks)?;
        committed = diff::renamed_from(repository, staged, path.as_bytes())?;
    }
    Ok((working, committed.map(|version| (head, version))))
}

fn is_file(item: Item) -> bool {
    matches!(item.kind(), Item::FILE | Item::SYMLINK)
}

fn file_in(repository: &Repository, commit: &Commit, path: &[u8]) -> Result<Option<Version>> {
    let item = repository.store.lookup(commit.tree, path)?;
    Ok((item.filter(|item| is_file(*item))).map(|item| Version::stored(path.into(), item)))
}

fn contents(repository: &Repository, version: &Version) -> Result<Rc<Object>> {
    let limit = LARGEST_OBJECT >> 20;
    let too_large = || {
        Error::new(format!(
            "a version of {:?} is over {limit} MiB",
            version.path
        ))
    };
    version.contents(repository)?.ok_or_else(too_large)
}

/// Hands the lines from each commit to the parents that already had them, newest commit first.
fn trace(
    repository: &Repository,
    file: &Object,
    committed: Option<(Commit, Version)>,
    range: Range<usize>,
) -> Result<Vec<Origin>> {
    let mut origins = vec![None; range.len()];
    let mut waiting = BTreeMap::<_, (Commit, Version, Vec<Line>)>::new();
    let hand =
        |waiting: &mut BTreeMap<_, _>, commit: Commit, version: Version, lines: Vec<Line>| {
            if !lines.is_empty() {
                let key = (commit.time, commit.id, version.path.clone());
                let (_, _, held): &mut (_, _, Vec<Line>) =
                    waiting.entry(key).or_insert((commit, version, Vec::new()));
                held.extend(lines);
            }
        };
    if let Some((commit, version)) = committed {
        let mut lines = range.clone().map(|line| (line, line)).collect();
        let old = contents(repository, &version)?;
        let unchanged = take_unchanged(&old.data, &file.data, &mut lines);
        hand(&mut waiting, commit, version, unchanged);
    }
    while let Some((_, (commit, version, mut lines))) = waiting.pop_last() {
        for (parent, old) in sources(repository, &commit, &version)? {
            let unchanged = if old.item.id == version.item.id || lines.is_empty() {
                std::mem::take(&mut lines)
            } else {
                let (old, new) = (contents(repository, &old)?, contents(repository, &version)?);
                take_unchanged(&old.data, &new.data, &mut lines)
            };
            hand(&mut waiting, parent, old, unchanged);
        }
        let origin = Rc::new((commit.id, version.path));
        for (_, line) in lines {
            origins[line - range.start] = Some(origin.clone());
        }
    }
    Ok(origins)
}

/// The file in each parent that has it, by any name. One that has it unchanged is the only source.
fn sources(
    repository: &Repository,
    commit: &Commit,
    new: &Version,
) -> Result<Vec<(Commit, Version)>> {
    let mut found = Vec::new();
    for &id in &commit.parents {
        let parent = Commit::read(repository, id)?;
        match file_in(repository, &parent, &new.path)? {
            Some(old) if old.item.id == new.item.id => return Ok(vec![(parent, old)]),
            old => found.push((parent, old)),
        }
    }
    let mut sources = Vec::new();
    for (parent, mut old) in found {
        if old.is_none() {
            let changes = diff::between_trees(repository, parent.tree, commit.tree, b"")?;
            old = diff::renamed_from(repository, changes, &new.path)?;
        }
        match old {
            Some(old) if old.item.id == new.item.id => return Ok(vec![(parent, old)]),
            old => sources.extend(old.map(|old| (parent, old))),
        }
    }
    Ok(sources)
}

/// Takes from `lines` those that `old` has too, and gives them their positions there.
fn take_unchanged(old: &[u8], new: &[u8], lines: &mut Vec<Line>) -> Vec<Line> {
    let input = InternedInput::new(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let mut kept = (0..input.before.len()).filter(|&line| !diff.is_removed(line as u32));
    let positions: Vec<_> = (0..input.after.len())
        .map(|line| {
            if diff.is_added(line as u32) {
                None
            } else {
                kept.next()
            }
        })
        .collect();
    let mut unchanged = Vec::new();
    lines.retain(|&(here, asked)| {
        unchanged.extend(positions[here].map(|there| (there, asked)));
        positions[here].is_none()
    });
    unchanged
}
