//! The three things that can be called and may ask for input: tools, resources and prompts.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{GetPromptResult, ProtocolVersion, ReadResourceResult};
use serde_json::json;

use super::content::{self, ToolOutput};
use crate::catalog::{Catalog, Request, RequestError, Snapshot};
use crate::json::Json;
use crate::model::Object;
use crate::policy::Caller;

pub trait Target: Send + Sync + 'static {
    type Output: Send;

    const METHOD: &str;

    fn attempt(
        &self,
        catalog: &Catalog,
        request: Request,
        version: &ProtocolVersion,
    ) -> impl Future<Output = Result<Self::Output, RequestError>> + Send;

    /// The name or the URI.
    fn name(&self) -> &str;

    /// The arguments as the plugin would get them, the same however a client orders or spells them.
    fn canonical_arguments(&self, _: &Catalog, _: &Caller) -> impl Future<Output = String> + Send {
        async { String::new() }
    }

    fn owner(&self, snapshot: &Snapshot, caller: &Caller) -> Option<String>;

    /// How the call ends when the host cannot go on with it.
    fn refuse(&self, reason: String) -> Result<Self::Output, ErrorData> {
        Err(ErrorData::internal_error(reason, None))
    }
}

pub struct Tool {
    pub name: String,
    pub arguments: Arc<Json>,
}

impl Target for Tool {
    type Output = ToolOutput;

    const METHOD: &str = "tools/call";

    async fn attempt(
        &self,
        catalog: &Catalog,
        request: Request,
        version: &ProtocolVersion,
    ) -> Result<ToolOutput, RequestError> {
        let result = catalog
            .call_tool(&self.name, &self.arguments, request)
            .await?;
        Ok(content::tool_result(result, version))
    }

    fn name(&self) -> &str {
        &self.name
    }

    async fn canonical_arguments(&self, catalog: &Catalog, caller: &Caller) -> String {
        let cleaned = catalog.cleaned(&self.name, &self.arguments, caller).await;
        cleaned.root().canonical()
    }

    fn owner(&self, snapshot: &Snapshot, caller: &Caller) -> Option<String> {
        Some(snapshot.tool(&self.name, caller)?.plugin.clone())
    }

    fn refuse(&self, reason: String) -> Result<ToolOutput, ErrorData> {
        Ok(ToolOutput {
            result: content::error_result(reason),
            structured: None,
        })
    }
}

pub struct Resource {
    pub uri: String,
}

impl Target for Resource {
    type Output = ReadResourceResult;

    const METHOD: &str = "resources/read";

    async fn attempt(
        &self,
        catalog: &Catalog,
        request: Request,
        _: &ProtocolVersion,
    ) -> Result<ReadResourceResult, RequestError> {
        let contents = catalog.read_resource(&self.uri, request).await?;
        let contents = contents
            .into_iter()
            .map(|part| content::embedded(part).resource);
        Ok(ReadResourceResult::new(contents.collect()))
    }

    fn name(&self) -> &str {
        &self.uri
    }

    fn owner(&self, snapshot: &Snapshot, caller: &Caller) -> Option<String> {
        snapshot.owner_of(&self.uri, caller).map(str::to_owned)
    }
}

pub struct Prompt {
    pub name: String,
    pub arguments: Object,
}

impl Target for Prompt {
    type Output = GetPromptResult;

    const METHOD: &str = "prompts/get";

    async fn attempt(
        &self,
        catalog: &Catalog,
        request: Request,
        version: &ProtocolVersion,
    ) -> Result<GetPromptResult, RequestError> {
        let result = catalog
            .get_prompt(&self.name, &self.arguments, request)
            .await?;
        Ok(content::prompt_result(result, version))
    }

    fn name(&self) -> &str {
        &self.name
    }

    async fn canonical_arguments(&self, _: &Catalog, _: &Caller) -> String {
        let mut arguments = json!(self.arguments);
        arguments.sort_all_objects();
        arguments.to_string()
    }

    fn owner(&self, snapshot: &Snapshot, caller: &Caller) -> Option<String> {
        Some(snapshot.prompt(&self.name, caller)?.plugin.clone())
    }
}
