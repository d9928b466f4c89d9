//! Text that a person typed, as the JSON that a schema wants.

use std::collections::HashSet;

use anyhow::bail;
use serde_json::Value;

use crate::json::{Json, Kind, quoted};
use crate::schema::{Key, Step, Types, types_at};

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err("expected KEY=VALUE"),
    }
}

/// The members of `given`, overridden by `pairs`. A value that fits no type stays text, so that the
/// tool's own check names the field.
pub fn typed(given: &Json, pairs: &[(String, String)], root: &Value) -> anyhow::Result<Json> {
    let texts_of = |key: &str| {
        let own = pairs.iter().filter(|(other, _)| other == key);
        Vec::from_iter(own.map(|(_, text)| text.as_str()))
    };
    let member = |key: &str, json: &str| format!("{}:{json}", quoted(key));
    let kept = (given.root().members()).filter(|(key, _)| texts_of(key).is_empty());
    let mut members: Vec<_> = kept.map(|(key, node)| member(&key, node.text())).collect();
    let (mut seen, object, list) = (HashSet::new(), Json::empty_object(), Json::parse("[]")?);
    for (key, _) in pairs.iter().filter(|(key, _)| seen.insert(key)) {
        let step = |parent, key| Step { parent, key };
        let to_member = step(object.root(), Key::Name(key.into()));
        let types = types_at(root, std::slice::from_ref(&to_member));
        let item = |(index, text): (usize, &&str)| {
            let path = [to_member.clone(), step(list.root(), Key::Index(index))];
            json(text, types_at(root, &path))
        };
        let json = match &texts_of(key)[..] {
            [text] if let Some(json) = fitting(text, types) => json,
            texts if types != Types::ALL && types.overlaps(Types::of(Kind::Array)) => {
                let items: Vec<_> = texts.iter().enumerate().map(item).collect();
                format!("[{}]", items.join(","))
            }
            [text] => quoted(text),
            _ => bail!("{key} is given more than once, and is not a list"),
        };
        members.push(member(key, &json));
    }
    Ok(Json::parse(&format!("{{{}}}", members.join(",")))?)
}

/// One value, as JSON.
pub fn json(text: &str, types: Types) -> String {
    fitting(text, types).unwrap_or_else(|| quoted(text))
}

/// Text is read as JSON only where that gives an allowed type, so `007` can stay a string.
fn fitting(text: &str, types: Types) -> Option<String> {
    let takes_text = types.overlaps(Types::STRING);
    let is_json = Json::parse(text).is_ok_and(|json| match json.root().kind() {
        Kind::String => false,
        Kind::Null if takes_text => types == Types::ALL,
        kind => types.overlaps(Types::of(kind)),
    });
    let json = is_json.then(|| text.to_owned());
    json.or_else(|| takes_text.then(|| quoted(text)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn typed_by(schema: Value, pairs: &[&str]) -> anyhow::Result<Value> {
        let pairs: Vec<_> = pairs.iter().map(|text| pair(text).unwrap()).collect();
        let root =
            json!({ "properties": { "a": schema }, "$defs": { "n": { "type": "integer" } } });
        Ok(typed(&Json::empty_object(), &pairs, &root)?.to_value()?["a"].take())
    }

    #[test]
    fn a_value_takes_the_type_that_the_schema_wants() {
        let cases = [
            (json!({ "type": "string" }), "a=12", json!("12")),
            (json!({ "type": "string" }), "a=\"x=1\"", json!("\"x=1\"")),
            (
                json!({ "type": ["string", "null"] }),
                "a=null",
                json!("null"),
            ),
            (json!({ "type": ["number", "null"] }), "a=-1.5", json!(-1.5)),
            (json!({ "type": "boolean" }), "a=true", json!(true)),
            (json!({ "type": "integer" }), "a=many", json!("many")),
            (json!({ "enum": ["1", "2"] }), "a=1", json!("1")),
            (
                json!({ "anyOf": [{ "$ref": "#/$defs/n" }] }),
                "a=3",
                json!(3),
            ),
            (json!({ "$ref": "#/properties/a" }), "a={}", json!({})),
            (json!({}), "a=word", json!("word")),
        ];
        for (schema, text, expected) in cases {
            assert_eq!(typed_by(schema, &[text]).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_list_is_json_or_one_item_for_each_pair() {
        let list = |kind| json!({ "type": "array", "items": { "type": kind } });
        assert_eq!(
            typed_by(list("integer"), &["a=[1,2]"]).unwrap(),
            json!([1, 2])
        );
        assert_eq!(
            typed_by(list("integer"), &["a=1", "a=2"]).unwrap(),
            json!([1, 2])
        );
        assert_eq!(typed_by(list("string"), &["a=1"]).unwrap(), json!(["1"]));
        assert!(typed_by(json!({ "type": "string" }), &["a=1", "a=2"]).is_err());
    }
}
