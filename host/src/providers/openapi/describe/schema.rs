//! Makes a small, self-contained JSON Schema of an OpenAPI one.
//!
//! The result allows whatever the original does, and may allow more: the API has the last word.
//! So what is too deep, recursive or costly to check can be left out.

use serde_json::{Value, json};

use crate::model::Object;
use crate::providers::openapi::document::{Document, brief, items, members, shown};

/// Through references and combinators too. The catalog takes 32.
const MOST_NESTING: usize = 24;
/// About what a schema takes with no more than a type.
const BYTES_PER_SCHEMA: usize = 24;
const LONGEST_VALUE: usize = 256;
/// Lists are searched for repeats only up to this length.
const LONGEST_LIST: usize = 200;

const TYPES: [&str; 7] = [
    "string", "integer", "number", "boolean", "array", "object", "null",
];
const COUNTS: [&str; 4] = ["minLength", "maxLength", "minItems", "maxItems"];

/// How much of a schema is kept.
#[derive(Clone, Copy)]
pub struct Detail {
    /// Levels of properties below an argument.
    depth: usize,
    /// Bytes of an argument's description, and of those below it.
    descriptions: (usize, usize),
    /// The longest `enum`.
    values: usize,
}

/// Tried in turn until the schema fits.
pub const DETAILS: [Detail; 6] = [
    Detail::new(6, (400, 200), 500),
    Detail::new(6, (200, 0), 50),
    Detail::new(2, (200, 0), 50),
    Detail::new(1, (120, 0), 20),
    Detail::new(0, (120, 0), 20),
    Detail::new(0, (0, 0), 0),
];

impl Detail {
    const fn new(depth: usize, descriptions: (usize, usize), values: usize) -> Self {
        Self {
            depth,
            descriptions,
            values,
        }
    }
}

pub enum Fault {
    TooLarge,
    /// The reason to leave the operation out.
    Invalid(String),
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}

/// Converts the schemas of one tool. Its budget bounds both the result and the work.
pub struct Converter<'a> {
    document: &'a Document,
    detail: Detail,
    budget: usize,
    /// The schemas that enclose the one in hand.
    enclosing: Vec<&'a Value>,
}

impl<'a> Converter<'a> {
    pub fn new(document: &'a Document, detail: Detail, budget: usize) -> Self {
        Self {
            document,
            detail,
            budget,
            enclosing: Vec::new(),
        }
    }

    /// A parameter's schema, with the parameter's description.
    pub fn parameter(&mut self, schema: &'a Value, about: &Value) -> Result<Object, Fault> {
        let mut converted = self.convert(schema, 1)?;
        self.describe(&mut converted, about, 1)?;
        Ok(converted)
    }

    /// A body's properties are on the level of parameters.
    pub fn body(&mut self, schema: &'a Value) -> Result<Object, Fault> {
        self.convert(schema, 0)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.budget = self.budget.checked_sub(bytes).ok_or(Fault::TooLarge)?;
        Ok(())
    }

    fn convert(&mut self, schema: &'a Value, level: usize) -> Result<Object, Fault> {
        self.spend(BYTES_PER_SCHEMA)?;
        let mut out = Object::new();
        let is_cycle = self.enclosing.iter().any(|it| std::ptr::eq(*it, schema));
        if is_cycle || self.enclosing.len() == MOST_NESTING {
            self.own_keywords(schema, &mut out)?;
        } else {
            self.enclosing.push(schema);
            self.combine(schema, level, &mut out)?;
            let mut own = Object::new();
            self.own_keywords(schema, &mut own)?;
            self.subschemas(schema, level, &mut own)?;
            merge(&mut out, own);
            self.describe(&mut out, &schema["description"], level)?;
            self.enclosing.pop();
        }
        if schema["nullable"] == true {
            allow_null(&mut out);
        }
        Ok(out)
    }

    /// `$ref` and `allOf` are merged in, since clients and models do best with plain properties.
    fn combine(&mut self, schema: &'a Value, level: usize, out: &mut Object) -> Result<(), Fault> {
        if let Some(reference) = schema["$ref"].as_str() {
            let document = self.document;
            let target = document.target(reference)?;
            *out = self.convert(target, level)?;
            if self.enclosing.iter().any(|it| std::ptr::eq(*it, target)) {
                let name = shown(reference.rsplit('/').next().unwrap_or_default());
                let about = format!("Has the same form as the enclosing {name}.");
                self.spend(about.len())?;
                out.insert("description".into(), about.into());
            }
        }
        for part in items(&schema["allOf"]) {
            merge(out, self.convert(part, level)?);
        }
        // Once they are cut down, two branches of a `oneOf` may both match.
        let branches = items(schema.get("oneOf").unwrap_or(&schema["anyOf"]));
        let mut any = Vec::new();
        for branch in branches {
            let branch = Value::from(self.convert(branch, level)?);
            if any.len() > LONGEST_LIST || !any.contains(&branch) {
                any.push(branch);
            }
        }
        match any.as_mut_slice() {
            [] => {}
            [Value::Object(only)] => merge(out, std::mem::take(only)),
            _ => drop(out.insert("anyOf".into(), any.into())),
        }
        Ok(())
    }

    /// The keywords that hold no schema. One whose value is of the wrong kind is dropped.
    fn own_keywords(&mut self, schema: &Value, out: &mut Object) -> Result<(), Fault> {
        let mut kept: Vec<(&str, Value)> = Vec::new();
        let listed = items(&schema["type"]).iter().take(TYPES.len());
        let written: Vec<&Value> = listed.chain([&schema["type"]]).collect();
        // An unquoted `null` in YAML's list of types.
        let has_null = items(&schema["type"])
            .iter()
            .take(TYPES.len())
            .any(Value::is_null);
        let is_written =
            |name: &&str| written.iter().any(|it| **it == *name) || (*name == "null" && has_null);
        match TYPES.into_iter().filter(is_written).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => kept.push(("type", only.into())),
            ref several => kept.push(("type", several.into())),
        }

        let is_binary = schema["contentMediaType"].is_string()
            && schema["contentMediaType"] != "application/json"
            && schema["contentEncoding"].is_null();
        if is_binary {
            kept.push(("format", "binary".into()));
        } else if schema["format"].is_string() && is_small(&schema["format"]) {
            kept.push(("format", schema["format"].clone()));
        }

        let values = match schema.get("const") {
            Some(only) => std::slice::from_ref(only),
            None => items(&schema["enum"]),
        };
        let is_text = schema["type"] == "string";
        // In YAML, `enum: [1, 2]` under `type: string` is a common slip, which nothing could match.
        let fits = |value: &Value| is_small(value) && !(is_text && is_unquoted(value));
        if (1..=self.detail.values).contains(&values.len()) && values.iter().all(fits) {
            kept.push(("enum", values.into()));
        }
        let default = Some(&schema["default"]).filter(|it| !it.is_null() && fits(it));
        kept.extend(default.map(|value| ("default", value.clone())));

        for key in COUNTS.into_iter().filter(|key| schema[*key].is_u64()) {
            kept.push((key, schema[key].clone()));
        }
        for (bound, exclusive) in [
            ("minimum", "exclusiveMinimum"),
            ("maximum", "exclusiveMaximum"),
        ] {
            // OpenAPI 3.0 has a flag where 3.1 has a number.
            let (key, value) = match &schema[exclusive] {
                number @ Value::Number(_) => (exclusive, number),
                Value::Bool(true) => (exclusive, &schema[bound]),
                _ => (bound, &schema[bound]),
            };
            if is_exact(value) {
                kept.push((key, value.clone()));
            }
        }
        if schema["readOnly"] == true {
            kept.push(("readOnly", true.into()));
        }
        for (key, value) in kept {
            if key != "type" {
                self.spend(key.len() + value.to_string().len() + 4)?;
            }
            out.insert(key.into(), value);
        }
        Ok(())
    }

    fn subschemas(
        &mut self,
        schema: &'a Value,
        level: usize,
        out: &mut Object,
    ) -> Result<(), Fault> {
        if schema["items"].is_object() && schema["prefixItems"].is_null() {
            let each = self.convert(&schema["items"], level)?;
            out.insert("items".into(), each.into());
        }
        if level > self.detail.depth {
            return Ok(());
        }
        let mut first = Vec::new();
        for item in items(&schema["prefixItems"]) {
            first.push(Value::from(self.convert(item, level + 1)?));
        }
        if !first.is_empty() {
            out.insert("prefixItems".into(), first.into());
        }

        let mut properties = Object::new();
        for (name, property) in members(&schema["properties"]) {
            self.spend(name.len())?;
            properties.insert(name.clone(), self.convert(property, level + 1)?.into());
        }
        if !properties.is_empty() {
            out.insert("properties".into(), properties.into());
        }
        let mut required = Vec::new();
        for name in items(&schema["required"]).iter().take(LONGEST_LIST) {
            self.spend(name.as_str().map_or(0, str::len) + 3)?;
            if name.is_string() && !required.contains(name) {
                required.push(name.clone());
            }
        }
        if !required.is_empty() {
            out.insert("required".into(), required.into());
        }
        let others = match &schema["additionalProperties"] {
            _ if schema["patternProperties"].is_object() => true.into(),
            others @ Value::Object(_) => self.convert(others, level + 1)?.into(),
            flag @ Value::Bool(_) => flag.clone(),
            _ => return Ok(()),
        };
        out.insert("additionalProperties".into(), others);
        Ok(())
    }

    /// A pattern is told and not checked, since APIs write them for many different engines.
    fn describe(&mut self, out: &mut Object, about: &Value, level: usize) -> Result<(), Fault> {
        let (own, below) = self.detail.descriptions;
        let most = if level == 1 { own } else { below };
        let pattern = self.enclosing.last().map(|schema| &schema["pattern"]);
        let pattern = pattern.and_then(Value::as_str).filter(|it| it.len() < most);
        let pattern = pattern.map(|pattern| format!("Pattern: {pattern}"));
        let lines: Vec<String> = brief(about, most).into_iter().chain(pattern).collect();
        if !lines.is_empty() {
            let text = lines.join("\n");
            self.spend(text.len() + 16)?;
            out.insert("description".into(), text.into());
        }
        Ok(())
    }
}

fn is_small(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() <= LONGEST_VALUE,
        Value::Number(_) => is_exact(value),
        Value::Array(_) | Value::Object(_) => false,
        Value::Null | Value::Bool(_) => true,
    }
}

fn is_unquoted(value: &Value) -> bool {
    value.is_number() || value.is_boolean()
}

/// A larger float may be an integer that was rounded when the document was read.
fn is_exact(value: &Value) -> bool {
    value.is_i64() || value.is_u64() || value.as_f64().is_some_and(|it| it.abs() < 9e15)
}

/// Each keyword comes from one of the two, so what matches both matches the result.
fn merge(into: &mut Object, more: Object) {
    for (keyword, value) in more {
        match (keyword.as_str(), into.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(known)), Value::Object(more)) => {
                for (name, property) in more {
                    match (known.get_mut(&name), property) {
                        (Some(Value::Object(known)), Value::Object(more)) => merge(known, more),
                        (_, property) => drop(known.insert(name, property)),
                    }
                }
            }
            ("required", Some(Value::Array(known)), Value::Array(mut more)) => {
                more.retain(|name| !known.contains(name));
                known.append(&mut more);
                known.truncate(LONGEST_LIST);
            }
            ("items", Some(Value::Object(known)), Value::Object(more)) => merge(known, more),
            (_, _, value) => drop(into.insert(keyword, value)),
        }
    }
}

fn allow_null(schema: &mut Object) {
    if let Some(only @ Value::String(_)) = schema.get_mut("type") {
        *only = json!([only.take()]);
    }
    for (keyword, null) in [
        ("type", json!("null")),
        ("enum", Value::Null),
        ("anyOf", json!({ "type": "null" })),
    ] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword)
            && !choices.contains(&null)
        {
            choices.push(null);
        }
    }
}

/// Removes the properties that only replies have. `allOf` may mark and require one in two parts,
/// so this comes after the merging.
pub fn drop_read_only(schema: &mut Object) {
    let mut dropped = Vec::new();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, property| {
            let is_read_only = property["readOnly"] == true;
            dropped.extend(is_read_only.then(|| Value::from(name.as_str())));
            !is_read_only
        });
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !dropped.contains(name));
    }
    for (keyword, value) in schema {
        let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties", Value::Object(named)) => named.values_mut().collect(),
            ("anyOf" | "prefixItems", Value::Array(list)) => list.iter_mut().collect(),
            ("items" | "additionalProperties", one) => vec![one],
            _ => continue,
        };
        let inner = inner.into_iter().filter_map(Value::as_object_mut);
        inner.for_each(drop_read_only);
    }
}
