//! A running program and its descendants.

use std::fmt;
use std::process::ExitStatus;

use bytesize::ByteSize;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use super::MOST_THREADS;

/// Dropping it kills the whole tree.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// Of the first process in the tree.
    pub(super) pid: Option<u32>,
    pub(super) kill: Box<dyn Fn() + Send + Sync>,
    pub(super) ending: watch::Receiver<Option<Ending>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    /// It passed its memory limit, of this many bytes.
    Memory(u64),
    /// It passed [`MOST_THREADS`].
    Processes,
    /// By [`Child::kill`], or from outside.
    Killed,
}

impl Child {
    /// Starts to kill the whole tree.
    pub fn kill(&self) {
        (self.kill)();
    }

    /// What the whole tree has used so far, where the system says.
    pub fn cpu_time(&self) -> Option<std::time::Duration> {
        super::cpu::time_of_tree(self.pid?)
    }

    /// Resolves once the program has ended, which ends its descendants. The future borrows nothing.
    pub fn wait(&self) -> impl Future<Output = Ending> + Send + use<> {
        let mut ending = self.ending.clone();
        async move {
            let ended = ending.wait_for(Option::is_some).await;
            ended.ok().and_then(|it| *it).unwrap_or(Ending::Killed)
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

/// It completes "the server …".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "ended ({status})"),
            Self::Memory(limit) => write!(f, "used more than {} of memory", ByteSize(*limit)),
            Self::Processes => write!(f, "had more than {MOST_THREADS} processes and threads"),
            Self::Killed => f.write_str("was killed"),
        }
    }
}
