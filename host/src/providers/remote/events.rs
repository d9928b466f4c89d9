//! Reads a response: a whole body, or a stream of server-sent events. Both are bounded.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response};
use http_body_util::BodyExt;
use sse_stream::{Sse, SseByteStream};

use crate::egress::{Body, Error};

pub const EVENT_STREAM: &str = "text/event-stream";

/// How long to wait before a stream is opened again, unless the server says.
const USUAL_RETRY: Duration = Duration::from_secs(1);
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
/// How long the rest of a response may take, before its connection is given up.
const FINISH_WAIT: Duration = Duration::from_secs(1);

pub fn has_type(response: &Response<Body>, media_type: &str) -> bool {
    let stated = response.headers().get(CONTENT_TYPE);
    let stated = stated.and_then(|it| it.to_str().ok()?.split(';').next());
    stated.is_some_and(|it| it.trim().eq_ignore_ascii_case(media_type))
}

pub async fn whole(mut body: Body, limit: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        if bytes.len() + chunk.len() > limit {
            return Err(Error::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub struct Events {
    events: SseByteStream<BoxStream<'static, Result<Bytes, Error>>>,
    /// The bytes that have come since the last event.
    pending: Arc<AtomicUsize>,
}

/// Where a stream goes on after it has broken off.
#[derive(Default)]
pub struct Position {
    pub last_id: Option<HeaderValue>,
    retry: Option<Duration>,
}

impl Position {
    pub fn retry(&self) -> Duration {
        self.retry.unwrap_or(USUAL_RETRY).max(SHORTEST_RETRY)
    }
}

impl Events {
    /// An event of more than about `limit` bytes ends the stream with [`Error::TooLarge`].
    pub fn new(body: Body, limit: usize) -> Self {
        let pending = Arc::new(AtomicUsize::new(0));
        let counted = pending.clone();
        let chunks = body.into_data_stream().map(move |chunk| {
            let chunk = chunk?;
            let is_within = counted.fetch_add(chunk.len(), Relaxed) <= limit;
            is_within.then_some(chunk).ok_or(Error::TooLarge)
        });
        let events = SseByteStream::new(chunks.boxed());
        Self { events, pending }
    }

    /// None at the stream's end.
    pub async fn next(&mut self) -> Result<Option<Sse>, Error> {
        let event = self.events.next().await.transpose();
        self.pending.store(0, Relaxed);
        event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => cause.downcast().map_or(Error::Protocol, |it| *it),
            _ => Error::Protocol,
        })
    }

    /// The text of the next MCP message.
    pub async fn next_message(&mut self, position: &mut Position) -> Result<Option<String>, Error> {
        while let Some(event) = self.next().await? {
            if let Some(id) = event.id {
                position.last_id = id.parse().ok().filter(|_| !id.is_empty());
            }
            position.retry = event.retry.map(Duration::from_millis).or(position.retry);
            if matches!(event.event.as_deref(), None | Some("" | "message"))
                && let Some(text) = event.data.filter(|text| !text.trim().is_empty())
            {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// A response that is dropped before its end takes its connection with it, and the next call
    /// would pay for a new one.
    pub fn finish_in_background(mut self) {
        let rest = async move { while let Ok(Some(_)) = self.next().await {} };
        tokio::spawn(tokio::time::timeout(FINISH_WAIT, rest));
    }
}
