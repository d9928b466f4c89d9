//! `toolcrib grant`.

use std::path::{Component, Path};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::show;
use super::term::{self, outln};
use crate::home::config::edit::Grant;
use crate::home::records::pins::Summary;
use crate::home::{self, Home, disk, install};
use crate::policy::net::NetGrant;
use crate::policy::text::one_line;
use crate::policy::{ConfigPath, PathGrant, Pin, PluginConfig, Secret, Source, paths};

#[derive(clap::Args)]
#[command(after_help = "\
The grants are pinned to the plugin's file. If that has changed since an earlier grant, this shows
how, and goes on only if you agree on a terminal or give the new digest with --accept.

Examples:
  toolcrib grant files --read ~/notes --write ~/scratch
  toolcrib grant files --write ~/scratch --as /out
  toolcrib grant fetch --net example.com --net '*.example.org'
  toolcrib grant jira --env JIRA_URL=https://jira.example.com")]
pub struct Args {
    /// The plugin
    #[arg(value_parser = show::plugin_name)]
    name: String,
    /// A folder or file that it may read
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// A folder or file that it may read and write
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// Where the plugin finds that folder or file [default: under its own path]
    #[arg(long = "as", value_name = "PATH")]
    guest: Option<String>,
    /// A host that it may reach; '*' is any public host
    #[arg(long, value_name = "HOST")]
    net: Vec<NetGrant>,
    /// A variable that it can read; without a value, the server's own is passed on
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Let it ask the client's model
    #[arg(long)]
    sampling: bool,
    /// Let it ask for the client's roots
    #[arg(long)]
    roots: bool,
    /// Drop the pin: any file under this name gets the grants
    #[arg(long)]
    any_version: bool,
    /// Let the file with this digest take over from an earlier version; refuse any other file
    #[arg(long, value_name = "DIGEST", value_parser = show::digest)]
    accept: Option<Pin>,
}

impl Args {
    fn grants(&self) -> Result<Vec<Grant>> {
        let paths = self.read.len() + self.write.len();
        ensure!(
            self.guest.is_none() || paths == 1,
            "--as goes with exactly one --read or --write"
        );
        let guest = self
            .guest
            .as_deref()
            .map(paths::guest_path)
            .transpose()
            .map_err(|why| anyhow!(why))?;
        let placed = |typed: &str| {
            let grant = PathGrant {
                guest: guest.clone(),
                ..path_grant(typed)?
            };
            let place = grant
                .guest
                .clone()
                .unwrap_or(paths::own_guest_path(&home::expand(&grant.path)?));
            ensure!(
                !paths::hides_builtin(&place),
                "a grant at {place} would hide the plugin's own /data or /tmp\nhint: give it another place, such as --as /shared"
            );
            Ok(grant)
        };
        let mut grants = Vec::new();
        for path in &self.read {
            grants.push(Grant::Read(placed(path)?));
        }
        for path in &self.write {
            grants.push(Grant::Write(placed(path)?));
        }
        grants.extend(self.net.iter().cloned().map(Grant::Net));
        grants.extend(self.env.iter().map(|typed| match typed.split_once('=') {
            Some((name, value)) => Grant::Env(name.into(), Source::Text(Secret(value.into()))),
            None => Grant::Env(typed.clone(), Source::Env(typed.clone())),
        }));
        grants.extend(self.sampling.then_some(Grant::Sampling));
        grants.extend(self.roots.then_some(Grant::Roots));
        Ok(grants)
    }
}

/// A path as it is typed, which may be relative to the working directory.
pub(super) fn path_grant(typed: &str) -> Result<PathGrant> {
    let path = match typed.parse::<ConfigPath>() {
        Ok(path) => path,
        Err(_) => {
            let mut path = home::absolute(Path::new(typed))?;
            if path.components().any(|part| part == Component::ParentDir) {
                path = disk::resolve(&path).target;
            }
            let text = path
                .to_str()
                .with_context(|| format!("{} is not valid Unicode", path.display()))?;
            text.parse().map_err(|why: String| anyhow!(why))?
        }
    };
    Ok(PathGrant { path, guest: None })
}

pub fn run(args: Args, home: Home) -> Result<ExitCode> {
    let (name, grants, config) = (&args.name, args.grants()?, home.read_config()?);
    let before = config.plugins.get(name).cloned().unwrap_or_default();
    let file = install::plugin_file(&home.plugins, name)?;
    let summary = match &file {
        Some(file) => Some(term::block_on(show::summary_of_file(&home, &config, file))?),
        None if args.any_version && args.accept.is_none() => None,
        None => return Err(home.no_such_plugin(name)),
    };
    if args.any_version && home.has_foreign_plugins() {
        bail!(
            "a plugin in another --plugins folder gets no grants without a pin\n\
             hint: leave out --any-version, or give --config too"
        );
    }
    if let Some(summary) = &summary {
        agree_to_pin(&home, name, &before, summary, args.accept.as_ref())?;
    }

    let mut edit = home.edit_config()?;
    let pinned = summary.filter(|_| !args.any_version);
    let digest = pinned.as_ref().map(|summary| summary.sha256.as_str());
    let now = edit.entry(name).sha256;
    ensure!(
        now == before.sha256 || now.as_ref().map(|pin| pin.0.as_str()) == digest,
        "{name} was pinned to another file meanwhile; try again"
    );
    edit.pin(name, digest)?;
    let mut said = Vec::new();
    for grant in &grants {
        let verb = if edit.grant(name, grant)? {
            "granted"
        } else {
            "already has"
        };
        said.push(format!("{name}: {verb} {grant}"));
    }
    edit.save()?;
    said.iter().for_each(|line| outln!("{}", one_line(line)));
    match &pinned {
        Some(summary) => {
            home.remember_pinned(name, summary)?;
            if grants.is_empty() || before.sha256.is_none_or(|pin| pin.0 != summary.sha256) {
                outln!("{name}: pinned to sha256 {:.12}", summary.sha256);
            }
        }
        None => outln!("{name}: not pinned; any file under this name gets its grants"),
    }
    grants
        .iter()
        .filter_map(missing_path)
        .for_each(|path| term::warning(format!("{path} does not exist")));
    Ok(ExitCode::SUCCESS)
}

/// The path of a grant that leads nowhere.
pub(super) fn missing_path(grant: &Grant) -> Option<&ConfigPath> {
    let (Grant::Read(PathGrant { path, .. }) | Grant::Write(PathGrant { path, .. })) = grant else {
        return None;
    };
    // A caller's own folder is made when it is first used.
    let is_missing =
        !path.to_string().contains(paths::CALLER) && !home::expand(path).ok()?.exists();
    is_missing.then_some(path)
}

/// Fails unless pinning `new` takes nothing from other bytes, or the operator agrees that it may.
///
/// No other message holds `--accept`, so a hint that a model pastes shows the changes first.
pub(super) fn agree_to_pin(
    home: &Home,
    name: &str,
    entry: &PluginConfig,
    new: &Summary,
    accepted: Option<&Pin>,
) -> Result<()> {
    let digest = &new.sha256;
    if let Some(Pin(other)) = accepted.filter(|pin| pin.0 != *digest) {
        bail!("the file's digest is {digest}, not {other}; nothing was changed");
    }
    if !show_takeover(home, name, entry, new) || accepted.is_some() {
        return Ok(());
    }
    ensure!(
        term::is_interactive(),
        "this version would take over {name}'s grants and /data, so nothing was changed. \
         If you trust it, accept it first.\nhint: {}",
        home.hints().command(&["grant", name, "--accept", digest])
    );
    ensure!(
        term::confirm("Give this version those grants, and the plugin's /data?")?,
        "nothing was changed"
    );
    Ok(())
}

/// If the name's grants and `/data` are for other bytes than `new`, shows that and says so.
pub(super) fn show_takeover(home: &Home, name: &str, entry: &PluginConfig, new: &Summary) -> bool {
    match &entry.sha256 {
        Some(pin) if pin.0 != new.sha256 => {
            show::changes(
                name,
                &pin.0,
                home.pinned_summary(name, &pin.0).as_ref(),
                new,
            );
        }
        None if home.has_foreign_plugins() && home.has_grants_or_data(name, entry) => {
            outln!(
                "{name} shares its name with a plugin in toolcrib's own folder, which would lose its grants and /data."
            );
        }
        _ => return false,
    }
    show::grants("grants", entry);
    true
}
