//! A schema means the same once inlined, and cleaning gives only arguments that fit it.
//!
//! The reference is the `jsonschema` crate on the schema as it was written.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../host/src/json/mod.rs"]
mod json;
#[allow(dead_code, unused_imports)]
#[path = "../../host/src/policy/mod.rs"]
mod policy;
#[allow(dead_code, unused_imports)]
#[path = "../../host/src/schema/mod.rs"]
mod schema;

use std::sync::{Arc, LazyLock};

use json::Json;
use libfuzzer_sys::fuzz_target;
use schema::{Mismatch, Role, Schema, Turns};
use serde_json::{Map, Value, json};
use tokio::runtime::{Builder, Runtime};
use toolcrib_fuzz::{self as make, Result, Unstructured, damage, rarely, some, word};

const NAMES: &str = "a b c";
const TYPES: &str = "string integer number boolean null array object";
/// Each definition's name, and the same in a pointer.
const DEFINITIONS: [(&str, &str); 3] = [("x", "x"), ("y/~", "y~1~0"), ("y %", "y%20%25")];
const KEYWORDS: &str = "type type type properties properties properties $ref $ref $ref required \
    items prefixItems contains additionalProperties unevaluatedProperties unevaluatedItems allOf \
    anyOf oneOf not if then else dependentSchemas propertyNames enum const default minimum \
    multipleOf minLength maxItems minProperties uniqueItems description";

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

fuzz_target!(|data: &[u8]| {
    _ = RUNTIME.block_on(run(&mut Unstructured::new(data)));
});

/// A `$ref` goes to a definition from `first` on, so that every cycle descends into the value.
fn subschema(u: &mut Unstructured<'_>, depth: u8, first: usize) -> Result<Value> {
    if depth == 0 || rarely(u, 16)? {
        return Ok(u.choose(&[json!({}), json!(true), json!(false)])?.clone());
    }
    let mut keywords = Map::new();
    for keyword in some(u, 4, |u| word(u, KEYWORDS))? {
        let same = |u: &mut Unstructured<'_>| subschema(u, depth - 1, first);
        let inner = |u: &mut Unstructured<'_>| subschema(u, depth - 1, 0);
        let plain = |u: &mut Unstructured<'_>| -> Result<Value> {
            let words = r#"null true 0 1 1.5 "" "a" [1] {"a":1}"#;
            Ok(word(u, words)?.parse::<Value>().unwrap())
        };
        let value = match keyword {
            "type" if u.arbitrary()? => json!([word(u, TYPES)?, word(u, TYPES)?]),
            "type" => word(u, TYPES)?.into(),
            "$ref" => match DEFINITIONS.get(first + u.int_in_range(0..=2)?) {
                Some((_, pointer)) => format!("#/$defs/{pointer}").into(),
                None => continue,
            },
            "properties" => Value::from_iter(some(u, 3, |u| Ok((word(u, NAMES)?, inner(u)?)))?),
            "dependentSchemas" => json!({ word(u, NAMES)?: same(u)? }),
            "required" => json!([word(u, NAMES)?]),
            "allOf" | "anyOf" | "oneOf" => [vec![same(u)?], some(u, 2, same)?].concat().into(),
            "prefixItems" => json!([inner(u)?]),
            "not" | "if" | "then" | "else" => same(u)?,
            "enum" => json!([plain(u)?, plain(u)?]),
            "const" | "default" => plain(u)?,
            "uniqueItems" => true.into(),
            "description" => "".into(),
            "minimum" | "multipleOf" | "minLength" | "maxItems" | "minProperties" => {
                u.int_in_range(1..=2_u8)?.into()
            }
            _ => inner(u)?,
        };
        keywords.insert(keyword.into(), value);
    }
    Ok(keywords.into())
}

fn written(u: &mut Unstructured<'_>) -> Result<Value> {
    let mut root = subschema(u, 4, 0)?.as_object().cloned().unwrap_or_default();
    let definitions = DEFINITIONS.iter().enumerate();
    let definitions = definitions.map(|(at, (name, _))| Ok((*name, subschema(u, 3, at + 1)?)));
    root.insert("$defs".into(), definitions.collect::<Result<_>>()?);
    root.insert("type".into(), "object".into());
    if rarely(u, 4)? {
        let dialect = "http://json-schema.org/draft-07/schema#";
        root.insert("$schema".into(), dialect.into());
    }
    Ok(root.into())
}

async fn run(u: &mut Unstructured<'_>) -> Result<()> {
    let written = written(u)?;
    let mut text = written.to_string().into_bytes();
    let is_damaged = rarely(u, 2)? && damage(u, &mut text)?;
    let text = String::from_utf8_lossy(&text);
    let role = *u.choose(&[Role::Input, Role::Output])?;
    let Ok((schema, listed)) = Schema::prepare(&text, role) else {
        return Ok(());
    };
    let listed: Value = listed.parse().unwrap();
    assert_eq!(listed["type"], "object");
    let build = |schema: &Value| {
        let built = jsonschema::options().offline().build(schema);
        built.map_err(|why| why.to_string())
    };
    // Only the reference minds a fault in a definition that nothing uses.
    let exact = (!is_damaged).then(|| build(&written).ok()).flatten();
    let references = exact.map(|exact| {
        let listed = build(&listed).unwrap_or_else(|why| panic!("{why}: {text} as {listed}"));
        (exact, listed)
    });

    let turns = Turns::default();
    for _ in 0..u.int_in_range(1..=6)? {
        let member = |u: &mut Unstructured<'_>| {
            Ok(format!(
                "\"{}\":{}",
                word(u, NAMES)?,
                make::json(u, "a b c ", 3)?
            ))
        };
        let Ok(sent) = Json::parse(&format!("{{{}}}", some(u, 3, member)?.join(","))) else {
            continue;
        };
        let (sent, context) = (Arc::new(sent), |sent: &Json| {
            format!("{} under {text}", sent.text())
        });
        let fits = match schema.check(&sent, &turns).await {
            Err(Mismatch::TooCostly) => continue,
            verdict => verdict.is_ok(),
        };
        let is_plain = sent.root().repeated_key().is_none();
        if let Some((exact, as_listed)) = &references
            && let Some(value) = exact_value(&sent).filter(|_| is_plain)
        {
            assert_eq!(fits, exact.is_valid(&value), "{}", context(&sent));
            // A client refuses a result that the listed schema does not allow.
            let is_refused = role == Role::Output && fits && !as_listed.is_valid(&value);
            assert!(!is_refused, "{}, listed as {listed}", context(&sent));
        }
        match schema.clean(&sent, &turns).await {
            Ok(cleaned) => {
                assert_eq!(cleaned.root().repeated_key(), None);
                assert_eq!(schema.check(&cleaned, &turns).await, Ok(()));
                let is_same = cleaned.root().canonical() == sent.root().canonical();
                assert!(
                    is_same || !fits,
                    "{} from {}",
                    cleaned.text(),
                    context(&sent)
                );
            }
            Err(Mismatch::TooCostly) => {}
            Err(Mismatch::Faults(faults)) => {
                assert!(
                    !faults.is_empty() && !(fits && is_plain),
                    "{}",
                    context(&sent)
                );
            }
        }
    }
    Ok(())
}

/// None if the reference would round a number, which the host does not.
fn exact_value(json: &Json) -> Option<Value> {
    let is_rounded = |node: json::Node<'_>| {
        let is_long = node.text().len() > 5 || node.text().contains("e3");
        (node.kind() == json::Kind::Number && is_long).then_some(())
    };
    let is_exact = json.root().find_map(&is_rounded).is_none();
    json.to_value().ok().filter(|_| is_exact)
}
