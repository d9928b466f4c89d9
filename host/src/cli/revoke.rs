//! `toolcrib revoke`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::grant::path_grant;
use super::show;
use super::term::{self, outln};
use crate::home::config::edit::{Grant, is_same_path};
use crate::home::{Home, install};
use crate::policy::Origin;
use crate::policy::net::NetGrant;
use crate::policy::text::one_line;

#[derive(clap::Args)]
#[command(after_help = "\
With no options, every grant goes. Calls of the plugin that are under way are cancelled.

Examples:
  toolcrib revoke files --write ~/scratch
  toolcrib revoke fetch")]
pub struct Args {
    /// The plugin
    #[arg(value_parser = show::plugin_name)]
    name: String,
    /// A path that it may no longer read, nor write
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// A path in its `write` list
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// A host in its `net` list
    #[arg(long, value_name = "HOST")]
    net: Vec<NetGrant>,
    /// A variable
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// An origin that gets its credentials no more
    #[arg(long, value_name = "ORIGIN")]
    credential: Vec<Origin>,
    /// Its use of the client's model
    #[arg(long)]
    sampling: bool,
    /// Its view of the client's roots
    #[arg(long)]
    roots: bool,
}

/// What was typed, and the grants that it stands for.
type Pick<'a> = (String, Box<dyn Fn(&Grant) -> bool + 'a>);

impl Args {
    fn picks(&self) -> Result<Vec<Pick<'_>>> {
        let mut picks: Vec<Pick<'_>> = Vec::new();
        for (word, list) in [("read", &self.read), ("write", &self.write)] {
            for typed in list {
                let path = path_grant(typed)?;
                picks.push((
                    format!("{word} {}", path.path),
                    Box::new(move |grant| match grant {
                        Grant::Read(held) => word == "read" && is_same_path(held, &path),
                        Grant::Write(held) => is_same_path(held, &path),
                        _ => false,
                    }),
                ));
            }
        }
        for typed in &self.env {
            let name = typed.split('=').next().unwrap_or_default();
            picks.push((
                format!("env {name}"),
                Box::new(move |grant| matches!(grant, Grant::Env(held, _) if held == name)),
            ));
        }
        for origin in &self.credential {
            let is_for = move |grant: &Grant| matches!(grant, Grant::Credential(held) if held.origin == *origin);
            picks.push((format!("credential {origin}"), Box::new(is_for)));
        }
        let switches = [
            self.sampling.then_some(Grant::Sampling),
            self.roots.then_some(Grant::Roots),
        ];
        for exact in self
            .net
            .iter()
            .cloned()
            .map(Grant::Net)
            .chain(switches.into_iter().flatten())
        {
            picks.push((exact.to_string(), Box::new(move |grant| *grant == exact)));
        }
        Ok(picks)
    }
}

pub fn run(args: Args, home: Home) -> Result<ExitCode> {
    let (name, picks) = (&args.name, args.picks()?);
    let mut edit = home.edit_config()?;
    if !edit.config().plugins.contains_key(name)
        && install::plugin_file(&home.plugins, name)?.is_none()
    {
        return Err(home.no_such_plugin(name));
    }
    let held = Grant::all_of(&edit.entry(name));
    if let Some((typed, _)) = picks.iter().find(|(_, picks)| !held.iter().any(picks)) {
        let held: Vec<String> = held.iter().map(Grant::to_string).collect();
        let held = if held.is_empty() {
            "none".into()
        } else {
            held.join(", ")
        };
        bail!(
            "{name} has no grant `{typed}`, so nothing was revoked\nhint: its grants are: {held}"
        );
    }
    let revoked = edit.revoke(name, |grant| {
        picks.is_empty() || picks.iter().any(|(_, picks)| picks(grant))
    })?;
    edit.save()?;
    if revoked.is_empty() {
        term::note(format!("{name} has no grants."));
    }
    for grant in revoked {
        outln!("{name}: revoked {}", one_line(&grant.to_string()));
    }
    Ok(ExitCode::SUCCESS)
}
