//! The types of `toolcrib:plugin`, and their translation into the catalog's model.

pub use self::generated::exports::toolcrib::plugin::{
    about, completions, prompts, resources, tools,
};
pub use self::generated::toolcrib::plugin::{host, types};
use crate::model::*;
use crate::policy::Need;

mod generated {
    wasmtime::component::bindgen!({
        world: "plugin",
        imports: { "toolcrib:plugin/host.granted-paths": async },
        exports: { default: async },
    });
}

/// Each record has the model's fields. Those in brackets are lists of other records.
macro_rules! records {
    ($($wit:ty => $model:ty { $($field:ident)* $([$list:ident])* })*) => {$(
        impl From<$wit> for $model {
            fn from(record: $wit) -> Self {
                Self {
                    $($field: record.$field.into(),)*
                    $($list: record.$list.into_iter().map(Into::into).collect(),)*
                }
            }
        }
    )*};
}

macro_rules! variants {
    ($($wit:ty => $model:ty { $($case:ident $(($value:ident))?)* })*) => {$(
        impl From<$wit> for $model {
            fn from(variant: $wit) -> Self {
                type Wit = $wit;
                match variant {
                    $(Wit::$case $(($value))? => Self::$case $(($value.into()))?,)*
                }
            }
        }
    )*};
}

records! {
    about::Need => Need { kind target reason }
    about::Manifest => Manifest { description version keep_instance [needs] }
    tools::Annotations => Annotations { read_only destructive idempotent open_world }
    tools::Tool => Tool { name title description input_schema output_schema annotations extra }
    tools::ToolResult => ToolResult { structured is_error extra [content] }
    prompts::PromptArgument => PromptArgument { name description required extra }
    prompts::Prompt => Prompt { name title description extra [arguments] }
    prompts::Message => Message { role content }
    prompts::PromptResult => PromptResult { description extra [messages] }
    resources::Template => Template { uri_template name title description mime_type extra }
    resources::Offer => Resources { schemes [templates] }
    resources::Page => Page { next_cursor [resources] }
    completions::Completion => Completion { values total has_more }
    types::TextBlock => TextBlock { text extra }
    types::Media => Media { data mime_type extra }
    types::ResourceInfo => ResourceInfo { uri name title description mime_type extra }
    types::ResourceContents => ResourceContents { uri mime_type body extra }
    types::InputRequest => InputRequest { key method params }
    types::InputRequired => InputRequired { state [requests] }
    Answer => types::Answer { key value }
}

variants! {
    types::Body => Body { Text(it) Binary(it) }
    types::Content => Content { Text(it) Image(it) Audio(it) Link(it) Embedded(it) Other(it) }
    types::Failure => Failure {
        InvalidArguments(it) NotFound(it) Failed(it) InputRequired(it) Other(it)
    }
    host::Level => Level { Debug Info Notice Warning Error Critical Alert Emergency }
    host::Change => Change { ToolList PromptList ResourceList ResourceContents(it) }
    Subject => completions::Subject { Prompt(it) Template(it) }
}
