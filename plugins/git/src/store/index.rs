//! The format of the index.

use std::io::{self, BufRead};
use std::time::Duration;

use gix_hash::{Kind as Hash, ObjectId};
use gix_object::bstr::BString;

use super::Item;
use super::pack::{array, damaged, read_distance, read_id};

const ASSUME_UNCHANGED: u16 = 0x8000;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// A longer name has this length in its flags.
const NAME_LENGTH: usize = 0xfff;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub path: BString,
    pub item: Item,
    /// Of the working file, when git last saw it match.
    pub modified: Duration,
    pub size: u32,
    pub stage: u16,
    pub is_assumed_unchanged: bool,
    pub is_skipped: bool,
    pub is_only_intended: bool,
    /// The time of the last status change, the device, the inode and the owners, which only git
    /// can compare. Where they are zero, it compares the contents.
    pub unix: [u32; 6],
}

impl Entry {
    /// One that says nothing of its working file.
    pub fn new(path: BString, item: Item) -> Self {
        Self {
            path,
            item,
            modified: Duration::ZERO,
            size: 0,
            stage: 0,
            is_assumed_unchanged: false,
            is_skipped: false,
            is_only_intended: false,
            unix: [0; 6],
        }
    }

    fn more_flags(&self) -> u16 {
        (u16::from(self.is_skipped) * SKIP_WORKTREE)
            | (u16::from(self.is_only_intended) * INTENT_TO_ADD)
    }
}

/// Versions 2 to 4 of the format.
pub fn parse(mut bytes: &[u8], hash: Hash) -> io::Result<Vec<Entry>> {
    let bytes = &mut bytes;
    let number = |bytes: &mut &[u8]| array(bytes).map(u32::from_be_bytes);
    let flags = |bytes: &mut &[u8]| array(bytes).map(u16::from_be_bytes);
    let (magic, version, count) = (array(bytes)?, number(bytes)?, number(bytes)?);
    if magic != *b"DIRC" || !(2..=4).contains(&version) {
        return Err(io::Error::other("it is not of version 2, 3 or 4"));
    }
    let (mut entries, mut path) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let start = bytes.len();
        let mut fields = [0; 10];
        for field in &mut fields {
            *field = number(bytes)?;
        }
        let [_, _, seconds, nanoseconds, _, _, mode, _, _, size] = fields;
        let (id, first) = (read_id(bytes, hash)?, flags(bytes)?);
        let second = match first & HAS_MORE_FLAGS {
            0 => 0,
            _ => flags(bytes)?,
        };
        // Version 4 says how much of the previous path to drop; the others pad to eight bytes.
        let dropped = match version {
            4 => read_distance(bytes)?,
            _ => path.len() as u64,
        };
        let kept = (path.len() as u64).checked_sub(dropped);
        path.truncate(kept.ok_or_else(|| damaged("it"))? as usize);
        bytes.read_until(0, &mut path)?;
        if path.pop() != Some(0) || path.len().min(NAME_LENGTH) != usize::from(first) & NAME_LENGTH
        {
            return Err(damaged("it"));
        }
        if version < 4 {
            let padding = (start - bytes.len()).wrapping_neg() % 8;
            bytes.split_off(..padding).ok_or_else(|| damaged("it"))?;
        }
        entries.push(Entry {
            path: path.clone().into(),
            item: Item { mode, id },
            modified: Duration::new(seconds.into(), nanoseconds),
            size,
            stage: first >> 12 & 3,
            is_assumed_unchanged: first & ASSUME_UNCHANGED != 0,
            is_skipped: second & SKIP_WORKTREE != 0,
            is_only_intended: second & INTENT_TO_ADD != 0,
            unix: [0, 1, 4, 5, 7, 8].map(|at| fields[at]),
        });
    }
    while bytes.len() > hash.len_in_bytes() {
        // An extension with a lower-case name changes what the entries mean.
        if array::<4>(bytes)?[0].is_ascii_lowercase() {
            return Err(io::Error::other("a split or sparse index is not supported"));
        }
        let length = number(bytes)? as usize;
        bytes.split_off(..length).ok_or_else(|| damaged("it"))?;
    }
    Ok(entries)
}

fn checksum(bytes: &[u8], hash: Hash) -> io::Result<ObjectId> {
    let mut hasher = gix_hash::hasher(hash);
    hasher.update(bytes);
    hasher.try_finalize().map_err(|_| damaged("it"))
}

/// With `index.skipHash`, git writes zeros for it.
pub fn has_right_checksum(bytes: &[u8], hash: Hash) -> bool {
    let (body, end) = bytes.split_at(bytes.len().saturating_sub(hash.len_in_bytes()));
    end == hash.null().as_bytes() || checksum(body, hash).is_ok_and(|id| id.as_bytes() == end)
}

/// Version 4 if `is_compact`. No extension is written: git makes its caches again.
pub fn encode(entries: &[&Entry], is_compact: bool, hash: Hash) -> io::Result<Vec<u8>> {
    let has_more_flags = entries.iter().any(|entry| entry.more_flags() != 0);
    let version = if is_compact {
        4
    } else {
        2 + u32::from(has_more_flags)
    };
    let mut bytes = [
        *b"DIRC",
        version.to_be_bytes(),
        (entries.len() as u32).to_be_bytes(),
    ]
    .concat();
    let mut previous: &[u8] = b"";
    for entry in entries {
        let (start, time, unix) = (bytes.len(), entry.modified, entry.unix);
        let fields = [
            &unix[..2],
            &[time.as_secs() as u32, time.subsec_nanos()],
            &unix[2..4],
            &[entry.item.mode],
            &unix[4..],
            &[entry.size],
        ];
        bytes.extend(fields.into_iter().flatten().flat_map(|it| it.to_be_bytes()));
        bytes.extend(entry.item.id.as_bytes());
        let flags = (u16::from(entry.is_assumed_unchanged) * ASSUME_UNCHANGED)
            | (u16::from(entry.more_flags() != 0) * HAS_MORE_FLAGS)
            | (entry.stage << 12)
            | entry.path.len().min(NAME_LENGTH) as u16;
        bytes.extend(flags.to_be_bytes());
        if entry.more_flags() != 0 {
            bytes.extend(entry.more_flags().to_be_bytes());
        }
        let mut shared = 0;
        if is_compact {
            let pairs = previous.iter().zip(entry.path.iter());
            shared = pairs.take_while(|(one, other)| one == other).count();
            let (at, mut dropped) = (bytes.len(), previous.len() - shared);
            bytes.push(dropped as u8 & 0x7f);
            while dropped >= 0x80 {
                dropped = (dropped >> 7) - 1;
                bytes.insert(at, dropped as u8 | 0x80);
            }
        }
        bytes.extend(entry.path[shared..].iter().chain(&[0]));
        if !is_compact {
            bytes.resize(start + (bytes.len() - start).next_multiple_of(8), 0);
        }
        previous = &entry.path;
    }
    let id = checksum(&bytes, hash)?;
    bytes.extend(id.as_bytes());
    Ok(bytes)
}
