//! The rules for granted paths.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Mount, PathGrant};

/// Stands for the caller's folder name.
pub const CALLER: &str = "{caller}";

/// An absolute path, or one that starts with `~`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ConfigPath(String);

impl ConfigPath {
    /// The absolute path, given the user's own folder.
    pub fn expand(&self, user_folder: Option<&Path>) -> Result<PathBuf, String> {
        let path = match Path::new(&self.0).strip_prefix("~") {
            Ok(rest) => user_folder
                .ok_or("`~` stands for nothing: HOME is not set")?
                .join(rest),
            Err(_) => PathBuf::from(&self.0),
        };
        Ok(path.components().collect())
    }
}

impl FromStr for ConfigPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = Path::new(text);
        if !path.is_absolute() && !path.starts_with("~") {
            Err(format!(
                "{text:?} is a relative path; write it in full, or start it with `~/`"
            ))
        } else if path.components().any(|part| part == Component::ParentDir) {
            Err(format!("{text:?} holds `..`; write the path without it"))
        } else if text.contains(char::is_control) {
            Err(format!(
                "{text:?} holds a control character; write backslashes in single quotes"
            ))
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl TryFrom<String> for ConfigPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for ConfigPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where a guest finds `host` when no `as` says otherwise.
pub fn own_guest_path(host: &Path) -> String {
    let text = host.to_string_lossy();
    let segments = text
        .split(std::path::is_separator)
        .filter(|part| !part.is_empty());
    format!("/{}", segments.collect::<Vec<_>>().join("/"))
}

/// The normal form of an `as` path.
pub fn guest_path(text: &str) -> Result<String, String> {
    let segments: Vec<&str> = text
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if !text.starts_with('/') || segments.contains(&"..") || text.contains(char::is_control) {
        return Err(format!(
            "`as` takes an absolute path such as \"/out\", not {text:?}"
        ));
    }
    Ok(format!("/{}", segments.join("/")))
}

/// Whether a grant at this guest path would take the place of `/data` or `/tmp`.
pub fn hides_builtin(guest: &str) -> bool {
    matches!(guest, "/" | "/data" | "/tmp")
}

/// One mount for each guest path. A path in both lists is writable.
pub fn mounts(
    read: &[PathGrant],
    write: &[PathGrant],
    user_folder: Option<&Path>,
) -> Result<Vec<Mount>, String> {
    let mut mounts: Vec<Mount> = Vec::new();
    let mut places = std::collections::HashMap::new();
    for (grants, writable) in [(read, false), (write, true)] {
        for grant in grants {
            let host = grant.path.expand(user_folder)?;
            let guest = grant.guest.clone().unwrap_or_else(|| own_guest_path(&host));
            if hides_builtin(&guest) {
                return Err(hidden_message(&grant.path));
            }
            let place = *places.entry(guest.clone()).or_insert(mounts.len());
            match mounts.get_mut(place) {
                None => mounts.push(Mount {
                    host,
                    guest,
                    writable,
                }),
                Some(earlier) if earlier.host == host => earlier.writable |= writable,
                Some(earlier) => {
                    return Err(format!(
                        "{} and {} would both appear as {guest}; give one another `as`",
                        earlier.host.display(),
                        host.display()
                    ));
                }
            }
        }
    }
    Ok(mounts)
}

pub(super) fn hidden_message(path: &ConfigPath) -> String {
    format!(
        "this would hide the plugin's own /data or /tmp; give it another place, as in {{ path = {:?}, as = \"/shared\" }}",
        path.0
    )
}

pub fn is_per_caller(mount: &Mount) -> bool {
    mount.host.to_string_lossy().contains(CALLER)
}

pub fn for_caller(mount: &Mount, folder: &str) -> Mount {
    Mount {
        host: match mount.host.to_str() {
            Some(host) => host.replace(CALLER, folder).into(),
            None => mount.host.clone(),
        },
        guest: mount.guest.replace(CALLER, folder),
        writable: mount.writable,
    }
}

/// Whether one path holds the other, for some caller. Both have their symlinks resolved.
pub fn overlaps(granted: &Path, protected: &Path) -> bool {
    let mut pairs = granted.components().zip(protected.components());
    pairs.all(|(ours, theirs)| {
        if ours == theirs {
            return true;
        }
        let (ours, theirs) = (fold_case(ours), fold_case(theirs));
        match (ours.split_once(CALLER), ours.rsplit_once(CALLER)) {
            (Some((start, _)), Some((_, end))) => {
                theirs.starts_with(start) && theirs.ends_with(end)
            }
            _ => ours == theirs,
        }
    })
}

/// These systems ignore case unless told otherwise.
fn fold_case(part: Component<'_>) -> std::borrow::Cow<'_, str> {
    let text = part.as_os_str().to_string_lossy();
    if cfg!(any(windows, target_os = "macos")) {
        text.trim_start_matches(r"\\?\").to_lowercase().into()
    } else {
        text
    }
}

/// Whether `path` is, or lies in, `/proc`, `/sys` or `/dev`.
pub fn is_system(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"]
        .iter()
        .any(|root| path.starts_with(root))
}

/// Whether `path` is, or lies in, a process's folder in `/proc`.
pub fn is_of_process(path: &Path) -> bool {
    let first = path
        .strip_prefix("/proc")
        .ok()
        .and_then(|rest| rest.iter().next()?.to_str());
    first.is_some_and(|name| {
        matches!(name, "self" | "thread-self") || name.bytes().all(|b| b.is_ascii_digit())
    })
}
