//! The audit log's records of requests that were refused before they ran.
//!
//! Anyone can cause these at any rate. So they have files of their own, where they cannot push out
//! the records of calls, and a caller's flood is written as counts.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::home::logs::journal;
use crate::home::logs::spool::Spool;
use crate::policy::text::clipped;

/// The `outcome` of each such record.
pub const OUTCOME: &str = "refused";

/// One caller's refusals for one reason get this many records, and then one for each `PACE`.
const BURST: u32 = 100;
const PACE: Duration = Duration::from_secs(60);
/// A count is written after this long at first, and ever less often up to `PACE`.
const FIRST_COUNT: Duration = Duration::from_secs(1);
/// Addresses are free to make up, so past this many allowances the rest share one for each reason.
const MOST_ANONYMOUS: usize = 32;
const ANONYMOUS: &str = "anonymous:";

/// The longest name that MCP allows a tool.
const CLIENT_TEXT_BYTES: usize = 128;
const CALLER_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum RefusalReason {
    /// There is no such tool, prompt or resource.
    Unknown,
    /// `hide` covers the tool.
    Hidden,
    /// The caller's rules or scopes do not reach it.
    NotAllowed,
    /// The user did not approve it.
    Declined,
    /// It needs an approval that nobody could be asked for.
    NotApproved,
    /// There is no room for another request now.
    Busy,
    RateLimited,
    /// No token came, or one that is not valid or cannot be checked.
    Unauthenticated,
    /// The `Host` or `Origin` header is not one of ours.
    WrongSite,
    TooLarge,
    /// The request breaks the protocol, or did not arrive whole.
    BadRequest,
}

impl RefusalReason {
    pub fn label(self) -> &'static str {
        self.into()
    }
}

/// A request that ended before it ran. What is not known is empty.
#[derive(Debug, Clone, Copy)]
pub struct Refusal<'a> {
    pub caller: &'a str,
    pub request_id: &'a str,
    pub plugin: &'a str,
    /// The MCP method.
    pub method: &'a str,
    /// The name of the tool or prompt, or the URI, of which only the scheme is kept.
    pub target: &'a str,
    pub reason: RefusalReason,
}

/// Stands for the caller where none is known.
pub fn anonymous(address: IpAddr) -> String {
    format!("{ANONYMOUS}{}", address.to_canonical())
}

/// Dropping it writes what is pending.
pub(super) struct RefusalLog {
    spool: Spool,
    state: Mutex<State>,
}

type Allowances = HashMap<(String, RefusalReason), Allowance>;

#[derive(Default)]
struct State {
    known: Allowances,
    anonymous: Allowances,
    /// Whether a thread is running `RefusalLog::write_counts_when_due`.
    has_thread: bool,
}

struct Allowance {
    /// When the caller has all of `BURST` again.
    full_at: Instant,
    /// How long the next count runs.
    period: Duration,
    counted: Option<Counted>,
}

/// Refusals that got no record of their own.
struct Counted {
    count: u64,
    due: Instant,
    /// The caller, plugin, method and target, each empty unless all had it in common.
    common: [String; 4],
}

impl RefusalLog {
    pub fn new(spool: Spool) -> Arc<Self> {
        Arc::new(Self {
            spool,
            state: Mutex::default(),
        })
    }

    pub fn record(self: &Arc<Self>, refusal: Refusal<'_>) {
        let client_text = |text| clipped(text, CLIENT_TEXT_BYTES);
        let bounded = Refusal {
            caller: clipped(refusal.caller, CALLER_BYTES),
            request_id: client_text(refusal.request_id),
            plugin: client_text(refusal.plugin),
            method: client_text(refusal.method),
            target: client_text(refusal.target),
            reason: refusal.reason,
        };
        let (mut state, now) = (self.state.lock(), Instant::now());
        let allowance = state.allowance(refusal.caller, refusal.reason, now);
        if allowance.take(now) {
            self.spool.push(|line| write_line(line, bounded, 1));
        } else {
            allowance.count(bounded, now);
        }
        if !state.has_thread {
            let log = Arc::downgrade(self);
            // If there is no thread to be had, the next refusal tries again, and `flush` writes.
            let thread = std::thread::Builder::new().name("refusal counts".into());
            state.has_thread = thread
                .spawn(move || Self::write_counts_when_due(&log))
                .is_ok();
        }
    }

    /// Writes counts as they fall due and forgets callers who have stopped, until none is left.
    fn write_counts_when_due(log: &Weak<Self>) {
        loop {
            std::thread::sleep(FIRST_COUNT);
            let Some(log) = log.upgrade() else { return };
            let (mut state, now) = (log.state.lock(), Instant::now());
            log.write_counts(&mut state, |counted| counted.due <= now);
            let is_in_use = |one: &Allowance| one.full_at > now || one.counted.is_some();
            state.known.retain(|_, one| is_in_use(one));
            state.anonymous.retain(|_, one| is_in_use(one));
            if state.known.is_empty() && state.anonymous.is_empty() {
                *state = State::default();
                return;
            }
        }
    }

    fn write_counts(&self, state: &mut State, is_due: impl Fn(&Counted) -> bool) {
        for ((_, reason), allowance) in state.known.iter_mut().chain(&mut state.anonymous) {
            if let Some(counted) = allowance.counted.take_if(|counted| is_due(counted)) {
                let [caller, plugin, method, target] = &counted.common;
                let all = Refusal {
                    caller,
                    request_id: "",
                    plugin,
                    method,
                    target,
                    reason: *reason,
                };
                self.spool.push(|line| write_line(line, all, counted.count));
            }
        }
    }

    pub fn flush(&self) {
        self.write_counts(&mut self.state.lock(), |_| true);
        self.spool.flush();
    }
}

impl Drop for RefusalLog {
    fn drop(&mut self) {
        self.flush();
    }
}

impl State {
    fn allowance(&mut self, caller: &str, reason: RefusalReason, now: Instant) -> &mut Allowance {
        let mut key = (caller.to_owned(), reason);
        let all = if caller.starts_with(ANONYMOUS) {
            if self.anonymous.len() >= MOST_ANONYMOUS && !self.anonymous.contains_key(&key) {
                key.0.clear();
            }
            &mut self.anonymous
        } else {
            &mut self.known
        };
        all.entry(key).or_insert(Allowance {
            full_at: now,
            period: FIRST_COUNT,
            counted: None,
        })
    }
}

impl Allowance {
    /// Whether a refusal gets a record of its own.
    fn take(&mut self, now: Instant) -> bool {
        let full_at = self.full_at.max(now) + PACE;
        let has_room = full_at <= now + PACE * BURST;
        if has_room {
            self.full_at = full_at;
        }
        has_room
    }

    fn count(&mut self, refusal: Refusal<'_>, now: Instant) {
        let fields = [
            refusal.caller,
            refusal.plugin,
            refusal.method,
            refusal.target,
        ];
        let counted = self.counted.get_or_insert_with(|| {
            let due = now + self.period;
            self.period = PACE.min(self.period * 2);
            Counted {
                count: 0,
                due,
                common: fields.map(String::from),
            }
        });
        counted.count += 1;
        for (common, own) in counted.common.iter_mut().zip(fields) {
            if common != own {
                common.clear();
            }
        }
    }
}

/// It has every field of a call's line, so that whatever reads those can read this.
fn write_line(line: &mut Vec<u8>, refusal: Refusal<'_>, count: u64) {
    journal::begin_line(line);
    journal::field(line, "caller", refusal.caller);
    journal::field(line, "request_id", refusal.request_id);
    journal::field(line, "plugin", refusal.plugin);
    journal::field(line, "digest", "");
    journal::field(line, "method", refusal.method);
    journal::field(line, "target", refusal.target);
    journal::field(line, "outcome", OUTCOME);
    journal::field(line, "reason", refusal.reason.label());
    journal::field(line, "count", &count);
    for unused in ["duration_us", "fuel", "peak_memory"] {
        journal::field(line, unused, &0);
    }
    journal::field(line, "denials", &[""; 0]);
    journal::end_line(line);
}
