//! Renews a login's tokens. Of all the toolcribs on one home, one sends the request.
//!
//! rmcp's own renewal needs discovery in each process to find `resource` again, so this is by hand.

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Request;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::task::spawn_blocking;
use url::form_urlencoded;

use super::Network;
use crate::home::credential_value;
use crate::home::records::logins::{Login, LoginFile, OAuthClient, Tokens};
use crate::policy::text::{clipped, one_line};
use crate::policy::{Placement, ServerUrl};

/// A token is renewed this many seconds before it expires, or at half its life if that is later.
const MARGIN: i64 = 30;

/// Does nothing if the stored login is no longer the `stale` one.
pub async fn renew(
    network: &Network,
    file: LoginFile,
    server: ServerUrl,
    stale: Option<Login>,
) -> Result<()> {
    let lock_and_read = move || anyhow::Ok((file.lock()?, file.read(&server)?));
    let (locked, stored) = spawn_blocking(lock_and_read).await??;
    let Some(mut login) = stored.filter(|stored| Some(stored) == stale.as_ref()) else {
        return Ok(());
    };
    let Some(refresh) = login.tokens.take().and_then(|tokens| tokens.refresh) else {
        return Ok(());
    };
    let response = network.send(request(&login.client, &refresh)?).await?;
    let (status, answer) = (response.status(), response.body());
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    login.tokens = match answer["error"].as_str() {
        None if status.is_success() => {
            let mut tokens = tokens_in(&answer)?;
            tokens.refresh.get_or_insert(refresh);
            Some(tokens)
        }
        // Only these say that the login is over. Anything else may pass.
        Some("invalid_grant" | "invalid_client" | "unauthorized_client") => None,
        error => {
            let error = error.map(|error| format!(" ({})", one_line(clipped(error, 100))));
            let error = error.unwrap_or_default();
            bail!("the authorization server answered {status}{error}")
        }
    };
    spawn_blocking(move || locked.write(&login)).await?
}

fn request(client: &OAuthClient, refresh: &str) -> Result<Request<Vec<u8>>> {
    let mut request = Request::post(&client.token_endpoint)
        .header(ACCEPT, "application/json")
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "refresh_token")
        .append_pair("refresh_token", refresh)
        .append_pair("resource", &client.resource);
    match &client.secret {
        Some(secret) if !client.posts_secret => {
            let encode =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            let pair = STANDARD.encode(format!("{}:{}", encode(&client.id), encode(secret)));
            request = request.header(AUTHORIZATION, format!("Basic {pair}"));
        }
        secret => {
            form.append_pair("client_id", &client.id)
                .extend_pairs(secret.iter().map(|secret| ("client_secret", secret)));
        }
    }
    Ok(request.body(form.finish().into_bytes())?)
}

/// Reads the answer of a token endpoint.
pub(super) fn tokens_in(answer: &Value) -> Result<Tokens> {
    let access = answer["access_token"].as_str().unwrap_or_default();
    let access = credential_value(&Placement::Bearer, access);
    let renew_at = answer["expires_in"]
        .as_i64()
        .filter(|life| *life > 0)
        .and_then(|life| {
            let wait = SignedDuration::from_secs(life - MARGIN.min(life / 2));
            Timestamp::now().checked_add(wait).ok()
        });
    let refresh = answer["refresh_token"].as_str().filter(|it| !it.is_empty());
    Ok(Tokens {
        access: access
            .context("the authorization server gave no usable token")?
            .0,
        refresh: refresh.map(Into::into),
        renew_at,
    })
}
