//! What a `.wasm` file offers and asks for.

use serde::{Deserialize, Serialize};

use super::wit;
use crate::schema::Schema;

/// Found out once for each digest and cached. Names are the plugin's own, without a prefix.
#[derive(Debug, Serialize, Deserialize)]
pub struct Contents {
    pub digest: String,
    pub size: u64,
    pub kind: Kind,
    pub manifest: wit::Manifest,
    /// Their schemas are in the form that clients accept.
    pub tools: Vec<wit::Tool>,
    /// One for each of `tools`.
    pub signatures: Vec<Signature>,
    pub prompts: Vec<wit::Prompt>,
    pub resources: wit::Offer,
    pub imports: Vec<String>,
    /// What cannot be served, with the reason.
    pub left_out: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Plugin,
    Component,
    Command,
}

/// What a tool's arguments and results are checked against.
#[derive(Debug, Serialize, Deserialize)]
pub struct Signature {
    pub input: Schema,
    pub output: Option<Schema>,
}
