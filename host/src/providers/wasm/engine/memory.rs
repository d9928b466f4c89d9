//! Memory limits: of one instance, of one plugin and of the server.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use wasmtime::ResourceLimiter;

use super::config::CORE_INSTANCES_PER_COMPONENT;
use crate::home::system;
use crate::policy::Limit;
use crate::providers::wasm::Incidents;

/// Assumed where the machine does not say.
const USUAL_MACHINE: u64 = 8 << 30;

/// What all guests together may hold.
pub struct Budget {
    total: AtomicU64,
    held: AtomicU64,
    accounts: Mutex<HashMap<String, Weak<Account>>>,
}

/// What all versions of one plugin hold: at most half of the budget.
pub struct Account {
    budget: Arc<Budget>,
    held: AtomicU64,
}

impl Budget {
    pub fn new(configured: Option<u64>) -> Self {
        let budget = Self {
            total: AtomicU64::new(0),
            held: AtomicU64::new(0),
            accounts: Mutex::default(),
        };
        budget.resize(configured);
        budget
    }

    pub fn resize(&self, configured: Option<u64>) {
        self.total
            .store(configured.unwrap_or_else(|| available() / 2), Relaxed);
    }

    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    pub fn account(self: &Arc<Self>, plugin: &str) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        if let Some(account) = accounts.get(plugin).and_then(Weak::upgrade) {
            return account;
        }
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, account| account.strong_count() > 0);
        }
        let account = Arc::new(Account {
            budget: self.clone(),
            held: AtomicU64::new(0),
        });
        accounts.insert(plugin.to_owned(), Arc::downgrade(&account));
        account
    }
}

/// Memory that the host holds for a plugin, counted until this is dropped.
pub struct Reservation {
    account: Arc<Account>,
    bytes: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.account.give_back(self.bytes);
    }
}

impl Account {
    pub fn reserve(self: &Arc<Self>, bytes: u64) -> Option<Reservation> {
        self.take(bytes).then(|| Reservation {
            account: self.clone(),
            bytes,
        })
    }

    /// How much more the plugin could hold now.
    pub fn room(&self) -> u64 {
        let total = self.budget.total();
        let own = (total / 2).saturating_sub(self.held.load(Relaxed));
        own.min(total.saturating_sub(self.budget.held.load(Relaxed)))
    }

    fn take(&self, bytes: u64) -> bool {
        let total = self.budget.total();
        let by_plugin = self.held.fetch_add(bytes, Relaxed) + bytes;
        let by_all = self.budget.held.fetch_add(bytes, Relaxed) + bytes;
        let fits = by_plugin <= total / 2 && by_all <= total;
        if !fits {
            self.give_back(bytes);
        }
        fits
    }

    fn give_back(&self, bytes: u64) {
        self.held.fetch_sub(bytes, Relaxed);
        self.budget.held.fetch_sub(bytes, Relaxed);
    }
}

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

/// The machine's memory, or less if a cgroup says so.
fn available() -> u64 {
    #[cfg(target_os = "linux")]
    if let Some(machine) = reported_bytes("/proc/meminfo", "MemTotal:") {
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        return cgroup_limit_files(&groups)
            .filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok())
            .fold(machine, u64::min);
    }
    USUAL_MACHINE
}

/// A figure from one of Linux's status files. None on other systems.
pub fn reported_bytes(file: &str, label: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(kibibytes.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

/// The files that limit this process's memory: its own group's and each ancestor's.
#[cfg(target_os = "linux")]
fn cgroup_limit_files(groups: &str) -> impl Iterator<Item = String> {
    let hierarchies = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        match controllers {
            "" => Some(("/sys/fs/cgroup", group, "memory.max")),
            "memory" => Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
            _ => None,
        }
    });
    hierarchies.flat_map(|(mount, group, file)| {
        let ancestors = std::path::Path::new(group).ancestors();
        ancestors.map(move |group| format!("{mount}{}/{file}", group.display()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_plugin_gets_half_and_all_get_the_whole() {
        let budget = Arc::new(Budget::new(Some(100)));
        let [a, b, c] = ["a", "b", "c"].map(|name| budget.account(name));
        assert!(a.take(50));
        assert!(!budget.account("a").take(1));
        assert!(b.take(40));
        assert!(!c.take(11));
        a.give_back(50);
        assert!(c.take(50));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn limits_are_read_from_the_group_and_its_ancestors() {
        let files: Vec<_> = cgroup_limit_files("3:cpu:/x\n0::/pods/one\n").collect();
        let expected = ["/pods/one", "/pods", "/"].map(|g| format!("/sys/fs/cgroup{g}/memory.max"));
        assert_eq!(files, expected);
    }
}
