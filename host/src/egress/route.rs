//! How a host is reached: directly, at its public addresses only, or through the operator's proxy.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::vec;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder};
use rustls::crypto::CryptoProvider;
use url::Url;

use super::request::origin_of;
use super::{Egress, Error, error};
use crate::USER_AGENT;
use crate::policy::net;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_PER_HOST: usize = 32;

/// Each has a pool of its own, so a wildcard never gets a connection that skipped its check.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    /// Connects only to the public addresses that it resolved itself.
    PublicOnly,
    Proxy,
}

/// Without one, reqwest and rustls panic or choose for the whole process.
pub fn crypto_provider() -> Result<&'static Arc<CryptoProvider>, Error> {
    let missing = || Error::internal("the program has not installed a rustls CryptoProvider");
    CryptoProvider::get_default().ok_or_else(missing)
}

impl Egress {
    pub(super) fn proxies(&self) -> &Matcher {
        self.proxies.get_or_init(Matcher::from_system)
    }

    pub(super) fn route(&self, url: &Url, public_only: bool) -> Result<Route, Error> {
        let route = Route::choose(self.proxies(), url, public_only);
        route.ok_or_else(|| Error::private(&origin_of(url)))
    }

    /// Only HTTP/1.1 can upgrade a connection.
    pub(super) fn pool(&self, route: Route, upgrades: bool) -> Result<&Client, Error> {
        crypto_provider()?;
        let builder = || match upgrades {
            true => route.builder().http1_only(),
            false => route.builder(),
        };
        let built = self.pools[route as usize][usize::from(upgrades)].get_or_init(|| {
            builder().build().or_else(|error| {
                let cause = error::cause(&error);
                tracing::warn!("https cannot work without root certificates: {cause}");
                builder().tls_certs_only([]).build()
            })
        });
        built.as_ref().map_err(Error::internal)
    }
}

impl Route {
    /// None where a proxy would resolve the name, so that its address cannot be checked.
    fn choose(proxies: &Matcher, url: &Url, public_only: bool) -> Option<Self> {
        // To a proxy, loopback would mean its own machine.
        let is_proxied = |uri| !net::is_loopback(url) && proxies.intercept(&uri).is_some();
        match (url.as_str().parse().is_ok_and(is_proxied), public_only) {
            (false, false) => Some(Self::Direct),
            (false, true) => Some(Self::PublicOnly),
            (true, false) => Some(Self::Proxy),
            (true, true) => None,
        }
    }

    fn builder(self) -> ClientBuilder {
        let builder = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(IDLE_PER_HOST)
            .dns_resolver(self);
        match self {
            Self::Direct | Self::PublicOnly => builder.no_proxy(),
            Self::Proxy => builder,
        }
    }

    /// The addresses that a connection may then be made to.
    pub async fn lookup(self, name: String) -> Result<vec::IntoIter<SocketAddr>, Error> {
        let found = tokio::net::lookup_host((name, 0)).await;
        let kept = self.keep(found.map_err(|error| Error::Dns(error.to_string()))?)?;
        Ok(kept.into_iter())
    }

    fn keep(self, found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, Error> {
        let allowed = |it: &SocketAddr| self != Self::PublicOnly || net::is_public(it.ip());
        let kept: Vec<_> = found.filter(allowed).collect();
        if kept.is_empty() && self == Self::PublicOnly {
            return Err(Error::NotPublic);
        }
        Ok(kept)
    }
}

impl Resolve for Route {
    fn resolve(&self, name: Name) -> Resolving {
        let found = self.lookup(name.as_str().into());
        Box::pin(async { Ok(Box::new(found.await?) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_connects_only_to_a_names_public_addresses() {
        let addresses = ["10.0.0.1:0", "[::1]:0", "1.1.1.1:0"].map(|it| it.parse().unwrap());
        let kept = |count| Route::PublicOnly.keep(addresses.into_iter().take(count));
        assert_eq!(kept(3).unwrap(), addresses[2..]);
        assert!(matches!(kept(2), Err(Error::NotPublic)));
    }

    #[test]
    fn a_proxy_is_used_only_where_nothing_is_left_to_check() {
        let proxies = Matcher::builder().all("http://proxy.test").no("near.test");
        let proxies = proxies.build_lossy();
        for (url, public_only, route) in [
            ("https://far.test", false, Some(Route::Proxy)),
            ("https://far.test", true, None),
            ("https://near.test", false, Some(Route::Direct)),
            ("https://near.test", true, Some(Route::PublicOnly)),
            ("http://localhost", false, Some(Route::Direct)),
            ("http://localhost", true, Some(Route::PublicOnly)),
        ] {
            let chosen = Route::choose(&proxies, &url.parse().unwrap(), public_only);
            assert_eq!(chosen, route, "{url}");
        }
    }
}
