//! Makes, lists and removes bearer tokens for HTTP callers.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::{Admin, Finding};
use crate::home::records::tokens::Token;
use crate::policy::auth::{Allow, Rate, TokenConfig, TokenName};
use crate::policy::names;

pub struct TokenPlan {
    pub token: Token,
    /// The plugins that it allows and that are not installed.
    pub absent: Vec<String>,
    secret: String,
}

impl Admin {
    /// With neither `allow` nor `metrics`, the token reaches everything.
    pub fn plan_token(
        &self,
        allow: Vec<Allow>,
        rate: Option<Rate>,
        metrics: bool,
    ) -> Result<TokenPlan> {
        let named: BTreeSet<&str> = allow.iter().filter_map(Allow::plugin).collect();
        let mut absent: Vec<String> = named.into_iter().map(String::from).collect();
        absent.retain(|name| matches!(self.plugin_file(name), Ok(None)));
        let (mut token, secret) = Token::generate()?;
        if metrics || !allow.is_empty() {
            token.allow = allow;
        }
        (token.rate, token.metrics) = (rate, metrics);
        Ok(TokenPlan {
            token,
            absent,
            secret,
        })
    }

    /// Each with the time when it was made, unless it is set in the config.
    pub fn tokens(&self) -> Result<Vec<(TokenName, Option<jiff::Timestamp>, TokenConfig)>> {
        let mut all = Vec::new();
        for (name, token) in self.home.tokens()?.tokens {
            let rules = TokenConfig {
                sha256: token.sha256,
                allow: token.allow,
                rate: token.rate,
                metrics: token.metrics,
            };
            all.push((name, Some(token.created), rules));
        }
        let configured = self.home.read_config()?.auth.tokens.into_iter();
        all.extend(configured.map(|(name, rules)| (name, None, rules)));
        Ok(all)
    }

    /// Warns if the config sets another token of that name.
    pub fn remove_token(&self, name: &TokenName) -> Result<Option<Finding>> {
        // A broken config must not stand in the way of revoking a token.
        let config = self.home.read_config().unwrap_or_default();
        let is_configured = config.auth.tokens.contains_key(name);
        let file = self.home.config.display();
        let text = format!("a token named {name} is set in {file}");
        let advice = format!("delete [auth.tokens.{name}] there");
        self.home.edit_tokens(|tokens| {
            if tokens.remove(name).is_some() {
                return Ok(());
            }
            ensure!(!is_configured, "{text}\nhint: {advice}");
            let hint = match names::nearest(name.as_str(), tokens.keys().map(TokenName::as_str)) {
                Some(near) => format!("did you mean {near}?"),
                None => "toolcrib token list".into(),
            };
            bail!("there is no token named {name}\nhint: {hint}")
        })?;
        Ok(is_configured.then(|| Finding::warning(text).with_hint(advice)))
    }
}

impl TokenPlan {
    /// Returns the secret, of which only the digest is stored.
    pub fn apply(self, admin: &Admin, name: &TokenName) -> Result<String> {
        admin.home.edit_tokens(|tokens| {
            ensure!(
                tokens.insert(name.clone(), self.token).is_none(),
                "there is a token named {name} already\nhint: toolcrib token remove {name}"
            );
            Ok(self.secret)
        })
    }
}
