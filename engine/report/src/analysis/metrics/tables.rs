//! The call paths of each group of metrics, from the samples or the calls that have its operands.

use rocsys_profile::description::Description;
use rocsys_profile::table::Table;
use serde::{Deserialize, Serialize};

use crate::analysis::energy::Energy;
use crate::components::Source;
use crate::run::Run;

/// Where the values of a group come from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Calls,
    Samples,
}

/// The tables that formulas can draw on.
pub struct Inputs {
    pub of_samples: Option<Table>,
    /// These have the same call paths. The clock's is last.
    of_calls: Vec<Table>,
    /// Those of the program's own components and of energy, which have other paths.
    apart: Vec<Table>,
}

impl Inputs {
    /// Of one process, or else of all.
    pub fn new(run: &Run, energy: Option<&Energy>, pid: Option<u32>) -> Self {
        let (profile, sampled) = (run.profile(), &run.sampled);
        let process = profile.programs.processes.iter().find(|it| Some(it.pid) == pid);
        let table = |source| match process {
            Some(process) => Some(profile.table_of(source, process)),
            None => pid.is_none().then(|| profile.calls_of_all(source)),
        };
        let of_kind = |is_meant: fn(&Source) -> bool| {
            profile.components.shown.iter().copied().filter(is_meant)
        };
        let read = of_kind(|it| matches!(it, Source::Readings(_))).chain([Source::Clock]);
        let of_energy = energy.and_then(|energy| match pid {
            Some(pid) => energy.tables(run).into_iter().find(|it| it.0 == pid).map(|it| it.1),
            None => energy.of_calls(run),
        });
        let mut tallies = if sampled.has_events() { sampled.tallies() } else { Vec::new() };
        tallies.retain(|(key, _)| {
            pid.is_none_or(|pid| sampled.threads[key.thread as usize].pid == pid)
        });
        Self {
            of_samples: (!tallies.is_empty()).then(|| sampled.events_and_time(&tallies)),
            of_calls: read.filter_map(table).collect(),
            apart: of_kind(|it| matches!(it, Source::Declared(_)))
                .filter_map(table)
                .chain(of_energy)
                .collect(),
        }
    }

    pub fn clock(&self) -> Option<&Table> {
        self.of_calls.last()
    }

    pub fn derive(&self, group: &Description) -> Option<(Origin, Table)> {
        if let Some(table) = self.of_samples.as_ref().and_then(|it| Table::derive(group, &[it])) {
            return Some((Origin::Samples, table));
        }
        let operands =
            || group.columns.iter().flat_map(|it| &it.formula).flat_map(|it| it.operands());
        let is_needed = |table: &&Table| {
            operands()
                .any(|operand| table.description().columns.iter().any(|it| it.name == operand.name))
        };
        let table = match Vec::from_iter(self.apart.iter().filter(is_needed)) {
            none if none.is_empty() => Table::derive(group, &Vec::from_iter(&self.of_calls)),
            apart => {
                let flat = Vec::from_iter(
                    apart.into_iter().chain(&self.of_calls).map(Table::by_label_and_thread),
                );
                Table::derive(group, &Vec::from_iter(&flat))
            }
        };
        Some((Origin::Calls, table.filter(Table::has_values)?))
    }
}

/// The table of each group in each process, with its id.
pub fn of_each_process(run: &Run, energy: &Energy) -> Vec<(u32, Table)> {
    let traced = run.profile().programs.processes.iter().map(|it| it.pid);
    let mut pids = Vec::from_iter(traced.chain(run.sampled.processes.keys().copied()));
    pids.sort_unstable();
    pids.dedup();
    let of_process = |pid| {
        let inputs = Inputs::new(run, Some(energy), Some(pid));
        Vec::from_iter(run.metrics.iter().filter_map(|group| Some((pid, inputs.derive(group)?.1))))
    };
    pids.into_iter().filter(|_| !run.metrics.is_empty()).flat_map(of_process).collect()
}
