//! Memory limits: of one plugin and of the server.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Assumed where the machine does not say.
const USUAL_MACHINE: u64 = 8 << 30;

/// What all plugins together may hold.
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

    pub fn take(&self, bytes: u64) -> bool {
        let total = self.budget.total();
        let by_plugin = self.held.fetch_add(bytes, Relaxed) + bytes;
        let by_all = self.budget.held.fetch_add(bytes, Relaxed) + bytes;
        let fits = by_plugin <= total / 2 && by_all <= total;
        if !fits {
            self.give_back(bytes);
        }
        fits
    }

    pub fn give_back(&self, bytes: u64) {
        self.held.fetch_sub(bytes, Relaxed);
        self.budget.held.fetch_sub(bytes, Relaxed);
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
