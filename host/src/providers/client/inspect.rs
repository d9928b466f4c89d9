//! Starts a server once, to see what it offers.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::json;

use super::handshake::{Broken, Start};
use super::listing::{self, Listing};
use super::pins::{self, Pins};
use super::server::{Server, write_listing};
use super::{Error, version};
use crate::home::records::pins::Summary;
use crate::home::{Home, PluginFile};
use crate::model::Description;
use crate::policy::{Caller, Config, Incidents, Settings};
use crate::providers::STOP_WAIT;
use crate::providers::{self, Environment, Host, PluginContext};

pub struct Inspected {
    /// All that the server offers, held back or not.
    pub description: Description,
    /// What `pin` records. Its `sha256` is the digest to accept.
    pub summary: Summary,
    /// What is recorded now. A record that cannot be read counts as one with no tools.
    pub pinned: Option<Summary>,
    name: String,
    listing: Listing,
}

impl Inspected {
    /// Whether pinning would let through something that is held back now.
    pub fn needs_approval(&self) -> bool {
        self.pinned.as_ref().is_some_and(|pinned| {
            pinned.description != self.summary.description
                || !Pins::of(pinned).covers(&Pins::of(&self.summary))
        })
    }

    /// As [`Summary::changes_since`], but a new tool is shown whole: its schemas hold text too.
    pub fn changes(&self) -> Vec<String> {
        let Some(pinned) = &self.pinned else {
            return Vec::new();
        };
        let mut kept = self.summary.clone();
        let is_new = |name: &String, _: &mut _| !pinned.offers.contains_key(name);
        let new: Vec<_> = kept.offers.extract_if(.., is_new).collect();
        let mut lines = kept.changes_since(Some(pinned));
        for (name, offer) in new {
            lines.push(format!(
                "+ {name}: {}",
                offer.description.as_deref().unwrap_or("(none)")
            ));
            let parts = offer
                .parts
                .iter()
                .filter(|(_, part)| !part.is_null() && **part != json!({}));
            lines.extend(parts.map(|(what, part)| format!("    {what}: {part}")));
        }
        lines
    }

    /// Pins the tools' definitions, and remembers the description.
    pub fn pin(&self, home: &Home) -> Result<()> {
        home.remember_pinned(&self.name, &self.summary)?;
        self.remember(home)
    }

    /// Remembers the description alone, so that what is not pinned is listed as held back.
    pub fn remember(&self, home: &Home) -> Result<()> {
        write_listing(home, &self.name, &self.listing)
            .with_context(|| format!("cannot write {}", home.listing_file(&self.name).display()))
    }
}

/// Starts the server of the table `name` once, as the local caller. `config` need not be saved.
pub async fn inspect(
    home: &Home,
    environment: &Environment,
    config: &Config,
    name: &str,
) -> Result<Inspected> {
    let host = Host::new(home.clone(), environment.clone(), config, || {});
    let table = config.plugins.get(name);
    let connector = table.and_then(|table| providers::connector(&host, name, table));
    let connector = connector.with_context(|| format!("{name} is not an MCP server"))?;
    let server = Server::new(&host, name, connector);
    server.reload();
    let listing = fetch_listing(&server, settings(home, config, name)?).await?;
    Ok(Inspected {
        description: version::describe(&server, &listing, &listing.tools).checked()?,
        summary: pins::summary(&listing),
        pinned: home
            .pinned_definitions(name)
            .unwrap_or_else(|_| Some(Summary::default())),
        name: name.into(),
        listing,
    })
}

pub(super) fn settings(home: &Home, config: &Config, name: &str) -> Result<Settings> {
    let (path, digest) = (&home.config, "");
    home.resolver(config)
        .settings(PluginFile { name, path, digest })
}

/// The error starts with the plugin's name, and has the hints for what the server was denied.
pub(super) async fn fetch_listing(server: &Server, settings: Settings) -> Result<Listing> {
    let plugin = PluginContext::new(Arc::new(settings), &server.host.memory, |_, _| {});
    let (caller, incidents) = (Arc::new(Caller::local()), Incidents::default());
    let start = Start {
        connector: &*server.connector,
        plugin: &plugin,
        caller: &caller,
        incidents: &incidents,
    };
    let known = server.listing();
    let fetched = async {
        let (peer, hello) = start.open(known.as_ref().map(|known| known.era)).await?;
        let fetch = || Listing::fetch(&peer, &hello, &server.identity);
        let listing = start.step(&peer, listing::settled(&peer, fetch)).await?;
        tokio::time::timeout(STOP_WAIT, peer.transport.shut_down())
            .await
            .ok();
        Ok::<_, Broken>(listing)
    };
    match fetched.await {
        Ok(mut listing) => {
            if let Some(known) = known.filter(|known| known.tools == listing.tools) {
                listing.later_tools = known.later_tools.clone();
            }
            Ok(listing)
        }
        Err(broken) => {
            let (hints, settings) = (server.host.home.hints(), &plugin.settings);
            let mut lines = vec![match broken.error {
                Error::Limit(limit) => hints.limit(settings, limit),
                _ => format!("{} {}", server.name, broken.text()),
            }];
            lines.extend(
                incidents
                    .take()
                    .denials
                    .iter()
                    .map(|denial| hints.denial(settings, denial)),
            );
            Err(anyhow!(lines.join("\n")))
        }
    }
}
