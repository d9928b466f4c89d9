//! The way of every request: authorise, validate, approve, admit, invoke, check, audit.
//!
//! Prompts and resources find their plugin in their own files, and join at [`Call::run`].

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;

use super::plugin::Plugin;
use super::results::{Checked, LargeResult};
use super::snapshot::Route;
use super::{Catalog, Request, RequestError};
use crate::home::logs::audit::{Outcome, Record};
use crate::json::Json;
use crate::model::{Content, Failure, ToolResult};
use crate::policy::{Denial, Limit};
use crate::providers::{CallContext, Reply, Runner, Stop, Usage};
use crate::telemetry::Span;

const METHOD: &str = "tools/call";

impl Catalog {
    /// In the result, `structured` and each `extra` and `other` are known to be JSON objects.
    /// Bad arguments, failures, denials, limits and traps make an error result.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: &Arc<Json>,
        request: Request,
    ) -> Result<ToolResult, RequestError> {
        // 1. Authorise. A tool that the caller may not use is as unknown as one that is not there.
        let Some(route) = self.tool_route(name, &request.caller).await else {
            self.record_not_found(&request, METHOD, name);
            let known = self.snapshot().tools(&request.caller);
            return Err(RequestError::unknown("tool", name, &known));
        };
        let mut call = Call::start(self, &route.plugin, METHOD, name, request);
        match call.tool(&route, arguments).await {
            Err(error) => error
                .into_text()
                .map(|text| ToolResult::of_text(text, true)),
            result => result,
        }
    }
}

/// One round of one request, from when its plugin is known to its record in the audit log.
pub(super) struct Call<'a> {
    pub catalog: &'a Catalog,
    pub plugin: &'a Plugin,
    pub target: &'a str,
    pub request: Request,
    /// None if another call's record stands for this one.
    pub outcome: Option<Outcome>,
    /// A question that the plugin had no grant to ask.
    pub refused_question: Option<Denial>,
    pub large_result: Option<LargeResult<'a>>,
    method: &'static str,
    started: Instant,
    span: Span,
    usage: Arc<Usage>,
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
            large_result: None,
            // It stays so if the call is dropped.
            outcome: Some(Outcome::Cancelled),
            catalog,
            plugin,
            method,
            target,
            request,
        }
    }

    async fn tool(&mut self, route: &Route, sent: &Arc<Json>) -> Result<ToolResult, RequestError> {
        let (plugin, description) = (self.plugin, self.plugin.description());
        let tool = &description.tools[route.item.index];
        let signature = &description.signatures[route.item.index];

        // 2. Validate.
        let cleaned = signature.input.clean(sent, &plugin.schema_checks).await;
        let arguments = cleaned.map_err(|mismatch| self.invalid(&mismatch.to_string()))?;

        // 3. Approve. The client asks its user, and sends the request again.
        let is_approved = self.request.approved.as_ref() == Some(&description.digest);
        if !is_approved && plugin.needs_approval(tool, self.target) {
            self.outcome = Some(Outcome::InputRequired);
            return Err(RequestError::NeedsApproval {
                plugin: plugin.settings().name.clone(),
                digest: description.digest.clone(),
                arguments,
            });
        }

        let read_only = tool.annotations.read_only == Some(true);
        let invoke = |runner: &'a dyn Runner, call| runner.call_tool(&tool.name, &arguments, call);
        let mut result = self.run(read_only, invoke).await?;

        // The rest of the check is for tools alone: structured content, and hints for denials.
        let schema = signature.output.as_ref().filter(|_| !result.is_error);
        let mut as_text = None;
        if let Some(text) = result.structured.take() {
            self.outcome = Some(Outcome::Cancelled);
            let (as_written, on_one_line) = self.check_structured(text, schema).await?;
            (as_text, result.structured) = (Some(Content::text(as_written)), Some(on_one_line));
        } else if schema.is_some() {
            return Err(
                self.reject("no structured content, although its tool has an output schema")
            );
        }
        self.outcome = Some(match result.is_error {
            true => self.failed_outcome(),
            false => Outcome::Ok,
        });
        let Some(hints) = self.denial_hints() else {
            if result.content.is_empty() {
                result.content.extend(as_text);
            }
            return Ok(result);
        };
        // Claude Code and Codex show a model no text if there is structured content, so that becomes
        // text too. Under an output schema, only an error may come without it.
        result.structured = None;
        let as_text = as_text.filter(|text| !result.content.contains(text));
        result.content.extend(as_text);
        if schema.is_some() {
            result.is_error = true;
            let name = self.target;
            result.content.push(Content::text(format!(
                "{name} ran, but was refused something, so the result above may be incomplete."
            )));
        }
        result.content.push(Content::text(hints));
        Ok(result)
    }

    /// The steps that all requests share. An error's text carries the hints for what was denied.
    pub async fn run<T: Checked, F: Future<Output = Reply<T>>>(
        &mut self,
        read_only: bool,
        invoke: impl FnOnce(&'a dyn Runner, CallContext) -> F,
    ) -> Result<T, RequestError> {
        let Plugin { runner, queue, .. } = self.plugin;
        let reply = async {
            // 4. Admit.
            let (settings, caller) = (self.plugin.settings(), &self.request.caller);
            if let Some(secret) = settings.unset_secret(caller) {
                let refusal = self.catalog.hints.unset_secret(settings, secret, caller);
                return Err(Failure::Failed(refusal).into());
            }
            let turn = queue
                .admit(runner.caller_queue(&self.request.caller))
                .await?;

            // 5. Invoke.
            let call = CallContext {
                caller: self.request.caller.clone(),
                traceparent: self.span.traceparent(),
                answers: std::mem::take(&mut self.request.answers),
                state: self.request.state.take(),
                client: self.request.client.take(),
                usage: self.usage.clone(),
                progress_rate: Default::default(),
                read_only,
                is_listing: self.method == "resources/list",
                turn,
            };
            if let Some(preparing) = runner.prepare(&call) {
                queue.unless_revoked(preparing).await??;
            }
            let running = AssertUnwindSafe(invoke(&**runner, call)).catch_unwind();
            let fault = "ran into a fault in toolcrib; the server's log has more";
            let ended = queue.within_timeout(running, Limit::Timeout).await?;
            ended.unwrap_or_else(|_| Err(Stop::Trap(fault.into())))
        };

        // 6. Check. A failure's text is held to the output limit too.
        let checked = match reply.await {
            Ok(output) => self.check(output).await,
            Err(Stop::Failure(failure)) => self.check(failure).await.and_then(|it| Err(it.into())),
            Err(stop) => Err(stop),
        };
        let output = checked.map_err(|stop| self.explain(stop))?;
        self.outcome = Some(Outcome::Ok);
        Ok(output)
    }

    pub fn denials(&self) -> impl Iterator<Item = &Denial> {
        let noted = self.usage.noted().denials.iter();
        noted.chain(&self.refused_question)
    }
}

// 7. Audit, however the call ends.
impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Some(outcome) = self.outcome else { return };
        let denials: Vec<_> = self.denials().cloned().collect();
        let trace_id = self.span.trace_id();
        let record = Record {
            caller: &self.request.caller.id,
            request_id: &self.request.id,
            trace_id: trace_id.as_deref(),
            plugin: &self.plugin.settings().name,
            digest: &self.plugin.description().digest,
            method: self.method,
            target: self.target,
            outcome,
            duration: self.started.elapsed(),
            fuel: self.usage.fuel(),
            peak_memory: self.usage.peak_memory(),
            denials: &denials,
        };
        self.catalog.audit.record(&record);
        self.span.finish(&record);
    }
}
