//! A database as it was at one commit, and the checks that each read from it was valid.
//!
//! By the rules in [`super::wal`], a page of the database file is the snapshot's if the log, read
//! afterwards, shows no later commit to it. A copy of some pages, however torn, is the last commit's
//! once every commit made since before the copy began is laid over it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use toolcrib_sdk::{Error, Result, bail};

use super::vfs::read_at;
use super::wal::{Commits, Log, Progress};
use crate::files::{JOURNAL, LOG, Stamp, is_pending};

/// The unit of copying: the largest page size, so no page spans two.
const BLOCK: u64 = 64 << 10;
/// Half of the default memory limit.
const MOST_BLOCKS: usize = (128 << 20) / BLOCK as usize;
/// Well under the time in which the fastest writer fills a log of the default size.
const CHECK_INTERVAL: Duration = Duration::from_millis(2);

pub enum Obstacle {
    Journal,
    Writer,
}

/// What failed attempts have shown of the blocks that a query needs.
#[derive(Default)]
pub struct Wanted {
    read: BTreeSet<u64>,
    replaced: BTreeSet<u64>,
    /// The database's length at the last attempt.
    length: Option<u64>,
}

impl Wanted {
    /// A table may have grown into the blocks that the file has gained.
    fn blocks(&self, length: u64) -> BTreeSet<u64> {
        let gained = self
            .length
            .map_or(0..0, |old| old / BLOCK..length.div_ceil(BLOCK));
        let fits = self.read.len() <= MOST_BLOCKS;
        let needed = if fits { &self.read } else { &self.replaced };
        needed
            .iter()
            .copied()
            .chain(gained)
            .take(MOST_BLOCKS)
            .collect()
    }
}

/// How changes to the database file are noticed.
enum Watch {
    Log(Box<Log>),
    /// With no log, the file held every commit, and must not change at all.
    File(Stamp),
    /// They no longer can be, so only what is in memory is valid.
    Lost,
}

pub struct Snapshot {
    path: PathBuf,
    file: File,
    pub length: u64,
    page_size: u64,
    watch: Watch,
    next_check: Instant,
    /// These come before `copied`, which comes before `file`.
    logged: Commits,
    /// Whether the generation of `logged` has ended, which put all of it in `file`.
    is_checkpointed: bool,
    copied: HashMap<u64, Vec<u8>>,
    /// The pages that later commits wrote, and the fewest that one left.
    changed: HashSet<u64>,
    smallest_size: u64,
    /// What was read since the last check: pages of the database file, and any from the log's.
    unchecked_pages: Vec<u64>,
    has_unchecked_frames: bool,
    blocks_read: BTreeSet<u64>,
    blocks_replaced: BTreeSet<u64>,
    is_valid: bool,
    failure: Option<Error>,
}

impl Snapshot {
    pub fn take(path: &Path, wanted: &Wanted) -> Result<Result<Self, Obstacle>> {
        let stamp = Stamp::of(path)?;
        let (length, is_settled) = (stamp.length, stamp.is_settled());
        // SQLite too ignores a log beside an empty file.
        let (page_size, watch) = match Log::open(path)?.filter(|_| length > 0) {
            Some(log) if stamp.page_size() == Some(log.page_size) => {
                (log.page_size, Watch::Log(log.into()))
            }
            Some(_) if Stamp::of(path)? != stamp => return Ok(Err(Obstacle::Writer)),
            Some(_) => bail!(
                "{}{LOG} is the log of another database: its page size differs",
                path.display()
            ),
            None if !is_settled => return Ok(Err(Obstacle::Writer)),
            None if is_pending(path, JOURNAL)? => return Ok(Err(Obstacle::Journal)),
            None => (BLOCK, Watch::File(stamp)),
        };
        let mut snapshot = Self {
            path: path.into(),
            file: File::open(path)?,
            length,
            page_size,
            watch,
            next_check: Instant::now(),
            logged: Commits::default(),
            is_checkpointed: false,
            copied: HashMap::new(),
            changed: HashSet::new(),
            smallest_size: u64::MAX,
            unchecked_pages: Vec::new(),
            has_unchecked_frames: false,
            blocks_read: BTreeSet::new(),
            blocks_replaced: BTreeSet::new(),
            is_valid: true,
            failure: None,
        };
        let is_copied = snapshot.copy(wanted.blocks(length))?;
        Ok(is_copied.then_some(snapshot).ok_or(Obstacle::Writer))
    }

    /// Copies these blocks, then fixes the snapshot at the last commit.
    fn copy(&mut self, blocks: BTreeSet<u64>) -> Result<bool> {
        for block in blocks {
            let mut bytes = vec![0; BLOCK as usize];
            read_at(&self.file, &mut bytes, block * BLOCK)?;
            self.copied.insert(block, bytes);
            if Instant::now() >= self.next_check && !self.update_copy()? {
                return Ok(false);
            }
        }
        let is_copied = self.update_copy()?;
        if let Watch::Log(log) = &mut self.watch {
            self.logged = log.take_commits();
            self.length = (self.logged.size).map_or(self.length, |size| size * self.page_size);
        }
        Ok(is_copied)
    }

    fn update_copy(&mut self) -> Result<bool> {
        loop {
            // This is the snapshot's length if the generation then proves to have no commit.
            self.length = self.file.metadata()?.len();
            let ended = match self.advance()? {
                Progress::SameGeneration => return Ok(true),
                Progress::NextGeneration(ended) => ended,
                Progress::Lost => return Ok(false),
            };
            for (page, &offset) in &ended.offsets {
                let start = (page - 1) * self.page_size;
                if let Some(block) = self.copied.get_mut(&(start / BLOCK)) {
                    let Some(bytes) = ended.held(offset, self.page_size as usize) else {
                        return Ok(false);
                    };
                    block[(start % BLOCK) as usize..][..bytes.len()].copy_from_slice(bytes);
                }
            }
        }
    }

    fn advance(&mut self) -> Result<Progress> {
        let mut interval = CHECK_INTERVAL;
        let progress = match &mut self.watch {
            Watch::Log(log) => {
                let progress = log.advance(&self.path)?;
                // Keeps the scans of a large open transaction to a small share of the time.
                interval += Duration::from_nanos(log.uncommitted * 16);
                progress
            }
            Watch::File(stamp) if Stamp::read(&self.path)? == *stamp => Progress::SameGeneration,
            Watch::File(_) | Watch::Lost => Progress::Lost,
        };
        self.next_check = Instant::now() + interval;
        Ok(progress)
    }

    /// Reads all or part of one page. After an invalid read the query still goes on, to show
    /// what the next attempt should copy.
    pub fn read(&mut self, buffer: &mut [u8], start: u64) -> Option<usize> {
        let length = self.read_unchecked(buffer, start);
        let length = length.map_err(|error| self.failure = Some(error)).ok();
        self.check_if_due();
        length
    }

    fn read_unchecked(&mut self, buffer: &mut [u8], start: u64) -> Result<usize> {
        let (page, block) = (start / self.page_size + 1, start / BLOCK);
        let within_page = start % self.page_size;
        if start >= self.length {
            return Ok(0);
        }
        self.blocks_read.insert(block);
        let logged = (self.logged.offsets.get(&page)).map(|offset| offset + within_page);
        let in_memory = match logged {
            Some(offset) => self.logged.held(offset, buffer.len()),
            None => (self.copied.get(&block))
                .and_then(|bytes| bytes[(start % BLOCK) as usize..].get(..buffer.len())),
        };
        if let Some(bytes) = in_memory {
            buffer.copy_from_slice(bytes);
            return Ok(buffer.len());
        }
        if let (Some(offset), Watch::Log(log), false) = (logged, &self.watch, self.is_checkpointed)
        {
            self.has_unchecked_frames = true;
            return Ok(read_at(&log.file, buffer, offset)?);
        }
        self.unchecked_pages.push(page);
        Ok(read_at(&self.file, buffer, start)?)
    }

    pub fn check_if_due(&mut self) {
        if Instant::now() >= self.next_check
            && let Err(error) = self.check()
        {
            self.failure = Some(error);
        }
    }

    /// Finds out whether what was read since the last check was the snapshot's.
    fn check(&mut self) -> Result<()> {
        loop {
            match self.advance()? {
                Progress::SameGeneration => break,
                Progress::NextGeneration(ended) => self.note_changes(ended),
                Progress::Lost => self.watch = Watch::Lost,
            }
            self.is_checkpointed = true;
            self.is_valid &= !self.has_unchecked_frames;
            if matches!(self.watch, Watch::Lost) {
                self.is_valid &= self.unchecked_pages.is_empty();
                break;
            }
        }
        if let Watch::Log(log) = &mut self.watch {
            let commits = log.take_commits();
            self.note_changes(commits);
        }
        self.has_unchecked_frames = false;
        for page in self.unchecked_pages.drain(..) {
            if self.changed.contains(&page) || page > self.smallest_size {
                self.is_valid = false;
                (self.blocks_replaced).insert((page - 1) * self.page_size / BLOCK);
            }
        }
        Ok(())
    }

    fn note_changes(&mut self, commits: Commits) {
        self.changed.extend(commits.offsets.into_keys());
        self.smallest_size = (self.smallest_size).min(commits.smallest_size.unwrap_or(u64::MAX));
    }

    /// Whether every read was valid. Adds what was read to `wanted`.
    pub fn finish(mut self, wanted: &mut Wanted) -> Result<bool> {
        if let Some(error) = self.failure {
            return Err(error.context(format!("cannot read {}", self.path.display())));
        }
        if self.has_unchecked_frames || !self.unchecked_pages.is_empty() {
            self.check()?;
        }
        wanted.read.append(&mut self.blocks_read);
        wanted.replaced.append(&mut self.blocks_replaced);
        wanted.length = Some(self.length);
        Ok(self.is_valid)
    }
}
