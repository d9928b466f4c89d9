//! The `[http]` table, and which `Host` and `Origin` headers it lets in.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use super::{Origin, Time};

/// How `serve --http` meets the network.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(!default)]
pub struct HttpConfig {
    /// The address that clients are given, such as "https://mcp.example.com/mcp".
    pub url: Option<WebUrl>,
    /// Other host names that this server answers to.
    #[schemars(with = "Option<Vec<String>>")]
    pub hosts: Vec<HostName>,
    /// Web pages that may call this server.
    #[schemars(with = "Option<Vec<Origin>>")]
    pub origins: Vec<Origin>,
    /// Open connections. One caller's requests may take half of them. Default 10000.
    #[schemars(with = "Option<NonZeroU32>")]
    pub connections: NonZeroU32,
    /// Sessions of clients before 2026-07-28. Default 10000.
    #[schemars(with = "Option<NonZeroU32>")]
    pub sessions: NonZeroU32,
    /// How long a client may idle, take over one request, or not read. Default "75s".
    #[schemars(with = "Option<Time>")]
    pub idle_timeout: Time,
    /// How long an unused session lasts. Default "24h".
    #[schemars(with = "Option<Time>")]
    pub session_timeout: Time,
    /// How long to go on serving after SIGTERM, while /readyz fails. Default none.
    pub drain_delay: Option<Time>,
    /// How long calls in flight then have to finish. Default "35s".
    #[schemars(with = "Option<Time>")]
    pub drain_timeout: Time,
    /// Serve /metrics without a token.
    #[schemars(with = "Option<bool>")]
    pub public_metrics: bool,
}

impl Default for HttpConfig {
    fn default() -> Self {
        const MANY: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
        Self {
            url: None,
            hosts: Vec::new(),
            origins: Vec::new(),
            connections: MANY,
            sessions: MANY,
            // Above the 60 s of common proxies, so that the proxy is the one to close.
            idle_timeout: Time(Duration::from_secs(75)),
            session_timeout: Time(Duration::from_secs(24 * 3600)),
            drain_delay: None,
            // Above a call's default timeout.
            drain_timeout: Time(Duration::from_secs(35)),
            public_metrics: false,
        }
    }
}

impl HttpConfig {
    /// DNS rebinding needs a name that someone else controls, so a bare address always passes.
    pub fn answers_to(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        let is = |known: &str| known.eq_ignore_ascii_case(host);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || is("localhost")
            || self.hosts.iter().any(|known| is(&known.0))
            || self.url.iter().any(|url| url.0.host_str().is_some_and(is))
    }

    /// `authority` is the request's own `Host`, which has passed.
    pub fn welcomes(&self, origin: &str, authority: &str) -> bool {
        let Ok(parsed) = Url::parse(origin).map(|url| url.origin()) else {
            return false;
        };
        let own = origin.strip_prefix("http://");
        own.is_some_and(|own| own.eq_ignore_ascii_case(authority))
            || self.origins.iter().any(|known| known.0 == parsed)
            || self.url.iter().any(|url| url.0.origin() == parsed)
    }
}

/// An http or https URL with no login or fragment.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct WebUrl(pub Url);

impl TryFrom<String> for WebUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Url::parse(&text) {
            Ok(url) if !matches!(url.scheme(), "http" | "https") => {
                Err(format!("{text:?} does not start with https:// or http://"))
            }
            Ok(url) if url.authority().contains('@') || url.fragment().is_some() => {
                Err("this URL cannot have a login or a `#` part".into())
            }
            Ok(url) => Ok(Self(url)),
            Err(_) => Err(format!(
                "{text:?} is not a whole URL, such as \"https://example.com/path\""
            )),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(String);

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Host::parse(text.trim().trim_end_matches('.')) {
            Ok(host) if !text.contains('*') => Ok(Self(host.to_string())),
            _ => Err(format!(
                "{text:?} is not one host name, such as \"mcp.example.com\", with no scheme or port"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> HttpConfig {
        let text = r#"
            url = "https://mcp.example.com/mcp"
            hosts = ["Toolcrib.internal"]
            origins = ["app.example.com"]"#;
        toml::from_str(text).unwrap()
    }

    #[test]
    fn only_addresses_and_known_names_are_answered() {
        let known = [
            "localhost",
            "[::1]",
            "MCP.example.com.",
            "toolcrib.internal",
        ];
        for host in known {
            assert!(config().answers_to(host), "{host}");
        }
        for host in ["", "example.com", "localhost.example", "127.0.0.1.example"] {
            assert!(!config().answers_to(host), "{host}");
        }
    }

    #[test]
    fn only_our_own_and_listed_origins_are_welcome() {
        let welcome = |origin| config().welcomes(origin, "localhost:8080");
        assert!(welcome("http://localhost:8080"));
        assert!(welcome("https://app.example.com") && welcome("https://mcp.example.com"));
        for origin in ["null", "", "http://localhost:81", "http://app.example.com"] {
            assert!(!welcome(origin), "{origin}");
        }
    }
}
