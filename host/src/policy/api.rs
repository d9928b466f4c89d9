//! The config keys of a REST API.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Position, Url};

use super::{ConfigPath, net};

/// A REST API that an OpenAPI document describes.
#[derive(Debug, Clone, PartialEq)]
pub struct ApiConfig {
    pub document: DocumentSource,
    pub base_url: Option<BaseUrl>,
    /// None selects the operations that only read.
    pub operations: Option<Vec<String>>,
    pub page_size: Option<u64>,
}

/// Where an OpenAPI document comes from.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum DocumentSource {
    File(ConfigPath),
    Url(Url),
}

impl DocumentSource {
    pub fn url(&self) -> Option<&Url> {
        match self {
            Self::File(_) => None,
            Self::Url(url) => Some(url),
        }
    }

    /// As the config holds it. Unlike what is displayed, this has a URL's query, which may be secret.
    pub fn in_full(&self) -> String {
        match self {
            Self::File(path) => path.to_string(),
            Self::Url(url) => url.to_string(),
        }
    }
}

impl FromStr for DocumentSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.contains("://") {
            true => web_address(text).map(Self::Url),
            false => text.parse().map(Self::File),
        }
    }
}

impl TryFrom<String> for DocumentSource {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for DocumentSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{path}"),
            Self::Url(url) => f.write_str(&url[..Position::AfterPath]),
        }
    }
}

/// What the path of each operation is appended to.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct BaseUrl(Url);

impl BaseUrl {
    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    /// Without a final slash.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = web_address(text)?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err("a base URL has no query and no fragment".into());
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The errors leave the text out, since it may hold a password.
fn web_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(net::names_one_host);
    let url = url.ok_or("write an http or https URL, such as \"https://api.example.com/v1\"")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL cannot hold a user or password; use `toolcrib secret set`".into());
    }
    Ok(url)
}
