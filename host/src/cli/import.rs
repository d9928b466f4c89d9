//! `toolcrib import`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::term::{self, say};
use super::{mount, remote, secret, show};
use crate::admin::Admin;
use crate::admin::clients::{Client, Inputs};
use crate::admin::import::ServerPlan;
use crate::admin::mount::{MountPlan, ToolFilter};
use crate::admin::remote::RemotePlan;
use crate::home::config::edit::Grant;
use crate::policy::text::one_line;

#[derive(clap::Args)]
#[command(after_help = "\
For each server, it shows the grants that it proposes and asks. A server leaves the client's file
only once it has answered. What cannot move stays, with the reason.

Examples:
  toolcrib import claude-desktop
  toolcrib import vscode --file .vscode/mcp.json --yes")]
pub struct Args {
    client: Client,
    /// The file to move servers from [default: the client's file for all your projects]
    #[arg(long)]
    file: Option<PathBuf>,
    /// Accept the proposed grants without asking
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, admin: &Admin) -> Result<()> {
    let answers = RefCell::new(BTreeMap::new());
    let inputs = |id: &str| {
        let ask = || secret::read_value(&format!("{}'s input `{id}`", args.client)).ok();
        let mut answers = answers.borrow_mut();
        let answer = answers.entry(id.to_owned());
        answer
            .or_insert_with(|| term::is_interactive().then(ask).flatten())
            .clone()
    };
    let mut failed = Vec::new();
    for file in admin.files_to_import(args.client, args.file.as_deref())? {
        failed.extend(import(&args, admin, &file, &inputs)?);
    }
    ensure!(
        failed.is_empty(),
        "these did not move: {}",
        one_line(&failed.join(", "))
    );
    Ok(())
}

/// Returns the servers that should have moved and did not.
fn import(args: &Args, admin: &Admin, file: &Path, inputs: Inputs<'_>) -> Result<Vec<String>> {
    let mut plan = admin.plan_import(args.client, file, inputs)?;
    if plan.servers.is_empty() {
        say!("{} has no servers to move", file.display());
    } else if let Some(project) = &plan.project {
        let project = project.display();
        term::note(format!(
            "What moves is served wherever toolcrib is connected, not only in {project}."
        ));
    }
    let (mut moved, mut failed, mut needs_yes) = (Vec::new(), Vec::new(), false);
    for (name, server) in std::mem::take(&mut plan.servers) {
        let server = match server {
            Ok(server) => server,
            Err(reason) => {
                let reason = format!("{reason:#}");
                let mut parts = reason.split("\nhint: ");
                say!("{name}: stays: {}", parts.next().unwrap_or_default());
                parts.for_each(|hint| term::hint(one_line(hint)));
                continue;
            }
        };
        let own_name = match &server {
            ServerPlan::Program(plan) => {
                show_program(plan);
                &plan.name
            }
            ServerPlan::Remote(plan) => {
                show_remote(plan);
                &plan.name
            }
        };
        if !args.yes && !term::is_interactive() {
            needs_yes = true;
        } else if args.yes || term::confirm(&format!("Move {own_name}, with these grants?"))? {
            let outcome = match server {
                ServerPlan::Program(plan) => move_server(admin, *plan),
                ServerPlan::Remote(plan) => remote::import(admin, &plan),
            };
            match outcome {
                Ok(()) => moved.push(name),
                Err(error) => {
                    term::error(&error);
                    failed.push(name);
                }
            }
        }
    }
    ensure!(
        !needs_yes,
        "nothing was moved\nhint: to accept these grants, add --yes"
    );
    if !moved.is_empty() {
        let backup = plan.apply(admin, &moved)?;
        say!(
            "Replaced {} with toolcrib, in {}",
            moved.join(", "),
            file.display()
        );
        say!(
            "The earlier file, with its keys, is kept as {}",
            backup.display()
        );
        say!("Restart {} to use them.", args.client);
    }
    Ok(failed)
}

fn show_program(plan: &MountPlan) {
    say!("{}: {} {}", plan.name, plan.program, plan.args.join(" "));
    let rows = plan.grants.iter().map(|grant| {
        let note = match grant {
            Grant::Env(name, _) if plan.secret_variables.contains(name) => {
                "stored as a secret; the server can see it"
            }
            Grant::Credential(_) => "stored as a secret; the server gets a placeholder",
            _ => "",
        };
        (grant.to_string(), note.to_owned())
    });
    show::section("grants", rows);
    show_filter(&plan.filter);
}

fn show_remote(plan: &RemotePlan) {
    say!("{}: the remote server at {}", plan.name, plan.url);
    let row = |grant: &Grant| (grant.to_string(), "stored as a secret".to_owned());
    show::section("grants", plan.grants.iter().map(row));
    show_filter(&plan.filter);
}

fn show_filter(filter: &ToolFilter) {
    show::items("only these tools", filter.included.iter().flatten());
    show::items("hidden tools", &filter.excluded);
}

fn move_server(admin: &Admin, plan: MountPlan) -> Result<()> {
    let prepared = term::with_spinner("installing", || plan.prepare(admin))?;
    let mounted = term::with_spinner("starting", || prepared.apply(admin, false))?;
    mount::warn(admin, &prepared, &mounted);
    let (name, count) = (&prepared.plan.name, mounted.description?.tools.len());
    let tools = if count == 1 { "tool" } else { "tools" };
    say!(
        "{name}: mounted {}, which answers with {count} {tools}",
        prepared.program
    );
    Ok(())
}
