//! The system's bubblewrap, with the helper as the first process of its namespaces.

mod dns;
mod inside;
mod mounts;
mod network;
mod seccomp;
mod usage;

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::task::JoinSet;

pub use self::inside::{Setup, adopt_orphans, end_descendants, send_descriptors};
use self::mounts::Mounts;
pub use self::mounts::system_paths;
use self::usage::Usage;
use super::control::{Identity, Program, Variables};
use super::grants::Granted;
use super::runtime::Runtime;
use super::unix::{Prepared, pass_descriptors};
use super::{Ending, Launch, Network, UNCONFINED_HINT, program, proxied};
use crate::home::disk;

const INSTALL: &str = "install bubblewrap 0.8 or later from your system's packages, \
    as with `sudo apt install bubblewrap`";

const APPARMOR: &str = "AppArmor keeps bubblewrap from making namespaces, as on Ubuntu 24.04; \
    allow it with `sudo apt install apparmor-profiles && \
    sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && \
    sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`";

const NAMESPACES: &str = "allow user namespaces (`sysctl user.max_user_namespaces`); \
    a container needs `--security-opt` with `seccomp=unconfined`, `apparmor=unconfined` and \
    `systempaths=unconfined`, and a user other than root";

pub struct Sandbox {
    /// What bubblewrap inherits, until it has started.
    inherited: Vec<OwnedFd>,
    /// The proxy's, then those that it serves directly. Empty without a proxy.
    ports: Vec<u16>,
    usage: Option<Usage>,
}

impl Sandbox {
    pub fn prepare(launch: &Launch, helper: &Path) -> Result<Prepared> {
        let (runtime, granted) = (Runtime::of(launch)?, Granted::of(launch)?);
        let mut command = Command::new(find_bubblewrap(&granted)?);
        let mut mounts = Mounts::new(launch, &runtime, &granted)?;

        let mut variables = Variables::default();
        variables.set("HOME", mounts::DATA);
        variables.set("LANG", "C.UTF-8");
        // Java would size its heap by the machine's memory, and collect too late.
        let heap = (launch.memory / 3 * 2) >> 20;
        variables.add_java_options(&format!("-Xmx{heap}m"));
        let mut ports = Vec::new();
        if let Network::Proxy(proxy) = &launch.network {
            ports = network::ports(proxy);
            let folder = Path::new("/run/toolcrib");
            for (path, text) in proxied::configure(launch, proxy, ports[0], folder, &mut variables)
            {
                mounts.add_text(&path, text);
            }
        }
        variables.finish(&launch.env, &runtime.search);

        command.args(["--unshare-all", "--unshare-user", "--cap-drop", "ALL"]);
        command.args(["--die-with-parent", "--new-session", "--as-pid-1"]);
        command.args(["--hostname", "localhost"]);
        command.args(matches!(launch.network, Network::Shared).then_some("--share-net"));
        let (mut inherited, mut expected) = mounts.add_to(&mut command)?;

        // By descriptor, so that it runs even after an update has replaced the file.
        let helper = File::open(helper).with_context(|| format!("cannot open {helper:?}"))?;
        command.args(["--", &format!("/proc/self/fd/{}", helper.as_raw_fd())]);
        inherited.push(helper.into());
        let descriptors = inherited.iter().map(AsRawFd::as_raw_fd).collect();
        pass_descriptors(&mut command, descriptors);

        let null = Path::new("/dev/null").metadata()?;
        let owns_devices = rustix::process::geteuid().is_root() && null.uid() == 0;
        if owns_devices {
            expected.push((Identity::new("/dev/null", &null), false));
        }
        #[expect(unsafe_code)]
        // SAFETY: the closure makes only async-signal-safe system calls, and allocates nothing.
        unsafe {
            command.pre_exec(move || before_bubblewrap(owns_devices));
        }
        Ok(Prepared {
            command,
            setup: Setup {
                mounts: expected,
                listeners: ports.len(),
            },
            program: Program {
                file: runtime.program.into(),
                args: launch.args.clone(),
                variables,
                folder: mounts::DATA.into(),
            },
            sandbox: Self {
                inherited,
                ports,
                usage: None,
            },
        })
    }

    /// Takes the descriptors that [`Setup::apply`] opened, in its order.
    pub fn attach(
        &mut self,
        launch: &Launch,
        control: &UnixStream,
        tasks: &mut JoinSet<()>,
    ) -> Result<()> {
        self.inherited.clear();
        let next = || receive_descriptor(control);
        self.usage = Some(Usage::new(next()?, [next()?, next()?], launch.memory)?);
        if let Network::Proxy(proxy) = &launch.network {
            network::serve(proxy, &launch.grants.net, &self.ports, next, tasks)
                .context("cannot set up its network")?;
        }
        Ok(())
    }

    pub fn passed_limit(&self) -> Option<Ending> {
        self.usage.as_ref()?.passed_limit()
    }

    /// Kills the first process, and with it all others. False if that cannot be done.
    pub fn kill(&self) -> bool {
        self.usage.as_ref().is_some_and(Usage::kill)
    }
}

fn find_bubblewrap(granted: &Granted) -> Result<PathBuf> {
    let found = program::locate(Path::new("bwrap")).map_err(|_| {
        anyhow!("there is no sandbox: bwrap is not on PATH\nhint: {INSTALL}\n{UNCONFINED_HINT}")
    })?;
    let real = disk::resolve(&found);
    ensure!(
        !(real.links.iter().chain([&real.target])).any(|step| granted.is_writable(step)),
        "the sandbox's own program, {}, lies in a folder that the server may write\n\
         hint: take that folder off PATH, or out of the grant",
        found.display()
    );
    Ok(found)
}

/// Runs between `fork` and `exec`.
fn before_bubblewrap(owns_devices: bool) -> io::Result<()> {
    // If the machine runs out of memory, the kernel kills these processes first.
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty()) {
        rustix::io::write(score, b"1000").ok();
    }
    // Root needs no capability to `chmod` the host's /dev/null, and bubblewrap cannot bind a
    // device read-only. It does keep the flag of a mount that is so already.
    if owns_devices {
        let flags = libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY | libc::MS_NOSUID;
        let none = std::ptr::null();
        #[expect(unsafe_code)]
        // SAFETY: the one pointer is to a C string, and a remount ignores the null ones. It changes
        // only the copy of the mounts that this process has just been given.
        let is_done = unsafe {
            libc::unshare(libc::CLONE_NEWNS) == 0
                && libc::mount(none, c"/dev".as_ptr(), none, flags, none.cast()) == 0
        };
        if !is_done {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

fn receive_descriptor(control: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut messages = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    rustix::io::retry_on_intr(|| {
        let data = &mut [IoSliceMut::new(&mut byte)];
        rustix::net::recvmsg(control, data, &mut messages, RecvFlags::CMSG_CLOEXEC)
    })?;
    let received = messages.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    received.ok_or_else(|| io::Error::other("its first process passed no descriptor"))
}

/// What to do about a sandbox that failed with these words.
pub fn fix_for(cause: &str) -> &'static str {
    let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    let restriction = std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    let is_restricted = restriction.is_ok_and(|value| value.starts_with(b"1"));
    if says(&["RTM_NEWADDR"]) || (is_restricted && says(&["uid map", "namespace"])) {
        APPARMOR
    } else if says(&[
        "namespace",
        "uid map",
        "mount proc",
        "not permitted",
        "slave",
    ]) {
        NAMESPACES
    } else if says(&["bwrap: Can't", "is not mounted"]) {
        "check the grant that covers this path"
    } else {
        INSTALL
    }
}
