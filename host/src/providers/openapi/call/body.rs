//! Writes a request's body: JSON, a form, multipart or a file's bytes.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mime::Mime;

use super::style::{self, Pairs, in_url, is_given};
use crate::home::disk;
use crate::json::{Kind, Node, quoted};
use crate::providers::openapi::document::shown;
use crate::providers::openapi::operation::{Body, BodyArguments, Encoding, Field, Format, Style};

type Fields<'a> = Vec<(Cow<'a, str>, Node<'a>)>;

/// The media type and the bytes, or none if no body is to be sent.
pub fn write<'a>(
    body: &'a Body,
    arguments: Node<'a>,
    most: usize,
) -> Result<Option<(String, Vec<u8>)>, String> {
    let media_type = body.media_type.clone();
    let fields: Fields<'a> = match &body.arguments {
        BodyArguments::Whole(argument) => match (arguments.get(argument), body.encoding) {
            (None, _) => return Ok(None),
            (Some(whole), Encoding::Json) => return Ok(Some((media_type, whole.text().into()))),
            (Some(whole), Encoding::Raw) => {
                let file = File::read(whole).map_err(|fault| format!("`{argument}` {fault}"))?;
                return Ok(Some((file.media_type.unwrap_or(media_type), file.bytes)));
            }
            (Some(whole), _) => whole.members().collect(),
        },
        BodyArguments::Fields { names, is_required } => {
            let named = |(argument, value): (Cow<'a, str>, Node<'a>)| {
                Some((Cow::from(names.get(&*argument)?.as_str()), value))
            };
            let fields: Fields<'a> = arguments.members().filter_map(named).collect();
            if fields.is_empty() && !is_required {
                return Ok(None);
            }
            fields
        }
    };
    Ok(Some(match body.encoding {
        Encoding::Json | Encoding::Raw => {
            let members = fields
                .iter()
                .map(|(name, value)| format!("{}:{}", quoted(name), value.text()));
            let members: Vec<String> = members.collect();
            (media_type, format!("{{{}}}", members.join(",")).into())
        }
        Encoding::Form => {
            let mut form = Pairs::new(None, "&", most);
            each(body, &fields, |name, value, field| {
                style::pairs(name, value, form_format(field, value), in_url, &mut form)
            })?;
            (media_type, form.text.into())
        }
        Encoding::Multipart => {
            // No text can hold its own digest.
            let boundary = disk::digest(arguments.text().as_bytes());
            let mut bytes = Vec::new();
            each(body, &fields, |name, value, field| {
                let items = match value.kind() {
                    Kind::Array if !is_json(field) => value.children().collect(),
                    _ => vec![value],
                };
                for item in items {
                    bytes.extend(format!("--{boundary}\r\n").bytes());
                    part(name, item, field, &mut bytes)?;
                    if bytes.len() > most {
                        return Err(format!("makes the body longer than {most} bytes"));
                    }
                }
                Ok(())
            })?;
            bytes.extend(format!("--{boundary}--\r\n").bytes());
            (format!("multipart/form-data; boundary={boundary}"), bytes)
        }
    }))
}

/// A form has no way to say `null`, so such a field is left out.
fn each<'a>(
    body: &Body,
    fields: &Fields<'a>,
    mut write: impl FnMut(&str, Node<'a>, &Field) -> Result<(), String>,
) -> Result<(), String> {
    let plain = Field::default();
    for (name, value) in fields.iter().filter(|(_, value)| is_given(value)) {
        let field = body.fields.get(&**name).unwrap_or(&plain);
        write(name, *value, field).map_err(|fault| format!("{} {fault}", shown(name)))?;
    }
    Ok(())
}

fn is_json(field: &Field) -> bool {
    !field.is_file
        && field
            .media_type
            .as_ref()
            .is_some_and(|it| it.ends_with("json"))
}

/// With no style, an object is written as JSON, and an array's items one by one.
fn form_format(field: &Field, value: Node<'_>) -> Format {
    let style = match is_json(field) || value.kind() == Kind::Object {
        true => Style::Json,
        false => Style::Form,
    };
    let explode = true;
    field.format.unwrap_or(Format { style, explode })
}

fn part(name: &str, value: Node<'_>, field: &Field, out: &mut Vec<u8>) -> Result<(), String> {
    let mut head = format!("Content-Disposition: form-data; name=\"{}\"", escaped(name));
    let declared = field.media_type.clone();
    let (media_type, bytes) = if field.is_file {
        let file = File::read(value)?;
        let filename = escaped(file.name.as_deref().unwrap_or(name));
        head += &format!("; filename=\"{filename}\"");
        let usual = || "application/octet-stream".to_owned();
        (
            Some(file.media_type.or(declared).unwrap_or_else(usual)),
            file.bytes,
        )
    } else if is_json(field) || matches!(value.kind(), Kind::Array | Kind::Object) {
        (
            declared.or_else(|| Some("application/json".into())),
            value.text().into(),
        )
    } else {
        (declared, style::text(value).into_owned().into())
    };
    if let Some(media_type) = media_type {
        head += &format!("\r\nContent-Type: {media_type}");
    }
    out.extend([head.as_bytes(), b"\r\n\r\n", &bytes, b"\r\n"].concat());
    Ok(())
}

/// As browsers write a name between quotes. Some servers take a backslash for an escape.
fn escaped(name: &str) -> String {
    let escape = |c: char| match c.is_ascii_control() || matches!(c, '"' | '\\') {
        true => format!("%{:02X}", c as u32),
        false => c.into(),
    };
    name.chars().map(escape).collect()
}

struct File {
    bytes: Vec<u8>,
    name: Option<String>,
    media_type: Option<String>,
}

impl File {
    fn read(value: Node<'_>) -> Result<Self, String> {
        let member = |key: &str| value.get(key)?.as_str().map(Cow::into_owned);
        let text = value
            .as_str()
            .map(Cow::into_owned)
            .or_else(|| member("text"));
        let bytes = match (text, member("base64")) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => STANDARD
                .decode(encoded)
                .map_err(|error| format!("has a `base64` that is not valid: {error}"))?,
            _ => return Err("needs either `text` or `base64`".into()),
        };
        let media_type = member("content_type");
        let is_valid = |it: &String| !it.contains(char::is_control) && it.parse::<Mime>().is_ok();
        if !media_type.iter().all(is_valid) {
            return Err("has a `content_type` that is not a media type".into());
        }
        Ok(Self {
            name: member("filename"),
            bytes,
            media_type,
        })
    }
}
