//! JSON-RPC messages and JSON kept as text, against what serde_json makes of the same bytes.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../host/src/json/mod.rs"]
mod json;
#[allow(dead_code, unused_imports)]
#[path = "../../host/src/mcp/message/mod.rs"]
mod message;

mod model {
    pub type Object = serde_json::Map<String, serde_json::Value>;
}

use json::{Decimal, Json, Kind, Node};
use libfuzzer_sys::fuzz_target;
use message::Incoming;
use rmcp::model::{ClientJsonRpcMessage, RequestId};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toolcrib_fuzz::{self as make, Result, Unstructured, damage, rarely, some, word};

const METHODS: &str = "tools/call tools/call ping initialize server/discover tools/list prompts/get \
    resources/read resources/subscribe subscriptions/listen completion/complete logging/setLevel \
    tasks/get tasks/update notifications/cancelled notifications/initialized no/such";
const WORDS: &str = "name arguments _meta id uri cursor level debug taskId inputResponses \
    requestState requestId progressToken notifications ref argument type value code message \
    protocolVersion io.modelcontextprotocol/protocolVersion 2026-07-28 capabilities";

fuzz_target!(|data: &[u8]| {
    let u = &mut Unstructured::new(data);
    _ = u.choose(&[messages, values]).and_then(|check| check(u));
});

fn envelope(u: &mut Unstructured<'_>) -> Result<String> {
    let mut members = Vec::new();
    for key in [
        "jsonrpc", "id", "method", "params", "result", "error", r#"a\"id"#,
    ] {
        let usual = match key {
            "jsonrpc" => r#""2.0""#.into(),
            "id" => word(u, r#"1 -1 "a" "1" 9223372036854775807"#)?.into(),
            "method" => format!("\"{}\"", word(u, METHODS)?),
            "params" => {
                let member = |u: &mut Unstructured<'_>| {
                    Ok(format!(
                        ",\"{}\":{}",
                        word(u, WORDS)?,
                        make::json(u, WORDS, 3)?
                    ))
                };
                format!(r#"{{"name":"a"{}}}"#, some(u, 3, member)?.concat())
            }
            _ if rarely(u, 4)? => r#"{"code":1,"message":""}"#.into(),
            _ => continue,
        };
        let value = match u.int_in_range(0..=9)? {
            9 => continue,
            8 => make::json(u, WORDS, 3)?,
            _ => usual,
        };
        members.insert(
            u.int_in_range(0..=members.len())?,
            format!("\"{key}\":{value}"),
        );
    }
    Ok(format!("{{{}}}", members.join(",")))
}

fn messages(u: &mut Unstructured<'_>) -> Result<()> {
    let mut bytes = match rarely(u, 8)? {
        true => format!("[{}]", some(u, 3, envelope)?.join(",")).into_bytes(),
        false => envelope(u)?.into_bytes(),
    };
    damage(u, &mut bytes)?;
    let incoming = message::parse(&bytes);
    let text = str::from_utf8(&bytes).unwrap_or_default();
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let text = text.trim_ascii_start();
    if serde_json::from_str::<IgnoredAny>(text).is_err() {
        assert_eq!(refusal(&incoming).unwrap()["error"]["code"], -32700);
        return Ok(());
    }
    // Parsers differ over a repeated key, and over what a `Value` cannot hold.
    let is_plain = Json::parse(text).is_ok_and(|json| json.root().repeated_key().is_none());
    let Some(sent) = serde_json::from_str::<Value>(text)
        .ok()
        .filter(|_| is_plain)
    else {
        refusal(&incoming);
        return Ok(());
    };
    // These name the request that was too large to read. A wrong id would answer another.
    for id in [message::leading_id(&bytes), message::trailing_id(&bytes)] {
        assert!(id.is_none() || json!(id) == id_of(&sent), "{text}");
    }
    match &incoming {
        Incoming::Batch(batch) => {
            assert_eq!(batch.len(), sent.as_array().unwrap().len());
            (batch.iter().enumerate()).for_each(|(at, member)| compare(member, &sent[at]));
        }
        one => compare(one, &sent),
    }
    Ok(())
}

/// The reply to a refused message, which must be one line of JSON.
fn refusal(incoming: &Incoming) -> Option<Value> {
    let Incoming::Refused(reply) = incoming else {
        return None;
    };
    let mut line = Vec::new();
    message::write(reply, &mut line);
    assert!(!line.contains(&b'\n') && line.len() < 8192);
    Some(serde_json::from_slice(&line).unwrap())
}

/// Null unless it is a string or an integer, which may be written as `1.0`.
fn id_of(sent: &Value) -> Value {
    json!(serde_json::from_value::<RequestId>(sent["id"].clone()).ok())
}

fn compare(incoming: &Incoming, sent: &Value) {
    let is_request = sent["method"].as_str().is_some_and(|name| !name.is_empty());
    let Incoming::One(read) = incoming else {
        let reply = refusal(incoming).unwrap();
        assert_ne!(reply["error"]["code"], -32700, "{sent}");
        // Without its id, the client would wait for ever.
        return assert_eq!(reply["id"], id_of(sent), "{sent}");
    };
    assert_eq!(sent["jsonrpc"], "2.0");
    match read {
        ClientJsonRpcMessage::Request(read) => {
            assert_eq!(json!(read.id), id_of(sent));
            assert_eq!(read.request.method(), sent["method"]);
            if let Some(arguments) = message::arguments(&read.request) {
                let given = Some(&sent["params"]["arguments"]).filter(|it| !it.is_null());
                let read: Value = serde_json::from_str(arguments.text()).unwrap();
                assert_eq!(read, *given.unwrap_or(&json!({})));
            }
        }
        ClientJsonRpcMessage::Notification(_) => assert!(is_request && sent.get("id").is_none()),
        ClientJsonRpcMessage::Response(read) => {
            assert!(!is_request);
            assert_eq!(
                (&json!(read.id), &json!(read.result)),
                (&id_of(sent), &sent["result"])
            );
        }
        ClientJsonRpcMessage::Error(_) => assert!(!is_request),
    }
}

fn values(u: &mut Unstructured<'_>) -> Result<()> {
    let mut bytes = make::json(u, "a b c", 4)?.into_bytes();
    damage(u, &mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    assert_eq!(json::quoted(&text).parse::<Value>().unwrap(), *text);
    let (json, expected) = match (Json::parse(&text), text.parse::<Value>()) {
        (Ok(json), expected) => (json, expected.unwrap()),
        (Err(json::Error::TooDeep), _) | (Err(_), Err(_)) => return Ok(()),
        (Err(error), Ok(_)) => panic!("{error}: {text}"),
    };
    let used = json.text().len() + 8 * json.tokens();
    assert!(used <= json::MEMORY_PER_BYTE * (text.len() + 1));
    assert_eq!(Json::parse(json.text()).unwrap().text(), json.text());
    assert_eq!(to_value(json.root()), expected);
    let laid_out = serde_json::to_string_pretty(&json).unwrap();
    assert_eq!(Json::parse(&laid_out).unwrap().text(), json.text());

    // An approval is tied to the canonical form, so two values must never share one.
    if let Ok(other) = Json::parse(&make::json(u, "a b c", 4)?)
        && other.root().canonical() == json.root().canonical()
    {
        assert_eq!(as_floats(to_value(other.root())), as_floats(expected));
    }
    Ok(())
}

/// Reads a value through the index alone.
fn to_value(node: Node<'_>) -> Value {
    match node.kind() {
        Kind::Array => node.children().map(to_value).collect(),
        Kind::Object => (node.members().map(|(key, value)| (key, to_value(value)))).collect(),
        Kind::String => node.as_str().unwrap().into(),
        Kind::Number => {
            let (decimal, float) = (Decimal::new(node.text()), node.text().parse::<f64>());
            if let Some(integer) = decimal.to_integer() {
                assert_eq!(Ok(integer as f64), float);
                assert_eq!(
                    Decimal::new(&integer.to_string()).to_string(),
                    decimal.to_string()
                );
            }
            node.text().parse().unwrap()
        }
        Kind::Null | Kind::Boolean => node.text().parse().unwrap(),
    }
}

fn as_floats(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(as_floats).collect(),
        Value::Object(members) => (members.into_iter().map(|(k, v)| (k, as_floats(v)))).collect(),
        Value::Number(number) => number.as_f64().into(),
        other => other,
    }
}
