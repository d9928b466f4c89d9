//! Calling tools, getting prompts and completing arguments.

use std::sync::Arc;

use serde_json::json;

use super::audited::Call;
use super::snapshot::Route;
use super::wit::{Completion, Content, PromptResult, Subject, ToolResult};
use super::{Catalog, Listed, Object, Request, Unanswered};
use crate::home::logs::audit::Outcome;
use crate::json::Json;
use crate::policy::text::clipped;
use crate::policy::{Caller, names};
use crate::providers::wasm::{CallTool, Complete, GetPrompt};

const COMPLETE: &str = "completion/complete";

/// MCP allows no more in one completion.
const MOST_COMPLETIONS: usize = 100;

impl Catalog {
    /// In the result, `structured` and each `extra` and `other` are known to be JSON objects.
    /// Bad arguments, failures, denials, limits and traps make an error result.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: &Arc<Json>,
        request: Request,
    ) -> Result<ToolResult, Unanswered> {
        let caller = &request.caller;
        let Some(route) = self
            .route(|catalog| catalog.tool_route(name, caller).cloned())
            .await
        else {
            self.record_not_found(&request, "tools/call", name);
            return Err(unknown("tool", name, &self.snapshot().tools(caller)));
        };
        let mut call = Call::start(self, &route.plugin, "tools/call", name, request);
        match call_tool(&mut call, &route, arguments).await {
            Err(
                Unanswered::InvalidArguments(text)
                | Unanswered::NotFound(text)
                | Unanswered::Failed(text),
            ) => Ok(ToolResult::of_text(text, true)),
            answer => answer,
        }
    }

    /// The arguments as the tool would get them. Those that it would refuse are left as they are.
    pub async fn cleaned(&self, tool: &str, arguments: &Arc<Json>, caller: &Caller) -> Arc<Json> {
        let route = self.route(|catalog| catalog.tool_route(tool, caller).cloned());
        let cleaned = async {
            let Route { plugin, item } = route.await?;
            let schema = &plugin.contents().signatures[item.index].input;
            schema.clean(arguments, &plugin.checks).await.ok()
        };
        cleaned.await.unwrap_or_else(|| arguments.clone())
    }

    pub async fn get_prompt(
        &self,
        name: &str,
        arguments: &Object,
        request: Request,
    ) -> Result<PromptResult, Unanswered> {
        let Route { plugin, item } = self.prompt("prompts/get", name, &request).await?;
        let prompt = &plugin.contents().prompts[item.index];
        let mut call = Call::start(self, &plugin, "prompts/get", name, request);
        if let Some((name, _)) = arguments.iter().find(|(_, value)| !value.is_string()) {
            return Err(call.invalid(&format!("`{}` is not a string", clipped(name, 100))));
        }
        if let Some(missing) = prompt
            .arguments
            .iter()
            .find(|a| a.required && !arguments.contains_key(&a.name))
        {
            return Err(call.invalid(&format!("`{}` is required", missing.name)));
        }
        let job = GetPrompt {
            name: prompt.name.clone(),
            arguments: json!(arguments).to_string(),
        };
        let mut result = call.run(job, true).await?;
        if let Some(hints) = call.denial_hints() {
            let content = Content::text(hints);
            result.messages.push(super::wit::Message {
                role: "user".into(),
                content,
            });
        }
        Ok(result)
    }

    /// A prompt goes by its listed name.
    pub async fn complete(
        &self,
        subject: Subject,
        argument: &str,
        typed: &str,
        filled: &Object,
        request: Request,
    ) -> Result<Completion, Unanswered> {
        let (plugin, target, subject) = match subject {
            Subject::Prompt(name) => {
                let Route { plugin, item } = self.prompt(COMPLETE, &name, &request).await?;
                let own = plugin.contents().prompts[item.index].name.clone();
                (plugin, name, Subject::Prompt(own))
            }
            Subject::Template(uri) => {
                let (plugin, scheme) = self.owner(COMPLETE, &uri, &request).await?;
                (plugin, scheme, Subject::Template(uri))
            }
            Subject::Other(_) => {
                return Err(Unanswered::InvalidArguments(
                    "Only prompts and resources can be completed".into(),
                ));
            }
        };
        let job = Complete {
            subject,
            argument: argument.into(),
            typed: typed.into(),
            filled: json!(filled).to_string(),
        };
        let mut call = Call::start(self, &plugin, COMPLETE, &target, request);
        let mut completion = call.run(job, true).await?;
        // A completion has no room for a hint, but the log has.
        call.denial_hints();
        completion.has_more |= completion.values.len() > MOST_COMPLETIONS;
        completion.values.truncate(MOST_COMPLETIONS);
        Ok(completion)
    }

    async fn prompt(
        &self,
        method: &str,
        name: &str,
        request: &Request,
    ) -> Result<Route, Unanswered> {
        let caller = &request.caller;
        let route = self
            .route(|catalog| catalog.prompt_route(name, caller).cloned())
            .await;
        route.ok_or_else(|| {
            self.record_not_found(request, method, name);
            unknown("prompt", name, &self.snapshot().prompts(caller))
        })
    }

    /// Audits a request for something that its caller cannot see.
    pub fn record_not_found(&self, request: &Request, method: &str, target: &str) {
        let snapshot = self.snapshot();
        let (reason, plugin) = snapshot.why_not_found(method, target);
        self.record_refusal(request.refusal(method, target, plugin, reason));
    }
}

async fn call_tool(
    call: &mut Call<'_>,
    route: &Route,
    arguments: &Arc<Json>,
) -> Result<ToolResult, Unanswered> {
    let Route { plugin, item } = route;
    let contents = plugin.contents();
    let (tool, signature) = (
        &contents.tools[item.index],
        &contents.signatures[item.index],
    );
    let arguments = match signature.input.clean(arguments, &plugin.checks).await {
        Ok(arguments) => arguments,
        Err(mismatch) => return Err(call.invalid(&mismatch.to_string())),
    };
    if !call.is_approved() && plugin.needs_approval(tool, &item.listed.name) {
        call.outcome = Outcome::InputRequired;
        return Err(Unanswered::NeedsApproval {
            plugin: item.listed.plugin.clone(),
            digest: contents.digest.clone(),
            arguments,
        });
    }
    let job = CallTool {
        name: tool.name.clone(),
        arguments: arguments.text().to_owned(),
    };
    let mut result = call
        .run(job, tool.annotations.read_only == Some(true))
        .await?;
    let schema = signature.output.as_ref().filter(|_| !result.is_error);
    let mut as_written = None;
    if let Some(text) = result.structured.take() {
        // Until the result is checked, a call that is dropped was cancelled.
        call.outcome = Outcome::Cancelled;
        (as_written, result.structured) = Some(call.structured(text, schema).await?).unzip();
    } else if schema.is_some() {
        return Err(call.reject("no structured content, although its tool has an output schema"));
    }
    call.outcome = match result.is_error {
        true => call.guest_failed(),
        false => Outcome::Ok,
    };
    let Some(hints) = call.denial_hints() else {
        if result.content.is_empty() {
            result.content.extend(as_written.map(Content::text));
        }
        return Ok(result);
    };
    // Claude Code and Codex show a model no text if there is structured content, so that becomes
    // text too. Under an output schema, only an error may come without it.
    result.structured = None;
    let as_text = as_written.map(Content::text);
    let as_text = as_text.filter(|text| !result.content.contains(text));
    result.content.extend(as_text);
    if schema.is_some() {
        result.is_error = true;
        let name = &item.listed.name;
        result.content.push(Content::text(format!(
            "{name} ran, but was refused something, so the result above may be incomplete."
        )));
    }
    result.content.push(Content::text(hints));
    Ok(result)
}

fn unknown(what: &str, name: &str, known: &[Arc<Listed>]) -> Unanswered {
    let near = names::nearest(name, known.iter().map(|listed| listed.name.as_str()));
    let hint = near
        .map(|near| format!(". Did you mean {near}?"))
        .unwrap_or_default();
    Unanswered::Unknown(format!("Unknown {what}: {}{hint}", clipped(name, 200)))
}
