//! Sends one plugin's requests and reads their responses, under its grants and limits.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response, StatusCode, header};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::upgrade::OnUpgrade;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::mask::{Masker, Secrets};
use super::request::{self, Allowed};
use super::{Body, Egress, Error, Reply, credentials, error};
use crate::policy::{Denial, Incidents, Limit, RateLimiter, Settings};

/// How much of a body is fetched before its reader asks, so that small ones free their turn.
const READ_AHEAD: usize = 128 << 10;
/// How often a waiting request checks that its turn can still come.
const STALL_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Its requests share the plugin's `parallel_requests`. Making one costs no system call.
pub struct HttpClient {
    pub(super) egress: Arc<Egress>,
    pub(super) settings: Arc<Settings>,
    pub(super) incidents: Incidents,
    pub(super) secrets: Option<Secrets>,
    pub(super) revoked: CancellationToken,
    turns: Semaphore,
    /// Cloned by each response that holds a turn and waits to be read.
    stalled: Arc<()>,
    /// A process can fail without end, and must not push other plugins' lines out of the log.
    failures: RateLimiter,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// How long to wait for the response's head, and then for each part of its body.
    pub head_timeout: Option<Duration>,
    pub read_timeout: Option<Duration>,
    /// Lifts the `body` limit from a `text/event-stream` response. Its reader bounds each event.
    pub endless_events: bool,
}

/// Part of a body, and the share of the read-ahead that it takes up.
type Chunk = Result<(Bytes, OwnedSemaphorePermit), Error>;

impl HttpClient {
    pub fn new(
        egress: &Arc<Egress>,
        settings: &Arc<Settings>,
        incidents: &Incidents,
        revoked: &CancellationToken,
    ) -> Result<Arc<Self>, Error> {
        let spellings = credentials::spellings(&settings.grants.credentials);
        Ok(Arc::new(Self {
            egress: egress.clone(),
            settings: settings.clone(),
            incidents: incidents.clone(),
            secrets: Secrets::new(&spellings).map_err(Error::internal)?,
            revoked: revoked.clone(),
            turns: Semaphore::new(settings.limits.parallel_requests as usize),
            stalled: Arc::default(),
            failures: RateLimiter::new(5, 50),
        }))
    }

    /// Checks a request with an absolute URI and starts it: `client.send(request, options)?.await`.
    /// Dropping the future, or the body that it gives, ends the exchange. So does a revoke.
    pub fn send<B: http_body::Body<Data = Bytes> + Send + 'static>(
        self: &Arc<Self>,
        request: Request<B>,
        options: Options,
    ) -> Result<impl Future<Output = Reply> + Send + use<B>, Error> {
        let (head, body) = request.into_parts();
        let allowed = request::prepare(head, &self.settings.grants).map_err(|it| self.note(it))?;
        let body = body.map_err(|_| Error::Incomplete).boxed_unsync();
        let (give_head, head) = oneshot::channel();
        let (give_chunk, mut chunks) = mpsc::unbounded_channel();
        let (this, revoked, cut_off) = (self.clone(), self.revoked.clone(), give_chunk.clone());
        let exchange = async move {
            let (_turn, head, response) = match this.exchange(allowed, body, options).await {
                Ok(sent) => sent,
                Err(error) => return drop(give_head.send(Err(error))),
            };
            let _ = give_head.send(Ok(head));
            if let Some(response) = response
                && let Err(error) = this.receive(response, options, &give_chunk).await
            {
                let _ = give_chunk.send(Err(error));
            }
        };
        let runtime = self.egress.runtime.handle().map_err(Error::internal)?;
        let task = AbortOnDropHandle::new(runtime.spawn(async move {
            tokio::select! {
                biased;
                () = revoked.cancelled() => drop(cut_off.send(Err(Error::Revoked))),
                () = exchange => {}
            }
        }));
        Ok(async {
            let head = head.await.map_err(|_| Error::Revoked)??;
            let frames = stream::poll_fn(move |context| {
                let _runs_while_the_body_lives = &task;
                let chunk = chunks.poll_recv(context);
                chunk.map_ok(|(bytes, _)| Frame::data(bytes))
            });
            Ok(head.map(|()| StreamBody::new(frames).boxed_unsync()))
        })
    }

    /// Gives the response twice: its masked head, and itself if it has a body.
    async fn exchange(
        &self,
        allowed: Allowed,
        body: Body,
        options: Options,
    ) -> Result<(SemaphorePermit<'_>, Response<()>, Option<reqwest::Response>), Error> {
        let mut request = allowed.request;
        let origin = request::origin_of(request.url());
        let route = self.egress.route(request.url(), allowed.public_only);
        let upgrades = request.headers().contains_key(header::UPGRADE);
        let pool = (self.egress).pool(route.map_err(|it| self.note(it))?, upgrades)?;
        let is_head = request.method() == Method::HEAD;
        self.attach(&mut request, body);
        let turn = self.take_turn().await?;
        let sent = within(options.head_timeout, pool.execute(request)).await?;
        let response = sent.map_err(|error| self.failed(&origin, &error))?;

        let bodiless = [StatusCode::NO_CONTENT, StatusCode::NOT_MODIFIED];
        let has_body = !is_head && !bodiless.contains(&response.status());
        if has_body {
            self.check_readable(&response, &origin)?;
        }
        let mut head = Response::new(());
        *head.status_mut() = response.status();
        *head.headers_mut() = match &self.secrets {
            Some(secrets) => secrets.mask_headers(response.headers()),
            None => response.headers().clone(),
        };
        if let Some(upgrade) = response
            .extensions()
            .get::<OnUpgrade>()
            .filter(|_| upgrades)
        {
            head.extensions_mut().insert(upgrade.clone());
        }
        Ok((turn, head, has_body.then_some(response)))
    }

    fn attach(&self, request: &mut reqwest::Request, body: Body) {
        let method = request.method().clone();
        let headers = request.headers_mut();
        if body.is_end_stream() {
            if [Method::POST, Method::PUT, Method::PATCH].contains(&method) {
                headers.insert(header::CONTENT_LENGTH, 0.into());
            }
            return;
        }
        if let Some(length) = body.size_hint().exact() {
            headers.insert(header::CONTENT_LENGTH, length.into());
        }
        let only_asks = [Method::GET, Method::HEAD].contains(&method);
        if only_asks && !headers.contains_key(header::CONTENT_LENGTH) {
            // Many guests open a body for every request, write nothing to it and never finish it.
            tokio::spawn(refuse_data(body, self.incidents.clone()));
            return;
        }
        let (sender, mut chunks) = mpsc::channel(1);
        tokio::spawn(upload(body, self.meter(), sender));
        let chunks = stream::poll_fn(move |context| chunks.poll_recv(context));
        *request.body_mut() = Some(reqwest::Body::wrap_stream(chunks));
    }

    async fn take_turn(&self) -> Result<SemaphorePermit<'_>, Error> {
        let mut turn = pin!(self.turns.acquire());
        loop {
            if let Ok(turn) = timeout(STALL_CHECK_INTERVAL, &mut turn).await {
                return turn.map_err(Error::internal);
            }
            if Arc::strong_count(&self.stalled) > self.settings.limits.parallel_requests as usize {
                self.incidents.exceed(Limit::ParallelRequests);
                return Err(Error::TooManyRequests);
            }
        }
    }

    fn check_readable(&self, response: &reqwest::Response, origin: &str) -> Result<(), Error> {
        self.meter().add(response.content_length().unwrap_or(0))?;
        // The client removes the header where it decodes the body.
        let codings = response.headers().get_all(header::CONTENT_ENCODING);
        if self.secrets.is_some() && codings.iter().any(|coding| coding != "identity") {
            return Err(self.note(Error::Denied(Denial::Forbidden(format!(
                "read a response from {origin} in a Content-Encoding other than gzip or deflate, \
                 because it cannot be checked for secrets"
            )))));
        }
        Ok(())
    }

    async fn receive(
        &self,
        mut response: reqwest::Response,
        options: Options,
        reader: &mpsc::UnboundedSender<Chunk>,
    ) -> Result<(), Error> {
        let origin = request::origin_of(response.url());
        let room = &Arc::new(Semaphore::new(READ_AHEAD));
        let hand_over = |chunk: Bytes| async move {
            if !chunk.is_empty() {
                // Tiny chunks cost more to keep than their length.
                let size = chunk.len().clamp(256, READ_AHEAD) as u32;
                let _stall = self.stalled.clone();
                let share = room.clone().acquire_many_owned(size).await;
                let _ = reader.send(Ok((chunk, share.map_err(Error::internal)?)));
            }
            Ok::<_, Error>(())
        };
        let mut meter = self.meter();
        let media = response.headers().get(header::CONTENT_TYPE);
        let is_events = media.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        if is_events && options.endless_events {
            meter.left = u64::MAX;
        }
        let mut masker = self.secrets.as_ref().map(Secrets::masker);
        while let Some(chunk) = (within(options.read_timeout, response.chunk()).await?)
            .map_err(|error| self.failed(&origin, &error))?
        {
            meter.add(chunk.len() as u64)?;
            hand_over(masker.as_mut().map(|it| it.next(&chunk)).unwrap_or(chunk)).await?;
        }
        hand_over(masker.map(Masker::finish).unwrap_or_default()).await
    }

    fn meter(&self) -> Meter {
        Meter {
            left: self.settings.limits.body,
            incidents: self.incidents.clone(),
        }
    }

    pub(super) fn note(&self, error: Error) -> Error {
        if let Error::Denied(denial) = &error {
            self.incidents.deny(denial.clone());
        }
        error
    }

    pub(super) fn log_failure(&self, what: &str, origin: &str, cause: &str) {
        if self.failures.allows() {
            let plugin = &self.settings.name;
            tracing::info!(plugin, "{what} {origin} failed: {cause}");
        }
    }

    fn failed(&self, origin: &str, error: &reqwest::Error) -> Error {
        self.log_failure("a request to", origin, &error::cause(error));
        match Error::find_in(error) {
            Some(Error::NotPublic) => self.note(Error::private(origin)),
            Some(known) => known,
            None if error.is_timeout() => Error::ConnectTimeout,
            None if error.is_connect() => Error::Unreachable,
            None => Error::Protocol,
        }
    }
}

/// The request has left without this body, so its answer is not the one that a writer expects.
async fn refuse_data(mut body: Body, incidents: Incidents) {
    while let Some(Ok(frame)) = body.frame().await {
        if frame.data_ref().is_some_and(|data| !data.is_empty()) {
            let action = "send a body with a GET or HEAD request that has no Content-Length";
            return incidents.deny(Denial::Forbidden(action.into()));
        }
    }
}

/// The client lets go of a body once it has all that it will send. Were the guest's stream to
/// close then, its last flush would fail or not by chance, so the rest is read and thrown away.
async fn upload(body: Body, mut meter: Meter, client: mpsc::Sender<Result<Bytes, Error>>) {
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        match chunk.and_then(|bytes| meter.add(bytes.len() as u64).map(|()| bytes)) {
            Ok(bytes) => drop(client.send(Ok(bytes)).await),
            error => return drop(client.send(error).await),
        }
    }
}

/// Counts one body's bytes against the limit.
struct Meter {
    left: u64,
    incidents: Incidents,
}

impl Meter {
    fn add(&mut self, length: u64) -> Result<(), Error> {
        let left = self.left.checked_sub(length).ok_or(Error::TooLarge);
        self.left = left.inspect_err(|_| self.incidents.exceed(Limit::Body))?;
        Ok(())
    }
}

async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Result<T, Error> {
    match limit {
        Some(limit) => (timeout(limit, work).await).map_err(|_| Error::ReadTimeout),
        None => Ok(work.await),
    }
}
