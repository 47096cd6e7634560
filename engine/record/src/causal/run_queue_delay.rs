//! Measures how long the program's threads wait for a CPU, which no experiment can shorten.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::procfs;

const INTERVAL_NS: u64 = 100_000_000;
/// Reading takes a CPU too, so more threads than this take turns.
const MAX_THREADS: usize = 64;
/// A shorter run is mostly its start.
const MIN_READY_NS: u64 = 100_000_000;

#[derive(Clone, Copy, Default)]
struct Times {
    running_ns: u64,
    queued_ns: u64,
}

impl Times {
    fn of(pid: u32, tid: u32) -> Option<Self> {
        let line = procfs::thread_file(pid, tid, "schedstat")?;
        let mut numbers = line.split(' ').map(|it| it.parse().ok());
        Some(Self { running_ns: numbers.next()??, queued_ns: numbers.next()?? })
    }
}

#[derive(Default)]
pub struct RunQueueDelay {
    pub processes: FxHashSet<u32>,
    /// The threads that this round has yet to read, with their processes.
    round: Vec<(u32, u32)>,
    earlier: FxHashMap<u32, Times>,
    latest: FxHashMap<u32, Times>,
    total: Times,
    due_ns: u64,
}

impl RunQueueDelay {
    pub fn watch(&mut self, now_ns: u64) {
        if now_ns < self.due_ns {
            return;
        }
        self.due_ns = now_ns + INTERVAL_NS;
        if self.round.is_empty() {
            self.processes.retain(|&pid| {
                let tids = procfs::threads(pid);
                self.round.extend(tids.iter().map(|&tid| (pid, tid)));
                !tids.is_empty()
            });
            self.earlier = std::mem::take(&mut self.latest);
        }
        for (pid, tid) in self.round.drain(self.round.len().saturating_sub(MAX_THREADS)..) {
            let Some(now) = Times::of(pid, tid) else { continue };
            self.latest.insert(tid, now);
            let Some(then) = self.earlier.get(&tid) else { continue };
            self.total.running_ns += now.running_ns.saturating_sub(then.running_ns);
            self.total.queued_ns += now.queued_ns.saturating_sub(then.queued_ns);
        }
    }

    /// The part of the time in which threads were ready to run that they spent waiting.
    pub fn percent(&self) -> Option<u64> {
        let ready_ns = self.total.running_ns + self.total.queued_ns;
        (ready_ns >= MIN_READY_NS).then(|| self.total.queued_ns / (ready_ns / 100))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn threads_take_turns_until_all_are_read() {
        let count = 2 * MAX_THREADS;
        let (barrier, mut run_queue_delay) = (Barrier::new(count + 1), RunQueueDelay::default());
        run_queue_delay.processes.insert(std::process::id());
        thread::scope(|scope| {
            (0..count).for_each(|_| _ = scope.spawn(|| barrier.wait()));
            run_queue_delay.watch(0);
            while !run_queue_delay.round.is_empty() {
                run_queue_delay.watch(run_queue_delay.due_ns);
            }
            barrier.wait();
        });
        assert!(run_queue_delay.latest.len() > count);
    }
}
