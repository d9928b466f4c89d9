//! `toolcrib list`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::show;
use super::term::{self, outln};
use crate::admin::status::{PluginStatus, UNCONFINED};
use crate::admin::{Action, Admin, Hint};
use crate::home::config::edit::Grant;
use crate::model::Listed;
use crate::policy::text::one_line;
use crate::policy::{Grants, Need};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolcrib list
  toolcrib list --json | jq -r '.plugins[].tools[].name'")]
pub struct Args {
    /// Print JSON, with each tool's whole descriptor
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, admin: &Admin) -> anyhow::Result<()> {
    let plugins = term::with_spinner("loading plugins", || admin.list())?;
    if args.json {
        let plugins = plugins.iter().map(|plugin| as_json(admin, plugin));
        show::json(&json!({ "plugins": plugins.collect::<Value>() }));
        return Ok(());
    }
    if plugins.is_empty() {
        let folder = admin.home.plugins.display();
        term::note(format!("There are no plugins in {folder}."));
        let add = Hint::Both("put a .wasm file there, or run", Action::Add);
        term::hint(show::hint(admin, &add));
    }
    for (index, plugin) in plugins.iter().enumerate() {
        if index > 0 {
            outln!();
        }
        print(admin, plugin);
    }
    if plugins.len() > 1 {
        let bytes = plugins.iter().map(PluginStatus::tools_bytes).sum();
        outln!("\nThe list of all tools takes {}.", cost(bytes));
    }
    Ok(())
}

/// Tokenizers differ; four bytes a token is the usual rule of thumb.
fn cost(bytes: usize) -> String {
    format!("{bytes} bytes, about {} tokens", bytes.div_ceil(4))
}

fn row(listed: &Arc<Listed>) -> (String, String) {
    let about = listed.descriptor.get("description").and_then(Value::as_str);
    (listed.name.clone(), show::first_sentence(about))
}

fn print(admin: &Admin, plugin: &PluginStatus) {
    let (report, name) = (&plugin.report, &plugin.report.name);
    let about = show::first_sentence(plugin.description());
    let version = plugin
        .loaded()
        .and_then(|it| it.manifest.version.as_deref());
    show::heading(name, version, &about);
    if let Some(error) = &report.error {
        let title = format!("error in {}", show::file_name(&report.path));
        show::items(&title, error.lines());
    }
    let unconfined = plugin.is_sandboxed() == Some(false);
    let seen = plugin.visible_secrets().into_iter();
    let seen = seen.map(|variable| format!("it can see the secret in {}", one_line(variable)));
    let unconfined = unconfined.then(|| format!("it {UNCONFINED}"));
    show::items("warnings", unconfined.into_iter().chain(seen));
    match &report.settings {
        None => return,
        Some(settings) if !settings.enabled => return outln!("  disabled"),
        Some(_) => {}
    }
    show::items(
        "outage",
        plugin.outage.iter().map(|outage| format!("it {outage}")),
    );
    let title = format!("tools ({})", cost(plugin.tools_bytes()));
    show::section(&title, report.tools.iter().map(row));
    show::section("prompts", report.prompts.iter().map(row));
    let scheme = |scheme| (format!("{scheme}:"), String::new());
    let schemes = report.schemes.iter().map(scheme);
    show::section("resources", schemes.chain(report.templates.iter().map(row)));
    show::section("left out", report.left_out.iter().cloned());
    let with_hint = |text: &str, action| match show::command(admin, &action) {
        Some(command) => format!("{}\nhint: {command}", one_line(text)),
        None => one_line(text).into(),
    };
    if let Some(why) = plugin.withheld() {
        // The way forward is to pin again, not to grant more.
        let text = with_hint(why, Action::Pin(name.clone()));
        return show::items("no grants", text.lines());
    }
    show::items("sends its requests to", &plugin.table.base_url);
    show::items("grants", Grant::all_of(&plugin.table));
    let unmet = |need: Need| {
        let meet = Action::Meet(name.clone(), need.clone());
        (need.to_string(), with_hint(&need.reason, meet))
    };
    show::section("unmet needs", plugin.unmet_needs().into_iter().map(unmet));
}

fn as_json(admin: &Admin, plugin: &PluginStatus) -> Value {
    let report = &plugin.report;
    let (loaded, settings) = (plugin.loaded(), report.settings.as_deref());
    let descriptors =
        |all: &[Arc<Listed>]| Value::from_iter(all.iter().map(|it| it.descriptor.clone()));
    let needs = plugin.unmet_needs().into_iter().map(|need| {
        let command = show::command(admin, &Action::Meet(report.name.clone(), need.clone()));
        json!({ "kind": need.kind, "target": need.target, "reason": need.reason, "command": command })
    });
    json!({
        "name": report.name,
        "path": report.path.to_string_lossy(),
        "sha256": loaded.map(|loaded| &loaded.digest),
        "kind": loaded.map(|loaded| &loaded.kind),
        "version": loaded.map(|loaded| &loaded.manifest.version),
        "description": plugin.description(),
        "enabled": settings.is_none_or(|settings| settings.enabled),
        "error": report.error,
        "outage": plugin.outage,
        "tools": descriptors(&report.tools),
        "tools_bytes": plugin.tools_bytes(),
        "prompts": descriptors(&report.prompts),
        "templates": descriptors(&report.templates),
        "schemes": report.schemes,
        "left_out": show::left_out_json(&report.left_out),
        "grants": grants_json(settings.map_or(&Grants::default(), |settings| &settings.grants)),
        "sandbox": plugin.is_sandboxed(),
        "visible_secrets": plugin.visible_secrets(),
        "withheld": plugin.withheld(),
        "unmet_needs": needs.collect::<Value>(),
    })
}

/// Variables and credentials are named, without their values.
fn grants_json(grants: &Grants) -> Value {
    let mounts = |writable: bool| -> Value {
        let mounts = grants
            .mounts
            .iter()
            .filter(|mount| mount.writable == writable);
        mounts
            .map(|mount| json!({ "path": mount.host.to_string_lossy(), "as": mount.guest }))
            .collect()
    };
    json!({
        "read": mounts(false),
        "write": mounts(true),
        "net": grants.net.iter().map(ToString::to_string).collect::<Value>(),
        "env": grants.env.iter().map(|(name, _)| name.as_str()).collect::<Value>(),
        "credentials": grants.credentials.iter().map(|one| one.origin.ascii_serialization()).collect::<Value>(),
        "sampling": grants.sampling,
        "roots": grants.roots,
    })
}
