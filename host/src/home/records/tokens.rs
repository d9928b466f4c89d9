//! Bearer tokens for HTTP. Only their digests are stored.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use ring::rand::SecureRandom;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::home::{Home, disk};
use crate::policy::auth::{Allow, Rate, TokenDigest, TokenName};

/// Room for tens of thousands of tokens.
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tokens {
    pub tokens: BTreeMap<TokenName, Token>,
    /// What a later release stored is kept.
    #[serde(flatten)]
    unknown_fields: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Token {
    pub sha256: TokenDigest,
    pub created: jiff::Timestamp,
    pub allow: Vec<Allow>,
    pub rate: Option<Rate>,
    #[serde(default)]
    pub metrics: bool,
    #[serde(flatten)]
    unknown_fields: Map<String, Value>,
}

impl Token {
    /// A record that reaches everything, and the secret that it stands for.
    pub fn generate() -> anyhow::Result<(Self, String)> {
        let mut bytes = [0; 32];
        let filled = ring::rand::SystemRandom::new().fill(&mut bytes);
        filled.map_err(|_| anyhow!("the system gave no random bytes"))?;
        let secret = format!("toolcrib_{}", hex::encode(bytes));
        let token = Self {
            sha256: TokenDigest::of(&secret),
            created: jiff::Timestamp::now().round(jiff::Unit::Second)?,
            allow: vec![Allow::everything()],
            rate: None,
            metrics: false,
            unknown_fields: Map::new(),
        };
        Ok((token, secret))
    }
}

impl Home {
    pub fn tokens_file(&self) -> PathBuf {
        self.root.join("tokens.json")
    }

    pub fn tokens(&self) -> anyhow::Result<Tokens> {
        let file = self.tokens_file();
        let read = || match disk::found(disk::read_text(&file, LARGEST_FILE))? {
            Some(text) if !text.trim().is_empty() => anyhow::Ok(serde_json::from_str(&text)?),
            _ => Ok(Tokens::default()),
        };
        read().with_context(disk::cannot("read the tokens in", &file))
    }

    /// Changes the tokens under a lock, and stores them unless `edit` fails.
    pub fn edit_tokens<T>(
        &self,
        edit: impl FnOnce(&mut BTreeMap<TokenName, Token>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let file = self.tokens_file();
        let cannot_write = disk::cannot("write", &file);
        let _lock = disk::lock(&file.with_extension("lock")).with_context(cannot_write)?;
        let mut stored = self.tokens()?;
        let outcome = edit(&mut stored.tokens)?;
        let text = serde_json::to_string_pretty(&stored)? + "\n";
        disk::replace(&file, text.as_bytes()).with_context(cannot_write)?;
        Ok(outcome)
    }
}
