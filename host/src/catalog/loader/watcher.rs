//! Wakes the loader when the filesystem says that something may have changed.
//!
//! This only makes a reload prompt. The loader also looks now and then, so a lost event costs time alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::home::Stamp;

pub struct Watcher {
    events: Option<RecommendedWatcher>,
    /// Each watched folder's identity, since a watch does not follow a folder that is made again.
    watched: BTreeMap<PathBuf, (u64, u64)>,
    interest: Arc<ArcSwap<Interest>>,
}

#[derive(Default)]
struct Interest {
    plugins: PathBuf,
    /// Files, and the folders on the way to them.
    paths: BTreeSet<PathBuf>,
}

impl Watcher {
    pub fn new(wake: impl Fn() + Send + 'static) -> Self {
        let interest = Arc::<ArcSwap<Interest>>::default();
        let current = interest.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            let interest = current.load();
            let matters = |path: &PathBuf| {
                path.parent() == Some(&interest.plugins) || interest.paths.contains(path)
            };
            if event.is_err() || event.is_ok_and(|e| e.need_rescan() || e.paths.iter().any(matters))
            {
                wake();
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let events = RecommendedWatcher::new(on_event, config)
            .inspect_err(|error| tracing::debug!("no file events, so changes show later: {error}"));
        Self {
            events: events.ok(),
            watched: BTreeMap::new(),
            interest,
        }
    }

    /// Watches the plugins folder and `files`.
    pub fn follow(&mut self, plugins: &Path, files: impl Iterator<Item = PathBuf>) {
        let Some(events) = &mut self.events else {
            return;
        };
        let mut paths = BTreeSet::new();
        for file in files.chain([plugins.to_owned()]) {
            paths.extend(file.canonicalize());
            paths.insert(file);
        }
        let parents: BTreeSet<_> = paths
            .iter()
            .filter_map(|path| path.parent())
            .chain([plugins])
            .collect();
        let nearest_existing = |folder: &Path| {
            folder
                .ancestors()
                .find_map(|folder| Some((folder.to_owned(), Stamp::of(folder)?.identity)))
        };
        let wanted: BTreeMap<_, _> = parents.into_iter().filter_map(nearest_existing).collect();
        let paths = paths
            .iter()
            .flat_map(|path| path.ancestors())
            .map(Path::to_owned)
            .collect();
        self.interest.store(Arc::new(Interest {
            plugins: plugins.to_owned(),
            paths,
        }));
        if wanted == self.watched {
            return;
        }
        // Two paths can share one watch, so none is kept.
        for folder in self.watched.keys() {
            events.unwatch(folder).ok();
        }
        let mut identities = BTreeSet::new();
        let plugins_first = wanted.get_key_value(plugins).into_iter().chain(&wanted);
        for (folder, _) in plugins_first.filter(|(_, identity)| identities.insert(**identity)) {
            events.watch(folder, RecursiveMode::NonRecursive).ok();
        }
        self.watched = wanted;
    }

    /// Makes the next `follow` start afresh: a folder made again can get its old inode back.
    pub fn reset(&mut self) {
        self.watched
            .values_mut()
            .for_each(|identity| *identity = (0, 0));
    }
}
