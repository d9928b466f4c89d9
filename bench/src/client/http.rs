//! Clients of a server on Streamable HTTP. One thread drives them all, to leave it the CPU.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::set_tcp_quickack;

use super::work::INITIALIZED;
use super::{Era, IN_FLIGHT, Work};
use crate::measure::{Budget, wait_until};
use crate::process::Process;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Endpoint {
    pub process: Process,
    pub port: u16,
    token: Option<String>,
}

impl Endpoint {
    /// `command` is given the loopback port to listen on.
    pub fn start(command: impl FnOnce(u16) -> Command, token: Option<String>) -> Result<Self> {
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = free.local_addr()?.port();
        drop(free);
        let mut process = Process::in_background(command(port))?;
        wait_until("the server to listen", || {
            process.check_running()?;
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
        })?;
        Ok(Self {
            process,
            port,
            token,
        })
    }

    /// A connection, with a session of its own where the era has them.
    pub fn connect(&self, era: Era) -> Result<Connection> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut head = format!(
            "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: {}\r\n",
            self.port,
            era.version()
        );
        if let Some(token) = &self.token {
            head += &format!("Authorization: Bearer {token}\r\n");
        }
        let mut connection = Connection {
            stream,
            head,
            era,
            received: Vec::new(),
            last_id: 0,
        };
        if era == Era::Sessions {
            connection.send(&Work::initialize())?;
            if let Some(session) = connection.response()?.session {
                connection.head += &format!("Mcp-Session-Id: {session}\r\n");
            }
            connection.post("", INITIALIZED.as_bytes())?;
            connection.response()?;
        }
        Ok(connection)
    }

    /// Replies per second over `IN_FLIGHT` connections, each with one request open.
    pub fn rate(&self, work: Work, era: Era, budget: Budget) -> Result<f64> {
        let work = work.in_era(era);
        let connections = (0..IN_FLIGHT).map(|_| self.connect(era));
        let mut connections = connections.collect::<Result<Vec<_>>>()?;
        connections.iter_mut().try_for_each(|one| one.send(&work))?;
        budget.rate(|| {
            let mut done = 0;
            for index in readable(&connections)? {
                let connection = &mut connections[index];
                connection.receive()?;
                if let Some(response) = connection.take_response()? {
                    let id = work.check(response.message())?;
                    ensure!(id == Some(connection.last_id), "a reply to another request");
                    connection.send(&work)?;
                    done += 1;
                } else {
                    // A server that writes in parts with Nagle's algorithm on would wait 40 ms.
                    set_tcp_quickack(&connection.stream, true)?;
                }
            }
            Ok(done)
        })
    }
}

/// Waits until each connection has received `fragment`, and forgets what came up to then.
pub fn wait_on_all(connections: &mut [Connection], fragment: &str) -> Result<()> {
    connections.iter_mut().try_for_each(|connection| {
        while memmem::find(&connection.received, fragment.as_bytes()).is_none() {
            let received = connection.receive();
            received.with_context(|| String::from_utf8_lossy(&connection.received).into_owned())?;
        }
        connection.received.clear();
        Ok(())
    })
}

fn readable(connections: &[Connection]) -> Result<Vec<usize>> {
    let streams = connections.iter().map(|connection| &connection.stream);
    let mut waits: Vec<_> = streams.map(|one| PollFd::new(one, PollFlags::IN)).collect();
    let ready = poll(&mut waits, Some(&Timespec::try_from(PATIENCE)?))?;
    ensure!(ready > 0, "the server stopped answering");
    let is_ready = |index: &usize| !waits[*index].revents().is_empty();
    Ok((0..waits.len()).filter(is_ready).collect())
}

pub struct Connection {
    stream: TcpStream,
    head: String,
    era: Era,
    received: Vec<u8>,
    last_id: u64,
}

impl Connection {
    pub fn send(&mut self, work: &Work) -> Result<()> {
        let mut routing = String::new();
        if self.era == Era::Stateless {
            routing = format!("Mcp-Method: {}\r\n", work.method);
            if let Some(name) = work.params["name"].as_str() {
                routing += &format!("Mcp-Name: {name}\r\n");
            }
        }
        self.last_id += 1;
        let mut body = Vec::with_capacity(512);
        work.write(self.last_id, &mut body);
        self.post(&routing, &body)
    }

    /// One round trip.
    pub fn time(&mut self, work: &Work) -> Result<Duration> {
        let started = Instant::now();
        self.send(work)?;
        let response = self.response()?;
        let time = started.elapsed();
        let id = work.check(response.message())?;
        ensure!(id == Some(self.last_id), "a reply to another request");
        Ok(time)
    }

    fn post(&mut self, headers: &str, body: &[u8]) -> Result<()> {
        let length = format!("Content-Length: {}\r\n\r\n", body.len());
        let parts = [
            self.head.as_bytes(),
            headers.as_bytes(),
            length.as_bytes(),
            body,
        ];
        Ok(self.stream.write_all(&parts.concat())?)
    }

    fn receive(&mut self) -> Result<()> {
        let mut chunk = [0; 4096];
        let size = self.stream.read(&mut chunk)?;
        ensure!(size > 0, "the server closed the connection");
        self.received.extend(&chunk[..size]);
        Ok(())
    }

    fn response(&mut self) -> Result<Response> {
        loop {
            self.receive()?;
            if let Some(response) = self.take_response()? {
                return Ok(response);
            }
            set_tcp_quickack(&self.stream, true)?;
        }
    }

    fn take_response(&mut self) -> Result<Option<Response>> {
        let response = Response::parse(&self.received)?;
        if response.is_some() {
            self.received.clear();
        }
        Ok(response)
    }
}

struct Response {
    session: Option<String>,
    body: Vec<u8>,
}

impl Response {
    /// None until the whole response is there.
    fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        let Some(end) = memmem::find(bytes, b"\r\n\r\n") else {
            return Ok(None);
        };
        let (head, rest) = (str::from_utf8(&bytes[..end])?, &bytes[end + 4..]);
        ensure!(
            head.starts_with("HTTP/1.1 2"),
            "{}",
            String::from_utf8_lossy(bytes)
        );
        let header = |name: &str| {
            let mut headers = head.lines().filter_map(|line| line.split_once(':'));
            let found = headers.find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.trim())
        };
        let body = match header("content-length") {
            Some(length) => rest.get(..length.parse()?).map(<[u8]>::to_vec),
            None => unchunk(rest),
        };
        let session = header("mcp-session-id").map(str::to_owned);
        Ok(body.map(|body| Self { session, body }))
    }

    /// The JSON body, or the last event of a stream.
    fn message(&self) -> &[u8] {
        let mut lines = self.body.rsplit(|&byte| byte == b'\n');
        let event = lines.find_map(|line| line.strip_prefix(b"data:"));
        event.unwrap_or(&self.body)
    }
}

fn unchunk(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let line = memchr::memchr(b'\r', bytes)?;
        let size = usize::from_str_radix(str::from_utf8(&bytes[..line]).ok()?, 16).ok()?;
        let (chunk, rest) = bytes.split_at_checked(line + size + 4)?;
        if size == 0 {
            return Some(body);
        }
        body.extend(&chunk[line + 2..][..size]);
        bytes = rest;
    }
}
