//! The issuer's signing keys: found, cached and fetched again as they rotate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use arc_swap::ArcSwapOption;
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::USER_AGENT;
use crate::policy::auth::{OAuthConfig, TrustedUrl};
use crate::policy::text::clipped;

/// How long a key that the issuer has withdrawn may still be accepted.
const KEY_LIFETIME: Duration = Duration::from_secs(300);
/// How long the known keys stay in use after a fetch has failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// Tokens with unknown keys cannot make us fetch more often than this.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Key {
    jwk: Jwk,
    pub decoding: DecodingKey,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.jwk == other.jwk
    }
}

impl Eq for Key {}

impl Key {
    /// A set may also hold keys for encryption, or of kinds that we do not know.
    fn read(jwk: Value) -> Option<Arc<Self>> {
        let jwk: Jwk = serde_json::from_value(jwk).ok()?;
        let decoding = DecodingKey::from_jwk(&jwk).ok()?;
        let signs = matches!(
            jwk.common.public_key_use,
            None | Some(PublicKeyUse::Signature)
        );
        signs.then(|| Arc::new(Self { jwk, decoding }))
    }

    pub fn fits(&self, header: &Header) -> bool {
        let about = &self.jwk.common;
        self.decoding.family() == header.alg.family()
            && (header.kid.is_none() || about.key_id.is_none() || about.key_id == header.kid)
    }
}

pub struct KeySet {
    pub keys: Vec<Arc<Key>>,
    good_until: Instant,
}

pub struct Issuer {
    issuer: TrustedUrl,
    jwks_url: Option<TrustedUrl>,
    keys: ArcSwapOption<KeySet>,
    /// When the last fetch began, and whether it ran to its end. Held during a fetch.
    last_fetch: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

impl Issuer {
    pub fn new(oauth: &OAuthConfig) -> Self {
        super::signatures::install();
        Self {
            issuer: oauth.issuer.clone(),
            jwks_url: oauth.jwks_url.clone(),
            keys: ArcSwapOption::empty(),
            last_fetch: tokio::sync::Mutex::default(),
        }
    }

    pub fn is(&self, oauth: &OAuthConfig) -> bool {
        self.issuer == oauth.issuer && self.jwks_url == oauth.jwks_url
    }

    pub(super) fn known_keys(&self) -> Option<Arc<KeySet>> {
        self.keys.load_full()
    }

    pub fn keys_are_stale(&self) -> bool {
        self.keys
            .load()
            .as_ref()
            .is_some_and(|set| set.good_until < Instant::now())
    }

    /// One request waits for old keys to be renewed, while the others go on with them.
    pub(super) async fn keys(&self) -> Option<Arc<KeySet>> {
        if self.keys_are_stale() && self.last_fetch.try_lock().is_ok() {
            return self.newest_keys().await;
        }
        self.known_keys()
    }

    /// The keys after a fetch that began no earlier than this call. Callers share one fetch.
    pub(super) async fn newest_keys(&self) -> Option<Arc<KeySet>> {
        let asked = Instant::now();
        let mut last_fetch = self.last_fetch.lock().await;
        match *last_fetch {
            Some((began, true)) if began >= asked => return self.known_keys(),
            Some((began, _)) => tokio::time::sleep_until((began + MIN_FETCH_INTERVAL).into()).await,
            None => {}
        }
        let began = Instant::now();
        // This future is dropped if its client goes away.
        *last_fetch = Some((began, false));
        let fetched = tokio::time::timeout(FETCH_TIMEOUT, self.fetch()).await;
        *last_fetch = Some((began, true));
        let (keys, lifetime) = match fetched.context("it did not answer in time").flatten() {
            Ok(keys) => (keys, KEY_LIFETIME),
            Err(error) => {
                tracing::warn!(
                    "cannot fetch the keys of {}: {error:#}",
                    self.issuer.as_written
                );
                (self.known_keys()?.keys.clone(), RETRY_INTERVAL)
            }
        };
        let good_until = Instant::now() + lifetime;
        self.keys.store(Some(Arc::new(KeySet { keys, good_until })));
        self.known_keys()
    }

    async fn fetch(&self) -> anyhow::Result<Vec<Arc<Key>>> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }
        let builder = reqwest::Client::builder().user_agent(USER_AGENT);
        let client = match self.jwks_url.as_ref().unwrap_or(&self.issuer).is_loopback() {
            true => builder.no_proxy().build()?,
            false => builder.https_only(true).build()?,
        };
        let url = match &self.jwks_url {
            Some(given) => given.url.clone(),
            None => self.discover(&client).await?,
        };
        let document: Document = get(&client, &url).await?;
        Ok(document.keys.into_iter().filter_map(Key::read).collect())
    }

    /// Asks where RFC 8414 and OpenID Connect keep an issuer's metadata, in MCP's order.
    async fn discover(&self, client: &reqwest::Client) -> anyhow::Result<Url> {
        #[derive(Deserialize)]
        struct Metadata {
            issuer: String,
            jwks_uri: TrustedUrl,
        }
        let path = self.issuer.url.path().trim_end_matches('/');
        let mut paths = vec![
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        paths.dedup();
        let mut failure = anyhow!("it has no metadata");
        for path in paths {
            let mut url = self.issuer.url.clone();
            url.set_path(&path);
            match get::<Metadata>(client, &url).await {
                Ok(metadata) => {
                    ensure!(
                        metadata.issuer == self.issuer.as_written,
                        "it calls itself {:?}, and auth.oauth.issuer must be exactly that",
                        clipped(&metadata.issuer, 256)
                    );
                    return Ok(metadata.jwks_uri.url);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

async fn get<T: DeserializeOwned>(client: &reqwest::Client, url: &Url) -> anyhow::Result<T> {
    let response = client.get(url.clone()).send().await?.error_for_status()?;
    let body = Limited::new(reqwest::Body::from(response), MAX_DOCUMENT_BYTES)
        .collect()
        .await;
    let body = body.map_err(|error| anyhow!("cannot read {url}: {error}"))?;
    serde_json::from_slice(&body.to_bytes())
        .with_context(|| format!("{url} is not the document expected"))
}
