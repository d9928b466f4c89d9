//! `toolcrib revoke`.

use super::show;
use super::term::{self, say};
use crate::admin::{Admin, grant, secret};
use crate::home::config::edit::Grant;
use crate::policy::Origin;
use crate::policy::net::NetGrant;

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

pub fn run(args: Args, admin: &Admin) -> anyhow::Result<()> {
    let (name, mut named) = (&args.name, Vec::new());
    for path in &args.read {
        named.push(Grant::Read(grant::path(path)?));
    }
    for path in &args.write {
        named.push(Grant::Write(grant::path(path)?));
    }
    named.extend(args.env.iter().map(|typed| grant::variable(typed)));
    let credential = |origin| Grant::Credential(secret::credential(name, origin, None));
    named.extend(args.credential.iter().map(credential));
    named.extend(args.net.into_iter().map(Grant::Net));
    named.extend(args.sampling.then_some(Grant::Sampling));
    named.extend(args.roots.then_some(Grant::Roots));

    let plan = admin.plan_revoke(name, &named)?;
    plan.apply(admin)?;
    if plan.grants.is_empty() {
        term::note(format!("{name} has no grants."));
    }
    for grant in plan.grants {
        say!("{name}: revoked {grant}");
    }
    Ok(())
}
