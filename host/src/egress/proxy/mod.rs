//! The only way out of a sandboxed process.
//!
//! A connection under a `tcp://` grant is passed on unread. Any other starts with a TLS handshake or
//! with an HTTP request. TLS is passed on unread, unless the origin has a credential. Every request
//! that is read goes through [`HttpClient`], as a wasm plugin's does.

mod certificates;
mod requests;
mod websocket;

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use url::Url;

use self::certificates::Certificates;
use super::request::{check_grants, origin_of};
use super::{Egress, Error, HttpClient, Socket, tunnel};
use crate::policy::net::{self, Endpoint, Reach};
use crate::policy::{Denial, Incidents, Limit, Settings};

/// The first byte of a TLS connection.
const TLS_HANDSHAKE: u8 = 22;

/// How a connection reached the proxy.
#[derive(Debug, Clone)]
pub enum Via {
    /// The client obeys `HTTP_PROXY` and `HTTPS_PROXY`, and says where it wants to go.
    Proxy,
    /// The client connected to this host itself. An IPv6 address has brackets.
    Direct { host: String, port: u16 },
}

/// Serves the connections of one process, under its plugin's grants.
pub struct Proxy {
    client: Arc<HttpClient>,
    certificates: Option<Certificates>,
    connections: Semaphore,
}

impl Proxy {
    pub fn new(
        egress: &Arc<Egress>,
        settings: &Arc<Settings>,
        incidents: &Incidents,
        revoked: &CancellationToken,
    ) -> Result<Arc<Self>, Error> {
        // Neither limit can be held inside a tunnel, so the number of connections is the one bound.
        let mut settings = Settings::clone(settings);
        settings.limits.parallel_requests = settings.limits.open_files;
        settings.limits.body = u64::MAX;
        Ok(Arc::new(Self {
            certificates: Certificates::new(&settings.grants.credentials)?,
            connections: Semaphore::new(settings.limits.open_files as usize),
            client: HttpClient::new(egress, &Arc::new(settings), incidents, revoked)?,
        }))
    }

    /// What the process must trust beside the system's roots, as PEM.
    pub fn ca_certificate(&self) -> Option<&str> {
        self.certificates.as_ref().map(|it| it.ca.as_str())
    }

    /// The ports that grants and credentials name. 80 and 443 are always there, to give a hint.
    pub fn ports(&self) -> Vec<u16> {
        let grants = &self.client.settings.grants;
        let of_credentials = grants.credentials.iter().filter_map(|it| match it.origin {
            url::Origin::Tuple(_, _, port) => Some(port),
            url::Origin::Opaque(_) => None,
        });
        let named = grants.net.iter().filter_map(net::NetGrant::port);
        let mut ports: Vec<_> = named.chain(of_credentials).chain([80, 443]).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Whether a grant covers this name on some port. If not, that is noted. Nothing is looked up.
    pub fn allows_name(&self, name: &str) -> bool {
        let Ok(url) = origin("https", &format!("{name}:443")) else {
            return false;
        };
        let allowed = net::covers_host(&self.client.settings.grants.net, &url);
        if !allowed {
            self.client.incidents.deny(Denial::Net(origin_of(&url)));
        }
        allowed
    }

    /// Serves one connection to its end. A revoke closes it, and so does dropping the future.
    pub async fn serve(self: Arc<Self>, stream: TcpStream, via: Via) {
        let Ok(_permit) = self.connections.try_acquire() else {
            return self.client.incidents.exceed(Limit::OpenFiles);
        };
        let _ = stream.set_nodelay(true);
        let served = async {
            match via {
                Via::Direct { host, port } => self.serve_endpoint(stream, &host, port).await,
                Via::Proxy => {
                    let (stream, authority) = self.serve_requests(stream, None).await?;
                    let (host, port) = (authority.host(), authority.port_u16()?);
                    self.serve_endpoint(stream, host, port).await
                }
            }
        };
        self.client.revoked.run_until_cancelled(served).await;
    }

    /// Where the grants leave it open, only the first byte tells the scheme, which a grant and a hint
    /// both need: some clients send plain HTTP through CONNECT too.
    async fn serve_endpoint(&self, stream: impl Socket, host: &str, port: u16) -> Option<()> {
        let (endpoint, authority) = (Endpoint::new(host, port)?, format!("{host}:{port}"));
        let mut stream = BufReader::new(stream);
        if !self.is_tcp(&endpoint, port) {
            let first = *stream.fill_buf().await.ok()?.first()?;
            if first == TLS_HANDSHAKE {
                return (self.serve_tls(stream, origin("https", &authority).ok()?)).await;
            }
            if first.is_ascii_alphabetic() {
                let origin = origin("http", &authority).ok()?;
                return self.serve_requests(stream, Some(&origin)).await.map(drop);
            }
        }
        let mut server = self.client.connect_tcp(&endpoint).ok()?.await.ok()?;
        let copied = tokio::io::copy_bidirectional(&mut stream, &mut server).await;
        copied.ok().map(drop)
    }

    /// Whether to connect, or refuse, before the client has sent a byte: its server may speak first.
    fn is_tcp(&self, endpoint: &Endpoint, port: u16) -> bool {
        let grants = &self.client.settings.grants;
        match (
            endpoint.reach(&grants.net),
            endpoint.http_reach(&grants.net),
        ) {
            (Reach::Denied, Reach::Denied) => {
                (grants.net.iter()).any(|it| it.is_tcp() && it.port() == Some(port))
            }
            (_, Reach::Denied) => true,
            // A `tcp://` grant takes nothing away from an HTTP one.
            (tcp, http) => {
                tcp >= http && !(grants.credentials.iter()).any(|it| endpoint.serves(&it.origin))
            }
        }
    }

    async fn serve_tls(&self, mut stream: impl Socket, origin: Url) -> Option<()> {
        let grants = &self.client.settings.grants;
        let public_only = match check_grants(&origin, grants) {
            Ok(public_only) => public_only,
            Err(error) => return alert(stream, &self.client.note(error)).await,
        };
        let has_credential = (grants.credentials.iter()).any(|it| it.origin == origin.origin());
        if has_credential {
            let accepted = self.certificates.as_ref()?.acceptor.accept(stream).await;
            let accepted = accepted.inspect_err(|error| {
                let (origin, cause) = (origin_of(&origin), error.to_string());
                (self.client).log_failure("its TLS handshake for", &origin, &cause);
            });
            return (self.serve_requests(accepted.ok()?, Some(&origin)).await).map(drop);
        }
        match tunnel::connect(&self.client, &origin, public_only).await {
            Ok(mut server) => {
                let copied = tokio::io::copy_bidirectional(&mut stream, &mut server).await;
                copied.ok().map(drop)
            }
            Err(error) => alert(stream, &self.client.note(error)).await,
        }
    }
}

/// The URL of an origin. Anything but a host and a port is refused.
fn origin(scheme: &str, authority: &str) -> Result<Url, Error> {
    let url = Url::parse(&format!("{scheme}://{authority}")).ok();
    url.filter(|url| net::names_one_host(url) && url.as_str() == origin_of(url) + "/")
        .ok_or(Error::InvalidUrl)
}

/// Ends a TLS handshake with `access_denied` or `internal_error`, which the client's error names.
async fn alert(mut stream: impl Socket, error: &Error) -> Option<()> {
    let description = match error {
        Error::Denied(_) => 49,
        _ => 80,
    };
    let record = [21, 3, 3, 0, 2, 2, description];
    stream.write_all(&record).await.ok()?;
    stream.shutdown().await.ok()
}
