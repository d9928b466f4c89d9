//! The challenges of RFC 6750: why a token will not do, and which scopes to ask for.

use std::collections::BTreeSet;

use http::StatusCode;
use http::header::WWW_AUTHENTICATE;

use super::auth::{Credential, Principal};
use super::oauth::{self, Rejection};
use super::refusal::Refusal;
use super::state::Shared;
use crate::mcp::message::Incoming;
use crate::mcp::requested::Target;
use crate::policy::Caller;
use crate::policy::auth::{Access, OAuthConfig};

const INSUFFICIENT_SCOPE: &str = "insufficient_scope";

/// The reply to a request that failed authentication.
pub fn refusal(shared: &Shared, rejection: Rejection, incoming: Option<&Incoming>) -> Refusal {
    let config = shared.config();
    let oauth = config.auth.oauth.as_ref();
    let login = oauth.into_iter().flat_map(OAuthConfig::login_scopes);
    let needed = oauth.zip(incoming).into_iter().flat_map(guess_scopes);
    match rejection {
        Rejection::NoToken => {
            let why = "this server needs the header `Authorization: Bearer TOKEN`";
            challenge(shared, None, why, login.chain(needed).collect())
        }
        // The client renews its whole login, which one tool's scope would narrow to that tool.
        Rejection::Invalid(why) => challenge(shared, Some("invalid_token"), why, login.collect()),
        Rejection::NoScope { caller } => {
            let mut scopes: BTreeSet<_> = login.chain(needed).collect();
            // A client that is told no scope here would ask for the same ones again.
            if let (true, Some(oauth)) = (scopes.is_empty(), oauth) {
                scopes.extend(oauth.narrowest_scopes(|_| true));
            }
            let why = "the token has no scope that reaches anything here";
            challenge(shared, Some(INSUFFICIENT_SCOPE), why, scopes).with_caller(&caller)
        }
        Rejection::NoKeys => Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the authorization server's keys cannot be fetched; the server's log says why",
        ),
    }
}

/// Uses names and the config alone, so that an anonymous client cannot learn what is installed.
/// A scope for everything fits any name, so it is left for `check_scopes` to ask for.
fn guess_scopes<'a>((oauth, incoming): (&'a OAuthConfig, &Incoming)) -> Vec<&'a str> {
    let targets = incoming.requests().filter_map(Target::of);
    let scope = |target: Target<'_>| {
        let (plugin, tool) = target.guess_from_name()?;
        let fits = |access: &Access| *access != Access::Everything && access.allows(plugin, tool);
        oauth.narrowest_scopes(fits).first().copied()
    };
    targets.filter_map(scope).collect()
}

/// Asks the client to authorise again, if a scope that its token lacks would allow the request.
pub fn check_scopes(shared: &Shared, who: &Principal, incoming: &Incoming) -> Result<(), Refusal> {
    let is_oauth = matches!(who.credential, Credential::OAuth(_));
    if !is_oauth || *who.caller.access() == Access::Everything {
        return Ok(());
    }
    let snapshot = shared.server.catalog().snapshot();
    let scope = |target: Target<'_>| {
        let reaches = |caller: &Caller| target.plugin(&snapshot, caller).is_some();
        if reaches(&who.caller) {
            return None;
        }
        let oauth = snapshot.config.auth.oauth.as_ref()?;
        let scopes = oauth.narrowest_scopes(|access| reaches(&Caller::new("", access.clone())));
        scopes.first().copied()
    };
    let targets = incoming.requests().filter_map(Target::of);
    let needed: BTreeSet<_> = targets.filter_map(scope).collect();
    if needed.is_empty() {
        return Ok(());
    }
    let why = "the token lacks a scope that this request needs";
    Err(challenge(shared, Some(INSUFFICIENT_SCOPE), why, needed))
}

/// `error` is `None` if the request had no token.
fn challenge(
    shared: &Shared,
    error: Option<&str>,
    why: &'static str,
    scopes: BTreeSet<&str>,
) -> Refusal {
    let mut challenge = String::from("Bearer realm=\"toolcrib\"");
    let mut add = |name: &str, value: &str| challenge += &format!(", {name}=\"{value}\"");
    if let Some(error) = error {
        add("error", error);
        add("error_description", why);
    }
    let config = shared.config();
    if let Some(oauth) = &config.auth.oauth {
        let metadata = oauth::metadata_url(shared.auth.public_url(&config));
        add("resource_metadata", &metadata);
        if !scopes.is_empty() {
            add("scope", &oauth.advertised(scopes).join(" "));
        }
    }
    let status = match error {
        Some(INSUFFICIENT_SCOPE) => StatusCode::FORBIDDEN,
        _ => StatusCode::UNAUTHORIZED,
    };
    Refusal::new(status, why).with_header(WWW_AUTHENTICATE, &challenge)
}
