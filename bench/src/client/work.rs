//! A request, and what its reply must be.

use std::borrow::Cow;
use std::io::Write;

use anyhow::{Result, bail};
use memchr::memmem;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// Stands for the request's id, so that no two echoes are alike and none can be mixed up.
const ID: &str = "$ID";

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Sessions,
    Stateless,
}

impl Era {
    pub fn version(self) -> &'static str {
        match self {
            Self::Sessions => "2025-11-25",
            Self::Stateless => "2026-07-28",
        }
    }
}

enum Expected {
    /// The first content block's text, before and after any `ID`.
    Text(String, Option<String>),
    /// Bytes somewhere in the reply.
    Fragment(String),
}

pub struct Work {
    pub method: &'static str,
    pub params: Value,
    /// The request's text, split where the id goes.
    pieces: Vec<String>,
    expected: Expected,
}

pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

fn client_info() -> Value {
    json!({"name": "toolcrib-bench", "version": "0"})
}

impl Work {
    /// Any request, whose reply must hold `fragment`.
    pub fn request(method: &'static str, params: Value, fragment: &str) -> Self {
        let text =
            format!(r#"{{"jsonrpc":"2.0","id":{ID},"method":"{method}","params":{params}}}"#);
        Self {
            method,
            params,
            pieces: text.split(ID).map(str::to_owned).collect(),
            expected: Expected::Fragment(fragment.to_owned()),
        }
    }

    /// A tool call whose reply must hold `fragment`.
    pub fn call(tool: &str, arguments: Value, fragment: &str) -> Self {
        let params = json!({"name": tool, "arguments": arguments});
        Self::request("tools/call", params, fragment)
    }

    /// A tool call whose result must be exactly `text`.
    pub fn exact(tool: &str, arguments: Value, text: &str) -> Self {
        let expected = match text.split_once(ID) {
            Some((before, after)) => Expected::Text(before.into(), Some(after.into())),
            None => Expected::Text(text.into(), None),
        };
        Self {
            expected,
            ..Self::call(tool, arguments, "")
        }
    }

    pub fn echo(tool: &str) -> Self {
        let text = format!("message {ID}");
        Self::exact(tool, json!({"text": text}), &text)
    }

    pub fn initialize() -> Self {
        let version = Era::Sessions.version();
        let params =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client_info()});
        Self::request("initialize", params, version)
    }

    pub fn in_era(self, era: Era) -> Self {
        match era {
            Era::Sessions => self,
            Era::Stateless => self.stateless(json!({})),
        }
    }

    pub fn stateless(mut self, capabilities: Value) -> Self {
        self.params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": Era::Stateless.version(),
            "io.modelcontextprotocol/clientInfo": client_info(),
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        Self {
            expected: self.expected,
            ..Self::request(self.method, self.params, "")
        }
    }

    pub fn write(&self, id: u64, out: &mut Vec<u8>) {
        out.extend(self.pieces[0].as_bytes());
        for piece in &self.pieces[1..] {
            write!(out, "{id}{piece}").expect("a Vec takes any write");
        }
    }

    /// Returns the id of a right reply, or None for a notification.
    pub fn check(&self, message: &[u8]) -> Result<Option<u64>> {
        let reply: Reply = serde_json::from_slice(message)?;
        if reply.method.is_some() {
            return Ok(None);
        }
        if let (Some(id), Some(result)) = (reply.id, &reply.result)
            && !result.is_error
            && self.is_expected(id, result, message)
        {
            return Ok(Some(id));
        }
        let start = String::from_utf8_lossy(&message[..message.len().min(500)]);
        bail!("a wrong reply to {}: {}", self.method, start.trim_end())
    }

    fn is_expected(&self, id: u64, result: &Outcome, message: &[u8]) -> bool {
        let text = result.content.first().map_or("", |block| &block.text);
        match &self.expected {
            Expected::Fragment(fragment) => memmem::find(message, fragment.as_bytes()).is_some(),
            Expected::Text(whole, None) => text == whole,
            Expected::Text(before, Some(after)) => {
                let number = text
                    .strip_prefix(before)
                    .and_then(|r| r.strip_suffix(after));
                number.is_some_and(|number| number.parse() == Ok(id))
            }
        }
    }
}

#[derive(Deserialize)]
struct Reply<'a> {
    id: Option<u64>,
    method: Option<IgnoredAny>,
    #[serde(borrow)]
    result: Option<Outcome<'a>>,
}

#[derive(Deserialize)]
struct Outcome<'a> {
    #[serde(borrow, default)]
    content: Vec<Block<'a>>,
    #[serde(rename = "isError", default)]
    is_error: bool,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow, default)]
    text: Cow<'a, str>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(result: Value) -> Result<Option<u64>> {
        let reply = json!({"jsonrpc": "2.0", "id": 7, "result": result});
        Work::echo("echo").check(reply.to_string().as_bytes())
    }

    #[test]
    fn only_the_request_s_own_echo_counts() {
        let content = |text| json!([{"type": "text", "text": text}]);
        assert_eq!(
            check(json!({"content": content("message 7")})).unwrap(),
            Some(7)
        );
        assert!(check(json!({"content": content("message 8")})).is_err());
        assert!(check(json!({"content": content("message 7"), "isError": true})).is_err());
        assert!(check(json!({"content": []})).is_err());
        assert!(check(Value::Null).is_err());
    }
}
