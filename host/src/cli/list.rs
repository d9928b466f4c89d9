//! `toolcrib list`.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};

use super::show;
use super::term::{self, outln};
use crate::catalog::Report;
use crate::home::Home;
use crate::model::Listed;
use crate::policy::{Config, Grants, Hints};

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

pub fn run(args: Args, home: Home) -> anyhow::Result<ExitCode> {
    let (config, hints) = (home.read_config()?, home.hints());
    let reports = term::block_on(show::reports(&home))?;
    if args.json {
        let plugins: Vec<Value> = reports
            .iter()
            .map(|report| as_json(report, &hints))
            .collect();
        show::json(&json!({ "plugins": plugins }));
        return Ok(ExitCode::SUCCESS);
    }
    if reports.is_empty() {
        term::note(format!(
            "There are no plugins in {}.",
            home.plugins.display()
        ));
        term::hint(format!(
            "put a .wasm file there, or run: {}",
            hints.command(&["add", "SOURCE"])
        ));
    }
    for (index, report) in reports.iter().enumerate() {
        if index > 0 {
            outln!();
        }
        print(report, &config, &hints);
    }
    if reports.len() > 1 {
        let bytes = reports.iter().map(listing_bytes).sum();
        outln!("\nThe list of all tools takes {}.", cost(bytes));
    }
    Ok(ExitCode::SUCCESS)
}

/// The plugin's share of the JSON of `tools/list`.
fn listing_bytes(report: &Report) -> usize {
    let size = |tool: &Arc<Listed>| Value::from(tool.descriptor.clone()).to_string().len();
    report.tools.iter().map(size).sum()
}

/// Tokenizers differ; four bytes a token is the usual rule of thumb.
fn cost(bytes: usize) -> String {
    format!("{bytes} bytes, about {} tokens", bytes.div_ceil(4))
}

fn description(report: &Report) -> Option<&str> {
    let configured = report
        .settings
        .as_ref()
        .and_then(|settings| settings.description.as_deref());
    configured.or_else(|| report.description.as_ref()?.manifest.description.as_deref())
}

fn version(report: &Report) -> Option<&str> {
    report.description.as_ref()?.manifest.version.as_deref()
}

fn print(report: &Report, config: &Config, hints: &Hints) {
    let name = &report.name;
    let lines = |text: &str| {
        text.lines()
            .map(|line| (line.to_owned(), String::new()))
            .collect::<Vec<_>>()
    };
    let rows = |listed: &[Arc<Listed>]| -> Vec<(String, String)> {
        let about =
            |one: &Listed| show::gist(one.descriptor.get("description").and_then(Value::as_str));
        listed
            .iter()
            .map(|one| (one.name.clone(), about(one)))
            .collect()
    };
    show::heading(name, version(report), &show::gist(description(report)));
    if let Some(error) = &report.error {
        show::section(
            &format!("error in {}", show::file_name(&report.path)),
            lines(error),
        );
    }
    let Some(settings) = &report.settings else {
        return;
    };
    if !settings.enabled {
        return outln!("  disabled");
    }
    let title = format!("tools ({})", cost(listing_bytes(report)));
    show::section(&title, rows(&report.tools));
    show::section("prompts", rows(&report.prompts));
    let schemes = report
        .schemes
        .iter()
        .map(|scheme| (format!("{scheme}:"), String::new()));
    show::section("resources", schemes.chain(rows(&report.templates)));
    show::section("left out", report.left_out.iter().cloned());
    if let Some(why) = &settings.withheld {
        // The way forward is to pin again, not to grant more.
        return show::section(
            "no grants",
            lines(&format!("{why}\nhint: {}", hints.command(&["grant", name]))),
        );
    }
    if let Some(entry) = config.plugins.get(name) {
        show::grants("grants", entry);
    }
    show::section(
        "unmet needs",
        show::unmet_needs(report).iter().map(|need| {
            let hint = need
                .command(name, hints)
                .map(|command| format!("\nhint: {command}"));
            (
                need.to_string(),
                format!(
                    "{}{}",
                    crate::policy::text::one_line(&need.reason),
                    hint.unwrap_or_default()
                ),
            )
        }),
    );
}

fn as_json(report: &Report, hints: &Hints) -> Value {
    let (contents, settings) = (report.description.as_deref(), report.settings.as_deref());
    let descriptors = |listed: &[Arc<Listed>]| -> Vec<Value> {
        listed
            .iter()
            .map(|one| one.descriptor.clone().into())
            .collect()
    };
    let needs = show::unmet_needs(report).into_iter().map(|need| {
        let command = need.command(&report.name, hints);
        json!({ "kind": need.kind, "target": need.target, "reason": need.reason, "command": command })
    });
    json!({
        "name": report.name,
        "path": report.path.to_string_lossy(),
        "sha256": contents.map(|contents| &contents.digest),
        "kind": contents.map(show::kind),
        "version": version(report),
        "description": description(report),
        "enabled": settings.is_none_or(|settings| settings.enabled),
        "error": report.error,
        "tools": descriptors(&report.tools),
        "tools_bytes": listing_bytes(report),
        "prompts": descriptors(&report.prompts),
        "templates": descriptors(&report.templates),
        "schemes": report.schemes,
        "left_out": show::left_out_json(&report.left_out),
        "grants": grants_json(settings.map_or(&Grants::default(), |settings| &settings.grants)),
        "withheld": settings.and_then(|settings| settings.withheld.as_ref()),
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
