//! `sandbox-exec`, with a profile that denies by default. Other Unix systems have no sandbox.
//!
//! There are no mounts: every path keeps its name, and `/data` and `/tmp` are `$HOME` and `$TMPDIR`.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::control::{Program, Variables};
use super::grants::Granted;
use super::runtime::Runtime;
use super::unix::Prepared;
use super::{Ending, Launch, Network, proxied, unsupported};
use crate::egress::Via;
use crate::home::disk;

/// Of two rules that match, the later counts.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow process-info* signal (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.proc"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;

const SHARED_NETWORK: &str = r#"(allow network-outbound (remote ip "*:*"))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))
"#;

const SYSTEM: [&str; 15] = [
    "/Library/Apple",
    "/Library/Developer/CommandLineTools",
    "/Library/Java",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/bin",
    "/private/etc/hosts",
    "/private/etc/ssl",
    "/private/var/db/timezone",
    "/private/var/select",
    "/usr/bin",
    "/usr/lib",
    "/usr/libexec",
    "/usr/share",
];

const READ: &str = "allow file-read* file-map-executable";

/// The profile holds all of it.
#[derive(Serialize, Deserialize)]
pub struct Setup;

impl Setup {
    pub fn apply(self) -> Result<Vec<OwnedFd>> {
        Ok(Vec::new())
    }
}

pub struct Sandbox {
    _scratch: TempDir,
    listener: Option<TcpListener>,
}

/// Paths are passed as parameters, so none is ever read as part of the profile.
struct Profile {
    text: String,
    parameters: Vec<OsString>,
}

impl Profile {
    fn rule(&mut self, action: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        self.text += &format!("({action} ({filter} (param \"{name}\")))\n");
        let mut parameter = OsString::from(format!("-D{name}="));
        parameter.push(disk::resolve(path).target);
        self.parameters.push(parameter);
    }

    fn share(&mut self, path: &Path, writable: bool) {
        self.rule(READ, "subpath", path);
        if writable {
            self.rule("allow file-write*", "subpath", path);
            self.rule("deny file-write-unlink", "literal", path);
        } else {
            self.rule("deny file-write*", "subpath", path);
        }
    }
}

impl Sandbox {
    pub fn prepare(launch: &Launch, helper: &Path) -> Result<Prepared> {
        if !cfg!(target_os = "macos") {
            return Err(unsupported());
        }
        let (runtime, granted) = (Runtime::of(launch)?, Granted::of(launch)?);
        for grant in &granted.grants {
            ensure!(
                !grant.is_moved(),
                "on macOS, {} cannot appear as {}\nhint: leave out `as`",
                grant.mount.host.display(),
                grant.mount.guest
            );
        }
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut profile = Profile {
            text: BASE.into(),
            parameters: Vec::new(),
        };
        let needed = runtime.paths.iter().map(|path| path.as_path());
        for path in needed.chain(SYSTEM.map(Path::new)).chain([helper]) {
            profile.rule(READ, "subpath", path);
        }
        let own = [&launch.home.root, &launch.home.config];
        for path in launch.grants.unreachable.iter().chain(own) {
            profile.rule("deny file-read-data", "subpath", path);
        }
        for path in &launch.read_only {
            profile.share(path, false);
        }
        for path in launch.writable.iter().chain([&launch.data]) {
            profile.share(path, true);
        }
        profile.share(scratch.path(), true);
        for (path, writable) in &granted.rules {
            profile.share(path, *writable);
        }

        let mut variables = Variables::default();
        variables.set("HOME", &launch.data);
        variables.set("TMPDIR", scratch.path());
        variables.set("LANG", "en_US.UTF-8");
        let mut listener = None;
        match &launch.network {
            Network::None => {}
            Network::Shared => profile.text += SHARED_NETWORK,
            Network::Proxy(proxy) => {
                let bound = listener.insert(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
                let port = bound.local_addr()?.port();
                profile.text +=
                    &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
                let files = proxied::configure(launch, proxy, port, scratch.path(), &mut variables);
                for (path, contents) in files {
                    std::fs::write(path, contents)?;
                }
            }
        }
        variables.finish(&launch.env, &runtime.search);

        let mut command = Command::new("/usr/bin/sandbox-exec");
        command.args(profile.parameters);
        command.args(["-p", &profile.text]).arg(helper);
        Ok(Prepared {
            command,
            setup: Setup,
            program: Program {
                file: runtime.program.into(),
                args: launch.args.clone(),
                variables,
                folder: launch.data.clone().into(),
            },
            sandbox: Self {
                _scratch: scratch,
                listener,
            },
        })
    }

    pub fn attach(
        &mut self,
        launch: &Launch,
        _: &UnixStream,
        tasks: &mut JoinSet<()>,
    ) -> Result<()> {
        if let (Some(listener), Network::Proxy(proxy)) = (self.listener.take(), &launch.network) {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            tasks.spawn(proxied::serve(listener, proxy.clone(), |_| Via::Proxy));
        }
        Ok(())
    }

    /// Memory and processes are not limited here.
    pub fn passed_limit(&self) -> Option<Ending> {
        None
    }

    /// False, since only the process group ties the tree together.
    pub fn kill(&self) -> bool {
        false
    }
}

pub fn fix_for(_cause: &str) -> &'static str {
    "toolcrib must not itself run in a sandbox, since macOS cannot nest them"
}

/// Orphans go to `launchd`, and are found by their process group.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// The helper has none to pass on this system.
pub fn send_descriptors(_: &UnixStream, _: Vec<OwnedFd>) -> io::Result<()> {
    Ok(())
}

/// It ends the helper too, which leads the group.
pub fn end_descendants() {
    let own = rustix::process::getpid();
    rustix::process::kill_process_group(own, rustix::process::Signal::KILL).ok();
}
