//! Child processes, and what Linux says about them.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};

/// A server that hangs is ended after this long, which fails its row and lets the run go on.
const LIFETIME: Duration = Duration::from_secs(600);

/// A running program, which ends when this is dropped.
pub struct Process {
    child: Child,
    stderr: File,
    _watchdog: mpsc::Sender<()>,
}

impl Process {
    pub fn start(mut command: Command, stdin: Stdio, stdout: Stdio) -> Result<Self> {
        let stderr = tempfile::tempfile()?;
        command.stdin(stdin).stdout(stdout);
        let child = command.stderr(stderr.try_clone()?).spawn();
        let child = child.with_context(|| format!("cannot start {command:?}"))?;
        let (_watchdog, dropped) = mpsc::channel();
        let pid = Pid::from_child(&child);
        thread::spawn(move || {
            if dropped.recv_timeout(LIFETIME) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process(pid, Signal::KILL);
            }
        });
        Ok(Self {
            child,
            stderr,
            _watchdog,
        })
    }

    pub fn in_background(command: Command) -> Result<Self> {
        Self::start(command, Stdio::null(), Stdio::null())
    }

    pub fn check_running(&mut self) -> Result<()> {
        ensure!(self.child.try_wait()?.is_none(), self.last_words());
        Ok(())
    }

    fn stderr(&self) -> String {
        // Opened anew, since the child writes at the position of the shared handle.
        let file = format!("/proc/self/fd/{}", self.stderr.as_raw_fd());
        fs::read_to_string(file).unwrap_or_default()
    }

    pub fn has_said(&mut self, fragment: &str) -> Result<bool> {
        self.check_running()?;
        Ok(self.stderr().contains(fragment))
    }

    pub fn last_words(&self) -> String {
        let text = self.stderr();
        let lines: Vec<_> = text.lines().collect();
        let last = lines[lines.len().saturating_sub(8)..].join("\n");
        format!("the program failed:\n{last}")
    }

    pub fn resident(&self) -> Result<u64> {
        self.memory("VmRSS")
    }

    pub fn peak_resident(&self) -> Result<u64> {
        self.memory("VmHWM")
    }

    /// Of this process and its descendants. A page that several share counts once.
    pub fn memory_of_tree(&self) -> Result<u64> {
        let (mut pending, mut total) = (vec![self.child.id().to_string()], 0);
        while let Some(pid) = pending.pop() {
            let size = proc_field(&format!("{pid}/smaps_rollup"), "Pss")?;
            total += size.trim_end_matches(" kB").parse::<u64>()? * 1024;
            for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
                let children = fs::read_to_string(thread?.path().join("children"))?;
                pending.extend(children.split_whitespace().map(String::from));
            }
        }
        Ok(total)
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let size = proc_field(&format!("{}/status", self.child.id()), field)?;
        Ok(size.trim_end_matches(" kB").parse::<u64>()? * 1024)
    }

    /// The CPU time of the threads now alive, to the nanosecond.
    pub fn cpu(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        let nanoseconds = threads.filter_map(|thread| {
            let counters = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
            counters.split(' ').next()?.parse::<u64>().ok()
        });
        Ok(Duration::from_nanos(nanoseconds.sum()))
    }

    /// The CPU time used during a wait of `time`.
    pub fn cpu_during(&self, time: Duration) -> Result<Duration> {
        let before = self.cpu()?;
        thread::sleep(time);
        Ok(self.cpu()?.saturating_sub(before))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command to success and returns what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|out| String::from_utf8_lossy(out));
    ensure!(output.status.success(), "{command:?}:\n{stdout}{stderr}");
    Ok(stdout.into_owned())
}

/// The value of a `name: value` line in a file under /proc.
pub fn proc_field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(format!("/proc/{file}"))?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let field = fields.find(|(key, _)| key.trim() == name);
    let (_, value) = field.with_context(|| format!("/proc/{file} has no {name}"))?;
    Ok(value.trim().to_owned())
}

/// Runs `work` with this thread, and the servers that it starts, on a single core. On a virtual
/// machine, waking a second core takes longer than a whole call.
pub fn on_one_core<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let allow = |cores: &str| {
        let pid = std::process::id().to_string();
        run(Command::new("taskset").args(["--cpu-list", "--pid", cores, &pid]))
    };
    let all = proc_field("self/status", "Cpus_allowed_list")?;
    allow(all.rsplit([',', '-']).next().unwrap_or(&all))?;
    let result = work();
    allow(&all)?;
    result
}

pub fn raise_open_file_limit() -> Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(setrlimit(Resource::Nofile, limit)?)
}
