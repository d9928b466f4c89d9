//! The JSON Schema of a WIT type.

use serde_json::{Map, Value, json};
use wasmtime::component::Type;

use super::docs::{Docs, TypeDocs};

pub struct Schemas<'a> {
    pub docs: &'a Docs,
    pub interface: Option<&'a str>,
}

/// The cases of a type that is written as `{"tag": …, "val": …}`.
///
/// An option of an option is one, since `null` could not tell its two kinds of nothing apart.
pub fn tagged_cases(ty: &Type) -> Option<Vec<(String, Option<Type>)>> {
    Some(match ty {
        Type::Variant(variant) => variant
            .cases()
            .map(|case| (case.name.into(), case.ty))
            .collect(),
        Type::Result(result) => vec![("ok".into(), result.ok()), ("err".into(), result.err())],
        Type::Option(option) if matches!(option.ty(), Type::Option(_)) => {
            vec![("none".into(), None), ("some".into(), Some(option.ty()))]
        }
        _ => return None,
    })
}

impl Schemas<'_> {
    /// The error is the reason why a function that uses the type is left out.
    pub fn of(&self, ty: &Type) -> Result<Value, String> {
        let is_named = matches!(
            ty,
            Type::Record(_) | Type::Variant(_) | Type::Enum(_) | Type::Flags(_)
        );
        let docs = is_named
            .then(|| self.docs.of_type(self.interface, ty))
            .flatten();
        let schema = match (ty, tagged_cases(ty)) {
            (_, Some(cases)) => self.tagged(cases, docs)?,
            (Type::Bool, _) => json!({ "type": "boolean" }),
            (Type::S8, _) => integer(i8::MIN, i8::MAX),
            (Type::U8, _) => integer(u8::MIN, u8::MAX),
            (Type::S16, _) => integer(i16::MIN, i16::MAX),
            (Type::U16, _) => integer(u16::MIN, u16::MAX),
            (Type::S32, _) => integer(i32::MIN, i32::MAX),
            (Type::U32, _) => integer(u32::MIN, u32::MAX),
            (Type::S64, _) => integer(i64::MIN, i64::MAX),
            (Type::U64, _) => integer(u64::MIN, u64::MAX),
            (Type::Float32 | Type::Float64, _) => json!({ "type": "number" }),
            (Type::Char, _) => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
            (Type::String, _) => json!({ "type": "string" }),
            (Type::List(list), _) if list.ty() == Type::U8 => {
                json!({ "type": "string", "description": "Bytes, in base64." })
            }
            (Type::List(list), _) => json!({ "type": "array", "items": self.of(&list.ty())? }),
            (Type::Tuple(tuple), _) => {
                let items = tuple
                    .types()
                    .map(|ty| self.of(&ty))
                    .collect::<Result<Vec<_>, _>>()?;
                let length = items.len();
                json!({ "type": "array", "prefixItems": items, "minItems": length, "maxItems": length })
            }
            (Type::Record(record), _) => {
                self.object(record.fields().map(|field| (field.name, field.ty)), docs)?
            }
            (Type::Enum(cases), _) => one_of_names(cases.names()),
            (Type::Flags(flags), _) => {
                json!({ "type": "array", "items": one_of_names(flags.names()) })
            }
            (Type::Option(option), _) => nullable(self.of(&option.ty())?),
            (Type::Own(_) | Type::Borrow(_), _) => return Err(cannot_carry("resource")),
            (Type::Future(_), _) => return Err(cannot_carry("future")),
            (Type::Stream(_), _) => return Err(cannot_carry("stream")),
            _ => return Err(cannot_carry("type")),
        };
        Ok(described(schema, docs.and_then(TypeDocs::summary)))
    }

    /// A record, or a function's parameters.
    pub fn object<'a>(
        &self,
        fields: impl Iterator<Item = (&'a str, Type)>,
        docs: Option<TypeDocs>,
    ) -> Result<Value, String> {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, ty) in fields {
            let comment = docs.and_then(|docs| docs.of_item(name));
            properties.insert(name.into(), described(self.of(&ty)?, comment));
            if !matches!(ty, Type::Option(_)) {
                required.push(name);
            }
        }
        Ok(json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        }))
    }

    fn tagged(
        &self,
        cases: Vec<(String, Option<Type>)>,
        docs: Option<TypeDocs>,
    ) -> Result<Value, String> {
        let mut branches = Vec::new();
        for (name, ty) in cases {
            let mut branch = self.object(ty.map(|ty| ("val", ty)).into_iter(), None)?;
            branch["properties"]["tag"] = one_of_names([name.as_str()].into_iter());
            if let Value::Array(required) = &mut branch["required"] {
                required.insert(0, "tag".into());
            }
            branches.push(described(branch, docs.and_then(|docs| docs.of_item(&name))));
        }
        Ok(json!({ "type": "object", "anyOf": branches }))
    }
}

fn integer(least: impl Into<Value>, most: impl Into<Value>) -> Value {
    json!({ "type": "integer", "minimum": least.into(), "maximum": most.into() })
}

fn one_of_names<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    json!({ "type": "string", "enum": names.collect::<Vec<_>>() })
}

fn nullable(mut schema: Value) -> Value {
    schema["type"] = json!([schema["type"], "null"]);
    if let Some(Value::Array(names)) = schema.get_mut("enum") {
        names.push(Value::Null);
    }
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.push(json!({ "type": "null" }));
    }
    schema
}

/// Puts a comment before what the schema already says.
fn described(mut schema: Value, comment: Option<String>) -> Value {
    if let Some(comment) = comment {
        schema["description"] = match schema["description"].as_str() {
            Some(more) => format!("{comment} {more}").into(),
            None => comment.into(),
        };
    }
    schema
}

fn cannot_carry(what: &str) -> String {
    format!("its signature has a {what} that JSON cannot carry")
}
