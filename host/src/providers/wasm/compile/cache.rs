//! Compiled code and descriptions by digest, shared by every server on one home.
//!
//! Files appear by rename and never change. A description is an entry of its own, which outlasts
//! the code when toolcrib or wasmtime is updated.

use std::fs::{File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, OpenOptions};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::Stage;
use crate::home::disk;
use crate::model::Description;

/// Change this when the same bytes would be described differently.
const FORMAT: u32 = 5;

/// Use is recorded no more often, so that a start usually writes nothing.
const USE_RECORDED_EVERY: Duration = Duration::from_secs(3600);

/// A newer entry may be about to be read by the server that asked for it.
const SAFE_FROM_EVICTION: Duration = Duration::from_secs(10);

pub struct Cache {
    path: PathBuf,
    /// Tells apart code that another version or another layout made.
    code_version: u64,
}

/// While this lives, no other process compiles or evicts the entry.
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        // At worst a waiter and a newcomer then both do the work.
        std::fs::remove_file(&self.path).ok();
    }
}

impl Cache {
    pub fn open(path: &Path, engine: &Engine) -> io::Result<Self> {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        env!("CARGO_PKG_VERSION").hash(&mut hasher);
        let cache = Self {
            path: path.to_owned(),
            code_version: hasher.finish(),
        };
        cache.ensure_private()?;
        Ok(cache)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Compiled code runs unchecked, so whoever can write here can run anything.
    fn ensure_private(&self) -> io::Result<()> {
        disk::make_private_folder(&self.path)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, PermissionsExt};
            if std::fs::metadata(&self.path)?.mode() & 0o022 != 0 {
                std::fs::set_permissions(&self.path, PermissionsExt::from_mode(0o700))?;
            }
        }
        Ok(())
    }

    /// Opened anew each time, since the folder may be deleted under a running server.
    fn folder(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.path, cap_std::ambient_authority())
    }

    fn file(&self, entry: Stage, digest: &str, extension: &str) -> PathBuf {
        self.path.join(match entry {
            Stage::Description => format!("{digest}-{FORMAT}.{extension}"),
            Stage::Code => format!("{digest}-{:016x}.{extension}", self.code_version),
        })
    }

    pub fn description(&self, digest: &str) -> Option<Description> {
        let text = read_used(&self.file(Stage::Description, digest, "json")).ok()?;
        serde_json::from_slice(&text).ok()
    }

    pub fn write_description(&self, description: &Description) -> io::Result<()> {
        let file = self.file(Stage::Description, &description.digest, "json");
        disk::replace(&file, &serde_json::to_vec(description)?)
    }

    /// Reads a file of the entry for the code.
    pub fn read(&self, digest: &str, extension: &str) -> io::Result<Vec<u8>> {
        read_used(&self.file(Stage::Code, digest, extension))
    }

    pub fn write(&self, digest: &str, extension: &str, bytes: &[u8]) -> io::Result<()> {
        disk::replace(&self.file(Stage::Code, digest, extension), bytes)
    }

    pub fn open_code(&self, digest: &str) -> io::Result<File> {
        open_used(&self.file(Stage::Code, digest, "code"))
    }

    pub fn has_code(&self, digest: &str) -> bool {
        self.open_code(digest).is_ok()
    }

    #[expect(unsafe_code)]
    pub fn component(&self, engine: &Engine, digest: &str) -> anyhow::Result<Component> {
        let path = self.file(Stage::Code, digest, "code");
        // SAFETY: only our compiler writes to this private folder, and it never changes a file.
        Ok(unsafe { Component::deserialize_file(engine, path) }?)
    }

    /// Waits for any other process that is working on the entry.
    pub fn claim(&self, entry: Stage, digest: &str) -> io::Result<Claim> {
        self.ensure_private()?;
        let path = self.file(entry, digest, "lock");
        let _lock = disk::lock(&path)?;
        Ok(Claim { path, _lock })
    }

    /// Removes the locks that killed compilers left, then the least recently used entries over `most` bytes.
    pub fn trim(&self, most: u64) -> io::Result<()> {
        let folder = self.folder()?;
        let mut entries = std::collections::HashMap::<String, CachedPlugin>::new();
        for file in folder.entries()?.flatten() {
            let (Ok(name), Ok(facts)) = (file.file_name().into_string(), file.metadata()) else {
                continue;
            };
            let Some((stem, extension)) = name.split_once('.') else {
                continue;
            };
            let entry = entries.entry(stem.to_owned()).or_default();
            entry.bytes += facts.len();
            entry.used = entry
                .used
                .max(facts.modified().ok().map(|time| time.into_std()));
            entry.is_only_lock = entry.files.is_empty() && extension == "lock";
            entry.files.push(name);
        }
        let mut total: u64 = entries.values().map(|entry| entry.bytes).sum();
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|(_, entry)| entry.used);
        for (stem, entry) in entries {
            let is_recent = entry
                .used
                .is_some_and(|time| age(time) < SAFE_FROM_EVICTION);
            if is_recent || (total <= most && !entry.is_only_lock) {
                continue;
            }
            let lock_name = format!("{stem}.lock");
            let lock = open_lock(&folder, &lock_name)?;
            if let Err(TryLockError::WouldBlock) = lock.try_lock() {
                continue;
            }
            for name in entry.files.iter().chain([&lock_name]) {
                folder.remove_file(name).ok();
            }
            total -= entry.bytes;
        }
        Ok(())
    }
}

#[derive(Default)]
struct CachedPlugin {
    files: Vec<String>,
    bytes: u64,
    used: Option<SystemTime>,
    is_only_lock: bool,
}

/// Reads code from a file that `Cache::open_code` gave, which may have left the cache since.
#[expect(unsafe_code)]
pub fn component_from(engine: &Engine, mut code: File) -> anyhow::Result<Component> {
    let mut bytes = Vec::new();
    code.rewind()?;
    code.read_to_end(&mut bytes)?;
    // SAFETY: as in `Cache::component`.
    Ok(unsafe { Component::deserialize(engine, bytes) }?)
}

/// Opens a file, and records the use.
fn open_used(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    if age(file.metadata()?.modified()?) > USE_RECORDED_EVERY {
        file.set_modified(SystemTime::now()).ok();
    }
    Ok(file)
}

fn read_used(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_used(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn open_lock(folder: &Dir, name: &str) -> io::Result<File> {
    Ok(folder
        .open_with(name, OpenOptions::new().create(true).write(true))?
        .into_std())
}

fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}
