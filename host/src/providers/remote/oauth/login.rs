//! The authorization code flow: finds the authorization server, gets a client, and trades the code.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata, OAuthClientConfig};
use url::Url;

use super::network::require_tls;
use super::redirect::{Answer, Listener};
use super::{Network, tokens};
use crate::home::records::logins::{Login, OAuthClient};
use crate::policy::text::{clipped, one_line};
use crate::policy::{LoginConfig, Secret, ServerUrl, Time};

const USER_WAIT: Duration = Duration::from_secs(10 * 60);
/// The scope that asks an OpenID provider for a refresh token.
const OFFLINE: &str = "offline_access";

/// A login that waits for the user.
pub struct Authorization {
    /// The page where the user logs in. It is http or https.
    pub page: Url,
    manager: AuthorizationManager,
    network: Network,
    listener: Listener,
    state: String,
    login: Login,
}

impl Authorization {
    /// `more_scopes` are asked for beside the usual ones, and those of the `earlier` login.
    pub async fn begin(
        network: Network,
        server: &ServerUrl,
        config: &LoginConfig,
        client_secret: Option<Secret>,
        earlier: Option<Login>,
        more_scopes: &[String],
    ) -> Result<Self> {
        require_tls(server.url())?;
        let listener = Listener::bind(config.redirect_uri.as_ref())?;
        let (mut manager, metadata) = discover(&network, server, config).await?;
        let earlier = match earlier {
            Some(earlier) if earlier.client.issuer != metadata.issuer => {
                ensure!(
                    config.client_id.as_ref() != Some(&earlier.client.id),
                    "the server now names another authorization server than the one that \
                     `client_id` was used with\nhint: if that is right, log out first"
                );
                None
            }
            earlier => earlier,
        };

        let mut wanted = match config.scopes.is_empty() {
            true => manager.select_initial_scopes(&[]).await,
            false => config.scopes.clone(),
        };
        wanted.extend(earlier.into_iter().flat_map(|earlier| earlier.scopes));
        wanted.extend_from_slice(more_scopes);
        let offers_offline = metadata
            .scopes_supported
            .iter()
            .flatten()
            .any(|it| it == OFFLINE);
        wanted.extend((offers_offline && !wanted.is_empty()).then(|| OFFLINE.into()));
        let mut scopes = Vec::from_iter(wanted.iter().flat_map(|it| it.split_whitespace()));
        scopes.sort_unstable();
        scopes.dedup();

        let takes_document = (metadata.additional_fields)
            .get("client_id_metadata_document_supported")
            .is_some_and(|it| it == true);
        let document = config
            .client_metadata_url
            .as_ref()
            .filter(|_| takes_document);
        let client = match config.client_id.as_ref().or(document) {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, &listener.uri);
                client.client_secret = client_secret.map(|secret| secret.0);
                let configured = manager.configure_client(client.clone());
                configured.map(|()| client)
            }
            None if metadata.registration_endpoint.is_none() => bail!(
                "the authorization server does not let clients register themselves\n\
                 hint: register one there, and give its `client_id` and `redirect_uri` in the \
                 plugin's `oauth` table"
            ),
            None => (manager.register_client("toolcrib", &listener.uri, &scopes)).await,
        };
        let client = client.map_err(|error| network.explain(error))?;

        let page = manager.get_authorization_url(&scopes).await;
        let mut page = Url::parse(&page.map_err(|error| network.explain(error))?)?;
        if scopes.contains(&OFFLINE) {
            // Without it, an OpenID provider ignores the scope.
            page.query_pairs_mut().append_pair("prompt", "consent");
        }
        // The endpoint's own query comes first, and could hold the same names.
        let parameter = |name| {
            let found = page.query_pairs().filter(|(key, _)| key == name).last();
            found
                .map(|(_, value)| value.into_owned())
                .unwrap_or_default()
        };
        let login = Login {
            v: 1,
            url: server.url().to_string(),
            since: Timestamp::now(),
            client: OAuthClient {
                resource: parameter("resource"),
                id: client.client_id,
                secret: client.client_secret,
                posts_secret: posts_secret(&metadata),
                issuer: metadata.issuer,
                token_endpoint: metadata.token_endpoint,
            },
            scopes: scopes.into_iter().map(Into::into).collect(),
            tokens: None,
        };
        Ok(Self {
            state: parameter("state"),
            page,
            manager,
            network,
            listener,
            login,
        })
    }

    /// Waits for the browser to come back, or for the address that it was sent to.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<Login> {
        let answer = tokio::select! {
            answer = self.listener.answer(&self.state) => answer?,
            address = pasted => {
                let address = Url::parse(address.trim()).ok();
                Answer(address.as_ref().and_then(Url::query).unwrap_or_default().into())
            }
            () = tokio::time::sleep(USER_WAIT) => bail!("no answer came within {}", Time(USER_WAIT)),
        };
        ensure!(
            answer.get("state").as_ref() == Some(&self.state),
            "that is not the address that this login sent the browser back to\n\
             hint: paste all of it, from http:// to the end"
        );
        let issuer = answer.get("iss");
        let Some(code) = answer.get("code") else {
            ensure!(
                issuer.is_none() || issuer == self.login.client.issuer,
                "the answer is from another authorization server"
            );
            let said = ["error", "error_description"].map(|name| answer.get(name));
            let said = Vec::from_iter(said.into_iter().flatten()).join(": ");
            bail!(
                "the authorization server refused: {}",
                one_line(clipped(&said, 500))
            );
        };
        let issuer = issuer.as_deref();
        let traded = (self.manager).exchange_code_for_token_with_issuer(&code, &self.state, issuer);
        let traded = traded.await.map_err(|error| self.network.explain(error))?;
        Ok(Login {
            tokens: Some(tokens::tokens_in(&serde_json::to_value(traded)?)?),
            ..self.login
        })
    }
}

async fn discover(
    network: &Network,
    server: &ServerUrl,
    config: &LoginConfig,
) -> Result<(AuthorizationManager, AuthorizationMetadata)> {
    let challenge = network.challenge(server).await?;
    let found = async {
        let (url, client) = (server.url().clone(), Arc::new(network.clone()));
        let mut manager = AuthorizationManager::new_with_oauth_http_client(url, client).await?;
        if let Some(issuer) = &config.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let found = (manager.resolve_metadata_from_challenge(challenge.as_deref())).await?;
        anyhow::Ok((manager, found))
    };
    let found = found.await.map_err(|error| network.explain(error));
    let (mut manager, found) = found.context("cannot find the authorization server")?;
    let metadata = found.metadata;
    // A server of 2025-03-26 may publish nothing, and has its endpoints at fixed paths.
    if found.source.is_discovered() {
        ensure!(
            metadata.code_challenge_methods_supported.is_some(),
            "the authorization server does not offer PKCE, without which a login is not safe"
        );
    } else {
        ensure!(challenge.is_some(), "the server does not ask for a login");
    }
    for address in [&metadata.authorization_endpoint, &metadata.token_endpoint] {
        network.check(address).await?;
    }
    manager.set_metadata(metadata.clone());
    Ok((manager, metadata))
}

/// The same choice as rmcp makes for the first tokens.
fn posts_secret(metadata: &AuthorizationMetadata) -> bool {
    let methods = (metadata.additional_fields).get("token_endpoint_auth_methods_supported");
    let methods = methods.and_then(|it| it.as_array());
    let offers = |name: &str| methods.is_some_and(|all| all.iter().any(|it| it == name));
    offers("client_secret_post") && !offers("client_secret_basic")
}
