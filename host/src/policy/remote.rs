//! The config keys of a remote MCP server.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::net::{self, NetGrant};
use super::{Origin, PluginConfig, Source};

/// Where a server speaks Streamable HTTP. Its path or query may hold a key, so only its origin is
/// displayed.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ServerUrl {
    url: Url,
    grant: NetGrant,
}

impl ServerUrl {
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn origin(&self) -> Origin {
        Origin(self.url.origin())
    }

    /// For its origin, and no other.
    pub fn grant(&self) -> NetGrant {
        self.grant.clone()
    }
}

impl FromStr for ServerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).ok().filter(net::names_one_host);
        let mut url =
            url.ok_or("write an http or https URL, such as \"https://mcp.example.com/mcp\"")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a URL cannot hold a user or password; use `toolcrib secret set`".into());
        }
        url.set_fragment(None);
        let grant = url.origin().ascii_serialization().parse()?;
        Ok(Self { url, grant })
    }
}

impl TryFrom<String> for ServerUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.origin(), f)
    }
}

impl fmt::Debug for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How `toolcrib login` presents itself. With no client given, it registers one.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct LoginConfig {
    /// A client that you have registered with the authorization server.
    pub client_id: Option<String>,
    /// That client's secret, if it has one.
    pub client_secret: Option<Source>,
    /// The https URL of a client ID metadata document, for servers that take one.
    pub client_metadata_url: Option<String>,
    /// The only authorization server to log in at. Default: the one that the server names.
    pub issuer: Option<String>,
    /// The scopes to ask for. Default: those that the server names.
    pub scopes: Vec<String>,
    /// Default: `http://127.0.0.1:PORT/callback`, on a free port.
    pub redirect_uri: Option<RedirectUri>,
}

/// An http URL on this machine. It is kept as written, since servers compare it as text.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct RedirectUri {
    pub text: String,
    pub address: SocketAddr,
}

impl TryFrom<String> for RedirectUri {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = Url::parse(&text).ok();
        let url = url.filter(|url| url.scheme() == "http" && url.port() != Some(0));
        let address =
            url.and_then(|url| Some((loopback_address(&url)?, url.port_or_known_default()?)));
        let address = address
            .ok_or("write an http URL on this machine, such as \"http://127.0.0.1:8765/callback\"")?
            .into();
        Ok(Self { text, address })
    }
}

impl PluginConfig {
    /// Refuses keys that need a `url`, and those that would do nothing beside one.
    pub(super) fn check_remote(&self) -> Result<(), &'static str> {
        let is_local_grant =
            !(self.read.is_empty() && self.write.is_empty() && self.env.is_empty());
        match (&self.url, &self.oauth) {
            (None, Some(_)) => Err("`oauth` goes only with `url`"),
            (Some(_), _) if is_local_grant => {
                Err("a remote server cannot be given files or variables")
            }
            (_, Some(oauth)) if oauth.client_secret.is_some() && oauth.client_id.is_none() => {
                Err("`client_secret` goes only with `client_id`")
            }
            _ => Ok(()),
        }
    }
}

/// None unless the URL's host is this machine.
pub fn loopback_address(url: &Url) -> Option<IpAddr> {
    match url.domain() {
        Some(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
        None => net::literal_address(url).filter(IpAddr::is_loopback),
    }
}
