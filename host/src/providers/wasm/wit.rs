//! The types of `toolcrib:plugin`, which are also the host's own words for plugins and results.

pub use self::generated::exports::toolcrib::plugin::about::{Manifest, Need};
pub use self::generated::exports::toolcrib::plugin::completions::{Completion, Subject};
pub use self::generated::exports::toolcrib::plugin::prompts::{
    Message, Prompt, PromptArgument, PromptResult,
};
pub use self::generated::exports::toolcrib::plugin::resources::{Offer, Page, Template};
pub use self::generated::exports::toolcrib::plugin::tools::{Annotations, Tool, ToolResult};
pub use self::generated::toolcrib::plugin::host::{Change, GrantedPath, Level};
pub use self::generated::toolcrib::plugin::types::{
    Answer, Body, Content, Failure, InputRequest, InputRequired, Media, ResourceContents,
    ResourceInfo, TextBlock,
};

pub(super) mod generated {
    wasmtime::component::bindgen!({
        world: "plugin",
        additional_derives: [serde::Serialize, serde::Deserialize, PartialEq],
        imports: { "toolcrib:plugin/host.granted-paths": async },
        exports: { default: async },
    });
}
