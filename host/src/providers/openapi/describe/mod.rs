//! Turns a document into tools: which operations, under which names.

mod arguments;
mod schema;
mod security;

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use http::Method;
use serde_json::Value;

use self::security::Security;
use super::document::{self, Document, LONGEST_WORD, brief, items, members, shown, word};
use super::operation::{Operation, only_reads};
use super::paths::{Routes, Template, matches};
use crate::home::disk;
use crate::model::{Annotations, Description, Enforced, Manifest, Tool};
use crate::policy::text::clipped;
use crate::policy::{BaseUrl, Placement, names};

const METHODS: [&str; 8] = [
    "get", "head", "post", "put", "patch", "delete", "options", "trace",
];
const READING: [&str; 2] = ["GET *", "HEAD *"];

const MOST_OPERATIONS: usize = 50_000;
const MOST_SELECTED: usize = 5000;

/// A tool's schema is cut down to this size, or to its share of the second.
const SCHEMA_BYTES: usize = 8 << 10;
const ALL_SCHEMA_BYTES: usize = 6 << 20;
/// The arguments themselves are never cut, so the whole can be larger.
const MOST_BYTES: usize = 12 << 20;

const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 600;
/// Of an operation's tags, servers, media types and security requirements.
const MOST_CHOICES: usize = 32;

/// What the config says about the tools.
#[derive(Clone, PartialEq)]
pub struct Selection {
    pub operations: Option<Vec<String>>,
    pub prefix: String,
    /// Where the operator's credentials go. A parameter in such a place is not an argument.
    pub credentials: Vec<Placement>,
}

pub struct Described {
    pub description: Description,
    pub operations: HashMap<String, Operation>,
    pub routes: Routes,
    /// In the document, selected or not.
    pub total: usize,
}

/// One operation as the document has it.
struct RawOperation<'a> {
    name: String,
    method: Method,
    path: &'a str,
    path_item: &'a Value,
    operation: &'a Value,
}

pub fn describe(document: &Document, base: &BaseUrl, selection: &Selection) -> Result<Described> {
    let mut left_out = Vec::new();
    let entries = entries(document, &selection.prefix, &mut left_out)?;
    let mut routes = Routes::default();
    for entry in &entries {
        if let Ok(template) = Template::parse(entry.path) {
            routes.add(&entry.method, &template);
        }
    }

    let selected = select(&entries, selection)?;
    let budget = SCHEMA_BYTES.min(ALL_SCHEMA_BYTES / selected.len().max(1));
    let mut security = Security::new(document, base, &selection.credentials);
    let (mut tools, mut operations, mut bytes) = (Vec::new(), HashMap::new(), 0);
    for entry in selected {
        let served = check_server(document, entry, base)
            .and_then(|()| arguments::of(document, entry, &security, budget));
        match served {
            Ok((operation, schema)) => {
                let tool = tool(entry, schema);
                bytes += tool.input_schema.len();
                tools.push(tool);
                operations.insert(entry.name.clone(), operation);
                security.note(entry.operation);
            }
            Err(reason) => left_out.push((entry.name.clone(), reason)),
        }
        ensure!(
            bytes <= MOST_BYTES,
            "the arguments of its operations take more than 12 MiB\n\
             hint: select fewer with `operations`"
        );
    }

    let info = &document.root["info"];
    let description = Description {
        digest: document.digest.clone(),
        kind: "openapi".into(),
        enforced: Enforced { read_only: true },
        manifest: Manifest {
            description: brief(&info["title"], LONGEST_DESCRIPTION),
            version: document::scalar(&info["version"]),
            needs: security.needs(),
            ..Manifest::default()
        },
        size: document.size,
        tools,
        left_out,
        ..Description::default()
    };
    Ok(Described {
        description: description.checked()?,
        total: entries.len(),
        operations,
        routes,
    })
}

/// All operations get a name, so that one's name does not depend on which others are selected.
fn entries<'a>(
    document: &'a Document,
    prefix: &str,
    left_out: &mut Vec<(String, String)>,
) -> Result<Vec<RawOperation<'a>>> {
    let room = match prefix {
        "" => LONGEST_NAME,
        _ => LONGEST_NAME.saturating_sub(prefix.len() + 1),
    };
    let (mut entries, mut taken) = (Vec::new(), HashSet::new());
    let paths = members(&document.root["paths"]).filter(|(path, _)| !path.starts_with("x-"));
    for (path, path_item) in paths {
        ensure!(
            entries.len() + left_out.len() < MOST_OPERATIONS,
            "it has more than {MOST_OPERATIONS} operations"
        );
        let path_item = match path.len() <= LONGEST_WORD {
            true => document.resolve(path_item),
            false => Err(format!("its path is longer than {LONGEST_WORD} bytes")),
        };
        let path_item = match path_item {
            Ok(path_item) => path_item,
            Err(reason) => {
                left_out.push((clipped(path, 200).to_owned(), reason));
                continue;
            }
        };
        for method in METHODS {
            let Some(operation) = path_item.get(method).filter(|it| it.is_object()) else {
                continue;
            };
            let id = document::scalar(&operation["operationId"]).map(|id| listable(&id));
            let id = id.filter(|id| !id.is_empty());
            let mut name = id.unwrap_or_else(|| listable(&format!("{method} {path}")));
            if name.len() > room || taken.contains(&name) {
                let digest = disk::digest(format!("{method} {path}").as_bytes());
                name = format!("{}_{digest:.8}", clipped(&name, room.saturating_sub(9)));
            }
            taken.insert(name.clone());
            entries.push(RawOperation {
                method: method.to_uppercase().parse()?,
                name,
                path,
                path_item,
                operation,
            });
        }
    }
    Ok(entries)
}

/// `text` with one `_` for each run of characters that clients refuse in a name.
fn listable(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    words.join("_")
}

fn select<'a, 'd>(
    entries: &'a [RawOperation<'d>],
    selection: &Selection,
) -> Result<Vec<&'a RawOperation<'d>>> {
    let patterns: Vec<&str> = match &selection.operations {
        Some(patterns) => patterns.iter().map(|pattern| pattern.trim()).collect(),
        None => READING.into(),
    };
    let mut is_selected = vec![false; entries.len()];
    for pattern in patterns {
        let route = pattern.split_once(' ').filter(|(method, _)| {
            *method == "*" || METHODS.iter().any(|it| it.eq_ignore_ascii_case(method))
        });
        let fits = |entry: &RawOperation<'_>| match (route, pattern.strip_prefix("tag:")) {
            (Some((method, path)), _) => {
                (method == "*" || method.eq_ignore_ascii_case(entry.method.as_str()))
                    && matches(path.trim(), entry.path)
            }
            (None, Some(tag)) => {
                let tags = items(&entry.operation["tags"]).iter().take(MOST_CHOICES);
                tags.filter_map(word).any(|own| matches(tag, own))
            }
            (None, None) => {
                let id = word(&entry.operation["operationId"]);
                matches(pattern, &entry.name) || id.is_some_and(|id| matches(pattern, id))
            }
        };
        let mut is_used = pattern == "*" || route.is_some_and(|(_, path)| path == "*");
        for (entry, is_selected) in entries.iter().zip(&mut is_selected) {
            if fits(entry) {
                (*is_selected, is_used) = (true, true);
            }
        }
        if !is_used {
            let near = names::nearest(pattern, entries.iter().map(|entry| entry.name.as_str()));
            let hint = near.map(|near| format!("\nhint: did you mean `{near}`?"));
            let (pattern, hint) = (shown(pattern), hint.unwrap_or_default());
            bail!("`operations` has {pattern}, which matches no operation{hint}");
        }
    }
    let marked = entries.iter().zip(is_selected);
    let selected: Vec<_> = marked.filter(|it| it.1).map(|it| it.0).collect();
    ensure!(
        selected.len() <= MOST_SELECTED,
        "{} operations are selected, and at most {MOST_SELECTED} can be served\n\
         hint: select fewer with `operations`",
        selected.len()
    );
    Ok(selected)
}

/// An operation may name servers of its own, but a plugin has one address.
fn check_server(
    document: &Document,
    entry: &RawOperation<'_>,
    base: &BaseUrl,
) -> Result<(), String> {
    let lists = [entry.operation, entry.path_item].map(|it| items(&it["servers"]));
    let Some(servers) = lists.into_iter().find(|list| !list.is_empty()) else {
        return Ok(());
    };
    let usual = document::address(&document.root["servers"][0]).unwrap_or_default();
    let is_ours = |address: String| {
        address.trim_end_matches('/') == usual.trim_end_matches('/')
            || (document.base_url(&address)).is_ok_and(|url| url.as_str() == base.as_str())
    };
    let addresses = servers.iter().take(MOST_CHOICES);
    if addresses.filter_map(document::address).any(is_ours) {
        return Ok(());
    }
    Err(format!(
        "it is on another server; add the document again with {} as the base URL",
        shown(&document::address(&servers[0]).unwrap_or_default())
    ))
}

fn tool(entry: &RawOperation<'_>, schema: Value) -> Tool {
    let (method, operation) = (&entry.method, entry.operation);
    let mut lines = Vec::from_iter(brief(&operation["summary"], LONGEST_DESCRIPTION / 3));
    let more = brief(&operation["description"], LONGEST_DESCRIPTION);
    let more = more.filter(|more| !lines.contains(more));
    lines.extend(more);
    let is_deprecated = operation["deprecated"] == true;
    let mark = if is_deprecated { " (deprecated)" } else { "" };
    lines.push(format!("{method} {}{mark}", entry.path));
    Tool {
        annotations: Annotations {
            read_only: Some(only_reads(method)),
            destructive: (*method == Method::DELETE).then_some(true),
            idempotent: [Method::PUT, Method::DELETE]
                .contains(method)
                .then_some(true),
            open_world: None,
        },
        ..Tool::new(&entry.name, Some(lines.join("\n")), schema)
    }
}
