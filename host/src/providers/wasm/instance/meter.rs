//! The memory limit of one instance.

use std::sync::Arc;

use wasmtime::ResourceLimiter;

use crate::home::system;
use crate::policy::{Incidents, Limit};
use crate::providers::memory::Account;
use crate::providers::wasm::engine::config::CORE_INSTANCES_PER_COMPONENT;

/// Sums one instance's memories and tables, which wasmtime's own limiter counts one by one.
pub struct Meter {
    account: Arc<Account>,
    incidents: Incidents,
    limit: u64,
    held: u64,
}

impl Meter {
    pub fn new(account: &Arc<Account>, limit: u64, incidents: &Incidents) -> Self {
        Self {
            account: account.clone(),
            incidents: incidents.clone(),
            limit,
            held: 0,
        }
    }

    /// Memories never shrink, so this is also the peak.
    pub fn held(&self) -> u64 {
        self.held
    }

    /// Going over traps: a guest that is merely refused fails later and less clearly.
    fn grow(&mut self, bytes: usize, possible: bool) -> wasmtime::Result<bool> {
        let bytes = bytes as u64;
        let limit = if self.held.saturating_add(bytes) > self.limit {
            Limit::Memory
        } else if !possible {
            return Ok(false);
        } else if self.account.take(bytes) {
            self.held += bytes;
            return Ok(true);
        } else {
            Limit::ServerMemory
        };
        self.incidents.exceed(limit);
        wasmtime::bail!("out of memory")
    }
}

impl ResourceLimiter for Meter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(
            desired - current,
            maximum.is_none_or(|most| desired <= most),
        )
    }

    /// A guest that the system refuses would crash, and seem to be at fault.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        match system::shortage_hint(&error.root_cause().to_string()) {
            Some(_) => Err(error),
            None => Ok(()),
        }
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let bytes = (desired - current).saturating_mul(size_of::<usize>());
        self.grow(bytes, maximum.is_none_or(|most| desired <= most))
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES_PER_COMPONENT as usize
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.account.give_back(self.held);
    }
}
