//! Tells the threads that a run depends on from those that idle beside them.
//!
//! A thread that is blocked for most of its life is idle if other threads work meanwhile. If none
//! does, waiting is what the program does, and the wait counts for the thread that is nearest to its
//! cause: a joined thread before the one that joins it, and a child before the shell that started it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

/// Others must work for this part of the time for which a thread is blocked.
const MIN_COVER: f64 = 0.8;
/// The work of idle threads is left out too while it is within this part of all the work: for helper
/// processes, and for the threads of other processes.
const MAX_OF_HELPERS: f64 = 0.2;
const MAX_OF_THREADS: f64 = 0.05;
/// A helper process runs for at most this part of its life.
const MAX_LOAD_OF_HELPERS: f64 = 0.12;

/// What a thread is blocked on for most of its life.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Awaits {
    #[default]
    Other,
    Threads,
    Children,
}

#[derive(Clone, Default)]
pub struct Thread {
    pub pid: u32,
    pub is_first: bool,
    pub life: Range<u64>,
    /// The time for which it was not blocked. If that is not known, its whole life.
    pub active_ns: u64,
    /// The part of that in which it only waited for a CPU, as far as that is known.
    pub runnable_ns: u64,
    /// Whether its waits matter in any case, as those in MPI or in the program's own regions do.
    pub is_essential: bool,
    pub awaits: Awaits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// All its time is in the shares.
    Works,
    /// Its work is, and its waits are not.
    Waits,
    /// None of its time is.
    Idles,
}

impl Thread {
    pub fn span_ns(&self) -> u64 {
        self.life.end.saturating_sub(self.life.start)
    }

    pub fn blocked_ns(&self) -> u64 {
        self.span_ns().saturating_sub(self.active_ns)
    }

    fn work_ns(&self) -> f64 {
        self.active_ns.saturating_sub(self.runnable_ns) as f64
    }

    fn load(&self) -> f64 {
        self.active_ns as f64 / self.span_ns().max(1) as f64
    }
}

/// For how long some thread has worked, up to each of some times.
struct Cover(Vec<(u64, f64, f64)>);

impl Cover {
    /// Each thread comes with the part of its life in which it works.
    fn of<'a>(threads: impl Iterator<Item = (&'a Thread, f64)>) -> Self {
        let mut changes = Vec::from_iter(
            threads.flat_map(|(it, load)| [(it.life.start, load), (it.life.end, -load)]),
        );
        changes.sort_by_key(|&(time_ns, _)| time_ns);
        let (mut cover, mut load) = (Self(Vec::new()), 0.0);
        for (time_ns, change) in changes {
            load += change;
            cover.0.push((time_ns, cover.until(time_ns), f64::clamp(load, 0.0, 1.0)));
        }
        cover
    }

    fn until(&self, time_ns: u64) -> f64 {
        let earlier = &self.0[..self.0.partition_point(|it| it.0 <= time_ns)];
        earlier.last().map_or(0.0, |(from_ns, sum, load)| sum + load * (time_ns - from_ns) as f64)
    }

    fn within(&self, life: &Range<u64>) -> f64 {
        self.until(life.end) - self.until(life.start)
    }
}

/// The order in which blocked threads get to stand for the time in which nobody works.
fn turns(threads: &[Thread], main_pid: u32) -> Vec<usize> {
    let joiners = threads.iter().filter(|it| it.awaits == Awaits::Threads);
    let joins = FxHashMap::from_iter(joiners.map(|it| (it.pid, it.life.end)));
    let turn = |it: &Thread| match (it.awaits, it.is_first) {
        (Awaits::Children, _) => 5,
        (Awaits::Threads, _) => 4,
        (_, false) if joins.get(&it.pid).is_some_and(|&end_ns| it.life.end < end_ns) => 0,
        (_, true) if it.pid == main_pid => 1,
        (_, true) => 2,
        (_, false) => 3,
    };
    threads.iter().map(turn).collect()
}

/// Leaves out whole those of the waiting threads whose work makes no difference, the least busy first.
fn drop_negligible(threads: &[Thread], verdicts: &mut [Verdict], cover: &Cover, main_pid: u32) {
    let is_of_helper = |&(it, verdict): &(&Thread, &Verdict)| {
        let is_light = it.work_ns() <= MAX_LOAD_OF_HELPERS * it.span_ns() as f64;
        let is_launched = it.pid == main_pid && it.awaits != Awaits::Children;
        it.is_first && !is_launched && *verdict == Verdict::Waits && is_light
    };
    let helpers = threads.iter().zip(&*verdicts).filter(is_of_helper);
    let helpers = FxHashSet::from_iter(helpers.map(|(it, _)| it.pid));
    let work_ns: f64 = threads.iter().map(Thread::work_ns).sum();
    let mut waiting =
        Vec::from_iter((0..threads.len()).filter(|&it| verdicts[it] == Verdict::Waits));
    waiting.sort_by(|&a, &b| threads[a].load().total_cmp(&threads[b].load()));
    let mut allowances = [MAX_OF_HELPERS, MAX_OF_THREADS].map(|part| part * work_ns);
    for index in waiting {
        let thread = &threads[index];
        let allowance = &mut allowances[usize::from(!helpers.contains(&thread.pid))];
        // Work that it does while no other thread runs is part of the run's elapsed time.
        let is_beside_others = cover.within(&thread.life) >= 0.9 * thread.span_ns() as f64;
        if is_beside_others && thread.work_ns() <= *allowance {
            *allowance -= thread.work_ns();
            verdicts[index] = Verdict::Idles;
        }
    }
}

/// One verdict for each thread. `main_pid` is the launched process.
pub fn judge(threads: &[Thread], main_pid: u32) -> Vec<Verdict> {
    let first = |it: &Thread| match it.is_essential || it.active_ns >= it.blocked_ns() {
        true => Verdict::Works,
        false => Verdict::Waits,
    };
    let mut verdicts = Vec::from_iter(threads.iter().map(first));
    let cover_of = |verdicts: &[Verdict]| {
        let working = threads.iter().zip(verdicts).filter(|it| *it.1 == Verdict::Works);
        Cover::of(working.map(|(thread, _)| (thread, 1.0)))
    };
    // Threads that take turns, as under a lock, may keep a CPU busy although each mostly waits.
    let (turns, by_load) =
        (turns(threads, main_pid), Cover::of(threads.iter().map(|it| (it, it.load()))));
    for turn in 0..=turns.iter().copied().max().unwrap_or(0) {
        let cover = cover_of(&verdicts);
        for (index, thread) in threads.iter().enumerate().filter(|it| turns[it.0] == turn) {
            let in_turns_ns = by_load.within(&thread.life) - thread.active_ns as f64;
            if cover.within(&thread.life).max(in_turns_ns) < MIN_COVER * thread.blocked_ns() as f64
            {
                verdicts[index] = Verdict::Works;
            }
        }
    }
    let cover = cover_of(&verdicts);
    drop_negligible(threads, &mut verdicts, &cover, main_pid);
    verdicts
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Idles, Waits, Works};
    use super::*;

    fn first(pid: u32, life: Range<u64>, active_ns: u64, awaits: Awaits) -> Thread {
        Thread { pid, is_first: true, life, active_ns, awaits, ..Thread::default() }
    }

    fn main(active_ns: u64, awaits: Awaits) -> Thread {
        first(1, 0..10_000, active_ns, awaits)
    }

    fn other(life: Range<u64>, active_ns: u64) -> Thread {
        Thread { pid: 1, life, active_ns, ..Thread::default() }
    }

    fn verdicts<const N: usize>(threads: [Thread; N]) -> Vec<Verdict> {
        judge(&threads, 1)
    }

    #[test]
    fn threads_and_processes_that_wait_beside_a_worker_are_idle() {
        let daemon = first(2, 100..10_000, 700, Awaits::Other);
        assert_eq!(
            verdicts([main(9_000, Awaits::Other), other(10..10_000, 1), daemon]),
            [Works, Idles, Idles]
        );
        assert_eq!(verdicts([main(5, Awaits::Threads), other(5..9_990, 9_900)]), [Idles, Works]);
        // A stage of a pipeline is no helper.
        let stage = first(2, 100..10_000, 1_800, Awaits::Other);
        assert_eq!(verdicts([main(10_000, Awaits::Other), stage]), [Works, Waits]);
    }

    #[test]
    fn the_work_of_a_thread_that_mostly_waits_stays() {
        assert_eq!(
            verdicts([main(10_000, Awaits::Other), other(0..10_000, 2_000)]),
            [Works, Waits]
        );
        assert_eq!(
            verdicts([main(3_000, Awaits::Threads), other(3_000..9_990, 6_990)]),
            [Waits, Works]
        );
    }

    #[test]
    fn where_nobody_works_the_wait_nearest_to_the_cause_counts() {
        assert_eq!(verdicts([main(100, Awaits::Other), other(10..10_000, 1)]), [Works, Idles]);
        assert_eq!(
            verdicts([main(700, Awaits::Threads), other(700..9_990, 1), other(700..9_995, 1)]),
            [Waits, Works, Works]
        );
        let child = first(2, 50..9_990, 500, Awaits::Other);
        assert_eq!(verdicts([main(10, Awaits::Children), child]), [Idles, Works]);
        // The main thread sleeps for half of the run, and only then is there work.
        assert_eq!(verdicts([main(5, Awaits::Other), other(5_000..9_990, 4_990)]), [Works, Works]);
    }

    #[test]
    fn threads_that_take_turns_keep_only_their_work() {
        let turn = || other(10..9_990, 3_300);
        assert_eq!(verdicts([main(10, Awaits::Other), turn(), turn(), turn()]), [Waits; 4]);
    }
}
