//! How plugins are shown. All text here may be a plugin's own, and is made inert.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use console::style;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::term::outln;
use crate::catalog::{self, Report};
use crate::home::records::pins::{Offer, Summary};
use crate::home::{self, Home};
use crate::model::Description;
use crate::policy::text::{clipped, one_line};
use crate::policy::{Config, Need, Pin, names};
use crate::schema::{Role, Schema};

/// Reads a plugin's name from the command line, where its file's name will do too.
pub fn plugin_name(typed: &str) -> Result<String, String> {
    names::normalised(typed.strip_suffix(".wasm").unwrap_or(typed))
}

pub fn digest(typed: &str) -> Result<Pin, String> {
    Pin::try_from(typed.to_owned())
}

/// Turns on a terminal until it is dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner()
        .with_message(message)
        .with_finish(indicatif::ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    spinner
}

pub async fn inspect(home: &Home, config: &Config, file: &Path) -> Result<Arc<Description>> {
    let _spinner = spinner("compiling");
    catalog::inspect(home, &crate::cli::environment(), config, file).await
}

pub async fn describe(home: &Home, config: &Config, file: &Path) -> Result<Arc<Description>> {
    let _spinner = spinner("loading");
    catalog::describe(home, &crate::cli::environment(), config, file).await
}

/// How each file in the plugins folder stands.
pub async fn reports(home: &Home) -> Result<Vec<Report>> {
    let _spinner = spinner("loading plugins");
    Ok(catalog::Catalog::load(home.clone(), super::environment())
        .await?
        .snapshot()
        .reports())
}

/// Describes an installed plugin.
pub async fn summary_of_file(home: &Home, config: &Config, file: &Path) -> Result<Summary> {
    let contents = describe(home, config, file).await;
    Ok(summary(&*contents.with_context(|| {
        format!("{} does not load", file.display())
    })?))
}

pub fn kind(contents: &Description) -> &str {
    &contents.kind
}

pub fn needs(contents: &Description) -> Vec<Need> {
    contents.manifest.needs.clone()
}

pub fn unmet_needs(report: &Report) -> Vec<Need> {
    let (Some(contents), Some(settings)) = (&report.description, &report.settings) else {
        return Vec::new();
    };
    let user_folder = home::user_folder();
    let mut needs = needs(contents);
    needs.retain(|need| settings.enabled && !need.is_met(&settings.grants, user_folder.as_deref()));
    needs
}

pub fn parsed(json: Option<&str>) -> Value {
    json.map_or(Value::Null, |text| {
        serde_json::from_str(text).unwrap_or_else(|_| text.into())
    })
}

pub fn annotations(tool: &crate::model::Tool) -> Value {
    let marks = &tool.annotations;
    let all = [
        ("readOnlyHint", marks.read_only),
        ("destructiveHint", marks.destructive),
        ("idempotentHint", marks.idempotent),
        ("openWorldHint", marks.open_world),
    ];
    all.into_iter()
        .filter_map(|(key, mark)| Some((key, mark?)))
        .collect()
}

pub fn summary(contents: &Description) -> Summary {
    let offer = |description: &Option<String>, parts: &[(&str, Value)]| Offer {
        description: description.clone(),
        parts: parts
            .iter()
            .map(|(name, part)| (name.to_string(), part.clone()))
            .collect(),
    };
    let mut offers = BTreeMap::new();
    for tool in &contents.tools {
        let parts = [
            ("title", json!(tool.title)),
            ("arguments", parsed(Some(&tool.input_schema))),
            ("result", parsed(tool.output_schema.as_deref())),
            ("annotations", annotations(tool)),
            ("extras", parsed(tool.extra.as_deref())),
        ];
        offers.insert(
            format!("tool {}", tool.name),
            offer(&tool.description, &parts),
        );
    }
    for prompt in &contents.prompts {
        let arguments = prompt
            .arguments
            .iter()
            .map(|one| json!([one.name, one.description, one.required]));
        offers.insert(
            format!("prompt {}", prompt.name),
            offer(&prompt.description, &[("arguments", arguments.collect())]),
        );
    }
    for template in &contents.resources.templates {
        offers.insert(
            format!("resources {}", template.uri_template),
            offer(&template.description, &[]),
        );
    }
    for scheme in &contents.resources.schemes {
        offers.insert(format!("scheme {scheme}"), Offer::default());
    }
    Summary {
        sha256: contents.digest.clone(),
        version: contents.manifest.version.clone(),
        description: contents.manifest.description.clone(),
        offers,
        needs: needs(contents),
    }
}

/// The start of a description, for an overview.
pub fn gist(description: Option<&str>) -> String {
    let line = description
        .unwrap_or_default()
        .trim()
        .lines()
        .next()
        .unwrap_or_default();
    let sentence = line.find(". ").map_or(line, |end| &line[..=end]);
    let cut = clipped(sentence, 100);
    format!(
        "{cut}{}",
        if cut.len() < sentence.len() {
            "…"
        } else {
            ""
        }
    )
}

pub fn heading(name: &str, version: Option<&str>, description: &str) {
    let version = version
        .map(|version| format!(" {}", one_line(clipped(version, 40))))
        .unwrap_or_default();
    let gap = if description.is_empty() { "" } else { "  " };
    outln!(
        "{}{version}{gap}{}",
        style(one_line(name)).bold(),
        one_line(description)
    );
}

/// A titled block of two columns. An empty one is left out.
pub fn section(title: &str, rows: impl IntoIterator<Item = (String, String)>) {
    let rows: Vec<(String, String)> = rows
        .into_iter()
        .map(|(left, right)| (one_line(&left).into_owned(), right))
        .collect();
    if rows.is_empty() {
        return;
    }
    outln!("  {}", style(format!("{title}:")).dim());
    let widths = rows
        .iter()
        .filter(|row| !row.1.is_empty())
        .map(|row| row.0.chars().count());
    let width = widths.max().unwrap_or(0).min(40);
    for (left, right) in &rows {
        let mut lines = right.lines().map(one_line);
        outln!(
            "{}",
            format!("    {left:width$}  {}", lines.next().unwrap_or_default()).trim_end()
        );
        for line in lines {
            outln!("{}", format!("    {:width$}  {line}", "").trim_end());
        }
    }
}

/// What a file offers and asks for. `describe` decides how much of each description is shown.
pub fn contents(name: &str, contents: &Description, describe: fn(Option<&str>) -> String) {
    let manifest = &contents.manifest;
    heading(
        name,
        manifest.version.as_deref(),
        &describe(manifest.description.as_deref()),
    );
    let size = bytesize::ByteSize(contents.size);
    outln!("  {}, {size}, sha256 {}", kind(contents), contents.digest);
    let row = |name: &str, description: &Option<String>| {
        (name.to_owned(), describe(description.as_deref()))
    };
    section(
        "tools",
        contents.tools.iter().map(|tool| {
            let mark = if tool.annotations.read_only == Some(true) {
                " (read-only)"
            } else {
                ""
            };
            row(&format!("{}{mark}", tool.name), &tool.description)
        }),
    );
    section(
        "prompts",
        contents
            .prompts
            .iter()
            .map(|prompt| row(&prompt.name, &prompt.description)),
    );
    let schemes = contents
        .resources
        .schemes
        .iter()
        .map(|scheme| row(&format!("{scheme}:"), &None));
    let templates = contents
        .resources
        .templates
        .iter()
        .map(|one| row(&one.uri_template, &one.description));
    section("resources", schemes.chain(templates));
    section("left out", contents.left_out.iter().cloned());
    section(
        "needs",
        needs(contents)
            .into_iter()
            .map(|need| (need.to_string(), need.reason)),
    );
}

/// A pin's record may be from a release that listed schemas differently, which is no change.
fn as_listed_today(mut summary: Summary) -> Summary {
    for offer in summary.offers.values_mut() {
        for (part, role) in [("arguments", Role::Input), ("result", Role::Output)] {
            if let Some(schema) = offer.parts.get_mut(part)
                && let Ok((_, listed)) = Schema::prepare(&schema.to_string(), role)
            {
                *schema = parsed(Some(&listed));
            }
        }
    }
    summary
}

/// What `new` changes since the version with the digest `old_digest`, which `old` describes.
pub fn changes(name: &str, old_digest: &str, old: Option<&Summary>, new: &Summary) {
    outln!(
        "{name} has changed: sha256 {old_digest:.12} -> {:.12}",
        new.sha256
    );
    let lines = match old {
        Some(old) => new.changes_since(&as_listed_today(old.clone())),
        None => {
            outln!("  There is no record of the earlier version. This one has:");
            new.changes_since(&Summary {
                version: new.version.clone(),
                description: new.description.clone(),
                ..Summary::default()
            })
        }
    };
    if lines.is_empty() && old.is_some() {
        outln!("  Its code differs; its tools, descriptions and needs are the same.");
    }
    for line in lines {
        outln!("  {}", one_line(&line));
    }
}

/// JSON in which no character can drive a terminal.
pub fn json(value: &Value) {
    outln!("{}", crate::policy::text::inert_json(&format!("{value:#}")));
}

pub fn left_out_json(left_out: &[(String, String)]) -> Value {
    left_out
        .iter()
        .map(|(name, reason)| json!({ "name": name, "reason": reason }))
        .collect()
}

pub fn file_name(path: &Path) -> String {
    one_line(&path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
}

/// The grants in a plugin's table, under `title`.
pub fn grants(title: &str, entry: &crate::policy::PluginConfig) {
    section(
        title,
        home::config::edit::Grant::all_of(entry)
            .iter()
            .map(|grant| (grant.to_string(), String::new())),
    );
}
