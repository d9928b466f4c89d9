//! The requests of a login. The server chooses their addresses, so they get the wildcard's rule:
//! none may be private, unless the config names it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use bytes::Bytes;
use http::header::WWW_AUTHENTICATE;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::egress::{self, Body, Egress, HttpClient, Options};
use crate::home::Home;
use crate::policy::net::{self, Reach};
use crate::policy::text::{clipped, one_line};
use crate::policy::{Denial, Hints, Incidents, Placement, ServerUrl, Settings, loopback_address};
use crate::providers::client::MODERN;
use crate::providers::remote::{events, headers, transport};

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_BODY: usize = 1 << 20;

#[derive(Clone)]
pub struct Network {
    client: Arc<HttpClient>,
    settings: Arc<Settings>,
    hints: Hints,
    /// rmcp's errors lose the hint of a request that was denied.
    last_denial: Incidents,
}

impl Network {
    /// `settings` are those for the caller.
    pub fn new(
        home: &Home,
        egress: &Arc<Egress>,
        settings: &Settings,
        server: &ServerUrl,
    ) -> Result<Self> {
        let mut settings = settings.clone();
        let any_public_host = "*".parse().map_err(Error::msg)?;
        settings
            .grants
            .net
            .extend([server.grant(), any_public_host]);
        // A gateway in front of the server may need its key. `Authorization` is OAuth's own.
        settings.grants.credentials.retain(|credential| {
            credential.origin == server.origin().0
                && matches!(&credential.placement, Placement::Header(name) if !name.eq_ignore_ascii_case("authorization"))
        });
        let (settings, last_denial) = (Arc::new(settings), Incidents::default());
        // A renewal that was cut off would lose the login.
        let never = CancellationToken::new();
        Ok(Self {
            client: HttpClient::new(egress, &settings, &last_denial, &never)?,
            hints: home.hints(),
            settings,
            last_denial,
        })
    }

    /// The server's `WWW-Authenticate` for a client with no token. None if it lets one in.
    pub async fn challenge(&self, server: &ServerUrl) -> Result<Option<String>> {
        let meta = serde_json::json!({
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":0,"method":"tools/list","params":{{"_meta":{meta}}}}}"#
        );
        let mut request = Request::post(server.url().as_str())
            .header(headers::VERSION, MODERN)
            .header(headers::METHOD, "tools/list")
            .body(body.into_bytes())?;
        request.headers_mut().extend(transport::post_headers());
        let response = self.start(request).await?;
        let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let challenges = Vec::from_iter(challenges.filter_map(|it| it.to_str().ok()));
        Ok((response.status() == StatusCode::UNAUTHORIZED).then(|| challenges.join(", ")))
    }

    /// It follows no redirect.
    pub(super) async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>> {
        let url = Url::parse(&request.uri().to_string())?;
        require_tls(&url)?;
        let response = self.start(request).await?;
        // Discovery asks the server's own URL too, and there a stream has no end.
        let is_endless = events::has_type(&response, events::EVENT_STREAM);
        let (head, body) = response.into_parts();
        if is_endless {
            return Ok(Response::from_parts(head, Vec::new()));
        }
        let body = tokio::time::timeout(TIMEOUT, events::whole(body, LARGEST_BODY)).await;
        let body = body.unwrap_or(Err(egress::Error::ReadTimeout));
        let body = body.map_err(|error| self.failed(&url, error))?;
        Ok(Response::from_parts(head, body))
    }

    async fn start(&self, request: Request<Vec<u8>>) -> Result<Response<Body>> {
        let url = Url::parse(&request.uri().to_string())?;
        let options = Options {
            head_timeout: Some(TIMEOUT),
            ..Options::default()
        };
        let request = request.map(|body| Full::new(Bytes::from(body)));
        let sent = async { self.client.send(request, options)?.await };
        sent.await.map_err(|error| self.failed(&url, error))
    }

    fn failed(&self, url: &Url, error: egress::Error) -> Error {
        match error {
            egress::Error::Denied(denial) => self.denied(&denial),
            error => anyhow!("no answer from {}: {error}", origin_of(url)),
        }
    }

    fn denied(&self, denial: &Denial) -> Error {
        anyhow!(self.hints.denial(&self.settings, denial))
    }

    /// The text of an error from rmcp, which may quote a server.
    pub(super) fn explain(&self, error: impl Into<Error>) -> Error {
        match self.last_denial.take().denials.last() {
            Some(denial) => self.denied(denial),
            None => {
                let text = format!("{:#}", error.into());
                anyhow!(one_line(clipped(&text, 2000)).into_owned())
            }
        }
    }

    /// Holds an address to the rule before any request, as for the one that a browser will open.
    pub(super) async fn check(&self, address: &str) -> Result<Url> {
        let url = Url::parse(address).ok().filter(net::names_one_host);
        let url = url.with_context(|| {
            let address = one_line(clipped(address, 200));
            format!("the authorization server names {address}, which is not an http or https URL")
        })?;
        require_tls(&url)?;
        if net::reach(&self.settings.grants.net, &url) == Reach::Named {
            return Ok(url);
        }
        let is_public = match (net::literal_address(&url), url.domain()) {
            (Some(address), _) => net::is_public(address),
            (None, name) => tokio::net::lookup_host((name.unwrap_or_default(), 0))
                .await
                .is_ok_and(|mut found| found.all(|it| net::is_public(it.ip()))),
        };
        ensure!(
            is_public,
            self.denied(&Denial::PrivateAddress(origin_of(&url)))
        );
        Ok(url)
    }
}

impl OAuthHttpClient for Network {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.send(request.request).await?) })
    }
}

/// Tokens must not cross a network in the clear.
pub(super) fn require_tls(url: &Url) -> Result<()> {
    ensure!(
        url.scheme() == "https" || loopback_address(url).is_some(),
        "a login needs https, and {} is neither that nor this machine",
        origin_of(url)
    );
    Ok(())
}

fn origin_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}
