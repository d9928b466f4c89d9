//! What a plugin offers and asks for.

use serde::{Deserialize, Serialize};

use crate::policy::Need;
use crate::schema::Schema;

/// One version of a plugin. Names are its own, without a prefix.
/// A provider fills in what it knows, and then calls [`Description::checked`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Description {
    /// SHA-256 in hex. An approval holds for one digest.
    pub digest: String,
    /// As `list` shows it.
    pub kind: String,
    pub enforced: Enforced,
    /// Its one tool is listed under the plugin's name, with the operator's description.
    pub is_single_tool: bool,
    pub manifest: Manifest,
    pub tools: Vec<Tool>,
    /// One for each of `tools`, made by `checked`.
    pub signatures: Vec<Signature>,
    pub prompts: Vec<Prompt>,
    pub resources: Resources,
    /// What cannot be served, with the reason.
    pub left_out: Vec<(String, String)>,
    /// Tools that it may offer at other times. `hide` and `confirm` may name them too.
    #[serde(default)]
    pub other_tool_names: Vec<String>,
    /// Of its file, if it has one.
    pub size: u64,
    pub imports: Vec<String>,
}

/// What a provider holds its tools to, beyond the limits that the catalog keeps for all.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Enforced {
    /// A tool that says it is read-only cannot write. Otherwise its word spares it no approval.
    pub read_only: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub description: Option<String>,
    pub version: Option<String>,
    pub needs: Vec<Need>,
    /// Asks for one lasting instance for each caller.
    pub keep_instance: bool,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    /// JSON Schemas as text. `checked` puts them in the form that clients accept.
    pub input_schema: String,
    pub output_schema: Option<String>,
    pub annotations: Annotations,
    pub extra: Option<String>,
}

impl Tool {
    /// A tool that makes no claim about its effects.
    pub fn new(name: &str, description: Option<String>, input_schema: serde_json::Value) -> Self {
        Self {
            name: name.into(),
            description,
            input_schema: input_schema.to_string(),
            ..Self::default()
        }
    }
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Annotations {
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
    pub idempotent: Option<bool>,
    pub open_world: Option<bool>,
}

impl Annotations {
    /// Those that are stated, under MCP's names.
    pub fn hints(&self) -> super::Object {
        let all = [
            ("readOnlyHint", self.read_only),
            ("destructiveHint", self.destructive),
            ("idempotentHint", self.idempotent),
            ("openWorldHint", self.open_world),
        ];
        let stated = |(key, hint): (&str, Option<bool>)| Some((key.into(), hint?.into()));
        all.into_iter().filter_map(stated).collect()
    }
}

/// What a tool's arguments and results are checked against.
#[derive(Debug, Serialize, Deserialize)]
pub struct Signature {
    pub input: Schema,
    pub output: Option<Schema>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub arguments: Vec<PromptArgument>,
    pub extra: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PromptArgument {
    pub name: String,
    pub description: Option<String>,
    pub required: bool,
    pub extra: Option<String>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Resources {
    /// The URI schemes that the plugin answers for. `checked` adds those of its templates.
    pub schemes: Vec<String>,
    pub templates: Vec<Template>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Template {
    pub uri_template: String,
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub mime_type: Option<String>,
    pub extra: Option<String>,
}
