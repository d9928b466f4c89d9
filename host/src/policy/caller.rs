//! Who makes a request, and what they may reach.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::auth::TokenName;

const LOCAL: &str = "local";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// Unique across kinds of authentication. It may hold any character.
    pub id: String,
    folder: String,
    access: Access,
}

impl Caller {
    pub fn new(id: impl Into<String>, access: Access) -> Self {
        let id = id.into();
        Self {
            folder: folder_name(&id),
            id,
            access,
        }
    }

    /// The caller where there is no authentication.
    pub fn local() -> Self {
        Self::new(LOCAL, Access::Everything)
    }

    pub fn with_token(name: &str, access: Access) -> Self {
        Self::new(format!("token:{name}"), access)
    }

    /// A subject is unique only under its issuer, whose URL has no fragment.
    pub fn with_subject(issuer: &str, subject: &str, access: Access) -> Self {
        Self::new(format!("oauth:{issuer}#{subject}"), access)
    }

    /// The caller that an operator names: by the id in the audit log, or by a token's name alone.
    /// It has no access.
    pub fn named(text: &str) -> Result<Self, String> {
        let token = text.strip_prefix("token:").unwrap_or(text);
        let subject = text
            .strip_prefix("oauth:")
            .and_then(|it| it.split_once('#'));
        let none = Access::Only(BTreeSet::new());
        match subject {
            _ if text == LOCAL => Ok(Self::new(LOCAL, none)),
            Some((issuer, subject)) => Ok(Self::with_subject(issuer, subject, none)),
            None if token.parse::<TokenName>().is_ok() => Ok(Self::with_token(token, none)),
            None => Err("write a token's name, `oauth:ISSUER#SUBJECT` or `local`".into()),
        }
    }

    /// A name for this caller's folders: one safe path segment, different for each id.
    pub fn folder_name(&self) -> String {
        self.folder.clone()
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// `tool` is the plugin's own name for it, without the prefix.
    pub fn may_call(&self, plugin: &str, tool: &str) -> bool {
        self.access.allows(plugin, Some(tool))
    }

    /// Whether the caller may use the plugin's resources, prompts and completions.
    pub fn may_use(&self, plugin: &str) -> bool {
        self.access.allows(plugin, None)
    }
}

/// Stored data is found by this name, so it can never change. The digest alone tells callers apart,
/// on file systems that ignore case too; the words before it are for the operator.
fn folder_name(id: &str) -> String {
    if id == LOCAL {
        return id.to_owned();
    }
    let name = id.split_once('#').map_or(id, |(_issuer, subject)| subject);
    let words: String = name
        .chars()
        .take(32)
        .map(|c| match c.is_ascii_alphanumeric() {
            true => c.to_ascii_lowercase(),
            false => '_',
        })
        .collect();
    let digest = ring::digest::digest(&ring::digest::SHA256, id.as_bytes());
    format!("{words}_{}", hex::encode(&digest.as_ref()[..16]))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Access {
    Everything,
    Only(BTreeSet<Allow>),
}

impl Access {
    pub fn from_rules<'a>(rules: impl IntoIterator<Item = &'a Allow>) -> Self {
        let rules: BTreeSet<Allow> = rules.into_iter().cloned().collect();
        match rules.iter().any(|rule| rule.plugin().is_none()) {
            true => Self::Everything,
            false => Self::Only(rules),
        }
    }

    /// Whether this reaches all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        match other {
            Self::Everything => *self == Self::Everything,
            Self::Only(rules) => rules
                .iter()
                .all(|rule| self.allows(&rule.plugin, rule.tool.as_deref())),
        }
    }

    /// With no `tool`, whether it allows the whole plugin.
    pub fn allows(&self, plugin: &str, tool: Option<&str>) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(rules) => rules.iter().any(|rule| {
                rule.plugin == plugin && (rule.tool.is_none() || rule.tool.as_deref() == tool)
            }),
        }
    }
}

/// `*` for everything, `PLUGIN` for all of a plugin, or `PLUGIN/TOOL` for one tool.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Allow {
    plugin: String,
    tool: Option<String>,
}

impl Allow {
    pub fn everything() -> Self {
        Self {
            plugin: "*".into(),
            tool: None,
        }
    }

    /// The plugin that the rule is about, unless it is about all.
    pub fn plugin(&self) -> Option<&str> {
        (self.plugin != "*").then_some(&self.plugin)
    }
}

impl FromStr for Allow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::everything());
        }
        let (plugin, tool) = match text.split_once('/') {
            Some((plugin, tool)) => (plugin, Some(tool)),
            None => (text, None),
        };
        let in_plugin = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let in_tool = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if !plugin.is_empty()
            && plugin.chars().all(in_plugin)
            && tool.is_none_or(|tool| !tool.is_empty() && tool.chars().all(in_tool))
        {
            return Ok(Self {
                plugin: plugin.into(),
                tool: tool.map(Into::into),
            });
        }
        Err(format!(
            "{text:?} is not `*`, a plugin such as `files`, or a tool such as `files/read_file`"
        ))
    }
}

impl fmt::Display for Allow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tool {
            Some(tool) => write!(f, "{}/{tool}", self.plugin),
            None => f.write_str(&self.plugin),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(rules: &[&str]) -> Access {
        let rules: Vec<Allow> = rules.iter().map(|rule| rule.parse().unwrap()).collect();
        Access::from_rules(&rules)
    }

    #[test]
    fn one_tool_does_not_open_its_plugin() {
        let caller = Caller::with_token("ci", access(&["files/read", "calc"]));
        assert!(caller.may_call("files", "read") && caller.may_call("calc", "anything"));
        assert!(!caller.may_call("files", "write") && !caller.may_call("jira", "read"));
        assert!(caller.may_use("calc") && !caller.may_use("files"));
    }

    #[test]
    fn wider_access_covers_narrower() {
        let widening = [&[][..], &["a/x"], &["a"], &["a", "b/y"], &["*"]].map(access);
        for (i, one) in widening.iter().enumerate() {
            for (j, other) in widening.iter().enumerate() {
                assert_eq!(one.covers(other), i >= j, "{one:?} and {other:?}");
            }
        }
    }

    #[test]
    fn rules_that_could_match_nothing_are_refused() {
        for text in ["", "files_read", "Files", "files/", "/x", "a/b/c", "a/*"] {
            assert!(text.parse::<Allow>().is_err(), "{text}");
        }
    }

    #[test]
    fn folder_names_are_safe_and_distinct() {
        let long = "x".repeat(5000);
        let subjects = [
            "", ".", "..", "../bob", "a/b", "a_b", "Bob", "bob", "local", "con", "é\0\n", &long,
        ];
        let mut seen = BTreeSet::from([Caller::local().folder_name()]);
        for issuer in ["https://a.example", "https://b.example"] {
            for subject in subjects {
                let name = Caller::with_subject(issuer, subject, Access::Everything).folder_name();
                let safe = |b: u8| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_');
                assert!(name.len() <= 65 && name.bytes().all(safe), "{name}");
                assert!(seen.insert(name));
            }
        }
    }

    #[test]
    fn folder_names_never_change() {
        assert_eq!(Caller::local().folder_name(), "local");
        assert_eq!(
            Caller::with_token("ci", Access::Everything).folder_name(),
            "token_ci_f081d5d3b4088b1485ad089ba8de3df1"
        );
    }
}
