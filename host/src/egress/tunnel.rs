//! Opens a connection whose bytes are passed on unread.

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{HttpConnector, dns};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, Service, ServiceExt, service_fn};
use url::Url;

use super::request::origin_of;
use super::route::{self, CONNECT_TIMEOUT, Route};
use super::{Egress, Error, HttpClient, error};
use crate::policy::Denial;
use crate::policy::net::{self, Endpoint, Reach};

/// Finds a server that has vanished, whose connection would count against the limit for ever.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

type Opened = Result<Box<dyn Socket>, Error>;

impl HttpClient {
    /// Checks the `tcp://` grants at once. The future looks the name up and connects.
    pub fn connect_tcp(
        self: &Arc<Self>,
        to: &Endpoint,
    ) -> Result<impl Future<Output = Opened> + Send + use<>, Error> {
        let (this, origin) = (self.clone(), to.to_string());
        let route = match (to.reach(&self.settings.grants.net), to.literal_address()) {
            (Reach::Denied, _) => return Err(self.note(Error::Denied(Denial::Net(origin)))),
            (Reach::PublicOnly, Some(ip)) if !net::is_public(ip) => {
                return Err(self.note(Error::private(&origin)));
            }
            (Reach::PublicOnly, _) => Route::PublicOnly,
            (Reach::Named, _) => Route::Direct,
        };
        Ok(async move { (connect_by(&this, route, &origin).await).map_err(|it| this.note(it)) })
    }

    /// Runs `work` where no guest can hold it up, until a revoke or until the handle is dropped.
    pub fn spawn(
        &self,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<AbortOnDropHandle<Option<()>>, Error> {
        let runtime = self.egress.runtime.handle().map_err(Error::internal)?;
        let work = self.revoked.clone().run_until_cancelled_owned(work);
        Ok(AbortOnDropHandle::new(runtime.spawn(work)))
    }
}

/// `origin` is one that a grant covers.
pub async fn connect(client: &HttpClient, origin: &Url, public_only: bool) -> Opened {
    let route = client.egress.route(origin, public_only)?;
    connect_by(client, route, &origin_of(origin)).await
}

async fn connect_by(client: &HttpClient, route: Route, origin: &str) -> Opened {
    let uri = origin.parse().map_err(|_| Error::InvalidUrl)?;
    let opened = tokio::time::timeout(CONNECT_TIMEOUT, open(&client.egress, route, uri)).await;
    let error = match opened {
        Ok(Ok(socket)) => return Ok(socket),
        Ok(Err(error)) => error,
        Err(_) => Error::ConnectTimeout.into(),
    };
    let cause = error
        .source()
        .map_or(error.to_string(), |_| error::cause(&*error));
    client.log_failure("a connection to", origin, &cause);
    Err(match Error::find_in(&*error) {
        Some(Error::NotPublic) => Error::private(origin),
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
