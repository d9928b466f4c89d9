//! Mounts a REST API: keeps its OpenAPI document, pins it, and writes its table.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use toml_edit::Value;

use super::pin::{self, Holder, Takeover};
use super::{Admin, files};
use crate::egress::Egress;
use crate::home::config::edit::plugin_table;
use crate::home::records::pins::Summary;
use crate::home::{self, disk};
use crate::model::Description;
use crate::policy::text::clipped;
use crate::policy::{BaseUrl, Config, DocumentSource, Kind, Pin, PluginConfig, names, net};
use crate::providers::openapi::{self, Api, Definition, Document};

/// A longer name from a title would leave little of a tool's 64 characters.
const LONGEST_NAME: usize = 20;

/// What is left out stays as an existing table has it.
pub struct ApiRequest {
    /// A file or a URL.
    pub source: String,
    pub name: Option<String>,
    pub base_url: Option<BaseUrl>,
    pub operations: Option<Vec<String>>,
    pub sha256: Option<Pin>,
}

pub struct ApiPlan {
    pub name: String,
    pub description: Arc<Description>,
    /// How many operations the document has, selected or not.
    pub total: usize,
    /// The operator must see this, since the plugin reaches it with no grant.
    pub base_url: BaseUrl,
    /// Only the document chose `base_url`, and it spells out an address that is not public.
    pub is_private: bool,
    pub takeover: Option<Takeover>,
    /// Whether another version's credentials would pass to this one.
    pub needs_consent: bool,
    source: DocumentSource,
    operations: Option<Vec<String>>,
    summary: Summary,
    before: PluginConfig,
    bytes: Vec<u8>,
}

impl Admin {
    pub fn plan_api(&self, request: ApiRequest) -> Result<ApiPlan> {
        let mut config = self.home.read_config()?;
        let source = document_source(&request.source)?;
        let egress = Egress::new(self.environment.runtime.clone());
        let bytes = openapi::fetch(&source, &egress)?;
        pin::check_digest(&disk::digest(&bytes), request.sha256.as_ref(), "added")?;
        let document = Document::parse(&bytes, source.url());
        let document = document.with_context(|| format!("cannot use {source}"))?;
        let name = match &request.name {
            Some(name) => name.clone(),
            None => default_name(&config, &source, &document)?,
        };

        let before = plugin_table(&config, &name);
        let is_free = match before.kind() {
            Kind::OpenApi(old) => request.name.is_some() || old.document == source,
            // The table of a plugin that is gone may still hold its grants.
            _ => before == PluginConfig::default() && self.plugin_file(&name)?.is_none(),
        };
        ensure!(
            is_free,
            "there is another plugin named {name}\nhint: choose a name with --name"
        );
        let given = request.base_url.or_else(|| before.base_url.clone());
        let base_url = match &given {
            Some(given) => given.clone(),
            None => (document.first_server())
                .map_err(|why| anyhow!("{why}\nhint: give the API's address with --base-url"))?,
        };
        let table = PluginConfig {
            openapi: Some(source.clone()),
            base_url: Some(base_url.clone()),
            operations: (request.operations.clone()).or_else(|| before.operations.clone()),
            ..before.clone()
        };
        config.plugins.insert(name.clone(), table);
        let definition = Definition::of(&config, &name).context("the table is not an API's")?;
        let api = Api::new(&document, &definition, &self.home, &egress)?;

        let summary = pin::summary(&api.description);
        let old = self.served_digest(&name, &before);
        let takeover = old.and_then(|old| {
            let record = self.home.pinned_summary(&name, &old);
            Some(Holder::version(&old, record, &summary)?.loses_to(&summary, &before))
        });
        let is_beside = (source.url()).is_some_and(|url| url.origin() == base_url.url().origin());
        Ok(ApiPlan {
            needs_consent: takeover.is_some() && before.has_grants(),
            is_private: given.is_none() && !is_beside && is_private(&base_url),
            description: api.description.clone(),
            total: api.total,
            operations: request.operations,
            name,
            base_url,
            takeover,
            source,
            summary,
            before,
            bytes,
        })
    }

    /// The pin, or with none the digest of the copy that stands for it.
    fn served_digest(&self, name: &str, table: &PluginConfig) -> Option<String> {
        let of_copy = || {
            let copy = self.home.document_file(name, table.openapi.as_ref()?, None);
            files::digest(&copy).ok()
        };
        table.sha256.clone().map(|pin| pin.0).or_else(of_copy)
    }
}

impl ApiPlan {
    pub fn apply(&self, admin: &Admin, has_consent: bool) -> Result<()> {
        ensure!(has_consent || !self.needs_consent, "nothing was added");
        let (home, name, digest) = (&admin.home, &self.name, &self.summary.sha256);
        let mut edit = home.edit_config()?;
        ensure!(
            edit.table(name) == self.before,
            "{name}'s settings were changed meanwhile; try again"
        );
        let mut keys: Vec<(&str, Value)> = vec![
            ("openapi", self.source.in_full().into()),
            ("base_url", self.base_url.as_str().into()),
        ];
        keys.extend((self.operations.as_ref()).map(|all| ("operations", Value::from_iter(all))));
        edit.set_keys(
            name,
            keys.into_iter().map(|(key, value)| (key, Some(value))),
        )?;
        // The copy is there before a server sees the pin that names it.
        let copy = home.document_file(name, &self.source, Some(digest));
        disk::replace(&copy, &self.bytes).with_context(disk::cannot("write", &copy))?;
        edit.pin(name, &self.summary)?;
        edit.save()?;
        home.forget_other_documents(name, digest).ok();
        Ok(())
    }
}

fn document_source(typed: &str) -> Result<DocumentSource> {
    if typed.contains("://") {
        return typed.parse().map_err(Error::msg);
    }
    let mut path = home::absolute(Path::new(typed))?;
    if path.iter().any(|part| part == "..") {
        path = disk::resolve(&path).target;
    }
    let path = path
        .to_str()
        .context("the file's path is not valid Unicode")?;
    path.parse().map_err(Error::msg)
}

/// That of the plugin which has this source, or the file's name, or the document's title.
fn default_name(config: &Config, source: &DocumentSource, document: &Document) -> Result<String> {
    let mut tables = config.plugins.iter();
    if let Some((name, _)) = tables.find(|(_, table)| table.openapi.as_ref() == Some(source)) {
        return Ok(name.clone());
    }
    let written = source.to_string();
    let stem = Path::new(&written).file_stem().and_then(|it| it.to_str());
    let stem = stem.filter(|stem| source.url().is_none() && *stem != "openapi");
    let text = stem
        .or(document.root["info"]["title"].as_str())
        .unwrap_or_default();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    names::normalised(clipped(&words.join("-"), LONGEST_NAME).trim_end_matches('-'))
        .map_err(|why| anyhow!("{why}\nhint: give it a name with --name"))
}

fn is_private(base: &BaseUrl) -> bool {
    let url = base.url();
    url.domain() == Some("localhost")
        || net::literal_address(url).is_some_and(|it| !net::is_public(it))
}
