//! Accepting connections, bounding them, and ending them without losing a request.

use std::collections::HashMap;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::socket::Socket;
use super::{Shared, reply, routes};
use crate::catalog::RefusalReason;
use crate::home::logs::audit::refusals::anonymous;
use crate::policy::Config;

/// Bounds a request's head, with room for a JWT that lists many groups, and what hyper buffers.
const BUFFER: usize = 64 << 10;
/// How long an idle connection is kept while draining, for a request that is on its way.
const LAST_REQUEST: Duration = Duration::from_millis(500);
/// How long a refused client may go on sending.
const LAST_BYTES: Duration = Duration::from_secs(2);

const BUSY: u64 = u64::MAX;

pub struct Connection {
    pub peer: IpAddr,
    /// In microseconds of [`Shared::now`], or `BUSY`.
    idle_since: AtomicU64,
    /// The last request was refused, so its body may be unread.
    pub refused: AtomicBool,
}

impl Connection {
    /// A caller's request is under way, so the connection must not make room for another.
    pub fn set_busy(&self) {
        self.idle_since.store(BUSY, Relaxed);
    }

    pub fn set_idle(&self, now: Duration) {
        self.idle_since.store(now.as_micros() as u64, Relaxed);
    }
}

pub struct Connections {
    open: Mutex<HashMap<u64, (Arc<Connection>, AbortHandle)>>,
    next_key: AtomicU64,
    tasks: TaskTracker,
    /// What the limit on open files leaves for connections.
    room: usize,
}

impl Connections {
    pub fn new() -> Self {
        Self {
            open: Mutex::default(),
            next_key: AtomicU64::new(0),
            tasks: TaskTracker::new(),
            // The rest is for plugins' files and requests.
            room: open_file_limit() / 4 * 3,
        }
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub fn limit(&self, config: &Config) -> usize {
        self.room.min(config.http.connections.get() as usize)
    }

    pub async fn ended(&self) {
        self.tasks.close();
        self.tasks.wait().await;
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

pub async fn accept_until(
    shared: &Arc<Shared>,
    listener: &TcpListener,
    stop: impl Future<Output = ()>,
) {
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    if let Some(evicted) = admit(shared, stream, peer.ip()) {
                        // Its file is closed only once its task has run.
                        while !evicted.is_finished() {
                            tokio::task::yield_now().await;
                        }
                    }
                }
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
}

/// Closes the listener, but first takes the connections that the system has accepted for it.
pub fn close(shared: &Arc<Shared>, listener: TcpListener) {
    let Ok(listener) = listener.into_std() else {
        return;
    };
    let waiting: Vec<_> = std::iter::from_fn(|| listener.accept().ok()).collect();
    drop(listener);
    for (stream, peer) in waiting {
        if let Ok(stream) = stream
            .set_nonblocking(true)
            .and_then(|()| TcpStream::from_std(stream))
        {
            admit(shared, stream, peer.ip());
        }
    }
}

/// At the limit, the connection that has idled longest makes room, and its task is returned.
/// So clients that connect and say nothing cannot keep a caller out.
fn admit(shared: &Arc<Shared>, stream: TcpStream, peer: IpAddr) -> Option<AbortHandle> {
    let (connections, config) = (&shared.connections, shared.config());
    let mut open = connections.open.lock();
    let mut evicted = None;
    if open.len() >= connections.limit(&config) {
        let idle = open
            .iter()
            .map(|(key, (one, _))| (one.idle_since.load(Relaxed), *key));
        let Some((_, longest)) = idle.min().filter(|(since, _)| *since != BUSY) else {
            drop(open);
            reply::record_unread(
                shared.server.catalog(),
                &anonymous(peer),
                RefusalReason::Busy,
            );
            return None;
        };
        evicted = open.remove(&longest).map(|(_, task)| task);
    }
    let connection = Arc::new(Connection {
        peer,
        idle_since: AtomicU64::new(0),
        refused: AtomicBool::new(false),
    });
    connection.set_idle(shared.now());
    let key = connections.next_key.fetch_add(1, Relaxed);
    let (for_task, patience) = (
        (shared.clone(), connection.clone()),
        config.http.idle_timeout.0,
    );
    let task = connections.tasks.spawn(async move {
        let (shared, connection) = for_task;
        let _registered = Registered(&shared.connections, key);
        converse(&shared, &connection, stream, patience).await;
    });
    open.insert(key, (connection, task.abort_handle()));
    drop(open);
    evicted.inspect(AbortHandle::abort)
}

struct Registered<'a>(&'a Connections, u64);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        self.0.open.lock().remove(&self.1);
    }
}

async fn converse(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    mut stream: TcpStream,
    patience: Duration,
) {
    let _ = stream.set_nodelay(true);
    let ended = {
        let answer = service_fn(|request| async move {
            Ok::<_, !>(routes::answer(shared, connection, request).await)
        });
        let mut exchange = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(patience)
                .max_buf_size(BUFFER)
                .max_header_size(BUFFER)
                .serve_connection(TokioIo::new(Socket::new(&mut stream, patience)), answer)
        );
        // A token of its own, so that connections do not contend for one lock at every poll.
        let drain = shared.drain.child_token();
        let drained = async {
            drain.cancelled().await;
            sleep(LAST_REQUEST).await;
        };
        tokio::select! {
            biased;
            ended = exchange.as_mut() => ended,
            () = drained => {
                exchange.as_mut().graceful_shutdown();
                exchange.await
            }
        }
    };
    // hyper has refused the head by itself.
    if let Err(error) = ended
        && error.is_parse()
    {
        let reason = match error.is_parse_too_large() {
            true => RefusalReason::TooLarge,
            false => RefusalReason::BadRequest,
        };
        reply::record_unread(shared.server.catalog(), &anonymous(connection.peer), reason);
        connection.refused.store(true, Relaxed);
    }
    // Closing with bytes unread would reset the connection, and the client would miss the reason.
    if connection.refused.load(Relaxed) {
        let _ = timeout(
            LAST_BYTES,
            tokio::io::copy(&mut stream, &mut tokio::io::sink()),
        )
        .await;
    }
}
