//! The catalog at one moment: who answers for each name and each URI scheme.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::RefusalReason;
use super::plugin::{Item, Plugin};
use crate::model::{Description, Listed};
use crate::policy::{Caller, Config, Settings};

/// Lists are sorted by name, and an unchanged item keeps its `Arc`.
pub struct Snapshot {
    /// Grows with each swap.
    pub generation: u64,
    pub config: Arc<Config>,
    installed: Vec<Installed>,
    plugins: BTreeMap<String, Arc<Plugin>>,
    tools: BTreeMap<String, Route>,
    prompts: BTreeMap<String, Route>,
    templates: BTreeMap<String, Route>,
    schemes: BTreeMap<String, Arc<Plugin>>,
    /// By plugin: the names and schemes that it lost to another, with the reason.
    conflicts: BTreeMap<String, Vec<(String, String)>>,
}

/// One plugin that a source found, whether or not it is served.
pub(super) struct Installed {
    pub name: String,
    pub path: PathBuf,
    pub description: Option<Arc<Description>>,
    pub settings: Option<Arc<Settings>>,
    pub plugin: Option<Arc<Plugin>>,
    pub error: Option<String>,
}

#[derive(Clone)]
pub(super) struct Route {
    pub plugin: Arc<Plugin>,
    pub item: Item,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Changes {
    pub tools: bool,
    pub prompts: bool,
    pub resources: bool,
}

/// How one plugin stands.
#[derive(Debug, Clone)]
pub struct Report {
    pub name: String,
    pub path: PathBuf,
    /// The version that loaded. It can be older than the file.
    pub description: Option<Arc<Description>>,
    pub settings: Option<Arc<Settings>>,
    /// What is being served: nothing if the plugin is disabled or its settings are at fault.
    pub tools: Vec<Arc<Listed>>,
    pub prompts: Vec<Arc<Listed>>,
    pub templates: Vec<Arc<Listed>>,
    pub schemes: Vec<String>,
    /// Each tool, prompt or scheme that is not served, with the reason.
    pub left_out: Vec<(String, String)>,
    /// Why the file did not load, or is not served.
    pub error: Option<String>,
}

pub(super) fn scheme_of(uri: &str) -> Option<String> {
    uri.split_once(':')
        .map(|(scheme, _)| scheme.to_ascii_lowercase())
}

impl Snapshot {
    pub(super) fn new(generation: u64, config: Arc<Config>, mut installed: Vec<Installed>) -> Self {
        installed.sort_by(|a, b| a.name.cmp(&b.name));
        let served = || installed.iter().filter_map(|one| one.plugin.as_ref());
        let mut conflicts = BTreeMap::new();
        let mut routes = |items: fn(&Plugin) -> &[Item]| {
            let claims = served().flat_map(|plugin| {
                let settings = plugin.settings();
                items(plugin).iter().map(move |item| Claim {
                    name: &item.listed.name,
                    plugin,
                    right: u8::from(settings.prefix == settings.name),
                    value: Route {
                        plugin: plugin.clone(),
                        item: item.clone(),
                    },
                })
            });
            award(claims, "give one of them another `prefix`", &mut conflicts)
        };
        let (tools, prompts) = (
            routes(|plugin| &plugin.tools),
            routes(|plugin| &plugin.prompts),
        );
        let claims = served().flat_map(|plugin| {
            let settings = plugin.settings();
            plugin
                .description()
                .resources
                .schemes
                .iter()
                .map(move |name| {
                    let given = settings
                        .schemes
                        .iter()
                        .any(|given| given.eq_ignore_ascii_case(name));
                    let right = if given {
                        2
                    } else {
                        u8::from(*name == settings.name)
                    };
                    Claim {
                        name,
                        plugin,
                        right,
                        value: plugin.clone(),
                    }
                })
        });
        let schemes = award(
            claims,
            "list it under `schemes` for one of them",
            &mut conflicts,
        );
        let mut templates = BTreeMap::new();
        for plugin in served() {
            let owns = |item: &&Item| {
                let owner = scheme_of(&item.listed.name).and_then(|scheme| schemes.get(&scheme));
                owner.is_some_and(|owner| Arc::ptr_eq(owner, plugin))
            };
            let route = |item: &Item| {
                (
                    item.listed.name.clone(),
                    Route {
                        plugin: plugin.clone(),
                        item: item.clone(),
                    },
                )
            };
            templates.extend(plugin.templates.iter().filter(owns).map(route));
        }
        let plugins = served()
            .map(|plugin| (plugin.settings().name.clone(), plugin.clone()))
            .collect();
        Self {
            generation,
            config,
            installed,
            plugins,
            tools,
            prompts,
            templates,
            schemes,
            conflicts,
        }
    }

    pub fn tools(&self, caller: &Caller) -> Vec<Arc<Listed>> {
        self.tools
            .values()
            .filter(|route| route.may_be_called_by(caller))
            .map(Route::listed)
            .collect()
    }

    pub fn tool(&self, name: &str, caller: &Caller) -> Option<&Arc<Listed>> {
        self.tool_route(name, caller)
            .map(|route| &route.item.listed)
    }

    pub fn prompt(&self, name: &str, caller: &Caller) -> Option<&Arc<Listed>> {
        Some(&self.prompt_route(name, caller)?.item.listed)
    }

    /// Whether the user at the terminal can reach this tool, prompt or URI.
    pub(super) fn serves(&self, target: &str) -> bool {
        let caller = &Caller::local();
        self.tool(target, caller).is_some()
            || self.prompt(target, caller).is_some()
            || self.owner(target, caller).is_some()
    }

    pub fn prompts(&self, caller: &Caller) -> Vec<Arc<Listed>> {
        self.prompts
            .values()
            .filter(|route| route.may_be_used_by(caller))
            .map(Route::listed)
            .collect()
    }

    pub fn templates(&self, caller: &Caller) -> Vec<Arc<Listed>> {
        self.templates
            .values()
            .filter(|route| route.may_be_used_by(caller))
            .map(Route::listed)
            .collect()
    }

    /// The plugin that answers for `uri`, if the caller may use it.
    pub fn owner_of(&self, uri: &str, caller: &Caller) -> Option<&str> {
        self.owner(uri, caller)
            .map(|plugin| plugin.settings().name.as_str())
    }

    /// Which version of `plugin` is served.
    pub fn digest_of(&self, plugin: &str) -> Option<&str> {
        Some(&self.plugins.get(plugin)?.description().digest)
    }

    /// Which lists differ for `caller` since `before`.
    pub fn changes_since(&self, before: &Snapshot, caller: &Caller) -> Changes {
        // Listing resources is a live call, so a new version or a new grant may change it.
        let version = |(scheme, plugin)| (scheme, Arc::as_ptr(plugin));
        let same_owners = self
            .owners(caller)
            .map(version)
            .eq(before.owners(caller).map(version));
        Changes {
            tools: differ(&self.tools, &before.tools, |route| {
                route.may_be_called_by(caller)
            }),
            prompts: differ(&self.prompts, &before.prompts, |route| {
                route.may_be_used_by(caller)
            }),
            resources: !same_owners,
        }
    }

    /// Every plugin, served or not, sorted by name.
    pub fn reports(&self) -> Vec<Report> {
        let report = |one: &Installed| {
            let won = |items: fn(&Plugin) -> &[Item], routes: &BTreeMap<String, Route>| {
                let listed = one
                    .plugin
                    .iter()
                    .flat_map(|plugin| items(plugin))
                    .map(|item| &item.listed);
                let is_routed = |listed: &&Arc<Listed>| {
                    routes
                        .get(&listed.name)
                        .is_some_and(|route| Arc::ptr_eq(&route.item.listed, listed))
                };
                listed.filter(is_routed).cloned().collect()
            };
            let claimed = one
                .plugin
                .iter()
                .flat_map(|plugin| &plugin.description().resources.schemes);
            let is_owned = |scheme: &&String| {
                self.schemes
                    .get(*scheme)
                    .is_some_and(|owner| owner.settings().name == one.name)
            };
            Report {
                name: one.name.clone(),
                path: one.path.clone(),
                description: one.description.clone(),
                settings: one.settings.clone(),
                tools: won(|plugin| &plugin.tools, &self.tools),
                prompts: won(|plugin| &plugin.prompts, &self.prompts),
                templates: won(|plugin| &plugin.templates, &self.templates),
                schemes: claimed.filter(is_owned).cloned().collect(),
                left_out: self.left_out(one).cloned().collect(),
                error: one.error.clone(),
            }
        };
        self.installed.iter().map(report).collect()
    }

    pub(super) fn installed(&self) -> impl Iterator<Item = &Installed> {
        self.installed.iter()
    }

    pub(super) fn left_out<'a>(
        &'a self,
        one: &'a Installed,
    ) -> impl Iterator<Item = &'a (String, String)> {
        let invalid = one
            .description
            .iter()
            .flat_map(|description| &description.left_out);
        let misnamed = one.plugin.iter().flat_map(|plugin| &plugin.misnamed);
        invalid
            .chain(misnamed)
            .chain(self.conflicts.get(&one.name).into_iter().flatten())
    }

    pub(super) fn plugin(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.plugins.get(name)
    }

    pub(super) fn tool_route(&self, name: &str, caller: &Caller) -> Option<&Route> {
        self.tools
            .get(name)
            .filter(|route| route.may_be_called_by(caller))
    }

    pub(super) fn prompt_route(&self, name: &str, caller: &Caller) -> Option<&Route> {
        self.prompts
            .get(name)
            .filter(|route| route.may_be_used_by(caller))
    }

    pub(super) fn owner(&self, uri: &str, caller: &Caller) -> Option<&Arc<Plugin>> {
        self.schemes
            .get(&scheme_of(uri)?)
            .filter(|plugin| caller.may_use(&plugin.settings().name))
    }

    /// Why a caller found nothing at `target`, and the plugin that has it. Only the operator is told.
    pub(super) fn why_not_found(&self, method: &str, target: &str) -> (RefusalReason, &str) {
        let routed = match method {
            "tools/call" => self.tools.get(target).map(|route| &route.plugin),
            _ => match scheme_of(target) {
                Some(scheme) => self.schemes.get(&scheme),
                None => self.prompts.get(target).map(|route| &route.plugin),
            },
        };
        let hides = |plugin: &&Arc<Plugin>| plugin.hidden.iter().any(|name| name == target);
        match (routed, self.plugins.values().find(hides)) {
            (Some(plugin), _) => (RefusalReason::NotAllowed, &plugin.settings().name),
            (_, Some(plugin)) => (RefusalReason::Hidden, &plugin.settings().name),
            _ => (RefusalReason::Unknown, ""),
        }
    }

    /// Each scheme that the caller can read, with its plugin.
    pub(super) fn owners(&self, caller: &Caller) -> impl Iterator<Item = (&String, &Arc<Plugin>)> {
        self.schemes
            .iter()
            .filter(|(_, plugin)| caller.may_use(&plugin.settings().name))
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshot")
            .field("generation", &self.generation)
            .finish_non_exhaustive()
    }
}

impl Route {
    fn listed(&self) -> Arc<Listed> {
        self.item.listed.clone()
    }

    fn may_be_called_by(&self, caller: &Caller) -> bool {
        caller.may_call(
            &self.item.listed.plugin,
            &self.plugin.description().tools[self.item.index].name,
        )
    }

    fn may_be_used_by(&self, caller: &Caller) -> bool {
        caller.may_use(&self.item.listed.plugin)
    }
}

fn differ(
    a: &BTreeMap<String, Route>,
    b: &BTreeMap<String, Route>,
    shown: impl Fn(&&Route) -> bool,
) -> bool {
    let (mut a, mut b) = (a.values().filter(&shown), b.values().filter(&shown));
    loop {
        match (
            a.next().map(|route| &route.item.listed),
            b.next().map(|route| &route.item.listed),
        ) {
            (None, None) => return false,
            (Some(a), Some(b)) if Arc::ptr_eq(a, b) || a.descriptor == b.descriptor => {}
            _ => return true,
        }
    }
}

/// A plugin's claim to a name or a scheme.
struct Claim<'a, T> {
    name: &'a String,
    plugin: &'a Plugin,
    right: u8,
    value: T,
}

/// Gives each name to the one claim with the best right. On a tie, no plugin gets it.
fn award<'a, T>(
    claims: impl Iterator<Item = Claim<'a, T>>,
    hint: &str,
    conflicts: &mut BTreeMap<String, Vec<(String, String)>>,
) -> BTreeMap<String, T> {
    let mut claims: Vec<_> = claims.collect();
    claims.sort_by_key(|claim| (claim.name, std::cmp::Reverse(claim.right)));
    let mut wins = Vec::with_capacity(claims.len());
    for same_name in claims.chunk_by(|a, b| a.name == b.name) {
        for (position, claim) in same_name.iter().enumerate() {
            let other = same_name
                .get(usize::from(position == 0))
                .filter(|other| other.right >= claim.right);
            wins.push(other.is_none());
            if let Some(other) = other {
                let reason = format!(
                    "the plugin {} claims it too; {hint}",
                    other.plugin.settings().name
                );
                let losses = conflicts
                    .entry(claim.plugin.settings().name.clone())
                    .or_default();
                losses.push((claim.name.clone(), reason));
            }
        }
    }
    let won = claims.into_iter().zip(wins).filter(|(_, won)| *won);
    won.map(|(claim, _)| (claim.name.clone(), claim.value))
        .collect()
}
