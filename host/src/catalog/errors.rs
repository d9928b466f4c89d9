//! Why a request has no result, in words for its caller and with the hints that help.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::pipeline::Call;
use super::questions::{self, BadQuestion};
use crate::home::logs::audit::Outcome;
use crate::json::Json;
use crate::model::{Failure, InputRequired, Listed};
use crate::policy::names;
use crate::policy::text::clipped;
use crate::providers::Stop;

#[derive(Debug)]
pub enum RequestError {
    /// There is no such tool or prompt for this caller.
    Unknown(String),
    /// There is no such resource for this caller.
    NotFound(String),
    /// Never for a tool, whose bad arguments make an error result.
    InvalidArguments(String),
    /// Never for a tool, whose failures, denials, limits and traps make an error result.
    Failed(String),
    /// A plugin's own JSON-RPC error.
    Rpc(RpcError),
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
    /// Call this tool instead.
    Forward { tool: String, arguments: Arc<Json> },
}

#[derive(Debug, Deserialize)]
pub struct RpcError {
    pub code: i32,
    pub message: String,
    pub data: Option<Value>,
}

impl RequestError {
    pub(super) fn unknown(what: &str, name: &str, known: &[Arc<Listed>]) -> Self {
        let near = names::nearest(name, known.iter().map(|listed| listed.name.as_str()));
        let hint = near.map(|near| format!(". Did you mean {near}?"));
        let (name, hint) = (clipped(name, 200), hint.unwrap_or_default());
        Self::Unknown(format!("Unknown {what}: {name}{hint}"))
    }

    /// The text of an error that is only text.
    pub(super) fn into_text(self) -> Result<String, Self> {
        match self {
            Self::InvalidArguments(text) | Self::NotFound(text) | Self::Failed(text) => Ok(text),
            other => Err(other),
        }
    }
}

impl Call<'_> {
    /// Logs that the plugin returned `what`, which it should not have.
    pub fn misbehaved(&self, what: &str) -> Stop {
        self.plugin.context.warn(&format!("returned {what}"));
        let name = &self.plugin.settings().name;
        Failure::Failed(format!("The plugin {name} returned {what}")).into()
    }

    /// Ends the call over such a result.
    pub fn reject(&mut self, what: &str) -> RequestError {
        self.explain(self.misbehaved(what))
    }

    /// Ends the call over arguments that do not fit.
    pub fn invalid(&mut self, faults: &str) -> RequestError {
        self.outcome = Some(Outcome::BadArguments);
        RequestError::InvalidArguments(format!("Invalid arguments for {}: {faults}", self.target))
    }

    /// The outcome of a call that the plugin itself failed.
    pub fn failed_outcome(&self) -> Outcome {
        match self.denials().next() {
            Some(_) => Outcome::Denied,
            None => Outcome::ToolError,
        }
    }

    /// What was denied and how to grant it. It goes to the plugin's log too.
    pub fn denial_hints(&self) -> Option<String> {
        self.denials().next()?;
        let hint = |denial| self.catalog.hints.denial(self.plugin.settings(), denial);
        let text = self.denials().map(hint).collect::<Vec<_>>().join("\n");
        self.plugin.context.warn(&text);
        Some(text)
    }

    fn with_hints(&self, text: String) -> String {
        match self.denial_hints() {
            Some(hints) if text.is_empty() => hints,
            Some(hints) => format!("{text}\n{hints}"),
            None => text,
        }
    }

    /// Ends the call, and sets the outcome for its audit record.
    pub fn explain(&mut self, stop: Stop) -> RequestError {
        let settings = self.plugin.settings();
        let name = &settings.name;
        let (outcome, text) = match stop {
            Stop::Failure(failure) => return self.explain_failure(failure),
            Stop::Forward { tool, arguments } => {
                self.outcome = None;
                return RequestError::Forward { tool, arguments };
            }
            Stop::Limit(limit) => {
                let text = self.catalog.hints.limit(settings, limit);
                self.plugin.context.warn(&text);
                (Outcome::Limit, text)
            }
            Stop::Trap(what) => (Outcome::Trap, format!("{name} {what}")),
            Stop::Revoked => {
                let text = format!("{name} was stopped: one of its grants was taken away.");
                (Outcome::Cancelled, text)
            }
        };
        self.outcome = Some(outcome);
        RequestError::Failed(self.with_hints(text))
    }

    fn explain_failure(&mut self, failure: Failure) -> RequestError {
        let settings = self.plugin.settings();
        let error = match failure {
            Failure::InvalidArguments(faults) => return self.invalid(&self.with_hints(faults)),
            Failure::NotFound(text) => RequestError::NotFound(self.with_hints(text)),
            Failure::Failed(text) => RequestError::Failed(self.with_hints(text)),
            Failure::InputRequired(mut input) => match questions::check(&mut input, settings) {
                Ok(()) => {
                    self.outcome = Some(Outcome::InputRequired);
                    let plugin = settings.name.clone();
                    return RequestError::InputRequired { plugin, input };
                }
                Err(BadQuestion::Malformed(what)) => return self.reject(&what),
                Err(BadQuestion::Denied(denial)) => {
                    self.refused_question = Some(denial);
                    RequestError::Failed(self.with_hints(String::new()))
                }
            },
            Failure::Other(json) => match serde_json::from_str::<RpcError>(&json) {
                Ok(error) => {
                    self.refused_question = questions::check_error(error.code).err();
                    let message = self.with_hints(error.message);
                    match self.refused_question {
                        Some(_) => RequestError::Failed(message),
                        None => RequestError::Rpc(RpcError { message, ..error }),
                    }
                }
                Err(error) => {
                    return self.reject(&format!("an error that is not a JSON-RPC one: {error}"));
                }
            },
        };
        self.outcome = Some(self.failed_outcome());
        error
    }
}
