//! Starts one program in the system's sandbox, and ends it with all that it has started.
//!
//! On Unix the program's parent is the helper: toolcrib's own binary under a hidden subcommand. It
//! tests the sandbox from the inside, starts the program, and ends the tree once the host closes
//! the control socket or dies. The program's stdio leads straight to the host.

mod child;
mod cpu;
mod program;

#[cfg(unix)]
mod control;
#[cfg(unix)]
mod grants;
#[cfg(unix)]
mod helper;
#[cfg(unix)]
mod proxied;
#[cfg(unix)]
mod runtime;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as family;
#[cfg(not(unix))]
mod windows;
#[cfg(not(unix))]
use windows as family;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(all(unix, not(target_os = "linux")))]
mod macos;
#[cfg(all(unix, not(target_os = "linux")))]
use macos as system;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub use child::{Child, Ending};
#[cfg(unix)]
pub use helper::run as run_helper;
pub use program::find as find_program;

use crate::egress::Proxy;
use crate::home::Home;
use crate::policy::{Caller, Grants};
use crate::providers::Environment;

pub const DEFAULT_MEMORY: u64 = 1 << 30;

/// Processes and threads in one sandbox. A runtime may start a few threads for each core.
pub const MOST_THREADS: u64 = 1024;

/// The last line of every refusal to set up a sandbox.
const UNCONFINED_HINT: &str =
    "hint: or set `sandbox = false` in the plugin's table, which runs it with all of your rights";

/// What to run, and what it may reach.
#[derive(Clone)]
pub struct Launch {
    /// An absolute path, or a name on the host's `PATH`. Its interpreter and runtime come with it.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// Its variables. `grants.env` is not read.
    pub env: Vec<(String, String)>,
    /// Other programs that it runs, such as uv's Python. Each is found as `program` is, and is on
    /// its `PATH`.
    pub tools: Vec<PathBuf>,
    /// What toolcrib itself lets it read, such as its package. Each keeps its host path.
    pub read_only: Vec<PathBuf>,
    /// The same for writing, such as the folder of an install.
    pub writable: Vec<PathBuf>,
    /// Its `mounts`, what they may not reach, and the `net` that the proxy enforces.
    pub grants: Grants,
    /// Whose folder `{caller}` stands for.
    pub caller: Arc<Caller>,
    /// Its `/data`, home and working directory. It is made if it is missing.
    pub data: PathBuf,
    /// Stays hidden, apart from `data`, `read_only` and `writable`.
    pub home: Home,
    /// Bytes for all of its processes and its `/tmp` together. Only Linux holds it to this.
    pub memory: u64,
    pub network: Network,
    /// If false it has the user's rights, variables and network, with no proxy or limit.
    pub confined: bool,
}

#[derive(Clone)]
pub enum Network {
    None,
    /// Every connection goes to the proxy.
    Proxy(Arc<Proxy>),
    /// The host's own.
    Shared,
}

impl Launch {
    /// A confined launch that is granted nothing.
    pub fn new(program: impl Into<PathBuf>, home: &Home, data: PathBuf) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            tools: Vec::new(),
            read_only: Vec::new(),
            writable: Vec::new(),
            grants: Grants::default(),
            caller: Arc::new(Caller::local()),
            data,
            home: home.clone(),
            memory: DEFAULT_MEMORY,
            network: Network::None,
            confined: true,
        }
    }
}

/// Starts the program with piped stdio. The current runtime carries its pipes and connections.
///
/// Each confined start runs the self-test, and fails rather than run a program in a sandbox that
/// leaks. Dropping the future leaves nothing running.
pub async fn spawn(launch: Launch, environment: &Environment) -> Result<Child> {
    family::spawn(launch, environment).await
}

/// The real paths that a confined program sees with no grant: its runtime's and the system's.
pub fn shown_paths(launch: &Launch) -> Vec<PathBuf> {
    let paths = launch.read_only.iter().cloned();
    #[cfg(unix)]
    let paths = paths.chain(runtime::Runtime::of(launch).unwrap_or_default().paths);
    #[cfg(target_os = "linux")]
    let paths = paths.chain(linux::system_paths());
    let real = |path: PathBuf| crate::home::disk::resolve(&path).target;
    paths.map(real).collect()
}

/// Sets up a sandbox and tests it, with no program. The error's `hint:` lines give the fix.
///
/// It blocks for some milliseconds, and needs no runtime.
pub fn self_test(environment: &Environment) -> Result<()> {
    family::self_test(environment)
}

#[cfg(not(target_os = "linux"))]
fn unsupported() -> anyhow::Error {
    anyhow::anyhow!(
        "toolcrib has no sandbox for programs on this system\nhint: run toolcrib on Linux or macOS\n{UNCONFINED_HINT}"
    )
}
