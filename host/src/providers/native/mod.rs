//! Tools written in Rust, which run inside the server and are trusted as it is.

pub mod find;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::{CallContext, Found, PluginContext, Provider, Reply, Runner, Source};
use crate::home::disk;
use crate::json::Json;
use crate::model::{Description, Tool, ToolResult};

type Handler = dyn Fn(Json, CallContext) -> BoxFuture<'static, Reply<ToolResult>> + Send + Sync;

pub struct NativeTool(Tool, Arc<Handler>);

impl NativeTool {
    /// `handler` gets arguments that have passed the tool's input schema.
    pub fn new<F>(
        tool: Tool,
        handler: impl Fn(Json, CallContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Reply<ToolResult>> + Send + 'static,
    {
        let boxed = move |arguments, call| handler(arguments, call).boxed();
        Self(tool, Arc::new(boxed))
    }
}

/// A plugin of native tools. `[plugins.NAME]` in the config applies to it as to any other.
#[derive(Clone)]
pub struct Native {
    name: String,
    description: Arc<Description>,
    handlers: HashMap<String, Arc<Handler>>,
}

impl Native {
    pub fn new(
        name: &str,
        tools: impl IntoIterator<Item = NativeTool>,
    ) -> anyhow::Result<Arc<Self>> {
        let split = |NativeTool(tool, handler)| ((tool.name.clone(), handler), tool);
        let (handlers, tools): (_, Vec<_>) = tools.into_iter().map(split).unzip();
        let description = Description {
            digest: disk::digest(&serde_json::to_vec(&tools)?),
            kind: "native".into(),
            tools,
            ..Description::default()
        };
        Ok(Arc::new(Self {
            name: name.into(),
            description: Arc::new(description.checked()?),
            handlers,
        }))
    }
}

impl Source for Arc<Native> {
    fn plugins(&self) -> Vec<Found> {
        vec![Found {
            name: self.name.clone(),
            provider: Some(self.clone()),
            ..Found::default()
        }]
    }
}

impl Provider for Native {
    fn description(&self) -> &Arc<Description> {
        &self.description
    }

    fn runner(self: Arc<Self>, _: &Arc<PluginContext>) -> Box<dyn Runner> {
        Box::new(Self::clone(&self))
    }
}

#[async_trait]
impl Runner for Native {
    async fn call_tool(
        &self,
        name: &str,
        arguments: &Json,
        mut call: CallContext,
    ) -> Reply<ToolResult> {
        let _turn = std::mem::take(&mut call.turn);
        self.handlers[name](arguments.clone(), call).await
    }
}
