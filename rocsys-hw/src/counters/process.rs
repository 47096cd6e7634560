//! Counting a whole program from outside.

use rocsys_core::component::{Unavailable, Unit};

use super::columns::Counted;
use super::plan::Plan;
use crate::count::Count;
use crate::perf::{Descendants, Group, Target};

/// The counters of a process, with all threads and processes that it starts.
pub struct ProcessCounters {
    events: Vec<Counted>,
    groups: Vec<Vec<Group>>,
    descendants: Option<Descendants>,
}

impl ProcessCounters {
    pub(super) fn open(events: &[Counted], plan: &Plan, pid: u32) -> Result<Self, Unavailable> {
        let groups = plan.open_groups(Target::Process(pid))?;
        Ok(Self { events: events.into(), groups, descendants: Descendants::follow(pid) })
    }

    /// Whether the process, or any that it has started, has yet to end.
    pub fn are_counting(&self) -> bool {
        self.descendants.as_ref().is_some_and(Descendants::are_running)
    }

    /// What they have counted so far.
    pub fn counts(&mut self) -> Vec<Count> {
        let share = |groups: &mut Vec<Group>| {
            let times = Vec::from_iter(groups.iter_mut().flat_map(Group::read_by_kernel));
            let enabled_ns = times.iter().map(|it| it.enabled_ns).max().unwrap_or(0);
            times.iter().map(|it| it.running_ns).sum::<u64>() as f64 / enabled_ns.max(1) as f64
        };
        let shares = Vec::from_iter(self.groups.iter_mut().map(share));
        let count = |counted: &Counted| {
            let (event, group) = counted.perf?;
            let own = self.groups[group]
                .iter()
                .flat_map(Group::counts)
                .filter(|it| it.0 == counted.place);
            let unit = if event.is_clock() { Unit::Nanoseconds } else { Unit::Count };
            Some(Count::scaled(&counted.name, unit, own.map(|it| it.1 as f64).sum(), shares[group]))
        };
        self.events.iter().filter_map(count).collect()
    }
}
