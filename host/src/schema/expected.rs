//! What a schema expects at one place in a value.
//!
//! Keywords that are not read here only narrow a schema, so it never allows more than is said.

use std::borrow::Cow;

use serde_json::Value;

use super::metered;
use crate::json::{Kind, Node};

/// A schema can refer to itself without going deeper into the value.
const MAX_REFERENCES_IN_A_ROW: usize = 8;

/// One step from an array or an object to a value in it.
#[derive(Clone)]
pub struct Step<'a> {
    pub parent: Node<'a>,
    pub key: Key<'a>,
}

#[derive(Clone)]
pub enum Key<'a> {
    Name(Cow<'a, str>),
    Index(usize),
}

/// A set of JSON types, in which integers and the empty string count as types of their own.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const INTEGER: Self = Self(1 << 1);
    pub const FRACTION: Self = Self(1 << 2);
    pub const EMPTY_STRING: Self = Self(1 << 3);
    pub const STRING: Self = Self(1 << 4 | Self::EMPTY_STRING.0);
    const NUMBER: Self = Self(Self::INTEGER.0 | Self::FRACTION.0);
    const BOOLEAN: Self = Self(1 << 5);
    const ARRAY: Self = Self(1 << 6);
    const OBJECT: Self = Self(1 << 7);
    pub const ALL: Self = Self(u8::MAX);

    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Null => Self::NULL,
            Kind::Boolean => Self::BOOLEAN,
            Kind::Number => Self::NUMBER,
            Kind::String => Self::STRING,
            Kind::Array => Self::ARRAY,
            Kind::Object => Self::OBJECT,
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn named(name: &Value) -> Self {
        match name.as_str() {
            Some("null") => Self::NULL,
            Some("boolean") => Self::BOOLEAN,
            Some("integer") => Self::INTEGER,
            Some("number") => Self::NUMBER,
            Some("string") => Self::STRING,
            Some("array") => Self::ARRAY,
            _ => Self::OBJECT,
        }
    }

    fn of_constant(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if !number.is_f64() => Self::INTEGER,
            Value::Number(_) => Self::NUMBER,
            Value::String(text) if text.is_empty() => Self::EMPTY_STRING,
            Value::String(_) => Self(Self::STRING.0 & !Self::EMPTY_STRING.0),
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    /// What `type`, `enum` and `const` leave.
    fn allowed_by(schema: &Value) -> Self {
        let union = |values: Option<&[Value]>, one: fn(&Value) -> Self| {
            values.map_or(Self::ALL.0, |all| {
                all.iter().fold(0, |types, value| types | one(value).0)
            })
        };
        let names = schema.get("type").map(|names| match names {
            Value::Array(names) => names.as_slice(),
            name => std::slice::from_ref(name),
        });
        Self(union(names, Self::named) & union(constants(schema), Self::of_constant))
    }
}

#[derive(Default)]
pub struct Expected<'s> {
    pub types: Types,
    pub has_default: bool,
    pub is_required: bool,
    /// For a key that the schema does not name, the keys that it does.
    pub known_keys: Vec<&'s str>,
}

impl<'s> Expected<'s> {
    pub fn at(root: &'s Value, path: &[Step<'_>]) -> Self {
        metered::step();
        Self::under(root, root, path, 0)
    }

    fn under(root: &'s Value, schema: &'s Value, path: &[Step<'_>], references: usize) -> Self {
        let mut expected = match path {
            _ if *schema == false => return Self::default(),
            _ if !schema.is_object() || references > MAX_REFERENCES_IN_A_ROW => {
                return Self::of(Types::ALL);
            }
            [] => Self {
                has_default: schema.get("default").is_some(),
                ..Self::of(Types::allowed_by(schema))
            },
            [step, ..] if rules_out(schema, step.parent) => return Self::default(),
            [step, rest @ ..] => {
                let mut inner = Self::under(root, subschema(schema, &step.key), rest, 0);
                if let (Key::Name(name), []) = (&step.key, rest) {
                    inner.is_required = list(&schema["required"]).iter().any(|key| key == &**name);
                    let properties = schema["properties"].as_object();
                    let unknown = properties.filter(|known| !known.contains_key(&**name));
                    let keys = unknown.into_iter().flat_map(|known| known.keys());
                    inner.known_keys = keys.map(String::as_str).collect();
                }
                inner
            }
        };
        let under = |schema| Self::under(root, schema, path, references);
        let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        if let Some(target) = pointer.and_then(|pointer| root.pointer(pointer)) {
            metered::step();
            expected = expected.and(Self::under(root, target, path, references + 1));
        }
        let choices = ["anyOf", "oneOf"]
            .into_iter()
            .filter_map(|keyword| list(&schema[keyword]).iter().map(under).reduce(Self::or));
        let parts = list(&schema["allOf"]).iter().map(under);
        parts.chain(choices).fold(expected, Self::and)
    }

    fn of(types: Types) -> Self {
        Self {
            types,
            ..Self::default()
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            types: Types(self.types.0 & other.types.0),
            ..self.or(other)
        }
    }

    fn or(mut self, other: Self) -> Self {
        self.types.0 |= other.types.0;
        self.has_default |= other.has_default;
        self.is_required |= other.is_required;
        self.known_keys.extend(other.known_keys);
        self
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn constants(schema: &Value) -> Option<&[Value]> {
    let only = schema.get("const").map(std::slice::from_ref);
    only.or(schema.get("enum").map(list))
}

/// Whether `parent` cannot match: it is of another type, or it is tagged as another case of a union.
fn rules_out(schema: &Value, parent: Node<'_>) -> bool {
    let is_other_case = |(name, property): (&String, &Value)| {
        let Some([Value::String(case)]) = constants(property) else {
            return false;
        };
        // A tag is near the start, and an object can have a million members.
        let tag = parent.members().take(64).find(|(key, _)| key == name);
        tag.and_then(|(_, tag)| tag.as_str())
            .is_some_and(|tag| !tag.is_empty() && tag != **case)
    };
    let properties = schema["properties"].as_object();
    !Types::allowed_by(schema).overlaps(Types::of(parent.kind()))
        || properties.is_some_and(|all| all.iter().any(is_other_case))
}

/// Null where anything goes.
fn subschema<'s>(schema: &'s Value, key: &Key<'_>) -> &'s Value {
    match key {
        Key::Name(name) => match schema["properties"].get(&**name) {
            Some(property) => property,
            None if schema.get("patternProperties").is_some() => &Value::Null,
            None => &schema["additionalProperties"],
        },
        Key::Index(index) => {
            let (first, others) = match &schema["items"] {
                tuple @ Value::Array(_) => (tuple, &schema["additionalItems"]),
                items => (&schema["prefixItems"], items),
            };
            first.get(index).unwrap_or(others)
        }
    }
}
