//! WIT results as JSON text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use wasmtime::component::{Type, Val};

use super::schema::tagged_cases;

/// Fails with an I/O error past `most` bytes: escapes can make the text far larger than the value.
pub fn text(value: &Val, ty: &Type, under_result: bool, most: u64) -> serde_json::Result<String> {
    let (mut out, value) = (
        Bounded {
            text: Vec::new(),
            most,
        },
        Typed(value, ty.clone()),
    );
    if under_result {
        serde_json::Serializer::new(&mut out).collect_map([("result", value)])?;
    } else {
        serde_json::to_writer(&mut out, &value)?;
    }
    String::from_utf8(out.text).map_err(Error::custom)
}

struct Bounded {
    text: Vec<u8>,
    most: u64,
}

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if (self.text.len() + bytes.len()) as u64 > self.most {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.text.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The type tells an empty `list<u8>` from other empty lists.
struct Typed<'a>(&'a Val, Type);

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(value, ty) = self;
        let not_finite = |number| {
            Error::custom(format!(
                "The result holds {number}, which JSON cannot carry."
            ))
        };
        match (value, ty) {
            (Val::Bool(flag), _) => flag.serialize(out),
            (Val::S8(number), _) => number.serialize(out),
            (Val::U8(number), _) => number.serialize(out),
            (Val::S16(number), _) => number.serialize(out),
            (Val::U16(number), _) => number.serialize(out),
            (Val::S32(number), _) => number.serialize(out),
            (Val::U32(number), _) => number.serialize(out),
            (Val::S64(number), _) => number.serialize(out),
            (Val::U64(number), _) => number.serialize(out),
            (Val::Float32(number), _) if number.is_finite() => number.serialize(out),
            (Val::Float64(number), _) if number.is_finite() => number.serialize(out),
            (Val::Float32(number), _) => Err(not_finite(f64::from(*number))),
            (Val::Float64(number), _) => Err(not_finite(*number)),
            (Val::Char(character), _) => character.serialize(out),
            (Val::String(text) | Val::Enum(text), _) => text.serialize(out),
            (Val::Flags(names), _) => names.serialize(out),
            (Val::List(items), Type::List(list)) if list.ty() == Type::U8 => {
                let byte = |item: &Val| {
                    if let Val::U8(byte) = item {
                        Some(*byte)
                    } else {
                        None
                    }
                };
                BASE64_STANDARD
                    .encode(items.iter().filter_map(byte).collect::<Vec<_>>())
                    .serialize(out)
            }
            (Val::List(items), Type::List(list)) => {
                let ty = list.ty();
                out.collect_seq(items.iter().map(|item| Typed(item, ty.clone())))
            }
            (Val::Tuple(items), Type::Tuple(tuple)) => out.collect_seq(
                items
                    .iter()
                    .zip(tuple.types())
                    .map(|(item, ty)| Typed(item, ty)),
            ),
            (Val::Record(fields), Type::Record(record)) => {
                let fields = fields.iter().zip(record.fields());
                out.collect_map(fields.map(|((name, value), field)| (name, Typed(value, field.ty))))
            }
            (Val::Option(inner), Type::Option(option))
                if !matches!(option.ty(), Type::Option(_)) =>
            {
                inner
                    .as_deref()
                    .map(|value| Typed(value, option.ty()))
                    .serialize(out)
            }
            (Val::Option(None), _) => tagged(out, ty, "none", &None),
            (Val::Option(payload), _) => tagged(out, ty, "some", payload),
            (Val::Result(Ok(payload)), _) => tagged(out, ty, "ok", payload),
            (Val::Result(Err(payload)), _) => tagged(out, ty, "err", payload),
            (Val::Variant(tag, payload), _) => tagged(out, ty, tag, payload),
            _ => Err(Error::custom(
                "The result holds a value that JSON cannot carry.",
            )),
        }
    }
}

fn tagged<S: Serializer>(
    out: S,
    ty: &Type,
    tag: &str,
    payload: &Option<Box<Val>>,
) -> Result<S::Ok, S::Error> {
    let mut object = out.serialize_map(None)?;
    object.serialize_entry("tag", tag)?;
    if let Some(payload) = payload
        && let Some((_, Some(ty))) = tagged_cases(ty)
            .into_iter()
            .flatten()
            .find(|(name, _)| name == tag)
    {
        object.serialize_entry("val", &Typed(payload, ty))?;
    }
    object.end()
}
