//! Who is calling: from a bearer token to a pass.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;

use super::Shared;
use super::accounts::{Account, Accounts};
use super::oauth::{Identity, Issuer, Rejection};
use crate::home::records::tokens::Tokens;
use crate::home::{Home, Stamp};
use crate::policy::auth::{Access, Rate, TokenDigest};
use crate::policy::{Caller, Config};

/// Verified access tokens that are remembered. One that was forgotten is just verified again.
const REMEMBERED: usize = 10_000;

/// What a token entitles its bearer to.
pub struct Pass {
    pub caller: Arc<Caller>,
    pub account: Arc<Account>,
    pub rate: Option<Rate>,
    pub reads_metrics: bool,
    proof: Proof,
}

impl Pass {
    /// Whether it is from an OAuth access token.
    pub fn is_signed(&self) -> bool {
        matches!(self.proof, Proof::Signed(_))
    }
}

enum Proof {
    NotNeeded,
    Named(TokenDigest),
    Signed(Identity),
}

/// All that follows from one config and one version of the tokens file.
struct Rules {
    config: Arc<Config>,
    stamp: Option<Stamp>,
    /// Everyone's pass under `--no-auth`.
    open: Option<Arc<Pass>>,
    named: HashMap<TokenDigest, Arc<Pass>>,
    issuer: Option<Arc<Issuer>>,
    verified: Mutex<HashMap<TokenDigest, Arc<Pass>>>,
}

pub struct Gate {
    home: Home,
    no_auth: bool,
    accounts: Accounts,
    rules: ArcSwapOption<Rules>,
    renewing: Mutex<()>,
    /// The millisecond in which the tokens file was last found unchanged.
    looked_at: AtomicU64,
}

impl Gate {
    pub fn new(home: Home, no_auth: bool) -> Self {
        Self {
            home,
            no_auth,
            accounts: Accounts::default(),
            rules: ArcSwapOption::empty(),
            renewing: Mutex::default(),
            looked_at: AtomicU64::new(0),
        }
    }

    pub async fn admit(
        &self,
        shared: &Shared,
        config: &Arc<Config>,
        headers: &HeaderMap,
    ) -> Result<Arc<Pass>, Rejection> {
        let rules = self.rules(shared, config);
        if let Some(pass) = &rules.open {
            return Ok(pass.clone());
        }
        let token = bearer(headers).ok_or(Rejection::NoToken)?;
        let digest = TokenDigest::of(token);
        if let Some(pass) = rules.named.get(&digest) {
            return Ok(pass.clone());
        }
        // Boxed, so that the usual request does not carry this large future.
        Box::pin(self.verify(shared, &rules, token, digest)).await
    }

    async fn verify(
        &self,
        shared: &Shared,
        rules: &Rules,
        token: &str,
        digest: TokenDigest,
    ) -> Result<Arc<Pass>, Rejection> {
        let (Some(issuer), Some(oauth)) = (&rules.issuer, &rules.config.auth.oauth) else {
            return Err(Rejection::Invalid("the token is not known here"));
        };
        let is_current = |pass: &Pass| matches!(&pass.proof, Proof::Signed(identity) if issuer.vouches_for(identity));
        let remembered = rules.verified.lock().get(&digest).cloned();
        if let Some(pass) = remembered.filter(|pass| is_current(pass)) {
            return Ok(pass);
        }
        let identity = issuer
            .verify(token, oauth, shared.public_url(&rules.config))
            .await?;
        let caller =
            |access| Caller::with_subject(&oauth.issuer.as_written, &identity.subject, access);
        let Some(access) = oauth.access(&identity.scopes) else {
            let caller = caller(Access::from_rules([])).id;
            return Err(Rejection::NoScope { caller });
        };
        let caller = caller(access);
        let pass = Arc::new(self.pass(
            shared,
            caller,
            rules.config.auth.rate,
            Proof::Signed(identity),
        ));
        let mut verified = rules.verified.lock();
        if verified.len() >= REMEMBERED {
            verified.clear();
        }
        verified.insert(digest, pass.clone());
        Ok(pass)
    }

    /// Whether a pass from earlier would still be given. A stream outlives its request's check.
    pub fn still_admits(&self, shared: &Shared, pass: &Pass) -> bool {
        let rules = self.rules(shared, &shared.config());
        let had = pass.caller.access();
        match (&pass.proof, &rules.issuer, &rules.config.auth.oauth) {
            (Proof::NotNeeded, ..) => true,
            (Proof::Named(digest), ..) => rules
                .named
                .get(digest)
                .is_some_and(|now| now.caller.access().covers(had)),
            (Proof::Signed(identity), Some(issuer), Some(oauth)) => {
                issuer.signed(identity)
                    && !identity.has_expired()
                    && oauth
                        .access(&identity.scopes)
                        .is_some_and(|now| now.covers(had))
            }
            (Proof::Signed(_), ..) => false,
        }
    }

    fn pass(&self, shared: &Shared, caller: Caller, rate: Option<Rate>, proof: Proof) -> Pass {
        Pass {
            account: self.accounts.of(&caller.id, shared.now()),
            reads_metrics: *caller.access() == Access::Everything
                && !matches!(proof, Proof::Signed(_)),
            caller: Arc::new(caller),
            rate,
            proof,
        }
    }

    /// Looks at the tokens file at most once a millisecond: at once to a user, and nothing to a call.
    fn rules(&self, shared: &Shared, config: &Arc<Config>) -> Arc<Rules> {
        let now = shared.now().as_millis() as u64;
        if let Some(rules) = self.rules.load_full()
            && Arc::ptr_eq(&rules.config, config)
        {
            if self.no_auth || self.looked_at.load(Relaxed) == now {
                return rules;
            }
            if Stamp::of(&self.home.tokens_file()) == rules.stamp {
                self.looked_at.store(now, Relaxed);
                return rules;
            }
        }
        let _alone = self.renewing.lock();
        // Read again: this request's config may be older than the rules.
        let (config, stamp) = (shared.config(), Stamp::of(&self.home.tokens_file()));
        match self.rules.load_full() {
            Some(rules) if Arc::ptr_eq(&rules.config, &config) && rules.stamp == stamp => rules,
            old => {
                let issuer = old.and_then(|old| old.issuer.clone());
                let rules = Arc::new(self.read_rules(shared, config, stamp, issuer));
                self.rules.store(Some(rules.clone()));
                rules
            }
        }
    }

    fn read_rules(
        &self,
        shared: &Shared,
        config: Arc<Config>,
        stamp: Option<Stamp>,
        issuer: Option<Arc<Issuer>>,
    ) -> Rules {
        let auth = &config.auth;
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
        let named = stored
            .chain(configured)
            .map(|(name, digest, allow, rate, metrics)| {
                let caller = Caller::with_token(name.as_str(), Access::from_rules(allow));
                let mut pass = self.pass(shared, caller, rate.or(auth.rate), Proof::Named(digest));
                pass.reads_metrics |= metrics;
                (digest, Arc::new(pass))
            });
        let open = || Arc::new(self.pass(shared, Caller::local(), auth.rate, Proof::NotNeeded));
        Rules {
            stamp,
            open: self.no_auth.then(open),
            named: named.collect(),
            issuer: auth.oauth.as_ref().map(|oauth| {
                let same = issuer.filter(|issuer| issuer.is(oauth));
                same.unwrap_or_else(|| Arc::new(Issuer::new(oauth)))
            }),
            verified: Mutex::default(),
            config: config.clone(),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
