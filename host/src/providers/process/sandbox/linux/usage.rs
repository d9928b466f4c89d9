//! Counts a sandbox's memory and threads from outside, where it cannot interfere.
//!
//! A cgroup would be exact, but few users may make one. A limit on address space breaks Node and
//! Java, and holds for one process only.

use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;

use cap_std::fs::Dir;
use rustix::process::Signal;

use super::super::{Ending, MOST_THREADS};

/// About what the kernel needs for an empty file.
const BYTES_PER_FILE: u64 = 1024;

/// Fields of `status`, in KiB. They count a page once for each process that shares it.
const RESIDENT: [&str; 3] = ["RssAnon", "RssShmem", "VmSwap"];

/// Fields of `smaps_rollup`, which share such a page out but are slow to read.
const PROPORTIONAL: [&str; 3] = ["Pss_Anon", "Pss_Shmem", "SwapPss"];

/// A sum over processes can count a page twice, if one of them starts or ends meanwhile.
const COUNTS_TO_CONFIRM: u8 = 3;

pub struct Usage {
    /// The sandbox's own `/proc`, which lists only its processes.
    processes: Dir,
    /// Its first process.
    helper: Dir,
    /// Its folders that are kept in memory.
    scratch: [OwnedFd; 2],
    memory: u64,
    /// How many counts in a row have found it over that.
    counts_over: Cell<u8>,
}

impl Usage {
    pub fn new(processes: OwnedFd, scratch: [OwnedFd; 2], memory: u64) -> io::Result<Self> {
        let processes = Dir::from_std_file(processes.into());
        // A signal cannot be sent through the `O_PATH` descriptor that `open_dir` gives.
        let helper = Dir::from_std_file(processes.open("1")?.into_std());
        Ok(Self {
            processes,
            helper,
            scratch,
            memory,
            counts_over: Cell::new(0),
        })
    }

    pub fn kill(&self) -> bool {
        let sent = rustix::process::pidfd_send_signal(&self.helper, Signal::KILL);
        matches!(sent, Ok(()) | Err(rustix::io::Errno::SRCH))
    }

    pub fn passed_limit(&self) -> Option<Ending> {
        let scratch = self.scratch.iter().flat_map(rustix::fs::fstatvfs);
        let mut fixed: u64 = scratch
            .map(|it| {
                (it.f_blocks - it.f_bfree) * it.f_frsize
                    + (it.f_files - it.f_ffree) * BYTES_PER_FILE
            })
            .sum();
        let (mut threads, mut resident) = (0, Vec::new());
        for pid in self.numbers_in(".").filter(|pid| pid != "1") {
            let Some(status) = self.read(&format!("{pid}/status")) else {
                continue;
            };
            threads += field(&status, "Threads").unwrap_or(1).max(1);
            if threads > MOST_THREADS {
                return Some(Ending::Processes);
            }
            // Once its first thread has exited, only the others show a process's memory.
            let of_a_thread = || {
                self.numbers_in(&format!("{pid}/task")).find_map(|thread| {
                    let folder = format!("{pid}/task/{thread}");
                    let status = self.read(&format!("{folder}/status"))?;
                    Some((sum(&status, &RESIDENT)?, folder, status))
                })
            };
            let own = sum(&status, &RESIDENT).map(|bytes| (bytes, pid.clone(), status));
            if let Some((bytes, folder, status)) = own.or_else(of_a_thread) {
                fixed += sum(&status, &["VmPTE"]).unwrap_or(0);
                resident.push((bytes, folder));
            }
        }
        let is_over = |bytes: u64| fixed + bytes > self.memory;
        let share = |(bytes, folder): &(u64, String)| {
            let rollup = self.read(&format!("{folder}/smaps_rollup"));
            let share = rollup.and_then(|it| sum(&it, &PROPORTIONAL));
            share.unwrap_or(*bytes)
        };
        let sizes = || resident.iter().map(|(bytes, _)| *bytes);
        let is_one_over = is_over(sizes().max().unwrap_or(0));
        let are_all_over = || is_over(sizes().sum()) && is_over(resident.iter().map(share).sum());
        let counts = match is_one_over || are_all_over() {
            true => self.counts_over.get() + 1,
            false => 0,
        };
        self.counts_over.set(counts);
        (is_one_over || counts >= COUNTS_TO_CONFIRM).then_some(Ending::Memory(self.memory))
    }

    fn numbers_in(&self, folder: &str) -> impl Iterator<Item = String> + use<> {
        let entries = self.processes.read_dir(folder).into_iter().flatten();
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        names.filter(|name| name.parse::<u32>().is_ok())
    }

    /// A process may give itself a name that is not UTF-8.
    fn read(&self, file: &str) -> Option<String> {
        let bytes = self.processes.read(file).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The number in a line such as `Threads: 4`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines();
    let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

/// In bytes.
fn sum(text: &str, names: &[&str]) -> Option<u64> {
    let sizes = names.iter().map(|name| field(text, name));
    sizes.sum::<Option<u64>>().map(|kib| kib << 10)
}
