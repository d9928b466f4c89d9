//! What the operator's variables say. No error repeats the URL, which may hold the password.

use std::env;
use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use toolcrib_sdk::{Result, bail};
use url::Url;

const FORM: &str = "postgres://USER@HOST:PORT/DATABASE";
/// Less than toolcrib's default timeout, so that the server stops the statement first.
const DEFAULT_TIMEOUT_SECONDS: f64 = 20.0;

pub struct Settings {
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub uses_tls: bool,
    /// A PEM file that replaces the public roots.
    pub roots: Option<String>,
    pub timeout_ms: u32,
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        let Ok(text) = env::var("DATABASE_URL") else {
            bail!(
                "DATABASE_URL is not set.\nhint: toolcrib grant postgres --env DATABASE_URL={FORM}"
            );
        };
        // A later `@` means that a character of the password ended the login early.
        let is_whole = |url: &Url| {
            matches!(url.scheme(), "postgres" | "postgresql")
                && url.has_host()
                && !url.username().is_empty()
                && !url[url::Position::BeforePath..].contains('@')
        };
        let Some(url) = Url::parse(&text).ok().filter(is_whole) else {
            bail!(
                "DATABASE_URL must look like {FORM}. Percent-encode any of / ? # @ in its parts, \
                 or put the password in PGPASSWORD."
            );
        };
        let (mut mode, mut roots) = (None, None);
        for (key, value) in url.query_pairs() {
            match &*key {
                "sslmode" => mode = Some(value),
                "sslrootcert" => roots = Some(value.into_owned()),
                _ => bail!(
                    "DATABASE_URL has `{key}`, but only sslmode and sslrootcert are supported"
                ),
            }
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let uses_tls = match mode.as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => roots.is_some() || !is_loopback(host),
            Some(_) => bail!("the sslmode of DATABASE_URL must be verify-full or disable"),
        };
        let user = decode(url.username())?;
        let password = url.password().map(decode).transpose()?;
        Ok(Self {
            host: host.into(),
            port: url.port().unwrap_or(5432),
            database: match url.path().trim_start_matches('/') {
                "" => user.clone(),
                name => decode(name)?,
            },
            user,
            password: password.or_else(|| env::var("PGPASSWORD").ok()),
            uses_tls,
            roots: roots.filter(|roots| roots != "system"),
            timeout_ms: timeout_ms()?,
        })
    }

    /// Whether nobody on the network can read what is sent.
    pub fn is_private(&self) -> bool {
        self.uses_tls || is_loopback(&self.host)
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn decode(part: &str) -> Result<String> {
    let decoded = percent_decode_str(part).decode_utf8();
    Ok(decoded
        .map_err(|_| "DATABASE_URL is not UTF-8 once it is decoded")?
        .into())
}

fn timeout_ms() -> Result<u32> {
    let seconds =
        env::var("STATEMENT_TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT_SECONDS), |it| it.parse());
    match seconds {
        Ok(seconds @ 0.001..=86_400.0) => Ok((seconds * 1000.0).round() as u32),
        _ => bail!("STATEMENT_TIMEOUT must be a number of seconds, from 0.001 to 86400"),
    }
}
