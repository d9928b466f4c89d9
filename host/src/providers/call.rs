//! What a runner is given for one round of one request, and how the round can end.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use tokio::sync::OwnedSemaphorePermit;

use super::PluginContext;
use crate::json::Json;
use crate::model::{Answer, Failure, Level};
use crate::policy::text::shorten;
use crate::policy::{Caller, Incidents, Limit, Noted, RateLimiter};

const PROGRESS_PER_SECOND: u32 = 20;
const PROGRESS_BURST: u32 = 100;

/// The client as a plugin sees it. These run on the plugin's thread and must not block.
pub trait Client: Send + Sync {
    /// The client's MCP capabilities as a JSON object.
    fn capabilities(&self) -> String;
    fn log(&self, plugin: &str, level: Level, message: String);
    fn progress(&self, done: f64, total: Option<f64>, message: Option<String>);
}

/// A request counts against its plugin's `concurrency` until this is dropped.
pub type Turn = [Option<OwnedSemaphorePermit>; 2];

pub struct CallContext {
    pub caller: Arc<Caller>,
    /// The tool says that it is read-only, or the request is not for a tool.
    pub read_only: bool,
    /// The request is `resources/list`, which clients make unasked.
    pub is_listing: bool,
    pub traceparent: Option<String>,
    /// From the round before, if that ended in `InputRequired`.
    pub answers: Vec<Answer>,
    pub state: Option<String>,
    pub client: Option<Arc<dyn Client>>,
    pub usage: Arc<Usage>,
    pub turn: Turn,
    pub progress_rate: OnceLock<RateLimiter>,
}

impl CallContext {
    /// For a request that no client made.
    pub fn read_only(caller: Arc<Caller>) -> Self {
        let (traceparent, answers, state, client, usage, turn, progress_rate) = Default::default();
        Self {
            caller,
            read_only: true,
            is_listing: false,
            traceparent,
            answers,
            state,
            client,
            usage,
            turn,
            progress_rate,
        }
    }

    pub fn client_capabilities(&self) -> String {
        let client = self.client.as_ref();
        client.map_or_else(|| "{}".into(), |client| client.capabilities())
    }

    /// Writes to the plugin's log and to the client, unless the plugin is over its rate.
    pub fn log(&self, plugin: &PluginContext, level: Level, message: String) {
        let message = shorten(message);
        if plugin.log(&message)
            && let Some(client) = &self.client
        {
            client.log(&plugin.settings.name, level, message);
        }
    }

    pub fn progress(&self, done: f64, total: Option<f64>, message: Option<String>) {
        let rate = || RateLimiter::new(PROGRESS_PER_SECOND, PROGRESS_BURST);
        if let Some(client) = &self.client
            && done.is_finite()
            && self.progress_rate.get_or_init(rate).allows()
        {
            let total = total.filter(|total| total.is_finite());
            client.progress(done, total, message.map(shorten));
        }
    }
}

/// Why a round has no result.
#[derive(Debug)]
pub enum Stop {
    /// The plugin said so.
    Failure(Failure),
    Limit(Limit),
    /// The plugin crashed or could not be started. The text follows the plugin's name.
    Trap(String),
    /// A grant was taken away meanwhile.
    Revoked,
    /// The call stands for one of this listed tool, which then goes through the whole pipeline.
    Forward {
        tool: String,
        arguments: Arc<Json>,
    },
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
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

    /// What the plugin ran into. The first look settles it, since a kept instance moves on.
    pub fn noted(&self) -> &Noted {
        self.ended
            .get_or_init(|| self.running.get().map(Incidents::take).unwrap_or_default())
    }

    /// Makes these denials and limits the call's. The catalog adds their hints to its result.
    pub fn follow(&self, incidents: &Incidents) {
        self.running.get_or_init(|| incidents.clone());
    }

    pub fn update(&self, fuel: u64, memory: u64) {
        self.fuel.store(fuel, Relaxed);
        self.memory.store(memory, Relaxed);
    }
}
