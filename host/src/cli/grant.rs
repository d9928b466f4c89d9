//! `toolcrib grant`.

use anyhow::{Result, ensure};

use super::show;
use super::term::{self, outln, say};
use crate::admin::Admin;
use crate::admin::grant::{self, GrantPlan};
use crate::home::config::edit::Grant;
use crate::policy::Pin;
use crate::policy::net::NetGrant;

#[derive(clap::Args)]
#[command(after_help = "\
The grants are pinned to the plugin's file. If that has changed since an earlier grant, this shows
how, and goes on only if you agree on a terminal or give the new digest with --accept. An MCP server
is started once, and its new or changed tools are shown and accepted in the same way.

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

pub fn run(args: Args, admin: &Admin) -> Result<()> {
    let (name, guest) = (&args.name, args.guest.as_deref());
    ensure!(
        guest.is_none() || args.read.len() + args.write.len() == 1,
        "--as goes with exactly one --read or --write"
    );
    let mut grants = Vec::new();
    for path in &args.read {
        grants.push(Grant::Read(grant::path_as(path, guest)?));
    }
    for path in &args.write {
        grants.push(Grant::Write(grant::path_as(path, guest)?));
    }
    grants.extend(args.net.into_iter().map(Grant::Net));
    grants.extend(args.env.iter().map(|typed| grant::variable(typed)));
    grants.extend(args.sampling.then_some(Grant::Sampling));
    grants.extend(args.roots.then_some(Grant::Roots));

    let plan = || admin.plan_grant(name, grants, args.any_version, args.accept.as_ref());
    let plan = term::with_spinner("loading", plan)?;
    let has_consent = ask_consent(admin, &plan, args.accept.is_some())?;
    for (grant, is_new) in plan.grants.iter().zip(plan.apply(admin, has_consent)?) {
        let verb = if is_new { "granted" } else { "already has" };
        say!("{name}: {verb} {grant}");
    }
    match plan.pin.map(|version| Pin(version.sha256)) {
        None if plan.is_server => {}
        None => outln!("{name}: not pinned; any file under this name gets its grants"),
        pin if pin == plan.earlier_pin && !plan.grants.is_empty() => {}
        Some(Pin(digest)) => outln!("{name}: pinned to sha256 {digest:.12}"),
    }
    for path in plan.grants.iter().filter_map(grant::missing_path) {
        term::warning(format!("{path} does not exist"));
    }
    let is_only_review = plan.grants.is_empty() || args.accept.is_some();
    match review_tools(admin, name, args.accept.as_ref(), is_only_review) {
        // The grants stand, and the server may need more of them before it can start.
        Err(error) if !is_only_review => term::warning(format!("{error:#}")),
        reviewed => reviewed?,
    }
    Ok(())
}

/// Shows how a server's tools have changed, and pins them if the operator agrees.
fn review_tools(
    admin: &Admin,
    name: &str,
    accepted: Option<&Pin>,
    is_asked_for: bool,
) -> Result<()> {
    let plan = term::with_spinner("starting it", || admin.plan_review(name, accepted))?;
    let Some(plan) = plan else { return Ok(()) };
    if !plan.changes.is_empty() {
        outln!("{name} has changed its tools:");
        plan.changes.iter().for_each(|line| say!("  {line}"));
    }
    let has_consent = !plan.needs_consent
        || accepted.is_some()
        || term::is_interactive() && term::confirm("Serve these definitions?")?;
    plan.apply(admin, has_consent)?;
    ensure!(
        has_consent,
        "what is new or changed stays held back. If you trust it, accept it.\nhint: {}",
        (admin.home.hints()).command(&["grant", name, "--accept", &plan.digest])
    );
    if is_asked_for || !plan.changes.is_empty() {
        outln!("{name}: its tools are pinned to sha256 {:.12}", plan.digest);
    }
    Ok(())
}

/// Shows the takeover, if there is one, and fails unless the operator agrees to it.
///
/// No other message holds `--accept`, so a hint that a model pastes shows the changes first.
pub fn ask_consent(admin: &Admin, plan: &GrantPlan, is_accepted: bool) -> Result<bool> {
    let (name, Some(takeover)) = (&plan.name, &plan.takeover) else {
        return Ok(false);
    };
    show::takeover(name, takeover);
    let accept = ["grant", name, "--accept", &takeover.digest];
    ensure!(
        is_accepted || term::is_interactive(),
        "this version would take over {name}'s grants and /data, so nothing was changed. \
         If you trust it, accept it first.\nhint: {}",
        admin.home.hints().command(&accept)
    );
    let question = "Give this version those grants, and the plugin's /data?";
    ensure!(
        is_accepted || term::confirm(question)?,
        "nothing was changed"
    );
    Ok(true)
}
