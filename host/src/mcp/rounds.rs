//! A tool call, resource read or prompt, through as many rounds as the plugin needs.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{ErrorCode, InputRequests, InputRequiredResult, InputResponses};
use serde_json::{Value, json};

use super::Server;
use super::client::ClientHandle;
use super::question::{self, APPROVAL_KEY, Approval, Continuation, Question};
use super::target::{Resource, Target};
use crate::catalog::{RefusalReason, Request, RequestError};
use crate::model;

/// How often the server asks on a plugin's behalf within one request.
const MAX_ROUNDS: usize = 16;

const ASKING_HINT: &str = "use a client that has elicitation (and on HTTP accepts text/event-stream), \
     as the toolcrib command does in a terminal";

/// How a round ends.
pub enum Step<T> {
    Done(T),
    Ask(Box<Question>),
}

/// A way to put questions to the client while a call waits.
pub trait Asker: Sync {
    /// An error says why there is no answer.
    fn ask(
        &self,
        requests: InputRequests,
    ) -> impl Future<Output = Result<InputResponses, String>> + Send;
}

pub struct Rounds<T> {
    pub server: Arc<Server>,
    pub target: T,
    pub client: Arc<ClientHandle>,
    /// For the next round.
    pub request: Request,
    pub approval: Option<Approval>,
}

impl<T> Drop for Rounds<T> {
    fn drop(&mut self) {
        self.client.detach();
    }
}

impl<T: Target> Rounds<T> {
    /// Runs one round, after taking in the answers to the one before, if there was one.
    pub async fn step(
        &mut self,
        continuation: Option<Continuation>,
        answers: InputResponses,
    ) -> Result<Step<T::Output>, ErrorData> {
        let mut request = self.request.clone();
        if (continuation.is_some() || !answers.is_empty())
            && let Err(reason) = self.resume(continuation, answers, &mut request)
        {
            return self.target.refuse(reason).map(Step::Done);
        }
        let attempt = self
            .target
            .attempt(&self.server.catalog, request, &self.client.version);
        // Every future around this one would otherwise be as large, and be copied.
        match Box::pin(attempt).await {
            Ok(output) => Ok(Step::Done(output)),
            Err(failure) => self.follow_up(failure),
        }
    }

    /// An error says why the call must not run.
    fn resume(
        &mut self,
        continuation: Option<Continuation>,
        mut answers: InputResponses,
        request: &mut Request,
    ) -> Result<(), String> {
        self.approval = None;
        if let Some(Continuation {
            plugin,
            state,
            approval,
            confirmations,
        }) = continuation
        {
            let snapshot = self.server.catalog.snapshot();
            // What was said to one plugin does not go to another that has taken over the name.
            if self
                .target
                .owner(&snapshot, &request.caller)
                .is_some_and(|owner| owner != plugin)
            {
                return Ok(());
            }
            request.state = state;
            for (key, answer) in &mut answers {
                if confirmations.contains(key) {
                    *answer = question::without_approval_field(answer);
                }
            }
            if let Some(Approval { digest, given }) = approval {
                if !given {
                    match answers.get(APPROVAL_KEY) {
                        Some(answer) if question::is_approved(answer) => {}
                        Some(_) => {
                            self.record_refusal(&plugin, RefusalReason::Declined);
                            let name = self.target.name();
                            return Err(format!(
                                "The user did not approve {name}, so it was not run."
                            ));
                        }
                        None => return Ok(()),
                    }
                }
                request.approved = Some(digest.clone());
                self.approval = Some(Approval {
                    digest,
                    given: true,
                });
                if !given {
                    return Ok(());
                }
            }
        }
        let answer = |(key, value): (String, Value)| model::Answer {
            key,
            value: value.to_string(),
        };
        request.answers = answers.into_iter().map(answer).collect();
        Ok(())
    }

    /// Audits the end of a call that the catalog does not see.
    pub fn record_refusal(&self, plugin: &str, reason: RefusalReason) {
        let refusal = (self.request).refusal(T::METHOD, self.target.name(), plugin, reason);
        self.server.catalog.record_refusal(refusal);
    }

    fn follow_up(&mut self, failure: RequestError) -> Result<Step<T::Output>, ErrorData> {
        let refuse = |reason| self.target.refuse(reason).map(Step::Done);
        let name = self.target.name();
        let question = match failure {
            RequestError::NeedsApproval {
                plugin,
                digest,
                arguments,
            } => {
                let question = Question::approval(plugin, digest, name, &arguments);
                if question.lacking(&self.client.declared()).is_some() {
                    self.record_refusal(&question.continuation.plugin, RefusalReason::NotApproved);
                    return refuse(format!(
                        "{name} needs the user's approval, but this client cannot ask for it, so it was not run.\n\
                         hint: {ASKING_HINT}, or change `confirm` under [plugins.{}]",
                        question.continuation.plugin
                    ));
                }
                question
            }
            RequestError::InputRequired { plugin, input } => {
                match Question::from_plugin(plugin, input, self.approval.take()) {
                    Ok(question) => question,
                    Err(reason) => return refuse(reason),
                }
            }
            RequestError::NotFound(message) if T::METHOD == Resource::METHOD => {
                return Err(ErrorData::resource_not_found(
                    message,
                    Some(json!({ "uri": name })),
                ));
            }
            failure => return Err(error(failure)),
        };
        let Some((feature, required)) = question.lacking(&self.client.declared()) else {
            return Ok(Step::Ask(Box::new(question)));
        };
        let plugin = question.continuation.plugin;
        let mut reason = format!("{plugin} needs {feature}, which this client does not offer.");
        if required.get("elicitation").is_some() {
            reason = format!("{reason}\nhint: {ASKING_HINT}");
        }
        if self.client.version.has_initialize() {
            return refuse(reason);
        }
        Err(missing_capability(reason, required))
    }

    /// Goes on from `step` to the end, putting each question to `asker`.
    pub async fn converse(
        &mut self,
        mut step: Step<T::Output>,
        asker: &impl Asker,
    ) -> Result<T::Output, ErrorData> {
        for round in 1.. {
            let Question {
                requests,
                continuation,
            } = match step {
                Step::Done(output) => return Ok(output),
                Step::Ask(question) if round <= MAX_ROUNDS => *question,
                Step::Ask(_) => break,
            };
            step = match asker.ask(requests).await {
                Ok(answers) => self.step(Some(continuation), answers).await?,
                Err(why) => {
                    if continuation
                        .approval
                        .is_some_and(|approval| !approval.given)
                    {
                        self.record_refusal(&continuation.plugin, RefusalReason::NotApproved);
                    }
                    let name = self.target.name();
                    return self
                        .target
                        .refuse(format!("{name} needed an answer, but {why}."));
                }
            };
        }
        let name = self.target.name();
        self.target.refuse(format!(
            "{name} still asked for input after the limit of {MAX_ROUNDS} rounds."
        ))
    }

    /// Hands a question to a client that will come back with the answers.
    pub async fn suspend(&self, question: Question) -> InputRequiredResult {
        let binding = self.binding().await;
        let seal = &self.server.seal;
        let state = seal.close(question.continuation, &self.request.caller.id, &binding);
        let requests = Some(question.requests).filter(|requests| !requests.is_empty());
        InputRequiredResult::new(requests, Some(state))
    }

    /// What a client came back with.
    pub async fn unseal(
        &self,
        state: Option<String>,
        answers: Option<InputResponses>,
    ) -> Result<(Option<Continuation>, InputResponses), ErrorData> {
        let answers = answers.unwrap_or_default();
        let bad = |_: &ErrorData| self.record_refusal("", RefusalReason::BadRequest);
        check_answers(&answers).inspect_err(bad)?;
        let Some(state) = state else {
            return Ok((None, answers));
        };
        let binding = self.binding().await;
        let seal = &self.server.seal;
        Ok(
            match seal
                .open(&state, &self.request.caller.id, &binding)
                .inspect_err(bad)?
            {
                Some(continuation) => (Some(continuation), answers),
                None => (None, InputResponses::new()),
            },
        )
    }

    /// What must be the same in the next round.
    async fn binding(&self) -> Vec<u8> {
        let (catalog, caller) = (&self.server.catalog, &self.request.caller);
        // The box keeps this rare path out of every call's future.
        let arguments = Box::pin(self.target.canonical_arguments(catalog, caller)).await;
        format!("{}{arguments}", json!([T::METHOD, self.target.name()])).into_bytes()
    }
}

pub fn check_answers(answers: &InputResponses) -> Result<(), ErrorData> {
    match answers.iter().find(|(_, answer)| !answer.is_object()) {
        Some((key, _)) => Err(ErrorData::invalid_params(
            format!("inputResponses.{key:.64} must be an object"),
            None,
        )),
        None => Ok(()),
    }
}

pub fn missing_capability(message: String, required: Value) -> ErrorData {
    let data = json!({ "requiredCapabilities": required });
    ErrorData::new(
        ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
        message,
        Some(data),
    )
}

/// The error for a request that cannot have another round.
pub fn error(failure: RequestError) -> ErrorData {
    match failure {
        RequestError::Unknown(message)
        | RequestError::NotFound(message)
        | RequestError::InvalidArguments(message) => ErrorData::invalid_params(message, None),
        RequestError::Failed(message) => ErrorData::internal_error(message, None),
        RequestError::Rpc(it) => ErrorData::new(ErrorCode(it.code), it.message, it.data),
        RequestError::Forward { tool, .. } => {
            ErrorData::internal_error(format!("this request cannot be passed on to {tool}"), None)
        }
        RequestError::NeedsApproval { plugin, .. } | RequestError::InputRequired { plugin, .. } => {
            let message =
                format!("{plugin} asked for input, which this kind of request cannot carry");
            ErrorData::internal_error(message, None)
        }
    }
}
