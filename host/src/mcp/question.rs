//! What a call asks of the client between two rounds.

use std::fmt::Write;

use rmcp::model::{
    ClientCapabilities, ElicitRequestParams, InputRequest, InputRequests, ServerRequest,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::Json;
use crate::model::{self, Object};
use crate::policy::text::one_line;

/// The key of the host's own question.
pub const APPROVAL_KEY: &str = "approval";

/// The one field of a question that wants a yes.
const APPROVE: &str = "approve";

/// Some clients accept a form with no fields by themselves, so a yes has to be a value.
fn approval_form() -> Value {
    json!({
        "type": "object",
        "properties": { APPROVE: { "type": "boolean", "title": "Go ahead?", "default": false } },
        "required": [APPROVE],
    })
}

pub fn is_approved(answer: &Value) -> bool {
    answer["action"] == "accept" && answer["content"][APPROVE] == true
}

/// The answer to a plugin's form with no fields, from the answer to the form that stood in for it.
pub fn without_approval_field(answer: &Value) -> Value {
    match answer["action"].as_str() {
        _ if is_approved(answer) => json!({ "action": "accept", "content": {} }),
        Some("accept" | "decline") => json!({ "action": "decline" }),
        _ => json!({ "action": "cancel" }),
    }
}

pub struct Question {
    pub requests: InputRequests,
    pub continuation: Continuation,
}

/// What the next round needs beside the answers. From 2026-07-28 the client carries it, sealed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Continuation {
    pub plugin: String,
    /// The plugin's own.
    pub state: Option<String>,
    pub approval: Option<Approval>,
    /// The keys of the plugin's forms that had no fields, and were given one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confirmations: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// The build of the plugin that the user is asked about.
    pub digest: String,
    /// False while the question is the approval itself.
    pub given: bool,
}

impl Question {
    /// The arguments are shown whole: the user cannot approve what is cut off.
    pub fn approval(plugin: String, digest: String, tool: &str, arguments: &Json) -> Self {
        let mut message = format!("toolcrib: allow the plugin {plugin} to run {tool}?");
        for (name, value) in arguments.root().members() {
            let line = format!("{name} = {}", value.text());
            let _ = write!(message, "\n  {}", one_line(&line));
        }
        let request = json!({
            "method": "elicitation/create",
            "params": { "message": message, "requestedSchema": approval_form() },
        });
        let request = serde_json::from_value(request).expect("the request is a valid elicitation");
        Self {
            requests: [(APPROVAL_KEY.to_owned(), InputRequest::Elicitation(request))].into(),
            continuation: Continuation {
                plugin,
                state: None,
                approval: Some(Approval {
                    digest,
                    given: false,
                }),
                confirmations: Vec::new(),
            },
        }
    }

    pub fn from_plugin(
        plugin: String,
        input: model::InputRequired,
        approval: Option<Approval>,
    ) -> Result<Self, String> {
        let (mut requests, mut confirmations) = (InputRequests::new(), Vec::new());
        for model::InputRequest {
            key,
            method,
            params,
        } in input.requests
        {
            let invalid = |error| format!("{plugin} made an invalid {method} request: {error}");
            let mut params: Value = serde_json::from_str(&params).map_err(invalid)?;
            if let Some(form) = params.get_mut("requestedSchema")
                && form["type"] == "object"
                && form["properties"].as_object().is_none_or(Object::is_empty)
            {
                *form = approval_form();
                confirmations.push(key.clone());
            }
            requests.insert(key, typed(&method, params).map_err(invalid)?);
        }
        Ok(Self {
            requests,
            continuation: Continuation {
                plugin,
                state: input.state,
                approval,
                confirmations,
            },
        })
    }

    /// The first capability that the requests need and the client lacks: its name and its MCP form.
    pub fn lacking(&self, client: &ClientCapabilities) -> Option<(&'static str, Value)> {
        let elicitation = client.elicitation.as_ref();
        self.requests.values().find_map(|request| match request {
            InputRequest::Elicitation(request) => match request.params {
                ElicitRequestParams::UrlElicitationParams { .. } => (!elicitation
                    .is_some_and(|modes| modes.supports_url()))
                .then(|| ("URL elicitation", json!({ "elicitation": { "url": {} } }))),
                _ => (!elicitation.is_some_and(|modes| modes.supports_form()))
                    .then(|| ("elicitation", json!({ "elicitation": { "form": {} } }))),
            },
            InputRequest::CreateMessage(request) => match &client.sampling {
                None => Some(("sampling", json!({ "sampling": {} }))),
                Some(sampling) => (request.params.tools.is_some() && sampling.tools.is_none())
                    .then(|| {
                        (
                            "sampling with tools",
                            json!({ "sampling": { "tools": {} } }),
                        )
                    }),
            },
            _ => client
                .roots
                .is_none()
                .then(|| ("roots", json!({ "roots": {} }))),
        })
    }
}

fn typed(method: &str, params: Value) -> serde_json::Result<InputRequest> {
    let whole = json!({ "method": method, "params": params });
    match method {
        "sampling/createMessage" => serde_json::from_value(whole).map(InputRequest::CreateMessage),
        "roots/list" => serde_json::from_value(whole).map(InputRequest::ListRoots),
        _ => serde_json::from_value(whole).map(InputRequest::Elicitation),
    }
}

/// The request that a server sends by itself before 2026-07-28.
pub fn as_server_request(request: InputRequest) -> Option<ServerRequest> {
    Some(match request {
        InputRequest::Elicitation(mut request) => {
            if let ElicitRequestParams::UrlElicitationParams { elicitation_id, .. } =
                &mut request.params
                && elicitation_id.is_empty()
            {
                *elicitation_id = super::random_id();
            }
            ServerRequest::ElicitRequest(request)
        }
        InputRequest::CreateMessage(request) => ServerRequest::CreateMessageRequest(request),
        InputRequest::ListRoots(request) => ServerRequest::ListRootsRequest(request),
        _ => return None,
    })
}
