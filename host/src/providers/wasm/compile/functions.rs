//! Machine code for single functions, kept from one build of a plugin to the next.
//!
//! Nearly all of a Python or JavaScript plugin is its interpreter, which an edit leaves as it was.
//! Cranelift keys each function by a hash of its code, so plugins can share these safely. The hash
//! also covers leftovers of the function before, so the next few builds each miss some, and add them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use parking_lot::Mutex;

use super::cache::Cache;
use crate::home::disk;

/// Less code than this is compiled about as fast as it is looked up.
const WORTH_KEEPING: usize = 2 << 20;

/// About two interpreters' worth.
const MOST_STORED: usize = 96 << 20;

#[derive(Debug)]
pub struct Functions {
    /// The digest of the interpreter's code.
    digest: String,
    /// One file from each build that added to them: keys and values, each after its length.
    files: Vec<Vec<u8>>,
    /// Each value's file, and its place there.
    index: HashMap<Vec<u8>, (usize, Range<usize>)>,
    added: Mutex<HashMap<Vec<u8>, Vec<u8>>>,
}

fn extension(file: usize) -> String {
    format!("functions-{file}")
}

impl Functions {
    pub fn for_code(cache: &Cache, largest_code_section: &[u8]) -> Option<Self> {
        if largest_code_section.len() < WORTH_KEEPING {
            return None;
        }
        let digest = disk::digest(largest_code_section);
        let read = |file| cache.read(&digest, &extension(file)).ok();
        let files: Vec<_> = (0..).map_while(read).collect();
        let mut index = HashMap::new();
        for (file, bytes) in files.iter().enumerate() {
            let mut end = 0;
            let mut field = || {
                let length = u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?) as usize;
                let range = end + 4..end + 4 + length;
                end = range.end;
                (end <= bytes.len()).then_some(range)
            };
            let entry = || Some((bytes[field()?].to_vec(), (file, field()?)));
            index.extend(std::iter::from_fn(entry));
        }
        Some(Self {
            digest,
            files,
            index,
            added: Mutex::default(),
        })
    }

    /// Adds this build's functions, unless the stored ones served well enough.
    pub fn save(&self, cache: &Cache) {
        let added = self.added.lock();
        let stored: usize = self.files.iter().map(Vec::len).sum();
        let size: usize = added.values().map(Vec::len).sum();
        if size <= stored / 50 || stored >= MOST_STORED {
            return;
        }
        let mut bytes = Vec::new();
        for field in added.iter().flat_map(|(key, value)| [key, value]) {
            bytes.extend((field.len() as u32).to_le_bytes());
            bytes.extend(field);
        }
        // Failing here costs only time on the next build.
        let _ = cache.write(&self.digest, &extension(self.files.len()), &bytes);
    }
}

impl wasmtime::CacheStore for Functions {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self.index.get(key) {
            Some((file, range)) => Some(Cow::Borrowed(&self.files[*file][range.clone()])),
            // Most trampolines are alike.
            None => self.added.lock().get(key).cloned().map(Cow::Owned),
        }
    }

    fn insert(&self, key: &[u8], value: Vec<u8>) -> bool {
        self.added.lock().insert(key.to_vec(), value);
        true
    }
}
