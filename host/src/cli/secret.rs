//! `toolcrib secret`.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, ensure};

use super::term::{self, outln, say};
use super::{grant, show};
use crate::admin::Admin;
use crate::admin::secret::CredentialPlan;
use crate::home::disk;
use crate::policy::text::one_line;
use crate::policy::{Caller, Origin, Placement};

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
  toolcrib secret set weather --origin api.example.com --query key < key.txt
  toolcrib secret set github --caller alice")]
    Set(Set),
    /// Show the secrets' names, origins and users, never their values
    List,
    /// Delete a secret, and the credentials that use it
    Remove {
        /// A name from `toolcrib secret list`
        name: String,
        /// Delete only this caller's value
        #[arg(long, value_parser = Caller::named)]
        caller: Option<Caller>,
    },
}

#[derive(clap::Args)]
struct Set {
    /// The plugin; or any name, for use as { secret = "NAME" } in the config
    name: String,
    /// The only origin that the value is ever sent to [default: a remote server's own]
    #[arg(long)]
    origin: Option<Origin>,
    /// Send it as basic authentication; the value is user:password
    #[arg(long, group = "placement")]
    basic: bool,
    /// Send it as it is, in this header
    #[arg(long, value_name = "NAME", group = "placement")]
    header: Option<String>,
    /// Send it as this query parameter
    #[arg(long, value_name = "NAME", group = "placement")]
    query: Option<String>,
    /// Keep it for this caller alone: a token's name, or an id from the audit log
    #[arg(long, value_parser = Caller::named)]
    caller: Option<Caller>,
}

pub fn run(args: Args, admin: &Admin) -> Result<()> {
    match args.command {
        Command::Set(args) => set(args, admin),
        Command::List => list(admin),
        Command::Remove { name, caller: None } => remove(&name, admin),
        Command::Remove {
            name,
            caller: Some(caller),
        } => {
            admin.remove_secret_for(&name, &caller)?;
            say!("removed the secret {name} for {}", caller.id);
            Ok(())
        }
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
    let caller = args.caller.as_ref();
    let whose = caller
        .map(|it| format!(" for {}", it.id))
        .unwrap_or_default();
    show::warnings(admin, caller.and_then(|it| admin.unknown_caller(it)));
    let Some(mut plan) = term::with_spinner("loading", plan)? else {
        let value = read_value(&format!("Value of {name}{whose}"))?;
        let warning = admin.set_secret(name, origin, caller, value)?;
        say!("stored the secret {name}{whose}");
        show::warnings(admin, warning);
        return Ok(());
    };
    plan.caller = caller.cloned();
    let (plugin, origin) = (&plan.plugin, &plan.credential.origin);
    let has_consent = match &plan.pinning {
        Some(pinning) => grant::ask_consent(admin, pinning, false)?,
        None => false,
    };
    let value = read_credential(&plan, "Secret")?;
    let name = plan.apply(admin, &value, has_consent)?;
    say!("{plugin}: its requests to {origin}{whose} will carry the secret {name}");
    show::warnings(admin, plan.obstacle(admin));
    Ok(())
}

fn list(admin: &Admin) -> Result<()> {
    let (mut rows, mut own_values) = (Vec::new(), Vec::new());
    for secret in admin.secrets()? {
        if !secret.has_shared_value || !secret.callers.is_empty() {
            let others = if secret.has_shared_value {
                "the shared value"
            } else {
                "no value"
            };
            own_values.push([
                secret.name.clone(),
                secret.callers.join(", "),
                others.into(),
            ]);
        }
        let users = Some(secret.plugins.join(", ")).filter(|users| !users.is_empty());
        let origin = secret.origin.unwrap_or_else(|| "any".into());
        rows.push([secret.name, origin, users.unwrap_or_else(|| "-".into())]);
    }
    if rows.is_empty() {
        term::note("There are no secrets.");
    }
    term::table(["NAME", "ORIGIN", "USED BY"], &rows);
    if !own_values.is_empty() {
        outln!();
        term::table(["NAME", "OWN VALUE", "OTHER CALLERS"], &own_values);
    }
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
