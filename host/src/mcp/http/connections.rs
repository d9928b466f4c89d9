//! The open connections, and which one is closed when there are too many.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::task::{self, AbortHandle};
use tokio_util::task::TaskTracker;

use crate::policy::Config;

pub struct Connection {
    pub peer: IpAddr,
    /// `None` during an authenticated request, when it must not be closed to make room.
    pub idle_since: Mutex<Option<Instant>>,
}

type Table = Mutex<HashMap<task::Id, (Arc<Connection>, AbortHandle)>>;

pub struct Connections {
    open: Arc<Table>,
    tasks: TaskTracker,
    /// What the limit on open files leaves for connections.
    max_files: usize,
}

/// Every connection is busy, and there may be no more.
pub struct AllBusy;

impl Connections {
    pub fn new() -> Self {
        Self {
            open: Arc::default(),
            tasks: TaskTracker::new(),
            // The rest is for plugins' files and requests.
            max_files: open_file_limit() / 4 * 3,
        }
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub fn limit(&self, config: &Config) -> usize {
        self.max_files.min(config.http.connections.get() as usize)
    }

    /// Serves a new connection on a task. At the limit, the one that has idled longest is aborted
    /// and returned, so clients that connect and send nothing cannot keep a caller out.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        peer: IpAddr,
        config: &Config,
        serve: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<Option<AbortHandle>, AllBusy> {
        let mut open = self.open.lock();
        let mut evicted = None;
        if open.len() >= self.limit(config) {
            let idle = open
                .iter()
                .filter_map(|(id, (one, _))| Some((*id, (*one.idle_since.lock())?)));
            let (longest, _) = idle.min_by_key(|(_, since)| *since).ok_or(AllBusy)?;
            evicted = open.remove(&longest).map(|(_, task)| task);
        }
        let idle_since = Mutex::new(Some(Instant::now()));
        let connection = Arc::new(Connection { peer, idle_since });
        let (serving, table) = (serve(connection.clone()), self.open.clone());
        let task = self.tasks.spawn(async move {
            let _remove = RemoveOnDrop(table, task::id());
            serving.await;
        });
        open.insert(task.id(), (connection, task.abort_handle()));
        drop(open);
        Ok(evicted.inspect(AbortHandle::abort))
    }

    pub async fn all_closed(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

struct RemoveOnDrop(Arc<Table>, task::Id);

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

#[cfg(unix)]
fn open_file_limit() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit
        .and_then(|files| files.try_into().ok())
        .unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn open_file_limit() -> usize {
    usize::MAX
}
