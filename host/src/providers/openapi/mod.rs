//! A REST API as a plugin: one tool for each selected operation of its OpenAPI document.

mod call;
mod describe;
mod document;
mod fetch;
mod operation;
mod paths;
mod source;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use self::describe::Selection;
pub use self::document::Document;
pub use self::fetch::fetch;
use self::operation::Operation;
use self::paths::Routes;
pub use self::source::Apis;
use super::{PluginContext, Provider, Runner};
use crate::egress::Egress;
use crate::home::Home;
use crate::model::Description;
use crate::policy::{ApiConfig, BaseUrl, Config, DocumentSource, Kind};

/// All that the config says about one API's tools.
#[derive(Clone, PartialEq)]
pub struct Definition {
    pub config: ApiConfig,
    pin: Option<String>,
    selection: Selection,
}

impl Definition {
    /// None unless `name` is a REST API.
    pub fn of(config: &Config, name: &str) -> Option<Self> {
        let table = config.plugins.get(name)?;
        let Kind::OpenApi(api) = table.kind() else {
            return None;
        };
        let credentials = table.credentials.iter();
        Some(Self {
            pin: table.sha256.as_ref().map(|pin| pin.0.clone()),
            selection: Selection {
                operations: api.operations.clone(),
                prefix: config.prefix_of(name).into(),
                credentials: credentials.map(|it| it.placement.clone()).collect(),
            },
            config: api,
        })
    }
}

/// One version of one API.
pub struct Api {
    pub description: Arc<Description>,
    /// How many operations the document has, selected or not.
    pub total: usize,
    base: BaseUrl,
    /// The operator wrote the origin of `base`, so it may be a private address.
    is_base_named: bool,
    page_size: Option<u64>,
    operations: HashMap<String, Operation>,
    routes: Routes,
    home: Home,
    egress: Arc<Egress>,
}

impl Api {
    pub fn new(
        document: &Document,
        definition: &Definition,
        home: &Home,
        egress: &Arc<Egress>,
    ) -> Result<Self> {
        let config = &definition.config;
        let base = match &config.base_url {
            Some(base) => base.clone(),
            None => (document.first_server())
                .map_err(|why| anyhow!("{why}\nhint: set `base_url` in the plugin's table"))?,
        };
        let is_beside_document = |source: &DocumentSource| {
            (source.url()).is_some_and(|url| url.origin() == base.url().origin())
        };
        let described = describe::describe(document, &base, &definition.selection)?;
        Ok(Self {
            is_base_named: config.base_url.is_some() || is_beside_document(&config.document),
            description: Arc::new(described.description),
            total: described.total,
            operations: described.operations,
            routes: described.routes,
            page_size: config.page_size,
            home: home.clone(),
            egress: egress.clone(),
            base,
        })
    }
}

impl Provider for Api {
    fn description(&self) -> &Arc<Description> {
        &self.description
    }

    fn runner(self: Arc<Self>, plugin: &Arc<PluginContext>) -> Box<dyn Runner> {
        Box::new(call::ApiRunner::new(self, plugin))
    }
}
