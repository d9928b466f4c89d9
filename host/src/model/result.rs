//! What a plugin returns: a result, a question or a failure.

#[derive(Debug, Default)]
pub struct ToolResult {
    /// If this is empty, the catalog shows `structured` as text.
    pub content: Vec<Content>,
    /// A JSON object, unparsed so that its numbers stay exact.
    pub structured: Option<String>,
    pub is_error: bool,
    pub extra: Option<String>,
}

impl ToolResult {
    pub fn of_text(text: impl Into<String>, is_error: bool) -> Self {
        Self {
            content: vec![Content::text(text)],
            is_error,
            ..Self::default()
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Text(TextBlock),
    Image(Media),
    Audio(Media),
    Link(ResourceInfo),
    Embedded(ResourceContents),
    /// A whole content block in its MCP form.
    Other(String),
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        let (text, extra) = (text.into(), None);
        Self::Text(TextBlock { text, extra })
    }
}

#[derive(Debug, PartialEq)]
pub struct TextBlock {
    pub text: String,
    pub extra: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Media {
    pub data: Vec<u8>,
    pub mime_type: String,
    pub extra: Option<String>,
}

/// An entry of a listing, or a link in a result.
#[derive(Debug, PartialEq)]
pub struct ResourceInfo {
    pub uri: String,
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub mime_type: Option<String>,
    pub extra: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct ResourceContents {
    pub uri: String,
    pub mime_type: Option<String>,
    pub body: Body,
    pub extra: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Body {
    Text(String),
    Binary(Vec<u8>),
}

#[derive(Debug, Default)]
pub struct Page {
    pub resources: Vec<ResourceInfo>,
    pub next_cursor: Option<String>,
}

#[derive(Debug)]
pub struct PromptResult {
    pub description: Option<String>,
    pub messages: Vec<Message>,
    pub extra: Option<String>,
}

#[derive(Debug)]
pub struct Message {
    /// `user` or `assistant`.
    pub role: String,
    pub content: Content,
}

/// Asks for values of `argument` that continue `typed`.
#[derive(Debug)]
pub struct CompletionQuery {
    pub subject: Subject,
    pub argument: String,
    pub typed: String,
    /// A JSON object of the arguments that have a value already.
    pub filled: String,
}

#[derive(Debug)]
pub enum Subject {
    Prompt(String),
    /// A resource's URI template.
    Template(String),
}

#[derive(Debug, Default)]
pub struct Completion {
    pub values: Vec<String>,
    pub total: Option<u32>,
    pub has_more: bool,
}

/// Why a plugin gave no result. Each text is shown to the caller.
#[derive(Debug)]
pub enum Failure {
    InvalidArguments(String),
    NotFound(String),
    Failed(String),
    InputRequired(InputRequired),
    /// A JSON-RPC error object.
    Other(String),
}

/// Ends one round of a call. The next has the same arguments, with the answers and `state`.
#[derive(Debug)]
pub struct InputRequired {
    pub requests: Vec<InputRequest>,
    pub state: Option<String>,
}

/// A question for the client.
#[derive(Debug)]
pub struct InputRequest {
    /// Names the answer.
    pub key: String,
    /// `elicitation/create`, `sampling/createMessage` or `roots/list`.
    pub method: String,
    /// That method's parameters, as JSON.
    pub params: String,
}

#[derive(Debug, Clone)]
pub struct Answer {
    pub key: String,
    /// The result of the question's method, as JSON.
    pub value: String,
}
