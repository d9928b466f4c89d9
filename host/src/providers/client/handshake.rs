//! Opens a connection in whichever era of the protocol the server speaks.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inbox::{NoResult, Response};
use super::peer::{Message, OpenPeer, Peer};
use super::{Connector, Error, questions, translate};
use crate::policy::text::{clipped, one_line};
use crate::policy::{Caller, Incidents, Size, Time};
use crate::providers::PluginContext;

pub const MODERN: &str = "2026-07-28";
/// The newest comes first.
const LEGACY: [&str; 5] = [
    "2025-11-25",
    "2025-06-18",
    "2025-03-26",
    "2024-11-05",
    "2024-10-07",
];

pub const CLIENT_INFO: &str = concat!(
    r#"{"name":"toolcrib","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}"#
);

/// Some older servers say nothing to a method that they do not know.
const DISCOVER_WAIT: Duration = Duration::from_secs(10);
/// A process may take this long to start, even if its calls may not.
const SHORTEST_START_LIMIT: Duration = Duration::from_secs(30);
const LARGEST_HELLO: usize = 1 << 20;
const LONGEST_ABOUT: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Era {
    Legacy,
    Modern,
}

/// What a server says of itself.
pub struct Hello {
    pub era: Era,
    pub version: Option<String>,
    pub description: Option<String>,
    capabilities: Value,
}

impl Hello {
    pub fn offers(&self, capability: &str) -> bool {
        !self.capabilities[capability].is_null()
    }

    pub fn has_flag(&self, capability: &str, flag: &str) -> bool {
        self.capabilities[capability][flag] == true
    }
}

/// An error, and what the server printed before it.
#[derive(Clone)]
pub struct Broken {
    pub error: Error,
    pub output: String,
}

impl From<Error> for Broken {
    fn from(error: Error) -> Self {
        let output = String::new();
        Self { error, output }
    }
}

impl Broken {
    pub fn on(peer: &Peer, error: Error) -> Self {
        let output = peer.transport.last_output();
        Self { error, output }
    }

    /// Worded to follow the plugin's name.
    pub fn text(&self) -> String {
        let cause = match &self.error {
            Error::Down { cause, .. } | Error::Busy { cause, .. } => cause,
            Error::Crashed(cause) | Error::Rejected(cause) | Error::Refused(cause) => cause,
            Error::Expired => "keeps forgetting its session",
            Error::Limit(_) => "passed one of its limits",
        };
        match self.output.as_str() {
            "" => cause.into(),
            output => format!("{cause}. Its last output:\n{output}"),
        }
    }
}

/// One start of a server, for one caller.
pub struct Start<'a> {
    pub connector: &'a dyn Connector,
    pub plugin: &'a Arc<PluginContext>,
    pub caller: &'a Arc<Caller>,
    /// Gets the denials of the connection, or those that explain why there is none.
    pub incidents: &'a Incidents,
}

impl Start<'_> {
    /// `era` is the one that the server spoke last time.
    pub async fn open(&self, era: Option<Era>) -> Result<(OpenPeer, Hello), Broken> {
        let is_process = self.connector.starts_server();
        let mut first = era.unwrap_or(Era::Modern);
        loop {
            let connecting =
                Peer::connect(self.connector, self.plugin, self.caller, self.incidents);
            let peer = self.within_limit(connecting).await?;
            // An older process may also end, or stay silent, when it gets `server/discover`.
            let may_be_older = is_process && first == Era::Modern;
            let greeting = self.within_limit(greet(&peer, first));
            let greeted = match may_be_older && era.is_none() {
                true => tokio::time::timeout(DISCOVER_WAIT, greeting).await.ok(),
                false => Some(greeting.await),
            };
            match greeted {
                Some(Ok(hello)) => return Ok((peer, hello)),
                Some(Err(Error::Crashed(_))) if may_be_older => first = Era::Legacy,
                Some(Err(error)) => return Err(self.explain(&peer, error).await),
                None => first = Era::Legacy,
            }
        }
    }

    /// Runs a further step of the start, such as a listing.
    pub async fn step<T>(
        &self,
        peer: &Peer,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Broken> {
        match self.within_limit(work).await {
            Ok(output) => Ok(output),
            Err(error) => Err(self.explain(peer, error).await),
        }
    }

    async fn within_limit<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut limit = self.plugin.settings.limits.timeout;
        if self.connector.starts_server() {
            limit = limit.max(SHORTEST_START_LIMIT);
        }
        let late = |_| Error::Down {
            cause: format!("did not answer within {}", Time(limit)),
            was_sent: true,
            retry_after: None,
        };
        tokio::time::timeout(limit, work).await.map_err(late)?
    }

    async fn explain(&self, peer: &Peer, error: Error) -> Broken {
        let broken = Broken::on(peer, error);
        for denial in peer.transport.denials_in(&broken.output).await {
            self.incidents.deny(denial);
        }
        broken
    }
}

/// Tries one era and, if the server turns that down, the other.
async fn greet(peer: &Arc<Peer>, first: Era) -> Result<Hello, Error> {
    let second = match first {
        Era::Modern => Era::Legacy,
        Era::Legacy => Era::Modern,
    };
    let refusal = match greet_in(peer, first).await {
        Err(Error::Rejected(refusal)) => refusal,
        greeted => return greeted,
    };
    match greet_in(peer, second).await {
        // What it says to `initialize` is more likely to name the cause.
        Err(Error::Rejected(_)) if first == Era::Legacy => Err(Error::Rejected(refusal)),
        greeted => greeted,
    }
}

async fn greet_in(peer: &Arc<Peer>, era: Era) -> Result<Hello, Error> {
    let message = match era {
        Era::Modern => Message::new("server/discover"),
        Era::Legacy => Message::new("initialize")
            .text("protocolVersion", Some(LEGACY[0]))
            .json(
                "capabilities",
                &questions::capabilities(&peer.plugin.settings, None),
            )
            .json("clientInfo", CLIENT_INFO),
    };
    let method = message.method;
    peer.set_version((era == Era::Modern).then_some(MODERN));
    let mut result = peer.request(message.clone()).await;
    if era == Era::Modern && asks_for_modern(&result) {
        result = peer.request(message).await;
    }
    let result = result.map_err(|failure| refusal(method, failure))?;
    if result.len() > LARGEST_HELLO {
        let most = Size(LARGEST_HELLO as u64);
        return Err(Error::Rejected(format!(
            "answered {method} with more than {most}"
        )));
    }
    let result: Value = serde_json::from_str(&result).unwrap_or_default();
    let (known, spoken, info) = match era {
        Era::Modern => (
            &[MODERN][..],
            &result["supportedVersions"],
            &result["_meta"]["io.modelcontextprotocol/serverInfo"],
        ),
        Era::Legacy => (
            &LEGACY[..],
            &result["protocolVersion"],
            &result["serverInfo"],
        ),
    };
    let versions = spoken
        .as_array()
        .map_or(std::slice::from_ref(spoken), Vec::as_slice);
    let is_spoken = |known: &&str| versions.iter().any(|version| version == known);
    let Some(version) = known.iter().copied().find(is_spoken) else {
        return Err(Error::Rejected(format!(
            "speaks no version of MCP that toolcrib does: it names {}",
            clipped(&spoken.to_string(), 200)
        )));
    };
    peer.set_version(Some(version));
    if era == Era::Legacy {
        peer.notify("notifications/initialized", "{}").await?;
    }
    peer.transport.opened(version);
    let text = |value: &Value| {
        let text = value.as_str().filter(|text| !text.is_empty())?;
        Some(clipped(text, LONGEST_ABOUT).to_owned())
    };
    let about = [
        &info["description"],
        &info["title"],
        &result["instructions"],
    ];
    Ok(Hello {
        era,
        version: text(&info["version"]),
        description: about.into_iter().find_map(text),
        capabilities: result["capabilities"].clone(),
    })
}

/// Whether a server refused the version and yet names it as one to try, as behind a load balancer
/// in the middle of an upgrade.
fn asks_for_modern(response: &Response) -> bool {
    let Err(NoResult::Rpc(error)) = response else {
        return false;
    };
    let error: Value = serde_json::from_str(error).unwrap_or_default();
    let supported = error["data"]["supported"].as_array();
    supported.is_some_and(|all| all.iter().any(|version| version == MODERN))
}

/// The error for a request of the client's own.
pub fn refusal(method: &str, failure: NoResult) -> Error {
    match failure {
        NoResult::Transport(error) => error,
        NoResult::Rpc(error) => {
            let message = translate::rpc_error(&error).message;
            Error::Rejected(format!(
                "refused {method}: {}",
                one_line(clipped(&message, 1000))
            ))
        }
    }
}
