//! One call from its start to its line in the audit log, however it ends.

use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::MutexGuard;

use super::plugin::Plugin;
use super::results::{Checked, Flaw, parse_object};
use super::wit::Failure;
use super::{Catalog, Request, Unanswered, inputs};
use crate::home::logs::audit::{Outcome, Record};
use crate::json::{self, Json};
use crate::policy::{Denial, Limit};
use crate::providers::wasm::{Job, Reservation, Round, Stop, Usage};
use crate::schema::Schema;
use crate::telemetry::Span;

/// Reading this much JSON can take a millisecond.
const LARGE_JSON: usize = 64 << 10;

pub(super) struct Call<'a> {
    catalog: &'a Catalog,
    plugin: &'a Plugin,
    method: &'static str,
    target: &'a str,
    request: Request,
    started: Instant,
    span: Span,
    usage: Arc<Usage>,
    /// A question that the plugin had no grant to ask.
    refused_question: Option<Denial>,
    /// Held from when the call reads a large result, so that a plugin's take turns.
    reading: Option<(MutexGuard<'a, ()>, Reservation)>,
    /// A call that is dropped before it says otherwise was cancelled.
    pub outcome: Outcome,
}

#[derive(Deserialize)]
struct RpcError {
    code: i32,
    message: String,
    data: Option<Value>,
}

impl<'a> Call<'a> {
    pub fn start(
        catalog: &'a Catalog,
        plugin: &'a Plugin,
        method: &'static str,
        target: &'a str,
        request: Request,
    ) -> Self {
        Self {
            span: Span::start(method, target, request.traceparent.as_deref()),
            started: Instant::now(),
            usage: Arc::default(),
            refused_question: None,
            reading: None,
            outcome: Outcome::Cancelled,
            catalog,
            plugin,
            method,
            target,
            request,
        }
    }

    pub fn is_approved(&self) -> bool {
        self.request.approved.as_ref() == Some(&self.plugin.contents().digest)
    }

    /// Runs the job in the sandbox. An error's text carries the hints for what was denied.
    pub async fn run<J>(&mut self, job: J, read_only: bool) -> Result<J::Output, Unanswered>
    where
        J: Job<Output: Checked>,
    {
        let round = Round {
            caller: self.request.caller.clone(),
            read_only,
            traceparent: self.span.traceparent(),
            answers: std::mem::take(&mut self.request.answers),
            state: self.request.state.take(),
            client: self.request.client.take(),
            usage: self.usage.clone(),
        };
        let ended = match self.plugin.runner.run(job, round).await {
            Ok(output) => self.vetted(output).await,
            Err(Stop::Failure(failure)) => {
                let vetted = self.vetted(failure).await;
                Err(vetted.map_or_else(|stop| stop, Stop::Failure))
            }
            Err(stop) => Err(stop),
        };
        let output = ended.map_err(|stop| self.explain(stop))?;
        self.outcome = Outcome::Ok;
        Ok(output)
    }

    async fn vetted<T: Checked>(&mut self, output: T) -> Result<T, Stop> {
        let limit = self.plugin.settings().limits.output;
        let checked = match output.tally(limit).map(|tally| tally.json_bytes()) {
            Ok(0) => Ok(output),
            Ok(bytes) => {
                let check = move || output.tally(limit)?.check_json().map(|()| output);
                self.read_json(bytes, check).await?
            }
            Err(flaw) => Err(flaw),
        };
        checked.map_err(|flaw| match flaw {
            Flaw::TooLarge => Stop::Limit(Limit::Output),
            Flaw::Malformed(what) => Stop::Failure(self.misbehaved(&what)),
        })
    }

    /// Checks structured content. Gives it back as the plugin wrote it, and on one line.
    pub async fn structured(
        &mut self,
        text: String,
        schema: Option<&Schema>,
    ) -> Result<(String, String), Unanswered> {
        let bytes = text.len();
        let parse = move || parse_object(&text, "structured content").map(|json| (text, json));
        let (text, json) = match self.read_json(bytes, parse).await {
            Ok(parsed) => parsed.map_err(|what| self.reject(&what))?,
            Err(stop) => return Err(self.explain(stop)),
        };
        let json = Arc::<Json>::new(json);
        if let Some(schema) = schema
            && let Err(mismatch) = schema.check(&json, &self.plugin.checks).await
        {
            return Err(self.reject(&format!(
                "a result that breaks its output schema: {mismatch}"
            )));
        }
        Ok((text, Arc::unwrap_or_clone(json).into_text()))
    }

    /// Runs `read` on `bytes` of JSON. If they are many, it runs on another thread, and the memory
    /// that it takes counts as the plugin's.
    async fn read_json<T: Send + 'static>(
        &mut self,
        bytes: usize,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Stop> {
        if bytes < LARGE_JSON {
            return Ok(read());
        }
        let plugin = self.plugin;
        let reserve =
            |bytes| (plugin.runner.reserve(bytes)).ok_or(Stop::Limit(Limit::ServerMemory));
        self.reading = None;
        let waiting = reserve(bytes)?;
        let turn = plugin.large_results.lock().await;
        drop(waiting);
        self.reading = Some((turn, reserve(bytes * (1 + json::MEMORY_PER_BYTE))?));
        let ended = tokio::task::spawn_blocking(read).await;
        Ok(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }

    fn misbehaved(&self, what: &str) -> Failure {
        self.plugin.runner.warn(&format!("returned {what}"));
        Failure::Failed(format!(
            "The plugin {} returned {what}",
            self.plugin.settings().name
        ))
    }

    /// Ends the call over a result that the plugin should not have given.
    pub fn reject(&mut self, what: &str) -> Unanswered {
        self.explain(Stop::Failure(self.misbehaved(what)))
    }

    /// Ends the call over arguments that do not fit.
    pub fn invalid(&mut self, faults: &str) -> Unanswered {
        self.outcome = Outcome::BadArguments;
        Unanswered::InvalidArguments(format!("Invalid arguments for {}: {faults}", self.target))
    }

    /// The outcome of a call that the guest itself failed.
    pub fn guest_failed(&self) -> Outcome {
        if self.denials().next().is_some() {
            Outcome::Denied
        } else {
            Outcome::ToolError
        }
    }

    fn denials(&self) -> impl Iterator<Item = &Denial> {
        self.usage
            .noted()
            .denials
            .iter()
            .chain(&self.refused_question)
    }

    /// What was denied and how to grant it. It goes to the plugin's log too.
    pub fn denial_hints(&self) -> Option<String> {
        self.denials().next()?;
        let hint = |denial| self.catalog.hints.denial(self.plugin.settings(), denial);
        let text = self.denials().map(hint).collect::<Vec<_>>().join("\n");
        self.plugin.runner.warn(&text);
        Some(text)
    }

    fn explain(&mut self, stop: Stop) -> Unanswered {
        let settings = self.plugin.settings();
        let (outcome, text) = match stop {
            Stop::Failure(Failure::InputRequired(mut input)) => {
                match inputs::vet(&mut input, settings) {
                    Ok(()) => {
                        self.outcome = Outcome::InputRequired;
                        return Unanswered::InputRequired {
                            plugin: settings.name.clone(),
                            input,
                        };
                    }
                    Err(inputs::Refusal::Malformed(what)) => return self.reject(&what),
                    Err(inputs::Refusal::Denied(denial)) => {
                        self.refused_question = Some(denial);
                        (Outcome::Denied, String::new())
                    }
                }
            }
            Stop::Failure(Failure::Other(error)) => match serde_json::from_str(&error) {
                Ok(RpcError {
                    code,
                    message,
                    data,
                }) => {
                    if let Err(denial) = inputs::vet_error(code) {
                        self.refused_question = Some(denial);
                        return self.explain(Stop::Failure(Failure::Failed(message)));
                    }
                    self.outcome = self.guest_failed();
                    return Unanswered::Rpc {
                        code,
                        message: self.with_hints(message),
                        data,
                    };
                }
                Err(error) => {
                    return self.reject(&format!("an error that is not a JSON-RPC one: {error}"));
                }
            },
            Stop::Failure(Failure::InvalidArguments(faults)) => {
                return self.invalid(&self.with_hints(faults));
            }
            Stop::Failure(Failure::NotFound(text)) => {
                self.outcome = self.guest_failed();
                return Unanswered::NotFound(self.with_hints(text));
            }
            Stop::Failure(Failure::Failed(text)) => (self.guest_failed(), text),
            Stop::Limit(limit) => {
                let text = self.catalog.hints.limit(settings, limit);
                self.plugin.runner.warn(&text);
                (Outcome::Limit, text)
            }
            Stop::Trap(what) => (Outcome::Trap, format!("{} {what}", settings.name)),
            Stop::Revoked => (
                Outcome::Cancelled,
                format!(
                    "{} was stopped: one of its grants was taken away.",
                    settings.name
                ),
            ),
        };
        self.outcome = outcome;
        Unanswered::Failed(self.with_hints(text))
    }

    fn with_hints(&self, text: String) -> String {
        match self.denial_hints() {
            Some(hints) if text.is_empty() => hints,
            Some(hints) => format!("{text}\n{hints}"),
            None => text,
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let denials: Vec<_> = self.denials().cloned().collect();
        let trace_id = self.span.trace_id();
        let record = Record {
            caller: &self.request.caller.id,
            request_id: &self.request.id,
            trace_id: trace_id.as_deref(),
            plugin: &self.plugin.settings().name,
            digest: &self.plugin.contents().digest,
            method: self.method,
            target: self.target,
            outcome: self.outcome,
            duration: self.started.elapsed(),
            fuel: self.usage.fuel(),
            peak_memory: self.usage.peak_memory(),
            denials: &denials,
        };
        self.catalog.audit.record(&record);
        self.span.finish(&record);
    }
}
