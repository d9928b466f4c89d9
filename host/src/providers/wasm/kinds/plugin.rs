//! A component that exports interfaces of `toolcrib:plugin`.

use wasmtime::component::{ComponentNamedList, InstancePre, Lift, Lower};

use super::export::Export;
use super::{CallTool, Entered, Job, Returned};
use crate::model::{self, CompletionQuery, Description};
use crate::providers::wasm::imports::host::Context;
use crate::providers::wasm::instance::state::State;
use crate::providers::wasm::wit::about::Manifest;
use crate::providers::wasm::wit::completions::{Completion, Subject};
use crate::providers::wasm::wit::prompts::{Prompt, PromptResult};
use crate::providers::wasm::wit::resources::{Offer, Page};
use crate::providers::wasm::wit::tools::{Tool, ToolResult};
use crate::providers::wasm::wit::types::{Failure, ResourceContents};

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

    pub async fn describe(
        &self,
        mut guest: Entered<'_>,
        it: &mut Description,
    ) -> wasmtime::Result<()> {
        it.kind = "plugin".into();
        if let Some(export) = &self.manifest {
            it.manifest = export.call(&mut guest, ()).await?.into();
        }
        if let Some(export) = &self.tools {
            it.tools = list(export.call(&mut guest, ()).await?);
        }
        if let Some(export) = &self.offer {
            it.resources = export.call(&mut guest, ()).await?.into();
        }
        if let Some(export) = &self.prompts {
            it.prompts = list(export.call(&mut guest, ()).await?);
        }
        Ok(())
    }

    pub async fn call_tool(
        &self,
        guest: Entered<'_>,
        job: CallTool,
    ) -> Returned<model::ToolResult> {
        let params = (context(), job.name, job.arguments);
        answer(guest, |it| &it.call_tool, params, Into::into).await
    }
}

fn context() -> Context {
    Context::new_borrow(0)
}

fn list<T>(items: Vec<impl Into<T>>) -> Vec<T> {
    items.into_iter().map(Into::into).collect()
}

/// Calls an export, and translates what it returns.
async fn answer<P, T, U>(
    mut guest: Entered<'_>,
    export: fn(&Exports) -> &Answers<P, T>,
    params: P,
    translate: fn(T) -> U,
) -> Returned<U>
where
    P: ComponentNamedList + Lower + Send + Sync,
    T: Lift + Send + Sync + 'static,
{
    // The catalog asks a guest only for what it described.
    if let super::Exports::Plugin(exports) = guest.exports
        && let Some(export) = export(exports)
    {
        let returned = export.call(&mut guest, params).await?;
        return Ok(returned.map(translate).map_err(Into::into));
    }
    wasmtime::bail!("it does not export what was asked for")
}

/// From this cursor on.
pub struct ListResources(pub Option<String>);

impl Job for ListResources {
    type Output = model::Page;

    async fn run(self, guest: Entered<'_>) -> Returned<Self::Output> {
        let params = (context(), self.0);
        answer(guest, |it| &it.list_resources, params, Into::into).await
    }
}

pub struct ReadResource(pub String);

impl Job for ReadResource {
    type Output = Vec<model::ResourceContents>;

    async fn run(self, guest: Entered<'_>) -> Returned<Self::Output> {
        answer(guest, |it| &it.read_resource, (context(), self.0), list).await
    }
}

pub struct GetPrompt {
    pub name: String,
    pub arguments: String,
}

impl Job for GetPrompt {
    type Output = model::PromptResult;

    async fn run(self, guest: Entered<'_>) -> Returned<Self::Output> {
        let params = (context(), self.name, self.arguments);
        answer(guest, |it| &it.get_prompt, params, Into::into).await
    }
}

impl Job for CompletionQuery {
    type Output = model::Completion;

    async fn run(self, guest: Entered<'_>) -> Returned<Self::Output> {
        if !matches!(guest.exports, super::Exports::Plugin(it) if it.complete.is_some()) {
            return Ok(Ok(Default::default()));
        }
        let subject = self.subject.into();
        let params = (context(), subject, self.argument, self.typed, self.filled);
        answer(guest, |it| &it.complete, params, Into::into).await
    }
}
