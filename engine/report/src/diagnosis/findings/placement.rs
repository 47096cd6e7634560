//! Ranks or threads that have fewer CPUs than they could use.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rocsys_config::Ids;

use super::evidence::{Evidence, time};
use super::finding::{Finding, Where};
use crate::diagnosis::costs::{Binding, Row};
use crate::units::counted;

/// Threads crowd their CPUs if they could keep so many times as many busy.
const MIN_CROWDING: f64 = 1.25;
/// Linux has no higher number for a CPU.
const MAX_CPUS: usize = 8192;

/// What spreading these threads over the host would save, or with no CPU to spare, fewer of them.
fn gain_ns(binding: &Binding, cpus: f64) -> f64 {
    // Threads that hand their CPUs to each other may leave those idle in between.
    let taken_ns = (binding.running_ns / cpus)
        .max((binding.running_ns + binding.delayed_ns) / binding.count as f64);
    let wanted = (binding.running_ns + binding.delayed_ns) / taken_ns;
    if binding.count as f64 <= cpus || wanted < MIN_CROWDING * cpus {
        return 0.0;
    }
    taken_ns
        - binding
            .most_useful_ns
            .max(binding.useful_ns / wanted.min(cpus.max(binding.usable_cpus.into())))
}

/// The set of CPUs on which that saves most, with all threads that are kept within it.
fn worst(bindings: &[Binding]) -> Option<(f64, Binding, usize)> {
    let mut hosts = BTreeMap::<_, BTreeMap<_, Binding>>::new();
    for binding in bindings {
        let cpus =
            Ids::from_text(&binding.cpus).map(|it| BTreeSet::from_iter(it.listed().take(MAX_CPUS)));
        hosts
            .entry(&binding.host)
            .or_default()
            .entry(cpus.unwrap_or_default())
            .or_insert_with(|| binding.emptied())
            .add(binding);
    }
    let sets = hosts.values().flat_map(|sets| sets.iter().map(move |it| (it, sets)));
    let gains = sets.filter(|it| !it.0.0.is_empty()).map(|((cpus, own), sets)| {
        let mut all = own.clone();
        sets.iter()
            .filter(|it| it.0.len() < cpus.len() && it.0.is_subset(cpus))
            .for_each(|it| all.add(it.1));
        (gain_ns(&all, cpus.len() as f64), all, cpus.len())
    });
    gains.max_by(|a, b| a.0.total_cmp(&b.0))
}

pub fn find(evidence: &Evidence<'_>) -> Option<Finding> {
    let (ns, binding, cpus) =
        worst(&evidence.costs.bindings).filter(|it| it.0 >= evidence.least_ns())?;
    let work = |row: &Row| if row.activity.is_work() { row.cost.all } else { 0.0 };
    let place =
        evidence.share_out(ns, work).first().map(|it| evidence.place(it)).unwrap_or_default();
    let threads = Vec::from_iter(binding.threads.iter().copied().sorted());
    let (has_room, plural) = (cpus < binding.usable_cpus as usize, if cpus > 1 { "s" } else { "" });
    let others = if has_room {
        format!("of {} usable", binding.usable_cpus)
    } else {
        "and no other is usable".into()
    };
    Some(Finding {
        pattern: None,
        kind: "placement",
        seconds: ns.min(evidence.elapsed_ns) / 1e9,
        place: Where {
            ranks: threads.iter().filter_map(|it| it.rank).dedup().collect(),
            threads,
            ..place
        },
        evidence: format!(
            "{} share CPU{plural} {} on {} ({others}), and were held up for {} together",
            counted(binding.count, "thread", "busy threads"),
            binding.cpus,
            binding.host,
            time(binding.delayed_ns)
        ),
        advice: match has_room {
            true => {
                "Give each thread a core of its own: see the launcher's binding, taskset, OMP_PLACES and OMP_PROC_BIND."
            }
            false => {
                "Start no more ranks and threads than there are CPUs, since those that wait spin in the others' time."
            }
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread(host: &str, cpus: &str, delayed_ns: f64) -> Binding {
        let (running_ns, useful_ns, most_useful_ns) = (100.0, 100.0, 100.0);
        let (host, cpus) = (host.into(), cpus.into());
        Binding {
            host,
            cpus,
            usable_cpus: 8,
            count: 1,
            running_ns,
            useful_ns,
            most_useful_ns,
            delayed_ns,
            threads: Vec::new(),
        }
    }

    #[test]
    fn only_threads_that_want_the_same_cpus_at_once_lose_by_them() {
        let gain = |threads: &[Binding]| worst(threads).unwrap().0;
        assert_eq!(gain(&[thread("a", "0", 100.0), thread("a", "0", 100.0)]), 100.0);
        assert_eq!(gain(&[thread("a", "0", 100.0), thread("b", "0", 100.0)]), 0.0);
        assert_eq!(gain(&[thread("a", "0", 0.0), thread("a", "0", 0.0)]), 0.0);
        assert_eq!(gain(&["0", "1", "0-1", "0-1"].map(|it| thread("a", it, 100.0))), 100.0);
        assert_eq!(gain(&[(); 16].map(|()| thread("a", "0-7", 100.0))), 0.0);
    }
}
