//! The shape of one `[plugins.NAME]` table.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::net::NetGrant;
use super::parse::{self, Spelled};
use super::remote::{LoginConfig, ServerUrl};
use super::{
    BaseUrl, ConfigPath, Confirm, DocumentSource, Instance, LimitsConfig, Origin, Placement, Size,
    Source, names, paths,
};

/// One plugin's settings and grants.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct PluginConfig {
    /// An MCP server that `toolcrib add` has installed: `npm:NAME@VERSION` or `pypi:NAME@VERSION`.
    pub package: Option<String>,
    /// A program that speaks MCP on stdio: a name on the `PATH`, or a full path.
    pub command: Option<String>,
    /// The arguments of the package or the command.
    pub args: Vec<String>,
    /// With false, the package or the command runs with all of your rights. Default true.
    pub sandbox: Option<bool>,
    /// The OpenAPI document of a REST API: a full path, or a URL.
    pub openapi: Option<DocumentSource>,
    /// Where the REST API is. Default: the document's first server, if its address is public.
    pub base_url: Option<BaseUrl>,
    /// The operations to serve, such as `"GET /users/*"` or an id. Default: GET and HEAD.
    pub operations: Option<Vec<String>>,
    /// The most of a REST API's reply in one result. Default 32KiB.
    pub page_size: Option<Size>,
    /// An MCP server on Streamable HTTP.
    pub url: Option<ServerUrl>,
    /// How `toolcrib login` presents itself to that server's authorization server.
    pub oauth: Option<LoginConfig>,
    /// Whether the plugin is served. Default true.
    pub enabled: Option<bool>,
    /// The grants and `/data` are only for the file with this digest.
    pub sha256: Option<Pin>,
    /// What its tools' names start with. Default: the plugin's name.
    #[serde(deserialize_with = "prefix")]
    pub prefix: Option<String>,
    /// Describes the plugin, a WASI command's tool, and any tool that has no description.
    pub description: Option<String>,
    /// Tools that are not served.
    pub hide: Vec<String>,
    /// Which calls the user approves first.
    pub confirm: Confirm,
    /// Default: what the plugin asks for.
    pub instance: Option<Instance>,
    /// URI schemes that go to this plugin when several claim them.
    pub schemes: Vec<String>,
    /// Limits that differ from `[limits]`.
    pub limits: LimitsConfig,
    /// Folders and files that it may read.
    pub read: Vec<PathGrant>,
    /// Folders and files that it may read and write.
    pub write: Vec<PathGrant>,
    /// Hosts that it may reach.
    #[serde(deserialize_with = "net_grants")]
    #[schemars(with = "Vec<String>", skip_serializing)]
    pub net: Vec<NetGrant>,
    /// Variables that it can read.
    #[serde(deserialize_with = "variables")]
    pub env: BTreeMap<String, Source>,
    /// Values that the host adds to its requests, and that it never sees.
    pub credentials: Vec<CredentialConfig>,
    /// Whether it may ask the client's model for a completion.
    pub sampling: bool,
    /// Whether it may ask the client for its roots.
    pub roots: bool,
}

impl PluginConfig {
    pub fn has_grants(&self) -> bool {
        !(self.read.is_empty() && self.write.is_empty() && self.net.is_empty())
            || self.sources().next().is_some()
            || self.sampling
            || self.roots
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.env
            .values()
            .chain(self.credentials.iter().map(|credential| &credential.value))
            .chain(self.oauth.iter().flat_map(|oauth| &oauth.client_secret))
    }
}

fn prefix<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let prefix = String::deserialize(from)?;
    if !prefix.chars().all(names::is_listable) {
        Err(de::Error::custom(
            "a prefix may hold only ASCII letters, digits, `_` and `-`",
        ))
    } else if prefix == "toolcrib" {
        Err(de::Error::custom("the prefix `toolcrib` is reserved"))
    } else {
        Ok(Some(prefix))
    }
}

fn net_grants<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<NetGrant>, D::Error> {
    struct Parsed(NetGrant);

    impl<'de> Deserialize<'de> for Parsed {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            String::deserialize(from)?
                .parse()
                .map(Self)
                .map_err(de::Error::custom)
        }
    }

    Ok(Vec::<Parsed>::deserialize(from)?
        .into_iter()
        .map(|entry| entry.0)
        .collect())
}

fn variables<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Source>, D::Error> {
    parse::table(from, |name| {
        if name.is_empty() || name.contains(|c: char| c == '=' || c.is_control()) {
            return Err(
                "a variable's name cannot be empty, or hold `=` or a control character".into(),
            );
        }
        Ok(())
    })
}

/// A SHA-256 digest, in lower-case hex.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Pin(pub String);

impl TryFrom<String> for Pin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix("sha256:").unwrap_or(&text);
        if digits.len() == 64 && digits.bytes().all(|b| b.is_ascii_hexdigit()) {
            Ok(Self(digits.into()))
        } else {
            Err("a SHA-256 digest is 64 hexadecimal digits".into())
        }
    }
}

/// One entry of `read` or `write`.
#[derive(Debug, Clone, PartialEq)]
pub struct PathGrant {
    pub path: ConfigPath,
    /// `as`, in its normal form.
    pub guest: Option<String>,
}

impl<'de> Deserialize<'de> for PathGrant {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            path: ConfigPath,
            r#as: Option<String>,
        }

        const EXPECTED: &str = "a path, or { path = …, as = … }";
        let (path, place) = match Spelled::<Table>::read(from, EXPECTED)? {
            Spelled::Text(path) => (path.parse().map_err(de::Error::custom)?, None),
            Spelled::Table(table) => (table.path, table.r#as),
            _ => return Err(de::Error::custom(format!("write {EXPECTED}"))),
        };
        let guest = place
            .as_deref()
            .map(paths::guest_path)
            .transpose()
            .map_err(de::Error::custom)?;
        let own = || Some(paths::own_guest_path(&path.expand(None).ok()?));
        if guest
            .clone()
            .or_else(own)
            .is_some_and(|guest| paths::hides_builtin(&guest))
        {
            return Err(de::Error::custom(paths::hidden_message(&path)));
        }
        Ok(Self { path, guest })
    }
}

impl JsonSchema for PathGrant {
    fn schema_name() -> Cow<'static, str> {
        "PathGrant".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "object"],
            "properties": {
                "path": { "type": "string", "description": "Absolute, or starting with `~`." },
                "as": { "type": "string", "description": "Where the plugin finds it." },
            },
            "required": ["path"],
            "additionalProperties": false,
        })
    }
}

impl<'de> Deserialize<'de> for Confirm {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = "true, false, \"writes\" or a list of tools";
        match Spelled::<de::IgnoredAny>::read(from, EXPECTED)? {
            Spelled::Flag(true) => Ok(Self::Always),
            Spelled::Flag(false) => Ok(Self::Never),
            Spelled::Text(word) if word == "writes" => Ok(Self::Writes),
            Spelled::List(tools) => Ok(Self::Tools(tools)),
            _ => Err(de::Error::custom(format!("write {EXPECTED}"))),
        }
    }
}

impl JsonSchema for Confirm {
    fn schema_name() -> Cow<'static, str> {
        "Confirm".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [
            { "type": "boolean" },
            { "const": "writes" },
            { "type": "array", "items": { "type": "string" } },
        ] })
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "CredentialTable")]
#[schemars(with = "CredentialTable")]
pub struct CredentialConfig {
    pub origin: Origin,
    pub placement: Placement,
    pub value: Source,
}

/// Without `type`, `header` or `query`, the value is a bearer token.
#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table with an `origin` and a `value`"
)]
struct CredentialTable {
    /// The only origin that receives it.
    origin: Origin,
    value: Source,
    /// The kind of `Authorization` header to make of the value.
    r#type: Option<Authorization>,
    /// A header that carries the value as it is.
    header: Option<String>,
    /// A query parameter that carries the value.
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Authorization {
    Bearer,
    /// The value is `user:password`.
    Basic,
}

impl TryFrom<CredentialTable> for CredentialConfig {
    type Error = String;

    fn try_from(table: CredentialTable) -> Result<Self, String> {
        let placement = match (table.r#type, table.header, table.query) {
            (None | Some(Authorization::Bearer), None, None) => Placement::Bearer,
            (Some(Authorization::Basic), None, None) => Placement::Basic,
            (None, Some(name), None) => match http::HeaderName::try_from(&name) {
                Ok(_) => Placement::Header(name),
                Err(_) => {
                    return Err(
                        "`header` takes a header's name alone, such as \"X-Api-Key\"".into(),
                    );
                }
            },
            (None, None, Some(name)) if name.is_empty() => return Err("`query` is empty".into()),
            (None, None, Some(name)) => Placement::Query(name),
            _ => return Err("give only one of `type`, `header` and `query`".into()),
        };
        Ok(Self {
            origin: table.origin,
            placement,
            value: table.value,
        })
    }
}
