//! What a plugin was refused, and what to tell the user about it.

use std::path::Path;

use super::text::{clipped, one_line, shell_word};
use super::{Caller, Limit, Settings, Size, Time, paths};

/// Paths are as the guest sees them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Denial {
    Read(String),
    Write(String),
    /// Only a write grant on the host's `name` itself lets `path` be changed.
    Protected {
        path: String,
        name: String,
    },
    /// A tool that says it is read-only tried to write this path.
    ReadOnlyTool(String),
    /// No grant covers this origin.
    Net(String),
    /// A wildcard covers this origin, but its address is private or cannot be checked.
    PrivateAddress(String),
    Sampling,
    Roots,
    /// What no grant allows, worded to follow "may not", such as "create the symlink /x".
    Forbidden(String),
}

impl Denial {
    /// A word for the audit log, which holds no argument values.
    pub fn audit_label(&self) -> String {
        match self {
            Self::Read(_) => "read",
            Self::Write(_) | Self::Protected { .. } => "write",
            Self::ReadOnlyTool(_) => "read-only-tool",
            Self::Net(_) => "net",
            Self::PrivateAddress(_) => "private-address",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
            Self::Forbidden(_) => "forbidden",
        }
        .into()
    }
}

/// Words refusals, with commands that work when pasted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hints {
    /// ` --plugins DIR` and ` --config FILE`, where they were given.
    flags: String,
    config: String,
}

impl Hints {
    /// `given` holds each global flag that was used, with its path.
    pub fn new<'a>(config: &Path, given: impl IntoIterator<Item = (&'a str, &'a Path)>) -> Self {
        let flag = |(flag, path): (&str, &Path)| {
            format!(" {flag} {}", shell_word(&path.to_string_lossy()))
        };
        Self {
            flags: given.into_iter().map(flag).collect(),
            config: one_line(&config.to_string_lossy()).into_owned(),
        }
    }

    /// `toolcrib` with these arguments, quoted, and the global flags in use.
    pub fn command(&self, arguments: &[&str]) -> String {
        let words: Vec<String> = arguments.iter().map(|word| shell_word(word)).collect();
        format!("toolcrib {}{}", words.join(" "), self.flags)
    }

    /// The cause on one line, then `hint: …`.
    pub fn denial(&self, settings: &Settings, denial: &Denial) -> String {
        let name = &settings.name;
        let grant = |flags: &[&str]| self.command(&[&["grant", name], flags].concat());
        let grant_path = |flag, path| {
            let flags = path_flags(settings, flag, path);
            grant(&Vec::from_iter(flags.iter().map(String::as_str)))
        };
        let shown = |text: &str| one_line(clipped(text, 1024)).into_owned();
        if let Some(refusal) = self.ungrantable(settings, denial) {
            return refusal;
        }
        let (action, reason, command) = match denial {
            Denial::Forbidden(action) => return format!("{name} may not {}.", shown(action)),
            Denial::ReadOnlyTool(path) => {
                return format!(
                    "{name} may not write {}: the tool says that it is read-only.\n\
                     hint: no grant lifts this; the plugin must drop the tool's read-only mark",
                    shown(path)
                );
            }
            Denial::Read(path) => (
                format!("read {}", shown(path)),
                "no grant covers that path",
                grant_path("--read", path),
            ),
            Denial::Write(path) => (
                format!("write {}", shown(path)),
                "no write grant covers that path",
                grant_path("--write", path),
            ),
            Denial::Protected { path, name } => (
                format!("write {}", shown(path)),
                "it can make git or an MCP client run commands, so a grant must name it",
                grant(&["--write", name]),
            ),
            Denial::Net(origin) => (
                format!("reach {}", shown(origin)),
                "no grant covers that host",
                grant(&["--net", origin]),
            ),
            Denial::PrivateAddress(origin) => (
                format!("reach {}", shown(origin)),
                "its address is private or cannot be checked, so a grant must name the host itself",
                grant(&["--net", origin]),
            ),
            Denial::Sampling => (
                "ask the client's model".into(),
                "sampling is not granted",
                grant(&["--sampling"]),
            ),
            Denial::Roots => (
                "ask for the client's roots".into(),
                "roots are not granted",
                grant(&["--roots"]),
            ),
        };
        match &settings.withheld {
            Some(why) => format!("{name} may not {action}: {why}.\nhint: {}", grant(&[])),
            None => format!("{name} may not {action}: {reason}.\nhint: {command}"),
        }
    }

    /// The wording for a path that `grant` would refuse too, such as `/`.
    fn ungrantable(&self, settings: &Settings, denial: &Denial) -> Option<String> {
        let (access, text, writable) = match denial {
            Denial::Read(path) => ("read", path, false),
            Denial::Write(path) => ("write", path, true),
            _ => return None,
        };
        let (name, grants, path) = (&settings.name, &settings.grants, Path::new(text));
        let flags = path_flags(settings, &format!("--{access}"), text);
        if flags[1] != *text {
            return None;
        }
        let reason = grants.forbids(path, writable, paths::is_system(path) && path.is_dir())?;
        let inside = path.join("NAME");
        let hint = match grants.forbids(&inside, writable, false) {
            None => {
                let command = self.command(&["grant", name, &flags[0], &inside.to_string_lossy()]);
                format!("grant something inside it: {command}")
            }
            Some(_) => "use another path".into(),
        };
        Some(format!(
            "{name} may not {access} {}, and no grant can cover it: {}.\nhint: {hint}",
            one_line(clipped(text, 1024)),
            one_line(&reason)
        ))
    }

    pub fn unset_secret(&self, settings: &Settings, secret: &str, caller: &Caller) -> String {
        format!(
            "{} needs the secret {secret}, which has no value for the caller {}.\nhint: {}",
            settings.name,
            one_line(&caller.id),
            self.command(&["secret", "set", secret, "--caller", &caller.id])
        )
    }

    /// Names the limit, its value and the config line that raises it.
    pub fn limit(&self, settings: &Settings, limit: Limit) -> String {
        let (name, limits, config) = (&settings.name, &settings.limits, &self.config);
        let size = |bytes: u64| (Size(bytes).to_string(), format!("\"{}\"", Size(bytes * 2)));
        let count = |n: u64| {
            (
                n.to_string(),
                n.saturating_mul(2).clamp(1, i64::MAX as u64).to_string(),
            )
        };
        let (key, what, (value, raised)) = match limit {
            Limit::Fuel => ("fuel", "ran out of fuel", count(limits.fuel)),
            Limit::Memory => ("memory", "ran out of memory", size(limits.memory)),
            Limit::Timeout | Limit::Wait => {
                let raised = format!("\"{}\"", Time(limits.timeout * 2));
                (
                    "timeout",
                    if limit == Limit::Wait {
                        "is busy, and the call waited too long for its turn"
                    } else {
                        "ran out of time"
                    },
                    (Time(limits.timeout).to_string(), raised),
                )
            }
            Limit::Output => ("output", "returned too much", size(limits.output)),
            Limit::Disk => ("disk", "wrote too much", size(limits.disk)),
            Limit::Data => ("data", "has filled its /data", size(limits.data)),
            Limit::OpenFiles => (
                "open_files",
                "opened too many files",
                count(limits.open_files.into()),
            ),
            Limit::Requests => (
                "requests",
                "made too many requests",
                count(limits.requests.into()),
            ),
            Limit::ParallelRequests => (
                "parallel_requests",
                "made too many requests at once",
                count(limits.parallel_requests.into()),
            ),
            Limit::Body => (
                "body",
                "sent or received too large a body",
                size(limits.body),
            ),
            Limit::Queue => (
                "queue",
                "is busy, with too many calls waiting",
                count(limits.queue.into()),
            ),
            Limit::GrantDiskFull(index) => {
                return full_disk(name, &settings.grants.mounts[index].guest);
            }
            Limit::HomeDiskFull => return full_disk(name, "toolcrib's home, with /data and /tmp,"),
            Limit::ServerMemory => {
                return format!(
                    "{name} ran out of memory: the server's memory limit is reached, or the half of it that one plugin may hold.\n\
                     hint: try again, or raise `memory` under [server] in {config}"
                );
            }
        };
        format!(
            "{name} {what}: its {key} limit is {value}.\n\
             hint: set `{key} = {raised}` under [plugins.{name}.limits] in {config}"
        )
    }
}

fn full_disk(plugin: &str, place: &str) -> String {
    format!(
        "{plugin} could not write: the disk that holds {} is full.\n\
         hint: free some space or quota there, and try again",
        one_line(place)
    )
}

/// The flags that grant what the guest calls `path`, which an `as` may have renamed.
fn path_flags(settings: &Settings, flag: &str, path: &str) -> Vec<String> {
    let path = clipped(path, 4096);
    let mounts = settings.grants.mounts.iter();
    let holding = mounts.filter(|mount| Path::new(path).starts_with(&mount.guest));
    match holding.max_by_key(|mount| mount.guest.len()) {
        Some(mount) if mount.guest != paths::own_guest_path(&mount.host) => {
            let host = mount.host.to_string_lossy().into_owned();
            vec![flag.into(), host, "--as".into(), mount.guest.clone()]
        }
        // A guest that was not told the home folder looks for `~` at its root.
        _ if path.starts_with("/~/") => vec![flag.into(), path[1..].into()],
        _ => vec![flag.into(), path.into()],
    }
}
