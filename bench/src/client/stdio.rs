//! A client of a server on stdio.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::work::INITIALIZED;
use super::{Era, IN_FLIGHT, Work};
use crate::measure::{Budget, wait_until};
use crate::process::Process;

#[derive(Clone, Copy)]
pub enum Wire {
    Pipes,
    /// What Node gives its children.
    Sockets,
}

impl Wire {
    /// The end to read from, and the end to write to.
    fn pair(self) -> io::Result<(OwnedFd, OwnedFd)> {
        match self {
            Self::Pipes => io::pipe().map(|(read, write)| (read.into(), write.into())),
            Self::Sockets => UnixStream::pair().map(|(read, write)| (read.into(), write.into())),
        }
    }
}

pub struct Client {
    pub process: Process,
    input: File,
    output: BufReader<File>,
    unsent: Vec<u8>,
    line: Vec<u8>,
    last_id: u64,
}

impl Client {
    pub fn start(command: Command) -> Result<Self> {
        Self::start_with(command, Wire::Pipes, Era::Sessions)
    }

    pub fn start_with(command: Command, wire: Wire, era: Era) -> Result<Self> {
        let ((stdin, input), (output, stdout)) = (wire.pair()?, wire.pair()?);
        let mut client = Self {
            process: Process::start(command, stdin.into(), stdout.into())?,
            input: input.into(),
            output: BufReader::with_capacity(256 << 10, output.into()),
            unsent: Vec::new(),
            line: Vec::new(),
            last_id: 0,
        };
        if era == Era::Sessions {
            client.time(&Work::initialize())?;
            writeln!(client.unsent, "{INITIALIZED}")?;
        }
        Ok(client)
    }

    /// Ends the input and waits for the server to exit, so that its logs are complete.
    pub fn finish(mut self) -> Result<()> {
        drop(self.input);
        io::copy(&mut self.output, &mut io::sink())?;
        Ok(())
    }

    /// Adds a request to what the next `flush` sends.
    pub fn queue(&mut self, work: &Work) -> u64 {
        self.last_id += 1;
        work.write(self.last_id, &mut self.unsent);
        self.unsent.push(b'\n');
        self.last_id
    }

    pub fn queue_cancel(&mut self, id: u64) -> Result<()> {
        let params = json!({"requestId": id});
        let message =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        Ok(writeln!(self.unsent, "{message}")?)
    }

    pub fn flush(&mut self) -> Result<()> {
        let sent = self.input.write_all(&self.unsent);
        self.unsent.clear();
        sent.with_context(|| self.process.last_words())
    }

    fn read_line(&mut self) -> Result<()> {
        self.line.clear();
        if self.output.read_until(b'\n', &mut self.line)? == 0 {
            bail!(self.process.last_words());
        }
        Ok(())
    }

    /// One round trip. The clock stops when the reply is in, before it is checked.
    pub fn time(&mut self, work: &Work) -> Result<Duration> {
        let id = self.queue(work);
        let started = Instant::now();
        self.flush()?;
        loop {
            self.read_line()?;
            let time = started.elapsed();
            if let Some(answered) = work.check(&self.line)? {
                ensure!(answered == id, "request {id} got the reply to {answered}");
                return Ok(time);
            }
        }
    }

    pub fn last_result(&self) -> Result<Value> {
        Ok(serde_json::from_slice::<Value>(&self.line)?["result"].take())
    }

    pub fn median(&mut self, work: &Work, budget: Budget) -> Result<Duration> {
        budget.median(|| self.time(work))
    }

    /// Repeats a request until it gets the right reply.
    pub fn wait_for(&mut self, work: &Work) -> Result<()> {
        wait_until(&work.params.to_string(), || self.succeeds(work))
    }

    fn succeeds(&mut self, work: &Work) -> Result<bool> {
        self.process.check_running()?;
        Ok(self.time(work).is_ok())
    }

    /// Replies per second, with `IN_FLIGHT` requests open at all times.
    pub fn rate(&mut self, work: &Work, budget: Budget) -> Result<f64> {
        let mut open = HashSet::new();
        let rate = budget.rate(|| {
            while open.len() < IN_FLIGHT {
                open.insert(self.queue(work));
            }
            self.flush()?;
            self.take_replies(work, &mut open)?;
            Ok(IN_FLIGHT - open.len())
        })?;
        while !open.is_empty() {
            self.take_replies(work, &mut open)?;
        }
        Ok(rate)
    }

    /// Waits for a message, and checks it and all that came with it.
    fn take_replies(&mut self, work: &Work, open: &mut HashSet<u64>) -> Result<()> {
        loop {
            self.read_line()?;
            if let Some(id) = work.check(&self.line)? {
                ensure!(open.remove(&id), "a reply to {id}, which is not open");
            }
            if self.output.buffer().is_empty() {
                return Ok(());
            }
        }
    }

    /// The names on every page of `tools/list`, and the time spent waiting for the pages.
    pub fn tools(&mut self) -> Result<(Vec<String>, Duration)> {
        let (mut names, mut time, mut params) = (Vec::new(), Duration::ZERO, json!({}));
        loop {
            time += self.time(&Work::request("tools/list", params, "tools"))?;
            let page = self.last_result()?;
            let tools = page["tools"].as_array().into_iter().flatten();
            names.extend(tools.filter_map(|tool| tool["name"].as_str().map(str::to_owned)));
            match page["nextCursor"].as_str() {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok((names, time)),
            }
        }
    }
}
