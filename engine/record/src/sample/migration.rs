//! Follows threads that are bound to other CPUs than those on which their program started.
//!
//! perf tells nothing of a CPU that has no rings, but a thread that moves there leaves one that has.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::perf::{Body, Record, Rings};
use super::thread_event::{ThreadEvent, ThreadEventKind};
use crate::affinity::allowed_cpus;
use crate::procfs;
use crate::procfs::online_cpus;

/// Another process may bind a thread while that sleeps, so all are looked at this often.
const FULL_CHECK_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Migration {
    /// The process of each.
    threads: FxHashMap<u32, u32>,
    suspects: FxHashSet<u32>,
    /// Those that were gone at the last check, with no record of their end yet.
    vanished: Vec<u32>,
    checked_ns: u64,
}

impl Migration {
    /// `None` if there is nowhere to go.
    pub fn new(rings: &Rings) -> Option<Self> {
        online_cpus().into_iter().any(|cpu| !rings.covers(cpu)).then(Self::default)
    }

    pub fn observe(&mut self, &Record { pid, tid, ref body, .. }: &Record) {
        match body {
            Body::Left { .. } | Body::Born { .. } if pid as i32 > 0 && tid as i32 > 0 => {
                self.threads.insert(tid, pid);
                self.suspects.insert(tid);
            }
            Body::Arrived => _ = self.suspects.remove(&tid),
            Body::Ended => _ = self.threads.remove(&tid),
            _ => {}
        }
    }

    /// With those that were started unseen.
    fn find_all_threads(&mut self) {
        let mut unvisited = Vec::from_iter(self.threads.values().copied());
        let mut visited = FxHashSet::default();
        while let Some(pid) = unvisited.pop() {
            for tid in visited.insert(pid).then(|| procfs::threads(pid)).into_iter().flatten() {
                self.threads.insert(tid, pid);
                unvisited.extend(procfs::children(pid, tid));
            }
        }
    }

    pub fn check(&mut self, rings: &mut Rings, time_ns: u64, thread_events: &mut Vec<ThreadEvent>) {
        let mut tell = |pid, tid, what| thread_events.push(ThreadEvent { time_ns, pid, tid, what });
        for tid in self.vanished.drain(..) {
            self.threads
                .remove(&tid)
                .inspect(|&pid| tell(pid, tid, ThreadEventKind::Seen(Body::Ended)));
        }
        if time_ns > self.checked_ns + FULL_CHECK_NS {
            self.suspects.extend(self.threads.keys());
            self.checked_ns = time_ns;
        }
        let mut new = BTreeSet::new();
        for tid in self.suspects.drain().filter(|tid| self.threads.contains_key(tid)) {
            match allowed_cpus(tid) {
                Some(cpus) => new.extend(cpus.filter(|&cpu| !rings.covers(cpu))),
                None => self.vanished.push(tid),
            }
        }
        if new.is_empty() {
            return;
        }
        self.find_all_threads();
        let tids = Vec::from_iter(self.threads.keys().copied());
        if !rings.extend(&tids, &Vec::from_iter(new)) {
            tell(0, 0, ThreadEventKind::Lost("processors-not-sampled", 1));
        }
        for pid in FxHashSet::from_iter(self.threads.values().copied()) {
            tell(pid, pid, ThreadEventKind::Rejoined);
        }
    }
}
