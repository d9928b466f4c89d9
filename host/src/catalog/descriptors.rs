//! Tools, prompts and templates in their MCP form.

use serde_json::{Value, json};

use crate::model::{self, Object};

/// `extra` can neither replace a typed field nor supply one that is absent.
fn descriptor<const N: usize>(extra: Option<&str>, fields: [(&str, Value); N]) -> Object {
    let mut more: Object = extra
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    more.retain(|key, _| fields.iter().all(|(field, _)| field != key));
    let present = fields.into_iter().filter(|(_, value)| !value.is_null());
    present
        .map(|(key, value)| (key.to_owned(), value))
        .chain(more)
        .collect()
}

pub fn tool(name: &str, tool: &model::Tool, description: Option<String>) -> Object {
    let schema = |text: Option<&String>| {
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or(Value::Null)
    };
    let hints = tool.annotations.hints();
    descriptor(
        tool.extra.as_deref(),
        [
            ("name", name.into()),
            ("title", json!(tool.title)),
            ("description", json!(description)),
            ("inputSchema", schema(Some(&tool.input_schema))),
            ("outputSchema", schema(tool.output_schema.as_ref())),
            (
                "annotations",
                Some(hints).filter(|hints| !hints.is_empty()).into(),
            ),
        ],
    )
}

pub fn prompt(name: &str, prompt: &model::Prompt) -> Object {
    let argument = |argument: &model::PromptArgument| {
        let fields = [
            ("name", json!(argument.name)),
            ("description", json!(argument.description)),
            ("required", argument.required.into()),
        ];
        Value::from(descriptor(argument.extra.as_deref(), fields))
    };
    descriptor(
        prompt.extra.as_deref(),
        [
            ("name", name.into()),
            ("title", json!(prompt.title)),
            ("description", json!(prompt.description)),
            ("arguments", prompt.arguments.iter().map(argument).collect()),
        ],
    )
}

pub fn template(template: &model::Template) -> Object {
    descriptor(
        template.extra.as_deref(),
        [
            ("uriTemplate", json!(template.uri_template)),
            ("name", json!(template.name)),
            ("title", json!(template.title)),
            ("description", json!(template.description)),
            ("mimeType", json!(template.mime_type)),
        ],
    )
}
