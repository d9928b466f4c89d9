//! The catalog's words for what plugins offer and return, whatever kind they are.
//!
//! An `extra` is a JSON object, as text, whose members join the MCP form of the record that holds it,
//! such as `icons` or `_meta`.

mod check;
mod description;
mod result;

pub use description::*;
pub use result::*;

pub type Object = serde_json::Map<String, serde_json::Value>;

/// A tool, prompt or template as clients see it.
#[derive(Debug, PartialEq)]
pub struct Listed {
    pub plugin: String,
    /// The listed name; for a template, its URI template.
    pub name: String,
    /// The whole descriptor in its MCP form, with schemas that clients accept.
    pub descriptor: Object,
}

#[derive(Debug, Clone, Copy)]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// What a plugin can tell listening clients.
#[derive(Debug, Clone)]
pub enum Change {
    ToolList,
    PromptList,
    ResourceList,
    /// The contents behind this URI.
    ResourceContents(String),
}
