//! What a guest is given for one call, and how the call can end.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::Incidents;
use super::wit::{Answer, Failure, Level};
use crate::policy::Noted;
use crate::policy::{Caller, Limit};

/// The client as a guest sees it. These run on the guest's thread and must not block.
pub trait Client: Send + Sync {
    /// The client's MCP capabilities as a JSON object.
    fn capabilities(&self) -> String;
    fn log(&self, plugin: &str, level: Level, message: String);
    fn progress(&self, done: f64, total: Option<f64>, message: Option<String>);
}

pub struct Round {
    pub caller: Arc<Caller>,
    pub read_only: bool,
    pub traceparent: Option<String>,
    pub answers: Vec<Answer>,
    pub state: Option<String>,
    pub client: Option<Arc<dyn Client>>,
    pub usage: Arc<Usage>,
}

/// Why a call has no result.
#[derive(Debug)]
pub enum Stop {
    /// The guest said so.
    Failure(Failure),
    Limit(Limit),
    /// The guest crashed or could not be started. The text follows the plugin's name.
    Trap(String),
    /// A grant was taken away meanwhile.
    Revoked,
}

/// What a call has used so far. It can be read even if the call is dropped halfway.
#[derive(Default)]
pub struct Usage {
    fuel: AtomicU64,
    memory: AtomicU64,
    running: OnceLock<Incidents>,
    ended: OnceLock<Noted>,
}

impl Usage {
    pub fn fuel(&self) -> u64 {
        self.fuel.load(Relaxed)
    }

    pub fn peak_memory(&self) -> u64 {
        self.memory.load(Relaxed)
    }

    /// What the guest ran into. The first look settles it, since a kept instance moves on.
    pub fn noted(&self) -> &Noted {
        self.ended
            .get_or_init(|| self.running.get().map(Incidents::take).unwrap_or_default())
    }

    pub(super) fn follow(&self, incidents: &Incidents) {
        self.running.get_or_init(|| incidents.clone());
    }

    pub(super) fn update(&self, fuel: u64, memory: u64) {
        self.fuel.store(fuel, Relaxed);
        self.memory.store(memory, Relaxed);
    }
}
