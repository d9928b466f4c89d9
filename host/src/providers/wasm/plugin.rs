//! What all instances of a plugin share: settings, a memory account, and a rate-limited voice.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio_util::sync::CancellationToken;
use wasmtime::WasmBacktrace;

use super::engine::memory::{Account, Budget};
use super::rate::Rate;
use super::wit::Change;
use crate::policy::{Caller, Settings};

type OnChange = Box<dyn Fn(&Arc<Caller>, Change) + Send + Sync>;

pub struct Plugin {
    pub settings: Arc<Settings>,
    pub account: Arc<Account>,
    /// Cancelled when a grant in `settings` is taken away. None may be used after that.
    pub revoked: CancellationToken,
    on_change: OnChange,
    notices: Rate,
    lines: Rate,
    /// Apart from `lines`, so that a flood of prints cannot hide why a call failed.
    warnings: Rate,
    dropping_lines: AtomicBool,
}

impl Plugin {
    pub fn new(settings: Arc<Settings>, budget: &Arc<Budget>, on_change: OnChange) -> Self {
        Self {
            account: budget.account(&settings.name),
            settings,
            revoked: CancellationToken::new(),
            on_change,
            notices: Rate::new(50, 200),
            lines: Rate::new(200, 1000),
            warnings: Rate::new(5, 50),
            dropping_lines: AtomicBool::new(false),
        }
    }

    /// Writes a guest's line to the log. False if the plugin is over its rate.
    pub fn log(&self, line: &str) -> bool {
        let allowed = self.lines.allows();
        if allowed {
            tracing::info!(target: "guest", plugin = %self.settings.name, "{line}");
        } else if !self.dropping_lines.swap(true, Relaxed) {
            self.warn("prints too fast, so some of its lines are left out of the log");
        }
        allowed
    }

    pub fn log_crash(&self, summary: &str, trace: Option<&WasmBacktrace>) {
        let frames = trace.map(WasmBacktrace::frames).unwrap_or_default();
        let mut text = summary.to_owned();
        for name in frames.iter().filter_map(|frame| frame.func_name()) {
            text.push_str("\n  at ");
            let name = &name[..name.floor_char_boundary(512)];
            text.push_str(&format!("{:#}", rustc_demangle::demangle(name)));
        }
        self.warn(&text);
    }

    pub fn warn(&self, message: &str) {
        if self.warnings.allows() {
            tracing::warn!(plugin = %self.settings.name, "{message}");
        }
    }

    pub fn notify(&self, caller: &Arc<Caller>, change: Change) {
        if self.notices.allows() {
            (self.on_change)(caller, change);
        }
    }
}
