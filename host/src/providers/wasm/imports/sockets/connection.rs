//! One TCP connection. A task owns the socket, so that a revoke closes it whatever the guest does.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, InputStream, OutputStream, Pollable, StreamError, StreamResult,
};

use crate::egress::{Error, HttpClient, Socket};
use crate::policy::net::Endpoint;

/// A connection holds up to four of these, which no limit counts.
const LARGEST_CHUNK: usize = 32 << 10;

/// An empty chunk ends the stream.
type Received = io::Result<Bytes>;
/// The permit is freed once the system has the bytes. None ends the stream.
type ToSend = Option<(Bytes, OwnedSemaphorePermit)>;

/// Dropping it closes the connection.
pub struct Connection {
    opening: oneshot::Receiver<Result<(), Error>>,
    opened: Option<Result<(), Error>>,
    /// Until the guest takes it.
    input: Option<Input>,
    output: Output,
    input_ended: CancellationToken,
    _task: AbortOnDropHandle<Option<()>>,
    _counted: Arc<()>,
}

impl Connection {
    pub fn start(client: &Arc<HttpClient>, to: &Endpoint, counted: Arc<()>) -> Result<Self, Error> {
        let connecting = client.connect_tcp(to)?;
        let (report, opening) = oneshot::channel();
        let (give_received, received) = mpsc::channel(1);
        let (chunks, to_send) = mpsc::unbounded_channel();
        let task = client.spawn(async move {
            match connecting.await {
                Ok(socket) => {
                    let _ = report.send(Ok(()));
                    relay(socket, give_received, to_send).await;
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let (input_ended, turn) = (CancellationToken::new(), Arc::new(Semaphore::new(1)));
        Ok(Self {
            opening,
            opened: None,
            input: Some(Input {
                chunks: received,
                next: None,
                ended: input_ended.clone(),
            }),
            output: Output { chunks, turn },
            input_ended,
            _task: task,
            _counted: counted,
        })
    }

    /// None until the attempt to connect has ended.
    pub fn outcome(&mut self) -> Option<Result<(), Error>> {
        if self.opened.is_none() {
            self.opened = match self.opening.try_recv() {
                Err(oneshot::error::TryRecvError::Empty) => None,
                reported => Some(reported.unwrap_or(Err(Error::Revoked))),
            };
        }
        self.opened.clone()
    }

    pub async fn wait_for_outcome(&mut self) {
        if self.opened.is_none() {
            self.opened = Some((&mut self.opening).await.unwrap_or(Err(Error::Revoked)));
        }
    }

    pub fn take_streams(&mut self) -> Option<(DynInputStream, DynOutputStream)> {
        Some((Box::new(self.input.take()?), Box::new(self.output.clone())))
    }

    pub fn is_established(&self) -> bool {
        self.input.is_none()
    }

    pub fn end_input(&self) {
        self.input_ended.cancel();
    }

    pub fn end_output(&self) {
        if !self.output.turn.is_closed() {
            self.output.turn.close();
            let _ = self.output.chunks.send(None);
        }
    }
}

async fn relay(
    socket: Box<dyn Socket>,
    received: mpsc::Sender<Received>,
    mut to_send: mpsc::UnboundedReceiver<ToSend>,
) {
    let (mut reader, mut writer) = tokio::io::split(socket);
    let receive = async move {
        loop {
            let mut buffer = BytesMut::with_capacity(LARGEST_CHUNK);
            let read = reader.read_buf(&mut buffer).await;
            let is_last = !matches!(read, Ok(1..));
            if received.send(read.map(|_| buffer.freeze())).await.is_err() || is_last {
                break;
            }
        }
    };
    let send = async move {
        while let Some(Some((bytes, _turn))) = to_send.recv().await {
            if writer.write_all(&bytes).await.is_err() {
                return to_send.close();
            }
        }
        let _ = writer.shutdown().await;
    };
    tokio::join!(receive, send);
}

struct Input {
    chunks: mpsc::Receiver<Received>,
    next: Option<Received>,
    ended: CancellationToken,
}

/// A connection that the host has cut must not pass for one that the server has ended.
fn cut_off() -> Received {
    Err(ErrorKind::ConnectionAborted.into())
}

#[async_trait::async_trait]
impl Pollable for Input {
    async fn ready(&mut self) {
        if self.next.is_none() {
            let next = self.ended.run_until_cancelled(self.chunks.recv()).await;
            self.next = next.map(|next| next.unwrap_or_else(cut_off));
        }
    }
}

impl InputStream for Input {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if self.ended.is_cancelled() {
            return Err(StreamError::Closed);
        }
        let next = match self.next.take().map_or_else(|| self.chunks.try_recv(), Ok) {
            Err(mpsc::error::TryRecvError::Empty) => return Ok(Bytes::new()),
            next => next.unwrap_or_else(|_| cut_off()),
        };
        match next {
            Ok(mut bytes) if !bytes.is_empty() => {
                let first = bytes.split_to(size.min(bytes.len()));
                self.next = (!bytes.is_empty()).then_some(Ok(bytes));
                Ok(first)
            }
            last => {
                self.ended.cancel();
                last.map_err(|error| StreamError::LastOperationFailed(error.into()))?;
                Err(StreamError::Closed)
            }
        }
    }
}

#[derive(Clone)]
struct Output {
    chunks: mpsc::UnboundedSender<ToSend>,
    /// One chunk is under way at a time.
    turn: Arc<Semaphore>,
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {
        let _ = self.turn.acquire().await;
    }
}

#[async_trait::async_trait]
impl OutputStream for Output {
    fn check_write(&mut self) -> StreamResult<usize> {
        if self.turn.is_closed() || self.chunks.is_closed() {
            return Err(StreamError::Closed);
        }
        Ok(self.turn.available_permits() * LARGEST_CHUNK)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > self.check_write()? {
            return Err(StreamError::trap("wrote more than check-write permits"));
        }
        if bytes.is_empty() {
            return Ok(());
        }
        let turn = self.turn.clone().try_acquire_owned();
        let chunk = (bytes, turn.map_err(|_| StreamError::Closed)?);
        (self.chunks.send(Some(chunk))).map_err(|_| StreamError::Closed)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }

    /// As with any socket, what was written before it is closed is still sent.
    async fn cancel(&mut self) {
        self.ready().await;
    }
}
