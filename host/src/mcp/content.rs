//! A plugin's results in their MCP form, as the client's protocol version has it.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{
    Annotations, AudioContent, CallToolResult, ContentBlock, EmbeddedResource, GetPromptResult,
    Icon, ImageContent, MetaObject, PromptMessage, ProtocolVersion, Resource, ResourceContents,
    Role, TextContent,
};
use serde::Deserialize;

use super::message::Verbatim;
use crate::model;

/// The members of a record's `extra` that MCP defines.
#[derive(Default, Deserialize)]
struct Extra {
    #[serde(rename = "_meta")]
    meta: Option<MetaObject>,
    annotations: Option<Annotations>,
    icons: Option<Vec<Icon>>,
    size: Option<u64>,
}

/// A malformed decoration would make a strict client reject the whole result.
fn extra(json: Option<String>) -> Extra {
    let Some(json) = json else {
        return Extra::default();
    };
    serde_json::from_str(&json).unwrap_or_else(|error| {
        tracing::warn!("left out the malformed `extra` of a plugin's result: {error}");
        Extra::default()
    })
}

/// Structured results and resource links came together.
pub fn has_structured_results(version: &ProtocolVersion) -> bool {
    *version >= ProtocolVersion::V_2025_06_18
}

/// A tool's result. Its structured content stays text.
pub struct ToolOutput {
    pub result: CallToolResult,
    pub structured: Option<Verbatim>,
}

pub fn error_result(message: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(message)])
}

pub fn tool_result(result: model::ToolResult, version: &ProtocolVersion) -> ToolOutput {
    let content = result
        .content
        .into_iter()
        .map(|content| block(content, version));
    let mut converted = CallToolResult::success(content.collect());
    converted.is_error = Some(result.is_error);
    converted.meta = extra(result.extra).meta;
    let mut structured = result.structured;
    if let Some(json) = structured.take_if(|_| !has_structured_results(version))
        && !converted
            .content
            .iter()
            .any(|block| block.as_text().is_some())
    {
        converted.content.push(ContentBlock::text(json));
    }
    ToolOutput {
        result: converted,
        structured: structured.map(|json| Verbatim {
            key: "structuredContent",
            json,
        }),
    }
}

pub fn prompt_result(result: model::PromptResult, version: &ProtocolVersion) -> GetPromptResult {
    let messages = result.messages.into_iter().map(|message| {
        let role = if message.role == "assistant" {
            Role::Assistant
        } else {
            Role::User
        };
        PromptMessage::new(role, block(message.content, version))
    });
    let mut converted = GetPromptResult::new(messages.collect());
    converted.description = result.description;
    converted.meta = extra(result.extra).meta;
    converted
}

pub fn resource(info: model::ResourceInfo) -> Resource {
    let extra = extra(info.extra);
    let mut resource = Resource::new(info.uri, info.name);
    resource.title = info.title;
    resource.description = info.description;
    resource.mime_type = info.mime_type;
    resource.size = extra.size;
    resource.icons = extra.icons;
    resource.annotations = extra.annotations;
    resource.meta = extra.meta;
    resource
}

/// Annotations have a place only where the contents are embedded in a result.
pub fn embedded(contents: model::ResourceContents) -> EmbeddedResource {
    let model::ResourceContents {
        uri,
        mime_type,
        body,
        extra: json,
    } = contents;
    let Extra {
        meta, annotations, ..
    } = extra(json);
    let mut embedded = EmbeddedResource::new(match body {
        model::Body::Text(text) => ResourceContents::TextResourceContents {
            uri,
            mime_type,
            text,
            meta,
        },
        model::Body::Binary(bytes) => {
            let blob = BASE64_STANDARD.encode(bytes);
            ResourceContents::BlobResourceContents {
                uri,
                mime_type,
                blob,
                meta,
            }
        }
    });
    embedded.annotations = annotations;
    embedded
}

fn block(content: model::Content, version: &ProtocolVersion) -> ContentBlock {
    let block = match content {
        model::Content::Text(text) => {
            let mut block = TextContent::new(text.text);
            Extra {
                meta: block.meta,
                annotations: block.annotations,
                ..
            } = extra(text.extra);
            ContentBlock::Text(block)
        }
        model::Content::Image(media) => {
            let mut block = ImageContent::new(BASE64_STANDARD.encode(media.data), media.mime_type);
            Extra {
                meta: block.meta,
                annotations: block.annotations,
                ..
            } = extra(media.extra);
            ContentBlock::Image(block)
        }
        model::Content::Audio(media) => {
            let mut block = AudioContent::new(BASE64_STANDARD.encode(media.data), media.mime_type);
            Extra {
                meta: block.meta,
                annotations: block.annotations,
                ..
            } = extra(media.extra);
            ContentBlock::Audio(block)
        }
        model::Content::Link(info) => ContentBlock::ResourceLink(resource(info)),
        model::Content::Embedded(contents) => ContentBlock::Resource(embedded(contents)),
        // A kind of block that no version served here has is shown as its JSON.
        model::Content::Other(json) => {
            serde_json::from_str(&json).unwrap_or_else(|_| ContentBlock::text(json))
        }
    };
    match block {
        ContentBlock::Audio(audio) if *version < ProtocolVersion::V_2025_03_26 => {
            let sound = ResourceContents::blob(audio.data, "toolcrib:audio");
            ContentBlock::resource(sound.with_mime_type(audio.mime_type))
        }
        ContentBlock::ResourceLink(link) if !has_structured_results(version) => {
            let about = link
                .description
                .map(|text| format!(" ({text})"))
                .unwrap_or_default();
            ContentBlock::text(format!("{}: {}{about}", link.name, link.uri))
        }
        block => block,
    }
}
