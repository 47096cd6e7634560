//! How much timing a thread can afford.

use rocsys_format::recording::{OVERHEAD_UNIT_NS, Step};
use rocsys_sort::DynSort;

/// A shorter stretch says little of how often a function is called.
const SLICE_NS: u64 = 2_000_000;
/// What a thread can save up for a burst of calls.
const MAX_CREDIT_NS: f64 = 100e6;
/// What all threads together may spend beyond their share, so that a short run is timed whole.
const ALLOWANCE_NS: f64 = 20e6;
/// Counting, sampling and polling are paid from the same share, but leave at least this part of it for timing.
const LEAST_PART: f64 = 0.2;
/// What a counted call adds in large programs.
pub const COUNTED_CALL_PS: u64 = 1500;
/// With fewer calls than this, a function costs too little to be worth a change of code.
pub const MIN_CALLS: u32 = 200;
/// All of the collector's work on a call over that of draining it, without and with a timeline. The
/// rest is done by the report, which on a full node must wait for the program's end.
const WORK_PER_DRAIN: [f64; 2] = [2.5, 6.0];
/// Draining is taken to cost between these multiples of the probes. A thread's first drains take
/// longer, since they look up names.
const DRAIN_PER_PROBES: [f64; 2] = [0.5, 2.0];

/// The bound on what timing may add.
#[derive(Clone, Copy)]
pub struct Limit {
    share: f64,
    call_ns: f64,
    allowance_ns: f64,
    work_per_drain: f64,
    /// While no CPU is idle, the collector's work counts too. This is then the part of the time that
    /// it takes even without calls.
    pub contention: Option<f64>,
}

impl Limit {
    /// `None` for 0 percent, which is no limit.
    pub fn new(percent: f64, timed_call_ps: u64, has_timeline: bool) -> Option<Self> {
        (percent > 0.0).then_some(Self {
            share: percent / 100.0,
            call_ns: timed_call_ps as f64 / 1e3,
            allowance_ns: ALLOWANCE_NS,
            work_per_drain: WORK_PER_DRAIN[usize::from(has_timeline)],
            contention: None,
        })
    }

    /// Whether enough of the allowance is gone that calls are likely to be counted soon.
    pub fn is_near(&self) -> bool {
        self.allowance_ns < 0.8 * ALLOWANCE_NS
    }
}

/// The timed calls of one thread since it was last within the limit.
#[derive(Default)]
pub struct Budget {
    /// By the number of the function.
    calls: Vec<u32>,
    all_calls: u64,
    /// The stretch in which they were made, and the end of it at the last review.
    from_ns: Option<u64>,
    to_ns: u64,
    reviewed_ns: u64,
    /// The part of the stretch that rocsys took beside the probes, which earns nothing.
    overhead_ns: u64,
    credit_ns: f64,
    /// All calls that the thread had only counted when the stretch began.
    counted_before: u64,
    /// The CPU time of the thread's drains so far, and their slots.
    drained: [u64; 2],
}

impl Budget {
    pub fn add_drain(&mut self, cpu_ns: u64, slots: u64) {
        self.drained = [self.drained[0] + cpu_ns, self.drained[1] + slots];
    }

    /// What a timed call costs the program.
    fn call_ns(&self, limit: &Limit) -> f64 {
        let [least_ns, most_ns] = DRAIN_PER_PROBES.map(|it| it * limit.call_ns);
        let drain_ns = 2.0 * self.drained[0] as f64 / self.drained[1].max(1) as f64;
        let collector_ns = drain_ns.clamp(least_ns, most_ns) * limit.work_per_drain;
        limit.call_ns + limit.contention.map_or(0.0, |_| collector_ns)
    }

    pub fn add(&mut self, steps: &[Step], times_ns: &[u64]) {
        let (Some(&first_ns), Some(&last_ns)) = (times_ns.first(), times_ns.last()) else { return };
        self.to_ns = last_ns.max(*self.from_ns.get_or_insert(first_ns));
        for &step in steps {
            if let Step::Enter(number) = step {
                if self.calls.len() <= number as usize {
                    self.calls.resize(number as usize + 1, 0);
                }
                self.calls[number as usize] = self.calls[number as usize].saturating_add(1);
                self.all_calls += 1;
            } else if let Step::Overhead(time) = step {
                self.overhead_ns += u64::from(time) * OVERHEAD_UNIT_NS;
            }
        }
    }

    /// The numbers of the functions that should no longer be timed, among those that may be counted.
    /// The others are not held against the thread: the user has asked for them. `counted` gives the
    /// calls that it has only counted so far.
    pub fn review(
        &mut self,
        limit: &mut Limit,
        counted: impl FnOnce() -> u64,
        is_countable: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let Some(from_ns) =
            self.from_ns.filter(|&from_ns| self.to_ns >= from_ns.max(self.reviewed_ns) + SLICE_NS)
        else {
            return Vec::new();
        };
        self.reviewed_ns = self.to_ns;
        let elapsed_ns = (self.to_ns - from_ns).saturating_sub(self.overhead_ns) as f64;
        let call_ns = self.call_ns(limit);
        let mut cost_ns = self.all_calls as f64 * call_ns;
        let counted = counted();
        let counting_ns =
            counted.saturating_sub(self.counted_before) as f64 * COUNTED_CALL_PS as f64 / 1e3;
        let worked_ns = (elapsed_ns - self.all_calls as f64 * limit.call_ns).max(0.0);
        let (share_ns, observing_ns) =
            (worked_ns * limit.share, worked_ns * limit.contention.unwrap_or(0.0));
        let earned_ns = (share_ns - counting_ns - observing_ns).max(share_ns * LEAST_PART);
        let (funds_ns, mut hot) = (self.credit_ns + earned_ns, Vec::new());
        if cost_ns > funds_ns {
            hot.extend(
                (0..)
                    .zip(&self.calls)
                    .filter(|&(number, &calls)| calls > 0 && is_countable(number))
                    .map(|(number, &calls)| (calls, number)),
            );
            cost_ns = hot.iter().map(|&(calls, _)| f64::from(calls) * call_ns).sum();
        }
        if cost_ns <= funds_ns + limit.allowance_ns {
            limit.allowance_ns -= (cost_ns - funds_ns).max(0.0);
            self.settle((funds_ns - cost_ns).clamp(0.0, MAX_CREDIT_NS), counted);
            return Vec::new();
        }
        limit.allowance_ns = 0.0;
        hot.dyn_sort_by_key(|&(calls, number)| (std::cmp::Reverse(calls), number));
        // Half leaves room for the functions that the next stretch brings.
        let mut chosen = Vec::new();
        for (calls, number) in hot.into_iter().take_while(|&(calls, _)| calls >= MIN_CALLS) {
            cost_ns -= f64::from(calls) * call_ns;
            chosen.push(number);
            if cost_ns <= earned_ns / 2.0 {
                break;
            }
        }
        // Otherwise the stretch goes on, until more functions have enough calls.
        if cost_ns <= earned_ns {
            self.settle(0.0, counted);
        }
        chosen
    }

    fn settle(&mut self, credit_ns: f64, counted: u64) {
        self.calls.fill(0);
        (self.counted_before, self.overhead_ns) = (counted, 0);
        (self.all_calls, self.from_ns, self.credit_ns) = (0, Some(self.to_ns), credit_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Makes so many calls of functions 0, 1 and so on, in a stretch of time, at 40 ns a call.
    fn call(budget: &mut Budget, counts: &[usize], from_ns: u64, to_ns: u64) {
        let steps = Vec::from_iter(
            (0..).zip(counts).flat_map(|(number, &count)| vec![Step::Enter(number); count]),
        );
        let mut times_ns = vec![to_ns; steps.len()];
        times_ns[0] = from_ns;
        budget.add(&steps, &times_ns);
    }

    fn limit(allowance_ns: f64) -> Limit {
        Limit { allowance_ns, ..Limit::new(5.0, 40_000, true).unwrap() }
    }

    #[test]
    fn the_hottest_functions_go_until_half_the_budget_is_left() {
        let mut budget = Budget::default();
        // 14 ms, of which 4 are for timing: 0.5 ms are allowed, which is 12,500 calls.
        call(&mut budget, &[5_000, 80_000, 10, 14_990], 0, 14 * MS);
        assert_eq!(budget.review(&mut limit(0.0), || 0, |_| true), [1, 3]);
    }

    #[test]
    fn a_short_run_a_burst_after_a_pause_and_named_functions_stay_timed() {
        let (mut budget, mut short) = (Budget::default(), limit(ALLOWANCE_NS));
        call(&mut budget, &[400_000], 0, 17 * MS);
        assert!(budget.review(&mut short, || 0, |_| true).is_empty());
        call(&mut budget, &[400_000], 17 * MS, 34 * MS);
        assert_eq!(budget.review(&mut short, || 0, |_| true), [0]);
        call(&mut budget, &[400_000], 34 * MS, 1000 * MS);
        assert!(budget.review(&mut short, || 0, |_| true).is_empty());
        let mut budget = Budget::default();
        call(&mut budget, &[400_000, 300], 0, 30 * MS);
        assert!(budget.review(&mut short, || 0, |number| number == 1).is_empty());
    }

    #[test]
    fn counted_calls_use_up_most_of_the_share() {
        let chosen = |counted| {
            let mut budget = Budget::default();
            // 0.4 ms for timing, of which 5% would allow 0.48.
            call(&mut budget, &[9_000, 1_000], 0, 10 * MS);
            budget.review(&mut limit(0.0), || counted, |_| true)
        };
        assert_eq!([chosen(0), chosen(1_000_000_000)], [vec![], vec![0]]);
    }

    #[test]
    fn the_collectors_work_counts_only_while_no_cpu_is_idle() {
        let chosen = |contention, calls| {
            let mut budget = Budget::default();
            // The collector adds 6 times 20 ns to each call's 40.
            budget.add_drain(1000, 100);
            call(&mut budget, &[calls], 0, 100 * MS);
            budget.review(&mut Limit { contention, ..limit(0.0) }, || 0, |_| true).len()
        };
        assert_eq!([chosen(None, 100_000), chosen(Some(0.0), 100_000)], [0, 1]);
        assert_eq!([chosen(Some(0.0), 25_000), chosen(Some(0.03), 25_000)], [0, 1]);
    }

    #[test]
    fn many_lukewarm_functions_add_up_over_several_stretches() {
        let (mut budget, mut limit) = (Budget::default(), limit(0.0));
        call(&mut budget, &[150; 100], 0, 2 * MS);
        assert!(budget.review(&mut limit, || 0, |_| true).is_empty());
        call(&mut budget, &[150; 100], 2 * MS, 4 * MS);
        assert_eq!(budget.review(&mut limit, || 0, |_| true).len(), 95);
    }
}
