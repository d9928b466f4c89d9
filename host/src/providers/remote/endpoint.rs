//! Sends one caller's HTTP requests to the server, with that caller's credential and no other.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use jiff::Timestamp;
use parking_lot::Mutex;
use rmcp::transport::auth::WWWAuthenticateParams;
use url::Url;

use super::oauth::{self, Network};
use crate::egress::{self, Body, HttpClient, Options};
use crate::home::Stamp;
use crate::home::records::logins::{Login, LoginFile, Tokens};
use crate::policy::text::one_line;
use crate::policy::{Caller, Credential, Incidents, Limit, Placement, Secret, ServerUrl, Settings};
use crate::providers::client::{ConnectRequest, Error};
use crate::providers::{Host, PluginContext};

const MOST_REDIRECTS: usize = 3;
/// Beside its calls, a connection has streams, calls that wait for a user, and lists.
const SPARE_REQUESTS: u32 = 64;
const LONGEST_SCOPES: usize = 1000;

pub struct Endpoint {
    host: Arc<Host>,
    plugin: Arc<PluginContext>,
    caller: Arc<Caller>,
    server: ServerUrl,
    file: LoginFile,
    /// Where requests go: the server's URL, or where that redirects to.
    target: Mutex<Uri>,
    access: Mutex<Arc<Access>>,
    /// When the login that this connection was opened under was made.
    login_since: Option<Timestamp>,
    renewing: Arc<tokio::sync::Mutex<()>>,
}

/// The caller's login as it was last read, and a client that sends its token.
struct Access {
    stamp: Option<Stamp>,
    login: Option<Login>,
    client: Arc<HttpClient>,
}

impl Access {
    fn read(
        host: &Host,
        plugin: &PluginContext,
        caller: &Caller,
        server: &ServerUrl,
    ) -> Result<Arc<Self>, Error> {
        let file = host.home.login_file(&plugin.settings.name, caller);
        let stamp = file.stamp();
        let login = file.read(server).map_err(|error| {
            let command = login_command(host, plugin, caller, None);
            Error::Refused(format!("cannot use its login: {error:#}\nhint: {command}"))
        })?;

        let mut settings = Settings::clone(&plugin.settings.for_caller(caller));
        settings.grants.net = vec![server.grant()];
        settings.limits.parallel_requests =
            settings.limits.concurrency.saturating_add(SPARE_REQUESTS);
        let tokens = login.as_ref().and_then(|login| login.tokens.as_ref());
        // It comes last, and so replaces any other `Authorization`.
        let bearer = tokens.map(|tokens| Credential {
            origin: server.origin().0,
            placement: Placement::Bearer,
            value: Secret(tokens.access.clone()),
        });
        settings.grants.credentials.extend(bearer);
        // Each failure comes back as its own request's error, so no other call is told of it.
        let unread = Incidents::default();
        let client = HttpClient::new(&host.egress, &Arc::new(settings), &unread, &plugin.revoked);
        Ok(Arc::new(Self {
            stamp,
            login,
            client: client.map_err(|error| Error::Refused(format!("cannot connect: {error}")))?,
        }))
    }

    fn renewable(&self) -> Option<&Tokens> {
        let tokens = self.login.as_ref()?.tokens.as_ref();
        tokens.filter(|tokens| tokens.refresh.is_some())
    }
}

impl Endpoint {
    pub fn new(host: &Arc<Host>, server: &ServerUrl, link: &ConnectRequest) -> Result<Self, Error> {
        let access = Access::read(host, &link.plugin, &link.caller, server)?;
        Ok(Self {
            host: host.clone(),
            plugin: link.plugin.clone(),
            caller: link.caller.clone(),
            server: server.clone(),
            file: (host.home).login_file(&link.plugin.settings.name, &link.caller),
            target: Mutex::new(uri_of(server.url())?),
            login_since: access.login.as_ref().map(|login| login.since),
            access: Mutex::new(access),
            renewing: Arc::default(),
        })
    }

    /// Gives any response but a redirect or a refusal of the credential. After those the server
    /// has done nothing, so the request can go out again.
    pub async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Body>, Error> {
        let mut access = self.access()?;
        let renew_at = access.renewable().and_then(|tokens| tokens.renew_at);
        let mut renewal = None;
        if renew_at.is_some_and(|time| time <= Timestamp::now()) {
            // If this fails, the old token may still have a while to go.
            renewal = Some(Box::pin(self.renew(&access)).await);
            access = self.access()?;
        }
        let options = Options {
            endless_events: true,
            ..Options::default()
        };
        let mut redirects = 0;
        loop {
            if access.login.as_ref().is_some_and(|it| it.tokens.is_none()) {
                return Err(self.unauthorized(&access));
            }
            let mut request = Request::new(Full::new(body.clone()));
            *request.method_mut() = method.clone();
            *request.uri_mut() = self.target.lock().clone();
            *request.headers_mut() = headers.clone();
            let sending = access.client.send(request, options);
            let response = sending.map_err(|it| self.failed(it))?.await;
            let response = response.map_err(|it| self.failed(it))?;
            match response.status() {
                StatusCode::UNAUTHORIZED => {
                    if renewal.is_some() || access.renewable().is_none() {
                        renewal.transpose()?;
                        return Err(self.unauthorized(&access));
                    }
                    Box::pin(self.renew(&access)).await?;
                    (renewal, access) = (Some(Ok(())), self.access()?);
                }
                StatusCode::FORBIDDEN => {
                    return match self.missing_scopes(&response) {
                        Some(scopes) => Err(self.forbidden(&access, &scopes)),
                        None => Ok(response),
                    };
                }
                status if status.is_redirection() => {
                    self.follow(&response, redirects)?;
                    redirects += 1;
                }
                _ => return Ok(response),
            }
        }
    }

    /// One look at the file for each request, so that `login` and `logout` take effect at once.
    fn access(&self) -> Result<Arc<Access>, Error> {
        let stamp = self.file.stamp();
        let mut access = self.access.lock();
        if access.stamp != stamp {
            *access = Access::read(&self.host, &self.plugin, &self.caller, &self.server)?;
        }
        // Another login may be another user's, and the session is the earlier one's.
        match access.login.as_ref().map(|login| login.since) == self.login_since {
            true => Ok(access.clone()),
            false => Err(Error::Expired),
        }
    }

    async fn renew(&self, stale: &Access) -> Result<(), Error> {
        let (file, server, stale) = (self.file.clone(), self.server.clone(), stale.login.clone());
        let settings = self.plugin.settings.for_caller(&self.caller);
        let network = Network::new(&self.host.home, &self.host.egress, &settings, &server);
        let turn = self.renewing.clone().lock_owned().await;
        // The old refresh token is spent once it is sent, so this goes on if the call is cancelled.
        let renewing = tokio::spawn(async move {
            let _turn = turn;
            oauth::renew(&network?, file, server, stale).await
        });
        let renewed = renewing.await.map_err(anyhow::Error::from).flatten();
        // Two writes in one instant can leave the same stamp.
        *self.access.lock() = Access::read(&self.host, &self.plugin, &self.caller, &self.server)?;
        renewed.map_err(|error| Error::Refused(format!("cannot renew its login: {error:#}")))
    }

    /// Only 307 and 308 keep the method and the body. A server adds or drops a final slash so.
    fn follow(&self, response: &Response<Body>, earlier: usize) -> Result<(), Error> {
        let status = response.status();
        let mut target = self.target.lock();
        let location = response.headers().get(LOCATION);
        let next = location.and_then(|it| {
            let from = Url::parse(&target.to_string()).ok()?;
            from.join(it.to_str().ok()?).ok()
        });
        let place = match next {
            Some(next) if next.origin() != self.server.url().origin() => {
                format!(" to {}", next.origin().ascii_serialization())
            }
            Some(next) if matches!(status.as_u16(), 307 | 308) && earlier < MOST_REDIRECTS => {
                *target = uri_of(&next)?;
                return Ok(());
            }
            _ => String::new(),
        };
        Err(Error::Refused(format!(
            "redirects{place} with {status}, which toolcrib does not follow\n\
             hint: if the server has moved, give its new address as `url`"
        )))
    }

    fn missing_scopes(&self, response: &Response<Body>) -> Option<String> {
        let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let parse = |text| WWWAuthenticateParams::parse(text, self.server.url());
        let mut challenges = challenges.filter_map(|it| it.to_str().ok()).map(parse);
        let scopes = challenges.find(|it| it.is_insufficient_scope())?.scope?;
        (scopes.len() <= LONGEST_SCOPES).then(|| one_line(&scopes).into_owned())
    }

    fn forbidden(&self, access: &Access, scopes: &str) -> Error {
        let hint = match access.login.is_none() && self.has_secret() {
            true => self.secret_command(),
            false => login_command(&self.host, &self.plugin, &self.caller, Some(scopes)),
        };
        Error::Refused(format!(
            "needs a scope that its credential lacks: {scopes}\nhint: {hint}"
        ))
    }

    fn unauthorized(&self, access: &Access) -> Error {
        let login = login_command(&self.host, &self.plugin, &self.caller, None);
        let secret = self.secret_command();
        Error::Refused(match access.login {
            Some(_) => format!("needs a new login: the last one has ended\nhint: {login}"),
            None if self.has_secret() => format!("refused its credential\nhint: {secret}"),
            None => format!("needs a login\nhint: {login}\nhint: or, if it takes a key: {secret}"),
        })
    }

    fn has_secret(&self) -> bool {
        let settings = self.plugin.settings.for_caller(&self.caller);
        (settings.grants.credentials.iter()).any(|it| it.origin == self.server.origin().0)
    }

    fn secret_command(&self) -> String {
        let (settings, id) = (&self.plugin.settings, &self.caller.id);
        let mut words = vec!["secret", "set", &settings.name];
        let has_own = (settings.grants.caller_secrets.iter()).any(|it| it.values.contains_key(id));
        if has_own || *id != Caller::local().id {
            words.extend(["--caller", id]);
        }
        self.host.home.hints().command(&words)
    }

    pub fn failed(&self, error: egress::Error) -> Error {
        use egress::Error as E;
        let cannot_have_arrived = matches!(
            error,
            E::Dns(_) | E::Unreachable | E::Refused | E::ConnectTimeout | E::Certificate
        );
        let cause = match error {
            E::TooLarge => return Error::Limit(Limit::Output),
            E::Denied(denial) => {
                let refusal = self
                    .host
                    .home
                    .hints()
                    .denial(&self.plugin.settings, &denial);
                return Error::Refused(format!("was stopped: {refusal}"));
            }
            E::Revoked | E::InvalidUrl | E::TooManyRequests | E::Internal(_) => {
                return Error::Refused(format!("was stopped: {error}"));
            }
            _ if cannot_have_arrived => format!("cannot be reached at {}: {error}", self.server),
            _ => format!("gave no whole answer at {}: {error}", self.server),
        };
        Error::Down {
            cause,
            was_sent: !cannot_have_arrived,
            retry_after: None,
        }
    }
}

fn uri_of(url: &Url) -> Result<Uri, Error> {
    let uri = url.as_str().parse();
    uri.map_err(|error| Error::Refused(format!("has a URL that cannot be used: {error}")))
}

fn login_command(
    host: &Host,
    plugin: &PluginContext,
    caller: &Caller,
    scopes: Option<&str>,
) -> String {
    let mut words = vec!["login", &plugin.settings.name];
    if caller.id != Caller::local().id {
        words.extend(["--caller", &caller.id]);
    }
    words.extend(scopes.into_iter().flat_map(|scopes| ["--scope", scopes]));
    host.home.hints().command(&words)
}
