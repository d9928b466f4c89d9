//! Getting prompts and completing arguments.

use serde_json::json;

use super::pipeline::Call;
use super::snapshot::Route;
use super::{Catalog, Request, RequestError};
use crate::model::{Completion, CompletionQuery, Content, Message, Object, PromptResult, Subject};
use crate::policy::text::clipped;

const GET_PROMPT: &str = "prompts/get";
const COMPLETE: &str = "completion/complete";

/// MCP allows no more in one completion.
const MOST_COMPLETIONS: usize = 100;

impl Catalog {
    pub async fn get_prompt(
        &self,
        name: &str,
        arguments: &Object,
        request: Request,
    ) -> Result<PromptResult, RequestError> {
        let Route { plugin, item } = self.prompt_route(GET_PROMPT, name, &request).await?;
        let prompt = &plugin.description().prompts[item.index];
        let mut call = Call::start(self, &plugin, GET_PROMPT, name, request);
        if let Some((name, _)) = arguments.iter().find(|(_, value)| !value.is_string()) {
            return Err(call.invalid(&format!("`{}` is not a string", clipped(name, 100))));
        }
        let mut required = prompt.arguments.iter().filter(|it| it.required);
        if let Some(missing) = required.find(|it| !arguments.contains_key(&it.name)) {
            return Err(call.invalid(&format!("`{}` is required", missing.name)));
        }
        let json = json!(arguments).to_string();
        let got = call.run(true, |runner, call| {
            runner.get_prompt(&prompt.name, &json, call)
        });
        let mut result = got.await?;
        result
            .messages
            .extend(call.denial_hints().map(|hints| Message {
                role: "user".into(),
                content: Content::text(hints),
            }));
        Ok(result)
    }

    /// A prompt goes by its listed name.
    pub async fn complete(
        &self,
        mut query: CompletionQuery,
        request: Request,
    ) -> Result<Completion, RequestError> {
        let (plugin, target) = match &mut query.subject {
            Subject::Prompt(name) => {
                let Route { plugin, item } = self.prompt_route(COMPLETE, name, &request).await?;
                let own = plugin.description().prompts[item.index].name.clone();
                (plugin, std::mem::replace(name, own))
            }
            Subject::Template(uri) => self.owner(COMPLETE, uri, &request).await?,
        };
        let mut call = Call::start(self, &plugin, COMPLETE, &target, request);
        let mut completion = call
            .run(true, |runner, call| runner.complete(query, call))
            .await?;
        // A completion has no room for a hint, but the log has.
        call.denial_hints();
        completion.has_more |= completion.values.len() > MOST_COMPLETIONS;
        completion.values.truncate(MOST_COMPLETIONS);
        Ok(completion)
    }

    async fn prompt_route(
        &self,
        method: &str,
        name: &str,
        request: &Request,
    ) -> Result<Route, RequestError> {
        let caller = &request.caller;
        let route = self.route(|catalog| catalog.prompt_route(name, caller).cloned());
        route.await.ok_or_else(|| {
            self.record_not_found(request, method, name);
            RequestError::unknown("prompt", name, &self.snapshot().prompts(caller))
        })
    }
}
