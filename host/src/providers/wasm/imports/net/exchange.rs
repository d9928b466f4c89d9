//! One allowed request and its response, under the plugin's limits.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::client::{self, Path};
use super::credentials;
use super::request::{self, Allowed, Refusal};
use super::scrub::Secrets;
use crate::policy::Incidents;
use crate::policy::{Denial, Limit, Settings};

/// How much of a body is fetched before the guest asks, so that small ones free their turn.
const READ_AHEAD: usize = 128 << 10;
/// How often a waiting request checks that its turn can still come.
const PATIENCE: Duration = Duration::from_secs(2);

/// What one instance's requests share.
pub struct Link {
    settings: Arc<Settings>,
    incidents: Incidents,
    secrets: Option<Secrets>,
    turns: Semaphore,
    /// Responses that hold a turn and wait for the guest to read.
    stalled: AtomicU32,
}

/// Part of a body, and the share of the read-ahead that it takes up.
type Chunk = Result<(Bytes, OwnedSemaphorePermit), Error>;

impl Link {
    pub fn new(settings: &Arc<Settings>, incidents: &Incidents) -> Result<Self, Error> {
        let spellings = credentials::spellings(&settings.grants.credentials);
        Ok(Self {
            settings: settings.clone(),
            incidents: incidents.clone(),
            secrets: Secrets::new(&spellings).map_err(client::internal)?,
            turns: Semaphore::new(settings.limits.parallel_requests as usize),
            stalled: AtomicU32::new(0),
        })
    }

    /// Dropping the future, or the body that it gives, ends the exchange. So does a revoke.
    pub fn start(
        self: Arc<Self>,
        allowed: Allowed,
        body: WasiBody,
        options: RequestOptions,
        revoked: CancellationToken,
    ) -> Result<impl Future<Output = Result<Response<WasiBody>, Error>> + use<>, Error> {
        let (give_head, head) = oneshot::channel();
        let (give_chunk, mut chunks) = mpsc::unbounded_channel();
        let cut_off = give_chunk.clone();
        let exchange = async move {
            let (_turn, head, response) = match self.send(allowed, body, options).await {
                Ok(sent) => sent,
                Err(error) => return drop(give_head.send(Err(error))),
            };
            let _ = give_head.send(Ok(head));
            if let Some(response) = response
                && let Err(error) = self.receive(response, options, &give_chunk).await
            {
                let _ = give_chunk.send(Err(error));
            }
        };
        let task = AbortOnDropHandle::new(client::runtime()?.spawn(async move {
            tokio::select! {
                biased;
                () = revoked.cancelled() => drop(cut_off.send(Err(Error::HttpRequestDenied))),
                () = exchange => {}
            }
        }));
        Ok(async {
            let head = head.await.map_err(client::internal)??;
            let frames = stream::poll_fn(move |context| {
                let _runs_while_the_body_lives = &task;
                let chunk = chunks.poll_recv(context);
                chunk.map_ok(|(bytes, _)| Frame::data(bytes))
            });
            Ok(head.map(|()| StreamBody::new(frames).boxed_unsync()))
        })
    }

    /// Gives the response twice: its head for the guest, and itself if it has a body.
    async fn send(
        &self,
        allowed: Allowed,
        body: WasiBody,
        options: RequestOptions,
    ) -> Result<(SemaphorePermit<'_>, Response<()>, Option<reqwest::Response>), Error> {
        let mut request = allowed.request;
        let origin = request::origin_of(request.url());
        let private = || Refusal::Denied(Denial::PrivateAddress(origin.clone()));
        let path = Path::to(request.url(), allowed.public_only)
            .ok_or_else(|| private().report(&self.incidents))?;
        let is_head = request.method() == Method::HEAD;
        self.attach(&mut request, body);
        let turn = self.take_turn().await?;

        let wait = options.first_byte_timeout.map(|first_byte| {
            first_byte.saturating_add(options.connect_timeout.unwrap_or_default())
        });
        let sent = within(wait, path.client()?.execute(request)).await?;
        let response = sent.map_err(|error| match self.failed(&origin, &error) {
            Error::DestinationIpProhibited => private().report(&self.incidents),
            code => code,
        })?;

        let bodiless = [StatusCode::NO_CONTENT, StatusCode::NOT_MODIFIED];
        let has_body = !is_head && !bodiless.contains(&response.status());
        if has_body {
            self.check_readable(&response, &origin)?;
        }
        let mut head = Response::new(());
        *head.status_mut() = response.status();
        *head.headers_mut() = match &self.secrets {
            Some(secrets) => secrets.scrub_headers(response.headers()),
            None => response.headers().clone(),
        };
        Ok((turn, head, has_body.then_some(response)))
    }

    fn attach(&self, request: &mut reqwest::Request, body: WasiBody) {
        if body.is_end_stream() {
            if request::expects_a_body(request.method()) {
                let none = HeaderValue::from_static("0");
                request.headers_mut().insert(header::CONTENT_LENGTH, none);
            }
            return;
        }
        let only_asks = [Method::GET, Method::HEAD].contains(request.method());
        if only_asks && !request.headers().contains_key(header::CONTENT_LENGTH) {
            // Many guests open a body for every request, write nothing to it and never finish it.
            tokio::spawn(refuse_data(body, self.incidents.clone()));
            return;
        }
        let upload = Upload {
            body: Some(body),
            meter: self.meter(),
        };
        *request.body_mut() = Some(reqwest::Body::wrap_stream(upload));
    }

    async fn take_turn(&self) -> Result<SemaphorePermit<'_>, Error> {
        let mut turn = pin!(self.turns.acquire());
        loop {
            if let Ok(turn) = timeout(PATIENCE, &mut turn).await {
                return turn.map_err(client::internal);
            }
            if self.stalled.load(Relaxed) >= self.settings.limits.parallel_requests {
                self.incidents.exceed(Limit::ParallelRequests);
                return Err(Error::ConnectionLimitReached);
            }
        }
    }

    fn check_readable(&self, response: &reqwest::Response, origin: &str) -> Result<(), Error> {
        let length = response.content_length();
        if !self.meter().add(length.unwrap_or(0)) {
            return Err(Error::HttpResponseBodySize(length));
        }
        // The client removes the header where it decodes the body.
        let codings = response.headers().get_all(header::CONTENT_ENCODING);
        if self.secrets.is_some() && codings.iter().any(|coding| coding != "identity") {
            self.incidents.deny(Denial::Forbidden(format!(
                "read a response from {origin} in a Content-Encoding other than gzip or deflate, \
                 because it cannot be checked for secrets"
            )));
            return Err(Error::HttpResponseContentCoding(None));
        }
        Ok(())
    }

    async fn receive(
        &self,
        mut response: reqwest::Response,
        options: RequestOptions,
        guest: &mpsc::UnboundedSender<Chunk>,
    ) -> Result<(), Error> {
        let origin = request::origin_of(response.url());
        let room = Arc::new(Semaphore::new(READ_AHEAD));
        let mut meter = self.meter();
        let mut scrubber = self.secrets.as_ref().map(Secrets::scrubber);
        while let Some(chunk) = (within(options.between_bytes_timeout, response.chunk()).await?)
            .map_err(|error| self.failed(&origin, &error))?
        {
            if !meter.add(chunk.len() as u64) {
                return Err(Error::HttpResponseBodySize(None));
            }
            let chunk = match &mut scrubber {
                Some(scrubber) => scrubber.next(&chunk),
                None => chunk,
            };
            self.hand_over(chunk, &room, guest).await?;
        }
        match scrubber {
            Some(scrubber) => self.hand_over(scrubber.finish(), &room, guest).await,
            None => Ok(()),
        }
    }

    async fn hand_over(
        &self,
        chunk: Bytes,
        room: &Arc<Semaphore>,
        guest: &mpsc::UnboundedSender<Chunk>,
    ) -> Result<(), Error> {
        if !chunk.is_empty() {
            // Tiny chunks cost more to keep than their length.
            let size = chunk.len().clamp(256, READ_AHEAD) as u32;
            let _stall = Stall::begin(&self.stalled);
            let share = room.clone().acquire_many_owned(size).await;
            let _ = guest.send(Ok((chunk, share.map_err(client::internal)?)));
        }
        Ok(())
    }

    fn meter(&self) -> Meter {
        Meter {
            left: self.settings.limits.body,
            incidents: self.incidents.clone(),
        }
    }

    fn failed(&self, origin: &str, error: &reqwest::Error) -> Error {
        let (plugin, cause) = (&self.settings.name, client::cause(error));
        tracing::info!(plugin, "a request to {origin} failed: {cause}");
        client::error_code(error)
    }
}

/// The request has left without this body, so its answer is not the one that a writer expects.
async fn refuse_data(mut body: WasiBody, incidents: Incidents) {
    while let Some(Ok(frame)) = body.frame().await {
        if frame.data_ref().is_some_and(|data| !data.is_empty()) {
            let action = "send a body with a GET or HEAD request that has no Content-Length";
            return incidents.deny(Denial::Forbidden(action.into()));
        }
    }
}

/// The body that a guest is writing.
struct Upload {
    body: Option<WasiBody>,
    meter: Meter,
}

impl Stream for Upload {
    type Item = Result<Bytes, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        let chunk = ready!(body.into_data_stream().poll_next_unpin(context));
        match &chunk {
            Some(Ok(bytes)) if self.meter.add(bytes.len() as u64) => return Poll::Ready(chunk),
            _ => self.body = None,
        }
        Poll::Ready(chunk.map(|last| last.and(Err(Error::HttpRequestBodySize(None)))))
    }
}

/// The client lets go of a body once it has all that it will send. Were the guest's stream to
/// close then, its last flush would fail or not by chance, so the rest is read and thrown away.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut body), Ok(runtime)) = (self.body.take(), client::runtime()) {
            runtime.spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
        }
    }
}

/// Counts one body's bytes against the limit.
struct Meter {
    left: u64,
    incidents: Incidents,
}

impl Meter {
    fn add(&mut self, length: u64) -> bool {
        let left = self.left.checked_sub(length);
        match left {
            Some(left) => self.left = left,
            None => self.incidents.exceed(Limit::Body),
        }
        left.is_some()
    }
}

struct Stall<'a>(&'a AtomicU32);

impl<'a> Stall<'a> {
    fn begin(count: &'a AtomicU32) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Applies a timeout that the guest asked for.
async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Result<T, Error> {
    match limit {
        Some(limit) => (timeout(limit, work).await).map_err(|_| Error::ConnectionReadTimeout),
        None => Ok(work.await),
    }
}
