//! What a plugin says that it needs. A need only ever leads to a hint or a question.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::net::{self, NetGrant, Reach};
use super::{ConfigPath, Grants, Hints, Mount, Origin, Placement};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub kind: String,
    /// None where the operator picks it.
    pub target: Option<String>,
    pub reason: String,
}

impl Need {
    /// One for a header or a query parameter has its name in the kind, as in `header:X-Api-Key`.
    pub fn for_credential(origin: &str, placement: &Placement, reason: String) -> Self {
        let kind = match placement {
            Placement::Bearer => "credential".into(),
            Placement::Basic => "basic_auth".into(),
            Placement::Header(name) => format!("header:{name}"),
            Placement::Query(name) => format!("query:{name}"),
        };
        let target = Some(origin.into());
        Self {
            kind,
            target,
            reason,
        }
    }

    pub fn is_met(&self, grants: &Grants, user_folder: Option<&Path>) -> bool {
        let target = self.target.as_deref();
        let origin = || target?.parse::<Origin>().ok();
        let covers = |mount: &Mount| {
            let Some(target) = target else { return true };
            let path = target
                .parse::<ConfigPath>()
                .and_then(|path| path.expand(user_folder));
            path.is_ok_and(|path| path.starts_with(&mount.host) || path.starts_with(&mount.guest))
        };
        match (self.kind.as_str(), target) {
            ("read", _) => grants.mounts.iter().any(covers),
            ("write", _) => grants
                .mounts
                .iter()
                .filter(|mount| mount.writable)
                .any(covers),
            ("net", None) => !grants.net.is_empty(),
            ("net", Some(host)) => {
                let url = origin().and_then(|origin| origin.to_string().parse().ok());
                host.parse::<NetGrant>()
                    .is_ok_and(|grant| grants.net.contains(&grant))
                    || url.is_some_and(|url| net::reach(&grants.net, &url) != Reach::Denied)
            }
            ("env", _) => grants
                .env
                .iter()
                .any(|(name, _)| target.is_none_or(|target| target == name)),
            ("credential" | "basic_auth", _) => grants
                .credentials
                .iter()
                .any(|credential| origin().is_none_or(|origin| origin.0 == credential.origin)),
            ("sampling", _) => grants.sampling,
            ("roots", _) => grants.roots,
            (kind, _) => grants.credentials.iter().any(|credential| {
                let is_in_place = match (kind.split_once(':'), &credential.placement) {
                    (Some(("header", name)), Placement::Header(own)) => {
                        own.eq_ignore_ascii_case(name)
                    }
                    // An API key in `Authorization` is often a bearer token.
                    (Some(("header", name)), Placement::Bearer | Placement::Basic) => {
                        name.eq_ignore_ascii_case("authorization")
                    }
                    (Some(("query", name)), Placement::Query(own)) => own == name,
                    _ => false,
                };
                is_in_place && origin().is_some_and(|origin| origin.0 == credential.origin)
            }),
        }
    }

    /// The command that meets it, with a word in capitals for what the operator picks.
    pub fn command(&self, plugin: &str, hints: &Hints) -> Option<String> {
        // A target must not pass for a flag.
        let or = |placeholder| {
            self.target
                .as_deref()
                .filter(|target| !target.starts_with('-'))
                .unwrap_or(placeholder)
        };
        let grant = |flags: &[&str]| hints.command(&[&["grant", plugin], flags].concat());
        Some(match self.kind.as_str() {
            "read" => grant(&["--read", or("PATH")]),
            "write" => grant(&["--write", or("PATH")]),
            "net" => grant(&["--net", or("HOST")]),
            "env" => grant(&["--env", &format!("{}=VALUE", or("NAME"))]),
            "credential" => hints.command(&["secret", "set", plugin, "--origin", or("ORIGIN")]),
            "basic_auth" => {
                hints.command(&["secret", "set", plugin, "--origin", or("ORIGIN"), "--basic"])
            }
            "sampling" => grant(&["--sampling"]),
            "roots" => grant(&["--roots"]),
            kind => match kind.split_once(':')? {
                (place @ ("header" | "query"), name) if !name.starts_with('-') => {
                    let flag = format!("--{place}");
                    hints.command(&[
                        "secret",
                        "set",
                        plugin,
                        "--origin",
                        or("ORIGIN"),
                        &flag,
                        name,
                    ])
                }
                _ => return None,
            },
        })
    }
}

impl std::fmt::Display for Need {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.target {
            Some(target) => write!(f, "{} {target}", self.kind),
            None => f.write_str(&self.kind),
        }
    }
}
