//! What goes into a call of the catalog, and what listeners hear of.

use std::sync::Arc;

use super::{Refusal, RefusalReason};
use crate::model::{Answer, Change};
use crate::policy::Caller;
use crate::providers::Client;

/// One round of one request. Dropping the call's future cancels it and stops the plugin.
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
        change: Change,
    },
}
