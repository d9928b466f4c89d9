//! What each method does. rmcp checks the request's version and shapes the result for it.

use std::sync::Arc;

use futures::future::try_join_all;
use parking_lot::Mutex;
use rmcp::model::*;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use tokio::sync::broadcast::Receiver;

use super::client::ClientHandle;
use super::content::ToolOutput;
use super::message::Verbatim;
use super::rounds::{self, Asker, Rounds, Step};
use super::target::{self, Target};
use super::tasks::{self, Viewer};
use super::{Origin, Server, Session, changes, content, lists, question};
use crate::catalog::{self, Event, FindTools, RefusalReason, RequestError, Snapshot};
use crate::json::Json;
use crate::model;

type Context = RequestContext<RoleServer>;
type Reply<T> = Result<T, ErrorData>;

/// Serves one request.
pub struct Handler {
    pub session: Arc<Session>,
    pub origin: Origin,
    /// For `subscriptions/listen`.
    pub events: Mutex<Option<Receiver<Event>>>,
    /// For `tools/call`.
    pub arguments: Mutex<Option<Arc<Json>>>,
    /// What the result has beside rmcp's fields.
    pub verbatim: Mutex<Option<Verbatim>>,
}

impl Handler {
    fn server(&self) -> &Server {
        &self.session.server
    }

    /// The catalog, once start-up loading is over or has had its time.
    async fn snapshot(&self) -> Arc<Snapshot> {
        self.server().ready().await;
        self.server().catalog.snapshot()
    }

    fn viewer(&self) -> Viewer<'_> {
        Viewer {
            caller: &self.origin.caller,
            snapshot: self.server().catalog.snapshot(),
        }
    }

    fn request(&self, context: Context) -> (catalog::Request, Arc<ClientHandle>) {
        let id = context.id.to_string();
        let traceparent = context.meta.get_traceparent().map(str::to_owned);
        let client = ClientHandle::new(context, self.session.clone(), self.origin.outlet.clone());
        let client = Arc::new(client);
        let request = catalog::Request {
            caller: self.origin.caller.clone(),
            id,
            traceparent: traceparent.or_else(|| self.origin.traceparent.clone()),
            answers: Vec::new(),
            state: None,
            approved: None,
            client: Some(client.clone()),
        };
        (request, client)
    }

    fn call<T>(&self, target: T, context: Context) -> Rounds<T> {
        let (request, client) = self.request(context);
        Rounds {
            server: self.session.server.clone(),
            target,
            client,
            request,
            approval: None,
        }
    }

    /// Turns the call into the one that it stands for, so that approvals and tasks are bound to
    /// that. A result says why there is none.
    async fn forward(&self, call: &mut Rounds<target::Tool>) -> Reply<Option<CallToolResult>> {
        let (catalog, request) = (&self.server().catalog, &call.request);
        let outer = catalog.call_tool(&call.target.name, &call.target.arguments, request.clone());
        let (name, arguments) = match outer.await {
            Err(RequestError::Forward { tool, arguments }) => (tool, arguments),
            Err(error) => return Err(rounds::error(error)),
            Ok(result) => {
                return Ok(Some(
                    content::tool_result(result, &call.client.version).result,
                ));
            }
        };
        // Here the name is an argument, so the model should see that it was wrong.
        if self.snapshot().await.tool(&name, &request.caller).is_none() {
            catalog.record_not_found(request, target::Tool::METHOD, &name);
            let find = catalog::FIND_TOOLS;
            let problem = format!("There is no tool {name:.64}. Search with {find}.");
            return Ok(Some(content::error_result(problem)));
        }
        call.target = target::Tool { name, arguments };
        Ok(None)
    }

    /// Before 2026-07-28 the server asks the client and the request waits. From then on the
    /// question is the result, and the client makes the request again.
    async fn run<T: Target, R>(
        &self,
        mut call: Rounds<T>,
        state: Option<String>,
        answers: Option<InputResponses>,
        done: impl FnOnce(T::Output) -> R,
    ) -> Reply<R>
    where
        R: From<InputRequiredResult>,
    {
        let (continuation, answers) = call.unseal(state, answers).await?;
        match call.step(continuation, answers).await? {
            Step::Done(output) => Ok(done(output)),
            // The box keeps this rare path out of every call's future.
            step if call.client.version.has_initialize() => {
                Box::pin(call.converse(step, self)).await.map(done)
            }
            Step::Ask(question) => Ok(call.suspend(*question).await.into()),
        }
    }
}

impl Asker for Handler {
    async fn ask(&self, requests: InputRequests) -> Result<InputResponses, String> {
        let answers = requests.into_iter().map(|(key, request)| async {
            let request = question::as_server_request(request).ok_or("its request is unknown")?;
            Ok::<_, String>((key, self.session.ask(request, &*self.origin.outlet).await?))
        });
        Ok(try_join_all(answers).await?.into_iter().collect())
    }
}

fn cursor(params: &Option<PaginatedRequestParams>) -> Option<&str> {
    params
        .as_ref()?
        .cursor
        .as_deref()
        .filter(|cursor| !cursor.is_empty())
}

impl ServerHandler for Handler {
    /// Everything is offered, since a plugin that has it may arrive at any time.
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_logging()
            .enable_completions()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_tasks()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("toolcrib", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        _: Context,
    ) -> Reply<InitializeResult> {
        let mut result = self.negotiate_initialize(&params)?;
        // The tasks extension is for 2026-07-28.
        result.capabilities.extensions = None;
        self.session
            .greet(params.with_protocol_version(result.protocol_version.clone()));
        Ok(result)
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Reply<()> {
        *self.session.log_level.lock() = params.level;
        Ok(())
    }

    async fn list_tools(
        &self,
        params: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListToolsResult> {
        let server = self.server();
        let mut result = ListToolsResult::default();
        if server.catalog.find_tools != FindTools::Only {
            let snapshot = self.snapshot().await;
            let tools = snapshot.tools(&self.origin.caller);
            let page;
            (page, result.next_cursor) = lists::page(&tools, cursor(&params))?;
            result.tools = server.tools.get(snapshot.generation, page);
        }
        if cursor(&params).is_none() {
            let own = server.catalog.own_tools().filter_map(|it| lists::typed(it));
            result.tools.splice(..0, own);
        }
        if !content::has_structured_results(&context.protocol_version().unwrap_or_default()) {
            result
                .tools
                .iter_mut()
                .for_each(|tool| tool.output_schema = None);
        }
        Ok(result)
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Reply<CallToolResponse> {
        let arguments = self.arguments.lock().take();
        let tool = target::Tool {
            name: params.name.into_owned(),
            arguments: arguments.unwrap_or_else(|| Json::empty_object().into()),
        };
        let mut call = self.call(tool, context);
        if call.target.name == catalog::CALL_TOOL
            && let Some(result) = Box::pin(self.forward(&mut call)).await?
        {
            return Ok(result.into());
        }
        let done = |output: ToolOutput| {
            *self.verbatim.lock() = output.structured;
            output.result.into()
        };
        let bad = |_: &ErrorData| call.record_refusal("", RefusalReason::BadRequest);
        let Some(task_after) = tasks::task_after(&call).await.inspect_err(bad)? else {
            return self
                .run(call, params.request_state, params.input_responses, done)
                .await;
        };
        let (continuation, answers) = call
            .unseal(params.request_state, params.input_responses)
            .await?;
        Box::pin(tasks::run(call, continuation, answers, task_after, done)).await
    }

    async fn list_prompts(
        &self,
        params: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Reply<ListPromptsResult> {
        let prompts = self.snapshot().await.prompts(&self.origin.caller);
        let (page, next_cursor) = lists::page(&prompts, cursor(&params))?;
        let prompts = page
            .iter()
            .filter_map(|prompt| lists::typed(prompt))
            .collect();
        Ok(ListPromptsResult {
            prompts,
            next_cursor,
            ..Default::default()
        })
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        context: Context,
    ) -> Reply<GetPromptResponse> {
        let prompt = target::Prompt {
            name: params.name,
            arguments: params.arguments.unwrap_or_default(),
        };
        self.run(
            self.call(prompt, context),
            params.request_state,
            params.input_responses,
            Into::into,
        )
        .await
    }

    async fn list_resources(
        &self,
        params: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListResourcesResult> {
        self.server().ready().await;
        let page = self
            .server()
            .catalog
            .list_resources(cursor(&params), self.request(context).0);
        // Unboxed, this would make every request's future as large, and each is copied.
        let page = Box::pin(page).await.map_err(rounds::error)?;
        Ok(ListResourcesResult {
            resources: page.resources.into_iter().map(content::resource).collect(),
            next_cursor: page.next_cursor,
            ..Default::default()
        })
    }

    async fn list_resource_templates(
        &self,
        params: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Reply<ListResourceTemplatesResult> {
        let templates = self.snapshot().await.templates(&self.origin.caller);
        let (page, next_cursor) = lists::page(&templates, cursor(&params))?;
        let resource_templates = page
            .iter()
            .filter_map(|template| lists::typed(template))
            .collect();
        Ok(ListResourceTemplatesResult {
            resource_templates,
            next_cursor,
            ..Default::default()
        })
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        context: Context,
    ) -> Reply<ReadResourceResponse> {
        let call = self.call(target::Resource { uri: params.uri }, context);
        self.run(
            call,
            params.request_state,
            params.input_responses,
            Into::into,
        )
        .await
    }

    async fn complete(
        &self,
        params: CompleteRequestParams,
        context: Context,
    ) -> Reply<CompleteResult> {
        let subject = match params.r#ref {
            Reference::Prompt(prompt) => model::Subject::Prompt(prompt.name),
            Reference::Resource(template) => model::Subject::Template(template.uri),
            _ => {
                let problem = "Only prompts and resources can be completed";
                return Err(ErrorData::invalid_params(problem, None));
            }
        };
        let filled = params.context.and_then(|context| context.arguments);
        let query = model::CompletionQuery {
            subject,
            argument: params.argument.name,
            typed: params.argument.value,
            filled: serde_json::json!(filled.unwrap_or_default()).to_string(),
        };
        let completion = self
            .server()
            .catalog
            .complete(query, self.request(context).0);
        let model::Completion {
            values,
            total,
            has_more,
        } = Box::pin(completion).await.map_err(rounds::error)?;
        let completion = CompletionInfo::with_pagination(values, total, has_more)
            .map_err(|problem| ErrorData::internal_error(problem, None))?;
        Ok(CompleteResult::new(completion))
    }

    /// Any URI is taken, since its plugin may arrive later.
    async fn subscribe(&self, params: SubscribeRequestParams, _: Context) -> Reply<()> {
        self.session.subscriptions.add(params.uri.clone())?;
        changes::tell_plugins(self.server(), &self.origin.caller, &[params.uri]).await;
        Ok(())
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: Context) -> Reply<()> {
        self.session.subscriptions.remove(&params.uri);
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Reply<()> {
        let events = self.events.lock().take();
        if let Some(events) = events {
            Box::pin(changes::listen(
                self.server(),
                &self.origin.caller,
                events,
                subscription,
            ))
            .await;
        }
        Ok(())
    }

    async fn get_task(&self, params: GetTaskParams, _: Context) -> Reply<GetTaskResult> {
        let (task, outcome) = self.server().tasks.get(&params.task_id, &self.viewer())?;
        *self.verbatim.lock() = outcome;
        Ok(GetTaskResult::new(task))
    }

    async fn update_task(&self, params: UpdateTaskParams, _: Context) -> Reply<()> {
        self.server()
            .tasks
            .update(&params.task_id, &self.viewer(), params.input_responses)
    }

    async fn cancel_task(&self, params: CancelTaskParams, _: Context) -> Reply<()> {
        self.server().tasks.cancel(&params.task_id, &self.viewer())
    }

    async fn on_custom_request(&self, request: CustomRequest, _: Context) -> Reply<CustomResult> {
        let message = format!("there is no method {:.64}", request.method);
        Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None))
    }
}
