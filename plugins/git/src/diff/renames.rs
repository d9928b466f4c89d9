//! Pairs removed files with added ones that are at least half the same.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gix_object::bstr::ByteSlice;
use toolcrib_sdk::Result;

use super::{Change, Version};
use crate::repository::Repository;
use crate::store::Item;

const LEAST_SIMILARITY: usize = 50;
/// Beyond these, only files that moved unchanged are paired.
const MOST_PAIRS: usize = 250_000;
const MOST_BYTES: usize = 64 << 20;
const LONGEST_PIECE: usize = 64;

pub fn find(repository: &Repository, changes: &mut Vec<Change>) -> Result<()> {
    changes.sort_by(|one, other| one.path().cmp(other.path()));
    for (from, to) in unchanged(changes) {
        pair(changes, from, to, 100);
    }
    for (similarity, from, to) in similar(repository, changes)? {
        if changes[from].old.is_some() && changes[to].old.is_none() {
            pair(changes, from, to, similarity);
        }
    }
    changes.retain(|change| change.old.is_some() || change.new.is_some());
    Ok(())
}

/// The removed file that the added one at `path` continues.
pub fn renamed_from(
    repository: &Repository,
    mut changes: Vec<Change>,
    path: &[u8],
) -> Result<Option<Version>> {
    changes.retain(|change| change.new.is_none() || change.path() == path);
    find(repository, &mut changes)?;
    let renamed = changes.into_iter().find(|it| it.similarity.is_some());
    Ok(renamed.and_then(|change| change.old))
}

fn pair(changes: &mut [Change], from: usize, to: usize, similarity: usize) {
    changes[to].old = changes[from].old.take();
    changes[to].similarity = Some(similarity);
}

type Candidates<'a> = Vec<(usize, &'a Version)>;

fn removed_and_added(changes: &[Change]) -> (Candidates<'_>, Candidates<'_>) {
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for (position, change) in changes.iter().enumerate() {
        match (&change.old, &change.new) {
            (Some(old), None) => removed.push((position, old)),
            (None, Some(new)) => added.push((position, new)),
            _ => {}
        }
    }
    (removed, added)
}

fn file_name(version: &Version) -> &[u8] {
    version.path.rsplit_str("/").next().unwrap_or_default()
}

fn unchanged(changes: &[Change]) -> Vec<(usize, usize)> {
    /// Among so many files of equal contents, one that keeps its name is preferred.
    const LOOK_AHEAD: usize = 100;
    let (removed, added) = removed_and_added(changes);
    let mut by_contents = HashMap::<_, VecDeque<_>>::new();
    for (from, old) in removed {
        let same = by_contents.entry((old.item.id, old.item.kind()));
        same.or_default().push_back((from, old));
    }
    let source = |(to, new): (usize, &Version)| {
        let same = by_contents.get_mut(&(new.item.id, new.item.kind()))?;
        let namesake =
            (same.iter().take(LOOK_AHEAD)).position(|(_, old)| file_name(old) == file_name(new));
        Some((same.remove(namesake.unwrap_or(0))?.0, to))
    };
    added.into_iter().filter_map(source).collect()
}

/// Similarity, source and destination, best first.
fn similar(repository: &Repository, changes: &[Change]) -> Result<Vec<(usize, usize, usize)>> {
    let (removed, added) = removed_and_added(changes);
    if !(1..=MOST_PAIRS).contains(&removed.len().saturating_mul(added.len())) {
        return Ok(Vec::new());
    }
    let mut total = 0;
    let mut profiles = [Vec::new(), Vec::new()];
    for (candidates, profiles) in [removed, added].into_iter().zip(&mut profiles) {
        for (position, version) in candidates {
            if version.item.kind() == Item::FILE
                && let Some(contents) = version.contents(repository)?
            {
                total += contents.data.len();
                if total > MOST_BYTES {
                    return Ok(Vec::new());
                }
                profiles.push((position, file_name(version), Profile::of(&contents.data)));
            }
        }
    }
    let mut pairs = Vec::new();
    for (to, new_name, new) in &profiles[1] {
        for (from, old_name, old) in &profiles[0] {
            let similarity = old.similarity(new);
            if similarity >= LEAST_SIMILARITY {
                pairs.push((Reverse(similarity), old_name != new_name, *from, *to));
            }
        }
    }
    pairs.sort();
    let pairs = pairs.into_iter();
    Ok(pairs
        .map(|(best, _, from, to)| (best.0, from, to))
        .collect())
}

/// A file as a bag of lines, with long ones cut into pieces.
struct Profile {
    /// Each piece's hash and length, sorted.
    pieces: Vec<(u32, u32)>,
    size: usize,
}

impl Profile {
    fn of(bytes: &[u8]) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let text = bytes.replace("\r\n", "\n");
        let mut pieces: Vec<_> = (text.lines_with_terminator())
            .flat_map(|line| line.chunks(LONGEST_PIECE))
            .map(|piece| (hasher.hash_one(piece) as u32, piece.len() as u32))
            .collect();
        pieces.sort_unstable();
        let size = bytes.len();
        Self { pieces, size }
    }

    /// The bytes that both hold, in percent of the larger file.
    fn similarity(&self, other: &Self) -> usize {
        let larger = self.size.max(other.size).max(1) as u64;
        if (self.size.min(other.size) as u64) * 100 < larger * LEAST_SIMILARITY as u64 {
            return 0;
        }
        let mut others = other.pieces.iter().peekable();
        let mut shared = 0;
        for piece in &self.pieces {
            while others.next_if(|other| *other < piece).is_some() {}
            shared += others.next_if_eq(&piece).map_or(0, |it| u64::from(it.1));
        }
        (shared * 100 / larger) as usize
    }
}
