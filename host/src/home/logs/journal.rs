//! Rotated files of JSON Lines that several servers append to.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::home::{Home, disk};

/// `logs/STEM.jsonl`, and behind it `STEM.1.jsonl`, `STEM.2.jsonl` and so on.
pub struct Journal {
    folder: PathBuf,
    stem: &'static str,
}

impl Journal {
    pub fn new(home: &Home, stem: &'static str) -> Self {
        Self {
            folder: home.root.join("logs"),
            stem,
        }
    }

    /// Age 0 is the file being written.
    pub fn path(&self, age: u8) -> PathBuf {
        self.folder.join(match age {
            0 => format!("{}.jsonl", self.stem),
            _ => format!("{}.{age}.jsonl", self.stem),
        })
    }

    fn lock(&self) -> io::Result<File> {
        disk::lock(&self.folder.join(format!(".{}.lock", self.stem)))
    }

    pub fn append(&self, lines: &[u8], file_size: u64, keep: u8) -> io::Result<()> {
        let _lock = self.lock()?;
        let open = || {
            disk::private_file()
                .read(true)
                .append(true)
                .create(true)
                .open(self.path(0))
        };
        let mut file = open()?;
        let length = file.metadata()?.len();
        if length > 0 && length + lines.len() as u64 > file_size {
            drop(file);
            self.rotate(keep)?;
            file = open()?;
        } else if length > 0 {
            // A server that was killed may have left half a line.
            let mut last = [0];
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
            if last != *b"\n" {
                file.write_all(b"\n")?;
            }
        }
        file.write_all(lines)
    }

    fn rotate(&self, keep: u8) -> io::Result<()> {
        for age in keep..=u8::MAX {
            if disk::found(fs::remove_file(self.path(age)))?.is_none() {
                break;
            }
        }
        for age in (0..keep).rev() {
            disk::found(fs::rename(self.path(age), self.path(age + 1)))?;
        }
        Ok(())
    }

    /// Starts to read at the oldest line.
    pub fn read(self) -> io::Result<Reader> {
        // A log on a read-only disk cannot be locked, and is not being rotated either.
        let _lock = self.folder.exists().then(|| self.lock());
        let open = |age| disk::found(File::open(self.path(age)).map(BufReader::new)).transpose();
        let files = (0..=u8::MAX).filter_map(open).collect::<io::Result<_>>()?;
        Ok(Reader {
            journal: self,
            files,
            line: Vec::new(),
        })
    }
}

pub struct Reader {
    journal: Journal,
    /// Newest first.
    files: Vec<BufReader<File>>,
    line: Vec<u8>,
}

impl Reader {
    /// The next whole line. After None, a later call gives what has been written since.
    pub fn next_line(&mut self) -> io::Result<Option<String>> {
        loop {
            if let Some(file) = self.files.last_mut() {
                file.read_until(b'\n', &mut self.line)?;
                if self.line.ends_with(b"\n") {
                    let line = String::from_utf8_lossy(self.line.trim_ascii_end()).into_owned();
                    self.line.clear();
                    return Ok(Some(line));
                }
            }
            if self.files.len() > 1 {
                self.files.pop();
                self.line.clear();
            } else if let Some(newer) = self.newer_file()? {
                self.files.insert(0, BufReader::new(newer));
            } else {
                return Ok(None);
            }
        }
    }

    /// The file being written, unless it is the one being read. Files only grow, so length tells.
    fn newer_file(&self) -> io::Result<Option<File>> {
        let own_length = || {
            self.files
                .first()
                .map(|file| Ok(file.get_ref().metadata()?.len()))
                .transpose()
        };
        let before: io::Result<_> = own_length();
        let Some(file) = disk::found(File::open(self.journal.path(0)))? else {
            return Ok(None);
        };
        let length = Some(file.metadata()?.len());
        Ok((length < before? || length > own_length()?).then_some(file))
    }
}

/// Starts a line with the format's version and the time.
pub fn begin_line(line: &mut Vec<u8>) {
    line.extend_from_slice(b"{\"v\":1,\"time\":\"");
    write_time(line);
    line.push(b'"');
}

/// `key` must need no escaping.
pub fn field<T: serde::Serialize + ?Sized>(line: &mut Vec<u8>, key: &str, value: &T) {
    line.extend_from_slice(b",\"");
    line.extend_from_slice(key.as_bytes());
    line.extend_from_slice(b"\":");
    serde_json::to_writer(line, value).expect("text and numbers always serialise");
}

pub fn end_line(line: &mut Vec<u8>) {
    line.extend_from_slice(b"}\n");
}

/// RFC 3339 in UTC, to the millisecond. The text is made once for all calls in that millisecond.
pub fn write_time(line: &mut Vec<u8>) {
    thread_local!(static LAST: RefCell<(i64, String)> = const { RefCell::new((-1, String::new())) });
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as i64;
    LAST.with_borrow_mut(|(moment, text)| {
        if *moment != now {
            *moment = now;
            *text = format!(
                "{:.3}",
                jiff::Timestamp::from_millisecond(now).unwrap_or_default()
            );
        }
        line.extend_from_slice(text.as_bytes());
    });
}
