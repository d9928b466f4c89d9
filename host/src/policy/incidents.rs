//! What a guest ran into during a call. The caller hears of it even if the guest hides it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Denial, Limit};

/// More would only bury the result under hints.
const MOST_DENIALS: usize = 5;

#[derive(Debug, Default)]
pub struct Noted {
    pub denials: Vec<Denial>,
    pub limit: Option<Limit>,
}

/// A handle that an instance's capabilities and their streams share.
#[derive(Debug, Clone, Default)]
pub struct Incidents(Arc<Mutex<Noted>>);

impl Incidents {
    /// The denial and its hint are added to the call's result.
    pub fn deny(&self, denial: Denial) {
        let denials = &mut self.0.lock().denials;
        if denials.len() < MOST_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    /// The call ends as an error that names the first limit, whatever the guest returns.
    pub fn exceed(&self, limit: Limit) {
        self.0.lock().limit.get_or_insert(limit);
    }

    pub fn take(&self) -> Noted {
        std::mem::take(&mut self.0.lock())
    }
}
