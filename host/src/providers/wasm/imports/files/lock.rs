//! The lock that puts one plugin and caller's writing calls in turn, across processes.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::sys;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub struct WriteLock {
    // The file goes first, so that the next call in the queue finds it free.
    _file: LockedFile,
    _place: OwnedMutexGuard<()>,
}

impl WriteLock {
    /// Blocks no thread, and holds nothing if it is dropped half way.
    pub async fn acquire(folder: &Path) -> io::Result<Self> {
        let place = queue_for(folder).lock_owned().await;
        // A waiter holds `turn`, so a busy process cannot take the lock straight back.
        let _turn = LockedFile::wait_for(&folder.join("turn")).await?;
        Ok(Self {
            _file: LockedFile::wait_for(&folder.join("lock")).await?,
            _place: place,
        })
    }
}

/// Calls of one process wait here in order, and only the first polls the files.
fn queue_for(folder: &Path) -> Arc<Mutex<()>> {
    static QUEUES: parking_lot::Mutex<BTreeMap<PathBuf, Weak<Mutex<()>>>> =
        parking_lot::Mutex::new(BTreeMap::new());
    let mut queues = QUEUES.lock();
    queues
        .get(folder)
        .and_then(Weak::upgrade)
        .unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::default();
            queues.insert(folder.into(), Arc::downgrade(&queue));
            queue
        })
}

/// The system releases it when its process dies.
pub struct LockedFile(File);

impl LockedFile {
    /// None if another holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let file = sys::open_private(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    async fn wait_for(path: &Path) -> io::Result<Self> {
        let mut pause = FIRST_PAUSE;
        loop {
            if let Some(locked) = Self::try_take(path)? {
                return Ok(locked);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause + pause / 4);
        }
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}
