//! What one call may use.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Size, Time};

#[derive(Debug, Clone, PartialEq)]
pub struct Limits {
    pub fuel: u64,
    pub memory: u64,
    pub timeout: Duration,
    pub output: u64,
    /// Bytes written in one call.
    pub disk: u64,
    /// Bytes that one caller's `/data` may hold.
    pub data: u64,
    pub open_files: u32,
    /// HTTP requests in one call.
    pub requests: u32,
    pub parallel_requests: u32,
    /// Bytes in one HTTP request or response body.
    pub body: u64,
    /// Calls of one plugin that run at once.
    pub concurrency: u32,
    /// Calls of one plugin that may wait for their turn.
    pub queue: u32,
    /// How long a server's process or connection outlasts its last request.
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 100_000_000_000,
            memory: 256 << 20,
            timeout: Duration::from_secs(30),
            output: 8 << 20,
            disk: 256 << 20,
            data: 1 << 30,
            open_files: 128,
            requests: 200,
            parallel_requests: 16,
            body: 64 << 20,
            concurrency: 32,
            queue: 1024,
            idle: Duration::from_secs(30 * 60),
        }
    }
}

/// A `limits` table. What it leaves out keeps its value.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table of limits")]
pub struct LimitsConfig {
    /// Roughly the WebAssembly instructions in one call. Default 100_000_000_000.
    pub fuel: Option<NonZeroU64>,
    /// All of an instance's memories and tables together. Default 256MiB; for a process, 1GiB.
    pub memory: Option<Size>,
    /// How long one call may take. Default 30s.
    pub timeout: Option<Time>,
    /// The size of one result. Default 8MiB.
    pub output: Option<Size>,
    /// Bytes written in one call. Default 256MiB.
    pub disk: Option<Size>,
    /// Bytes that one caller's `/data` may hold. Default 1GiB.
    pub data: Option<Size>,
    /// Files and folders open at once in one call. Default 128.
    pub open_files: Option<NonZeroU32>,
    /// HTTP requests in one call. Default 200.
    pub requests: Option<NonZeroU32>,
    /// HTTP requests under way at once in one call. Default 16.
    pub parallel_requests: Option<NonZeroU32>,
    /// Bytes in one HTTP request or response body. Default 64MiB.
    pub body: Option<Size>,
    /// Calls of one plugin that run at once. Default 32.
    pub concurrency: Option<NonZeroU32>,
    /// Calls of one plugin that may wait for their turn. Default 1024.
    pub queue: Option<u32>,
    /// How long a mounted or remote server stays connected with no request. Default 30m.
    pub idle: Option<Time>,
}

impl LimitsConfig {
    pub fn over(&self, base: &Limits) -> Limits {
        Limits {
            fuel: self.fuel.map_or(base.fuel, NonZeroU64::get),
            memory: self.memory.map_or(base.memory, |size| size.0),
            timeout: self.timeout.map_or(base.timeout, |time| time.0),
            output: self.output.map_or(base.output, |size| size.0),
            disk: self.disk.map_or(base.disk, |size| size.0),
            data: self.data.map_or(base.data, |size| size.0),
            open_files: self.open_files.map_or(base.open_files, NonZeroU32::get),
            requests: self.requests.map_or(base.requests, NonZeroU32::get),
            parallel_requests: self
                .parallel_requests
                .map_or(base.parallel_requests, NonZeroU32::get),
            body: self.body.map_or(base.body, |size| size.0),
            concurrency: self.concurrency.map_or(base.concurrency, NonZeroU32::get),
            queue: self.queue.unwrap_or(base.queue),
            idle: self.idle.map_or(base.idle, |time| time.0),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Fuel,
    Memory,
    Timeout,
    Output,
    Disk,
    Data,
    OpenFiles,
    Requests,
    ParallelRequests,
    Body,
    /// The plugin is busy: every turn is taken and the queue is full.
    Queue,
    /// The call waited for its turn for as long as it may run.
    Wait,
    /// `[server] memory`, or the plugin's half of it.
    ServerMemory,
    /// The disk under the mount with this index has no room.
    GrantDiskFull(usize),
    /// Nor has the one under `/data` and `/tmp`.
    HomeDiskFull,
}
