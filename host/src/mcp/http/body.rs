//! Reading and parsing a request's body, within the memory that its caller may take.

use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use futures::TryStreamExt;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use rmcp::model::ErrorData;
use tokio::time::timeout;

use super::refusal::Refusal;
use super::usage::Usage;
use crate::mcp::admission::{MemoryBudget, Reservation, SMALL_BYTES};
use crate::mcp::message::{self, Incoming, MAX_BYTES};
use crate::policy::{Size, Time};

/// How long a refusal waits for the body, to learn what it refuses.
const PEEK_TIMEOUT: Duration = Duration::from_secs(5);

/// The message, about how much memory it takes, and the reservation of that memory.
pub async fn parse(
    body: Body,
    usage: &Usage,
    idle_timeout: Time,
) -> Result<(Incoming, usize, Reservation), Refusal> {
    let parse = async {
        let (bytes, _arriving) = read(body, &usage.arriving).await?;
        let size = message::parsed_size(&bytes);
        let reservation = usage.admission.memory.reserve(size).await;
        Ok((message::parse(&bytes), size, reservation))
    };
    timeout(idle_timeout.0, parse).await.map_err(|_| {
        let why = format!(
            "the request did not arrive, or find room beside your other large ones, \
             within http.idle_timeout = \"{idle_timeout}\""
        );
        Refusal::new(StatusCode::REQUEST_TIMEOUT, why)
    })?
}

/// The message of a request that is refused for its head, if that is cheap to read.
pub async fn peek(body: Body) -> Option<Incoming> {
    if !(1..=SMALL_BYTES as u64).contains(&body.size_hint().exact()?) {
        return None;
    }
    let bytes = timeout(PEEK_TIMEOUT, to_bytes(body, SMALL_BYTES)).await;
    Some(message::parse(&bytes.ok()?.ok()?))
}

/// Memory is reserved only once a body proves large, so a small one in chunks never waits.
async fn read(body: Body, budget: &MemoryBudget) -> Result<(Vec<u8>, Reservation), Refusal> {
    let length = body.size_hint().exact().unwrap_or(MAX_BYTES as u64);
    if length > MAX_BYTES as u64 {
        return Err(too_large());
    }
    let mut chunks = Limited::new(body, MAX_BYTES).into_data_stream();
    let unreadable = |error: axum::BoxError| {
        if error.is::<LengthLimitError>() {
            return too_large();
        }
        let why = format!("cannot read the request: {error}");
        Refusal::new(StatusCode::BAD_REQUEST, why)
    };
    let (mut bytes, mut reservation) = (Vec::new(), None);
    while let Some(chunk) = chunks.try_next().await.map_err(unreadable)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > SMALL_BYTES && reservation.is_none() {
            reservation = budget.reserve(length as usize).await;
        }
    }
    Ok((bytes, reservation))
}

fn too_large() -> Refusal {
    let why = format!("a message may be at most {}", Size(MAX_BYTES as u64));
    let error = ErrorData::invalid_request(why, None);
    Refusal::of(StatusCode::PAYLOAD_TOO_LARGE, error)
}
