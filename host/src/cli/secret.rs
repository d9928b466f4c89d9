//! `toolcrib secret`.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, ensure};

use super::term::{self, outln};
use super::{grant, show};
use crate::admin::Admin;
use crate::admin::secret::CredentialPlan;
use crate::home::disk;
use crate::policy::text::one_line;
use crate::policy::{Origin, Placement};

const LARGEST_VALUE: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolcrib secret set github --origin https://api.github.com
  toolcrib secret list")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Store a value, typed without echo or read from stdin
    #[command(after_help = "\
With --origin, the host adds the value to the plugin's requests to that origin, as a bearer token
unless an option says otherwise. The plugin never sees it.

Examples:
  toolcrib secret set github --origin https://api.github.com
  toolcrib secret set jira --origin https://jira.example.com --basic
  toolcrib secret set weather --origin api.example.com --query key < key.txt")]
    Set(Set),
    /// Show the secrets' names, origins and users, never their values
    List,
    /// Delete a secret, and the credentials that use it
    Remove {
        /// A name from `toolcrib secret list`
        name: String,
    },
}

#[derive(clap::Args)]
struct Set {
    /// The plugin; or any name, for use as { secret = "NAME" } in the config
    name: String,
    /// The only origin that the value is ever sent to
    #[arg(long)]
    origin: Option<Origin>,
    /// Send it as basic authentication; the value is user:password
    #[arg(long, requires = "origin", group = "placement")]
    basic: bool,
    /// Send it as it is, in this header
    #[arg(long, value_name = "NAME", requires = "origin", group = "placement")]
    header: Option<String>,
    /// Send it as this query parameter
    #[arg(long, value_name = "NAME", requires = "origin", group = "placement")]
    query: Option<String>,
}

pub fn run(args: Args, admin: &Admin) -> Result<()> {
    match args.command {
        Command::Set(args) => set(args, admin),
        Command::List => list(admin),
        Command::Remove { name } => remove(&name, admin),
    }
}

pub fn read_credential(plan: &CredentialPlan, noun: &str) -> Result<String> {
    let is_basic = plan.credential.placement == Placement::Basic;
    let form = if is_basic { "user:password" } else { noun };
    read_value(&format!("{form} for {}", plan.credential.origin))
}

pub fn read_value(question: &str) -> Result<String> {
    let value = if stdin().is_terminal() {
        let prompt = dialoguer::Password::new().with_prompt(one_line(question));
        prompt.interact()?
    } else {
        let bytes = disk::read_at_most(stdin(), LARGEST_VALUE)?;
        let bytes = bytes.context("the value is larger than 1MiB")?;
        disk::decode(&bytes).context("cannot read the value")?
    };
    let value = value.trim_end_matches(['\r', '\n']);
    ensure!(
        !value.is_empty(),
        "the value is empty\nhint: type it on a terminal, or pipe it to stdin"
    );
    Ok(value.into())
}

fn set(args: Set, admin: &Admin) -> Result<()> {
    let (name, origin) = (&args.name, args.origin.as_ref());
    let placement = (args.header.map(Placement::Header))
        .or(args.query.map(Placement::Query))
        .or(args.basic.then_some(Placement::Basic));
    let plan = || admin.plan_credential(name, origin, placement);
    let Some(plan) = term::with_spinner("loading", plan)? else {
        let warning = admin.set_secret(name, origin, read_value(&format!("Value of {name}"))?)?;
        outln!("stored the secret {name}");
        show::warnings(admin, warning);
        return Ok(());
    };
    let (plugin, origin) = (&plan.plugin, &plan.credential.origin);
    let has_consent = match &plan.pinning {
        Some(pinning) => grant::ask_consent(admin, pinning, false)?,
        None => false,
    };
    let value = read_credential(&plan, "Secret")?;
    let name = plan.apply(admin, &value, has_consent)?;
    outln!("{plugin}: its requests to {origin} will carry the secret {name}");
    show::warnings(admin, plan.obstacle(admin));
    Ok(())
}

fn list(admin: &Admin) -> Result<()> {
    let mut rows = Vec::new();
    for secret in admin.secrets()? {
        let users = Some(secret.plugins.join(", ")).filter(|users| !users.is_empty());
        let origin = secret.origin.unwrap_or_else(|| "any".into());
        rows.push([secret.name, origin, users.unwrap_or_else(|| "-".into())]);
    }
    if rows.is_empty() {
        term::note("There are no secrets.");
    }
    term::table(["NAME", "ORIGIN", "USED BY"], &rows);
    Ok(())
}

fn remove(name: &str, admin: &Admin) -> Result<()> {
    let removed = admin.remove_secret(name)?;
    outln!("removed the secret {name}");
    for (plugin, grant) in removed.revoked {
        outln!("{plugin}: revoked {grant}");
    }
    if !removed.broken.is_empty() {
        let broken = removed.broken.join(", ");
        term::warning(format!(
            "the config still names it, so this cannot be served: {broken}"
        ));
    }
    Ok(())
}
