//! The definitions of a server's tools that the operator has seen.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::listing::Listing;
use super::translate;
use crate::home::disk;
use crate::home::records::pins::{Offer, Summary};
use crate::model::Tool;

/// The digest of each tool's definition, by its name.
pub type Digests = HashMap<String, String>;

/// A tool as the server defines it. Its schemas are not yet in the form that clients get, so a new
/// release of toolcrib cannot change a pin.
fn offer(tool: &Tool) -> Offer {
    let parsed = |json: Option<&String>| {
        json.map(|text| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text.as_str())))
    };
    let hints = tool.annotations;
    let mut annotations = json!({
        "readOnlyHint": hints.read_only,
        "destructiveHint": hints.destructive,
        "idempotentHint": hints.idempotent,
        "openWorldHint": hints.open_world,
    });
    if let Some(annotations) = annotations.as_object_mut() {
        annotations.retain(|_, hint| !hint.is_null());
    }
    let parts = [
        ("title", json!(tool.title)),
        ("arguments", json!(parsed(Some(&tool.input_schema)))),
        ("result", json!(parsed(tool.output_schema.as_ref()))),
        ("annotations", annotations),
        ("extras", json!(parsed(tool.extra.as_ref()))),
    ];
    Offer {
        description: tool.description.clone(),
        parts: parts.map(|(name, part)| (name.to_owned(), part)).into(),
    }
}

/// The order of an object's members does not count.
fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    disk::digest(value.to_string().as_bytes())
}

pub fn digest_of(tool: &Tool) -> String {
    digest(json!(offer(tool)))
}

/// The tools that can be read. Of two with one name, the first counts, as it does in the catalog.
fn by_name(items: &[String]) -> BTreeMap<String, Tool> {
    let tools = items
        .iter()
        .rev()
        .filter_map(|item| translate::tool(item).ok());
    tools.map(|tool| (tool.name.clone(), tool)).collect()
}

pub fn digests(items: &[String]) -> Digests {
    let tools = by_name(items).into_iter();
    tools.map(|(name, tool)| (name, digest_of(&tool))).collect()
}

const AT_START: &str = "tool ";
const LATER: &str = "while running, tool ";

/// What a pin of this listing records.
pub fn summary(listing: &Listing) -> Summary {
    let mut offers = BTreeMap::new();
    for (name, tool) in by_name(&listing.tools) {
        offers.insert(format!("{AT_START}{name}"), offer(&tool));
    }
    for (name, tool) in by_name(&listing.later_tools) {
        offers.insert(format!("{LATER}{name}"), offer(&tool));
    }
    Summary {
        sha256: digest(json!([listing.description, offers])),
        version: listing.version.clone(),
        description: listing.description.clone(),
        offers,
        needs: Vec::new(),
    }
}

/// The digests that each tool may have.
pub struct Pins(BTreeMap<String, Vec<String>>);

impl Pins {
    pub fn of(summary: &Summary) -> Self {
        let mut pins = BTreeMap::<_, Vec<_>>::new();
        for (key, offer) in &summary.offers {
            if let Some(name) = key.strip_prefix(AT_START).or(key.strip_prefix(LATER)) {
                pins.entry(name.to_owned())
                    .or_default()
                    .push(digest(json!(offer)));
            }
        }
        Self(pins)
    }

    /// Why a tool with this definition is held back, if it is.
    pub fn objection(&self, name: &str, digest: &str) -> Option<&'static str> {
        match self.0.get(name) {
            Some(pinned) if pinned.iter().any(|pinned| pinned == digest) => None,
            Some(_) => Some("its definition has changed since it was pinned"),
            None => Some("it is new since the server's tools were pinned"),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn covers(&self, other: &Self) -> bool {
        let is_pinned = |name, digest: &String| self.objection(name, digest).is_none();
        (other.0.iter()).all(|(name, digests)| digests.iter().all(|digest| is_pinned(name, digest)))
    }
}
