//! Measures how long the program's threads wait for a processor, which no experiment can shorten.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::procfs;

const INTERVAL_NS: u64 = 100_000_000;
/// Reading takes a processor too, and this many threads show how the others fare.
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
        let line = procfs::text(format!("/proc/{pid}/task/{tid}/schedstat"))?;
        let mut numbers = line.split(' ').map(|it| it.parse().ok());
        Some(Self { running_ns: numbers.next()??, queued_ns: numbers.next()?? })
    }
}

#[derive(Default)]
pub struct Crowding {
    pub processes: FxHashSet<u32>,
    latest: FxHashMap<u32, Times>,
    total: Times,
    due_ns: u64,
}

impl Crowding {
    pub fn watch(&mut self, now_ns: u64) {
        if now_ns < self.due_ns {
            return;
        }
        self.due_ns = now_ns + INTERVAL_NS;
        let earlier = std::mem::take(&mut self.latest);
        self.processes.retain(|&pid| {
            let room = MAX_THREADS - self.latest.len();
            if room == 0 {
                return true;
            }
            let tids = procfs::threads(pid);
            let times = tids.iter().take(room).filter_map(|&tid| Some((tid, Times::of(pid, tid)?)));
            self.latest.extend(times);
            !tids.is_empty()
        });
        for (tid, now) in &self.latest {
            let Some(then) = earlier.get(tid) else { continue };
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
