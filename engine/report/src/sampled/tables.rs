//! The profiles of one process's samples.

use std::collections::BTreeMap;

use rocsys_config::Settings;
use rocsys_core::Component;
use rocsys_format::recording::{TriggerKind, stand_in};
use rocsys_hw::components;
use rocsys_profile::CallTree;
use rocsys_profile::description::{Column, Description, Quantity, Unit};
use rocsys_profile::table::{Cell, Row, Table};
use rocsys_sort::DynSort;

use super::{Key, Sampled, Tally};

const MULTIPLEXING: &str = "there were too few counters, so the sampled events were multiplexed, and their \
    counts are scaled estimates";

impl Sampled {
    /// `measure` gives the column to which some samples add, and how much.
    fn table(
        &self,
        tallies: &[(Key, Tally)],
        description: Description,
        measure: impl Fn(Key, Tally) -> Option<(usize, f64)>,
    ) -> Table {
        let (mut tree, mut roots) = (CallTree::<Vec<Cell>>::new(), BTreeMap::new());
        let blank = vec![Cell::default(); description.columns.len()];
        for &(key, tally) in tallies {
            let Some((column, sum)) = measure(key, tally) else { continue };
            let number = self.threads[key.thread as usize].number;
            let mut node = *roots.entry(number).or_insert_with(|| tree.child(tree.root(), number));
            let path = self.path(key.stack);
            for (depth, &frame) in path.iter().enumerate() {
                node = tree.child(node, self.frame(frame).function);
                tree[node].resize(blank.len(), Cell::default());
                for (own, cell) in tree[node].iter_mut().enumerate() {
                    let each = if own == column { sum / tally.count as f64 } else { 0.0 };
                    cell.inclusive.add_repeated(each, tally.count);
                    cell.exclusive
                        .add_repeated(each, if depth + 1 == path.len() { tally.count } else { 0 });
                }
            }
        }
        let tree = &tree;
        let rows = roots.into_iter().flat_map(|(thread, root)| {
            let row = move |(node, depth): (_, usize)| {
                Row::new(thread, depth - 1, self.text(tree.label(node)).clone(), &tree[node])
            };
            tree.walk(root).skip(1).map(row)
        });
        Table::new(description, rows.collect())
    }

    /// Flat, with the largest share first.
    fn shares(&self, tallies: &[(Key, Tally)], settings: &Settings) -> Table {
        let counts = |key: Key| self.has_a_share(key) && !self.is_in(key.stack, stand_in::IDLE);
        let counted = tallies.iter().filter(|&&(key, _)| counts(key));
        let total: f64 = counted.map(|(_, tally)| tally.value as f64).sum();
        let share =
            |key, tally: Tally| counts(key).then(|| (0, 100.0 * tally.value as f64 / total));
        let mut flat = settings.clone();
        flat.tables.is_flat = true;
        let table = self
            .table(tallies, components::Sampled::Percent.describe(), share)
            .shaped(&flat.tables);
        let (mut rows, column) = (table.rows().to_vec(), &table.description().columns[0]);
        let size = |row: &Row| row.cells[0].total(column);
        rows.dyn_sort_by(|a, b| a.thread.cmp(&b.thread).then(size(b).total_cmp(&size(a))));
        Table::new(table.description().clone(), rows).shaped(&flat.tables)
    }

    /// The number, the name and the share of the time on a counter of each trigger that has an event.
    fn events(&self) -> impl Iterator<Item = (u32, &str, f64)> {
        let triggers = (0..).zip(&self.sampling.triggers).filter(|it| !it.1.event.is_empty());
        triggers.map(|(number, trigger)| {
            (
                number,
                &*trigger.event,
                self.counted_shares.get(number as usize).copied().unwrap_or(1.0),
            )
        })
    }

    pub fn has_events(&self) -> bool {
        self.events().next().is_some()
    }

    pub fn multiplexing_notes(&self) -> Vec<String> {
        let never =
            Vec::from_iter(self.events().filter(|it| it.2 <= 0.0).map(|it| it.1)).join(", ");
        let never = (!never.is_empty())
            .then(|| format!("these never had a counter, and so have no samples: {never}"));
        let is_scaled = self.events().any(|it| it.2 > 0.0 && it.2 < 1.0);
        is_scaled.then(|| MULTIPLEXING.into()).into_iter().chain(never).collect()
    }

    /// The events that have had a counter, each scaled to the whole time, and then the CPU time if that is wanted.
    fn counters(&self, tallies: &[(Key, Tally)], has_time: bool) -> Table {
        let events = Vec::from_iter(self.events().filter(|it| it.2 > 0.0));
        let clock = components::Sampled::CpuClock;
        let names = events.iter().map(|it| (it.1.to_owned(), Unit::Count));
        let names = names.chain(has_time.then(|| (clock.describe().name, Unit::Nanoseconds)));
        let columns = names
            .enumerate()
            .map(|(place, (name, unit))| Column::new(name, unit, Quantity::Change(place)));
        let count =
            |key: Key, tally: Tally| match events.iter().position(|it| it.0 == key.trigger) {
                Some(place) => Some((place, tally.value as f64 / events[place].2)),
                None => (has_time && self.is_time_of(clock, key))
                    .then_some((events.len(), tally.ns as f64)),
            };
        let table =
            self.table(tallies, components::Sampled::Counters.describe().columns(columns), count);
        let (mut description, mut missed) = (table.description().clone(), Cell::default());
        description.columns.push(
            Column::new("multiplexed", Unit::Percent, Quantity::AtStop(0)).caveat(MULTIPLEXING),
        );
        missed.inclusive.add(events.iter().map(|it| 100.0 * (1.0 - it.2)).fold(0.0, f64::max));
        missed.exclusive = missed.inclusive;
        let row = |it: &Row| {
            Row::new(it.thread, it.depth, it.label.clone(), &[&it.cells[..], &[missed]].concat())
        };
        Table::new(description, table.rows().iter().map(row).collect())
    }

    /// All that a metric can take from these samples.
    pub fn events_and_time(&self, tallies: &[(Key, Tally)]) -> Table {
        self.counters(
            tallies,
            self.sampling.triggers.iter().any(|it| it.kind() == TriggerKind::Running),
        )
    }

    /// The samples of each process that has some, and in any case those of `main_pid`.
    pub fn by_process(&self, main_pid: u32) -> Vec<(u32, Vec<(Key, Tally)>)> {
        let mut by_process = BTreeMap::from([(main_pid, Vec::new())]);
        for (key, tally) in self.tallies() {
            by_process.entry(self.threads[key.thread as usize].pid).or_default().push((key, tally));
        }
        by_process.into_iter().collect()
    }

    /// Whether these samples are in `sampling_cpu_clock`, or else in `sampling_wall_clock`.
    pub fn is_time_of(&self, component: components::Sampled, key: Key) -> bool {
        match component {
            components::Sampled::CpuClock => {
                self.tells_of_running(key) && self.sampling.triggers[key.trigger as usize].is_clock
            }
            _ => self.tells_of_running(key) || self.kind(key) == TriggerKind::Waiting,
        }
    }

    /// The table of one of [`components::Sampled::ALL`].
    pub fn table_of(
        &self,
        component: components::Sampled,
        tallies: &[(Key, Tally)],
        settings: &Settings,
    ) -> Table {
        let mut settings = settings.clone();
        // Samples are no calls that could each have a row.
        settings.tables.row_per_call = false;
        let time =
            |key, tally: Tally| self.is_time_of(component, key).then_some((0, tally.ns as f64));
        let table = match component {
            components::Sampled::Percent => return self.shares(tallies, &settings),
            components::Sampled::Counters => self.counters(tallies, false),
            _ => self.table(tallies, component.describe(), time),
        };
        table.shaped(&settings.tables)
    }
}
