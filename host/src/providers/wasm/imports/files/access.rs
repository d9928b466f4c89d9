//! What the current call may do and has used. Open files share it, since they can outlive a call.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::layout::Area;
use super::lock::WriteLock;
use super::quota::Quota;
use super::{ErrorCode, Result};
use crate::policy::Incidents;
use crate::policy::{Denial, Limit, Settings};
use crate::providers::PluginContext;
use crate::providers::wasm::instance::lanes::OwnThread;

pub struct CallAccess {
    plugin: Arc<PluginContext>,
    thread: OwnThread,
    pub settings: Arc<Settings>,
    pub incidents: Incidents,
    /// Holds this plugin and caller's `/data` and lock.
    folder: Option<PathBuf>,
    /// Each open file holds a clone.
    open_files: Slot,
    state: Mutex<State>,
}

/// One of the files that an instance may have open.
pub type Slot = Arc<()>;

#[derive(Default)]
struct State {
    read_only: bool,
    written: u64,
    quota: Option<Quota>,
    lock: Option<WriteLock>,
}

impl CallAccess {
    pub fn new(
        plugin: &Arc<PluginContext>,
        caller_folder: &str,
        incidents: &Incidents,
        thread: &OwnThread,
    ) -> Self {
        let settings = &plugin.settings;
        let data = settings.grants.data.as_ref();
        Self {
            plugin: plugin.clone(),
            thread: thread.clone(),
            settings: settings.clone(),
            incidents: incidents.clone(),
            folder: data.map(|data| data.join("callers").join(caller_folder)),
            open_files: Slot::default(),
            state: Mutex::default(),
        }
    }

    pub fn begin(&self, read_only: bool) {
        self.state.lock().read_only = read_only;
    }

    pub fn end(&self) {
        *self.state.lock() = State::default();
    }

    pub fn data_folder(&self) -> Result<PathBuf> {
        Ok(self.folder()?.join("data"))
    }

    fn folder(&self) -> Result<&PathBuf> {
        self.folder.as_ref().ok_or(ErrorCode::NoEntry)
    }

    /// Whether the call must wait for the lock before it touches `area`.
    pub fn must_wait(&self, area: Area) -> bool {
        let state = self.state.lock();
        state.lock.is_none()
            && match area {
                Area::Grant(_) => self.is_writable(area) && !state.read_only,
                Area::Data => true,
                Area::Scratch => false,
            }
    }

    /// Precedes the call's first use of `area`.
    pub async fn enter(&self, area: Area) -> Result<()> {
        self.thread.claim().await;
        if self.must_wait(area) {
            let lock = WriteLock::acquire(self.folder()?).await;
            self.state.lock().lock = Some(lock.map_err(|error| self.home_failed(error))?);
        }
        Ok(())
    }

    /// A revoked call is stopped at its next pause, and reaches no file until then.
    pub fn check_not_revoked(&self) -> Result<()> {
        if self.plugin.revoked.is_cancelled() {
            return Err(ErrorCode::Access);
        }
        Ok(())
    }

    fn is_writable(&self, area: Area) -> bool {
        match area {
            Area::Grant(index) => self.settings.grants.mounts[index].writable,
            Area::Data | Area::Scratch => true,
        }
    }

    pub fn check_write(&self, area: Area, path: &str) -> Result<()> {
        if !self.is_writable(area) {
            Err(self.deny(Denial::Write(path.into())))
        } else if area != Area::Scratch && self.state.lock().read_only {
            Err(self.deny(Denial::ReadOnlyTool(path.into())))
        } else {
            Ok(())
        }
    }

    /// Accounts for writing `written` bytes, of which `growth` take new space.
    pub fn charge(&self, area: Area, written: u64, growth: u64) -> Result<()> {
        let limits = &self.settings.limits;
        let mut state = self.state.lock();
        let total = state.written.saturating_add(written);
        if total > limits.disk {
            return Err(self.exceed(Limit::Disk));
        }
        if area == Area::Data && growth > 0 {
            let quota = match &mut state.quota {
                Some(quota) => quota,
                none => {
                    let opened = Quota::open(self.folder()?, self.data_folder()?);
                    none.insert(self.note_full_disk(area, opened)?)
                }
            };
            if !self.note_full_disk(area, quota.reserve(growth, limits.data))? {
                return Err(self.exceed(Limit::Data));
            }
        }
        state.written = total;
        Ok(())
    }

    pub fn slot(&self) -> Result<Slot> {
        if Arc::strong_count(&self.open_files) > self.settings.limits.open_files as usize {
            return Err(self.exceed(Limit::OpenFiles));
        }
        Ok(self.open_files.clone())
    }

    pub fn deny(&self, denial: Denial) -> ErrorCode {
        self.incidents.deny(denial);
        ErrorCode::Access
    }

    /// Refuses what no grant allows. `action` follows "may not".
    pub fn forbid(&self, action: String) -> ErrorCode {
        self.incidents.deny(Denial::Forbidden(action));
        ErrorCode::NotPermitted
    }

    /// Guests report a full disk as an "I/O error", or not at all, so the caller is told.
    pub fn note_full_disk<T>(&self, area: Area, result: io::Result<T>) -> Result<T> {
        match result {
            Err(error) if is_full_disk(&error) => {
                self.incidents.exceed(match area {
                    Area::Grant(index) => Limit::GrantDiskFull(index),
                    Area::Data | Area::Scratch => Limit::HomeDiskFull,
                });
                Err(ErrorCode::InsufficientSpace)
            }
            result => Ok(result?),
        }
    }

    /// A guest would blame its own path for a fault in toolcrib's home, so the caller is told.
    pub fn home_failed(&self, error: io::Error) -> ErrorCode {
        if is_full_disk(&error) {
            return self.exceed(Limit::HomeDiskFull);
        }
        self.forbid(format!(
            "use /data, /tmp or a writable grant while toolcrib cannot write to its home: {error}"
        ));
        error.into()
    }

    fn exceed(&self, limit: Limit) -> ErrorCode {
        self.incidents.exceed(limit);
        ErrorCode::Quota
    }
}

fn is_full_disk(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}
