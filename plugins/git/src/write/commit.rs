//! Commits the index.

use std::fs;

use gix_hash::ObjectId;
use gix_object::Kind;
use gix_object::bstr::ByteSlice;
use toolcrib_sdk::{Error, Result, bail};

use super::index::Staging;
use super::refs::{self, Head};
use super::{hooks_not_run, identity, objects};
use crate::history::Commit;
use crate::log::subject;
use crate::repository::Repository;
use crate::store::Item;
use crate::store::index::Entry;

const HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];

pub fn commit(repository: &Repository, message: &str) -> Result<String> {
    let (config, message) = (&repository.config, tidy(message));
    if message.is_empty() || message.contains('\0') {
        return Err(Error::invalid_arguments(
            "`message` must have text, and no zero byte",
        ));
    }
    if config.is_on("commit.gpgsign") == Some(true) {
        bail!("commit.gpgSign requires a signature, which a plugin cannot make; commit with git");
    }
    let encoding = config.get("i18n.commitencoding");
    if let Some(name) = encoding.filter(|it| !["utf-8", "utf8"].contains(&&*it.to_lowercase())) {
        bail!("i18n.commitEncoding is {name}, and only UTF-8 is supported");
    }
    let author = identity::of(repository, "author")?;
    let committer = identity::of(repository, "committer")?;
    let (head, index) = (Head::read(repository)?, Staging::read(repository)?);

    let entries: Vec<_> = index
        .entries
        .values()
        .filter(|it| !it.is_only_intended)
        .collect();
    let tree = store_tree(repository, &entries, 0)?;
    let parent = head.id.map(|id| Commit::read(repository, id)).transpose()?;
    if tree == parent.map_or(tree.kind().empty_tree(), |parent| parent.tree) {
        bail!("nothing is staged; add stages changes");
    }
    let parent = head.id.map_or(String::new(), |id| format!("parent {id}\n"));
    let now = identity::now();
    let text = format!(
        "tree {tree}\n{parent}author {author} {now}\ncommitter {committer} {now}\n\n{message}"
    );
    let id = objects::store(repository, Kind::Commit, text.as_bytes())?;

    let action = if head.id.is_some() {
        "commit"
    } else {
        "commit (initial)"
    };
    let reason = format!("{action}: {}", message.lines().next().unwrap_or_default());
    let _index = index.hold(repository)?;
    let head_lock = head.lock(repository, &format!("{id}\n"))?;
    if let Some(name) = &head.branch {
        let lock = refs::lock_branch(repository, name, head.id, id)?;
        refs::log(repository, name, head.id, id, &reason)?;
        refs::log(repository, "HEAD", head.id, id, &reason)?;
        lock.commit()?;
    } else {
        refs::log(repository, "HEAD", head.id, id, &reason)?;
        head_lock.commit()?;
    }
    // `git cherry-pick -n` leaves this, and git would offer it as the next commit's message.
    _ = fs::remove_file(repository.git_dir.join("MERGE_MSG"));

    let place = head
        .branch
        .as_ref()
        .map_or("a detached HEAD".into(), |_| head.name());
    let mut text = format!(
        "Committed {id} on {place}, as {author}: {}\n",
        subject(&message)
    );
    text += &hooks_not_run(repository, &HOOKS);
    if !config.has_global && config.get("commit.gpgsign").is_none() {
        text += "* It is not signed. Your global config, which may ask for that, is not granted\n";
    }
    Ok(text)
}

/// As `git commit -m` does: no space at the end of a line, and no spare blank lines.
fn tidy(message: &str) -> String {
    let (mut text, mut has_gap) = (String::new(), false);
    for line in message
        .lines()
        .map(|line| line.trim_end_matches([' ', '\t', '\r']))
    {
        if !line.is_empty() {
            text.extend([if has_gap { "\n" } else { "" }, line, "\n"]);
        }
        has_gap = line.is_empty() && !text.is_empty();
    }
    text
}

/// The entries are those of one folder, whose path takes their first `start` bytes. The index has
/// them in the order that a tree needs.
fn store_tree(repository: &Repository, entries: &[&Entry], start: usize) -> Result<ObjectId> {
    /// With its slash, if it is a folder's.
    fn first_name(path: &[u8]) -> &[u8] {
        path.find_byte(b'/').map_or(path, |at| &path[..=at])
    }
    let mut data = Vec::new();
    for group in entries
        .chunk_by(|one, next| first_name(&one.path[start..]) == first_name(&next.path[start..]))
    {
        let name = first_name(&group[0].path[start..]);
        let (name, item) = match name.strip_suffix(b"/") {
            Some(folder) => (
                folder,
                Item::folder(store_tree(repository, group, start + name.len())?),
            ),
            None => (name, group[0].item),
        };
        data.extend(format!("{:o} ", item.mode).bytes());
        data.extend([name, b"\0", item.id.as_bytes()].concat());
    }
    objects::store(repository, Kind::Tree, &data)
}
