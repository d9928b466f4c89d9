//! Counts and short lists, for a result that tells what happened to a tree.

use std::fmt;

/// Of a longer list, the rest is only counted.
const SAMPLE_BYTES: usize = 4000;

#[derive(Default)]
pub struct Tally {
    pub files: usize,
    pub folders: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { files, folders } = *self;
        let file = if files == 1 { "file" } else { "files" };
        let folder = if folders == 1 {
            "directory"
        } else {
            "directories"
        };
        write!(out, "{files} {file} and {folders} {folder}")
    }
}

/// The start of a list, with a line per item.
#[derive(Default)]
pub struct Sample {
    shown: String,
    pub count: usize,
    more: usize,
}

impl Sample {
    pub fn push(&mut self, line: &str) {
        if self.shown.len() < SAMPLE_BYTES {
            self.shown
                .extend([if self.count == 0 { "" } else { "\n" }, line]);
        } else {
            self.more += 1;
        }
        self.count += 1;
    }
}

impl FromIterator<String> for Sample {
    fn from_iter<I: IntoIterator<Item = String>>(lines: I) -> Self {
        let mut sample = Self::default();
        lines.into_iter().for_each(|line| sample.push(&line));
        sample
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.more {
            0 => write!(out, "{}", self.shown),
            more => write!(out, "{}\nand {more} more", self.shown),
        }
    }
}
