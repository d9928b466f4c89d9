//! Listing and reading resources. A plugin answers only for the schemes that it owns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

use super::pipeline::Call;
use super::plugin::Plugin;
use super::snapshot::scheme_of;
use super::{Catalog, Request, RequestError};
use crate::model::{Body, Page, ResourceContents};
use crate::policy::Caller;
use crate::policy::text::clipped;

/// A page ends after the plugin that fills it.
const PAGE: usize = 500;

const PLUGINS_ASKED_AT_ONCE: usize = 16;

/// A slower plugin is left out, or it would keep every other's resources from being listed.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

/// An endless listing would hide those of the plugins after it.
const MOST_PAGES_PER_PLUGIN: u32 = 200;

/// The plugin to go on with, how many pages it has given, and its own cursor.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Cursor(String, u32, Option<String>);

impl Cursor {
    fn text(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }
}

impl Catalog {
    pub async fn list_resources(
        &self,
        cursor: Option<&str>,
        request: Request,
    ) -> Result<Page, RequestError> {
        let snapshot = self.snapshot();
        let invalid = || RequestError::InvalidArguments("Invalid cursor".into());
        let cursor = cursor.map(|text| serde_json::from_str::<Cursor>(text).map_err(|_| invalid()));
        let Cursor(first, pages_so_far, partway) = cursor.transpose()?.unwrap_or_default();
        let (first, partway) = (first.as_str(), partway.as_deref());
        let owners = snapshot
            .owners(&request.caller)
            .map(|(_, plugin)| (plugin.settings().name.clone(), plugin.clone()));
        let owners: BTreeMap<_, _> = owners.filter(|(name, _)| name.as_str() >= first).collect();
        let asks: Vec<_> = owners
            .iter()
            .map(|(name, plugin)| {
                self.page_of(plugin, partway.filter(|_| name == first), request.clone())
            })
            .collect();
        let mut pages = futures::stream::iter(asks).buffered(PLUGINS_ASKED_AT_ONCE);

        let mut resources = Vec::new();
        for name in owners.keys() {
            if resources.len() >= PAGE {
                return Ok(Page {
                    resources,
                    next_cursor: Cursor(name.clone(), 0, None).text(),
                });
            }
            let Some(page) = pages.next().await.flatten() else {
                continue;
            };
            let own = page.resources.into_iter();
            resources.extend(own.filter(|resource| {
                snapshot.owner_of(&resource.uri, &request.caller) == Some(name)
            }));
            let pages = if name == first {
                pages_so_far.saturating_add(1)
            } else {
                1
            };
            match page.next_cursor {
                Some(_) if pages >= MOST_PAGES_PER_PLUGIN => {
                    owners[name].context.warn(&format!(
                        "only its first {pages} pages of resources are listed"
                    ));
                }
                Some(own) => {
                    let next_cursor = Cursor(name.clone(), pages, Some(own)).text();
                    return Ok(Page {
                        resources,
                        next_cursor,
                    });
                }
                None => {}
            }
        }
        Ok(Page {
            resources,
            next_cursor: None,
        })
    }

    async fn page_of(
        &self,
        plugin: &Plugin,
        cursor: Option<&str>,
        request: Request,
    ) -> Option<Page> {
        let mut call = Call::start(self, plugin, "resources/list", "", request);
        let listing = call.run(true, |runner, call| runner.list_resources(cursor, call));
        let failure = match tokio::time::timeout(LISTING_TIMEOUT, listing).await {
            Ok(Ok(page)) => {
                // A listing has no room for a hint, but the log has.
                call.denial_hints();
                return Some(page);
            }
            Ok(Err(error)) => error.into_text().unwrap_or("it gave no list".into()),
            Err(_) => format!("it took longer than {LISTING_TIMEOUT:?}"),
        };
        plugin.context.warn(&format!(
            "its resources are not listed: {}",
            clipped(&failure, 2000)
        ));
        None
    }

    /// Tells the resource's plugin that the caller wants to hear of changes to it.
    pub fn subscribe(&self, uri: &str, caller: &Caller) {
        if let Some(plugin) = self.snapshot().owner(uri, caller) {
            plugin.runner.subscribe(caller, uri);
        }
    }

    pub async fn read_resource(
        &self,
        uri: &str,
        request: Request,
    ) -> Result<Vec<ResourceContents>, RequestError> {
        let (plugin, scheme) = self.owner("resources/read", uri, &request).await?;
        let caller = request.caller.clone();
        let mut call = Call::start(self, &plugin, "resources/read", &scheme, request);
        let mut contents = call
            .run(true, |runner, call| runner.read_resource(uri, call))
            .await?;
        let snapshot = self.snapshot();
        let is_own = |uri: &str| {
            scheme_of(uri).is_some_and(|its| its == scheme)
                || snapshot.owner_of(uri, &caller) == Some(&plugin.settings().name)
        };
        if let Some(foreign) = contents.iter().find(|contents| !is_own(&contents.uri)) {
            return Err(call.reject(&format!(
                "contents for {}, which is not its URI",
                clipped(&foreign.uri, 200)
            )));
        }
        contents.extend(call.denial_hints().map(|hints| ResourceContents {
            uri: uri.to_owned(),
            mime_type: Some("text/plain".into()),
            body: Body::Text(hints),
            extra: None,
        }));
        Ok(contents)
    }

    /// The plugin that answers for `uri`, and the URI's scheme.
    pub(super) async fn owner(
        &self,
        method: &str,
        uri: &str,
        request: &Request,
    ) -> Result<(Arc<Plugin>, String), RequestError> {
        self.published.after_startup().await;
        let plugin = self
            .find(|catalog| catalog.owner(uri, &request.caller).cloned())
            .await;
        plugin.zip(scheme_of(uri)).ok_or_else(|| {
            self.record_not_found(request, method, uri);
            RequestError::NotFound(format!("Resource not found: {}", clipped(uri, 500)))
        })
    }
}
