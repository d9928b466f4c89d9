//! The connections that all plugins share, and the thread that drives them.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder};
use tokio::runtime::{Builder, Handle, Runtime};
use url::Url;
use wasmtime_wasi_http::Error;

use crate::home::download::USER_AGENT;
use crate::policy::net;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_PER_HOST: usize = 32;
/// A name lookup takes a thread until it ends.
const LOOKUP_THREADS: usize = 64;

/// A connection outlives the call that made it, and must not wait behind a busy guest.
pub fn runtime() -> Result<&'static Handle, Error> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(LOOKUP_THREADS)
            .thread_name("toolcrib-net")
            .enable_all()
            .build()
    });
    RUNTIME.as_ref().map(Runtime::handle).map_err(internal)
}

pub fn internal(error: impl ToString) -> Error {
    Error::InternalError(Some(error.to_string()))
}

/// Each has a pool of its own, so a wildcard never gets a connection that skipped its check.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Path {
    Direct,
    /// Connects only to the public addresses that it resolved itself.
    PublicOnly,
    Proxy,
}

impl Path {
    /// None where a proxy would resolve the name, so that its address cannot be checked.
    pub fn to(url: &Url, public_only: bool) -> Option<Self> {
        static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_system);
        Self::choose(&PROXIES, url, public_only)
    }

    fn choose(proxies: &Matcher, url: &Url, public_only: bool) -> Option<Self> {
        // To a proxy these would mean its own machine.
        let is_local = url.domain() == Some("localhost")
            || net::literal_address(url).is_some_and(|address| address.is_loopback());
        let is_proxied = |uri| !is_local && proxies.intercept(&uri).is_some();
        match (url.as_str().parse().is_ok_and(is_proxied), public_only) {
            (false, false) => Some(Self::Direct),
            (false, true) => Some(Self::PublicOnly),
            (true, false) => Some(Self::Proxy),
            (true, true) => None,
        }
    }

    pub fn client(self) -> Result<&'static Client, Error> {
        static CLIENTS: [OnceLock<reqwest::Result<Client>>; 3] = [const { OnceLock::new() }; 3];
        let built = CLIENTS[self as usize].get_or_init(|| {
            self.builder().build().or_else(|error| {
                tracing::warn!(
                    "https cannot work without root certificates: {}",
                    cause(&error)
                );
                self.builder().tls_certs_only([]).build()
            })
        });
        built.as_ref().map_err(internal)
    }

    fn builder(self) -> ClientBuilder {
        let builder = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(IDLE_PER_HOST);
        match self {
            Self::Direct => builder.no_proxy().dns_resolver(Resolver::Any),
            Self::PublicOnly => builder.no_proxy().dns_resolver(Resolver::PublicOnly),
            Self::Proxy => builder.dns_resolver(Resolver::Any),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Resolver {
    Any,
    PublicOnly,
}

#[derive(Debug, thiserror::Error)]
enum LookupError {
    #[error("the name has no public address")]
    NotPublic,
    #[error("{0}")]
    Failed(io::Error),
}

impl Resolver {
    fn keep(self, found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, LookupError> {
        let allowed = |address: &SocketAddr| self == Self::Any || net::is_public(address.ip());
        let kept: Vec<_> = found.filter(allowed).collect();
        if kept.is_empty() && self == Self::PublicOnly {
            return Err(LookupError::NotPublic);
        }
        Ok(kept)
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = *self;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await;
            let kept = resolver.keep(found.map_err(LookupError::Failed)?)?;
            Ok(Box::new(kept.into_iter()) as Addrs)
        })
    }
}

type AnyError = dyn StdError + 'static;

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &AnyError> {
    std::iter::successors(error.source(), |&error| {
        // An I/O error's `source` skips the error that it wraps.
        match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as &AnyError),
            None => error.source(),
        }
    })
}

/// Leaves out the outermost message, whose URL may hold a credential.
pub fn cause(error: &reqwest::Error) -> String {
    let innermost = causes(error).last();
    innermost.map_or_else(|| "unknown cause".into(), ToString::to_string)
}

/// A bare code, with no text that could carry a secret.
pub fn error_code(error: &reqwest::Error) -> Error {
    let known = causes(error).find_map(|cause| {
        if let Some(lookup) = cause.downcast_ref::<LookupError>() {
            return Some(match lookup {
                LookupError::NotPublic => Error::DestinationIpProhibited,
                LookupError::Failed(_) => Error::DnsError {
                    rcode: None,
                    info_code: None,
                },
            });
        }
        if let Some(tls) = cause.downcast_ref::<rustls::Error>() {
            return Some(match tls {
                rustls::Error::InvalidCertificate(_) => Error::TlsCertificateError,
                _ => Error::TlsProtocolError,
            });
        }
        match cause.downcast_ref::<io::Error>()?.kind() {
            ErrorKind::ConnectionRefused => Some(Error::ConnectionRefused),
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Some(Error::ConnectionTerminated),
            ErrorKind::UnexpectedEof => Some(Error::HttpResponseIncomplete),
            _ => None,
        }
    });
    known.unwrap_or(if error.is_timeout() {
        Error::ConnectionTimeout
    } else if error.is_connect() {
        Error::DestinationUnavailable
    } else {
        Error::HttpProtocolError
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_connects_only_to_a_names_public_addresses() {
        let addresses = ["10.0.0.1:0", "[::1]:0", "1.1.1.1:0"].map(|it| it.parse().unwrap());
        let kept = |count| Resolver::PublicOnly.keep(addresses.into_iter().take(count));
        assert_eq!(kept(3).unwrap(), addresses[2..]);
        assert!(matches!(kept(2), Err(LookupError::NotPublic)));
    }

    #[test]
    fn a_proxy_is_used_only_where_nothing_is_left_to_check() {
        let proxies = Matcher::builder().all("http://proxy.test").no("near.test");
        let proxies = proxies.build_lossy();
        for (url, public_only, path) in [
            ("https://far.test", false, Some(Path::Proxy)),
            ("https://far.test", true, None),
            ("https://near.test", false, Some(Path::Direct)),
            ("https://near.test", true, Some(Path::PublicOnly)),
            ("http://localhost", false, Some(Path::Direct)),
            ("http://localhost", true, Some(Path::PublicOnly)),
        ] {
            let chosen = Path::choose(&proxies, &url.parse().unwrap(), public_only);
            assert_eq!(chosen, path, "{url}");
        }
    }
}
