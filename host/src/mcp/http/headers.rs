//! The headers of Streamable HTTP, and whether they agree with the body.
//!
//! A proxy may route or decide by a header, so it must say what the body says.

use std::borrow::Cow;

use base64::Engine;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, StatusCode};
use rmcp::model::{ClientRequest, ErrorData, ProtocolVersion};
use rmcp::transport::common::http_header::{
    BASE64_HEADER_PREFIX, BASE64_HEADER_SUFFIX, EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE,
};
use serde_json::Value;

use super::refusal::Refusal;
use crate::json::{Kind, Node};
use crate::policy::text::clipped;

pub static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");

fn mismatch(why: String) -> Refusal {
    Refusal::of(
        StatusCode::BAD_REQUEST,
        ErrorData::header_mismatch(why, None),
    )
}

/// A header that may come once at most.
pub fn single<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, Refusal> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(mismatch(format!(
            "the {name} header must come once, in ASCII"
        ))),
    }
}

pub fn known_version(text: &str) -> Result<&'static ProtocolVersion, Refusal> {
    let all = ProtocolVersion::KNOWN_VERSIONS;
    all.iter()
        .find(|known| known.as_str() == text)
        .ok_or_else(|| {
            let asked = serde_json::from_value(clipped(text, 64).into()).unwrap_or_default();
            Refusal::of(
                StatusCode::BAD_REQUEST,
                ErrorData::unsupported_protocol_version(asked, all),
            )
        })
}

fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}

/// Whether the reply may turn into an event stream. If not, it is plain JSON.
///
/// A client that names neither takes anything. One that names JSON and a wildcard, as axios does
/// by itself, means to read JSON.
fn accepts_stream(headers: &HeaderMap) -> Result<bool, Refusal> {
    let lines = headers.get_all(ACCEPT).iter();
    let ranges = lines
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(','));
    let (mut stream, mut json, mut anything) = (None, false, !headers.contains_key(ACCEPT));
    for range in ranges {
        let is = |kind: &str| essence(range).eq_ignore_ascii_case(kind);
        let is_wanted = !range.split(';').skip(1).any(is_zero_weight);
        if is(EVENT_STREAM_MIME_TYPE) {
            stream = Some(is_wanted);
        }
        json |= is_wanted && (is(JSON_MIME_TYPE) || is("application/*"));
        anything |= is_wanted && is("*/*");
    }
    match stream {
        Some(true) => Ok(true),
        None if anything && !json => Ok(true),
        _ if json || anything => Ok(false),
        _ => Err(not_acceptable()),
    }
}

fn is_zero_weight(parameter: &str) -> bool {
    let weight = parameter
        .trim()
        .strip_prefix(['q', 'Q'])
        .and_then(|rest| rest.strip_prefix('='));
    weight.is_some_and(|weight| weight.parse() == Ok(0.0_f32))
}

/// For a request whose response can only be a stream.
pub fn require_stream(headers: &HeaderMap) -> Result<(), Refusal> {
    match accepts_stream(headers)? {
        true => Ok(()),
        false => Err(not_acceptable()),
    }
}

fn not_acceptable() -> Refusal {
    let why = "send the header `Accept: application/json, text/event-stream`";
    Refusal::new(StatusCode::NOT_ACCEPTABLE, why)
}

/// Checks a POST's `Content-Type` and `Accept`, and says whether its reply may be a stream.
pub fn check_media_types(headers: &HeaderMap) -> Result<bool, Refusal> {
    match headers.get(CONTENT_TYPE).map(|kind| kind.to_str()) {
        Some(Ok(kind)) if essence(kind).eq_ignore_ascii_case(JSON_MIME_TYPE) => {
            accepts_stream(headers)
        }
        _ => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the header `Content-Type: application/json`",
        )),
    }
}

/// Checks that `name` is there exactly if the body has a value for it, and that they agree.
pub fn expect(headers: &HeaderMap, name: &HeaderName, body: Option<&str>) -> Result<(), Refusal> {
    compare(name, single(headers, name)?, body)
}

fn compare(name: &HeaderName, header: Option<&str>, body: Option<&str>) -> Result<(), Refusal> {
    let show = |text: Option<&str>| {
        text.map_or("absent".into(), |text| format!("{:?}", clipped(text, 200)))
    };
    match header == body {
        true => Ok(()),
        false => Err(mismatch(format!(
            "the {name} header is {}, but in the body that is {}",
            show(header),
            show(body)
        ))),
    }
}

/// A header whose value may be wrapped as `=?base64?…?=`.
fn decoded<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, Refusal> {
    let Some(value) = single(headers, name)? else {
        return Ok(None);
    };
    let Some(wrapped) = value
        .strip_prefix(BASE64_HEADER_PREFIX)
        .and_then(|rest| rest.strip_suffix(BASE64_HEADER_SUFFIX))
    else {
        return Ok(Some(value.into()));
    };
    let bytes = base64::engine::general_purpose::STANDARD
        .decode(wrapped)
        .ok();
    match bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
        Some(text) => Ok(Some(text.into())),
        None => Err(mismatch(format!(
            "the {name} header is not UTF-8 in Base64"
        ))),
    }
}

/// Checks `Mcp-Method` and `Mcp-Name`. Before 2026-07-28 they are not `required`.
pub fn check_routing(
    headers: &HeaderMap,
    request: &ClientRequest,
    required: bool,
) -> Result<(), Refusal> {
    if required || headers.contains_key(&METHOD) {
        expect(headers, &METHOD, Some(request.method()))?;
    }
    let name: &str = match request {
        _ if !required && !headers.contains_key(&NAME) => return Ok(()),
        ClientRequest::CallToolRequest(request) => &request.params.name,
        ClientRequest::GetPromptRequest(request) => &request.params.name,
        ClientRequest::ReadResourceRequest(request) => &request.params.uri,
        ClientRequest::GetTaskRequest(request) => &request.params.task_id,
        ClientRequest::UpdateTaskRequest(request) => &request.params.task_id,
        ClientRequest::CancelTaskRequest(request) => &request.params.task_id,
        _ => return Ok(()),
    };
    compare(&NAME, decoded(headers, &NAME)?.as_deref(), Some(name))
}

/// Checks the `Mcp-Param-*` header of each property of `schema` that has `x-mcp-header`.
pub fn check_parameters(
    headers: &HeaderMap,
    schema: &Value,
    arguments: Option<Node<'_>>,
) -> Result<(), Refusal> {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let argument = arguments.and_then(|all| all.get(key));
        check_parameters(headers, property, argument)?;
        let suffix = property["x-mcp-header"].as_str();
        let Some(name) = suffix.and_then(|suffix| format!("mcp-param-{suffix}").parse().ok())
        else {
            continue;
        };
        let header = decoded(headers, &name)?;
        let header = header.as_deref();
        match argument.map(|value| (value.kind(), value)) {
            Some((Kind::String, text)) => compare(&name, header, text.as_str().as_deref()),
            Some((Kind::Boolean | Kind::Number, value)) => {
                compare(&name, header.map(whole), Some(whole(value.text())))
            }
            _ => compare(&name, header, None),
        }?;
    }
    Ok(())
}

/// `42.0` is the integer `42`.
fn whole(number: &str) -> &str {
    match number.split_once('.') {
        Some((integer, zeros)) if !zeros.is_empty() && zeros.bytes().all(|digit| digit == b'0') => {
            integer
        }
        _ => number,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn agrees(header: Option<&str>, argument: Value) -> bool {
        let inner = json!({ "properties": { "b": { "x-mcp-header": "Region" } } });
        let schema = json!({ "properties": { "a": inner } });
        let name = HeaderName::from_static("mcp-param-region");
        let headers = header
            .map(|value| (name, value.parse().unwrap()))
            .into_iter()
            .collect();
        let arguments = json!({ "a": { "b": argument } }).to_string();
        let arguments = crate::json::Json::parse(&arguments).unwrap();
        check_parameters(&headers, &schema, Some(arguments.root())).is_ok()
    }

    #[test]
    fn a_parameter_header_must_say_what_the_argument_says() {
        assert!(agrees(Some("eu"), json!("eu")) && agrees(Some("true"), json!(true)));
        assert!(agrees(Some("=?base64?w6k=?="), json!("é")));
        assert!(agrees(Some("42.0"), json!(42)) && agrees(None, json!(null)));

        assert!(!agrees(Some("eu"), json!("us")) && !agrees(None, json!("eu")));
        assert!(!agrees(Some("eu"), json!(null)) && !agrees(Some("42.0"), json!("42")));
        assert!(!agrees(Some("=?base64?!?="), json!("=?base64?!?=")));
    }
}
