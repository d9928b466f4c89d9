//! `toolcrib supervise`: the first process in a sandbox, and the parent of its program.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

use super::control::{self, Order, Program, Report};
use super::system;

/// The kernel refuses a datagram on the loopback before `send` returns.
const REFUSAL_WAIT: Duration = Duration::from_secs(1);

/// `control` is the inherited descriptor of a socket to the host. Nothing else may own it.
pub fn run(control: RawFd) -> Result<ExitCode> {
    keep_descriptors_from_children()?;
    ensure!(
        control > 2 && close_on_exec(control),
        "only toolcrib itself runs this command"
    );
    #[expect(unsafe_code)]
    // SAFETY: it is open, and it was inherited, so nothing else in this process owns it.
    let control = unsafe { UnixStream::from_raw_fd(control) };
    let last = supervise(&control).unwrap_or_else(|error| Report::Failed(format!("{error:#}")));
    // The host may be gone.
    control::send(&control, &last).ok();
    system::end_descendants();
    Ok(ExitCode::SUCCESS)
}

fn supervise(control: &UnixStream) -> Result<Report> {
    let descriptors: Vec<OwnedFd> = match control::receive(control)? {
        Order::Unconfined => Vec::new(),
        Order::Confined {
            hidden,
            port,
            setup,
        } => {
            let opened = File::open(&hidden.path).and_then(|folder| folder.metadata());
            ensure!(
                !opened.is_ok_and(|folder| hidden.is(&folder)),
                "the sandbox leaks: a program in it can read the host's files"
            );
            ensure!(
                !port.is_some_and(reaches),
                "the sandbox leaks: a program in it can reach the host's network"
            );
            setup.apply()?
        }
    };
    system::adopt_orphans()?;
    control::send(control, &Report::Ready)?;
    system::send_descriptors(control, descriptors)?;

    let program: Program = control::receive(control)?;
    let child = Command::new(&program.file)
        .args(program.args)
        .envs(program.variables.0)
        .current_dir(program.folder)
        .spawn()
        .with_context(|| format!("cannot run {}", program.file.display()))?;
    let child = Pid::from_child(&child);

    // The host sends nothing more. The read ends when it closes the socket, or dies.
    let mut host = control.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        host.read_exact(&mut [0]).ok();
        rustix::process::kill_process(child, Signal::KILL).ok();
    })?;
    control::send(control, &Report::Started)?;
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => return Ok(Report::Exited(status.as_raw())),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// The host never answers, so anything but a prompt refusal means that the datagram arrived.
fn reaches(port: u16) -> bool {
    let send = || {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_read_timeout(Some(REFUSAL_WAIT))?;
        socket.connect((Ipv4Addr::LOCALHOST, port))?;
        socket.send(&[0])?;
        socket.recv(&mut [0])
    };
    send().is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut))
}

/// Also those that toolcrib's own parent left open.
fn keep_descriptors_from_children() -> Result<()> {
    let listing = match cfg!(target_os = "linux") {
        true => "/proc/self/fd",
        false => "/dev/fd",
    };
    for entry in std::fs::read_dir(listing).context("cannot list the open files")? {
        if let Ok(descriptor @ 3..) = entry?.file_name().to_string_lossy().parse::<RawFd>() {
            close_on_exec(descriptor);
        }
    }
    Ok(())
}

/// False if it is not open.
#[expect(unsafe_code)]
fn close_on_exec(descriptor: RawFd) -> bool {
    // SAFETY: this takes no pointer, and closes nothing in this process.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) == 0 }
}
