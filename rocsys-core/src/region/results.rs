//! What the regions of this process have come to.

use std::fmt::{self, Display, Formatter};
use std::sync::atomic::Ordering::Relaxed;

use rocsys_config::Settings;
use rocsys_profile::CallTree;
use rocsys_profile::table::{Row, Table};

use super::clock::Clock;
use super::totals::{self, lock};
use crate::Component;
use crate::component::Source;
use crate::component::built_in::WallClock;

/// The totals of the regions that have ended, on all threads. Printing it gives a table for each
/// component, in the shape and the units that the settings in the environment ask for.
#[derive(Clone, Debug)]
pub struct Results {
    tables: Vec<Table>,
}

/// The regions that have ended on one call path of one thread, in nanoseconds, bytes or the like.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PathTotals<'a> {
    /// The thread's number, in the order of the threads' first regions.
    pub thread: u32,
    /// How many regions it lies within.
    pub depth: usize,
    /// The label of the regions.
    pub label: &'a str,
    /// How many there were.
    pub calls: u64,
    /// Their total, with the regions within them.
    pub total: f64,
    /// Their total without those.
    pub own: f64,
    /// The least value of one region.
    pub min: f64,
    /// The greatest value of one region.
    pub max: f64,
}

/// Has [`results`] start again from nothing, on all threads. A region that is open counts whole when
/// it ends. A recording is not affected.
///
/// ```
/// drop(rocsys_core::region("step"));
/// rocsys_core::reset_results();
/// assert_eq!(rocsys_core::results().calls("step"), 0);
/// drop(rocsys_core::region("step"));
/// assert_eq!(rocsys_core::results().calls("step"), 1);
/// ```
pub fn reset_results() {
    totals::RESETS.fetch_add(1, Relaxed);
}

/// The totals so far. Other threads may go on with their regions meanwhile.
pub fn results() -> Results {
    let threads = lock(&totals::THREADS).clone();
    let mut rows = Vec::new();
    for (thread, paths) in (0..).zip(threads) {
        let paths = lock(&paths).clone();
        let (mut tree, mut nodes) = (CallTree::<()>::new(), Vec::new());
        for (index, path) in (0..).zip(&paths) {
            nodes.push(tree.child(path.parent.map_or(tree.root(), |parent| nodes[parent]), index));
        }
        rows.extend(tree.walk(tree.root()).skip(1).map(|(node, depth)| {
            let path = &paths[tree.label(node) as usize];
            Row::new(thread, depth - 1, path.label.clone(), &path.cells())
        }));
    }

    let scale = Clock::nanoseconds_per_tick();
    rows.iter_mut().for_each(|row| row.cells[0] = row.cells[0].scaled(scale));
    let table = |description, cells: std::ops::Range<usize>| {
        let part = |row: &Row| {
            Row::new(row.thread, row.depth, row.label.clone(), &row.cells[cells.clone()])
        };
        Table::new(description, rows.iter().map(part).collect())
    };
    let layout =
        super::SELECTION.get().map(|selection| selection.layout().clone()).unwrap_or_default();
    let others = layout.descriptions().iter().enumerate().map(|(index, description)| {
        let columns = layout.columns_of(index);
        table(description.clone(), columns.start + 1..columns.end + 1)
    });
    let mut tables =
        Vec::from_iter(std::iter::once(table(WallClock.describe(), 0..1)).chain(others));
    tables.retain(|it| it.description().source != Source::Formulas);
    let inputs = Vec::from_iter(tables.iter().rev());
    let metrics = layout.descriptions().iter().filter(|it| it.source == Source::Formulas);
    let derived = Vec::from_iter(metrics.filter_map(|it| Table::derive(it, &inputs)));
    tables.extend(derived);
    Results { tables }
}

impl Results {
    /// How many regions with this label have ended.
    pub fn calls(&self, label: &str) -> u64 {
        self.tables[0].rows().iter().filter(|row| *row.label == *label).map(Row::calls).sum()
    }

    /// The total over the regions with this label, in nanoseconds, bytes or the like. `measure`
    /// names a component or one of its columns. `None` if no such region was measured, or a
    /// formula has no value there.
    pub fn total(&self, measure: &str, label: &str) -> Option<f64> {
        let (table, index) = self.column(measure)?;
        let flat = table.by_label();
        let row = flat.rows().iter().find(|row| *row.label == *label && row.calls() > 0)?;
        Some(row.cells[index].total(&table.description().columns[index])).filter(|it| !it.is_nan())
    }

    /// The totals of a component or a column for each call path: thread by thread, and parents first.
    ///
    /// ```
    /// let step = rocsys_core::region("step");
    /// drop(rocsys_core::region("exchange"));
    /// drop(step);
    /// let results = rocsys_core::results();
    /// let paths = Vec::from_iter(results.paths("wall_clock").map(|it| (it.depth, it.label)));
    /// assert_eq!(paths, [(0, "step"), (1, "exchange")]);
    /// ```
    pub fn paths(&self, measure: &str) -> impl Iterator<Item = PathTotals<'_>> {
        self.column(measure).into_iter().flat_map(|(table, index)| {
            table.rows().iter().map(move |row| {
                let (cell, column) = (&row.cells[index], &table.description().columns[index]);
                PathTotals {
                    thread: row.thread,
                    depth: row.depth,
                    label: &row.label,
                    calls: row.calls(),
                    total: cell.total(column),
                    own: cell.own(column),
                    min: cell.inclusive.min(),
                    max: cell.inclusive.max(),
                }
            })
        })
    }

    fn column(&self, measure: &str) -> Option<(&Table, usize)> {
        let is_named = |name: &str| name.eq_ignore_ascii_case(measure);
        self.tables.iter().find_map(|table| {
            let description = table.description();
            let index = description.columns.iter().position(|column| is_named(&column.name));
            Some((table, index.or_else(|| description.names().any(is_named).then_some(0))?))
        })
    }
}

impl Display for Results {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let options = match Settings::default().with_environment() {
            Ok((settings, _)) => settings.tables,
            Err(error) => writeln!(formatter, "Note: {error}").map(|()| Default::default())?,
        };
        let mut text = Vec::new();
        for table in &self.tables {
            table
                .clone()
                .shaped(&options)
                .write_text(&mut text, &options)
                .map_err(|_| fmt::Error)?;
        }
        formatter.write_str(&String::from_utf8_lossy(&text))
    }
}
