//! What goes into a call of the catalog, and what comes back.

use std::sync::Arc;

use serde_json::Value;

use super::{Refusal, RefusalReason};
use crate::json::Json;
use crate::policy::Caller;
use crate::providers::wasm::Client;
use crate::providers::wasm::wit::{Answer, InputRequired};

/// One round of one request. Dropping the call's future cancels it and stops the guest.
#[derive(Clone)]
pub struct Request {
    pub caller: Arc<Caller>,
    /// For the audit log.
    pub id: String,
    pub traceparent: Option<String>,
    pub answers: Vec<Answer>,
    pub state: Option<String>,
    /// The digest of the plugin for which the user approved this very call.
    pub approved: Option<String>,
    pub client: Option<Arc<dyn Client>>,
}

impl Request {
    pub fn refusal<'a>(
        &'a self,
        method: &'a str,
        target: &'a str,
        plugin: &'a str,
        reason: RefusalReason,
    ) -> Refusal<'a> {
        Refusal {
            caller: &self.caller.id,
            request_id: &self.id,
            plugin,
            method,
            target,
            reason,
        }
    }
}

/// Why a request has no result.
#[derive(Debug)]
pub enum Unanswered {
    /// There is no such tool or prompt for this caller.
    Unknown(String),
    /// There is no such resource for this caller.
    NotFound(String),
    /// Never for a tool, whose bad arguments make an error result.
    InvalidArguments(String),
    /// Never for a tool, whose failures, denials, limits and traps make an error result.
    Failed(String),
    /// A plugin's own JSON-RPC error.
    Rpc {
        code: i32,
        message: String,
        data: Option<Value>,
    },
    /// `confirm` covers this tool and the arguments are valid. Ask the user, then call again.
    NeedsApproval {
        plugin: String,
        digest: String,
        /// As the plugin would get them.
        arguments: Arc<Json>,
    },
    /// The requests have passed the plugin's grants, and each question names the plugin.
    InputRequired {
        plugin: String,
        input: InputRequired,
    },
}

/// Something that listening clients should hear of.
#[derive(Debug, Clone)]
pub enum Event {
    /// The catalog was swapped. Compare what a caller sees in each to know what to tell them.
    Swapped {
        before: Arc<super::Snapshot>,
        after: Arc<super::Snapshot>,
    },
    /// A plugin gave notice during a call by `caller`.
    Notice {
        plugin: String,
        caller: Arc<Caller>,
        change: crate::providers::wasm::wit::Change,
    },
}
