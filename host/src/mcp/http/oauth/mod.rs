//! The OAuth resource server: its metadata, and which access tokens it accepts.

mod keys;
mod signatures;
mod token_kind;

use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, get_current_timestamp};
use serde_json::{Map, Value, json};
use url::Url;

pub use keys::Issuer;
use keys::{Key, KeySet};

use crate::policy::auth::OAuthConfig;

pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Seconds by which the issuer's clock may be ahead of ours. An expiry gets no such slack.
const CLOCK_SKEW: f64 = 60.0;

/// The server's identifier, which has no trailing slash where it has no path.
fn resource(url: &Url) -> &str {
    match url.path() {
        "/" => url.as_str().trim_end_matches('/'),
        _ => url.as_str(),
    }
}

pub fn metadata_url(url: &Url) -> String {
    let origin = url.origin().ascii_serialization();
    format!(
        "{origin}{METADATA_PATH}{}",
        url.path().trim_end_matches('/')
    )
}

/// The protected-resource metadata of RFC 9728.
pub fn metadata(oauth: &OAuthConfig, url: &Url) -> Value {
    let mut metadata = json!({
        "resource": resource(url),
        "resource_name": "toolcrib",
        "authorization_servers": [oauth.issuer.as_written],
        "bearer_methods_supported": ["header"],
    });
    let scopes = oauth.supported_scopes();
    if !scopes.is_empty() {
        metadata["scopes_supported"] = scopes.into();
    }
    metadata
}

#[derive(Debug, Clone, PartialEq)]
pub enum Rejection {
    NoToken,
    /// The reason goes into a header, so it is never the client's own text.
    Invalid(&'static str),
    NoScope {
        caller: String,
    },
    NoKeys,
}

const NOT_SIGNED: Rejection = Rejection::Invalid("the token is not signed by a key of the issuer");

const NOT_FOR_ACCESS: Rejection = Rejection::Invalid(
    "the token is an ID token, or has no claim that marks an access token; see auth.oauth.access_token_claim",
);

/// What a verified token says.
pub struct Identity {
    pub subject: String,
    pub scopes: Vec<String>,
    expires: u64,
    key: Arc<Key>,
}

impl Identity {
    fn has_expired(&self) -> bool {
        get_current_timestamp() >= self.expires
    }
}

impl Issuer {
    pub async fn verify(
        &self,
        token: &str,
        oauth: &OAuthConfig,
        url: &Url,
    ) -> Result<Identity, Rejection> {
        let header = jsonwebtoken::decode_header(token)
            .ok()
            // With a shared secret, the issuer's public key would sign.
            .filter(|header| header.alg.family() != AlgorithmFamily::Hmac)
            .ok_or(Rejection::Invalid(
                "the token is neither known here nor a JWT signed with a public-key algorithm",
            ))?;
        let mut validation = Validation::new(header.alg);
        validation.leeway = 0;
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&oauth.issuer.as_written]);
        match &oauth.audience {
            Some(audience) => validation.set_audience(&[audience]),
            None => validation.set_audience(&[resource(url), url.as_str()]),
        }
        let check = |keys: Option<Arc<KeySet>>| {
            let (claims, key) = decode(
                token,
                &header,
                &validation,
                &*keys.ok_or(Rejection::NoKeys)?,
            )?;
            let mark = oauth.access_token_claim.as_deref();
            if !token_kind::is_access_token(header.typ.as_deref(), &claims, mark) {
                return Err(NOT_FOR_ACCESS);
            }
            identify(&claims, key, oauth)
        };
        match check(self.keys().await) {
            // The issuer may have rotated its keys.
            Err(NOT_SIGNED | Rejection::NoKeys) => check(self.newest_keys().await),
            outcome => outcome,
        }
    }

    /// Whether a verified token has not expired, and its key is still in the last key set fetched.
    pub fn still_accepts(&self, identity: &Identity) -> bool {
        let keys = self.known_keys();
        !identity.has_expired() && keys.is_some_and(|set| set.keys.contains(&identity.key))
    }
}

fn decode(
    token: &str,
    header: &Header,
    validation: &Validation,
    set: &KeySet,
) -> Result<(Map<String, Value>, Arc<Key>), Rejection> {
    for key in set.keys.iter().filter(|key| key.fits(header)) {
        let error = match jsonwebtoken::decode(token, &key.decoding, validation) {
            Ok(data) => return Ok((data.claims, key.clone())),
            Err(error) => error,
        };
        return Err(Rejection::Invalid(match error.kind() {
            ErrorKind::InvalidSignature => continue,
            ErrorKind::ExpiredSignature => EXPIRED,
            ErrorKind::InvalidIssuer => "the token is from another issuer",
            ErrorKind::InvalidAudience => "the token is for another audience",
            ErrorKind::MissingRequiredClaim(_) => {
                "the token lacks one of the claims exp, iss and aud"
            }
            _ => "the token is malformed",
        }));
    }
    Err(NOT_SIGNED)
}

const EXPIRED: &str = "the token has expired";

fn identify(
    claims: &Map<String, Value>,
    key: Arc<Key>,
    oauth: &OAuthConfig,
) -> Result<Identity, Rejection> {
    let time = |name| claims.get(name).and_then(Value::as_f64);
    if time("nbf").is_some_and(|start| start > get_current_timestamp() as f64 + CLOCK_SKEW) {
        return Err(Rejection::Invalid("the token is not valid yet"));
    }
    if claims
        .get("cnf")
        .is_some_and(|bound| bound.get("jkt").is_some())
    {
        return Err(Rejection::Invalid(
            "the token is bound to a DPoP key, and is not a bearer token",
        ));
    }
    let subject = match claims.get(oauth.subject_claim.as_deref().unwrap_or("sub")) {
        Some(Value::String(subject)) if !subject.is_empty() => subject.clone(),
        _ => {
            return Err(Rejection::Invalid(
                "the token lacks the claim that names its subject",
            ));
        }
    };
    let scopes = match &oauth.scope_claim {
        Some(name) => claims.get(name),
        None => claims.get("scope").or_else(|| claims.get("scp")),
    };
    // A lone group such as "not admins" is one name, unlike a list of scopes.
    let scopes = match scopes {
        Some(Value::String(words)) if oauth.maps_scopes() => {
            words.split(' ').map(String::from).collect()
        }
        Some(Value::String(name)) => vec![name.clone()],
        Some(Value::Array(all)) => all
            .iter()
            .filter_map(Value::as_str)
            .map(String::from)
            .collect(),
        _ => Vec::new(),
    };
    let identity = Identity {
        subject,
        scopes,
        expires: time("exp").unwrap_or_default() as u64,
        key,
    };
    match identity.has_expired() {
        true => Err(Rejection::Invalid(EXPIRED)),
        false => Ok(identity),
    }
}
