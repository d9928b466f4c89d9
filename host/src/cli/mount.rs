//! `toolcrib add` for an npm or PyPI package, or a command.

use anyhow::{Result, ensure};

use super::show;
use super::term::{self, say};
use crate::admin::mount::{Mounted, Prepared};
use crate::admin::{Action, Admin, Finding, grant};
use crate::home::config::edit::Grant;
use crate::policy::Need;
use crate::policy::net::NetGrant;
use crate::policy::text::one_line;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "mount")]
#[command(next_help_heading = "For a package or a command")]
pub struct Args {
    /// A folder or file that it may read
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// A folder or file that it may read and write
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// A host that it may reach; '*' is any public host
    #[arg(long, value_name = "HOST")]
    net: Vec<NetGrant>,
    /// A variable that it can read; without a value, toolcrib's own is passed on
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Run npm's install scripts, or build PyPI's source distributions, in the sandbox
    #[arg(long)]
    allow_scripts: bool,
    /// The package's arguments, or without SOURCE a whole command
    #[arg(last = true, value_name = "ARGS")]
    pub words: Vec<String>,
}

/// What `add` was given that any kind of plugin takes.
pub struct Common<'a> {
    pub name: Option<&'a str>,
    pub may_ask: bool,
    pub keep_grants: bool,
}

pub fn run(package: Option<&str>, args: &Args, common: Common<'_>, admin: &Admin) -> Result<()> {
    let mut grants = Vec::new();
    for path in &args.read {
        grants.push(Grant::Read(grant::path_as(path, None)?));
    }
    for path in &args.write {
        grants.push(Grant::Write(grant::path_as(path, None)?));
    }
    grants.extend(args.net.iter().cloned().map(Grant::Net));
    grants.extend(args.env.iter().map(|typed| grant::variable(typed)));
    let mut plan = admin.plan_mount(common.name, package, &args.words, grants)?;
    plan.allows_scripts = args.allow_scripts;
    for grant in plan.suggested.clone() {
        if common.may_ask && term::confirm(&format!("Grant {}?", one_line(&grant.to_string())))? {
            plan.accept(&grant);
        }
    }

    let prepared = term::with_spinner("installing", || plan.prepare(admin))?;
    let has_consent = common.keep_grants || ask_consent(admin, &prepared, common.may_ask)?;
    let mounted = term::with_spinner("starting", || prepared.apply(admin, has_consent))?;
    let (plan, name) = (&prepared.plan, &prepared.plan.name);
    if let Ok(description) = &mounted.description {
        show::description(name, description, show::first_sentence);
    }
    let line = format!("{} {}", prepared.program, plan.args.join(" "));
    say!("{name}: mounted {}", line.trim_end());
    for grant in &plan.grants {
        say!("{name}: granted {grant}");
    }
    let failure = mounted
        .description
        .as_ref()
        .err()
        .map(|error| format!("{error:#}"));
    if let Some(failure) = &failure {
        term::warning(format!("{name} does not answer yet: {failure}"));
    }
    warn(admin, &prepared, &mounted);
    let command = |grant: &Grant| {
        let (kind, target) = match grant {
            Grant::Net(host) => ("net", Some(host.to_string())),
            other => ("read", other.path().map(|it| it.path.to_string())),
        };
        let (kind, reason) = (kind.into(), String::new());
        show::command(
            admin,
            &Action::Meet(
                name.clone(),
                Need {
                    kind,
                    target,
                    reason,
                },
            ),
        )
    };
    let is_said = |command: &String| {
        failure
            .iter()
            .flat_map(|it| it.lines())
            .any(|line| line.ends_with(command))
    };
    let commands = plan.suggested.iter().filter_map(command);
    let commands = Vec::from_iter(commands.filter(|command| !is_said(command)));
    if !commands.is_empty() {
        term::note(format!(
            "{name} seems to need more than it has been granted:"
        ));
        commands.iter().for_each(term::hint);
    }
    Ok(())
}

/// Says what was left undone.
pub fn warn(admin: &Admin, prepared: &Prepared, mounted: &Mounted) {
    let name = &prepared.plan.name;
    if !mounted.skipped_scripts.is_empty() {
        let allow = ["add", &prepared.program, "--name", name, "--allow-scripts"];
        term::warning(format!(
            "the install scripts of {} did not run\nhint: if {name} needs them: {}",
            one_line(&mounted.skipped_scripts.join(", ")),
            admin.home.hints().command(&allow)
        ));
    }
    if mounted.has_changed_tools {
        let text = format!("some of {name}'s tools have changed, and are held back");
        show::warnings(
            admin,
            [Finding::warning(text).with_hint(Action::Pin(name.clone()))],
        );
    }
}

fn ask_consent(admin: &Admin, prepared: &Prepared, may_ask: bool) -> Result<bool> {
    let (name, Some(takeover)) = (&prepared.plan.name, &prepared.takeover) else {
        return Ok(false);
    };
    let from = if takeover.from.is_empty() {
        "an earlier plugin"
    } else {
        &takeover.from
    };
    say!("{name} would change from {from} to {}", prepared.program);
    show::items("grants", &takeover.grants);
    ensure!(
        may_ask,
        "it would take over {name}'s grants and /data, so nothing was changed\n\
         hint: if you trust it, add --keep-grants\n\
         hint: to add it without them, first run: {}",
        admin.home.hints().command(&["remove", name])
    );
    term::confirm("Add it, with those grants and the plugin's /data?")
}
