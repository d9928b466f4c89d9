//! Asks a server what it offers, and keeps the answer in the home.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Error;
use super::handshake::{Era, Hello, refusal};
use super::inbox::NoResult;
use super::peer::{Message, Peer};
use crate::policy::Size;

/// For one list, so that an endless one ends.
const MOST_PAGES: usize = 1000;
const MOST_ITEMS: usize = 5000;
const MOST_BYTES: usize = 32 << 20;

const MOST_TRIES: usize = 3;

pub const NO_RESOURCES: &str = r#"{"resources":[]}"#;

/// The entries of a list, each as the server wrote it.
pub type Items = Vec<String>;

/// What a server offered the local caller. With it, listing needs no server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// The digest of what names the server. A listing is of no use for another.
    pub identity: String,
    pub era: Era,
    pub version: Option<String>,
    pub description: Option<String>,
    /// As they are when it starts.
    pub tools: Items,
    /// The tools that it has added or changed while it ran. They can be pinned too.
    pub later_tools: Items,
    pub prompts: Items,
    pub templates: Items,
    /// The first page of `resources/list`.
    pub resources: String,
}

impl Listing {
    pub async fn fetch(peer: &Arc<Peer>, hello: &Hello, identity: &str) -> Result<Self, Error> {
        let (tools, prompts, (templates, resources)) = futures::try_join!(
            tools(peer, hello),
            prompts(peer, hello),
            resources(peer, hello)
        )?;
        Ok(Self {
            identity: identity.into(),
            era: hello.era,
            version: hello.version.clone(),
            description: hello.description.clone(),
            tools,
            later_tools: Vec::new(),
            prompts,
            templates,
            resources,
        })
    }

    /// A server that starts with other tools has changed, and so may have what it adds later.
    pub fn set_tools(&mut self, tools: Items) {
        if self.tools != tools {
            (self.tools, self.later_tools) = (tools, Vec::new());
        }
    }
}

/// Lists again if the server says meanwhile that a list has changed, as one does that adds tools just
/// after the handshake.
pub async fn settled<T, F: Future<Output = Result<T, Error>>>(
    peer: &Peer,
    list: impl Fn() -> F,
) -> Result<T, Error> {
    for _ in 1..MOST_TRIES {
        let listed = list().await?;
        if peer.inbox.take_changed() == 0 {
            return Ok(listed);
        }
    }
    list().await
}

pub async fn tools(peer: &Arc<Peer>, hello: &Hello) -> Result<Items, Error> {
    match hello.offers("tools") {
        true => all_pages(peer, "tools/list", "tools").await,
        false => Ok(Vec::new()),
    }
}

pub async fn prompts(peer: &Arc<Peer>, hello: &Hello) -> Result<Items, Error> {
    match hello.offers("prompts") {
        true => unless_rejected(all_pages(peer, "prompts/list", "prompts").await),
        false => Ok(Vec::new()),
    }
}

/// The templates, and the first page of resources.
pub async fn resources(peer: &Arc<Peer>, hello: &Hello) -> Result<(Items, String), Error> {
    if !hello.offers("resources") {
        return Ok((Vec::new(), NO_RESOURCES.into()));
    }
    let (templates, page) = futures::join!(
        all_pages(peer, "resources/templates/list", "resourceTemplates"),
        peer.request(Message::new("resources/list"))
    );
    let page = match page {
        Ok(page) => page,
        Err(NoResult::Rpc(_)) => NO_RESOURCES.into(),
        Err(NoResult::Transport(error)) => return Err(error),
    };
    Ok((unless_rejected(templates)?, page))
}

/// Many servers declare a capability and lack one of its lists. Their tools still work.
fn unless_rejected(listed: Result<Items, Error>) -> Result<Items, Error> {
    match listed {
        Err(Error::Rejected(_)) => Ok(Vec::new()),
        listed => listed,
    }
}

async fn all_pages(peer: &Arc<Peer>, method: &'static str, key: &str) -> Result<Items, Error> {
    type Members<'a> = std::collections::HashMap<String, &'a RawValue>;
    let invalid = |error| Error::Rejected(format!("gave an invalid answer to {method}: {error}"));
    let (mut items, mut bytes, mut cursor) = (Vec::new(), 0, None::<String>);
    for _ in 0..MOST_PAGES {
        let page = peer.request(Message::new(method).text("cursor", cursor.as_deref()));
        let page = page.await.map_err(|failure| refusal(method, failure))?;
        let members: Members<'_> = serde_json::from_str(&page).map_err(invalid)?;
        let member = |key| members.get(key).map_or("null", |value| value.get());
        let listed: Option<Vec<&RawValue>> = serde_json::from_str(member(key)).map_err(invalid)?;
        let listed = listed.unwrap_or_default();
        bytes += page.len();
        if bytes > MOST_BYTES || items.len() + listed.len() > MOST_ITEMS {
            break;
        }
        items.extend(listed.iter().map(|item| item.get().to_owned()));
        match serde_json::from_str(member("nextCursor")) {
            Ok(Value::String(next)) if !next.is_empty() => cursor = Some(next),
            _ => return Ok(items),
        }
    }
    Err(Error::Crashed(format!(
        "answers {method} with more than {MOST_ITEMS} entries, {MOST_PAGES} pages or {}",
        Size(MOST_BYTES as u64)
    )))
}
