//! `toolcrib inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{show, term};
use crate::admin::{Admin, status};
use crate::model::Description;
use crate::policy::names;

#[derive(clap::Args)]
#[command(after_help = "\
The file runs only to describe itself, with no grants.

Examples:
  toolcrib inspect ~/Downloads/weather.wasm
  toolcrib inspect weather --json")]
pub struct Args {
    /// A .wasm file, or the name of an installed or bundled plugin
    file: PathBuf,
    /// Print JSON, with each tool's schemas
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, admin: &Admin) -> anyhow::Result<()> {
    let (file, plugin) = term::with_spinner("loading", || admin.inspect(&args.file))?;
    let name = names::plugin_name(&file).unwrap_or_else(|_| show::file_name(&file));
    if args.json {
        show::json(&as_json(&name, &plugin));
    } else {
        // A model reads the whole of each description, so the person who vets it must too.
        show::description(&name, &plugin, |text| text.unwrap_or("").trim().into());
        // `wasi:http` for `wasi:http/types@0.2.0`.
        let packages = plugin.imports.iter().filter_map(|it| it.split('/').next());
        show::items("imports", BTreeSet::from_iter(packages));
    }
    Ok(())
}

fn as_json(name: &str, plugin: &Description) -> Value {
    let tools = plugin.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "title": tool.title,
            "description": tool.description,
            "inputSchema": status::parsed(Some(&tool.input_schema)),
            "outputSchema": status::parsed(tool.output_schema.as_deref()),
            "annotations": tool.annotations.hints(),
        })
    });
    let prompts = plugin
        .prompts
        .iter()
        .map(|one| json!({ "name": one.name, "description": one.description }));
    let templates = plugin.resources.templates.iter();
    let templates = templates
        .map(|one| json!({ "uriTemplate": one.uri_template, "description": one.description }));
    json!({
        "name": name,
        "sha256": plugin.digest,
        "size": plugin.size,
        "kind": plugin.kind,
        "version": plugin.manifest.version,
        "description": plugin.manifest.description,
        "tools": tools.collect::<Value>(),
        "prompts": prompts.collect::<Value>(),
        "templates": templates.collect::<Value>(),
        "schemes": plugin.resources.schemes,
        "left_out": show::left_out_json(&plugin.left_out),
        "needs": plugin.manifest.needs,
        "imports": plugin.imports,
    })
}
