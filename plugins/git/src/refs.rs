//! Branches and tags, and the names by which people give a commit.

use std::collections::BTreeMap;
use std::fs;

use gix_hash::ObjectId;
use gix_object::{Kind, TagRef};
use toolcrib_sdk::{Error, Result, bail, data};

use crate::history::{self, Commit};
use crate::page::json_size;
use crate::repository::{Repository, read_text};

/// As in git.
const MOST_SYMBOLIC_HOPS: usize = 5;

#[data(output)]
pub struct Refs {
    // The branch that is checked out. Null when HEAD is detached.
    head: Option<String>,
    refs: Vec<Ref>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[data(output)]
struct Ref {
    name: String,
    id: String,
}

fn packed(repository: &Repository) -> Result<BTreeMap<String, ObjectId>> {
    let text = read_text(&repository.common_dir.join("packed-refs"))?;
    let parse = |line: &str| {
        let (id, name) = line.split_once(' ')?;
        Some((name.into(), ObjectId::from_hex(id.as_bytes()).ok()?))
    };
    Ok(text.lines().filter_map(parse).collect())
}

fn follow(
    repository: &Repository,
    packed: &BTreeMap<String, ObjectId>,
    name: &str,
) -> Result<Option<ObjectId>> {
    let mut name = name.to_owned();
    for _ in 0..MOST_SYMBOLIC_HOPS {
        if (name.split('/')).any(|part| part.is_empty() || part.starts_with('.')) {
            break;
        }
        let folder = match name.starts_with("refs/") {
            true => &repository.common_dir,
            false if name.ends_with("HEAD") => &repository.git_dir,
            false => break,
        };
        let text = read_text(&folder.join(&name))?;
        match (text.strip_prefix("ref:"), text.split_whitespace().next()) {
            (Some(target), _) => name = target.trim().into(),
            (None, Some(id)) => return Ok(ObjectId::from_hex(id.as_bytes()).ok()),
            (None, None) => return Ok(packed.get(&name).copied()),
        }
    }
    Ok(None)
}

/// None before the first commit.
pub fn head(repository: &Repository) -> Result<Option<ObjectId>> {
    follow(repository, &packed(repository)?, "HEAD")
}

/// What a full name, such as `refs/heads/main`, points to.
pub fn find(repository: &Repository, name: &str) -> Result<Option<ObjectId>> {
    follow(repository, &packed(repository)?, name)
}

/// The full name of the branch that is checked out. None when HEAD is detached.
pub fn current(repository: &Repository) -> Result<Option<String>> {
    let head = read_text(&repository.git_dir.join("HEAD"))?;
    Ok(head.strip_prefix("ref:").map(|name| name.trim().into()))
}

pub fn all(repository: &Repository) -> Result<BTreeMap<String, ObjectId>> {
    let packed = packed(repository)?;
    let mut all = packed.clone();
    let mut folders = vec![String::from("refs")];
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(repository.common_dir.join(&folder));
        for entry in entries.into_iter().flatten() {
            let entry = entry?;
            let name = format!("{folder}/{}", entry.file_name().display());
            if entry.file_type()?.is_dir() {
                folders.push(name);
            } else if !name.ends_with(".lock") {
                all.extend(follow(repository, &packed, &name)?.map(|id| (name, id)));
            }
        }
    }
    Ok(all)
}

/// `commits` are one that a ref's history must have, and one that it must not.
pub fn list(
    repository: &Repository,
    matching: &str,
    commits: [Option<&str>; 2],
    page_size: usize,
) -> Result<Refs> {
    let mut all = all(repository)?;
    all.retain(|name, _| name.contains(matching));
    for (revision, is_wanted) in commits.into_iter().zip([true, false]) {
        let Some(revision) = revision else { continue };
        // A tag may name a file or a folder, which has no history.
        let tips: BTreeMap<_, _> = (all.values())
            .filter_map(|&id| Some((id, peel(repository, id).ok()?)))
            .collect();
        let starts: Vec<_> = tips.values().copied().collect();
        let later = history::descendants(repository, commit(repository, revision)?, &starts)?;
        all.retain(|_, id| {
            tips.get(id)
                .is_some_and(|tip| later.contains(tip) == is_wanted)
        });
    }
    let count = all.len();
    let entry = |(name, id): (String, ObjectId)| Ref {
        name,
        id: id.to_string(),
    };
    let mut size = 0;
    let fits = |entry: &Ref| {
        size += json_size(entry);
        size <= page_size
    };
    let refs: Vec<_> = all.into_iter().map(entry).take_while(fits).collect();
    let shown = refs.len();
    Ok(Refs {
        head: current(repository)?,
        refs,
        note: (shown < count).then(|| {
            format!(
                "These are {shown} of {count}. Narrow them with `matching`, or raise `max_bytes`."
            )
        }),
    })
}

fn named(repository: &Repository, name: &str) -> Result<ObjectId> {
    let name = match name {
        "" | "@" => "HEAD",
        name => name,
    };
    let width = repository.store.hash.len_in_hex();
    let is_hex = (4..=width).contains(&name.len()) && name.chars().all(|c| c.is_ascii_hexdigit());
    if is_hex && name.len() == width {
        return Ok(ObjectId::from_hex(name.as_bytes())?);
    }
    let packed = packed(repository)?;
    let places = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"];
    let full_names = places.iter().map(|place| format!("{place}{name}"));
    for full_name in full_names.chain([format!("refs/remotes/{name}/HEAD")]) {
        if let Some(id) = follow(repository, &packed, &full_name)? {
            return Ok(id);
        }
    }
    if is_hex {
        let found = Vec::from_iter(repository.store.starting_with(&name.to_lowercase())?);
        match found[..] {
            [] => {}
            [id] => return Ok(id),
            _ => bail!(
                "{name} is the start of {} ids; give more of it",
                found.len()
            ),
        }
    }
    Err(Error::not_found(match name {
        "HEAD" => "the current branch has no commits yet".into(),
        _ if name.contains("@{") => format!("{name}: reflog and upstream names are not supported"),
        _ => format!("there is no branch, tag or commit {name:?}; refs lists the names"),
    }))
}

/// The object that a name means, after any `~N` and `^N`.
pub fn resolve(repository: &Repository, revision: &str) -> Result<ObjectId> {
    let revision = revision.trim();
    let (name, mut steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
    let mut id = named(repository, name)?;
    while !steps.is_empty() {
        let end = steps[1..].find(['~', '^']).map_or(steps.len(), |at| at + 1);
        let (step, rest) = steps.split_at(end);
        steps = rest;
        let count = match &step[1..] {
            "" => 1,
            "{}" | "{commit}" => 0,
            count => (count.parse())
                .map_err(|_| Error::invalid_arguments(format!("`{step}` is not supported")))?,
        };
        let (generations, parent) = match step.starts_with('~') {
            true => (count, 0),
            false => (count.min(1), usize::saturating_sub(count, 1)),
        };
        id = peel(repository, id)?;
        for _ in 0..generations {
            let parents = Commit::read(repository, id)?.parents;
            id = *(parents.get(parent))
                .ok_or_else(|| Error::not_found(format!("{revision}: there is no such parent")))?;
        }
    }
    Ok(id)
}

/// The commit that a name means, through any tags.
pub fn commit(repository: &Repository, revision: &str) -> Result<ObjectId> {
    peel(repository, resolve(repository, revision)?)
}

fn peel(repository: &Repository, mut id: ObjectId) -> Result<ObjectId> {
    loop {
        let object = repository.store.object(id)?;
        match object.kind {
            Kind::Commit => return Ok(id),
            Kind::Tag => id = TagRef::from_bytes(&object.data, id.kind())?.target(),
            kind => bail!("{id} is a {kind}, not a commit"),
        }
    }
}
