//! Puts the events of the processor into groups that fit its counters.
//!
//! The kernel is asked what fits, since it knows the fixed counters, the events that take a pair or
//! only some counters, and how many a hypervisor has left.

use std::path::Path;
use std::time::Duration;

use rocsys_core::component::Unavailable;
use rocsys_sort::DynSort;

use crate::perf::{Group, PerfEvent, Target};
use crate::sensors::sysfs;

/// A few turns of the kernel's multiplexing.
const PATIENCE: Duration = Duration::from_millis(20);

/// The counters of this machine.
pub struct Capacity {
    /// The types of the PMUs of a hybrid processor.
    kinds_of_core: Vec<u32>,
    /// Whether the NMI watchdog is on, which counts cycles all the time.
    has_watchdog: bool,
}

fn open(events: &[PerfEvent]) -> Option<Group> {
    Group::open(&Vec::from_iter(events.iter().copied().enumerate()), Target::Thread).ok()
}

impl Capacity {
    pub fn new(kinds_of_core: Vec<u32>) -> Self {
        let watchdog = sysfs::line(Path::new("/proc/sys/kernel/nmi_watchdog"));
        Self { kinds_of_core, has_watchdog: watchdog.is_some_and(|it| it == "1") }
    }

    /// Whether any kind of core counts it.
    pub fn availability(&self, event: PerfEvent) -> Result<(), Unavailable> {
        let mut own = self.kinds_of_core.iter().filter_map(|&kind| event.on_cores(kind));
        if own.any(|it| it.availability().is_ok()) { Ok(()) } else { event.availability() }
    }

    /// Whether these can all be counted at once.
    pub fn fits(&self, events: &[PerfEvent]) -> bool {
        let with_watchdog =
            [events, &[PerfEvent::CYCLES][..usize::from(self.has_watchdog)]].concat();
        if self.kinds_of_core.is_empty() {
            // The watchdog need not use a counter, so the group is tried even if it leaves none.
            let is_tight = self.has_watchdog && open(&with_watchdog).is_none();
            let patience = if is_tight { Duration::ZERO } else { PATIENCE };
            return open(events).is_some_and(|mut group| group.gets_counted(patience));
        }
        // This thread runs on only one kind, so the groups of the others cannot be seen to count.
        let on = |&kind: &u32| {
            let own = |it: &PerfEvent| it.on_cores(kind).filter(|it| it.availability().is_ok());
            with_watchdog.iter().map(own).collect::<Option<Vec<_>>>()
        };
        let groups = Vec::from_iter(self.kinds_of_core.iter().filter_map(on));
        !groups.is_empty() && groups.iter().all(|events| open(events).is_some())
    }
}

fn union(group: &[PerfEvent], more: &[PerfEvent]) -> Vec<PerfEvent> {
    let mut all = group.to_vec();
    for &event in more {
        all.extend((!all.contains(&event)).then_some(event));
    }
    all
}

/// Groups in which the events of each set are together. Only a set that is too large for any group
/// is split. Without `may_multiplex` there is one group, and the last sets may be left out.
pub fn arrange(
    mut sets: Vec<Vec<PerfEvent>>,
    may_multiplex: bool,
    fits: impl Fn(&[PerfEvent]) -> bool,
) -> Vec<Vec<PerfEvent>> {
    sets = sets.iter().map(|set| union(&[], set)).filter(|set| !set.is_empty()).collect();
    let all = union(&[], &sets.concat());
    if all.is_empty() || fits(&all) {
        return Vec::from_iter(Some(all).filter(|it| !it.is_empty()));
    }
    if may_multiplex {
        sets.dyn_sort_by_key(|set| std::cmp::Reverse(set.len()));
    }
    let mut groups = Vec::<Vec<PerfEvent>>::new();
    let mut place = |set: &[PerfEvent]| {
        let mut grown = Vec::from_iter(groups.iter().map(|it| union(it, set)).enumerate());
        grown.dyn_sort_by_key(|(index, group)| group.len() - groups[*index].len());
        match grown.into_iter().find(|(index, it)| it.len() == groups[*index].len() || fits(it)) {
            Some((index, group)) => groups[index] = group,
            None if (may_multiplex || groups.is_empty()) && fits(set) => groups.push(set.into()),
            None => return false,
        }
        true
    };
    sets.retain(|set| !place(set));
    sets.concat().into_iter().filter(|_| may_multiplex).for_each(|event| _ = place(&[event]));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::perf::RAW;

    /// There are four counters, of which event 3 takes a pair.
    fn arranged(sets: &[&[u64]], may_multiplex: bool) -> Vec<Vec<u64>> {
        let set = |set: &&[u64]| set.iter().map(|&it| PerfEvent::new(RAW, it)).collect();
        let fits =
            |all: &[PerfEvent]| all.len() + all.iter().filter(|it| it.config == 3).count() <= 4;
        let groups = arrange(sets.iter().map(set).collect(), may_multiplex, fits);
        groups.iter().map(|group| group.iter().map(|it| it.config).collect()).collect()
    }

    #[test]
    fn the_events_of_a_formula_stay_together_even_if_one_is_then_counted_twice() {
        assert_eq!(arranged(&[&[1, 2, 1], &[], &[2, 4]], true), [[1, 2, 4]]);
        let groups = arranged(&[&[1, 7], &[1, 2, 4], &[3, 1], &[2, 5], &[4]], true);
        assert_eq!(groups, [vec![1, 2, 4, 7], vec![3, 1], vec![2, 5]]);
    }

    #[test]
    fn only_a_formula_that_fits_nowhere_is_split() {
        assert_eq!(arranged(&[&[1, 2, 4, 5, 6], &[6, 7]], true), [vec![6, 7, 1, 2], vec![4, 5]]);
    }

    #[test]
    fn without_multiplexing_the_first_that_fit_are_counted() {
        assert_eq!(arranged(&[&[1], &[2, 4, 5, 6], &[3], &[7], &[8]], false), [[1, 3, 7]]);
    }
}
