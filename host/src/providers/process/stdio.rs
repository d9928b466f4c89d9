//! MCP's stdio transport, as the client: one message on each line.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::output::{Output, read_line};
use super::paths;
use super::sandbox::{Child, Ending, Launch};
use crate::policy::{Denial, Limit};
use crate::providers::client::{ConnectRequest, Error, Inbox, Outgoing, Transport};

/// Messages that wait to be written. A task writes them, so that a cancelled call leaves no half line.
const MOST_QUEUED: usize = 8;
/// As much as a pipe holds.
const BUFFER: usize = 64 << 10;
/// From the end of stdout until the exit status and the rest of stderr are in.
const EXIT_WAIT: Duration = Duration::from_secs(5);

/// Dropping it kills the process.
pub struct Stdio {
    child: Child,
    launch: Arc<Launch>,
    output: Arc<Output>,
    inbox: Inbox,
    lines: mpsc::Sender<String>,
    writing: AbortOnDropHandle<()>,
    _reading: AbortOnDropHandle<()>,
}

impl Stdio {
    pub fn new(mut child: Child, launch: Launch, link: ConnectRequest) -> Result<Self> {
        let pipes = (child.stdin.take().zip(child.stdout.take())).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.context("it has no pipes")?;
        let (lines, queued) = mpsc::channel(MOST_QUEUED);
        let output = Output::new(&link.plugin);
        let printing = AbortOnDropHandle::new(tokio::spawn(output.clone().follow(stderr)));
        let (inbox, printed, ending) = (link.inbox.clone(), output.clone(), child.wait());
        let reading = async move {
            if let Err(error) = read(stdout, &inbox, &printed).await {
                return inbox.close(error);
            }
            let ending = timeout(EXIT_WAIT, ending).await;
            if ending.is_ok() {
                timeout(EXIT_WAIT, printing).await.ok();
            }
            inbox.close(match ending {
                Ok(Ending::Memory(_)) => Error::Limit(Limit::Memory),
                Ok(ending) => Error::Crashed(ending.to_string()),
                Err(_) => Error::Crashed("closed its stdout".into()),
            });
        };
        Ok(Self {
            child,
            launch: Arc::new(launch),
            output,
            inbox: link.inbox,
            lines,
            writing: AbortOnDropHandle::new(tokio::spawn(write(stdin, queued))),
            _reading: AbortOnDropHandle::new(tokio::spawn(reading)),
        })
    }
}

async fn write(mut stdin: ChildStdin, mut queued: mpsc::Receiver<String>) {
    while let Some(line) = queued.recv().await
        && stdin.write_all(line.as_bytes()).await.is_ok()
        && stdin.flush().await.is_ok()
    {}
}

async fn read(stdout: ChildStdout, inbox: &Inbox, output: &Output) -> Result<(), Error> {
    let (mut stdout, mut line) = (BufReader::with_capacity(BUFFER, stdout), Vec::new());
    let longest = inbox.longest_message();
    while read_line(&mut stdout, &mut line, longest.saturating_add(1)).await {
        // The id may come last, so nothing says which call to fail.
        if line.len() > longest {
            return Err(Error::Limit(Limit::Output));
        }
        let text = String::from_utf8_lossy(&line);
        if !inbox.receive(&text, None) {
            output.print(&text).await;
        }
        if line.capacity() > BUFFER {
            line = Vec::new();
        }
        // Lines that are in the buffer already would not give other tasks a turn.
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}

#[async_trait]
impl Transport for Stdio {
    async fn send(&self, message: Outgoing) -> Result<(), Error> {
        let mut line = message.text;
        line.push('\n');
        if self.lines.send(line).await.is_err() {
            // If it has ended, the reader says how.
            timeout(EXIT_WAIT, self.inbox.closed()).await.ok();
            self.inbox.close(Error::Crashed("closed its stdin".into()));
        }
        Ok(())
    }

    /// The end of its input tells a server to exit.
    async fn shut_down(&self) {
        self.writing.abort();
        self.inbox.closed().await;
    }

    fn last_output(&self) -> String {
        self.output.last_lines()
    }

    fn cpu_time(&self) -> Option<Duration> {
        self.child.cpu_time()
    }

    async fn denials_in(&self, error: &str) -> Vec<Denial> {
        if !self.launch.confined || !error.contains('/') {
            return Vec::new();
        }
        let (error, launch) = (paths::searched_part(error).to_owned(), self.launch.clone());
        let denials = tokio::task::spawn_blocking(move || paths::denials(&error, &launch));
        denials.await.unwrap_or_default()
    }
}
