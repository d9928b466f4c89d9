//! Starts the helper, in a sandbox or not, and watches it from a thread of its own.
//!
//! That thread lasts as long as the helper does: Linux ties a death signal to the parent thread.

use std::io::{self, Read};
use std::net::{Ipv4Addr, Shutdown, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::control::{self, Identity, Order, Program, Report, Variables};
use super::system::Sandbox;
use super::{Child, Ending, Launch, Network, UNCONFINED_HINT, program};
use crate::home::{Home, disk};
use crate::providers::Environment;

/// Setting up takes milliseconds, unless a filesystem hangs.
const SETUP_TIME: Duration = Duration::from_secs(60);

/// How often the limits are checked. A check takes about 0.1 ms for each process.
const CHECK_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// What a system's sandbox needs to start.
pub struct Prepared {
    /// Runs the helper, short of its arguments.
    pub command: Command,
    pub setup: super::system::Setup,
    pub program: Program,
    pub sandbox: Sandbox,
}

pub async fn spawn(launch: Launch, environment: &Environment) -> Result<Child> {
    let (control, theirs) = UnixStream::pair()?;
    let (ended, ending) = watch::channel(None);
    let closer = control.try_clone()?;
    let mut child = Child {
        stdin: None,
        stdout: None,
        stderr: None,
        pid: None,
        kill: Box::new(move || drop(closer.shutdown(Shutdown::Both))),
        ending,
    };
    let (started, start) = oneshot::channel();
    let (helper, runtime) = (environment.helper.clone(), Handle::current());
    let run = move || {
        let _runtime = runtime.enter();
        let running = Helper::start(&launch, &helper, control, theirs)
            .and_then(|(mut helper, program)| helper.run(&program).map(|()| helper));
        drop(launch);
        match running {
            Err(error) => drop(started.send(Err(error))),
            Ok(mut helper) => {
                let process = &mut helper.process;
                let (stdin, stdout) = (process.stdin.take(), process.stdout.take());
                started
                    .send(Ok((stdin, stdout, process.stderr.take(), process.id())))
                    .ok();
                let ending = helper.watch();
                drop(helper);
                ended.send_replace(Some(ending));
            }
        }
    };
    let thread = std::thread::Builder::new().name("toolcrib-sandbox".into());
    thread.spawn(run).context("cannot start a thread")?;
    let (stdin, stdout, stderr, pid) = start.await??;
    child.pid = Some(pid);
    child.stdin = stdin.map(ChildStdin::from_std).transpose()?;
    child.stdout = stdout.map(ChildStdout::from_std).transpose()?;
    child.stderr = stderr.map(ChildStderr::from_std).transpose()?;
    Ok(child)
}

pub fn self_test(environment: &Environment) -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let home = Home::at(folder.path().into());
    let launch = Launch::new("/bin/sh", &home, home.root.join("data"));
    let (control, theirs) = UnixStream::pair()?;
    Helper::start(&launch, &environment.helper, control, theirs).map(drop)
}

/// Lets the command's process inherit these descriptors, which must stay open until it is spawned.
pub fn pass_descriptors(command: &mut Command, descriptors: Vec<RawFd>) {
    #[expect(unsafe_code)]
    // SAFETY: the closure makes only async-signal-safe system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            for &descriptor in &descriptors {
                if libc::fcntl(descriptor, libc::F_SETFD, 0) != 0 {
                    return Err(io::Error::last_os_error());
                }
            }
            Ok(())
        });
    }
}

/// A running helper. Dropping it kills the tree, and waits until that has ended.
struct Helper {
    /// The helper, or the program that confines it. It leads a session of its own.
    process: process::Child,
    control: UnixStream,
    sandbox: Option<Sandbox>,
    /// These serve its network.
    tasks: JoinSet<()>,
}

impl Helper {
    /// Returns once the sandbox has passed its test, with the program that it waits for.
    fn start(
        launch: &Launch,
        helper: &Path,
        control: UnixStream,
        theirs: UnixStream,
    ) -> Result<(Self, Program)> {
        for (name, value) in &launch.env {
            ensure!(
                !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'),
                "{name:?} cannot be set as a variable"
            );
        }
        disk::make_private_folder(&launch.data)
            .with_context(|| format!("cannot make {}", launch.data.display()))?;
        let has_own_network = launch.confined && !matches!(launch.network, Network::Shared);
        let unreachable = has_own_network.then(|| UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)));
        let unreachable = unreachable.transpose().context("cannot test the sandbox")?;

        let (mut command, order, program, sandbox) = if launch.confined {
            let mut prepared = Sandbox::prepare(launch, helper)?;
            prepared.command.env_clear();
            let address = unreachable.as_ref().map(UdpSocket::local_addr);
            let order = Order::Confined {
                hidden: Identity::new(&launch.home.root, &launch.home.root.metadata()?),
                port: address.transpose()?.map(|address| address.port()),
                setup: prepared.setup,
            };
            let sandbox = Some(prepared.sandbox);
            (prepared.command, order, prepared.program, sandbox)
        } else {
            let program = unconfined(launch)?;
            (Command::new(helper), Order::Unconfined, program, None)
        };

        command.args(["supervise", &theirs.as_raw_fd().to_string()]);
        command.current_dir("/").stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        pass_descriptors(&mut command, vec![theirs.as_raw_fd()]);
        #[expect(unsafe_code)]
        // SAFETY: the closure makes one async-signal-safe system call.
        unsafe {
            // It gets no terminal, and a signal to toolcrib's group leaves it to clean up.
            command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
        }
        control.set_read_timeout(Some(SETUP_TIME))?;
        control.set_write_timeout(Some(SETUP_TIME))?;
        let process = command.spawn().map_err(|error| {
            let cause = format!("cannot run {}: {error}", command.get_program().display());
            refusal(&cause, launch.confined)
        })?;
        drop(theirs);

        let mut helper = Self {
            process,
            control,
            sandbox,
            tasks: JoinSet::new(),
        };
        let cause = match helper.ask(&order) {
            Ok(Report::Ready) => {
                if let Some(sandbox) = &mut helper.sandbox {
                    (sandbox.attach(launch, &helper.control, &mut helper.tasks))
                        .map_err(|error| refusal(&format!("{error:#}"), true))?;
                }
                return Ok((helper, program));
            }
            Ok(Report::Failed(cause)) => cause,
            _ => helper.last_words(),
        };
        Err(refusal(&cause, launch.confined))
    }

    fn ask(&self, message: &impl serde::Serialize) -> io::Result<Report> {
        control::send(&self.control, message)?;
        control::receive(&self.control)
    }

    fn run(&mut self, program: &Program) -> Result<()> {
        match self.ask(program) {
            Ok(Report::Started) => Ok(()),
            Ok(Report::Failed(cause)) => bail!(cause),
            _ => bail!("cannot start the program: {}", self.last_words()),
        }
    }

    /// What was printed by a helper that does not answer.
    fn last_words(&mut self) -> String {
        self.kill_group();
        let mut printed = Vec::new();
        if let Some(stderr) = self.process.stderr.take()
            && rustix::io::ioctl_fionbio(&stderr, true).is_ok()
        {
            stderr.take(4096).read_to_end(&mut printed).ok();
        }
        match String::from_utf8_lossy(&printed).trim() {
            "" => "its first process did not answer".into(),
            printed => printed.into(),
        }
    }

    /// Waits until the program ends, passes a limit or is to be killed.
    fn watch(&self) -> Ending {
        let has_limits = cfg!(target_os = "linux") && self.sandbox.is_some();
        loop {
            let mut control = [PollFd::new(&self.control, PollFlags::IN)];
            let interval = has_limits.then_some(&CHECK_INTERVAL);
            if rustix::event::poll(&mut control, interval).is_ok_and(|ready| ready > 0) {
                return match control::receive(&self.control) {
                    Ok(Report::Exited(status)) => Ending::Exited(ExitStatus::from_raw(status)),
                    _ => Ending::Killed,
                };
            }
            if let Some(ending) = self.sandbox.as_ref().and_then(Sandbox::passed_limit) {
                return ending;
            }
        }
    }

    /// The process is not reaped before the drop, so its id cannot have passed to another.
    fn kill_group(&self) {
        rustix::process::kill_process_group(Pid::from_child(&self.process), Signal::KILL).ok();
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.tasks.abort_all();
        self.control.shutdown(Shutdown::Both).ok();
        // An unconfined helper is left to end the tree, since only it knows the orphans.
        if self.sandbox.as_ref().is_some_and(|it| !it.kill()) {
            self.kill_group();
        }
        let pid = Pid::from_child(&self.process);
        let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), exited)).ok();
        self.kill_group();
        self.process.wait().ok();
    }
}

fn unconfined(launch: &Launch) -> Result<Program> {
    let mut variables = Variables::default();
    for (name, value) in &launch.env {
        variables.set(name, value);
    }
    Ok(Program {
        file: program::locate(&launch.program)?.into(),
        args: launch.args.clone(),
        variables,
        folder: launch.data.clone().into(),
    })
}

fn refusal(cause: &str, confined: bool) -> anyhow::Error {
    match confined {
        true => anyhow!(
            "the sandbox does not work: {cause}\nhint: {}\n{UNCONFINED_HINT}",
            super::system::fix_for(cause)
        ),
        false => anyhow!("cannot start the program: {cause}"),
    }
}
