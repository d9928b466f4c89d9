//! A component that exports interfaces of `toolcrib:plugin`.

use wasmtime::component::InstancePre;

use super::export::Export;
use super::{CallTool, Described, Entered, Job, Returned};
use crate::providers::wasm::imports::host::Context;
use crate::providers::wasm::instance::state::State;
use crate::providers::wasm::wit::{
    Completion, Failure, Manifest, Offer, Page, Prompt, PromptResult, ResourceContents, Subject,
    Tool, ToolResult,
};

const ABOUT: &str = "toolcrib:plugin/about@0.1.0";
const TOOLS: &str = "toolcrib:plugin/tools@0.1.0";
const RESOURCES: &str = "toolcrib:plugin/resources@0.1.0";
const PROMPTS: &str = "toolcrib:plugin/prompts@0.1.0";
const COMPLETIONS: &str = "toolcrib:plugin/completions@0.1.0";

type Describes<T> = Option<Export<(), T>>;
type Answers<Params, T> = Option<Export<Params, Result<T, Failure>>>;

pub struct Exports {
    manifest: Describes<Manifest>,
    tools: Describes<Vec<Tool>>,
    offer: Describes<Offer>,
    prompts: Describes<Vec<Prompt>>,
    call_tool: Answers<(Context, String, String), ToolResult>,
    list_resources: Answers<(Context, Option<String>), Page>,
    read_resource: Answers<(Context, String), Vec<ResourceContents>>,
    get_prompt: Answers<(Context, String, String), PromptResult>,
    complete: Answers<(Context, Subject, String, String, String), Completion>,
}

impl Exports {
    /// None if the component is of another kind.
    pub fn find(pre: &InstancePre<State>) -> anyhow::Result<Option<Self>> {
        let exports = Self {
            manifest: Export::find(pre, ABOUT, "describe")?,
            tools: Export::find(pre, TOOLS, "describe")?,
            offer: Export::find(pre, RESOURCES, "describe")?,
            prompts: Export::find(pre, PROMPTS, "describe")?,
            call_tool: Export::find(pre, TOOLS, "call")?,
            list_resources: Export::find(pre, RESOURCES, "list-page")?,
            read_resource: Export::find(pre, RESOURCES, "read")?,
            get_prompt: Export::find(pre, PROMPTS, "get")?,
            complete: Export::find(pre, COMPLETIONS, "complete")?,
        };
        let offers =
            exports.tools.is_some() || exports.offer.is_some() || exports.prompts.is_some();
        Ok(offers.then_some(exports))
    }

    pub async fn describe(&self, mut guest: Entered<'_>) -> wasmtime::Result<Described> {
        let mut described = Described::default();
        if let Some(export) = &self.manifest {
            described.manifest = export.call(&mut guest, ()).await?;
        }
        if let Some(export) = &self.tools {
            described.tools = export.call(&mut guest, ()).await?;
        }
        if let Some(export) = &self.offer {
            described.resources = export.call(&mut guest, ()).await?;
        }
        if let Some(export) = &self.prompts {
            described.prompts = export.call(&mut guest, ()).await?;
        }
        Ok(described)
    }

    pub async fn call_tool(&self, mut guest: Entered<'_>, job: CallTool) -> Returned<ToolResult> {
        let export = offered(self.call_tool.as_ref())?;
        export
            .call(&mut guest, (context(), job.name, job.arguments))
            .await
    }
}

fn context() -> Context {
    Context::new_borrow(0)
}

/// The catalog asks a guest only for what it described.
fn offered<T>(export: Option<T>) -> wasmtime::Result<T> {
    export.ok_or_else(|| wasmtime::format_err!("it does not export what was asked for"))
}

impl<'a> Entered<'a> {
    fn plugin(&self) -> Option<&'a Exports> {
        match self.exports {
            super::Exports::Plugin(exports) => Some(exports),
            _ => None,
        }
    }
}

pub struct ListResources {
    pub cursor: Option<String>,
}

impl Job for ListResources {
    type Output = Page;

    async fn run(self, mut guest: Entered<'_>) -> Returned<Page> {
        let export = offered(
            guest
                .plugin()
                .and_then(|plugin| plugin.list_resources.as_ref()),
        )?;
        export.call(&mut guest, (context(), self.cursor)).await
    }
}

pub struct ReadResource {
    pub uri: String,
}

impl Job for ReadResource {
    type Output = Vec<ResourceContents>;

    async fn run(self, mut guest: Entered<'_>) -> Returned<Self::Output> {
        let export = offered(
            guest
                .plugin()
                .and_then(|plugin| plugin.read_resource.as_ref()),
        )?;
        export.call(&mut guest, (context(), self.uri)).await
    }
}

pub struct GetPrompt {
    pub name: String,
    pub arguments: String,
}

impl Job for GetPrompt {
    type Output = PromptResult;

    async fn run(self, mut guest: Entered<'_>) -> Returned<PromptResult> {
        let export = offered(guest.plugin().and_then(|plugin| plugin.get_prompt.as_ref()))?;
        export
            .call(&mut guest, (context(), self.name, self.arguments))
            .await
    }
}

pub struct Complete {
    pub subject: Subject,
    pub argument: String,
    pub typed: String,
    pub filled: String,
}

impl Job for Complete {
    type Output = Completion;

    async fn run(self, mut guest: Entered<'_>) -> Returned<Completion> {
        let Some(export) = guest.plugin().and_then(|plugin| plugin.complete.as_ref()) else {
            return Ok(Ok(Completion {
                values: Vec::new(),
                total: None,
                has_more: false,
            }));
        };
        let params = (
            context(),
            self.subject,
            self.argument,
            self.typed,
            self.filled,
        );
        export.call(&mut guest, params).await
    }
}
