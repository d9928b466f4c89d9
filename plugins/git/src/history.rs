//! Reads commits, and walks them newest first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::rc::Rc;

use gix_hash::ObjectId;
use gix_mailmap::Snapshot;
use gix_object::CommitRef;
use toolcrib_sdk::{Error, Result};

use crate::refs;
use crate::repository::{Repository, read_text};
use crate::store::Object;

pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// When it was committed, in seconds.
    pub time: i64,
    object: Rc<Object>,
}

/// A commit's words, decoded.
pub struct Details {
    pub author: String,
    pub date: String,
    pub message: String,
}

impl Commit {
    pub fn read(repository: &Repository, id: ObjectId) -> Result<Self> {
        let object = repository.store.object(id)?;
        let parsed = CommitRef::from_bytes(&object.data, id.kind())
            .map_err(|error| Error::from(error).context(format!("commit {id}")))?;
        let has_parents = !repository.shallow.contains(&id);
        Ok(Self {
            id,
            tree: parsed.tree(),
            parents: parsed.parents().filter(|_| has_parents).collect(),
            time: parsed.committer().map_or(0, |it| it.seconds()),
            object: object.clone(),
        })
    }

    pub fn details(&self, mailmap: &Snapshot) -> Result<Details> {
        let parsed = CommitRef::from_bytes(&self.object.data, self.id.kind())?;
        let encoding = (parsed.encoding).and_then(|label| encoding_rs::Encoding::for_label(label));
        let encoding = encoding.unwrap_or(encoding_rs::UTF_8);
        let text = |bytes: &[u8]| encoding.decode(bytes).0.into_owned();
        let author = mailmap.resolve(parsed.author()?);
        Ok(Details {
            author: format!("{} <{}>", text(&author.name), text(&author.email)),
            date: (author.time).format_or_unix(gix_date::time::format::ISO8601_STRICT),
            message: text(parsed.message),
        })
    }
}

pub fn mailmap(repository: &Repository) -> Result<Snapshot> {
    const FILE: &str = ".mailmap";
    if let Some(work_tree) = &repository.work_tree {
        let text = read_text(&work_tree.join(FILE))?;
        return Ok(Snapshot::from_bytes(text.as_bytes()));
    }
    if let Some(head) = refs::head(repository)?
        && let Some(file) = (repository.store).lookup(Commit::read(repository, head)?.tree, FILE)?
    {
        return Ok(Snapshot::from_bytes(
            &repository.store.object(file.id)?.data,
        ));
    }
    Ok(Snapshot::default())
}

/// Gives the newest of the commits that it has been handed, each once.
pub struct Walk<'a> {
    repository: &'a Repository,
    /// By time, then by arrival, which is the position in `waiting`.
    order: BinaryHeap<(i64, Reverse<usize>)>,
    waiting: Vec<Option<Box<Commit>>>,
    seen: HashSet<ObjectId>,
}

impl<'a> Walk<'a> {
    pub fn new(
        repository: &'a Repository,
        starts: &[ObjectId],
        skip: HashSet<ObjectId>,
    ) -> Result<Self> {
        let mut walk = Self {
            repository,
            order: BinaryHeap::new(),
            waiting: Vec::new(),
            seen: skip,
        };
        walk.add(starts)?;
        Ok(walk)
    }

    pub fn add(&mut self, ids: &[ObjectId]) -> Result<()> {
        for &id in ids {
            if self.seen.insert(id) {
                let commit = Commit::read(self.repository, id)?;
                self.order.push((commit.time, Reverse(self.waiting.len())));
                self.waiting.push(Some(commit.into()));
            }
        }
        Ok(())
    }

    pub fn pop(&mut self) -> Option<Box<Commit>> {
        let (_, Reverse(position)) = self.order.pop()?;
        self.waiting[position].take()
    }
}

/// A commit and all that came before it. Dates can lie, so the walk never stops early.
pub fn ancestry(repository: &Repository, tip: ObjectId) -> Result<HashSet<ObjectId>> {
    let mut walk = Walk::new(repository, &[tip], HashSet::new())?;
    while let Some(commit) = walk.pop() {
        walk.add(&commit.parents)?;
    }
    Ok(walk.seen)
}

/// `ancestor`, and the commits between it and `tips`.
pub fn descendants(
    repository: &Repository,
    ancestor: ObjectId,
    tips: &[ObjectId],
) -> Result<HashSet<ObjectId>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    let mut walk = Walk::new(repository, tips, HashSet::from([ancestor]))?;
    while let Some(commit) = walk.pop() {
        walk.add(&commit.parents)?;
        for &parent in &commit.parents {
            children.entry(parent).or_default().push(commit.id);
        }
    }
    let (mut found, mut pending) = (HashSet::new(), vec![ancestor]);
    while let Some(id) = pending.pop() {
        found.insert(id);
        pending.extend(children.remove(&id).unwrap_or_default());
    }
    Ok(found)
}

/// How many commits each has that the other lacks. Like git, it trusts dates to end the walk.
pub fn ahead_and_behind(
    repository: &Repository,
    one: ObjectId,
    other: ObjectId,
) -> Result<[usize; 2]> {
    const BOTH: u8 = 3;
    let (mut sides, mut order) = (HashMap::<ObjectId, u8>::new(), BinaryHeap::new());
    let (mut reached, mut oldest) = (vec![(one, 1), (other, 2)], i64::MAX);
    if one == other {
        return Ok([0, 0]);
    }
    loop {
        for (id, side) in reached.drain(..) {
            let known = sides.entry(id).or_default();
            if *known | side != *known {
                *known |= side;
                let commit = Commit::read(repository, id)?;
                if *known != BOTH {
                    oldest = oldest.min(commit.time);
                }
                order.push((commit.time, id, commit.parents));
            }
        }
        let Some((_, id, parents)) = order.pop().filter(|(time, ..)| *time >= oldest) else {
            return Ok([1, 2].map(|side| sides.values().filter(|it| **it == side).count()));
        };
        reached.extend(parents.into_iter().map(|parent| (parent, sides[&id])));
    }
}

/// The newest common ancestor that no other common ancestor descends from.
pub fn merge_base(repository: &Repository, one: ObjectId, other: ObjectId) -> Result<ObjectId> {
    let of_one = ancestry(repository, one)?;
    let mut walk = Walk::new(repository, &[other], HashSet::new())?;
    let mut candidates = Vec::new();
    while let Some(commit) = walk.pop() {
        if of_one.contains(&commit.id) {
            candidates.push(commit);
        } else {
            walk.add(&commit.parents)?;
        }
    }
    let mut older = Walk::new(repository, &[], HashSet::new())?;
    if candidates.len() > 1 {
        (candidates.iter()).try_for_each(|commit| older.add(&commit.parents))?;
        while let Some(commit) = older.pop() {
            older.add(&commit.parents)?;
        }
    }
    (candidates.iter().map(|commit| commit.id))
        .find(|id| !older.seen.contains(id))
        .ok_or_else(|| Error::not_found("the two commits have no common ancestor"))
}
