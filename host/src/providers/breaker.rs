//! Retries and a circuit breaker, for plugins whose other side can be down.
//!
//! A runner holds one [`Breaker`], and passes each request through [`Breaker::run`].

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;

use super::{Reply, Stop};
use crate::home::Home;
use crate::home::records::outages::Outage;
use crate::model::Failure;
use crate::policy::text::{clipped, one_line};
use crate::policy::{Settings, Time};
use crate::telemetry::metrics;

/// Requests that fail in a row, each after its retries, before the breaker opens.
const MOST_FAILURES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

const RETRIES: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);

const LONGEST_CAUSE: usize = 300;

/// How one try ended.
pub enum Try<T> {
    /// The other side answered, even if with an error of its own.
    Answered(Reply<T>),
    /// toolcrib ended the try, as for a denial. That says nothing about the other side.
    Stopped(Stop),
    /// The other side is up, and asks for a wait. The caller gets `reply` if there is no retry.
    Busy {
        reply: Reply<T>,
        retry_after: Option<Duration>,
    },
    /// The caller gets `reply` if there is no retry.
    Failed { reply: Reply<T>, fault: Fault },
}

/// A sign that the other side is down.
pub struct Fault {
    /// Every caller and the operator see it, so it holds no secret and nothing from a request.
    pub cause: String,
    /// False only if the request cannot have arrived. Then any request is safe to repeat.
    pub was_sent: bool,
    pub retry_after: Option<Duration>,
}

impl<T> Try<T> {
    /// A failure with no answer to pass on. `cause` is a clause such as "cannot connect to …".
    pub fn failed(cause: String, was_sent: bool) -> Self {
        Self::Failed {
            reply: Err(Failure::Failed(cause.clone()).into()),
            fault: Fault {
                cause,
                was_sent,
                retry_after: None,
            },
        }
    }

    /// Sorts an HTTP answer. A 500 is the answer of a server that is up: if it counted, one
    /// caller's odd arguments could open the breaker for all.
    pub fn of_status(status: StatusCode, headers: &HeaderMap, reply: Reply<T>) -> Self {
        let retry_after = retry_after(headers, Timestamp::now());
        match status.as_u16() {
            429 => Self::Busy { reply, retry_after },
            502..=504 => Self::Failed {
                reply,
                fault: Fault {
                    cause: format!("it answered {status}"),
                    was_sent: true,
                    retry_after,
                },
            },
            _ => Self::Answered(reply),
        }
    }
}

/// `Retry-After` holds seconds or a date.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

pub struct Breaker {
    home: Home,
    plugin: String,
    timeout: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: u32,
    open: Option<Open>,
    /// The home holds no outage of this plugin, whichever process wrote it.
    is_record_clear: bool,
}

struct Open {
    outage: Outage,
    pause: Duration,
    until: Instant,
    /// One request is finding out whether the other side is back.
    is_probing: bool,
}

impl Breaker {
    /// A closed breaker. This does no I/O.
    pub fn new(home: &Home, settings: &Settings) -> Self {
        metrics::breaker_changed(&settings.name, false);
        Self {
            home: home.clone(),
            plugin: settings.name.clone(),
            timeout: settings.limits.timeout,
            state: Mutex::default(),
        }
    }

    /// Runs one request, unless the breaker is open. `is_repeatable` says that running it twice
    /// does no harm. To be dropped at the plugin's timeout counts as a failure.
    pub async fn run<T, F: Future<Output = Try<T>>>(
        &self,
        is_repeatable: bool,
        mut attempt: impl FnMut() -> F,
    ) -> Reply<T> {
        let mut request = self.admit()?;
        let mut retries = 0;
        loop {
            let (reply, fault, retry_after) = match attempt().await {
                Try::Answered(reply) => {
                    request.end(None);
                    return reply;
                }
                Try::Stopped(stop) => return Err(stop),
                Try::Busy { reply, retry_after } => (reply, None, retry_after),
                Try::Failed { reply, fault } => {
                    let retry_after = fault.retry_after;
                    (reply, Some(fault), retry_after)
                }
            };
            let is_safe = is_repeatable || fault.as_ref().is_some_and(|fault| !fault.was_sent);
            let wait = backoff(retries).max(retry_after.unwrap_or_default());
            // The retry needs time too, and this reply says more than a timeout would.
            let fits = request.started.elapsed().saturating_add(wait) < self.timeout / 2;
            if !is_safe || !fits || retries == RETRIES || request.is_probe {
                request.end(fault);
                return reply;
            }
            drop(reply);
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    /// Whether a request would be refused just now.
    pub fn is_open(&self) -> bool {
        let state = self.state.lock();
        (state.open.as_ref()).is_some_and(|open| open.is_probing || Instant::now() < open.until)
    }

    fn admit(&self) -> Reply<Request<'_>> {
        let mut state = self.state.lock();
        if let Some(open) = &mut state.open {
            if open.is_probing || Instant::now() < open.until {
                let refusal = format!("{} {}.", self.plugin, open.outage);
                return Err(Failure::Failed(refusal).into());
            }
            open.is_probing = true;
        }
        Ok(Request {
            breaker: self,
            started: Instant::now(),
            is_probe: state.open.is_some(),
            has_ended: false,
        })
    }

    fn succeeded(&self) {
        let mut state = self.state.lock();
        state.failures = 0;
        if state.open.take().is_some() {
            tracing::info!(plugin = %self.plugin, "answers again");
            metrics::breaker_changed(&self.plugin, false);
        }
        if !std::mem::replace(&mut state.is_record_clear, true) {
            self.home.forget_outage(&self.plugin).ok();
        }
    }

    fn failed(&self, fault: Fault, is_probe: bool) {
        let mut state = self.state.lock();
        state.failures = state.failures.saturating_add(1);
        let pause = match &state.open {
            None if state.failures >= MOST_FAILURES => FIRST_PAUSE,
            Some(open) if is_probe => open.pause * 2,
            // Requests that began before the breaker opened do not lengthen the pause.
            _ => return,
        };
        let pause = (pause.max(fault.retry_after.unwrap_or_default())).min(LONGEST_PAUSE);
        let outage = Outage {
            cause: one_line(clipped(&fault.cause, LONGEST_CAUSE)).into_owned(),
            failures: state.failures,
            next_try: Timestamp::now() + pause,
        };
        tracing::warn!(plugin = %self.plugin, "{outage}");
        metrics::breaker_changed(&self.plugin, true);
        // The breaker works without the record, as in a home that is read-only.
        self.home.record_outage(&self.plugin, &outage).ok();
        state.is_record_clear = false;
        state.open = Some(Open {
            outage,
            pause,
            until: Instant::now() + pause,
            is_probing: false,
        });
    }
}

/// Doubles with each retry. Up to as much again is random, so that callers do not retry together.
fn backoff(retries: u32) -> Duration {
    let random = RandomState::new().hash_one(retries) as u8;
    (FIRST_BACKOFF * (1 << retries)).mul_f32(1.0 + f32::from(random) / 256.0)
}

struct Request<'a> {
    breaker: &'a Breaker,
    started: Instant,
    is_probe: bool,
    has_ended: bool,
}

impl Request<'_> {
    fn end(&mut self, fault: Option<Fault>) {
        self.has_ended = true;
        match fault {
            None => self.breaker.succeeded(),
            Some(fault) => self.breaker.failed(fault, self.is_probe),
        }
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        let timeout = self.breaker.timeout;
        // A timeout and a cancellation both drop the request. The timeout's clock starts earlier.
        if self.started.elapsed() >= timeout.mul_f32(0.75) {
            self.end(Some(Fault {
                cause: format!("it did not answer within {}", Time(timeout)),
                was_sent: true,
                retry_after: None,
            }));
        } else if self.is_probe
            && let Some(open) = &mut self.breaker.state.lock().open
        {
            open.is_probing = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-10-21T07:28:00Z".parse().unwrap();
        for (text, seconds) in [
            ("7", Some(7)),
            ("Wed, 21 Oct 2026 07:28:30 GMT", Some(30)),
            ("Wed, 21 Oct 2026 07:00:00 GMT", Some(0)),
            ("-1", None),
            ("soon", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(http::header::RETRY_AFTER, text.parse().unwrap());
            let wait = retry_after(&headers, now);
            assert_eq!(wait, seconds.map(Duration::from_secs), "{text}");
        }
    }
}
