//! Everything that the operator decided for one plugin, with pins checked and values resolved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::net::NetGrant;
use super::{Caller, Limits, paths};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    pub name: String,
    pub enabled: bool,
    /// The plugin's name unless the config says otherwise.
    pub prefix: String,
    pub description: Option<String>,
    pub hide: Vec<String>,
    pub confirm: Confirm,
    /// None leaves it to the plugin.
    pub instance: Option<Instance>,
    pub schemes: Vec<String>,
    pub limits: Limits,
    pub grants: Grants,
    /// Why the config's grants do not apply to this file, such as a pin on other bytes.
    pub withheld: Option<String>,
}

impl Settings {
    /// With this caller's own values in place of the shared ones, and with no other caller's.
    /// Whatever gives a plugin its variables or its credentials takes them from here.
    pub fn for_caller(self: &Arc<Self>, caller: &Caller) -> Arc<Self> {
        if self.grants.caller_secrets.is_empty() {
            return self.clone();
        }
        let mut own = Self::clone(self);
        let grants = &mut own.grants;
        // From the end, so that the indices of the others stay valid.
        for secret in std::mem::take(&mut grants.caller_secrets).iter().rev() {
            match (secret.values.get(&caller.id), secret.used_as) {
                (Some(value), Use::Env(index)) => grants.env[index].1 = value.0.clone(),
                (Some(value), Use::Credential(index)) => {
                    grants.credentials[index].value = value.clone()
                }
                (None, _) if secret.has_shared_value => {}
                (None, Use::Env(index)) => drop(grants.env.remove(index)),
                (None, Use::Credential(index)) => drop(grants.credentials.remove(index)),
            }
        }
        Arc::new(own)
    }

    /// A secret that has neither a shared value nor one for this caller.
    pub fn unset_secret(&self, caller: &Caller) -> Option<&str> {
        let mut secrets = self.grants.caller_secrets.iter();
        let unset = secrets.find(|it| it.is_required && !it.values.contains_key(&caller.id));
        unset.map(|secret| secret.name.as_str())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Confirm {
    #[default]
    Never,
    Always,
    Writes,
    Tools(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Instance {
    /// A new instance for each call.
    Fresh,
    /// One lasting instance per caller.
    Kept,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Grants {
    pub mounts: Vec<Mount>,
    pub net: Vec<NetGrant>,
    /// This and `credentials` hold the shared values, or empty ones. See [`Settings::for_caller`].
    pub env: Vec<(String, String)>,
    pub credentials: Vec<Credential>,
    pub caller_secrets: Arc<[CallerSecret]>,
    pub sampling: bool,
    pub roots: bool,
    /// Holds one `/data` folder and one lock per caller. It may not exist yet.
    /// Bytes that are not the pinned ones get another place; none means no files at all.
    pub data: Option<PathBuf>,
    /// What no grant may ever reach, with symlinks resolved: the home, the config, key files.
    /// Like `unwritable`, it is filled only where there are mounts.
    pub unreachable: Arc<[PathBuf]>,
    /// What no grant may ever write: plugin files and folders, and the binary.
    pub unwritable: Arc<[PathBuf]>,
}

impl Grants {
    /// Why no grant may lead to `real`, a path with its symlinks resolved.
    pub fn forbids(&self, real: &Path, writable: bool, is_folder: bool) -> Option<String> {
        let overlap = |list: &[PathBuf]| {
            list.iter()
                .find(|path| paths::overlaps(real, path))
                .map(|path| path.display().to_string())
        };
        if paths::is_of_process(real) {
            Some("it lies in a process's folder in /proc".into())
        } else if is_folder && paths::is_system(real) {
            Some("under /proc, /sys and /dev, only single regular files can be granted".into())
        } else if let Some(path) = overlap(&self.unreachable) {
            Some(format!(
                "it overlaps {path}, which holds toolcrib's own files or a secret"
            ))
        } else {
            let path = writable.then(|| overlap(&self.unwritable))??;
            Some(format!(
                "it would let the plugin replace {path}, which toolcrib relies on"
            ))
        }
    }

    /// Whether `self` lacks anything that `earlier` allowed.
    pub fn takes_away_from(&self, earlier: &Grants) -> bool {
        // A new value for a variable or a credential takes nothing away.
        let keeps_mount = |old: &Mount| {
            self.mounts.iter().any(|new| {
                new.host == old.host && new.guest == old.guest && new.writable >= old.writable
            })
        };
        let keeps_variable = |old: &(String, String)| self.env.iter().any(|new| new.0 == old.0);
        let keeps_credential = |old: &Credential| {
            let same =
                |new: &Credential| new.origin == old.origin && new.placement == old.placement;
            self.credentials.iter().any(same)
        };
        let keeps_callers = |old: &CallerSecret| {
            let new = self.caller_secrets.iter().find(|new| new.name == old.name);
            (old.values.keys()).all(|id| new.is_some_and(|new| new.values.contains_key(id)))
        };
        let keeps_all = earlier.mounts.iter().all(keeps_mount)
            && earlier.net.iter().all(|old| self.net.contains(old))
            && earlier.env.iter().all(keeps_variable)
            && earlier.credentials.iter().all(keeps_credential)
            && earlier.caller_secrets.iter().all(keeps_callers)
            && self.sampling >= earlier.sampling
            && self.roots >= earlier.roots
            && (earlier.data.is_none() || self.data == earlier.data);
        !keeps_all
    }
}

/// One use of a stored secret whose value depends on the caller.
#[derive(Debug, PartialEq)]
pub struct CallerSecret {
    pub name: String,
    pub used_as: Use,
    pub has_shared_value: bool,
    /// A caller with no value of their own is refused.
    pub is_required: bool,
    /// By the caller's id.
    pub values: BTreeMap<String, Secret>,
}

/// An index into the grants' `env` or `credentials`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    Env(usize),
    Credential(usize),
}

/// A granted folder or file. Either path may hold `{caller}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    /// Absolute, with `~` expanded and symlinks left as they are.
    pub host: PathBuf,
    /// Absolute, normalised, with `/` between segments.
    pub guest: String,
    pub writable: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Credential {
    pub origin: url::Origin,
    pub placement: Placement,
    pub value: Secret,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Placement {
    /// `Authorization: Bearer VALUE`
    Bearer,
    /// `Authorization: Basic …`, from a value of the form `user:password`.
    Basic,
    /// The value as it is, in this header.
    Header(String),
    Query(String),
}

/// Text that must never be printed.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}
