//! The rules that turn costs into findings. To add one, write a module and call it in [`of`].

mod build;
mod communication;
mod evidence;
mod finding;
mod gpu;
mod granularity;
mod imbalance;
mod io;
mod lock;
mod loops;
mod memory_bound;
mod placement;
mod scalar;
mod serial;
mod system;
mod waiting;

use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

pub use self::evidence::Evidence;
pub use self::finding::{Finding, Where};
use self::waiting::{Waiting, is_own_doing};
use super::costs::{Cost, Row};
use crate::analysis::history::Activity;

/// The one that saves most comes first.
pub fn of(evidence: &Evidence<'_>) -> Vec<Finding> {
    let placement = placement::find(evidence);
    let crowding = placement.as_ref().map_or(0.0, |it| it.seconds);
    let waiting = Waiting::of(evidence, crowding * 1e9);
    let mut of_runtimes =
        [communication::find(evidence, &waiting), granularity::find(evidence)].concat();
    // On a shared CPU, a thread is in its runtime for as long as another runs.
    of_runtimes.iter_mut().for_each(|it| it.seconds -= crowding);
    let mut findings = [
        Vec::from_iter(placement),
        of_runtimes,
        imbalance::find(evidence, &waiting),
        lock::find(evidence, &waiting),
        serial::find(evidence),
        system::find(evidence),
        io::find(evidence),
        Vec::from_iter(build::find(evidence)),
        Vec::from_iter(scalar::find(evidence).into_iter().chain(memory_bound::find(evidence))),
        gpu::find(evidence),
    ]
    .concat();
    findings.retain(|it| it.seconds * 1e9 >= 0.999 * evidence.least_ns());
    findings.dyn_sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    findings
}

/// The waiting of all threads, charged to the functions that have caused it.
pub fn delay_costs<'a>(evidence: &Evidence<'a>) -> FxHashMap<&'a str, f64> {
    let (costs, waiting, mut charged) =
        (evidence.costs, Waiting::of(evidence, 0.0), FxHashMap::default());
    let mut charge = |ns: f64, amount: &dyn Fn(&Row) -> f64| {
        let mut parts = FxHashMap::<_, f64>::default();
        costs.rows.iter().for_each(|row| {
            *parts.entry(costs.sites.label(costs.sites[row.site].owner)).or_default() += amount(row)
        });
        let whole: f64 = parts.values().map(|it| it.max(0.0)).sum();
        for (name, part) in parts.into_iter().filter(|it| it.1 > 0.0) {
            *charged.entry(name).or_default() += ns * part / whole;
        }
    };
    let Cost { all: in_locks_ns, mean: mean_in_locks_ns, .. } = costs.of(Activity::Lock);
    let parts = [waiting.lock_ns - mean_in_locks_ns, waiting.late_ns, waiting.imbalance_ns];
    let [behind_locks_ns, late_ns, imbalance_ns] =
        parts.map(|it| costs.all_waits_ns * it / parts.iter().sum::<f64>().max(1.0));
    charge(in_locks_ns + behind_locks_ns, &|it| it.cost.locked);
    charge(late_ns, &|it| if is_own_doing(it) { it.cost.late } else { 0.0 });
    charge(imbalance_ns, &|it| {
        if it.activity.depends_on_others() { 0.0 } else { it.cost.path - it.cost.mean }
    });
    let idled = |row: &Row| {
        if row.activity.depends_on_others() || row.activity == Activity::StartUp {
            0.0
        } else {
            row.cost.idled
        }
    };
    charge(costs.sum(idled), &idled);
    charged
}
