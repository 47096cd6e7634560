//! Polls how long each traced thread has run, so that reports can tell workers from idle threads.

use std::collections::BTreeMap;

use rocsys_format::recording::ThreadUsage;

use super::lanes::Lanes;
use crate::{affinity, procfs, sys};

/// The time between two polls grows with the age of the run, within these bounds.
const MIN_PERIOD_NS: u64 = 5_000_000;
const MAX_PERIOD_NS: u64 = 50_000_000;
/// The period is also at least so many times what the last poll took.
const PERIOD_PER_COST: u64 = 200;
/// The most that reading one thread is taken to cost.
const MAX_READ_NS: u64 = 20_000;
/// Later threads are not polled, and so count as workers.
const MAX_THREADS: usize = 8192;

pub struct Usages {
    /// By program and thread id, each with the times that it had before the recording.
    threads: BTreeMap<(u32, u32), (ThreadUsage, [u64; 2])>,
    is_attached: bool,
    start_ns: u64,
    due_ns: u64,
    /// Whether even a single thread leaves the collector no CPU.
    has_one_cpu: bool,
    has_had_several: bool,
    active_ns: u64,
}

impl Usages {
    pub fn new(is_attached: bool, has_one_cpu: bool, start_ns: u64) -> Self {
        let (threads, has_had_several, active_ns) = Default::default();
        let due_ns = start_ns + MIN_PERIOD_NS;
        Self { threads, is_attached, start_ns, due_ns, has_one_cpu, has_had_several, active_ns }
    }

    /// How long all polled threads have run or waited for a CPU.
    pub fn active_ns(&self) -> u64 {
        self.active_ns
    }

    fn read(&mut self, program: u32, pid: u32, tid: u32) -> Option<()> {
        if self.threads.len() >= MAX_THREADS {
            self.threads.get(&(program, tid))?;
        }
        let (times_ns, read_ns) = (times_ns(pid, tid)?, sys::monotonic_ns());
        let first = ThreadUsage { program, tid, read_ns, ..ThreadUsage::default() };
        let before_ns = if self.is_attached { times_ns } else { [0; 2] };
        let (usage, before_ns) = self.threads.entry((program, tid)).or_insert((first, before_ns));
        let [running_ns, runnable_ns] = [0, 1].map(|it| times_ns[it].saturating_sub(before_ns[it]));
        let active_ns = running_ns + runnable_ns;
        let has_slept = active_ns == usage.active_ns;
        let place = || procfs::thread_file(pid, tid, "wchan");
        if has_slept && tid == pid && place().is_some_and(|it| it == "do_wait") {
            usage.child_wait_ns += read_ns - usage.read_ns;
        }
        // A thread is mostly bound as it starts, so ever fewer polls ask.
        if active_ns.checked_ilog2() != usage.active_ns.checked_ilog2() {
            affinity::listed_cpus(tid).inspect(|cpus| usage.cpus.clone_from(cpus));
        }
        self.active_ns += active_ns.saturating_sub(usage.active_ns);
        (usage.active_ns, usage.runnable_ns, usage.read_ns) = (active_ns, runnable_ns, read_ns);
        Some(())
    }

    /// Returns whether [`Usages::active_ns`] is up to date, as far as it can matter.
    pub fn poll_if_due(&mut self, lanes: &mut Lanes) -> bool {
        let begin_ns = sys::monotonic_ns();
        let has_several = lanes.threads().nth(1).is_some();
        let is_first_comparison =
            has_several && !self.has_had_several && begin_ns >= self.start_ns + MIN_PERIOD_NS;
        if begin_ns < self.due_ns && !is_first_comparison {
            return false;
        }
        self.has_had_several |= has_several;
        let is_needed = has_several || self.has_one_cpu;
        for (thread, _) in lanes.threads().filter(|_| is_needed) {
            self.read(
                thread.pending.thread_slot.program,
                thread.owner.process.pid,
                thread.owner.tid,
            );
        }
        let end_ns = sys::monotonic_ns();
        let period_ns = ((end_ns - self.start_ns) / 16).clamp(MIN_PERIOD_NS, MAX_PERIOD_NS);
        // On a busy machine a poll may seem dear only because it was preempted.
        let cost_ns = (end_ns - begin_ns).min(lanes.threads().count() as u64 * MAX_READ_NS);
        self.due_ns = end_ns + period_ns.max(PERIOD_PER_COST * cost_ns);
        true
    }

    /// A single thread is left out, unless it has one CPU, which another rank may have too.
    pub fn all(&self) -> Vec<ThreadUsage> {
        self.threads
            .values()
            .filter(|_| self.has_had_several || self.has_one_cpu)
            .map(|it| it.0.clone())
            .collect()
    }
}

/// How long a thread has run, and how long it has waited for a CPU. Without the scheduler's
/// statistics, the latter is 0.
fn times_ns(pid: u32, tid: u32) -> Option<[u64; 2]> {
    let scheduled = procfs::thread_file(pid, tid, "schedstat").and_then(|text| {
        let mut fields = text.split(' ').map(|field| field.parse().ok());
        Some([fields.next()??, fields.next()??])
    });
    scheduled.filter(|&times_ns| times_ns != [0; 2]).or_else(|| {
        procfs::Stat::read(format!("/proc/{pid}/task/{tid}/stat"))
            .map(|stat| [stat.user_ns + stat.kernel_ns, 0])
    })
}
