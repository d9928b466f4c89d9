//! Why a request was not served. It goes out as a JSON-RPC error under an HTTP error status.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::header::RETRY_AFTER;
use http::{HeaderName, HeaderValue, StatusCode};
use rmcp::model::{ErrorCode, ErrorData};

use super::stream::json_response;
use crate::catalog::{Catalog, RefusalReason};
use crate::mcp::message::{Incoming, Reply};
use crate::mcp::requested::{record_refusal, record_unread};

/// The first of JSON-RPC's codes for a server's own errors.
pub const REFUSED: ErrorCode = ErrorCode(-32000);

pub struct Refusal(Box<Details>);

struct Details {
    status: StatusCode,
    error: ErrorData,
    header: Option<(HeaderName, HeaderValue)>,
    reason: RefusalReason,
    caller: Option<String>,
    message: Option<Incoming>,
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl Into<Cow<'static, str>>) -> Self {
        Self::of(status, ErrorData::new(REFUSED, why, None))
    }

    pub fn of(status: StatusCode, error: ErrorData) -> Self {
        let reason = match status {
            // The one 503 is for a token that cannot be checked.
            StatusCode::UNAUTHORIZED | StatusCode::SERVICE_UNAVAILABLE => {
                RefusalReason::Unauthenticated
            }
            StatusCode::FORBIDDEN => RefusalReason::NotAllowed,
            StatusCode::PAYLOAD_TOO_LARGE => RefusalReason::TooLarge,
            StatusCode::TOO_MANY_REQUESTS => RefusalReason::Busy,
            _ => RefusalReason::BadRequest,
        };
        Self(Box::new(Details {
            status,
            error,
            header: None,
            reason,
            caller: None,
            message: None,
        }))
    }

    /// The message that is refused, if it has been read.
    pub fn with_message(mut self, message: Option<Incoming>) -> Self {
        self.0.message = message;
        self
    }

    /// Gives the audit log another reason than the status implies.
    pub fn with_reason(mut self, reason: RefusalReason) -> Self {
        self.0.reason = reason;
        self
    }

    pub fn with_caller(mut self, caller: &str) -> Self {
        self.0.caller = Some(caller.into());
        self
    }

    pub fn with_header(mut self, name: HeaderName, value: &str) -> Self {
        self.0.header = value.parse().ok().map(|value| (name, value));
        self
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        self.with_header(RETRY_AFTER, &wait.as_secs_f64().ceil().to_string())
    }

    pub fn is_bad_request(&self) -> bool {
        self.0.reason == RefusalReason::BadRequest
    }

    /// Writes an audit record for each request. `anonymous` names a caller who is not known.
    pub fn record(&self, catalog: &Catalog, anonymous: &str) {
        let caller = self.0.caller.as_deref().unwrap_or(anonymous);
        let requests = || self.0.message.iter().flat_map(Incoming::requests);
        if requests().next().is_none() {
            record_unread(catalog, caller, None, "", self.0.reason);
        }
        for request in requests() {
            record_refusal(catalog, caller, request, self.0.reason);
        }
    }
}

/// The response keeps the refusal as an extension, for `routes` to audit.
impl IntoResponse for Refusal {
    fn into_response(mut self) -> Response {
        tracing::debug!("refused with {}: {}", self.0.status, self.0.error.message);
        let request = self.0.message.as_ref().and_then(Incoming::as_request);
        let reply = Reply::error(self.0.error.clone(), request.map(|one| one.id.clone()));
        let mut response = json_response(self.0.status, reply.to_vec());
        response.headers_mut().extend(self.0.header.take());
        response.extensions_mut().insert(Arc::new(self));
        response
    }
}
