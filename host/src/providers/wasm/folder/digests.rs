//! The digests of a plugins folder's files as last seen, which spares a start from hashing them.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::home::{Home, Stamp, disk};

pub struct KnownDigests {
    file: PathBuf,
    digests: HashMap<Stamp, String>,
}

impl KnownDigests {
    pub fn read(home: &Home) -> Self {
        let folder = disk::digest(home.plugins.as_os_str().as_encoded_bytes());
        let file = home.root.join("cache").join(format!("{folder}.stamps"));
        // Without a change time, a copy can keep another file's stamp.
        let stored = std::fs::read(&file)
            .ok()
            .filter(|_| cfg!(unix))
            .unwrap_or_default();
        let pairs: Vec<(Stamp, String)> = serde_json::from_slice(&stored).unwrap_or_default();
        Self {
            file,
            digests: pairs.into_iter().collect(),
        }
    }

    pub fn get(&self, stamp: &Stamp) -> Option<&str> {
        self.digests.get(stamp).map(String::as_str)
    }

    pub fn replace(&mut self, digests: HashMap<Stamp, String>) {
        if digests != self.digests {
            self.digests = digests;
            let text = serde_json::to_vec(&Vec::from_iter(&self.digests)).unwrap_or_default();
            // Failing costs only time at the next start.
            disk::replace(&self.file, &text).ok();
        }
    }
}
