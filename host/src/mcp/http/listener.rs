//! Accepting connections, serving each with hyper, and closing them without losing a request.
//!
//! `axum::serve` has no limits on a request's head or on idle time, and cannot close a connection.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::connections::{AllBusy, Connection};
use super::routes::Routes;
use super::state::Shared;
use crate::catalog::RefusalReason;
use crate::home::logs::audit::refusals::anonymous;
use crate::mcp::requested::record_unread;

/// Bounds a request's head, with room for a JWT that lists many groups, and what hyper buffers.
const BUFFER_BYTES: usize = 64 << 10;
/// How long an idle connection is kept while draining, for a request that is on its way.
const DRAIN_GRACE: Duration = Duration::from_millis(500);
/// How long a refused client may go on sending.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Acceptor {
    shared: Arc<Shared>,
    routes: Routes,
    /// Fires once the listener is closed. From then on each reply ends its connection.
    draining: CancellationToken,
}

impl Acceptor {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            routes: Routes::new(shared.clone()),
            draining: CancellationToken::new(),
            shared,
        }
    }

    /// Accepts connections until the future is dropped.
    pub async fn accept(&self, listener: &TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let evicted = self.spawn(stream, peer.ip());
                    // An evicted connection's file is closed only once its task has run.
                    while evicted.as_ref().is_some_and(|task| !task.is_finished()) {
                        tokio::task::yield_now().await;
                    }
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
    }

    /// Closes the listener, but first takes the connections that the system has accepted for it.
    pub fn close(&self, listener: TcpListener) {
        let mut waiting = Vec::new();
        if let Ok(listener) = listener.into_std() {
            waiting.extend(std::iter::from_fn(|| listener.accept().ok()));
        }
        for (stream, peer) in waiting {
            let nonblocking = stream.set_nonblocking(true);
            if let Ok(stream) = nonblocking.and_then(|()| TcpStream::from_std(stream)) {
                self.spawn(stream, peer.ip());
            }
        }
        // Last, so that a proxy that is told to reconnect finds the port shut, and tries another.
        self.draining.cancel();
    }

    fn spawn(&self, stream: TcpStream, peer: IpAddr) -> Option<AbortHandle> {
        let (connections, config) = (&self.shared.connections, self.shared.config());
        let serve = |connection| self.clone().serve(connection, stream);
        let spawned = connections.spawn(peer, &config, serve);
        spawned.unwrap_or_else(|AllBusy| {
            self.record_refusal(peer, RefusalReason::Busy);
            None
        })
    }

    async fn serve(self, connection: Arc<Connection>, mut stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let idle_timeout = self.shared.config().http.idle_timeout.0;
        // A token of its own, so that connections do not contend for one lock at every poll.
        let draining = self.draining.child_token();
        let was_refused = AtomicBool::new(false);
        let service = service_fn(|request| async {
            let mut response = self.routes.respond(&connection, request).await;
            was_refused.store(!response.status().is_success(), Relaxed);
            if draining.is_cancelled() {
                let close = HeaderValue::from_static("close");
                response.headers_mut().insert(CONNECTION, close);
            }
            Ok::<_, !>(response)
        });
        let ended = {
            let mut socket = TimeoutWriter::new(&mut stream);
            socket.set_timeout(Some(idle_timeout));
            let mut serving = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(idle_timeout)
                    .max_buf_size(BUFFER_BYTES)
                    .max_header_size(BUFFER_BYTES)
                    .serve_connection(TokioIo::new(Box::pin(socket)), service)
            );
            let drained = async {
                draining.cancelled().await;
                sleep(DRAIN_GRACE).await;
            };
            tokio::select! {
                biased;
                ended = serving.as_mut() => ended,
                () = drained => {
                    serving.as_mut().graceful_shutdown();
                    serving.await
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
            self.record_refusal(connection.peer, reason);
            was_refused.store(true, Relaxed);
        }
        // Closing with bytes unread would reset the connection, and the client would miss the reason.
        if was_refused.into_inner() {
            let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
        }
    }

    fn record_refusal(&self, peer: IpAddr, reason: RefusalReason) {
        let catalog = self.shared.server.catalog();
        record_unread(catalog, &anonymous(peer), None, "", reason);
    }
}
