//! A guest's stdout and stderr: lines for the log, and a command's result.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::policy::Incidents;
use crate::policy::Limit;
use crate::policy::text::LONGEST_LINE;
use crate::providers::PluginContext;

const WRITE_PERMIT: usize = 64 << 10;

/// How much of the end of stderr is kept to explain a failure.
const STDERR_TAIL: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone)]
pub struct Prints(Arc<Mutex<Printed>>);

struct Printed {
    plugin: Arc<PluginContext>,
    /// The unfinished line of each stream.
    lines: [Vec<u8>; 2],
    stderr_tail: Vec<u8>,
    /// A command's stdout, and where to report too much of it.
    result: Option<(Vec<u8>, Incidents)>,
}

impl Prints {
    /// Both streams go to the log. Past the plugin's rate, lines are dropped and writes succeed.
    pub fn logging(plugin: &Arc<PluginContext>) -> Self {
        let plugin = plugin.clone();
        let printed = Printed {
            plugin,
            lines: Default::default(),
            stderr_tail: Vec::new(),
            result: None,
        };
        Self(Arc::new(Mutex::new(printed)))
    }

    /// Stdout is kept whole, up to the output limit.
    pub fn collecting(plugin: &Arc<PluginContext>, incidents: &Incidents) -> Self {
        let prints = Self::logging(plugin);
        prints.0.lock().result = Some((Vec::new(), incidents.clone()));
        prints
    }

    pub fn stream(&self, stream: Stream) -> impl StdoutStream + 'static {
        Writer {
            prints: self.clone(),
            stream,
        }
    }

    pub fn take_stdout(&self) -> Vec<u8> {
        self.0
            .lock()
            .result
            .take()
            .map(|(bytes, _)| bytes)
            .unwrap_or_default()
    }

    pub fn stderr_tail(&self) -> String {
        let tail = &self.0.lock().stderr_tail;
        String::from_utf8_lossy(&tail[tail.len().saturating_sub(STDERR_TAIL)..])
            .trim()
            .to_owned()
    }

    pub fn end_call(&self) {
        self.0.lock().end_call();
    }
}

/// Cuts a guest's text to the length of a line.
impl Printed {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> StreamResult<()> {
        if let (Stream::Out, Some((result, incidents))) = (stream, &mut self.result) {
            if (result.len() + bytes.len()) as u64 > self.plugin.settings.limits.output {
                incidents.exceed(Limit::Output);
                return Err(StreamError::trap("too much output"));
            }
            result.extend_from_slice(bytes);
            return Ok(());
        }
        if stream == Stream::Err {
            if self.stderr_tail.len() > 2 * STDERR_TAIL {
                self.stderr_tail
                    .drain(..self.stderr_tail.len() - STDERR_TAIL);
            }
            self.stderr_tail.extend_from_slice(bytes);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = &mut self.lines[stream as usize];
            line.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE - line.len())]);
            if piece.ends_with(b"\n") && !self.log_line(stream) {
                break;
            }
        }
        Ok(())
    }

    /// False if the plugin is over its rate.
    fn log_line(&mut self, stream: Stream) -> bool {
        let line = std::mem::take(&mut self.lines[stream as usize]);
        let line = line.trim_ascii_end();
        line.is_empty() || self.plugin.log(&String::from_utf8_lossy(line))
    }

    fn end_call(&mut self) {
        self.log_line(Stream::Out);
        self.log_line(Stream::Err);
        self.stderr_tail.clear();
    }
}

impl Drop for Printed {
    fn drop(&mut self) {
        self.end_call();
    }
}

#[derive(Clone)]
struct Writer {
    prints: Prints,
    stream: Stream,
}

impl IsTerminal for Writer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Writer {
    /// Only WASI 0.3 asks for this.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > WRITE_PERMIT {
            return Err(StreamError::trap("a write was larger than its permit"));
        }
        self.prints.0.lock().write(self.stream, &bytes)
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_PERMIT)
    }
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}
