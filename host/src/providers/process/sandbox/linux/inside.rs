//! The helper's work that only Linux needs.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use super::super::MOST_THREADS;
use super::mounts::Expected;
use super::seccomp;

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub mounts: Expected,
    /// How many ports the host listens on.
    pub listeners: usize,
}

impl Setup {
    /// Finishes the sandbox, and returns the descriptors that the host needs from inside it.
    pub fn apply(self) -> Result<Vec<OwnedFd>> {
        ensure!(
            process::getpid().is_init(),
            "the sandbox leaks: a program in it can see the host's processes"
        );
        ensure!(
            rustix::thread::capabilities(None)?.permitted.is_empty(),
            "the sandbox leaks: a program in it has capabilities"
        );
        // Another server may have swapped a folder for a symlink since the host looked.
        for (expected, writable) in &self.mounts {
            let path = Path::new(&expected.path);
            let is_read_only =
                |it: rustix::fs::StatVfs| it.f_flag.contains(StatVfsMountFlags::RDONLY);
            ensure!(
                path.metadata().is_ok_and(|found| expected.is(&found))
                    && (*writable || rustix::fs::statvfs(path).is_ok_and(is_read_only)),
                "{} is not mounted as it should be",
                path.display()
            );
        }

        let mut descriptors = Vec::new();
        for folder in ["/proc", "/tmp", "/dev/shm"] {
            let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
            descriptors.push(rustix::fs::open(folder, flags, Mode::empty())?);
        }
        if self.listeners > 0 {
            // A socket stays in the namespace where it was made. The host binds them.
            let flags = SocketFlags::CLOEXEC;
            let socket = |family, kind| rustix::net::socket_with(family, kind, flags, None);
            descriptors.push(socket(AddressFamily::NETLINK, SocketType::RAW)?);
            descriptors.push(socket(AddressFamily::INET, SocketType::DGRAM)?);
            for _ in 0..self.listeners {
                let both = socket(AddressFamily::INET6, SocketType::STREAM);
                descriptors
                    .push(both.or_else(|_| socket(AddressFamily::INET, SocketType::STREAM))?);
            }
        }

        // The program has the same user, and could otherwise use /proc/1/mem and /proc/1/fd.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        lower_limit(Resource::Core, 0)?;
        // This stops a burst between two of the host's checks, though not root's.
        lower_limit(Resource::Nproc, 2 * MOST_THREADS)?;
        seccomp::apply().context("cannot filter system calls")?;
        Ok(descriptors)
    }
}

fn lower_limit(resource: Resource, to: u64) -> io::Result<()> {
    let most = Some(process::getrlimit(resource).current.unwrap_or(to).min(to));
    let limit = Rlimit {
        current: most,
        maximum: most,
    };
    Ok(process::setrlimit(resource, limit)?)
}

pub fn send_descriptors(control: &UnixStream, descriptors: Vec<OwnedFd>) -> io::Result<()> {
    for descriptor in descriptors {
        let descriptor = [descriptor.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut messages = SendAncillaryBuffer::new(&mut space);
        messages.push(SendAncillaryMessage::ScmRights(&descriptor));
        let data = [IoSlice::new(&[0])];
        rustix::net::sendmsg(control, &data, &mut messages, SendFlags::empty())?;
    }
    Ok(())
}

/// Makes the helper the parent of each descendant whose own has ended.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Kills the helper's children, whose children then become its own, until none is left.
pub fn end_descendants() {
    let own = process::getpid();
    // In a sandbox the kernel does this, when the first process exits.
    if own.is_init() {
        return;
    }
    loop {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let killed: Vec<_> = entries
            .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
            .filter(|&pid| parent_of(pid) == Some(own))
            .filter(|&pid| process::kill_process(pid, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            return;
        }
        for pid in killed {
            process::waitpid(Some(pid), WaitOptions::empty()).ok();
        }
    }
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let status = std::fs::read(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
    let parent = super::usage::field(&String::from_utf8_lossy(&status), "PPid")?;
    Pid::from_raw(parent.try_into().ok()?)
}
