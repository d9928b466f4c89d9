//! Messages as JSON on one line.

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ErrorCode, RequestId, ServerJsonRpcMessage, ServerResult};
use serde::Serialize;
use serde_json::json;

/// The replies to a batch are held until the last one is ready.
pub const MAX_BATCH_REPLY_BYTES: usize = 32 << 20;

#[allow(
    clippy::large_enum_variant,
    reason = "a box would cost every call an allocation"
)]
pub enum Reply {
    One(ServerJsonRpcMessage, Option<Verbatim>),
    /// A JSON array of replies.
    Batch(Vec<u8>),
}

/// A member of a result as JSON on one line. rmcp's types would round its numbers.
pub struct Verbatim {
    pub key: &'static str,
    pub json: String,
}

impl Reply {
    pub fn error(error: ErrorData, id: Option<RequestId>) -> Self {
        Self::One(ServerJsonRpcMessage::error(error, id), None)
    }

    /// The request that this answers.
    pub fn id(&self) -> Option<&RequestId> {
        match self {
            Self::One(ServerJsonRpcMessage::Response(response), _) => Some(&response.id),
            Self::One(ServerJsonRpcMessage::Error(error), _) => error.id.as_ref(),
            _ => None,
        }
    }

    /// The error to send instead, when there is no room to keep this reply.
    pub fn dropped(&self, code: ErrorCode, why: &str) -> Self {
        let problem = format!("the request was carried out, but its reply was dropped: {why}");
        Self::error(ErrorData::new(code, problem, None), self.id().cloned())
    }

    /// Appends it to `out`, with no newline.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::One(message @ ServerJsonRpcMessage::Response(response), Some(verbatim)) => {
                if let ServerResult::CallToolResult(_) = response.result {
                    write_json(message, out);
                } else {
                    // rmcp's other results hold a placeholder under the same key.
                    let mut message = json!(message);
                    if let Some(result) = message["result"].as_object_mut() {
                        result.shift_remove(verbatim.key);
                    }
                    write_json(&message, out);
                }
                // `result` is the last member, so the message ends in two braces.
                verbatim.insert_before("}}", out);
            }
            Self::One(message, _) => write(message, out),
            Self::Batch(json) => out.extend_from_slice(json),
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(256);
        self.write(&mut out);
        out
    }
}

/// Appends `message` to `out`, with no newline.
pub fn write(message: &ServerJsonRpcMessage, out: &mut Vec<u8>) {
    match message {
        // JSON-RPC wants a null where the id is unknown; rmcp would leave it out.
        ServerJsonRpcMessage::Error(reply) if reply.id.is_none() => {
            let reply = json!({ "jsonrpc": "2.0", "id": null, "error": reply.error });
            write_json(&reply, out);
        }
        message => write_json(message, out),
    }
}

/// Appends a result alone, without a message around it.
pub fn tool_result(result: &CallToolResult, verbatim: Option<&Verbatim>, out: &mut Vec<u8>) {
    write_json(result, out);
    if let Some(verbatim) = verbatim {
        verbatim.insert_before("}", out);
    }
}

fn write_json(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("protocol messages are plain JSON");
}

impl Verbatim {
    /// Makes this the last member of the object that `end`, the end of `out`, closes first.
    fn insert_before(&self, end: &str, out: &mut Vec<u8>) {
        out.truncate(out.len() - end.len());
        // With room for the end of the message, so that a long one is not copied again.
        out.reserve(self.json.len() + 256);
        for part in [",\"", self.key, "\":", &self.json, end] {
            out.extend_from_slice(part.as_bytes());
        }
    }
}
