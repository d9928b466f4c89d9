//! Reads a write-ahead log while it is written. The format is described in SQLite's `wal.c`.
//!
//! A log's *generation* lasts as long as its header, which holds random salts. Within one:
//!
//! - a committed frame never changes;
//! - the database file changes only at pages that have a committed frame, or by losing pages past
//!   the size that a commit gave it.
//!
//! A generation ends, by a new header or by the log being emptied or deleted, only when the
//! database file holds all of its commits.

use std::collections::HashMap;
use std::fs::File;
use std::mem;
use std::path::Path;

use toolcrib_sdk::{Result, bail};

use super::vfs::read_at;
use crate::files::{LOG, open_beside};

const HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
const MAGIC: u32 = 0x377f_0682;
const VERSION: u32 = 3_007_000;
const SALTS: std::ops::Range<usize> = 16..24;
/// Four times the size at which SQLite starts a log again, by default.
const MOST_HELD: usize = 16 << 20;
const LARGEST_READ: usize = 256 << 10;

/// The pages that some commits wrote.
#[derive(Default)]
pub struct Commits {
    /// Where in the log each page's last version is.
    pub offsets: HashMap<u64, u64>,
    /// The start of the log, which stays readable here after it is overwritten.
    held: Vec<u8>,
    /// The database's size in pages, after the last commit and at its smallest.
    pub size: Option<u64>,
    pub smallest_size: Option<u64>,
}

impl Commits {
    pub fn held(&self, offset: u64, length: usize) -> Option<&[u8]> {
        self.held
            .get(usize::try_from(offset).ok()?..)?
            .get(..length)
    }
}

/// One generation of a log.
pub struct Log {
    pub file: File,
    pub page_size: u64,
    pub commits: Commits,
    /// Bytes of an open transaction, which each scan must read again.
    pub uncommitted: u64,
    header: Vec<u8>,
    /// The number of each frame that ends a commit.
    commit_frames: Vec<u32>,
    /// Where the last commit's last frame is, and its header. At first, the log's own header.
    last: (u64, Vec<u8>),
    /// Where the next commit will start.
    end: u64,
    /// What SQLite's count of commits was when this generation began.
    earlier_commits: Option<u32>,
    holds_pages: bool,
}

pub enum Progress {
    SameGeneration,
    /// With the commits of the one that ended.
    NextGeneration(Commits),
    /// Some commits may have been missed.
    Lost,
}

impl Log {
    /// None if there is no valid header, and so no commit that the database file lacks.
    pub fn open(database: &Path) -> Result<Option<Self>> {
        let opened = open_beside(database, LOG, HEADER as u64)?;
        let Some((file, header)) = opened.filter(|(_, header)| header.len() == HEADER) else {
            return Ok(None);
        };
        let page_size = word(&header, 8);
        if word(&header, 0) & !1 != MAGIC
            || !(page_size.is_power_of_two() && (512..=65536).contains(&page_size))
            || checksum(is_big_endian(&header), [0, 0], &header[..24]) != stored_checksum(&header)
        {
            return Ok(None);
        }
        if word(&header, 4) != VERSION {
            bail!("{}{LOG} has an unknown format", database.display());
        }
        Ok(Some(Self {
            file,
            page_size: page_size.into(),
            commits: Commits {
                held: header.clone(),
                ..Commits::default()
            },
            uncommitted: 0,
            commit_frames: Vec::new(),
            last: (0, header.clone()),
            end: HEADER as u64,
            earlier_commits: None,
            holds_pages: true,
            header,
        }))
    }

    /// The commits so far. Of later ones, only the page numbers are kept.
    pub fn take_commits(&mut self) -> Commits {
        self.holds_pages = false;
        mem::take(&mut self.commits)
    }

    /// Reads on. After `SameGeneration`, `commits` has all that were made before this was called.
    pub fn advance(&mut self, database: &Path) -> Result<Progress> {
        let is_intact = self.scan_and_count(database)?;
        let Some(mut next) = Self::open(database)? else {
            return Ok(Progress::Lost);
        };
        if next.header == self.header && is_intact {
            return Ok(Progress::SameGeneration);
        }
        // A new generation adds one to the first salt, and overwrites the old from its start. So if
        // our last frame is still there after a scan, no later one was overwritten.
        if word(&next.header, 16) != word(&self.header, 16).wrapping_add(1) || !self.scan()? {
            return Ok(Progress::Lost);
        }
        // Later ones may still have been cut off, under `journal_size_limit`. The count shows that.
        next.holds_pages = self.holds_pages;
        next.scan_and_count(database)?;
        let seen = self.commit_frames.len() as u32;
        let expected = self.earlier_commits.map(|count| count.wrapping_add(seen));
        if expected.is_none() || next.earlier_commits != expected {
            return Ok(Progress::Lost);
        }
        Ok(Progress::NextGeneration(mem::replace(self, next).commits))
    }

    fn scan_and_count(&mut self, database: &Path) -> Result<bool> {
        let counted = match self.earlier_commits {
            None => self.read_commit_count(database),
            Some(_) => None,
        };
        let is_intact = self.scan()?;
        if let Some((count, last_frame)) = counted {
            let ours = self.commit_frames.partition_point(|&it| it <= last_frame);
            if self.commit_frames[..ours].last().unwrap_or(&0) == &last_frame {
                self.earlier_commits = Some(count.wrapping_sub(ours as u32));
            }
        }
        Ok(is_intact)
    }

    /// `iChange` and `mxFrame` of the wal-index, if it is whole and describes this generation.
    /// Nothing else is taken from that file, since a crash leaves it out of date.
    fn read_commit_count(&self, database: &Path) -> Option<(u32, u32)> {
        let (_, index) = open_beside(database, "-shm", 48).ok()??;
        let index: [u8; 48] = index.try_into().ok()?;
        let field = |at| word(&index, at).swap_bytes();
        let is_whole = checksum(false, [0, 0], &index[..40]) == [field(40), field(44)];
        (is_whole && index[32..40] == self.header[SALTS]).then(|| (field(8), field(16)))
    }

    /// Reads the commits after `end`, and tells whether the last one known is still in the file.
    fn scan(&mut self) -> Result<bool> {
        let frame_size = FRAME_HEADER + self.page_size as usize;
        let big_endian = is_big_endian(&self.header);
        let (mut at, mut sum) = (self.end, stored_checksum(&self.last.1));
        // Most scans find nothing, so the reads start small.
        let (mut buffer, mut pages) = (vec![0; frame_size], Vec::new());
        'log: loop {
            let length = read_at(&self.file, &mut buffer, at)?;
            for frame in buffer[..length].chunks_exact(frame_size) {
                let (header, page) = frame.split_at(FRAME_HEADER);
                sum = checksum(big_endian, checksum(big_endian, sum, &header[..8]), page);
                if header[8..16] != self.header[SALTS]
                    || sum != stored_checksum(header)
                    || word(header, 0) == 0
                {
                    break 'log;
                }
                if self.holds_pages && at < MOST_HELD as u64 {
                    self.commits.held.extend_from_slice(frame);
                }
                pages.push((u64::from(word(header, 0)), at + FRAME_HEADER as u64));
                let size = u64::from(word(header, 4));
                if size != 0 {
                    let commits = &mut self.commits;
                    commits.offsets.extend(pages.drain(..));
                    commits.size = Some(size);
                    commits.smallest_size = Some(commits.smallest_size.unwrap_or(size).min(size));
                    (self.last, self.end) = ((at, header.into()), at + frame_size as u64);
                    let number = (self.end - HEADER as u64) / frame_size as u64;
                    self.commit_frames.push(number as u32);
                }
                at += frame_size as u64;
            }
            if length < buffer.len() {
                break;
            }
            if length < LARGEST_READ {
                buffer.resize(length * 4, 0);
            }
        }
        // An open transaction may yet rewrite its frames, or roll back.
        self.uncommitted = at - self.end;
        let committed = usize::try_from(self.end).unwrap_or(usize::MAX);
        self.commits.held.truncate(committed);
        let (offset, expected) = &self.last;
        let length = read_at(&self.file, &mut buffer[..expected.len()], *offset)?;
        Ok(buffer[..length] == expected[..])
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn is_big_endian(header: &[u8]) -> bool {
    word(header, 0) & 1 == 1
}

/// It ends both the log's header and a frame's.
fn stored_checksum(header: &[u8]) -> [u32; 2] {
    [
        word(header, header.len() - 8),
        word(header, header.len() - 4),
    ]
}

fn checksum(big_endian: bool, [mut first, mut second]: [u32; 2], bytes: &[u8]) -> [u32; 2] {
    for pair in bytes.as_chunks::<8>().0 {
        let pair = match big_endian {
            true => u64::from_be_bytes(*pair).rotate_left(32),
            false => u64::from_le_bytes(*pair),
        };
        first = first.wrapping_add(pair as u32).wrapping_add(second);
        second = second.wrapping_add((pair >> 32) as u32).wrapping_add(first);
    }
    [first, second]
}
