//! Turns what the sources found, and the config, into the next snapshot.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

use crate::catalog::plugin::Plugin;
use crate::catalog::snapshot::{Installed, Snapshot};
use crate::catalog::{Event, Published};
use crate::home::{PluginFile, Resolver};
use crate::model::{Change, Description};
use crate::policy::{Config, Settings};
use crate::providers::{Found, Host, PluginContext};

#[derive(Default)]
pub struct Serving {
    /// Versions that are out of the catalog but may still have calls in flight.
    retired: Vec<(Arc<Description>, Weak<PluginContext>)>,
}

impl Serving {
    pub fn publish(
        &mut self,
        host: &Host,
        config: &Arc<Config>,
        found: Vec<Found>,
        published: &Arc<Published>,
    ) {
        let before = published.snapshot.load_full();
        let resolver = host.home.resolver(config);
        let mut paths_by_name = HashMap::<&str, Vec<&Path>>::new();
        for one in &found {
            paths_by_name.entry(&one.name).or_default().push(&one.path);
        }
        // An error is why it is not served. Its settings are reported even then.
        let serve = |found: &Found, kept_settings: &mut Option<Arc<Settings>>| {
            if let Some(other) = (paths_by_name[&*found.name].iter()).find(|it| **it != found.path)
            {
                let other = other.file_name().unwrap_or_default().display();
                return Err(format!(
                    "{other} has the same plugin name, so neither is served\nhint: rename one of them"
                ));
            }
            let Some(provider) = &found.provider else {
                return Ok(None);
            };
            let earlier = before.plugin(&found.name);
            let same = earlier.filter(|old| Arc::ptr_eq(&old.provider, provider));
            let settings = match same.filter(|_| found.is_loading) {
                Some(old) if is_pin_ahead(old, config, &resolver) => old.settings().clone(),
                _ => settings_for(&resolver, &found.name, &provider.description().digest)?,
            };
            let settings = kept_settings.insert(Arc::new(settings)).clone();
            match same {
                _ if !settings.enabled => Ok(None),
                Some(old) if *old.settings() == *settings => Ok(Some(old.clone())),
                _ => Plugin::new(provider, context(host, settings, published), earlier)
                    .map(|plugin| Some(Arc::new(plugin))),
            }
        };
        let installed = found.iter().map(|found| {
            let mut settings = None;
            let served = serve(found, &mut settings);
            Installed {
                name: found.name.clone(),
                path: found.path.clone(),
                description: found.provider.as_ref().map(|it| it.description().clone()),
                error: served.as_ref().err().or(found.error.as_ref()).cloned(),
                plugin: served.unwrap_or_default(),
                settings,
            }
        });
        let after = Snapshot::new(before.generation + 1, config.clone(), installed.collect());
        let after = Arc::new(after);
        published.snapshot.store(after.clone());
        self.revoke_lost_grants(&before, &after, &resolver);
        log_differences(&before, &after);
        published.events.send(Event::Swapped { before, after }).ok();
    }

    /// Withdraws every plugin, and stops every call.
    pub fn stop(&mut self, published: &Published) {
        let before = published.snapshot.load_full();
        let empty = Snapshot::new(before.generation + 1, before.config.clone(), Vec::new());
        published.snapshot.store(Arc::new(empty));
        let served = before.installed().filter_map(|one| one.plugin.as_ref());
        let retired = self.retired.iter().filter_map(|(_, old)| old.upgrade());
        for context in served.map(|plugin| plugin.context.clone()).chain(retired) {
            context.revoked.cancel();
        }
    }

    /// Stops calls that run under a grant which the operator has taken away.
    fn revoke_lost_grants(&mut self, before: &Snapshot, after: &Snapshot, resolver: &Resolver) {
        for old in before.installed().filter_map(|one| one.plugin.as_ref()) {
            if !(after.plugin(&old.settings().name)).is_some_and(|now| Arc::ptr_eq(now, old)) {
                let context = Arc::downgrade(&old.context);
                self.retired.push((old.description().clone(), context));
            }
        }
        self.retired.retain(|(description, context)| {
            let Some(context) = context.upgrade() else {
                return false;
            };
            let had = &context.settings;
            let keeps = |now: &Settings| now.enabled && !now.grants.takes_away_from(&had.grants);
            // A new version is not a revocation, whichever of the two the pin names.
            let own = settings_for(resolver, &had.name, &description.digest);
            let successor = after.plugin(&had.name).map(|plugin| plugin.settings());
            let kept = own.is_ok_and(|now| keeps(&now)) || successor.is_some_and(keeps);
            if !kept {
                context.revoked.cancel();
            }
            kept
        });
    }
}

fn settings_for(resolver: &Resolver, name: &str, digest: &str) -> Result<Settings, String> {
    let path = Path::new("");
    let settings = resolver.settings(PluginFile { name, path, digest });
    settings.map_err(|error| format!("{error:#}"))
}

/// Whether all that changed for `old` is that its pin names a version which is still loading.
fn is_pin_ahead(old: &Plugin, config: &Config, resolver: &Resolver) -> bool {
    let name = &old.settings().name;
    let pin = config.plugins.get(name).and_then(|it| it.sha256.as_ref());
    pin.is_some_and(|pin| settings_for(resolver, name, &pin.0).as_ref() == Ok(old.settings()))
}

fn context(host: &Host, settings: Arc<Settings>, published: &Arc<Published>) -> Arc<PluginContext> {
    let (published, plugin) = (Arc::downgrade(published), settings.name.clone());
    PluginContext::new(settings, &host.memory, move |caller, change| {
        let Some(published) = published.upgrade() else {
            return;
        };
        if let Change::ResourceContents(uri) = &change
            && published.snapshot.load().owner_of(uri, caller) != Some(&plugin)
        {
            return;
        }
        let (plugin, caller) = (plugin.clone(), caller.clone());
        published
            .events
            .send(Event::Notice {
                plugin,
                caller,
                change,
            })
            .ok();
    })
}

fn log_differences(before: &Snapshot, after: &Snapshot) {
    let earlier: HashMap<_, _> = before
        .installed()
        .map(|one| ((&one.name, &one.path), one))
        .collect();
    for one in after.installed() {
        let (plugin, earlier) = (&one.name, earlier.get(&(&one.name, &one.path)));
        if let Some(error) = &one.error
            && earlier.is_none_or(|earlier| earlier.error != one.error)
        {
            let standing = if one.plugin.is_some() {
                "keeps its last good version"
            } else {
                "is not served"
            };
            tracing::warn!(%plugin, "{} {standing}: {error}", one.path.display());
        }
        let Some(served) = &one.plugin else {
            continue;
        };
        let digest = &served.description().digest;
        if before
            .plugin(plugin)
            .is_none_or(|earlier| earlier.description().digest != *digest)
        {
            tracing::info!(%plugin, "loaded sha256:{}", &digest[..12]);
            if let Some(reason) = &served.settings().withheld {
                tracing::warn!(%plugin, "{reason}");
            }
            for (name, reason) in after.left_out(one).take(20) {
                tracing::warn!(%plugin, "`{name}` is left out: {reason}");
            }
        }
    }
    for one in before.installed().filter(|one| one.plugin.is_some()) {
        if after.plugin(&one.name).is_none() {
            tracing::info!(plugin = %one.name, "unloaded");
        }
    }
}
