//! How plugins are shown. All text here may be a plugin's own, and is made inert.

use std::path::Path;

use console::style;
use serde_json::{Value, json};

use super::term::{self, outln, say};
use crate::admin::pin::{Holder, Takeover};
use crate::admin::{Action, Admin, Finding, Hint};
use crate::model::Description;
use crate::policy::text::{clipped, inert_json, one_line};
use crate::policy::{Pin, names};

/// Reads a plugin's name from the command line, where its file's name will do too.
pub fn plugin_name(typed: &str) -> Result<String, String> {
    names::normalised(typed.strip_suffix(".wasm").unwrap_or(typed))
}

pub fn digest(typed: &str) -> Result<Pin, String> {
    Pin::try_from(typed.to_owned())
}

/// None for a need that this release knows no grant for.
pub fn command(admin: &Admin, action: &Action) -> Option<String> {
    let hints = admin.home.hints();
    Some(match action {
        Action::Add => hints.command(&["add", "SOURCE"]),
        Action::Remove(name) => hints.command(&["remove", name]),
        Action::Pin(name) => hints.command(&["grant", name]),
        Action::Meet(name, need) => need.command(name, &hints)?,
        Action::AllowOrigin(name, to) => hints.command(&["grant", name, "--net", &to.to_string()]),
        Action::Revoke(name, key, what) => {
            hints.command(&["revoke", name, &format!("--{key}"), what])
        }
        Action::Login(name) => hints.command(&["login", name]),
        Action::SetSecret(name) => hints.command(&["secret", "set", name]),
        Action::Connect(Some(client)) => hints.command(&["connect", &client.id()]),
        Action::Connect(None) => hints.command(&["connect", "CLIENT"]),
    })
}

pub fn hint(admin: &Admin, hint: &Hint) -> String {
    let unknown = "this toolcrib knows no such grant; look for a newer one";
    let command = |action| command(admin, action).unwrap_or_else(|| unknown.into());
    match hint {
        Hint::Advice(advice) => advice.clone(),
        Hint::Action(action) => command(action),
        Hint::Both(advice, action) => format!("{advice}: {}", command(action)),
    }
}

pub fn warnings(admin: &Admin, findings: impl IntoIterator<Item = Finding>) {
    for finding in findings {
        term::warning(finding.text);
        finding.hint.inspect(|it| term::hint(hint(admin, it)));
    }
}

/// The start of a description, for an overview.
pub fn first_sentence(description: Option<&str>) -> String {
    let text = description.unwrap_or_default().trim();
    let line = text.lines().next().unwrap_or_default();
    let sentence = line.find(". ").map_or(line, |end| &line[..=end]);
    let cut = clipped(sentence, 100);
    let ellipsis = if cut == sentence { "" } else { "…" };
    format!("{cut}{ellipsis}")
}

pub fn heading(name: &str, version: Option<&str>, description: &str) {
    let version = version.map(|version| format!(" {}", clipped(version, 40)));
    let gap = if description.is_empty() { "" } else { "  " };
    let rest = format!("{}{gap}{description}", version.unwrap_or_default());
    outln!("{}{}", style(one_line(name)).bold(), one_line(&rest));
}

/// A titled block of two columns. An empty one is left out.
pub fn section(title: &str, rows: impl IntoIterator<Item = (String, String)>) {
    let inert = |(left, right): (String, String)| (one_line(&left).into_owned(), right);
    let rows: Vec<(String, String)> = rows.into_iter().map(inert).collect();
    if rows.is_empty() {
        return;
    }
    outln!("  {}", style(format!("{title}:")).dim());
    let full_rows = rows.iter().filter(|row| !row.1.is_empty());
    let width = full_rows.map(|row| row.0.chars().count()).max();
    let width = width.unwrap_or(0).min(40);
    let print = |left: &str, right: &str| {
        let line = format!("    {left:width$}  {}", one_line(right));
        outln!("{}", line.trim_end());
    };
    for (left, right) in &rows {
        let mut lines = right.lines();
        print(left, lines.next().unwrap_or_default());
        lines.for_each(|line| print("", line));
    }
}

/// A section of one column.
pub fn items(title: &str, items: impl IntoIterator<Item = impl ToString>) {
    let rows = items.into_iter().map(|it| (it.to_string(), String::new()));
    section(title, rows);
}

/// What a plugin offers and asks for. `shorten` decides how much of each description is shown.
pub fn description(name: &str, plugin: &Description, shorten: fn(Option<&str>) -> String) {
    let (manifest, size) = (&plugin.manifest, bytesize::ByteSize(plugin.size));
    let about = shorten(manifest.description.as_deref());
    heading(name, manifest.version.as_deref(), &about);
    let size = (plugin.size > 0).then(|| format!(", {size}"));
    outln!(
        "  {}{}, sha256 {}",
        plugin.kind,
        size.unwrap_or_default(),
        plugin.digest
    );
    let row = |name: &str, about: &Option<String>| (name.to_owned(), shorten(about.as_deref()));
    let tools = plugin
        .tools
        .iter()
        .map(|tool| match tool.annotations.read_only {
            Some(true) => row(&format!("{} (read-only)", tool.name), &tool.description),
            _ => row(&tool.name, &tool.description),
        });
    section("tools", tools);
    let prompts = plugin.prompts.iter();
    section("prompts", prompts.map(|it| row(&it.name, &it.description)));
    let (schemes, templates) = (&plugin.resources.schemes, &plugin.resources.templates);
    let schemes = schemes.iter().map(|it| row(&format!("{it}:"), &None));
    let templates = templates
        .iter()
        .map(|it| row(&it.uri_template, &it.description));
    section("resources", schemes.chain(templates));
    section("left out", plugin.left_out.iter().cloned());
    let needs = manifest.needs.iter().cloned();
    section("needs", needs.map(|need| (need.to_string(), need.reason)));
}

/// What the new version changes, and the grants that it would get.
pub fn takeover(name: &str, takeover: &Takeover) {
    match &takeover.from {
        Holder::Version {
            digest,
            is_on_record,
            changes,
        } => {
            let new = &takeover.digest;
            outln!("{name} has changed: sha256 {digest:.12} -> {new:.12}");
            if !is_on_record {
                outln!("  There is no record of the earlier version. This one has:");
            } else if changes.is_empty() {
                outln!("  Its code differs; its tools, descriptions and needs are the same.");
            }
            changes.iter().for_each(|line| say!("  {line}"));
        }
        Holder::Namesake => outln!(
            "{name} shares its name with a plugin in toolcrib's own folder, which would lose its grants and /data."
        ),
        Holder::Nobody => {}
    }
    items("grants", &takeover.grants);
}

/// JSON in which no character can drive a terminal.
pub fn json(value: &Value) {
    outln!("{}", inert_json(&format!("{value:#}")));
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
