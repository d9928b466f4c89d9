//! The file tree that a program sees, as arguments for bubblewrap.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{CWD, MemfdFlags, Mode, OFlags, ResolveFlags};

use super::super::control::Identity;
use super::super::grants::Granted;
use super::super::runtime::Runtime;
use super::super::{Launch, Network};
use super::network::NAME_SERVER;
use crate::home::disk;
use crate::policy::paths;

pub const DATA: &str = "/data";

/// Taken from `/`, `/usr` and `/usr/local`. `/usr/src` and `/usr/local/etc` hold people's own files.
const SYSTEM_PARTS: [&str; 8] = [
    "bin", "include", "lib", "lib32", "lib64", "libexec", "sbin", "share",
];

/// What programs and libraries need beside those. None of it is secret.
const SYSTEM_FILES: [&str; 19] = [
    "/etc/alternatives",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/ca-trust",
    "/etc/pki/java",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/gnu/store",
    "/nix/store",
];

enum MountKind {
    /// From a real path on the host.
    Bind {
        source: PathBuf,
        writable: bool,
    },
    Symlink(PathBuf),
    Text(Vec<u8>),
    /// A read-only folder, which holds only other entries.
    Empty,
    /// A writable folder in memory, of this many bytes.
    Scratch(u64),
    Processes,
    Devices,
}

/// What each bind must hold, and whether it may be writable.
pub type Expected = Vec<(Identity, bool)>;

/// By the path inside. A folder sorts before what is in it.
pub struct Mounts(BTreeMap<PathBuf, MountKind>);

impl Mounts {
    pub fn new(launch: &Launch, runtime: &Runtime, granted: &Granted) -> Result<Self> {
        let scratch = (launch.memory / 2).max(1);
        let own = [
            ("/", MountKind::Empty),
            ("/proc", MountKind::Processes),
            ("/dev", MountKind::Devices),
            ("/dev/shm", MountKind::Scratch(scratch)),
            ("/tmp", MountKind::Scratch(scratch)),
        ];
        let mut mounts = Self(own.map(|(path, entry)| (path.into(), entry)).into());
        mounts.bind(DATA.as_ref(), &disk::resolve(&launch.data).target, true);
        mounts.add_grants(granted)?;
        for (paths, writable) in [(&launch.read_only, false), (&launch.writable, true)] {
            for path in paths {
                let real = mounts.follow(path);
                mounts.bind(&real, &real, writable);
            }
        }

        let mut needed = system_paths();
        needed.extend(runtime.paths.iter().cloned());
        if matches!(launch.network, Network::Shared) {
            needed.extend(["/etc/hosts", "/etc/resolv.conf"].map(PathBuf::from));
        }
        needed.retain(|path| path.exists());
        let mut needed: Vec<_> = needed.iter().map(|path| mounts.follow(path)).collect();
        needed.sort();
        for real in needed {
            if !mounts.shows(&real) && !mounts.0.contains_key(&real) {
                mounts.bind(&real, &real, false);
            }
        }

        // No grant covers these, but a system's folder might.
        let own = [&launch.home.root, &launch.home.config];
        for path in launch.grants.unreachable.iter().chain(own) {
            let real = disk::resolve(path).target;
            if mounts.shows(&real) && real.is_dir() {
                mounts.0.insert(real, MountKind::Empty);
            } else if mounts.shows(&real) && real.exists() {
                mounts.0.insert(real, MountKind::Text(Vec::new()));
            }
        }
        mounts.add_settings(&launch.network);
        Ok(mounts)
    }

    fn add_grants(&mut self, granted: &Granted) -> Result<()> {
        for grant in &granted.grants {
            let (real, guest) = (&grant.real.target, Path::new(&grant.mount.guest));
            let place = if grant.is_moved() || paths::hides_builtin(&real.to_string_lossy()) {
                // The helper itself is loaded from there, before the sandbox is whole.
                let first = guest.iter().nth(1).unwrap_or_default();
                let mut reserved = SYSTEM_PARTS.iter().chain(&["dev", "etc", "proc", "usr"]);
                ensure!(
                    !reserved.any(|name| first == *name),
                    "a server's grant cannot appear at {}, among the system's files\n\
                     hint: give it another `as`",
                    guest.display()
                );
                guest.to_owned()
            } else {
                self.follow(&grant.mount.host)
            };
            let from = granted.rules.range::<PathBuf, _>(real..);
            for (path, writable) in from.take_while(|(path, _)| path.starts_with(real)) {
                self.bind(&rebase(path, real, &place), path, *writable);
            }
        }
        Ok(())
    }

    fn add_settings(&mut self, network: &Network) {
        let user = rustix::process::getuid().as_raw();
        let group = rustix::process::getgid().as_raw();
        let mut add = |path: &str, text: &str| self.add_text(path.as_ref(), text.into());
        let account = format!("sandbox:x:{user}:{group}::{DATA}:/bin/sh\n");
        add("/etc/passwd", &account);
        add("/etc/group", &format!("sandbox:x:{group}:\n"));
        add("/etc/nsswitch.conf", "hosts: files dns\n");
        if !matches!(network, Network::Shared) {
            add("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n");
            add("/etc/resolv.conf", &format!("nameserver {NAME_SERVER}\n"));
        }
        // It lists the user's keys, whatever the namespace.
        if Path::new("/proc/keys").exists() {
            add("/proc/keys", "");
        }
    }

    /// Where a grant shows the host's file of that name, the text covers it.
    pub fn add_text(&mut self, path: &Path, text: Vec<u8>) {
        if !self.shows(path) {
            self.0.insert(path.into(), MountKind::Text(text));
        } else if path.exists() {
            let real = self.follow(path);
            self.0.insert(real, MountKind::Text(text));
        }
    }

    fn bind(&mut self, place: &Path, source: &Path, writable: bool) {
        let source = source.into();
        self.0
            .insert(place.into(), MountKind::Bind { source, writable });
    }

    /// Copies the symlinks on the way to a host's path, and returns where they lead.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let resolved = disk::resolve(path);
        for link in resolved.links {
            if let Ok(target) = fs::read_link(&link) {
                self.0.entry(link).or_insert(MountKind::Symlink(target));
            }
        }
        resolved.target
    }

    /// The host's path behind the innermost entry that is or holds `place`, if that is a bind.
    fn behind(&self, place: &Path) -> Option<PathBuf> {
        let mut entries = place.ancestors().filter_map(|it| self.0.get_key_value(it));
        match entries.next()? {
            (top, MountKind::Bind { source, .. }) => Some(rebase(place, top, source)),
            _ => None,
        }
    }

    /// Whether the host's `real` is there under its own name.
    fn shows(&self, real: &Path) -> bool {
        self.behind(real).is_some_and(|path| path == real)
    }

    /// With `/tmp/work/notes` granted, a write to `/tmp/work/other` is meant for the host. It must
    /// fail, and not land in the private folder.
    fn close_branches(&mut self) {
        let private = |path: &&PathBuf| path.starts_with("/tmp") || path.starts_with(DATA);
        let branches = self.0.keys().filter(private);
        let branches: Vec<PathBuf> = branches.map(|it| it.iter().take(3).collect()).collect();
        for branch in branches {
            self.0.entry(branch).or_insert(MountKind::Empty);
        }
    }

    /// Returns the descriptors that the arguments name, and what the helper must find at each bind.
    pub fn add_to(mut self, command: &mut Command) -> Result<(Vec<OwnedFd>, Expected)> {
        self.close_branches();
        let (mut texts, mut expected) = (Vec::new(), Vec::new());
        for (place, entry) in self.0.iter().skip(1) {
            let folder = place.parent().and_then(|folder| self.behind(folder));
            if let Some(under) = folder
                .zip(place.file_name())
                .map(|(it, name)| it.join(name))
            {
                if matches!(entry, MountKind::Symlink(_)) && under.is_symlink() {
                    continue;
                }
                // bubblewrap before 0.12 would follow it on the host, to make the mount point.
                if let Some(link) = disk::resolve(&under).links.first() {
                    let (place, link) = (place.display(), link.display());
                    bail!(
                        "nothing can appear at {place}, since {link} is a symlink\nhint: remove it"
                    );
                }
            }
            match entry {
                MountKind::Bind { source, writable } => {
                    let found = inspect(source)
                        .with_context(|| format!("cannot open {}", source.display()))?;
                    expected.push((Identity::new(place, &found), *writable));
                    let option = if *writable { "--bind" } else { "--ro-bind" };
                    command.arg(option).arg(source)
                }
                MountKind::Symlink(target) => command.arg("--symlink").arg(target),
                MountKind::Text(text) => {
                    let file = File::from(rustix::fs::memfd_create("text", MemfdFlags::CLOEXEC)?);
                    file.write_all_at(text, 0)?;
                    let descriptor = file.as_raw_fd().to_string();
                    texts.push(file.into());
                    command.args(["--ro-bind-data", &descriptor])
                }
                MountKind::Empty => command.arg("--tmpfs"),
                MountKind::Scratch(size) => command.args(["--size", &size.to_string(), "--tmpfs"]),
                MountKind::Processes => command.arg("--proc"),
                MountKind::Devices => command.arg("--dev"),
            }
            .arg(place);
        }
        // A write there would vanish. In /proc/sys, root's would change the host's kernel.
        for (place, entry) in &self.0 {
            if matches!(
                entry,
                MountKind::Empty | MountKind::Processes | MountKind::Devices
            ) {
                command.arg("--remount-ro").arg(place);
            }
        }
        Ok((texts, expected))
    }
}

pub fn system_paths() -> Vec<PathBuf> {
    let in_prefix = |prefix| SYSTEM_PARTS.map(|part| Path::new(prefix).join(part));
    let mut paths = ["/", "/usr", "/usr/local"].map(in_prefix).concat();
    paths.extend(SYSTEM_FILES.map(PathBuf::from));
    // Debian's and Fedora's Java keep their settings there.
    let settings = fs::read_dir("/etc").into_iter().flatten().flatten();
    let of_java = settings.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"java"));
    paths.extend(of_java.map(|entry| entry.path()));
    paths
}

/// `path`, which is or lies in `from`, at the same place in `to`.
fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    let rest = path.iter().skip(from.iter().count());
    to.iter().chain(rest).collect()
}

/// Fails if a symlink has come into the path since it was resolved and checked.
fn inspect(real: &Path) -> std::io::Result<fs::Metadata> {
    let (flags, how) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    File::from(rustix::fs::openat2(CWD, real, flags, Mode::empty(), how)?).metadata()
}
