//! One tool's arguments: the operation's parameters, and the fields of its body beside them.

use std::collections::{HashMap, HashSet};

use http::{HeaderName, Method};
use mime::Mime;
use serde_json::{Value, json};

use super::schema::{Converter, DETAILS, Fault, drop_read_only};
use super::security::Security;
use super::{LONGEST_NAME, MOST_CHOICES, RawOperation, listable};
use crate::model::Object;
use crate::policy::text::clipped;
use crate::providers::openapi::document::{Document, LONGEST_WORD, items, members, shown, word};
use crate::providers::openapi::operation::{
    Body, BodyArguments, CURSOR, Encoding, Field, Format, Location, Operation, Parameter, Style,
};
use crate::providers::openapi::paths::Template;

const MOST_PARAMETERS: usize = 256;
/// For the arguments' names and types alone.
const LARGEST_SCHEMA: usize = 32 << 10;

/// OpenAPI says to ignore the first three. The rest would change where a request goes, where it
/// ends, or which method it has.
const RESERVED_HEADERS: &str = "accept content-type authorization accept-encoding connection \
    content-length cookie expect host keep-alive proxy-authorization te trailer transfer-encoding \
    upgrade x-http-method x-http-method-override x-method-override";

/// A parameter as the document has it.
struct Declared<'a> {
    name: &'a str,
    place: Location,
    format: Format,
    is_required: bool,
    schema: &'a Value,
    description: &'a Value,
}

/// The media type that a body is sent in.
struct Content<'a> {
    media_type: String,
    encoding: Encoding,
    about: &'a Value,
    is_required: bool,
}

/// The operation and its input schema, or why it cannot be served.
pub(super) fn of<'a>(
    document: &'a Document,
    entry: &RawOperation<'a>,
    security: &Security<'_>,
    budget: usize,
) -> Result<(Operation, Value), String> {
    if entry.method == Method::TRACE {
        return Err("a TRACE request would send its credentials back".into());
    }
    let path = Template::parse(entry.path)?;
    let mut declared = parameters(document, entry, &path)?;
    declared.retain(|it| !security.supplies(it.place, it.name));
    let content = content(document, &entry.operation["requestBody"])?;
    let (schemas, body_schema) = schemas(document, &declared, content.as_ref(), budget)?;

    let mut arguments = Arguments::default();
    arguments.taken.insert(CURSOR.into());
    // The body chooses first, so that it is a parameter that gets a longer name.
    let body = content.zip(body_schema);
    let body = body.map(|(content, schema)| arguments.add_body(content, schema));
    let body = body.transpose()?;
    let of_body = std::mem::take(&mut arguments.properties);
    let mut parameters = Vec::new();
    for (it, schema) in declared.iter().zip(schemas) {
        let place = match it.place {
            Location::Path => "path",
            Location::Query => "query",
            Location::Header => "header",
            Location::Cookie => "cookie",
        };
        parameters.push(Parameter {
            argument: arguments.add(it.name, place, schema.into(), it.is_required),
            name: it.name.into(),
            place: it.place,
            format: it.format,
        });
    }
    arguments.properties.extend(of_body);
    let cursor = json!({ "type": "string", "description": "Only to continue a cut reply." });
    arguments.properties.insert(CURSOR.into(), cursor);

    let mut schema = json!({
        "type": "object",
        "properties": arguments.properties,
        "additionalProperties": false,
    });
    if !arguments.required.is_empty() {
        schema["required"] = arguments.required.into();
    }
    let operation = Operation {
        method: entry.method.clone(),
        path,
        parameters,
        body,
    };
    Ok((operation, schema))
}

/// Those of the path and of the operation, which has the last word.
fn parameters<'a>(
    document: &'a Document,
    entry: &RawOperation<'a>,
    path: &Template,
) -> Result<Vec<Declared<'a>>, String> {
    let lists = [entry.path_item, entry.operation].map(|it| items(&it["parameters"]));
    if lists[0].len() + lists[1].len() > MOST_PARAMETERS {
        return Err(format!("it has more than {MOST_PARAMETERS} parameters"));
    }
    let mut all: Vec<Declared<'a>> = Vec::new();
    for parameter in lists.into_iter().flatten() {
        let new = declared(document.resolve(parameter)?)?;
        let is_header = new.place == Location::Header;
        let is_named =
            |name: &str| name == new.name || (is_header && name.eq_ignore_ascii_case(new.name));
        all.retain(|old| old.place != new.place || !is_named(old.name));
        let is_ignored = match new.place {
            Location::Header => RESERVED_HEADERS.split_whitespace().any(is_named),
            Location::Path => !path.variables.iter().any(|name| name == new.name),
            _ => false,
        };
        if !is_ignored {
            all.push(new);
        }
    }
    for name in &path.variables {
        let is_it = |it: &Declared<'_>| it.place == Location::Path && it.name == name.as_str();
        if !all.iter().any(is_it) {
            let name = shown(name);
            return Err(format!(
                "its path has {name}, which is not among its parameters"
            ));
        }
    }
    Ok(all)
}

fn declared(parameter: &Value) -> Result<Declared<'_>, String> {
    let name = word(&parameter["name"]).filter(|name| !name.is_empty());
    let name = name.ok_or("one of its parameters has no name")?;
    let fault = |what: &str| format!("its parameter {} {what}", shown(name));
    let place = match parameter["in"].as_str() {
        Some("path") => Location::Path,
        Some("query") => Location::Query,
        Some("header") if HeaderName::try_from(name).is_ok() => Location::Header,
        Some("header") => return Err(fault("is not a valid name for a header")),
        Some("cookie") => Location::Cookie,
        _ => return Err(fault("is not in the path, the query, a header or a cookie")),
    };
    let mut format = format(parameter, place).map_err(|what| fault(&what))?;
    let mut schema = &parameter["schema"];
    if let Some((media_type, about)) = members(&parameter["content"]).next() {
        schema = &about["schema"];
        if media(media_type).is_some_and(|(encoding, _)| encoding == Encoding::Json) {
            format.style = Style::Json;
        }
    }
    Ok(Declared {
        is_required: place == Location::Path || parameter["required"] == true,
        description: &parameter["description"],
        name,
        place,
        format,
        schema,
    })
}

fn format(holder: &Value, place: Location) -> Result<Format, String> {
    let style = match (place, holder["style"].as_str()) {
        (Location::Path | Location::Header, None | Some("simple")) => Style::Simple,
        (Location::Path, Some("label")) => Style::Label,
        (Location::Path, Some("matrix")) => Style::Matrix,
        (Location::Query | Location::Cookie, None | Some("form")) => Style::Form,
        (Location::Query, Some("spaceDelimited")) => Style::SpaceDelimited,
        (Location::Query, Some("pipeDelimited")) => Style::PipeDelimited,
        (Location::Query, Some("deepObject")) => Style::DeepObject,
        (_, Some(style)) => return Err(format!("cannot have the style {}", shown(style))),
    };
    let explode = holder["explode"].as_bool().unwrap_or(style == Style::Form);
    Ok(Format { style, explode })
}

/// How a body of this type is written, and the type to send it as.
fn media(text: &str) -> Option<(Encoding, String)> {
    let media: Mime = clipped(text, LONGEST_WORD).parse().ok()?;
    let encoding = match media.essence_str() {
        "*/*" | "application/*" | "application/*+json" | "application/json" => {
            return Some((Encoding::Json, "application/json".into()));
        }
        "application/x-www-form-urlencoded" => Encoding::Form,
        "multipart/form-data" => Encoding::Multipart,
        _ if media.type_() == mime::MULTIPART => return None,
        _ if media.subtype() == mime::JSON || media.suffix() == Some(mime::JSON) => Encoding::Json,
        _ if media.subtype() == mime::STAR => {
            return Some((Encoding::Raw, "application/octet-stream".into()));
        }
        _ => Encoding::Raw,
    };
    Some((encoding, media.to_string()))
}

fn content<'a>(document: &'a Document, body: &'a Value) -> Result<Option<Content<'a>>, String> {
    let body = document.resolve(body)?;
    let Some((first, _)) = members(&body["content"]).next() else {
        return Ok(None);
    };
    let choices = members(&body["content"]).take(MOST_CHOICES);
    let choices = choices.filter_map(|(media_type, about)| {
        let (mut encoding, mut media_type) = media(media_type)?;
        let schema = document.resolve(&about["schema"]);
        if encoding == Encoding::Json && schema.is_ok_and(|it| it["format"] == "binary") {
            (encoding, media_type) = (Encoding::Raw, "application/octet-stream".into());
        }
        Some(Content {
            is_required: body["required"] == true,
            media_type,
            encoding,
            about,
        })
    });
    let best = choices.min_by_key(|content| content.encoding);
    best.map(Some)
        .ok_or_else(|| format!("a body of the type {} is not supported", shown(first)))
}

/// The schemas of the parameters and of the body, in as much detail as fits.
fn schemas<'a>(
    document: &'a Document,
    declared: &[Declared<'a>],
    content: Option<&Content<'a>>,
    budget: usize,
) -> Result<(Vec<Object>, Option<Object>), String> {
    let convert = |mut converter: Converter<'a>| {
        let mut schemas = Vec::new();
        for parameter in declared {
            schemas.push(converter.parameter(parameter.schema, parameter.description)?);
        }
        let body = match content {
            Some(content) if content.encoding == Encoding::Raw => Some(Object::new()),
            Some(content) => Some(converter.body(&content.about["schema"])?),
            None => None,
        };
        Ok::<_, Fault>((schemas, body))
    };
    for (index, detail) in DETAILS.into_iter().enumerate() {
        let is_last = index + 1 == DETAILS.len();
        let budget = if is_last { LARGEST_SCHEMA } else { budget };
        match convert(Converter::new(document, detail, budget)) {
            Ok(converted) => return Ok(converted),
            Err(Fault::Invalid(reason)) => return Err(reason),
            Err(Fault::TooLarge) => {}
        }
    }
    Err("the names and types of its arguments take more than 32 KiB".into())
}

#[derive(Default)]
struct Arguments {
    properties: Object,
    required: Vec<String>,
    taken: HashSet<String>,
}

impl Arguments {
    /// Gives the argument's name: `name` as clients accept it, after `place` if that is taken.
    fn add(&mut self, name: &str, place: &str, schema: Value, is_required: bool) -> String {
        let plain = listable(name);
        // Room is left for a number.
        let fitted = |name: &str| clipped(name, LONGEST_NAME - 5).to_owned();
        let mut argument = fitted(&plain);
        if argument.is_empty() || self.taken.contains(&argument) {
            argument = fitted(&format!("{place}_{plain}"));
        }
        let (stem, mut number) = (argument.clone(), self.taken.len());
        while self.taken.contains(&argument) {
            argument = format!("{stem}_{number}");
            number += 1;
        }
        self.taken.insert(argument.clone());
        self.properties.insert(argument.clone(), schema);
        self.required.extend(is_required.then(|| argument.clone()));
        argument
    }

    fn add_body(&mut self, content: Content<'_>, mut schema: Object) -> Result<Body, String> {
        drop_read_only(&mut schema);
        let is_form = matches!(content.encoding, Encoding::Form | Encoding::Multipart);
        let mut fields = HashMap::new();
        if is_form {
            schema.insert("type".into(), "object".into());
            form_fields(&content, &mut schema, &mut fields)?;
        }
        let mut schema = Value::from(schema);
        let arguments = if content.encoding == Encoding::Raw {
            let about = format!("The {} body", content.media_type);
            let schema = file_schema(&about);
            BodyArguments::Whole(self.add("body", "body", schema, content.is_required))
        } else if has_fixed_fields(&schema) {
            let mut properties = schema["properties"].take();
            let mut names = HashMap::new();
            for (name, field) in properties.as_object_mut().into_iter().flatten() {
                let is_required = items(&schema["required"]).iter().any(|it| it == name);
                let is_required = is_required && content.is_required;
                let argument = self.add(name, "body", field.take(), is_required);
                names.insert(argument, name.clone());
            }
            BodyArguments::Fields {
                is_required: content.is_required,
                names,
            }
        } else {
            BodyArguments::Whole(self.add("body", "body", schema, content.is_required))
        };
        Ok(Body {
            media_type: content.media_type,
            encoding: content.encoding,
            arguments,
            fields,
        })
    }
}

/// Whether the body is an object whose fields can each be an argument.
fn has_fixed_fields(schema: &Value) -> bool {
    let is_object = match &schema["type"] {
        Value::Array(types) => types.iter().all(|it| it == "object" || it == "null"),
        only => only.is_null() || only == "object",
    };
    let is_closed = match &schema["additionalProperties"] {
        Value::Null => schema["properties"].is_object(),
        others => *others == false,
    };
    let is_listed = |name: &Value| {
        name.as_str()
            .is_some_and(|it| schema["properties"][it].is_object())
    };
    is_object
        && is_closed
        && schema["anyOf"].is_null()
        && items(&schema["required"]).iter().all(is_listed)
}

/// Notes how each field of a form is written, and gives a file the schema of one.
fn form_fields(
    content: &Content<'_>,
    schema: &mut Object,
    fields: &mut HashMap<String, Field>,
) -> Result<(), String> {
    let branches = schema.get_mut("anyOf").and_then(Value::as_array_mut);
    for branch in branches
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        form_fields(content, branch, fields)?;
    }
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, property) in properties.into_iter().flatten() {
        let written = &content.about["encoding"][name.as_str()];
        let has_style = !written["style"].is_null() || !written["explode"].is_null();
        let format = has_style
            .then(|| format(written, Location::Query))
            .transpose();
        let first_type = word(&written["contentType"]).and_then(|it| it.split(',').next());
        let media_type = first_type.and_then(|it| it.trim().parse::<Mime>().ok());
        let field = Field {
            format: format.map_err(|what| format!("its field {} {what}", shown(name)))?,
            media_type: media_type
                .filter(|it| it.subtype() != mime::STAR)
                .map(|it| it.to_string()),
            is_file: content.encoding == Encoding::Multipart && take_files(property),
        };
        fields.insert(name.clone(), field);
    }
    Ok(())
}

/// Says whether the field holds a file, or several.
fn take_files(schema: &mut Value) -> bool {
    if schema["format"] == "binary" {
        let about = schema["description"].as_str().unwrap_or("A file");
        *schema = file_schema(about.trim_end_matches('.'));
        return true;
    }
    let mut has_files = schema.get_mut("items").is_some_and(take_files);
    let branches = schema.get_mut("anyOf").and_then(Value::as_array_mut);
    for branch in branches.into_iter().flatten() {
        has_files |= take_files(branch);
    }
    has_files
}

/// No argument names a file on the host, so the contents come in the call.
fn file_schema(about: &str) -> Value {
    let text = json!({ "type": "string" });
    json!({
        "description": format!("{about}: its text, or an object with `text` or `base64`."),
        "type": ["string", "object"],
        "properties": { "text": text, "base64": text, "filename": text, "content_type": text },
        "additionalProperties": false,
    })
}
