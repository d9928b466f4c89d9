//! The config as it changes, with the secrets and other files that it names.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::home::{Home, Stamp};
use crate::policy::Config;

/// Half of a config can be valid and lack a `confirm`, so a change must hold still before it counts.
const HOLD_STILL: Duration = Duration::from_millis(30);

/// Editors empty or move the file before they write it.
const HOLD_STILL_IF_EMPTY: Duration = Duration::from_millis(750);

pub struct LiveConfig {
    config: Arc<Config>,
    file: Settling<Option<Stamp>>,
    values: Settling<Vec<(PathBuf, Option<Stamp>)>>,
    /// The system kept the last edit from being read, so each look tries again.
    is_unread: bool,
}

/// Files' stamps, which change only once the new ones have held still.
struct Settling<T> {
    settled: T,
    /// New stamps, and when they will have held still for long enough.
    coming: Option<(T, Instant)>,
}

impl<T: PartialEq> Settling<T> {
    fn new(settled: T) -> Self {
        Self {
            settled,
            coming: None,
        }
    }

    /// True if `now` is new and has held still.
    fn see(&mut self, now: T, is_empty: bool) -> bool {
        let coming = self.coming.take().filter(|(coming, _)| *coming == now);
        if now == self.settled {
            return false;
        }
        let hold = if is_empty {
            HOLD_STILL_IF_EMPTY
        } else {
            HOLD_STILL
        };
        let still_at = coming.map_or_else(|| Instant::now() + hold, |(_, still_at)| still_at);
        if Instant::now() < still_at {
            self.coming = Some((now, still_at));
            return false;
        }
        self.settled = now;
        true
    }

    fn still_at(&self) -> Option<Instant> {
        self.coming.as_ref().map(|(_, still_at)| *still_at)
    }
}

fn is_empty(stamp: Option<Stamp>) -> bool {
    stamp.is_none_or(|stamp| stamp.size == 0)
}

fn stamped_values(home: &Home, config: &Config) -> Vec<(PathBuf, Option<Stamp>)> {
    home.value_files(config)
        .into_iter()
        .map(|file| (file.clone(), Stamp::of(&file)))
        .collect()
}

impl LiveConfig {
    /// `stamp` is from before `config` was read.
    pub fn new(home: &Home, config: Arc<Config>, stamp: Option<Stamp>) -> Self {
        Self {
            values: Settling::new(stamped_values(home, &config)),
            file: Settling::new(stamp),
            is_unread: false,
            config,
        }
    }

    pub fn current(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn files(&self, home: &Home) -> impl Iterator<Item = PathBuf> {
        self.values
            .settled
            .iter()
            .map(|(file, _)| file.clone())
            .chain([home.config.clone()])
    }

    /// Whether an edit is on its way, even one that no look has seen yet.
    pub fn is_changing(&self, home: &Home) -> bool {
        self.wants_another_look().is_some() || Stamp::of(&home.config) != self.file.settled
    }

    pub fn wants_another_look(&self) -> Option<Duration> {
        let soonest = self
            .file
            .still_at()
            .into_iter()
            .chain(self.values.still_at())
            .min();
        soonest.map(|still_at| still_at - Instant::now())
    }

    /// True if any plugin's settings may have changed.
    pub fn look(&mut self, home: &Home) -> bool {
        let edited = self.take_edit(home);
        let values = stamped_values(home, &self.config);
        if edited {
            self.values = Settling::new(values);
            return true;
        }
        let mut changed = values
            .iter()
            .filter(|value| !self.values.settled.contains(value));
        let any_emptied = changed.any(|(_, stamp)| is_empty(*stamp));
        self.values.see(values, any_emptied)
    }

    fn take_edit(&mut self, home: &Home) -> bool {
        let stamp = Stamp::of(&home.config);
        let is_new = self.file.see(stamp, is_empty(stamp));
        if !(is_new || self.is_unread && stamp == self.file.settled) {
            return false;
        }
        let read = home.reread_config();
        if Stamp::of(&home.config) != stamp {
            return self.take_edit(home);
        }
        let cause = read.as_ref().err().and_then(|error| error.downcast_ref());
        self.is_unread = cause.and_then(io::Error::raw_os_error).is_some();
        match read {
            Ok(config) if config == *self.config => return false,
            Ok(config) => self.config = Arc::new(config),
            Err(error) => {
                if is_new {
                    tracing::error!("{error:#}\nThe last valid config stays in force.");
                }
                return false;
            }
        }
        tracing::info!("applied {}", home.config.display());
        true
    }
}
