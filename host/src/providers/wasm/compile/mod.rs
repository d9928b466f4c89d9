//! Compiling, in a child process: a file can make the compiler take any amount of time and memory.

mod binary;
pub mod cache;
mod child;
mod functions;
mod go;
mod transient;

use std::io::Write;
use std::process::{ChildStdin, Command, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use binary::Binary;
pub use child::serve_order;
pub use transient::Transient;

use super::Sandbox;
use super::engine::config::Layout;
use crate::home::system;

/// The child's exit codes.
const BAD_FILE: i32 = 1;
const TRANSIENT: i32 = 75;
const PANICKED: i32 = 101;

/// How much is wanted of a file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// Enough to list it, which a quick compile gives.
    Description,
    /// That, and the optimised code that calls run.
    Code,
}

/// The first line of the child's input. The file's bytes follow.
#[derive(Serialize, Deserialize)]
struct Order {
    digest: String,
    size: usize,
    stage: Stage,
    layout: Layout,
    cache_size: u64,
    timeout: Duration,
    memory: u64,
}

/// Ends a compile early. The child exits when its input closes, so it cannot outlive us either.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<CancelState>>);

#[derive(Default)]
struct CancelState {
    cancelled: bool,
    input: Option<ChildStdin>,
}

impl Cancel {
    pub fn cancel(&self) {
        *self.0.lock() = CancelState {
            cancelled: true,
            input: None,
        };
    }

    fn hold(&self, input: Option<ChildStdin>) {
        let mut state = self.0.lock();
        state.input = input.filter(|_| !state.cancelled);
    }
}

/// Starts a thread to wait for a child on.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
    let started = std::thread::Builder::new().spawn(work).map(drop);
    let started = started.context("cannot start a thread");
    started.map_err(|error| Transient::error(error, "try again"))
}

/// Has a child put what is needed of the binary into the cache.
pub(super) fn in_child(
    binary: &Binary,
    stage: Stage,
    sandbox: &Sandbox,
    cancel: &Cancel,
) -> anyhow::Result<()> {
    binary.check_whole()?;
    let config = sandbox.config.load_full();
    let order = Order {
        digest: binary.digest.clone(),
        size: binary.bytes.len(),
        stage,
        layout: sandbox.layout,
        cache_size: config.cache_size,
        timeout: config.compile_timeout,
        memory: config.compile_memory,
    };
    let ended = run_child(&order, &binary.bytes, sandbox, cancel)
        .context("cannot run the compiler")
        .map_err(|error| Transient::error(error, "try again"))?;
    let reason = String::from_utf8_lossy(&ended.stdout).trim().to_owned();
    let stopped = anyhow!("the compiler stopped ({})", ended.status);
    Err(match (ended.status.code(), system::address_space_hint()) {
        (Some(0), _) => return Ok(()),
        (Some(BAD_FILE), _) if !reason.is_empty() => anyhow!(reason),
        (Some(TRANSIENT), _) => Transient(reason).into(),
        // It ends without a word when it cannot get memory or a thread.
        (_, Some(hint)) => Transient::error(stopped, &hint),
        (Some(PANICKED), None) => stopped,
        _ => Transient::error(stopped, "if nobody killed it, free some memory"),
    })
}

fn run_child(
    order: &Order,
    bytes: &[u8],
    sandbox: &Sandbox,
    cancel: &Cancel,
) -> anyhow::Result<Output> {
    let mut command = Command::new(&sandbox.helper);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::arg0(&mut command, "toolcrib").env_clear();
    let mut child = command
        .arg("compile")
        .arg(sandbox.cache.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut input = child.stdin.take().context("it has no input")?;
    // If this fails the child has ended, and its status says why.
    writeln!(input, "{}", serde_json::to_string(order)?)
        .and_then(|()| input.write_all(bytes))
        .ok();
    cancel.hold(Some(input));
    let ended = child.wait_with_output();
    cancel.hold(None);
    Ok(ended?)
}

/// The exit code by which the child reports `error`.
pub fn exit_code(error: &anyhow::Error) -> i32 {
    if error.is::<Transient>() {
        TRANSIENT
    } else {
        BAD_FILE
    }
}
