//! Opens a connection whose bytes are passed on unread.

use std::time::Duration;

use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{HttpConnector, dns};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use tower::{BoxError, Service, ServiceExt, service_fn};
use url::Url;

use super::Socket;
use crate::egress::request::origin_of;
use crate::egress::route::{self, CONNECT_TIMEOUT, Route};
use crate::egress::{Egress, Error, HttpClient, error};

/// Finds a server that has vanished, whose connection would count against the limit for ever.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// `origin` is one that a grant covers.
pub async fn connect(
    client: &HttpClient,
    origin: &Url,
    public_only: bool,
) -> Result<Box<dyn Socket>, Error> {
    let route = client.egress.route(origin, public_only)?;
    let uri = origin.as_str().parse().map_err(|_| Error::InvalidUrl)?;
    let opened = tokio::time::timeout(CONNECT_TIMEOUT, open(&client.egress, route, uri)).await;
    let error = match opened {
        Ok(Ok(socket)) => return Ok(socket),
        Ok(Err(error)) => error,
        Err(_) => Error::ConnectTimeout.into(),
    };
    let origin = origin_of(origin);
    let cause = error
        .source()
        .map_or(error.to_string(), |_| error::cause(&*error));
    client.log_failure("a connection to", &origin, &cause);
    Err(match Error::find_in(&*error) {
        Some(Error::NotPublic) => Error::private(&origin),
        known => known.unwrap_or(Error::Unreachable),
    })
}

async fn open(egress: &Egress, route: Route, uri: Uri) -> Result<Box<dyn Socket>, BoxError> {
    let resolver = service_fn(move |name: dns::Name| route.lookup(name.as_str().into()));
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    let proxy = egress.proxies().intercept(&uri);
    let Some(proxy) = proxy.filter(|_| route == Route::Proxy) else {
        return Ok(Box::new(tcp.oneshot(uri).await?.into_inner()));
    };
    match proxy.uri().scheme_str() {
        Some("http") => through(&proxy, tcp, uri).await,
        Some("https") => {
            route::crypto_provider()?;
            let tls = egress
                .proxy_tls
                .get_or_init(|| ClientConfig::with_platform_verifier().map(Into::into));
            through(&proxy, HttpsConnector::from((tcp, tls.clone()?)), uri).await
        }
        _ => Err("only HTTP and HTTPS proxies are supported".into()),
    }
}

/// Asks the operator's own proxy for the connection.
async fn through<C>(proxy: &Intercept, connector: C, uri: Uri) -> Result<Box<dyn Socket>, BoxError>
where
    C: Service<Uri, Future: Send + 'static, Error: Into<BoxError>>,
    C::Response: hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static,
{
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Ok(Box::new(TokioIo::new(tunnel.oneshot(uri).await?)))
}
