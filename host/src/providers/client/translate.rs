//! MCP's JSON in the catalog's words. An error is worded to follow "returned".

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::model::{
    Annotations, Body, Completion, Content, InputRequest, InputRequired, Media, Message, Page,
    Prompt, PromptArgument, PromptResult, ResourceContents, ResourceInfo, Template, TextBlock,
    Tool, ToolResult,
};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// In one result. Each takes many times the memory of its shortest JSON.
const MOST_ITEMS: usize = 250_000;

type Raw<'a> = Option<&'a RawValue>;

fn parse<'a, T: Deserialize<'a>>(json: &'a str, what: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| format!("{what} that is not valid: {error}"))
}

/// An object of the members that are present.
fn extra(members: &[(&str, Raw<'_>)]) -> Option<String> {
    let present = members
        .iter()
        .filter_map(|(key, value)| Some(format!("\"{key}\":{}", (*value)?)));
    let present: Vec<_> = present.collect();
    (!present.is_empty()).then(|| format!("{{{}}}", present.join(",")))
}

/// A string that may hold half of a character, as when a JavaScript server has cut it short.
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(String::from_utf8_lossy(bytes).into_owned()))
            }
        }

        from.deserialize_bytes(Visitor)
    }
}

/// The members of every entry of a list, and of every block of content.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Members<'a> {
    r#type: String,
    name: Option<String>,
    title: Option<String>,
    description: Option<String>,
    uri: Option<String>,
    uri_template: Option<String>,
    mime_type: Option<String>,
    text: Option<Text>,
    data: Option<String>,
    blob: Option<String>,
    required: Option<bool>,
    #[serde(borrow)]
    input_schema: Raw<'a>,
    output_schema: Raw<'a>,
    arguments: Option<Vec<&'a RawValue>>,
    resource: Raw<'a>,
    annotations: Raw<'a>,
    icons: Raw<'a>,
    size: Raw<'a>,
    #[serde(rename = "_meta")]
    meta: Raw<'a>,
}

impl Members<'_> {
    fn extra(&self) -> Option<String> {
        extra(&[
            ("annotations", self.annotations),
            ("icons", self.icons),
            ("size", self.size),
            ("_meta", self.meta),
        ])
    }
}

fn need<T>(member: Option<T>, what: &str, key: &str) -> Result<T, String> {
    member.ok_or_else(|| format!("{what} with no `{key}`"))
}

fn decode(data: &str) -> Result<Vec<u8>, String> {
    BASE64
        .decode(data)
        .map_err(|error| format!("data that is not base64: {error}"))
}

/// What to call an entry that cannot be read.
pub fn name_of(json: &str) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    serde_json::from_str(json).map_or_else(|_| "(no name)".into(), |it: Named| it.name)
}

pub fn tool(json: &str) -> Result<Tool, String> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Hints {
        title: Option<String>,
        read_only_hint: Option<bool>,
        destructive_hint: Option<bool>,
        idempotent_hint: Option<bool>,
        open_world_hint: Option<bool>,
    }
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }

    let entry: Members<'_> = parse(json, "a tool")?;
    let hints: Hints = parse(entry.annotations.map_or("{}", RawValue::get), "a hint")?;
    // From 2026-07-28 a result may be any JSON. Older clients take only objects, so it goes as text.
    let is_of_object = |schema: &&RawValue| {
        serde_json::from_str(schema.get()).is_ok_and(|it: Typed| it.r#type == "object")
    };
    Ok(Tool {
        name: need(entry.name, "a tool", "name")?,
        title: entry.title.or(hints.title),
        description: entry.description,
        input_schema: need(entry.input_schema, "a tool", "inputSchema")?
            .get()
            .into(),
        output_schema: entry
            .output_schema
            .filter(is_of_object)
            .map(ToString::to_string),
        annotations: Annotations {
            read_only: hints.read_only_hint,
            destructive: hints.destructive_hint,
            idempotent: hints.idempotent_hint,
            open_world: hints.open_world_hint,
        },
        extra: extra(&[("icons", entry.icons), ("_meta", entry.meta)]),
    })
}

pub fn prompt(json: &str) -> Result<Prompt, String> {
    let argument = |json: &&RawValue| {
        let entry: Members<'_> = parse(json.get(), "an argument")?;
        Ok(PromptArgument {
            extra: entry
                .title
                .map(|title| serde_json::json!({ "title": title }).to_string()),
            name: need(entry.name, "an argument", "name")?,
            description: entry.description,
            required: entry.required.unwrap_or_default(),
        })
    };
    let entry: Members<'_> = parse(json, "a prompt")?;
    Ok(Prompt {
        extra: entry.extra(),
        arguments: entry
            .arguments
            .iter()
            .flatten()
            .map(argument)
            .collect::<Result<_, String>>()?,
        name: need(entry.name, "a prompt", "name")?,
        title: entry.title,
        description: entry.description,
    })
}

pub fn template(json: &str) -> Result<Template, String> {
    let entry: Members<'_> = parse(json, "a template")?;
    Ok(Template {
        extra: entry.extra(),
        uri_template: need(entry.uri_template, "a template", "uriTemplate")?,
        name: entry.name.unwrap_or_default(),
        title: entry.title,
        description: entry.description,
        mime_type: entry.mime_type,
    })
}

fn resource_info(entry: Members<'_>) -> Result<ResourceInfo, String> {
    Ok(ResourceInfo {
        extra: entry.extra(),
        uri: need(entry.uri, "a resource", "uri")?,
        name: entry.name.unwrap_or_default(),
        title: entry.title,
        description: entry.description,
        mime_type: entry.mime_type,
    })
}

/// `annotations` are those of the block that holds the contents.
fn contents(json: &RawValue, annotations: Raw<'_>) -> Result<ResourceContents, String> {
    let entry: Members<'_> = parse(json.get(), "a resource")?;
    Ok(ResourceContents {
        uri: need(entry.uri, "a resource", "uri")?,
        mime_type: entry.mime_type,
        body: match entry.text {
            Some(text) => Body::Text(text.0),
            None => Body::Binary(decode(&need(entry.blob, "a resource", "text")?)?),
        },
        extra: extra(&[("annotations", annotations), ("_meta", entry.meta)]),
    })
}

fn content(json: &RawValue) -> Result<Content, String> {
    const BLOCK: &str = "a content block";
    let entry: Members<'_> = parse(json.get(), BLOCK)?;
    let media = |entry: Members<'_>| {
        Ok::<_, String>(Media {
            extra: entry.extra(),
            data: decode(&need(entry.data, BLOCK, "data")?)?,
            mime_type: need(entry.mime_type, BLOCK, "mimeType")?,
        })
    };
    Ok(match entry.r#type.as_str() {
        "text" => Content::Text(TextBlock {
            extra: entry.extra(),
            text: need(entry.text, BLOCK, "text")?.0,
        }),
        "image" => Content::Image(media(entry)?),
        "audio" => Content::Audio(media(entry)?),
        "resource_link" => Content::Link(resource_info(entry)?),
        "resource" => {
            let resource = need(entry.resource, BLOCK, "resource")?;
            Content::Embedded(contents(resource, entry.annotations)?)
        }
        _ => Content::Other(json.get().into()),
    })
}

/// The members of every result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Reply<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    structured_content: Raw<'a>,
    is_error: Option<bool>,
    contents: Option<Vec<&'a RawValue>>,
    resources: Option<Vec<&'a RawValue>>,
    next_cursor: Option<String>,
    description: Option<String>,
    messages: Option<Vec<&'a RawValue>>,
    completion: Raw<'a>,
    #[serde(rename = "_meta")]
    meta: Option<BTreeMap<String, &'a RawValue>>,
}

impl Reply<'_> {
    /// The protocol's own keys, such as the server's name, are about the other connection.
    fn extra(&mut self) -> Option<String> {
        let mut meta = self.meta.take()?;
        meta.retain(|key, _| !key.starts_with("io.modelcontextprotocol/"));
        let meta = serde_json::to_string(&meta)
            .ok()
            .filter(|_| !meta.is_empty())?;
        Some(format!(r#"{{"_meta":{meta}}}"#))
    }
}

fn each<T>(
    items: Option<Vec<&RawValue>>,
    read: impl Fn(&RawValue) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let items = items.unwrap_or_default();
    if items.len() > MOST_ITEMS {
        return Err(format!("a result with more than {MOST_ITEMS} parts"));
    }
    items.into_iter().map(read).collect()
}

pub fn tool_result(json: &str) -> Result<ToolResult, String> {
    let mut reply: Reply<'_> = parse(json, "a result")?;
    let extra = reply.extra();
    let mut content = each(reply.content, content)?;
    let mut structured = reply.structured_content.map(|json| json.get().to_owned());
    if let Some(other) = structured
        .take_if(|json| !json.starts_with('{'))
        .map(Content::text)
        && !content.contains(&other)
    {
        content.push(other);
    }
    Ok(ToolResult {
        content,
        structured,
        is_error: reply.is_error.unwrap_or_default(),
        extra,
    })
}

pub fn page(json: &str) -> Result<Page, String> {
    let reply: Reply<'_> = parse(json, "a list")?;
    Ok(Page {
        resources: each(reply.resources, |json| {
            resource_info(parse(json.get(), "a resource")?)
        })?,
        next_cursor: reply.next_cursor.filter(|cursor| !cursor.is_empty()),
    })
}

pub fn resource_contents(json: &str) -> Result<Vec<ResourceContents>, String> {
    let reply: Reply<'_> = parse(json, "a result")?;
    each(reply.contents, |json| contents(json, None))
}

pub fn prompt_result(json: &str) -> Result<PromptResult, String> {
    #[derive(Deserialize)]
    struct Said<'a> {
        role: String,
        #[serde(borrow)]
        content: &'a RawValue,
    }

    let mut reply: Reply<'_> = parse(json, "a result")?;
    Ok(PromptResult {
        extra: reply.extra(),
        description: reply.description,
        messages: each(reply.messages, |json| {
            let said: Said<'_> = parse(json.get(), "a message")?;
            let (role, content) = (said.role, content(said.content)?);
            Ok(Message { role, content })
        })?,
    })
}

pub fn completion(json: &str) -> Result<Completion, String> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Values {
        values: Vec<String>,
        total: Option<u32>,
        has_more: Option<bool>,
    }

    let reply: Reply<'_> = parse(json, "a result")?;
    let it: Values = parse(reply.completion.map_or("{}", RawValue::get), "a completion")?;
    Ok(Completion {
        values: it.values,
        total: it.total,
        has_more: it.has_more.unwrap_or_default(),
    })
}

/// The questions in a result, if it is of that type.
pub fn input_required(json: &str) -> Result<Option<InputRequired>, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Round<'a> {
        result_type: Option<String>,
        #[serde(borrow)]
        input_requests: Option<BTreeMap<String, Asked<'a>>>,
        request_state: Option<String>,
    }
    #[derive(Deserialize)]
    struct Asked<'a> {
        method: String,
        #[serde(borrow)]
        params: Raw<'a>,
    }

    let round: Round<'_> = parse(json, "a result")?;
    match round.result_type.as_deref() {
        None | Some("complete") => return Ok(None),
        Some("input_required") => {}
        Some(other) => return Err(format!("a result of the unknown type {other:.100}")),
    }
    let request = |(key, asked): (String, Asked<'_>)| InputRequest {
        key,
        method: asked.method,
        params: asked.params.map_or("{}", RawValue::get).into(),
    };
    Ok(Some(InputRequired {
        requests: round
            .input_requests
            .into_iter()
            .flatten()
            .map(request)
            .collect(),
        state: round.request_state,
    }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
}

pub fn rpc_error(json: &str) -> RpcError {
    serde_json::from_str(json).unwrap_or_default()
}
