//! What a request asks for by name, and its audit record if it never reaches the catalog.

use rmcp::model::{ClientRequest, RequestId};

use super::message::Request;
use crate::catalog::{Catalog, Refusal, RefusalReason, Snapshot};
use crate::policy::Caller;

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Tool(&'a str),
    Prompt(&'a str),
    Resource(&'a str),
}

impl<'a> Target<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        Some(match &request.request {
            ClientRequest::CallToolRequest(request) => Self::Tool(&request.params.name),
            ClientRequest::GetPromptRequest(request) => Self::Prompt(&request.params.name),
            ClientRequest::ReadResourceRequest(request) => Self::Resource(&request.params.uri),
            _ => return None,
        })
    }

    fn name(self) -> &'a str {
        let (Self::Tool(name) | Self::Prompt(name) | Self::Resource(name)) = self;
        name
    }

    /// The plugin that would answer `caller`.
    pub fn plugin(self, snapshot: &Snapshot, caller: &Caller) -> Option<String> {
        match self {
            Self::Tool(name) => Some(snapshot.tool(name, caller)?.plugin.clone()),
            Self::Prompt(name) => {
                let prompts = snapshot.prompts(caller);
                Some(prompts.iter().find(|one| one.name == name)?.plugin.clone())
            }
            Self::Resource(uri) => snapshot.owner_of(uri, caller).map(String::from),
        }
    }

    /// The plugin and tool that the name suggests, whether or not they exist.
    pub fn guess_from_name(self) -> Option<(&'a str, Option<&'a str>)> {
        Some(match self {
            Self::Tool(name) => match name.split_once('_') {
                Some((plugin, tool)) => (plugin, Some(tool)),
                None => (name, None),
            },
            Self::Prompt(name) => (name.split_once('_')?.0, None),
            Self::Resource(uri) => (uri.split_once(':')?.0, None),
        })
    }
}

pub fn record_refusal(catalog: &Catalog, caller: &str, request: &Request, reason: RefusalReason) {
    let target = Target::of(request);
    let plugin = target.and_then(|target| target.plugin(&catalog.snapshot(), &Caller::local()));
    catalog.record_refusal(Refusal {
        caller,
        request_id: &request.id.to_string(),
        plugin: &plugin.unwrap_or_default(),
        method: request.request.method(),
        target: target.map_or("", Target::name),
        reason,
    });
}

/// Records the refusal of a message whose target was not read. It may have been a call.
pub fn record_unread(
    catalog: &Catalog,
    caller: &str,
    id: Option<&RequestId>,
    method: &str,
    reason: RefusalReason,
) {
    catalog.record_refusal(Refusal {
        caller,
        request_id: &id.map(RequestId::to_string).unwrap_or_default(),
        plugin: "",
        method,
        target: "",
        reason,
    });
}
