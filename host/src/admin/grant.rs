//! Gives a plugin grants, pinned to its file, and takes them away.

use std::path::{Component, Path};

use anyhow::{Context, Error, Result, bail, ensure};

use super::Admin;
use super::pin::{self, Takeover};
use crate::home::config::edit::{ConfigEdit, Grant, plugin_table};
use crate::home::records::pins::Summary;
use crate::home::{self, disk};
use crate::policy::{ConfigPath, Kind, Need, PathGrant, Pin, Secret, Source, paths};

pub struct GrantPlan {
    pub name: String,
    pub grants: Vec<Grant>,
    /// The version that the grants will be pinned to. With none, any file of the name gets them.
    pub pin: Option<Summary>,
    pub earlier_pin: Option<Pin>,
    /// If there is one, the plan needs consent.
    pub takeover: Option<Takeover>,
    /// An MCP server or a REST API keeps its pin. [`Admin::plan_review`] is for a server's tools.
    pub is_server: bool,
}

pub struct RevokePlan {
    pub name: String,
    pub grants: Vec<Grant>,
}

impl Admin {
    /// It refuses a file that has another digest than `expected`.
    pub fn plan_grant(
        &self,
        name: &str,
        grants: Vec<Grant>,
        any_version: bool,
        expected: Option<&Pin>,
    ) -> Result<GrantPlan> {
        let config = self.home.read_config()?;
        let table = plugin_table(&config, name);
        if table.kind() != Kind::Wasm {
            ensure!(!any_version, "--any-version is only for a .wasm file");
            return Ok(GrantPlan {
                name: name.into(),
                grants,
                pin: None,
                earlier_pin: table.sha256,
                takeover: None,
                is_server: true,
            });
        }
        let summary = match self.plugin_file(name)? {
            Some(file) => Some(self.summary_of(&config, &file)?),
            None if any_version && expected.is_none() => None,
            None => return Err(self.no_such_plugin(name)),
        };
        ensure!(
            !(any_version && self.home.has_foreign_plugins()),
            "a plugin in another --plugins folder gets no grants without a pin\n\
             hint: leave out --any-version, or give --config too"
        );
        let mut takeover = None;
        if let Some(summary) = &summary {
            pin::check_digest(&summary.sha256, expected, "changed")?;
            let holder = self.holder(name, &table, summary);
            takeover = holder.map(|holder| holder.loses_to(summary, &table));
        }
        Ok(GrantPlan {
            name: name.into(),
            grants,
            pin: summary.filter(|_| !any_version),
            earlier_pin: table.sha256,
            takeover,
            is_server: false,
        })
    }

    /// Meets a need other than a credential, and leaves the pin alone. `answer` is the path, the
    /// host or the variable's value.
    pub fn grant_need(&self, name: &str, need: &Need, answer: &str) -> Result<Grant> {
        let grant = match (need.kind.as_str(), &need.target) {
            ("read", _) => Grant::Read(path(answer)?),
            ("write", _) => Grant::Write(path(answer)?),
            ("net", _) => Grant::Net(answer.parse().map_err(Error::msg)?),
            ("env", Some(name)) => Grant::Env(name.clone(), Source::Text(Secret(answer.into()))),
            ("sampling", _) => Grant::Sampling,
            ("roots", _) => Grant::Roots,
            _ => bail!("no grant meets the need {need}"),
        };
        let mut edit = self.home.edit_config()?;
        edit.grant(name, &grant)?;
        edit.save().map(|()| grant)
    }

    /// With nothing in `named`, every grant goes.
    pub fn plan_revoke(&self, name: &str, named: &[Grant]) -> Result<RevokePlan> {
        let config = self.home.read_config()?;
        if !self.is_plugin(&config, name)? {
            return Err(self.no_such_plugin(name));
        }
        let mut grants = Grant::all_of(&plugin_table(&config, name));
        let is_held = |one: &Grant| grants.iter().any(|held| revokes(one, held));
        if let Some(absent) = named.iter().find(|one| !is_held(one)) {
            let held = Vec::from_iter(grants.iter().map(Grant::to_string)).join(", ");
            let held = if held.is_empty() { "none" } else { &held };
            bail!(
                "{name} has no grant `{absent}`, so nothing was revoked\nhint: its grants are: {held}"
            );
        }
        grants.retain(|held| named.is_empty() || named.iter().any(|one| revokes(one, held)));
        let name = name.into();
        Ok(RevokePlan { name, grants })
    }
}

impl GrantPlan {
    /// Says for each grant whether it is new.
    pub fn apply(&self, admin: &Admin, has_consent: bool) -> Result<Vec<bool>> {
        let (name, mut edit) = (&self.name, admin.home.edit_config()?);
        let now = edit.table(name).sha256;
        self.write_pin(&mut edit, has_consent)?;
        ensure!(
            now == self.earlier_pin || now == edit.table(name).sha256,
            "{name} was pinned to another file meanwhile; try again"
        );
        let are_new = self.grants.iter().map(|grant| edit.grant(name, grant));
        let are_new = are_new.collect::<Result<_>>()?;
        edit.save().map(|()| are_new)
    }

    pub(super) fn write_pin(&self, edit: &mut ConfigEdit<'_>, has_consent: bool) -> Result<()> {
        match &self.pin {
            _ if self.takeover.is_some() && !has_consent => bail!("nothing was changed"),
            Some(summary) => edit.pin(&self.name, summary),
            None if self.is_server => Ok(()),
            None => edit.set_pin(&self.name, None),
        }
    }
}

impl RevokePlan {
    pub fn apply(&self, admin: &Admin) -> Result<()> {
        let mut edit = admin.home.edit_config()?;
        edit.revoke(&self.name, |held| self.grants.contains(held))?;
        edit.save()
    }
}

/// Whether revoking `named` takes `held` away. Values and `as` do not count, and `write` goes
/// with `read`, since it allows reading too.
fn revokes(named: &Grant, held: &Grant) -> bool {
    match (named, held) {
        (Grant::Read(_), _) | (Grant::Write(_), Grant::Write(_)) => named.has_path_of(held),
        (Grant::Env(name, _), Grant::Env(other, _)) => name == other,
        (Grant::Credential(one), Grant::Credential(other)) => one.origin == other.origin,
        _ => named == held,
    }
}

/// A path as it is typed, which may be relative to the working directory.
pub fn path(typed: &str) -> Result<PathGrant> {
    let path = typed.parse::<ConfigPath>().or_else(|_| {
        let mut path = home::absolute(Path::new(typed))?;
        if path.components().any(|part| part == Component::ParentDir) {
            path = disk::resolve(&path).target;
        }
        let not_text = || format!("{} is not valid Unicode", path.display());
        let text = path.to_str().with_context(not_text)?;
        text.parse().map_err(Error::msg)
    })?;
    Ok(PathGrant { path, guest: None })
}

/// Like [`path`], for a new grant that the plugin finds at `guest`, or else at the same path.
pub fn path_as(typed: &str, guest: Option<&str>) -> Result<PathGrant> {
    let guest = guest.map(paths::guest_path).transpose();
    let (guest, path) = (guest.map_err(Error::msg)?, path(typed)?.path);
    let own = paths::own_guest_path(&home::expand(&path)?);
    let seen_at = guest.as_ref().unwrap_or(&own);
    ensure!(
        !paths::hides_builtin(seen_at),
        "a grant at {seen_at} would hide the plugin's own /data or /tmp\n\
         hint: give it another place, such as --as /shared"
    );
    Ok(PathGrant { path, guest })
}

/// `NAME=VALUE`, or `NAME` to pass on the server's own variable.
pub fn variable(typed: &str) -> Grant {
    match typed.split_once('=') {
        Some((name, value)) => Grant::Env(name.into(), Source::Text(Secret(value.into()))),
        None => Grant::Env(typed.into(), Source::Env(typed.into())),
    }
}

/// The path of a grant, if it does not exist.
pub fn missing_path(grant: &Grant) -> Option<&ConfigPath> {
    let path = &grant.path()?.path;
    // A caller's own folder is made when it is first used.
    let is_per_caller = path.to_string().contains(paths::CALLER);
    (!is_per_caller && !home::expand(path).ok()?.exists()).then_some(path)
}
