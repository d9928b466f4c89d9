//! Non-blocking I/O on an inherited pipe or socket.
//!
//! `O_NONBLOCK` belongs to the open file, which other processes may share, and would outlast a
//! crash. So a socket is told not to wait on each call, and a pipe is opened anew.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, SocketType};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncWrite, Interest};

use super::streams::Input;

struct Stream {
    fd: OwnedFd,
    is_socket: bool,
}

impl Stream {
    fn open(inherited: BorrowedFd<'_>, access: OFlags) -> Option<Self> {
        match FileType::from_raw_mode(rustix::fs::fstat(inherited).ok()?.st_mode) {
            FileType::Socket
                if rustix::net::sockopt::socket_type(inherited) == Ok(SocketType::STREAM) =>
            {
                Some(Self {
                    fd: inherited.try_clone_to_owned().ok()?,
                    is_socket: true,
                })
            }
            FileType::Fifo => {
                let path = format!("/proc/self/fd/{}", inherited.as_raw_fd());
                let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
                Some(Self {
                    fd: rustix::fs::open(path, flags, Mode::empty()).ok()?,
                    is_socket: false,
                })
            }
            _ => None,
        }
    }

    fn read(&self, buffer: &mut [u8]) -> rustix::io::Result<usize> {
        if self.is_socket {
            rustix::net::recv(&self.fd, buffer, RecvFlags::DONTWAIT).map(|(read, _)| read)
        } else {
            rustix::io::read(&self.fd, buffer)
        }
    }

    fn write(&self, bytes: &[u8]) -> rustix::io::Result<usize> {
        if self.is_socket {
            rustix::net::send(&self.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
        } else {
            rustix::io::write(&self.fd, bytes)
        }
    }
}

impl AsRawFd for Stream {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

pub struct Reader {
    stream: AsyncFd<Stream>,
    /// Until a read has had to wait, epoll is not asked: it does not report the end of a named
    /// pipe whose writer left before we opened it.
    has_waited: bool,
}

impl Reader {
    pub fn stdin() -> Option<Self> {
        let stream = Stream::open(rustix::stdio::stdin(), OFlags::RDONLY)?;
        let stream = AsyncFd::with_interest(stream, Interest::READABLE).ok()?;
        Some(Self {
            stream,
            has_waited: false,
        })
    }
}

impl Input for Reader {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        if !self.has_waited {
            match self.stream.get_ref().read(buffer) {
                Err(Errno::AGAIN) => self.has_waited = true,
                read => return Poll::Ready(Ok(read?)),
            }
        }
        loop {
            let mut guard = ready!(self.stream.poll_read_ready(cx))?;
            match guard.get_inner().read(buffer) {
                Err(Errno::AGAIN) => guard.clear_ready(),
                read => {
                    // A short read took all there was, which saves a system call to learn so.
                    if read.is_ok_and(|read| read < buffer.len()) {
                        guard.clear_ready();
                    }
                    return Poll::Ready(Ok(read?));
                }
            }
        }
    }
}

pub struct Writer {
    /// Watched only while it is full: a socket would wake us each time the client reads.
    /// It comes first so that it is dropped before the descriptor closes.
    writable: Option<AsyncFd<RawFd>>,
    stream: Stream,
}

impl Writer {
    pub fn stdout() -> Option<Self> {
        Some(Self {
            writable: None,
            stream: Stream::open(rustix::stdio::stdout(), OFlags::WRONLY)?,
        })
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { writable, stream } = self.get_mut();
        loop {
            match (stream.write(bytes), &*writable) {
                (Err(Errno::AGAIN), Some(writable)) => {
                    ready!(writable.poll_write_ready(cx))?.clear_ready()
                }
                (Err(Errno::AGAIN), None) => {
                    *writable = Some(AsyncFd::with_interest(
                        stream.as_raw_fd(),
                        Interest::WRITABLE,
                    )?);
                }
                (written, _) => return Poll::Ready(Ok(written?)),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().writable = None;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
