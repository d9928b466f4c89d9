//! Runs one call: makes its request, sends it under the breaker, and gives a page of the reply.

mod body;
mod exchange;
mod pages;
mod reply;
mod request;
mod style;

use std::sync::Arc;

use async_trait::async_trait;
use http::{Method, Response, StatusCode};
use http_body_util::BodyExt;
use url::Position;

pub use self::exchange::{MOST_REDIRECTS, origin_of};
use self::pages::{Cursor, Replies};
use self::reply::Payload;
pub use self::request::Request;
use super::Api;
use super::operation::{CURSOR, only_reads};
use crate::egress::{Body, Error, HttpClient, Options};
use crate::json::{self, Json, Node};
use crate::model::{self, Content, Failure, ResourceContents, ToolResult};
use crate::policy::net::{self, Reach};
use crate::policy::text::clipped;
use crate::policy::{Denial, Incidents, Limit, Need, Placement, Settings};
use crate::providers::breaker::{Breaker, Try};
use crate::providers::{CallContext, PluginContext, Reply, Runner, Stop};

/// About 10,000 tokens of JSON.
const PAGE_SIZE: u64 = 32 << 10;
const SMALLEST_PAGE: u64 = 256;

/// A larger reply is read on another thread.
const LARGE_REPLY: usize = 256 << 10;

pub struct ApiRunner {
    api: Arc<Api>,
    plugin: Arc<PluginContext>,
    /// The plugin's own, with a grant for the API's origin.
    settings: Arc<Settings>,
    breaker: Breaker,
    replies: Replies,
}

/// A response that has been read to its end.
struct Answer {
    status: StatusCode,
    head: Vec<String>,
    payload: Payload,
}

#[async_trait]
impl Runner for ApiRunner {
    async fn call_tool(
        &self,
        name: &str,
        arguments: &Json,
        call: CallContext,
    ) -> Reply<ToolResult> {
        let (operation, arguments) = (&self.api.operations[name], arguments.root());
        let is_repeatable = only_reads(&operation.method);
        let key = |id: &str| [call.caller.id.clone(), name.to_owned(), id.to_owned()];
        let cursor = cursor(arguments)?;
        if let Some(cursor) = &cursor {
            match self.replies.find(&key(&cursor.id)) {
                Some(text) => return self.page(&text, cursor),
                None if is_repeatable => {}
                None => {
                    let lost = "The rest of that reply is no longer kept. The operation was not run again.";
                    return Err(Failure::Failed(lost.into()).into());
                }
            }
        }

        let limit = usize::try_from(self.settings.limits.body).unwrap_or(usize::MAX);
        let request = Request::of(&self.api, operation, arguments, limit);
        let request = request.map_err(Failure::InvalidArguments)?;
        if request.body.len() > limit {
            return Err(Stop::Limit(Limit::Body));
        }
        let incidents = Incidents::default();
        call.usage.follow(&incidents);
        let (egress, revoked) = (&self.api.egress, &self.plugin.revoked);
        let settings = self.settings.for_caller(&call.caller);
        let client = HttpClient::new(egress, &settings, &incidents, revoked);
        let client = client.map_err(|error| Failure::Failed(error.to_string()))?;
        let attempt = || self.attempt(&request, &client, &incidents);
        let answer = self.breaker.run(is_repeatable, attempt).await?;

        if !answer.status.is_success() && answer.status != StatusCode::NOT_MODIFIED {
            return Ok(self.error(answer));
        }
        let Answer { head, payload, .. } = answer;
        let mut result = ToolResult::default();
        match payload {
            Payload::Text { text, .. } if cursor.is_some() || text.len() > self.page_size() => {
                let (id, offset) = (pages::id_of(&text), 0);
                let cursor = cursor.unwrap_or_else(|| Cursor {
                    id: id.clone(),
                    offset,
                });
                if cursor.id != id {
                    return Err(changed());
                }
                result = self.page(&text, &cursor)?;
                self.replies
                    .keep(key(&id), Arc::new(text), &self.plugin.account);
            }
            _ if cursor.is_some() => return Err(changed()),
            Payload::Text { text, is_object } => {
                result.structured = is_object.then(|| text.clone());
                result.content.push(Content::text(text));
            }
            Payload::Binary(block) => result.content.push(block),
            Payload::Empty => {}
        }
        if result.content.is_empty() || head.len() > 1 {
            result.content.push(Content::text(head.join("\n")));
        }
        Ok(result)
    }
}

fn cursor(arguments: Node<'_>) -> Reply<Option<Cursor>> {
    let text = arguments.get(CURSOR).and_then(Node::as_str);
    let text = text.filter(|text| !text.is_empty());
    text.map(|text| Cursor::parse(&text).ok_or_else(bad_cursor))
        .transpose()
}

fn bad_cursor() -> Stop {
    Failure::InvalidArguments(format!(
        "`{CURSOR}` takes only a value that a cut reply gave"
    ))
    .into()
}

fn changed() -> Stop {
    let text =
        format!("The reply has changed since its first page. Start again without `{CURSOR}`.");
    Failure::Failed(text).into()
}

impl ApiRunner {
    pub fn new(api: Arc<Api>, plugin: &Arc<PluginContext>) -> Self {
        let mut settings = Settings::clone(&plugin.settings);
        // Under a wildcard, an address that only the document chose must be public.
        let grant = match api.is_base_named {
            true => api.base.origin(),
            false => "*".into(),
        };
        if settings.withheld.is_none() {
            settings.grants.net.extend(grant.parse().ok());
        }
        Self {
            breaker: Breaker::new(&api.home, &settings),
            settings: Arc::new(settings),
            replies: Replies::default(),
            plugin: plugin.clone(),
            api,
        }
    }

    /// A page is in a result twice, as text and as structured content.
    fn page_size(&self) -> usize {
        let size = self.api.page_size.unwrap_or(PAGE_SIZE);
        size.min(self.settings.limits.output / 3).max(SMALLEST_PAGE) as usize
    }

    fn page(&self, text: &str, cursor: &Cursor) -> Reply<ToolResult> {
        Ok(ToolResult {
            content: pages::page(text, cursor, self.page_size()).ok_or_else(bad_cursor)?,
            ..ToolResult::default()
        })
    }

    async fn attempt(
        &self,
        first: &Request,
        client: &Arc<HttpClient>,
        incidents: &Incidents,
    ) -> Try<Answer> {
        let mut response = match first.send(client, Options::default()).await {
            Ok(response) => response,
            Err(error) => return self.unanswered(error),
        };
        // From here on the API may have acted, and every error says so.
        let status = response.status();
        let after = |what: String| {
            let name = &self.settings.name;
            Try::Answered(Err(Failure::Failed(format!(
                "{name} answered {status}, but {what}"
            ))
            .into()))
        };
        let (mut request, mut redirects) = (first.clone(), 0);
        while let Some(next) = request.redirected(&response) {
            drop(response);
            let origin = origin_of(&next.url);
            if redirects == MOST_REDIRECTS {
                return after(format!("it redirects more than {MOST_REDIRECTS} times."));
            }
            if !self.may_reach(&next) {
                if net::names_one_host(&next.url) {
                    incidents.deny(Denial::Net(origin));
                }
                return after("its redirect leads away from the API.".into());
            }
            response = match next.send(client, Options::default()).await {
                Ok(response) => response,
                Err(error) => return after(format!("its redirect to {origin} failed: {error}.")),
            };
            (request, redirects) = (next, redirects + 1);
        }
        let (last, headers) = (response.status(), response.headers().clone());
        match self.read(&request, response).await {
            Ok(answer) => Try::of_status(last, &headers, Ok(answer)),
            Err(Unread::Limit(limit)) => {
                let hint = self.api.home.hints().limit(&self.settings, limit);
                after(format!("its reply was not read.\n{hint}"))
            }
            Err(Unread::Cut(Error::Revoked)) => Try::Stopped(Stop::Revoked),
            Err(Unread::Cut(error)) => {
                let cause = format!("it answered {status}, but its reply broke off: {error}");
                Try::failed(cause, true)
            }
        }
    }

    fn may_reach(&self, request: &Request) -> bool {
        request.url.origin() == self.api.base.url().origin()
            || net::reach(&self.plugin.settings.grants.net, &request.url) != Reach::Denied
    }

    fn unanswered(&self, error: Error) -> Try<Answer> {
        let origin = self.api.base.origin();
        let refusal = |text: String| Try::Stopped(Failure::Failed(text).into());
        match error {
            Error::Revoked => Try::Stopped(Stop::Revoked),
            Error::TooLarge => {
                let (name, hints) = (&self.settings.name, self.api.home.hints());
                let hint = hints.limit(&self.settings, Limit::Body);
                let text = format!("{name} answered, but its reply was not read.\n{hint}");
                Try::Answered(Err(Failure::Failed(text).into()))
            }
            Error::TooManyRequests => Try::Stopped(Stop::Limit(Limit::ParallelRequests)),
            // The catalog words a denial, with its hint.
            Error::Denied(_) => refusal(String::new()),
            Error::InvalidUrl | Error::NotPublic | Error::Internal(_) => {
                refusal(format!("The request to {origin} was not sent: {error}."))
            }
            Error::Dns(_)
            | Error::Unreachable
            | Error::Refused
            | Error::ConnectTimeout
            | Error::Certificate => {
                Try::failed(format!("cannot connect to {origin}: {error}"), false)
            }
            _ => Try::failed(
                format!("a request to {origin} got no answer: {error}"),
                true,
            ),
        }
    }

    async fn read(&self, request: &Request, response: Response<Body>) -> Result<Answer, Unread> {
        let (head, mut body) = response.into_parts();
        let (mut data, mut held) = (Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await {
            let chunk = match frame {
                Ok(frame) => frame.into_data().unwrap_or_default(),
                Err(Error::TooLarge) => return Err(Unread::Limit(Limit::Body)),
                Err(error) => return Err(Unread::Cut(error)),
            };
            data.extend_from_slice(&chunk);
            while data.len() > (held.len() + 1) * LARGE_REPLY {
                let bytes = LARGE_REPLY * (1 + json::MEMORY_PER_BYTE);
                let more = self.plugin.account.reserve(bytes as u64);
                held.push(more.ok_or(Unread::Limit(Limit::ServerMemory))?);
            }
        }
        let is_head = request.method == Method::HEAD;
        let (status, lines) = (
            head.status,
            reply::head(head.status, &head.headers, is_head),
        );
        // A redirect's query may hold a signature.
        let uri = request.url[..Position::AfterPath].to_owned();
        let is_large = !held.is_empty();
        let read = move || {
            let _held = held;
            Payload::read(&head.headers, data, uri)
        };
        let payload = match is_large {
            true => (tokio::task::spawn_blocking(read).await)
                .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
            false => read(),
        };
        Ok(Answer {
            head: lines,
            status,
            payload,
        })
    }

    /// The API's own words, and for a refusal the command that sets a credential.
    fn error(&self, answer: Answer) -> ToolResult {
        let mut lines = answer.head;
        let words = match answer.payload {
            Payload::Text { text, .. } => Some(text),
            // An error page in an encoding that it does not declare still tells something.
            Payload::Binary(Content::Embedded(ResourceContents {
                body: model::Body::Binary(bytes),
                ..
            })) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        };
        if let Some(text) = &words {
            let start = clipped(text, self.page_size());
            lines.push(start.into());
            if start.len() < text.len() {
                lines.push(format!(
                    "[The first {} bytes of {}.]",
                    start.len(),
                    text.len()
                ));
            }
        }
        let (grants, origin) = (&self.settings.grants, self.api.base.url().origin());
        let needs = self.api.description.manifest.needs.iter();
        let mut unmet: Vec<Need> = needs
            .filter(|it| !it.is_met(grants, None))
            .cloned()
            .collect();
        let has_none = grants.credentials.iter().all(|it| it.origin != origin);
        if unmet.is_empty() && has_none && answer.status == StatusCode::UNAUTHORIZED {
            let origin = self.api.base.origin();
            unmet.push(Need::for_credential(
                &origin,
                &Placement::Bearer,
                String::new(),
            ));
        }
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&answer.status) {
            let hints = self.api.home.hints();
            let commands = unmet
                .iter()
                .filter_map(|it| it.command(&self.settings.name, &hints));
            lines.extend(commands.map(|command| format!("hint: {command}")));
        }
        ToolResult::of_text(lines.join("\n"), true)
    }
}

/// Why a response's body is not there.
enum Unread {
    Limit(Limit),
    Cut(Error),
}
