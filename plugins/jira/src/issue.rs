//! Jira's answers, cut down to what a model needs.

use std::collections::{BTreeMap, BTreeSet};

use toolcrib_sdk::{Result, Value, bail, data};

use crate::api::Site;
use crate::document::markdown;
use crate::page::{PAGE_BYTES, excerpt, fitting, json_size};

/// A search returns only ids unless it names the fields.
pub const SUMMARY_FIELDS: [&str; 6] = [
    "summary",
    "status",
    "issuetype",
    "priority",
    "assignee",
    "updated",
];
const OTHER_FIELDS: [&str; 12] = [
    "project",
    "reporter",
    "created",
    "duedate",
    "resolution",
    "resolutiondate",
    "labels",
    "components",
    "versions",
    "fixVersions",
    "environment",
    "security",
];
/// Each has a place of its own in the result.
const PLACED_FIELDS: [&str; 6] = [
    "description",
    "comment",
    "attachment",
    "parent",
    "subtasks",
    "issuelinks",
];
const DESCRIPTION_BYTES: usize = 20_000;
const FIELD_BYTES: usize = 4000;
/// For each of the links, the attachments and the names of the fields that are left out.
const LIST_BYTES: usize = 2500;
/// For a text that is alone on its page.
const LONE_TEXT_BYTES: usize = PAGE_BYTES - 1000;
const COMMENTS_PER_PAGE: u32 = 10;

#[data(output)]
pub struct Summary {
    key: String,
    summary: Option<String>,
    r#type: Option<String>,
    status: Option<String>,
    priority: Option<String>,
    assignee: Option<String>,
    updated: Option<String>,
    url: Option<String>,
}

impl Summary {
    pub fn of(issue: &Value, site: &Site) -> Self {
        let key = issue["key"].as_str().unwrap_or_default();
        let [summary, status, r#type, priority, assignee, updated] =
            SUMMARY_FIELDS.map(|name| text(&issue["fields"][name]));
        Self {
            key: key.to_owned(),
            summary,
            r#type,
            status,
            priority,
            assignee,
            updated,
            url: site.page_of(key),
        }
    }
}

#[data(output)]
pub struct Details {
    #[serde(flatten)]
    summary: Summary,
    // Markdown.
    description: Option<String>,
    // The usual fields that have a value, custom ones included, by the names that Jira shows.
    fields: BTreeMap<String, String>,
    // The other fields that have a value. `field` gives one.
    fields_left_out: Vec<String>,
    // The parent, subtasks and linked issues.
    links: Vec<String>,
    attachments: Vec<String>,
    #[serde(flatten)]
    comments: Comments,
}

impl Details {
    pub fn of(issue: &Value, site: &Site, description_start: usize, comments: Comments) -> Self {
        let description = text(&issue["fields"]["description"])
            .map(|all| excerpt(&all, description_start, DESCRIPTION_BYTES, read_on));
        let mut details = Self {
            summary: Summary::of(issue, site),
            description,
            fields: BTreeMap::new(),
            fields_left_out: Vec::new(),
            links: shortened(links(&issue["fields"]), "links"),
            attachments: shortened(attachments(&issue["fields"]), "attachments"),
            comments,
        };
        let comments_size = json_size(&details.comments);
        let room = |details: &Self| PAGE_BYTES.saturating_sub(json_size(details) - comments_size);
        let mut left = room(&details).saturating_sub(LIST_BYTES);
        for (id, name, value) in named_fields(issue) {
            let is_usual = OTHER_FIELDS.contains(&id) || id.starts_with("customfield_");
            let shown = text(value).filter(|_| is_usual).map(|all| {
                excerpt(&all, 0, FIELD_BYTES, |_| {
                    format!("field={id} gives all of it")
                })
            });
            let size = json_size(&(&name, &shown));
            match shown {
                Some(shown) if size <= left => {
                    left -= size;
                    details.fields.insert(name, shown);
                }
                _ => details.fields_left_out.push(name),
            }
        }
        details.fields_left_out = shortened(details.fields_left_out, "fields");
        let room = room(&details);
        details.comments.keep(0, room, 0);
        details
    }
}

#[data(output)]
pub struct Field {
    field: String,
    value: String,
}

impl Field {
    /// By its name or id, or one of the lists that `Details` may shorten.
    pub fn of(issue: &Value, wanted: &str, start: usize) -> Result<Self> {
        let (fields, named) = (&issue["fields"], named_fields(issue));
        let names = || {
            named
                .iter()
                .map(|(_, name, _)| name.clone())
                .collect::<Vec<_>>()
        };
        let by_name = named.iter().find(|(_, name, _)| name == wanted);
        let all = match (
            wanted,
            by_name.map_or(&fields[wanted], |(.., value)| *value),
        ) {
            ("links", _) => links(fields).join("\n"),
            ("attachments", _) => attachments(fields).join("\n"),
            ("fields", _) => names().join("\n"),
            (_, Value::Null) => bail!(
                "the issue has no value for `{wanted}`. It has: {}",
                shortened(names(), "fields").join(", ")
            ),
            (_, value) => text(value).unwrap_or_else(|| value.to_string()),
        };
        Ok(Self {
            field: wanted.into(),
            value: excerpt(&all, start, LONE_TEXT_BYTES, read_on),
        })
    }
}

fn read_on(next: usize) -> String {
    format!("call again with description_start={next} for more")
}

/// `field` is the name under which the whole list can be had.
fn shortened(mut list: Vec<String>, field: &str) -> Vec<String> {
    let shown = fitting(&list, LIST_BYTES);
    if shown < list.len() {
        let rest = format!("[{} more: field={field} lists all]", list.len() - shown);
        list.truncate(shown);
        list.push(rest);
    }
    list
}

/// The id, name and value of each field that has a value and no place of its own. Jira's own
/// fields come first, so that custom ones cannot crowd them out.
fn named_fields(issue: &Value) -> Vec<(&str, String, &Value)> {
    let mut fields: Vec<_> = issue["fields"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(id, _)| (id.starts_with("customfield_"), *id));
    let (mut named, mut taken) = (Vec::new(), BTreeSet::new());
    for (id, value) in fields {
        let id = id.as_str();
        if SUMMARY_FIELDS.contains(&id) || PLACED_FIELDS.contains(&id) || is_empty(value) {
            continue;
        }
        let name = issue["names"][id].as_str().unwrap_or(id);
        // Custom fields may share a name.
        let name = if taken.insert(name) {
            name.to_owned()
        } else {
            format!("{name} ({id})")
        };
        named.push((id, name, value));
    }
    named
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

fn attachments(fields: &Value) -> Vec<String> {
    each(&fields["attachment"])
        .filter_map(|file| text(&file["filename"]))
        .collect()
}

fn links(fields: &Value) -> Vec<String> {
    let mut related = vec![("child of", &fields["parent"])];
    related.extend(each(&fields["subtasks"]).map(|task| ("has subtask", task)));
    for link in each(&fields["issuelinks"]) {
        for (direction, other) in [("inward", "inwardIssue"), ("outward", "outwardIssue")] {
            related.push((
                link["type"][direction].as_str().unwrap_or("relates to"),
                &link[other],
            ));
        }
    }
    let line = |(relation, other): (&str, &Value)| {
        let [summary, status] =
            ["summary", "status"].map(|name| text(&other["fields"][name]).unwrap_or_default());
        Some(format!(
            "{relation} {}: {summary} ({status})",
            other["key"].as_str()?
        ))
    };
    related.into_iter().filter_map(line).collect()
}

#[data(output)]
pub struct Comments {
    // Newest first.
    comments: Vec<Comment>,
    total_comments: u64,
    // The `start` that gives the older comments with get_comments. Null if there are none.
    next_start: Option<u64>,
}

#[data(output)]
struct Comment {
    author: Option<String>,
    created: Option<String>,
    // Absent if all who see the issue see the comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    restricted_to: Option<String>,
    // Markdown.
    body: Option<String>,
}

impl Comments {
    /// The first comment is shown from the character `body_start` on.
    pub fn fetch(site: &Site, key: &str, start: u64, body_start: usize) -> Result<Self> {
        let page = site.get(&format!(
            "issue/{key}/comment?orderBy=-created&startAt={start}&maxResults={COMMENTS_PER_PAGE}"
        ))?;
        let comments: Vec<_> = each(&page["comments"])
            .zip(start..=u64::MAX)
            .map(|(one, place)| Comment {
                author: text(&one["author"]),
                created: text(&one["created"]),
                restricted_to: audience(one),
                body: text(&one["body"]).map(|all| {
                    let from = if place == start { body_start } else { 0 };
                    excerpt(&all, from, LONE_TEXT_BYTES, |next| {
                        format!(
                            "call get_comments with start={place} and body_start={next} for more"
                        )
                    })
                }),
            })
            .collect();
        let total_comments = page["total"].as_u64().unwrap_or_default();
        let next = start.saturating_add(comments.len() as u64);
        Ok(Self {
            next_start: (start < next && next < total_comments).then_some(next),
            comments,
            total_comments,
        })
    }

    /// Leaves for the next page the comments that do not fit in `bytes`, but keeps `least`.
    pub fn keep(&mut self, start: u64, bytes: usize, least: usize) {
        while self.comments.len() > least && json_size(self) > bytes {
            self.comments.pop();
            self.next_start = Some(start + self.comments.len() as u64);
        }
    }
}

/// Who alone may read a comment: a group or role, or in a service project the agents.
fn audience(comment: &Value) -> Option<String> {
    let visibility = &comment["visibility"];
    let members = visibility.is_object().then(|| {
        let name = text(&visibility["value"]).or_else(|| text(&visibility["identifier"]));
        let words = [text(&visibility["type"]), name];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    });
    let internal =
        (comment["jsdPublic"] == false).then(|| "internal, hidden from customers".to_owned());
    members
        .into_iter()
        .chain(internal)
        .reduce(|a, b| format!("{a}; {b}"))
}

/// A key or id that is safe in a path, from itself or from a link to the issue.
pub fn key(text: &str) -> Result<String> {
    let key = text.trim();
    let key = key
        .split_once("/browse/")
        .and_then(|(_, rest)| rest.split(['?', '#', '/']).next())
        .unwrap_or(key);
    if key.is_empty()
        || !key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    {
        bail!("`{text}` is not an issue key such as ABC-123");
    }
    Ok(key.to_ascii_uppercase())
}

pub fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Any field's value as a person would read it. None if it is empty.
fn text(value: &Value) -> Option<String> {
    let shown = match value {
        Value::Null => return None,
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().filter_map(text).collect::<Vec<_>>().join(", "),
        Value::Object(_) if value["type"] == "doc" => markdown(value),
        Value::Object(_) => {
            let own = ["displayName", "name", "value", "key"]
                .iter()
                .find_map(|key| text(&value[key]))?;
            // A cascading select keeps its second choice in `child`.
            text(&value["child"]).map_or(own.clone(), |child| format!("{own} > {child}"))
        }
        other => other.to_string(),
    };
    (!shown.is_empty()).then_some(shown)
}
