//! Reads an OpenAPI document, and follows the references inside it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::home::disk;
use crate::policy::BaseUrl;
use crate::policy::text::{clipped, one_line};

pub const LARGEST: u64 = 32 << 20;

/// The bounds of YAML's nesting and size. Its aliases have the parser's own.
const MOST_DEPTH: usize = 128;
const MOST_NODES: usize = 4_000_000;

/// Of a reference, a path, a name or an address. What many operations share is read for each.
pub const LONGEST_WORD: usize = 1024;
const LONGEST_CHAIN: usize = 16;

pub struct Document {
    pub root: Value,
    pub digest: String,
    pub size: u64,
    /// Where it was downloaded from, which its servers' addresses may be relative to.
    url: Option<Url>,
}

impl Document {
    pub fn parse(bytes: &[u8], url: Option<&Url>) -> Result<Self> {
        let text = disk::decode(bytes)?;
        let root: Value = match text.trim_start().chars().next() {
            None => bail!("it is empty"),
            Some('{') => serde_json::from_str(&text).context("it is not valid JSON")?,
            Some('<') => bail!(
                "it is a web page, not JSON or YAML\n\
                 hint: give the document itself, which is often at /openapi.json"
            ),
            Some(_) => yaml(&text)?,
        };
        ensure!(
            root.get("swagger").is_none(),
            "it is a Swagger 2.0 document\nhint: convert it to OpenAPI 3 first"
        );
        let version = scalar(&root["openapi"])
            .context("it is not an OpenAPI document: it has no `openapi` field")?;
        ensure!(
            version.split('.').next() == Some("3"),
            "it is for OpenAPI {}, not 3.0 or 3.1",
            shown(&version)
        );
        ensure!(root["paths"].is_object(), "it has no `paths`");
        Ok(Self {
            root,
            digest: disk::digest(bytes),
            size: bytes.len() as u64,
            url: url.cloned(),
        })
    }

    /// What one `$ref` names. The error is worded as a reason to leave an operation out.
    pub fn target(&self, reference: &str) -> Result<&Value, String> {
        let Some(pointer) = reference.strip_prefix('#') else {
            let reference = shown(reference);
            return Err(format!(
                "it refers to {reference}, and other files are never fetched"
            ));
        };
        let pointer = Some(pointer).filter(|it| it.len() <= LONGEST_WORD);
        let decoded = pointer.map(|it| percent_decode_str(it).decode_utf8_lossy());
        let found = decoded.and_then(|pointer| self.root.pointer(&pointer));
        found.ok_or_else(|| format!("it refers to {}, which is not there", shown(reference)))
    }

    /// `value`, or what it refers to in the end.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..LONGEST_CHAIN {
            match value["$ref"].as_str() {
                Some(reference) => value = self.target(reference)?,
                None => return Ok(value),
            }
        }
        Err("one of its references leads only to other references".into())
    }

    /// The first server. With none, OpenAPI means the root of the document's own origin.
    pub fn first_server(&self) -> Result<BaseUrl> {
        let address = address(&self.root["servers"][0]).unwrap_or_else(|| "/".into());
        self.base_url(&address)
            .map_err(|why| match address.as_str() {
                "/" => anyhow!("the document does not say where the API is"),
                _ => anyhow!("the document's first server cannot be used: {why}"),
            })
    }

    pub fn base_url(&self, address: &str) -> Result<BaseUrl, String> {
        let whole = Url::options().base_url(self.url.as_ref()).parse(address);
        let whole = whole.map_err(|_| format!("{} is not a whole URL", shown(address)))?;
        whole.as_str().parse()
    }
}

fn yaml(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! {
        // OpenAPI prescribes YAML 1.2, where `no` and `1_000` are text.
        strict_booleans: true,
        allow_numeric_underscores: false,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MOST_DEPTH,
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            // One anchor for an error reply may well have a thousand uses.
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let error = error.to_string();
        anyhow!(
            "it cannot be read as YAML: {}",
            one_line(clipped(&error, 300))
        )
    })
}

/// A server's URL, with the default of each variable.
pub fn address(server: &Value) -> Option<String> {
    let mut rest = word(&server["url"])?;
    let mut address = String::new();
    while address.len() <= LONGEST_WORD
        && let Some((before, after)) = rest.split_once('{')
        && let Some((name, after)) = after.split_once('}')
        && let Some(default) = scalar(&server["variables"][name]["default"])
    {
        address.extend([before, default.as_str()]);
        rest = after;
    }
    Some(address + rest).filter(|address| address.len() <= LONGEST_WORD)
}

pub fn word(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| text.len() <= LONGEST_WORD)
}

/// Text that YAML's writers often leave unquoted, so that it arrives as a number.
pub fn scalar(value: &Value) -> Option<String> {
    let number = || value.as_number().map(ToString::to_string);
    word(value).map(String::from).or_else(number)
}

/// Any other value has no items.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Any other value has no members.
pub fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// At most about `bytes` of a description.
pub fn brief(value: &Value, bytes: usize) -> Option<String> {
    let text = value.as_str()?;
    let start = clipped(text, bytes);
    let mark = if start.len() < text.len() { "…" } else { "" };
    (!start.trim().is_empty()).then(|| format!("{}{mark}", start.trim()))
}

/// A document's text, for a message.
pub fn shown(text: &str) -> String {
    format!("`{}`", one_line(clipped(text, 200)))
}
