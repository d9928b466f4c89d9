//! `toolcrib inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use serde_json::{Value, json};

use super::{show, term};
use crate::home::{self, Home, install};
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

pub fn run(args: Args, home: Home) -> anyhow::Result<ExitCode> {
    let config = home.read_config()?;
    let mut file = home::absolute(&args.file)?;
    if !file.is_file() {
        let mut known = install::plugin_files(&home.plugins)?
            .into_iter()
            .chain(install::bundled());
        file = known
            .find(|(name, _)| args.file.as_os_str() == name.as_str())
            .map_or(file, |(_, path)| path);
    }
    let contents = term::block_on(show::describe(&home, &config, &file))
        .with_context(|| format!("cannot inspect {}", args.file.display()))?;
    let name = names::plugin_name(&file).unwrap_or_else(|_| show::file_name(&file));
    if args.json {
        show::json(&as_json(&name, &contents));
    } else {
        // A model reads the whole of each description, so the person who vets it must too.
        show::contents(&name, &contents, |text| {
            text.unwrap_or_default().trim().into()
        });
        show::section(
            "imports",
            packages(&contents.imports)
                .into_iter()
                .map(|name| (name.into(), String::new())),
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// `wasi:http` for `wasi:http/types@0.2.0`.
fn packages(imports: &[String]) -> std::collections::BTreeSet<&str> {
    imports
        .iter()
        .filter_map(|import| import.split('/').next())
        .collect()
}

fn as_json(name: &str, contents: &Description) -> Value {
    let tools = contents.tools.iter().map(|tool| {
        json!({
            "name": tool.name,
            "title": tool.title,
            "description": tool.description,
            "inputSchema": show::parsed(Some(&tool.input_schema)),
            "outputSchema": show::parsed(tool.output_schema.as_deref()),
            "annotations": show::annotations(tool),
        })
    });
    let prompts = contents
        .prompts
        .iter()
        .map(|one| json!({ "name": one.name, "description": one.description }));
    let templates = contents.resources.templates.iter();
    let templates = templates
        .map(|one| json!({ "uriTemplate": one.uri_template, "description": one.description }));
    json!({
        "name": name,
        "sha256": contents.digest,
        "size": contents.size,
        "kind": show::kind(contents),
        "version": contents.manifest.version,
        "description": contents.manifest.description,
        "tools": tools.collect::<Value>(),
        "prompts": prompts.collect::<Value>(),
        "templates": templates.collect::<Value>(),
        "schemes": contents.resources.schemes,
        "left_out": show::left_out_json(&contents.left_out),
        "needs": show::needs(contents),
        "imports": contents.imports,
    })
}
