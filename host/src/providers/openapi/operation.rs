//! What it takes to turn one tool's arguments into a request. The document is not kept.

use std::collections::HashMap;

use http::Method;

use super::paths::Template;

/// The argument that asks for the next page of a reply.
pub const CURSOR: &str = "_cursor";

pub struct Operation {
    pub method: Method,
    pub path: Template,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
}

pub fn only_reads(method: &Method) -> bool {
    [Method::GET, Method::HEAD].contains(method)
}

pub struct Parameter {
    pub argument: String,
    pub name: String,
    pub place: Location,
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

/// How a value is written as text.
#[derive(Clone, Copy)]
pub struct Format {
    pub style: Style,
    pub explode: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// The whole value, as JSON.
    Json,
}

pub struct Body {
    pub media_type: String,
    pub encoding: Encoding,
    pub arguments: BodyArguments,
    /// The fields of a form for which the document says more than their schema.
    pub fields: HashMap<String, Field>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Encoding {
    // Of several that an operation takes, the first of these is used.
    Json,
    Form,
    Multipart,
    Raw,
}

pub enum BodyArguments {
    /// The name of the one argument that holds it.
    Whole(String),
    /// Each argument with the name of its field. A required body is sent even with none.
    Fields {
        names: HashMap<String, String>,
        is_required: bool,
    },
}

#[derive(Default)]
pub struct Field {
    pub format: Option<Format>,
    pub media_type: Option<String>,
    pub is_file: bool,
}
