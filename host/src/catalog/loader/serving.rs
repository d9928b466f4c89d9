//! Turns loaded files and the config into the next snapshot.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::files::{File, Files};
use crate::catalog::plugin::Plugin;
use crate::catalog::snapshot::{Entry, Snapshot};
use crate::catalog::wit::Change;
use crate::catalog::{Event, Published};
use crate::home::{Home, PluginFile, Resolver};
use crate::policy::{Config, Settings, names};
use crate::providers::wasm::{Program, Runner};

#[derive(Default)]
pub struct Serving {
    /// Versions that are out of the catalog but may still have calls in flight.
    retired: Vec<(PathBuf, Weak<Runner>)>,
}

impl Serving {
    pub fn publish(
        &mut self,
        home: &Home,
        config: &Arc<Config>,
        files: &Files,
        published: &Arc<Published>,
    ) {
        let before = published.snapshot.load_full();
        let earlier: HashMap<&Path, &Entry> = before
            .entries()
            .map(|entry| (&*entry.path, entry))
            .collect();
        let resolver = home.resolver(config);
        let mut namesakes = HashMap::<String, Vec<&Path>>::new();
        for (path, _) in files.iter() {
            if let Ok(name) = names::plugin_name(path) {
                namesakes.entry(name).or_default().push(path);
            }
        }
        let mut entries: Vec<_> = files
            .iter()
            .map(|(path, file)| {
                let earlier = earlier.get(&**path).and_then(|entry| entry.plugin.as_ref());
                let settings = |plugin: PluginFile<'_>| {
                    let earlier = earlier.filter(|_| file.is_being_read());
                    let meanwhile =
                        earlier.and_then(|old| while_pin_is_ahead(old, plugin, config, &resolver));
                    meanwhile.map_or_else(|| resolver.settings(plugin), Ok)
                };
                entry(
                    path,
                    file,
                    &namesakes,
                    settings,
                    |program, settings| match earlier {
                        Some(plugin) if plugin.is(program, &settings) => Ok(plugin.clone()),
                        _ => {
                            Plugin::new(runner(program, settings, published), earlier).map(Arc::new)
                        }
                    },
                )
            })
            .collect();
        entries.extend(
            files
                .folder_error()
                .map(|error| Entry::failed(&home.plugins, error.into())),
        );

        let after = Arc::new(Snapshot::new(
            before.generation + 1,
            config.clone(),
            entries,
        ));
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
        let served = before.entries().filter_map(|entry| entry.plugin.as_ref());
        let retired = self.retired.iter().filter_map(|(_, old)| old.upgrade());
        for runner in served.map(|plugin| plugin.runner.clone()).chain(retired) {
            runner.revoke();
        }
    }

    /// Stops calls that run under a grant which the operator has taken away.
    fn revoke_lost_grants(&mut self, before: &Snapshot, after: &Snapshot, resolver: &Resolver) {
        for entry in before.entries() {
            if let Some(plugin) = &entry.plugin
                && !after
                    .plugin(&entry.name)
                    .is_some_and(|now| Arc::ptr_eq(now, plugin))
            {
                self.retired
                    .push((entry.path.clone(), Arc::downgrade(&plugin.runner)));
            }
        }
        self.retired.retain(|(path, runner)| {
            let Some(runner) = runner.upgrade() else {
                return false;
            };
            let (had, digest) = (runner.settings(), &runner.program().contents.digest);
            let keeps = |now: &Settings| now.enabled && !now.grants.takes_away_from(&had.grants);
            // A new version is not a revocation, whichever of the two the pin names.
            let own = resolver.settings(PluginFile {
                name: &had.name,
                path,
                digest,
            });
            let successor = after
                .plugin(&had.name)
                .map(|plugin| plugin.runner.settings());
            let kept = own.is_ok_and(|now| keeps(&now)) || successor.is_some_and(|now| keeps(now));
            if !kept {
                runner.revoke();
            }
            kept
        });
    }
}

fn entry(
    path: &Path,
    file: &File,
    namesakes: &HashMap<String, Vec<&Path>>,
    settings: impl FnOnce(PluginFile<'_>) -> anyhow::Result<Settings>,
    plugin: impl FnOnce(&Arc<Program>, Arc<Settings>) -> Result<Arc<Plugin>, String>,
) -> Entry {
    let name = match names::plugin_name(path) {
        Ok(name) => name,
        Err(reason) => return Entry::failed(path, reason),
    };
    let mut entry = Entry {
        path: path.to_owned(),
        contents: file
            .program
            .as_ref()
            .map(|program| program.contents.clone()),
        error: file.error.clone(),
        settings: None,
        plugin: None,
        name,
    };
    if let Some(other) = namesakes[&entry.name].iter().find(|other| **other != path) {
        let other = other.file_name().unwrap_or_default().display();
        entry.error = Some(format!(
            "{other} has the same plugin name, so neither is served\nhint: rename one of them"
        ));
    } else if let Some(program) = &file.program {
        let served = settings(PluginFile {
            name: &entry.name,
            path,
            digest: &program.contents.digest,
        })
        .map_err(|error| format!("{error:#}"))
        .and_then(|settings| {
            let settings = entry.settings.insert(Arc::new(settings)).clone();
            settings
                .enabled
                .then(|| plugin(program, settings))
                .transpose()
        });
        match served {
            Ok(plugin) => entry.plugin = plugin,
            Err(reason) => entry.error = Some(reason),
        }
    }
    entry
}

/// The old version's settings, if all that changed is that the pin names a file still loading.
fn while_pin_is_ahead(
    old: &Plugin,
    file: PluginFile<'_>,
    config: &Config,
    resolver: &Resolver,
) -> Option<Settings> {
    let digest = &config.plugins.get(file.name)?.sha256.as_ref()?.0;
    let pinned = resolver.settings(PluginFile { digest, ..file }).ok()?;
    (pinned == *old.settings() && old.contents().digest == file.digest).then_some(pinned)
}

fn runner(program: &Arc<Program>, settings: Arc<Settings>, published: &Arc<Published>) -> Runner {
    let (published, plugin) = (Arc::downgrade(published), settings.name.clone());
    Runner::new(program.clone(), settings, move |caller, change| {
        let Some(published) = published.upgrade() else {
            return;
        };
        if let Change::ResourceContents(uri) = &change
            && published.snapshot.load().owner_of(uri, caller) != Some(&plugin)
        {
            return;
        }
        published
            .events
            .send(Event::Notice {
                plugin: plugin.clone(),
                caller: caller.clone(),
                change,
            })
            .ok();
    })
}

fn log_differences(before: &Snapshot, after: &Snapshot) {
    let earlier: HashMap<_, _> = before.entries().map(|entry| (&entry.path, entry)).collect();
    for entry in after.entries() {
        let (plugin, earlier) = (&entry.name, earlier.get(&entry.path));
        if let Some(error) = &entry.error
            && earlier.is_none_or(|earlier| earlier.error != entry.error)
        {
            let standing = if entry.plugin.is_some() {
                "keeps its last good version"
            } else {
                "is not served"
            };
            tracing::warn!(%plugin, "{} {standing}: {error}", entry.path.display());
        }
        let Some(served) = &entry.plugin else {
            continue;
        };
        let digest = &served.contents().digest;
        if before
            .plugin(plugin)
            .is_none_or(|earlier| earlier.contents().digest != *digest)
        {
            tracing::info!(%plugin, "loaded sha256:{}", &digest[..12]);
            if let Some(reason) = &served.settings().withheld {
                tracing::warn!(%plugin, "{reason}");
            }
            for (name, reason) in after.left_out(entry).take(20) {
                tracing::warn!(%plugin, "`{name}` is left out: {reason}");
            }
        }
    }
    for entry in before.entries().filter(|entry| entry.plugin.is_some()) {
        if after.plugin(&entry.name).is_none() {
            tracing::info!(plugin = %entry.name, "unloaded");
        }
    }
}
