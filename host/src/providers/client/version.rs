//! A server as a plugin: what it has listed, less the tools that are held back.

use std::collections::HashMap;
use std::sync::Arc;

use super::handshake::Era;
use super::listing::Listing;
use super::pins::{self, Pins};
use super::runner::ServerRunner;
use super::server::Server;
use super::translate;
use crate::home::disk;
use crate::home::records::pins::Summary;
use crate::json::Json;
use crate::model::{Description, Manifest, Resources};
use crate::providers::{PluginContext, Provider, Runner};

#[derive(Clone)]
pub struct Version {
    pub server: Arc<Server>,
    pub description: Arc<Description>,
    pub pins: Arc<Pins>,
    /// The input schemas that have HTTP repeat an argument in a header, by tool.
    pub mirroring: HashMap<String, Arc<Json>>,
}

impl Version {
    /// Gives `earlier` itself if nothing in it would differ.
    pub fn new(
        server: &Arc<Server>,
        listing: &Listing,
        pinned: &Summary,
        earlier: Option<Arc<Self>>,
    ) -> anyhow::Result<Arc<Self>> {
        let (running, pins) = (server.running_tools(), Pins::of(pinned));
        let mut description = describe(
            server,
            listing,
            running.as_deref().unwrap_or(&listing.tools),
        );
        // A model may be shown this too.
        description.manifest.description = pinned.description.clone();

        let mut held_back = std::collections::BTreeMap::new();
        let mut is_pinned = |name: &str, digest: &str| {
            let objection = pins.objection(name, digest);
            held_back.extend(objection.map(|reason| (name.to_owned(), reason)));
            objection.is_none()
        };
        description
            .tools
            .retain(|tool| is_pinned(&tool.name, &pins::digest_of(tool)));
        for (name, digest) in pins::digests(&listing.later_tools) {
            is_pinned(&name, &digest);
        }
        let left_out = held_back
            .into_iter()
            .map(|(name, reason)| (name, held_back_reason(server, reason)));
        description.left_out.extend(left_out);
        description.other_tool_names = pins.names().cloned().collect();

        let whole = (&server.identity, &pinned.sha256, &description);
        description.digest = disk::digest(&serde_json::to_vec(&whole)?);
        if let Some(earlier) = earlier.filter(|it| it.description.digest == description.digest) {
            return Ok(earlier);
        }
        let mirroring = description
            .tools
            .iter()
            .filter(|tool| tool.input_schema.contains("x-mcp-header"));
        let mirroring = mirroring.filter_map(|tool| {
            Some((
                tool.name.clone(),
                Arc::new(Json::parse(&tool.input_schema).ok()?),
            ))
        });
        Ok(Arc::new(Self {
            server: server.clone(),
            mirroring: mirroring.collect(),
            description: Arc::new(description.checked()?),
            pins: Arc::new(pins),
        }))
    }

    /// For a server that is disabled, and has never been started.
    pub fn unknown(server: &Arc<Server>) -> Arc<Self> {
        Arc::new(Self {
            server: server.clone(),
            description: Arc::new(blank(server)),
            pins: Arc::new(Pins::of(&Summary::default())),
            mirroring: HashMap::new(),
        })
    }
}

impl Provider for Version {
    fn description(&self) -> &Arc<Description> {
        &self.description
    }

    fn runner(self: Arc<Self>, plugin: &Arc<PluginContext>) -> Box<dyn Runner> {
        Box::new(ServerRunner {
            pool: self.server.pool(plugin),
            version: self,
        })
    }
}

pub fn held_back_reason(server: &Server, objection: &str) -> String {
    let command = server.host.home.hints().command(&["grant", &server.name]);
    format!("held back, because {objection}\nhint: review the change with: {command}")
}

fn blank(server: &Server) -> Description {
    Description {
        digest: server.identity.clone(),
        kind: server.connector.kind(),
        enforced: server.connector.enforced(),
        ..Description::default()
    }
}

/// All that the listing offers, not yet checked.
pub fn describe(server: &Server, listing: &Listing, tools: &[String]) -> Description {
    let mut left_out = Vec::new();
    let page = translate::page(&listing.resources).unwrap_or_default();
    let schemes = page
        .resources
        .iter()
        .filter_map(|it| Some(it.uri.split_once(':')?.0.to_owned()));
    let schemes = std::collections::BTreeSet::from_iter(schemes);
    let mut tools = read_each(tools, translate::tool, &mut left_out);
    tools.retain(|tool| match server.connector.check_tool(tool) {
        Err(reason) if listing.era == Era::Modern => {
            left_out.push((tool.name.clone(), reason));
            false
        }
        _ => true,
    });
    Description {
        manifest: Manifest {
            description: listing.description.clone(),
            version: listing.version.clone(),
            ..Manifest::default()
        },
        tools,
        prompts: read_each(&listing.prompts, translate::prompt, &mut left_out),
        resources: Resources {
            schemes: schemes.into_iter().collect(),
            templates: read_each(&listing.templates, translate::template, &mut left_out),
        },
        left_out,
        ..blank(server)
    }
}

fn read_each<T>(
    items: &[String],
    read: fn(&str) -> Result<T, String>,
    left_out: &mut Vec<(String, String)>,
) -> Vec<T> {
    let readable = items.iter().filter_map(|item| {
        let leave_out = |what| {
            left_out.push((
                translate::name_of(item),
                format!("the server listed {what}"),
            ))
        };
        read(item).map_err(leave_out).ok()
    });
    readable.collect()
}
