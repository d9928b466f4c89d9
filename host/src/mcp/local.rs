//! A client inside the process, so that a command runs the very code that serves.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use rmcp::model::ServerJsonRpcMessage;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::admission::Admission;
use super::message::{self, Reply};
use super::{Origin, Outlet, Server, Session};
use crate::catalog::Catalog;
use crate::json::Json;
use crate::policy::Caller;

/// The person at the terminal. Parameters and results are in their MCP form.
pub trait User: Send + Sync + 'static {
    fn can_answer(&self) -> bool;
    /// May block.
    fn answer(&self, elicitation: &Value) -> Value;
    fn progress(&self, progress: &Value);
}

struct Channel(mpsc::Sender<Value>);

impl Outlet for Channel {
    fn send(&self, message: &ServerJsonRpcMessage) -> bool {
        self.0.try_send(json!(message)).is_ok()
    }
}

/// A result in its MCP form. A tool's structured content is apart, with its numbers as written.
#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub result: Value,
    #[serde(rename = "structuredContent", skip_serializing_if = "Option::is_none")]
    structured: Option<Json>,
}

#[derive(Serialize)]
struct Request<'a, P> {
    jsonrpc: &'a str,
    id: u8,
    method: &'a str,
    params: WithMeta<P>,
}

#[derive(Serialize)]
struct WithMeta<P> {
    #[serde(flatten)]
    params: P,
    _meta: Value,
}

/// Makes one request, and gives its result.
pub async fn request(
    catalog: Arc<Catalog>,
    method: &str,
    params: impl Serialize,
    user: Arc<impl User>,
) -> anyhow::Result<Outcome> {
    let session = Session::new(Server::new(catalog)?);
    let (sender, mut inbox) = mpsc::channel(1024);
    let origin = Origin {
        caller: Arc::new(Caller::local()),
        admission: Admission::new(None),
        outlet: Arc::new(Channel(sender)),
        traceparent: None,
    };
    let handle = async |text: String| {
        let incoming = message::parse(text.as_bytes());
        session.clone().handle(incoming, origin.clone()).await
    };
    let send = async |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        handle(message.to_string()).await;
    };

    let capabilities = match user.can_answer() {
        true => json!({ "elicitation": { "form": {}, "url": {} } }),
        false => json!({}),
    };
    let handshake = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": capabilities,
        "clientInfo": { "name": "toolcrib", "version": env!("CARGO_PKG_VERSION") },
    });
    send(json!({ "id": 0, "method": "initialize", "params": handshake })).await;

    let receive = async |message: Value| match message["method"].as_str() {
        Some("notifications/progress") => user.progress(&message["params"]),
        Some("elicitation/create") => {
            let (id, user) = (message["id"].clone(), user.clone());
            let answer = tokio::task::spawn_blocking(move || user.answer(&message["params"])).await;
            let answer = answer.unwrap_or_else(|_| json!({ "action": "cancel" }));
            send(json!({ "id": id, "result": answer })).await;
        }
        _ => {}
    };
    let request = Request {
        jsonrpc: "2.0",
        id: 1,
        method,
        params: WithMeta {
            params,
            _meta: json!({ "progressToken": 1 }),
        },
    };
    let mut reply = std::pin::pin!(handle(serde_json::to_string(&request)?));
    let reply = loop {
        tokio::select! {
            Some(message) = inbox.recv() => receive(message).await,
            reply = &mut reply => break reply,
        }
    };
    while let Ok(notification) = inbox.try_recv() {
        if notification.get("id").is_none() {
            receive(notification).await;
        }
    }
    match reply {
        Some(Reply::One(ServerJsonRpcMessage::Response(response), structured)) => Ok(Outcome {
            result: json!(response.result),
            structured: structured.map(|text| Json::parse(&text.json)).transpose()?,
        }),
        Some(Reply::One(ServerJsonRpcMessage::Error(error), _)) => {
            Err(anyhow!(error.error.message))
        }
        _ => bail!("the request was cancelled"),
    }
}
