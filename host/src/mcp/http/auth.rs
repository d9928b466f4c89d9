//! Who is calling: from a bearer token to a [`Principal`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use url::Url;

use super::oauth::{Identity, Issuer, Rejection};
use super::usage::{Usage, UsageByCaller};
use crate::catalog::Catalog;
use crate::home::records::tokens::Tokens;
use crate::home::{Home, Stamp};
use crate::policy::auth::{Access, Rate, TokenDigest};
use crate::policy::{Caller, Config};

/// Verified access tokens that are cached. One that was dropped is just verified again.
const MAX_CACHED_TOKENS: usize = 10_000;
/// How often the tokens file is checked for changes: too briefly to notice, but not on every call.
const FILE_CHECK_INTERVAL: Duration = Duration::from_millis(1);

/// An authenticated caller, and what their token allows.
pub struct Principal {
    pub caller: Arc<Caller>,
    pub usage: Arc<Usage>,
    pub rate: Option<Rate>,
    pub reads_metrics: bool,
    pub credential: Credential,
}

pub enum Credential {
    NotNeeded,
    Token(TokenDigest),
    OAuth(Identity),
}

/// Who is accepted under one config and one version of the tokens file.
struct Rules {
    config: Arc<Config>,
    stamp: Option<Stamp>,
    /// Everyone, under `--no-auth`.
    anyone: Option<Arc<Principal>>,
    tokens: HashMap<TokenDigest, Arc<Principal>>,
    issuer: Option<Arc<Issuer>>,
    verified: Mutex<HashMap<TokenDigest, Arc<Principal>>>,
}

pub struct Authenticator {
    /// The endpoint's address where `http.url` names no other.
    pub own_url: Url,
    catalog: Arc<Catalog>,
    home: Home,
    no_auth: bool,
    usage: UsageByCaller,
    /// With the time when the tokens file was last checked.
    rules: Mutex<Option<(Arc<Rules>, Instant)>>,
}

impl Authenticator {
    pub fn new(catalog: Arc<Catalog>, home: Home, own_url: Url, no_auth: bool) -> Self {
        Self {
            own_url,
            catalog,
            home,
            no_auth,
            usage: UsageByCaller::default(),
            rules: Mutex::default(),
        }
    }

    pub fn public_url<'a>(&'a self, config: &'a Config) -> &'a Url {
        config.http.url.as_ref().map_or(&self.own_url, |url| &url.0)
    }

    pub async fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Principal>, Rejection> {
        let rules = self.rules();
        if let Some(anyone) = &rules.anyone {
            return Ok(anyone.clone());
        }
        let token = bearer(headers).ok_or(Rejection::NoToken)?;
        let digest = TokenDigest::of(token);
        if let Some(principal) = rules.tokens.get(&digest) {
            return Ok(principal.clone());
        }
        // Boxed, so that the usual request does not carry this large future.
        Box::pin(self.verify(&rules, token, digest)).await
    }

    async fn verify(
        &self,
        rules: &Rules,
        token: &str,
        digest: TokenDigest,
    ) -> Result<Arc<Principal>, Rejection> {
        let config = &rules.config;
        let (Some(issuer), Some(oauth)) = (&rules.issuer, &config.auth.oauth) else {
            return Err(Rejection::Invalid("the token is not known here"));
        };
        if let Some(cached) = rules.verified.lock().get(&digest)
            && let Credential::OAuth(identity) = &cached.credential
            && issuer.still_accepts(identity)
            && !issuer.keys_are_stale()
        {
            return Ok(cached.clone());
        }
        let identity = issuer.verify(token, oauth, self.public_url(config)).await?;
        let caller =
            |access| Caller::with_subject(&oauth.issuer.as_written, &identity.subject, access);
        let Some(access) = oauth.access(&identity.scopes) else {
            let caller = caller(Access::from_rules([])).id;
            return Err(Rejection::NoScope { caller });
        };
        let (caller, credential) = (caller(access), Credential::OAuth(identity));
        let principal = Arc::new(self.principal(caller, config.auth.rate, credential));
        let mut verified = rules.verified.lock();
        if verified.len() >= MAX_CACHED_TOKENS {
            verified.clear();
        }
        verified.insert(digest, principal.clone());
        Ok(principal)
    }

    /// Whether the same token would still get as much access. A stream outlives its first check.
    pub fn still_accepts(&self, principal: &Principal) -> bool {
        let (rules, had) = (self.rules(), principal.caller.access());
        let oauth = rules.issuer.as_ref().zip(rules.config.auth.oauth.as_ref());
        match &principal.credential {
            Credential::NotNeeded => true,
            Credential::Token(digest) => {
                let now = rules.tokens.get(digest);
                now.is_some_and(|now| now.caller.access().covers(had))
            }
            Credential::OAuth(identity) => oauth.is_some_and(|(issuer, oauth)| {
                let now = oauth.access(&identity.scopes);
                issuer.still_accepts(identity) && now.is_some_and(|now| now.covers(had))
            }),
        }
    }

    fn principal(&self, caller: Caller, rate: Option<Rate>, credential: Credential) -> Principal {
        Principal {
            usage: self.usage.of(&caller.id),
            reads_metrics: *caller.access() == Access::Everything
                && !matches!(credential, Credential::OAuth(_)),
            caller: Arc::new(caller),
            rate,
            credential,
        }
    }

    /// The current rules, which are read again if the config or the tokens file has changed.
    fn rules(&self) -> Arc<Rules> {
        let mut current = self.rules.lock();
        let (snapshot, now) = (self.catalog.snapshot(), Instant::now());
        if let Some((rules, checked)) = &mut *current
            && Arc::ptr_eq(&rules.config, &snapshot.config)
        {
            if self.no_auth || now - *checked < FILE_CHECK_INTERVAL {
                return rules.clone();
            }
            if Stamp::of(&self.home.tokens_file()) == rules.stamp {
                *checked = now;
                return rules.clone();
            }
        }
        let issuer = current.as_ref().and_then(|(old, _)| old.issuer.clone());
        let rules = Arc::new(self.read_rules(&snapshot.config, issuer));
        *current = Some((rules.clone(), now));
        rules
    }

    fn read_rules(&self, config: &Arc<Config>, old_issuer: Option<Arc<Issuer>>) -> Rules {
        let (auth, stamp) = (&config.auth, Stamp::of(&self.home.tokens_file()));
        // A file that cannot be read may have been meant to revoke a token.
        let stored = self.home.tokens().unwrap_or_else(|error| {
            tracing::error!("the stored tokens are refused until this is mended: {error:#}");
            Tokens::default()
        });
        let stored = stored
            .tokens
            .iter()
            .map(|(name, t)| (name, t.sha256, &t.allow, t.rate, t.metrics));
        let configured = auth
            .tokens
            .iter()
            .map(|(name, t)| (name, t.sha256, &t.allow, t.rate, t.metrics));
        let mut tokens = HashMap::new();
        for (name, digest, allow, rate, metrics) in stored.chain(configured) {
            let caller = Caller::with_token(name.as_str(), Access::from_rules(allow));
            let mut one = self.principal(caller, rate.or(auth.rate), Credential::Token(digest));
            one.reads_metrics |= metrics;
            tokens.insert(digest, Arc::new(one));
        }
        let anyone = || Arc::new(self.principal(Caller::local(), auth.rate, Credential::NotNeeded));
        Rules {
            config: config.clone(),
            stamp,
            anyone: self.no_auth.then(anyone),
            tokens,
            issuer: auth.oauth.as_ref().map(|oauth| {
                let same = old_issuer.filter(|issuer| issuer.is(oauth));
                same.unwrap_or_else(|| Arc::new(Issuer::new(oauth)))
            }),
            verified: Mutex::default(),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
