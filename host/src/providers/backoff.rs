//! When to try again after a failure that is not the file's fault.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(60);

/// Tries that are slow to fail may take this small a share of the time.
const ONE_PART_IN: u32 = 10;

#[derive(Clone, Copy)]
pub struct Backoff {
    wait: Duration,
    since: Instant,
}

impl Backoff {
    /// Each wait is twice the `earlier` one. `took` is how long the try that failed did.
    pub fn after(earlier: Option<Self>, took: Duration) -> Self {
        let longest = LONGEST.max(took * ONE_PART_IN);
        Self {
            wait: earlier.map_or(FIRST, |earlier| longest.min(earlier.wait * 2)),
            since: Instant::now(),
        }
    }

    pub fn is_over(&self) -> bool {
        self.since.elapsed() >= self.wait
    }
}
