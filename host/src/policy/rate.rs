//! A token bucket.

use std::time::Instant;

use parking_lot::Mutex;

pub struct RateLimiter {
    per_second: f64,
    burst: f64,
    tokens: Mutex<(f64, Instant)>,
}

impl RateLimiter {
    pub fn new(per_second: u32, burst: u32) -> Self {
        let burst = f64::from(burst);
        Self {
            per_second: per_second.into(),
            burst,
            tokens: Mutex::new((burst, Instant::now())),
        }
    }

    pub fn allows(&self) -> bool {
        let (tokens, counted_at) = &mut *self.tokens.lock();
        let now = Instant::now();
        *tokens = (*tokens + (now - *counted_at).as_secs_f64() * self.per_second).min(self.burst);
        *counted_at = now;
        let allowed = *tokens >= 1.0;
        if allowed {
            *tokens -= 1.0;
        }
        allowed
    }
}
