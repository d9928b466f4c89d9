//! The headers that repeat parts of a message, so that a gateway can route without reading it.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::json::{Decimal, Json, Kind, Node};
use crate::policy::text::clipped;
use crate::providers::client::Outgoing;

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

const MARK: &str = "x-mcp-header";
/// Each is a header of every call, and servers take about a hundred.
const MOST_MARKS: usize = 64;

pub fn add_routing(message: &Outgoing, headers: &mut HeaderMap) {
    if let Some(method) = message.method {
        headers.insert(METHOD, HeaderValue::from_static(method));
    }
    if let Some(name) = message.name.as_deref().and_then(encoded) {
        headers.insert(NAME, name);
    }
    if let Some((schema, arguments)) = &message.mirrored {
        add_arguments(schema.root(), arguments.root(), headers);
    }
}

fn add_arguments(schema: Node<'_>, value: Node<'_>, headers: &mut HeaderMap) {
    let text = || match value.kind() {
        Kind::String => encoded(&value.as_str()?),
        Kind::Boolean => encoded(value.text()),
        Kind::Number => match Decimal::new(value.text()).to_integer() {
            Some(integer) => Some(integer.into()),
            None => encoded(value.text()),
        },
        _ => None,
    };
    if let Some(name) = schema.get(MARK).and_then(header_name)
        && let Some(text) = text()
    {
        headers.insert(name, text);
    }
    for (key, property) in schema.get("properties").into_iter().flat_map(Node::members) {
        if let Some(member) = value.get(&key) {
            add_arguments(property, member, headers);
        }
    }
}

fn header_name(mark: Node<'_>) -> Option<HeaderName> {
    let suffix = mark.as_str().filter(|suffix| !suffix.is_empty())?;
    format!("mcp-param-{suffix}").parse().ok()
}

/// What a header cannot hold as it is goes in Base64.
fn encoded(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    match is_plain {
        true => text.parse().ok(),
        false => format!("=?base64?{}?=", STANDARD.encode(text)).parse().ok(),
    }
}

/// The protocol has a client leave out a tool whose input schema misuses `x-mcp-header`.
pub fn check_marks(schema: &str) -> Result<(), String> {
    match schema.contains(MARK).then(|| Json::parse(schema)) {
        Some(Ok(schema)) => check_schema(schema.root(), SchemaPosition::Root, &mut HashSet::new()),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum SchemaPosition {
    Root,
    /// Reached from the root through `properties` alone.
    Property,
    Elsewhere,
}

fn check_schema(
    schema: Node<'_>,
    place: SchemaPosition,
    names: &mut HashSet<HeaderName>,
) -> Result<(), String> {
    if schema.kind() == Kind::Array {
        return (schema.children())
            .try_for_each(|it| check_schema(it, SchemaPosition::Elsewhere, names));
    }
    for (keyword, value) in schema.members() {
        let mut check_each = |place| {
            value
                .members()
                .try_for_each(|(_, it)| check_schema(it, place, names))
        };
        match &*keyword {
            MARK => {
                let fault = match header_name(value) {
                    None => "is not the name of a header",
                    Some(_) if place != SchemaPosition::Property => "is not on a plain property",
                    Some(_) if !is_primitive(schema) => "is not on a string, integer or boolean",
                    Some(_) if names.len() == MOST_MARKS => "is one too many",
                    Some(name) => match names.insert(name) {
                        true => continue,
                        false => "is used twice",
                    },
                };
                return Err(format!("its {MARK} {} {fault}", clipped(value.text(), 100)));
            }
            "properties" if place != SchemaPosition::Elsewhere => {
                check_each(SchemaPosition::Property)?
            }
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                check_each(SchemaPosition::Elsewhere)?;
            }
            // These hold values, not schemas.
            "const" | "default" | "enum" | "examples" => {}
            _ => check_schema(value, SchemaPosition::Elsewhere, names)?,
        }
    }
    Ok(())
}

/// It may also be null.
fn is_primitive(schema: Node<'_>) -> bool {
    let mut types = match schema.get("type") {
        Some(list) if list.kind() == Kind::Array => list.children().collect(),
        one => Vec::from_iter(one),
    };
    types.retain(|it| it.as_str().as_deref() != Some("null"));
    let is_allowed = |it: &Node<'_>| {
        matches!(
            it.as_str().as_deref(),
            Some("string" | "integer" | "boolean")
        )
    };
    !types.is_empty() && types.iter().all(is_allowed)
}
