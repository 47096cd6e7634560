//! Metrics for each function and for the whole run. Each is a formula of totals, also over ranks.

mod functions;
mod tables;
mod top_down;
mod view;
mod whole;

use std::fmt::{self, Formatter};

use rocsys_profile::table::{Row, Table};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::functions::Group;
pub use self::tables::{Inputs, Origin, of_each_process};
pub use self::top_down::{Bar, KINDS, Kind};
pub use self::view::Grid;
pub use self::whole::{Figure, Whole};
use crate::analysis::energy::Energy;
use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::run::Run;

#[derive(Default, Serialize, Deserialize)]
pub struct Metrics {
    groups: Vec<Group>,
    whole: Whole,
    /// Whether the run is one of `rocsys stat`.
    pub is_stat: bool,
    /// Whether functions were traced, beside any regions.
    has_functions: bool,
    /// The groups whose ranks have counted different events.
    #[serde(skip)]
    unlike: Vec<String>,
}

/// The own and the total time of each label, from a table whose last column but any caveat is that.
fn sampled_times(table: &Table) -> FxHashMap<&str, [u64; 2]> {
    let place = table.description().columns.iter().rposition(|it| it.is_additive()).unwrap_or(0);
    let times = |row: &Row| {
        let (cell, column) = (&row.cells[place], &table.description().columns[place]);
        [cell.own(column), cell.total(column)].map(|ns| ns as u64)
    };
    table.rows().iter().map(|row| (&*row.label, times(row))).collect()
}

impl Metrics {
    /// In place of [`Analysis::finish`], since formulas may use the energy of calls.
    pub fn of(run: &Run, functions: &[Totals], energy: &Energy) -> Self {
        let mut groups = Vec::new();
        if !run.metrics.is_empty() {
            let inputs = Inputs::new(run, Some(energy), None);
            let sampled = inputs.of_samples.as_ref().map(Table::by_label);
            let of_samples = sampled.as_ref().map(sampled_times).unwrap_or_default();
            let of_calls =
                functions.iter().map(|it| (it.name.as_str(), [it.self_ns, it.total_ns])).collect();
            groups.extend(run.metrics.iter().filter_map(|it| inputs.derive(it)).map(
                |(origin, table)| {
                    let times = if origin == Origin::Samples { &of_samples } else { &of_calls };
                    let mut group = Group::new(origin, &table.by_label(), times);
                    if let Some(clock) = inputs.clock().filter(|_| origin == Origin::Calls) {
                        group.locate_counted_calls(clock);
                    }
                    group
                },
            ));
        }
        Self {
            groups,
            whole: Whole::of(run),
            is_stat: run.is_stat(),
            has_functions: functions
                .iter()
                .any(|it| it.category.is_empty() || it.category == "python"),
            unlike: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.whole.events.is_empty() && !self.is_stat
    }

    /// Whether a metric of calls is made of this column.
    pub fn uses(&self, column: &str) -> bool {
        let first_rows =
            self.groups.iter().filter(|it| it.source == Origin::Calls).flat_map(|it| &it.metrics);
        first_rows
            .filter_map(|it| it.formula())
            .any(|it| it.operands().iter().any(|it| it.name == column))
    }

    /// Gives each function the metrics of its calls, with their callees.
    pub fn add_values(&self, functions: &mut [Totals]) {
        for group in self.groups.iter().filter(|it| it.source == Origin::Calls) {
            let rows = FxHashMap::from_iter(group.functions.iter().map(|it| (&it.name, &it.total)));
            for function in functions.iter_mut() {
                let Some(values) = rows.get(&function.name) else { continue };
                let known = group.metrics.iter().filter_map(|it| values.get_key_value(&it.name));
                function.values.extend(known.map(|(name, &value)| (name.clone(), value)));
            }
        }
    }
}

impl Analysis for Metrics {
    fn merge(&mut self, other: Self, ranks: &[u32]) {
        self.whole.add(other.whole, ranks.last().copied().unwrap_or(0));
        self.is_stat |= other.is_stat;
        self.has_functions |= other.has_functions;
        for mut group in other.groups {
            let functions = std::mem::take(&mut group.functions);
            let (place, multiplexed) =
                (self.groups.iter().position(|it| it.name == group.name), group.multiplexed);
            if place.is_some_and(|it| !self.groups[it].is_like(&group))
                && !self.unlike.contains(&group.name)
            {
                self.unlike.push(group.name.clone());
            }
            let place = place.unwrap_or_else(|| {
                self.groups.push(group);
                self.groups.len() - 1
            });
            self.groups[place].multiplexed |= multiplexed;
            self.groups[place].add(functions);
        }
    }

    fn finish_job(&mut self, _: &[u32]) {
        self.groups.retain(|it| !self.unlike.contains(&it.name));
        self.groups.iter_mut().for_each(Group::finish_job);
        self.whole.finish_job();
    }

    fn notes(&self, run: &Run) -> Vec<String> {
        let has_value = |name: &String| {
            let mut of_functions =
                self.groups.iter().flat_map(|it| &it.metrics).chain(&self.whole.metrics);
            of_functions.any(|it| it.name == *name)
        };
        // In a job, another rank may have counted the sockets.
        let groups = run.metrics.iter().filter(|_| run.process.job.is_none() || self.is_empty());
        let idle = groups.filter(|group| !group.columns.iter().any(|it| has_value(&it.name)));
        let idle = Vec::from_iter(idle.map(|it| it.name.as_str())).join(", ");
        let idle = (!idle.is_empty()).then(|| {
            let cause = match self.is_stat {
                true => "only events are counted for the whole program; `rocsys run` measures components",
                false => "no call or sample has all that it needs; `rocsys stat` counts the whole program",
            };
            format!("nothing has a value of {idle}: {cause}")
        });
        idle.into_iter().chain(run.sampled.multiplexing_notes()).collect()
    }

    fn write_tables(&self, output: &mut Formatter<'_>, _: &Context) -> fmt::Result {
        self.write(output)
    }

    fn lines(&self, _: &Context) -> Vec<(&'static str, String)> {
        let line = |name| {
            format!(
                "the ranks have counted different events for {name}, so only their own files have it"
            )
        };
        self.unlike.iter().map(|name| ("Metrics", line(rocsys_text::printable(name)))).collect()
    }
}
