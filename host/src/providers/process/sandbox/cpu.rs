//! How much processor time a tree of processes has used. Only Linux has the files that say.

use std::fs;
use std::time::Duration;

use super::MOST_THREADS;

/// The unit of the times in `/proc`, on every architecture that toolcrib runs on.
const TICK: Duration = Duration::from_millis(10);

pub fn time_of_tree(root: u32) -> Option<Duration> {
    let (mut ticks, mut pending) = (ticks_of(root)?, children_of(root));
    for _ in 0..MOST_THREADS {
        let Some(pid) = pending.pop() else { break };
        ticks = ticks.saturating_add(ticks_of(pid).unwrap_or(0));
        pending.append(&mut children_of(pid));
    }
    Some(TICK.saturating_mul(ticks))
}

/// Its own, and those of the children that it has waited for.
fn ticks_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name in parentheses may hold anything.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    Some(times.flat_map(str::parse).fold(0, u32::saturating_add))
}

fn children_of(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    let lists = Vec::from_iter(lists).join(" ");
    lists.split_whitespace().flat_map(str::parse).collect()
}
