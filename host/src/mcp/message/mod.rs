//! JSON-RPC messages from bytes and to bytes.
//!
//! rmcp's own decoding tries each kind of message in turn on a buffered copy, which is slow and
//! cannot say what was wrong. This picks the type by the method's name.

mod methods;
mod write;

use std::borrow::Cow;
use std::fmt;

use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ClientResult, CustomResult, JsonRpcRequest, RequestId,
    ServerJsonRpcMessage,
};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use methods::arguments;
pub use write::{MAX_BATCH_REPLY_BYTES, Reply, Verbatim, tool_result, write};

use self::methods::Params;
use crate::json::{self, Json};

pub const MAX_BYTES: usize = 16 << 20;
/// serde_json's own limit.
const MAX_DEPTH: usize = json::MAX_DEPTH + 2;
/// A parsed value takes dozens of times the memory of its shortest text.
const MAX_VALUES: usize = 500_000;
const MAX_BATCH: usize = 100;

#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a box would cost every call an allocation"
)]
pub enum Incoming {
    One(ClientJsonRpcMessage),
    /// The members of a JSON array, none of which is itself a batch.
    Batch(Vec<Incoming>),
    /// The error to reply with.
    Refused(ServerJsonRpcMessage),
}

pub type Request = JsonRpcRequest<ClientRequest>;

impl Incoming {
    /// The message itself if it is a request, or the requests in a batch.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        let members = match self {
            Self::Batch(members) => members,
            one => std::slice::from_ref(one),
        };
        members.iter().filter_map(Self::as_request)
    }

    pub fn as_request(&self) -> Option<&Request> {
        match self {
            Self::One(ClientJsonRpcMessage::Request(request)) => Some(request),
            _ => None,
        }
    }
}

/// About how much memory a message takes from being parsed until it is answered.
pub fn parsed_size(json: &[u8]) -> usize {
    let values = memchr::memchr3_iter(b',', b':', b'[', json).count();
    let size = json.len() + values * size_of::<Value>();
    match json.iter().find(|byte| matches!(byte, b'[' | b'{')) {
        Some(b'[') => size.max(MAX_BATCH_REPLY_BYTES),
        _ => size,
    }
}

pub fn parse(bytes: &[u8]) -> Incoming {
    if bytes.len() > MAX_BYTES {
        return Incoming::Refused(too_large(None));
    }
    // PowerShell starts what it pipes with a byte order mark.
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    match std::str::from_utf8(bytes).map(str::trim_ascii_start) {
        Ok(_) if has_too_many_values(bytes) => {
            let problem = format!("the message is over the limit of {MAX_VALUES} JSON values");
            invalid(problem, leading_id(bytes))
        }
        Ok(text) if text.starts_with('[') => parse_batch(text),
        Ok(text) => parse_one(text),
        Err(error) => not_json(error),
    }
}

/// A count that includes the punctuation inside strings is much faster, and nearly always enough.
fn has_too_many_values(json: &[u8]) -> bool {
    let marks = |mark| memchr::memchr_iter(mark, json).count();
    json.len() > MAX_VALUES
        && marks(b',') + marks(b'[') + marks(b'{') >= MAX_VALUES
        && count_values(json) > MAX_VALUES
}

/// Each value but the outermost comes after a comma or an opening bracket.
fn count_values(mut json: &[u8]) -> usize {
    let mut count = 1;
    while let Some(byte) = json.split_off_first() {
        match byte {
            b',' | b'[' | b'{' => count += 1,
            b'"' => loop {
                let Some(at) = memchr::memchr2(b'"', b'\\', json) else {
                    return count;
                };
                if json[at] == b'"' {
                    json = &json[at + 1..];
                    break;
                }
                json = json.get(at + 2..).unwrap_or_default();
            },
            _ => {}
        }
    }
    count
}

pub fn too_large(id: Option<RequestId>) -> ServerJsonRpcMessage {
    let problem = format!("the message is over the limit of {} MiB", MAX_BYTES >> 20);
    ServerJsonRpcMessage::error(ErrorData::invalid_request(problem, None), id)
}

fn not_json(error: impl fmt::Display) -> Incoming {
    let error = ErrorData::parse_error(format!("the message is not JSON: {error}"), None);
    Incoming::Refused(ServerJsonRpcMessage::error(error, None))
}

fn invalid(problem: impl Into<Cow<'static, str>>, id: Option<RequestId>) -> Incoming {
    let error = ErrorData::invalid_request(problem, None);
    Incoming::Refused(ServerJsonRpcMessage::error(error, id))
}

fn parse_batch(text: &str) -> Incoming {
    // Counting first takes no memory, however many members there are.
    match serde_json::from_str::<Vec<IgnoredAny>>(text).map(|members| members.len()) {
        Err(error) => not_json(error),
        Ok(1..=MAX_BATCH) => match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(members) => {
                let members = members.iter().map(|member| parse_one(member.get()));
                Incoming::Batch(members.collect())
            }
            Err(error) => not_json(error),
        },
        Ok(_) => invalid(format!("a batch holds 1 to {MAX_BATCH} messages"), None),
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(default, deserialize_with = "present")]
    id: Option<Value>,
    #[serde(default, borrow)]
    method: Cow<'a, str>,
    #[serde(default)]
    params: Params,
    #[serde(default, borrow, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    error: Option<Box<ErrorData>>,
}

/// Tells a member that is `null` from one that is missing.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

fn parse_one(text: &str) -> Incoming {
    let envelope = match text.starts_with('{').then(|| serde_json::from_str(text)) {
        Some(Ok(envelope)) => envelope,
        Some(Err(error)) => return diagnose(text, &error.to_string()),
        None => return diagnose(text, "expected an object"),
    };
    let Envelope {
        jsonrpc,
        id,
        method,
        params,
        result,
        error,
    } = envelope;
    let has_id = id.is_some();
    let id = id.and_then(|id| RequestId::deserialize(id).ok());
    if jsonrpc != "2.0" {
        return invalid(r#"`jsonrpc` must be "2.0""#, id);
    }
    Incoming::One(match (method.is_empty(), id, result, error) {
        (false, Some(id), ..) => match methods::request(&method, params) {
            Ok(request) => ClientJsonRpcMessage::request(request, id),
            Err(error) => return Incoming::Refused(ServerJsonRpcMessage::error(error, Some(id))),
        },
        (false, None, ..) if has_id => return invalid("`id` must be a string or an integer", None),
        (false, None, ..) => {
            ClientJsonRpcMessage::notification(methods::notification(&method, params))
        }
        (true, id, _, Some(error)) => ClientJsonRpcMessage::error(*error, id),
        (true, Some(id), Some(result), None) => answer(result, id),
        (true, id, ..) => return invalid("the message has no `method`", id),
    })
}

/// An answer that cannot be passed on as it is counts as an error, so that its call does not wait.
fn answer(result: &RawValue, id: RequestId) -> ClientJsonRpcMessage {
    match Json::from_raw(result).and_then(|json| json.to_value()) {
        Ok(result) => {
            ClientJsonRpcMessage::response(ClientResult::CustomResult(CustomResult(result)), id)
        }
        Err(error) => {
            let error = ErrorData::invalid_params(error.to_string(), None);
            ClientJsonRpcMessage::error(error, Some(id))
        }
    }
}

/// The error for text that is not a JSON-RPC message, with its id if that can be found.
fn diagnose(text: &str, problem: &str) -> Incoming {
    if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
        return not_json(error);
    }
    let is_too_deep = problem.starts_with("recursion limit")
        || problem.starts_with(&json::Error::TooDeep.to_string());
    let problem = if is_too_deep {
        format!("the message is nested deeper than the limit of {MAX_DEPTH} levels")
    } else {
        format!("the message is not valid JSON-RPC: {problem:.200}")
    };
    invalid(problem, leading_id(text.as_bytes()))
}

/// The `id` of the object that `bytes` begins, if it comes before any fault or the end.
pub(super) fn leading_id(bytes: &[u8]) -> Option<RequestId> {
    struct Find<'a>(&'a mut Option<RequestId>);

    impl<'de> Visitor<'de> for Find<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                if key == "id" {
                    *self.0 = Some(map.next_value()?);
                    break;
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut id = None;
    let _ = serde_json::Deserializer::from_slice(bytes).deserialize_map(Find(&mut id));
    id
}

/// The `id` of the object that `bytes` ends, if it is the last member.
pub(super) fn trailing_id(bytes: &[u8]) -> Option<RequestId> {
    let members = bytes.trim_ascii_end().strip_suffix(b"}")?;
    let key = memchr::memmem::rfind(members, br#""id":"#)
        .filter(|&key| !members[..key].ends_with(b"\\"))?;
    serde_json::from_slice(&members[key + br#""id":"#.len()..]).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The code and id of the refusal.
    fn refusal(text: impl AsRef<[u8]>) -> (i64, Value) {
        let Incoming::Refused(reply) = parse(text.as_ref()) else {
            panic!("accepted");
        };
        let mut bytes = Vec::new();
        write(&reply, &mut bytes);
        let reply: Value = serde_json::from_slice(&bytes).unwrap();
        (
            reply["error"]["code"].as_i64().unwrap(),
            reply["id"].clone(),
        )
    }

    fn nested(levels: usize) -> String {
        // The envelope, the parameters and the arguments are three of the levels.
        let value = "[".repeat(levels - 3) + &"]".repeat(levels - 3);
        format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"t","arguments":{{"a":{value}}}}},"id":7}}"#
        )
    }

    #[test]
    fn what_is_not_json_is_a_parse_error() {
        for text in [&b"{\"id\":1,"[..], b"hello", b"\"\xff\"", b"[1,", b"{} {}"] {
            assert_eq!(refusal(text), (-32700, Value::Null));
        }
    }

    #[test]
    fn json_that_is_no_message_is_an_invalid_request() {
        assert_eq!(refusal("5"), (-32600, Value::Null));
        assert_eq!(refusal("[]"), (-32600, Value::Null));
        assert_eq!(
            refusal(r#"{"id":"a","method":"ping"}"#),
            (-32600, json!("a"))
        );
        assert_eq!(
            refusal(r#"{"jsonrpc":"2.0","id":1,"method":5}"#),
            (-32600, json!(1))
        );
        let null_id = r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#;
        assert_eq!(refusal(null_id), (-32600, Value::Null));
    }

    #[test]
    fn the_stated_depth_is_the_real_one() {
        assert!(matches!(
            parse(nested(MAX_DEPTH).as_bytes()),
            Incoming::One(_)
        ));
        assert_eq!(refusal(nested(MAX_DEPTH + 1)), (-32600, json!(7)));
    }

    #[test]
    fn values_are_counted_outside_strings_only() {
        assert_eq!(count_values(br#"{"a,":["[\",{\\",2]}"#), 4);
        let zeros = "0,".repeat(MAX_VALUES);
        let message = |value: &str| nested(4).replace("[]", value);
        assert_eq!(refusal(message(&format!("[{zeros}0]"))), (-32600, json!(7)));
        let text = message(&format!("\"{zeros}\""));
        assert!(matches!(parse(text.as_bytes()), Incoming::One(_)));
    }

    #[test]
    fn a_trailing_id_is_only_the_outermost_one() {
        assert_eq!(trailing_id(br#"x"},"id":12}"#), Some(RequestId::Number(12)));
        assert_eq!(trailing_id(br#"x","id":12}}"#), None);
        assert_eq!(trailing_id(br#"x","a\"id":12}"#), None);
        assert_eq!(trailing_id(br#"x","id":12,"b":1}"#), None);
    }
}
