//! What a server prints beside the protocol: its stderr, and stray lines on stdout.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::policy::text::{LONGEST_LINE, clipped, printable, shorten};
use crate::providers::PluginContext;

/// What is shown after a failure.
const LAST_LINES: usize = 20;
const LONGEST_LAST_LINE: usize = 500;

/// Once the log drops its lines, a server is read at about this many bytes for each pause. It then
/// waits for its own pipe, and takes no time from other plugins.
const FLOOD_BYTES: usize = 64 << 10;
const FLOOD_PAUSE: Duration = Duration::from_millis(10);
/// So that empty lines count too.
const BYTES_PER_LINE: usize = 64;

pub struct Output {
    plugin: Arc<PluginContext>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_lines: VecDeque<String>,
    /// Since the last pause.
    dropped_bytes: usize,
}

impl Output {
    pub fn new(plugin: &Arc<PluginContext>) -> Arc<Self> {
        Arc::new(Self {
            plugin: plugin.clone(),
            state: Mutex::default(),
        })
    }

    pub async fn print(&self, line: &str) {
        let (bytes, line) = (line.len() + BYTES_PER_LINE, line.trim_end());
        let is_logged = !line.is_empty()
            && self
                .plugin
                .log(&shorten(clipped(line, LONGEST_LINE + 4).into()));
        if !line.is_empty() {
            let last_lines = &mut self.state.lock().last_lines;
            if last_lines.len() == LAST_LINES {
                last_lines.pop_front();
            }
            last_lines.push_back(clipped(line, LONGEST_LAST_LINE).into());
        }
        if !is_logged {
            self.drop_bytes(bytes).await;
        }
    }

    /// Indented, so that none passes for a hint of toolcrib's.
    pub fn last_lines(&self) -> String {
        let lines = Vec::from_iter(
            self.state
                .lock()
                .last_lines
                .iter()
                .map(|line| format!("  {line}")),
        );
        printable(&lines.join("\n")).into_owned()
    }

    /// Logs each line until the stream ends. Of a long one, only the start is kept.
    pub async fn follow(self: Arc<Self>, stream: impl AsyncRead + Unpin) {
        let (mut stream, mut line, mut is_start) = (BufReader::new(stream), Vec::new(), true);
        while read_line(&mut stream, &mut line, LONGEST_LINE + 1).await {
            match std::mem::replace(&mut is_start, line.ends_with(b"\n")) {
                true => self.print(&String::from_utf8_lossy(&line)).await,
                false => self.drop_bytes(line.len()).await,
            }
        }
    }

    async fn drop_bytes(&self, bytes: usize) {
        let pauses = {
            let dropped = &mut self.state.lock().dropped_bytes;
            let total = *dropped + bytes;
            *dropped = total % FLOOD_BYTES;
            total / FLOOD_BYTES
        };
        if pauses > 0 {
            tokio::time::sleep(FLOOD_PAUSE * pauses as u32).await;
        }
    }
}

/// Reads up to and with the next newline, but no more than `most` bytes. False at the end.
pub async fn read_line(
    stream: &mut (impl AsyncBufRead + Unpin),
    line: &mut Vec<u8>,
    most: usize,
) -> bool {
    line.clear();
    let read = stream.take(most as u64).read_until(b'\n', line).await;
    read.is_ok_and(|bytes| bytes > 0)
}
