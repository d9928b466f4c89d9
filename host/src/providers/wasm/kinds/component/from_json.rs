//! JSON arguments as WIT values.

use std::fmt;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::{Map, Value};
use wasmtime::component::{Type, Val};

use super::schema::tagged_cases;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Past this, a number written with a point or an exponent may not be the integer that was meant.
const EXACT_IN_A_FLOAT: f64 = (1u64 << 53) as f64;

/// What the schema lets through and the type cannot hold.
pub struct Fault {
    path: String,
    reason: &'static str,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.path.trim_start_matches('.'), self.reason)
    }
}

impl Fault {
    fn new(reason: &'static str) -> Self {
        Self {
            path: String::new(),
            reason,
        }
    }

    fn under(self, step: impl fmt::Display) -> Self {
        Self {
            path: format!("{step}{}", self.path),
            ..self
        }
    }
}

/// A record's fields or a function's parameters. One that is left out counts as `null`.
pub fn fields<'a>(
    types: impl Iterator<Item = (&'a str, Type)>,
    object: &mut Map<String, Value>,
) -> Result<Vec<(String, Val)>, Fault> {
    let field = |(name, ty): (&str, Type)| {
        let json = object.get_mut(name).map(Value::take).unwrap_or_default();
        let value = value(json, &ty).map_err(|fault| fault.under(format_args!(".{name}")))?;
        Ok((name.to_owned(), value))
    };
    types.map(field).collect()
}

fn value(json: Value, ty: &Type) -> Result<Val, Fault> {
    let mismatch = || Fault::new("does not have the type that the tool takes");
    Ok(match (ty, json) {
        (Type::Option(_), Value::Null) => Val::Option(None),
        (Type::Option(option), json) if !matches!(option.ty(), Type::Option(_)) => {
            Val::Option(Some(Box::new(value(json, &option.ty())?)))
        }
        (Type::Bool, Value::Bool(flag)) => Val::Bool(flag),
        (Type::S8, json) => Val::S8(integer(&json)?),
        (Type::U8, json) => Val::U8(integer(&json)?),
        (Type::S16, json) => Val::S16(integer(&json)?),
        (Type::U16, json) => Val::U16(integer(&json)?),
        (Type::S32, json) => Val::S32(integer(&json)?),
        (Type::U32, json) => Val::U32(integer(&json)?),
        (Type::S64, json) => Val::S64(integer(&json)?),
        (Type::U64, json) => Val::U64(integer(&json)?),
        (Type::Float64, json) => Val::Float64(json.as_f64().ok_or_else(mismatch)?),
        (Type::Float32, json) => {
            let narrow = Some(json.as_f64().ok_or_else(mismatch)? as f32).filter(|n| n.is_finite());
            Val::Float32(narrow.ok_or(Fault::new("is out of range for a 32-bit float"))?)
        }
        (Type::Char, Value::String(text)) => Val::Char(text.parse().map_err(|_| mismatch())?),
        (Type::String, Value::String(text)) => Val::String(text),
        (Type::List(list), Value::String(text)) if list.ty() == Type::U8 => {
            let bytes = BASE64
                .decode(text)
                .map_err(|_| Fault::new("is not base64"))?;
            Val::List(bytes.into_iter().map(Val::U8).collect())
        }
        (Type::List(list), Value::Array(items)) => {
            Val::List(each(items, std::iter::repeat(list.ty()))?)
        }
        (Type::Tuple(tuple), Value::Array(items)) => Val::Tuple(each(items, tuple.types())?),
        (Type::Record(record), Value::Object(mut object)) => Val::Record(fields(
            record.fields().map(|field| (field.name, field.ty)),
            &mut object,
        )?),
        (Type::Enum(_), Value::String(name)) => Val::Enum(name),
        (Type::Flags(flags), Value::Array(names)) => {
            let set = flags
                .names()
                .filter(|flag| names.iter().any(|name| name == flag));
            Val::Flags(set.map(str::to_owned).collect())
        }
        (_, Value::Object(mut object)) => {
            let mut cases = tagged_cases(ty).into_iter().flatten();
            let is_named =
                |(name, _): &(String, _)| object.get("tag").is_some_and(|tag| tag == name);
            let (tag, payload) = cases.find(is_named).ok_or_else(mismatch)?;
            let payload = fields(payload.map(|ty| ("val", ty)).into_iter(), &mut object)?;
            let payload = payload.into_iter().next().map(|(_, value)| Box::new(value));
            match ty {
                Type::Option(_) => Val::Option(payload),
                Type::Result(_) if tag == "ok" => Val::Result(Ok(payload)),
                Type::Result(_) => Val::Result(Err(payload)),
                _ => Val::Variant(tag, payload),
            }
        }
        _ => return Err(mismatch()),
    })
}

fn each(items: Vec<Value>, types: impl Iterator<Item = Type>) -> Result<Vec<Val>, Fault> {
    let item = |(position, (json, ty))| {
        value(json, &ty).map_err(|fault| fault.under(format_args!("[{position}]")))
    };
    items.into_iter().zip(types).enumerate().map(item).collect()
}

fn integer<T: TryFrom<i128>>(json: &Value) -> Result<T, Fault> {
    let written_plainly = json.as_number().and_then(|number| number.as_i128());
    let exact = written_plainly.or_else(|| {
        let float = json
            .as_f64()
            .filter(|n| n.fract() == 0.0 && n.abs() < EXACT_IN_A_FLOAT)?;
        Some(float as i128)
    });
    let fitting = exact.and_then(|number| number.try_into().ok());
    fitting.ok_or(Fault::new(
        "is out of range, or is not written as an exact integer",
    ))
}
