//! What well-known servers need, as read from their packages.

use crate::policy::Placement;
use crate::providers::process::package::Package;

pub struct Known {
    /// A package without its version.
    package: &'static str,
    /// Whether it is there to change the paths in its arguments.
    pub writes: bool,
    /// A host that it reaches.
    pub host: Option<&'static str>,
    /// A variable whose URL takes the place of `host`.
    pub host_variable: Option<&'static str>,
    /// The variable with its key, which it sends only to its host, and how it sends it.
    pub key: Option<(&'static str, Sent)>,
    /// A variable that it needs in the sandbox, and its default value.
    pub variable: Option<(&'static str, &'static str)>,
    /// Whether `variable` names its data file, which it would otherwise keep in its own package.
    /// It replaces the file, so it needs the folder around it.
    pub has_data_file: bool,
}

#[derive(Clone, Copy)]
pub enum Sent {
    Bearer,
    Header(&'static str),
    Query(&'static str),
}

impl From<Sent> for Placement {
    fn from(sent: Sent) -> Self {
        match sent {
            Sent::Bearer => Self::Bearer,
            Sent::Header(name) => Self::Header(name.into()),
            Sent::Query(name) => Self::Query(name.into()),
        }
    }
}

const fn server(package: &'static str) -> Known {
    Known {
        package,
        writes: false,
        host: None,
        host_variable: None,
        key: None,
        variable: None,
        has_data_file: false,
    }
}

const fn api(package: &'static str, host: &'static str, key: &'static str, sent: Sent) -> Known {
    Known {
        host: Some(host),
        key: Some((key, sent)),
        ..server(package)
    }
}

const BRAVE: Sent = Sent::Header("X-Subscription-Token");

static UNKNOWN: Known = server("");
static KNOWN: [Known; 12] = [
    Known {
        writes: true,
        ..server("npm:@modelcontextprotocol/server-filesystem")
    },
    Known {
        writes: true,
        ..server("pypi:mcp-server-git")
    },
    Known {
        variable: Some(("MEMORY_FILE_PATH", "/data/memory.jsonl")),
        has_data_file: true,
        ..server("npm:@modelcontextprotocol/server-memory")
    },
    Known {
        host: Some("*"),
        // If `node -v` succeeds, it runs `npm install` in its own package for each HTML page.
        variable: Some(("NODE_OPTIONS", "--unavailable")),
        ..server("pypi:mcp-server-fetch")
    },
    // It also puts its key in the body, which a credential cannot do.
    Known {
        host: Some("api.tavily.com"),
        ..server("npm:tavily-mcp")
    },
    api(
        "npm:@modelcontextprotocol/server-github",
        "api.github.com",
        "GITHUB_PERSONAL_ACCESS_TOKEN",
        Sent::Bearer,
    ),
    Known {
        host_variable: Some("GITLAB_API_URL"),
        ..api(
            "npm:@modelcontextprotocol/server-gitlab",
            "gitlab.com",
            "GITLAB_PERSONAL_ACCESS_TOKEN",
            Sent::Bearer,
        )
    },
    api(
        "npm:@modelcontextprotocol/server-slack",
        "slack.com",
        "SLACK_BOT_TOKEN",
        Sent::Bearer,
    ),
    api(
        "npm:@modelcontextprotocol/server-google-maps",
        "maps.googleapis.com",
        "GOOGLE_MAPS_API_KEY",
        Sent::Query("key"),
    ),
    api(
        "npm:@modelcontextprotocol/server-brave-search",
        "api.search.brave.com",
        "BRAVE_API_KEY",
        BRAVE,
    ),
    api(
        "npm:@brave/brave-search-mcp-server",
        "api.search.brave.com",
        "BRAVE_API_KEY",
        BRAVE,
    ),
    Known {
        host_variable: Some("BASE_URL"),
        ..api(
            "npm:@notionhq/notion-mcp-server",
            "api.notion.com",
            "NOTION_TOKEN",
            Sent::Bearer,
        )
    },
];

/// For any other server, an entry that says nothing.
pub fn about(package: Option<&Package>) -> &'static Known {
    let is_it = |known: &&Known| {
        let own = known.package.parse::<Package>();
        package.is_some_and(|it| own.is_ok_and(|own| it.is_version_of(&own)))
    };
    KNOWN.iter().find(is_it).unwrap_or(&UNKNOWN)
}
