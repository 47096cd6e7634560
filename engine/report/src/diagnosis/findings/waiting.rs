//! Divides the waiting of a run among locks, late messages and imbalance. One wait often brings
//! another about, and the first cause gets both.

use super::evidence::{Evidence, MIN_PART, Spot, divide};
use crate::analysis::history::Activity;
use crate::diagnosis::costs::Row;

/// What each would save.
pub struct Waiting {
    pub lock_ns: f64,
    pub late_ns: f64,
    pub imbalance_ns: f64,
}

/// Whether a row is the program's own doing, as losing the CPU or running rocsys is not.
pub fn is_own_doing(row: &Row) -> bool {
    row.activity.is_work()
        || matches!(row.activity, Activity::Io | Activity::Gpu | Activity::GpuCopy)
}

/// The critical-path imbalance of a row.
fn excess(row: &Row) -> f64 {
    row.cost.path - row.cost.mean
}

impl Waiting {
    /// `crowding_ns` is what a CPU for each thread would save.
    pub fn of(evidence: &Evidence<'_>, crowding_ns: f64) -> Self {
        let (costs, mut unexplained_ns) = (evidence.costs, crowding_ns);
        let mut without_crowding = |ns: f64| {
            let part_ns = ns.min(unexplained_ns);
            unexplained_ns -= part_ns;
            ns - part_ns
        };
        let mut waits_ns = without_crowding(costs.mean_wait_ns.max(evidence.least_wait_ns));
        let in_locks_ns = without_crowding(costs.of(Activity::Lock).mean);
        // Threads that pass a lock one by one wait as long again for the last of them.
        let knock_on_ns = in_locks_ns.min(waits_ns);
        waits_ns -= knock_on_ns;

        let in_runtimes_ns =
            costs.sum(|it| if it.activity.depends_on_others() { it.cost.path } else { 0.0 });
        let in_turns_ns = (evidence.most_gain_ns(Activity::Waiting) - in_runtimes_ns).max(0.0);
        let (all_late_ns, own_late_ns) = (
            costs.sum(|it| it.cost.late),
            costs.sum(|it| if is_own_doing(it) { it.cost.late } else { 0.0 }),
        );
        let late_ns = all_late_ns.min(in_turns_ns).min(waits_ns);
        Self {
            lock_ns: in_locks_ns + knock_on_ns,
            late_ns: late_ns * own_late_ns / all_late_ns.max(1.0),
            imbalance_ns: waits_ns - late_ns,
        }
    }

    /// The call paths that are longer on the critical path than in the mean, with what they would save.
    pub fn imbalanced<'a>(&self, evidence: &Evidence<'a>) -> Vec<Spot<'a>> {
        let is_meant = |row: &Row| is_own_doing(row) && row.activity != Activity::Io;
        let amount =
            |row: &Row| if is_meant(row) { [excess(row), row.cost.variance] } else { [0.0; 2] };
        let mut spots =
            evidence.spots(evidence.least_ns().max(MIN_PART * self.imbalance_ns), amount);
        let excess_in = |activity| {
            evidence.costs.sum(|it| if it.activity == activity { excess(it) } else { 0.0 }).max(0.0)
        };
        let others_ns: f64 = [Activity::Io, Activity::NoCpu, Activity::Rocsys, Activity::Unsampled]
            .map(excess_in)
            .iter()
            .sum();
        let named_ns: f64 = spots.iter().map(|it| it.ns).sum();
        let whole_ns = evidence.costs.sum(|it| amount(it)[0]).max(named_ns);
        divide(
            whole_ns * (self.imbalance_ns / (whole_ns + others_ns)).min(1.0),
            whole_ns,
            &mut spots,
        );
        spots
    }
}
