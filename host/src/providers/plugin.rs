//! What all of a plugin's requests share: its settings, its memory account and its log.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio_util::sync::CancellationToken;

use super::memory::{Account, Budget};
use crate::model::Change;
use crate::policy::{Caller, RateLimiter, Settings};

type OnChange = dyn Fn(&Arc<Caller>, Change) + Send + Sync;

pub struct PluginContext {
    pub settings: Arc<Settings>,
    pub account: Arc<Account>,
    /// Cancelled when a grant in `settings` is taken away. None may be used after that.
    pub revoked: CancellationToken,
    on_change: Box<OnChange>,
    notices: RateLimiter,
    lines: RateLimiter,
    /// Apart from `lines`, so that a flood of prints cannot hide why a call failed.
    warnings: RateLimiter,
    dropping_lines: AtomicBool,
}

impl PluginContext {
    pub fn new(
        settings: Arc<Settings>,
        budget: &Arc<Budget>,
        on_change: impl Fn(&Arc<Caller>, Change) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            account: budget.account(&settings.name),
            settings,
            revoked: CancellationToken::new(),
            on_change: Box::new(on_change),
            notices: RateLimiter::new(50, 200),
            lines: RateLimiter::new(200, 1000),
            warnings: RateLimiter::new(5, 50),
            dropping_lines: AtomicBool::new(false),
        })
    }

    /// Writes a line that the plugin printed to the log. False if it is over its rate.
    pub fn log(&self, line: &str) -> bool {
        let allowed = self.lines.allows();
        if allowed {
            tracing::info!(target: "guest", plugin = %self.settings.name, "{line}");
        } else if !self.dropping_lines.swap(true, Relaxed) {
            self.warn("prints too fast, so some of its lines are left out of the log");
        }
        allowed
    }

    /// Writes why a call failed to the log.
    pub fn warn(&self, message: &str) {
        if self.warnings.allows() {
            tracing::warn!(plugin = %self.settings.name, "{message}");
        }
    }

    /// Tells listening clients of a change that happened for `caller`.
    pub fn notify(&self, caller: &Arc<Caller>, change: Change) {
        if self.notices.allows() {
            (self.on_change)(caller, change);
        }
    }
}
