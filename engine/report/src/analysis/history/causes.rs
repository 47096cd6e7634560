//! Finds for each wait the thread that ended it, and the moment at which that did.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::reservoir::Sample;
use super::thread::Thread;
use super::waits::{ANY_THREAD, Wait, kind};
use crate::external::Sorter;

/// So many samples before the end of a wait are looked at for its cause.
const MAX_CANDIDATES: usize = 256;
/// A helper is busy for less than this part of the share of its life for which the other is.
const MAX_LOAD_OF_HELPERS: f64 = 0.1;

pub struct Causes<'a> {
    threads: &'a [Thread],
    /// The times and the threads of all that may have woken another thread, in order.
    moments: Vec<(u64, u32)>,
    /// How long before the end of a wait its cause may have been seen last.
    slack_ns: u64,
    /// By thread, the time for which it was seen to work.
    busy_ns: Vec<u64>,
    /// By process.
    launchers: FxHashMap<u32, u32>,
}

impl<'a> Causes<'a> {
    pub fn new(
        threads: &'a [Thread],
        samples: &[Sample],
        resolution_ns: u64,
        launchers: FxHashMap<u32, u32>,
    ) -> Self {
        let is_busy = |it: &&Sample| {
            it.is_blocked == 0 && !Activity::ALL[it.activity as usize].depends_on_others()
        };
        let ends = (0..).zip(threads).map(|(number, it)| (it.life.end, number));
        let mut moments = Vec::from_iter(
            samples.iter().filter(is_busy).map(|it| (it.to_ns, it.thread)).chain(ends),
        );
        moments.retain(|it| threads[it.1 as usize].device.is_none());
        moments.sort_unstable();
        let mut busy_ns = vec![0; threads.len()];
        let works =
            samples.iter().filter(|it| it.is_blocked == 0 || it.activity == Activity::Io as u32);
        works.for_each(|it| busy_ns[it.thread as usize] += it.ns);
        Self { threads, moments, busy_ns, slack_ns: resolution_ns.saturating_mul(4), launchers }
    }

    /// The other thread that was last seen to work, or to end. One of the same process comes first.
    pub fn last_to_work(&self, thread: u32, time_ns: u64) -> Option<u32> {
        let earlier = &self.moments[..self.moments.partition_point(|it| it.0 <= time_ns)];
        let recent = earlier
            .iter()
            .rev()
            .take(MAX_CANDIDATES)
            .take_while(|it| time_ns - it.0 <= self.slack_ns);
        let mut others = recent.map(|it| it.1).filter(|&it| it != thread);
        let pid_of = |it: u32| self.threads[it as usize].pid;
        others.clone().find(|&it| pid_of(it) == pid_of(thread)).or_else(|| others.next())
    }

    /// Whether a thread only idles beside one that works, as a timer or a listener does. The wait for
    /// its end has nothing to do with what it did before.
    fn is_helper_of(&self, helper: u32, thread: u32) -> bool {
        let (life, busy_ns) = (&self.threads[helper as usize].life, self.busy_ns[helper as usize]);
        let load = |ns: u64, life: &Range<u64>| {
            ns as f64 / life.end.saturating_sub(life.start).max(1) as f64
        };
        load(busy_ns, life)
            < MAX_LOAD_OF_HELPERS
                * load(self.busy_ns[thread as usize], &self.threads[thread as usize].life)
            && busy_ns < self.busy_ns[thread as usize] / 10
    }

    /// `unresolved` come by their ends, with the arrivals among them.
    pub fn resolve(
        &self,
        unresolved: Sorter<Wait>,
        least_ns: u64,
        resolved: &mut Sorter<Wait>,
    ) -> io::Result<()> {
        // The time of each thread's last arrival.
        let mut arrivals = vec![0; self.threads.len()];
        // By process: who last opened a region and when, and the last device to stop or to start.
        let (mut openings, mut devices) = (FxHashMap::default(), FxHashMap::default());
        for wait in unresolved.finish()? {
            let mut wait = wait?;
            let thread = &self.threads[wait.thread as usize];
            let within = |time_ns: u64| if time_ns > wait.begin_ns { time_ns } else { wait.end_ns };
            let cause = match (wait.kind, wait.cause[1]) {
                (kind::ARRIVAL, _) => {
                    arrivals[wait.thread as usize] = wait.end_ns;
                    devices.extend(thread.device.map(|_| (thread.pid, (wait.thread, wait.end_ns))));
                    continue;
                }
                (kind::SERIAL, _) => {
                    openings.insert(thread.pid, (wait.thread, wait.end_ns));
                    Some((ANY_THREAD, wait.end_ns))
                }
                (kind::FORK, _) => openings.get(&thread.pid).copied(),
                (kind::LAUNCH, _) => {
                    devices.insert(thread.pid, (wait.thread, u64::MAX));
                    self.launchers.get(&thread.pid).map(|&it| (it, wait.end_ns))
                }
                (kind::DEVICE, _) => {
                    devices.get(&thread.pid).map(|&(it, stop_ns)| (it, stop_ns.min(wait.end_ns)))
                }
                (_, ANY_THREAD) => {
                    self.last_to_work(wait.thread, wait.end_ns).map(|it| (it, wait.end_ns))
                }
                (kind::BARRIER, peer) => Some((peer, within(arrivals[peer as usize]))),
                (_, peer) => Some((peer, wait.end_ns)),
            };
            let is_loose = matches!(wait.kind, kind::JOIN | kind::SAMPLED);
            if let Some(cause) =
                cause.filter(|it| !(is_loose && self.is_helper_of(it.0, wait.thread)))
            {
                (wait.cause[1], wait.end_ns) = cause;
                if wait.ns() >= least_ns || ![kind::BARRIER, kind::FORK].contains(&wait.kind) {
                    wait.file(resolved);
                }
            }
        }
        Ok(())
    }
}
