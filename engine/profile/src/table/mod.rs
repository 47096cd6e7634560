//! The values of one component for each call path, and the shapes that settings give them.

mod derived;
mod text;
mod units;

use std::sync::Arc;

use rocsys_config::TableOptions;
use rustc_hash::{FxHashMap, FxHashSet};
pub use text::Decorations;
pub use units::ShownUnit;

use crate::description::{Column, Description};
use crate::{CallTree, Statistics};

/// Explains the mark of a label that has calls which were only counted.
pub const COUNTED_NOTE: &str = "functions marked * were too brief to time throughout, so some calls \
    were only counted; their times cover only the timed calls, and the rest is in their callers' \
    own time; `--max-overhead 0` or `-I` times them all";

/// Explains the mark of a value that is an estimate.
pub const ESTIMATED_NOTE: &str = "times marked ~ are estimates from samples: functions marked * were \
    too brief to time throughout, so their calls were only counted; `--max-overhead 0` or `-I` times \
    them all";

/// The label of the row that has what recording cost a thread, which is in no other row.
pub const OVERHEAD_LABEL: &str = "[rocsys]";

/// The values of one column, over the calls of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cell {
    /// With their callees.
    pub inclusive: Statistics,
    /// Without them.
    pub exclusive: Statistics,
    /// In a flat table, the part of the inclusive sum that is in recursive calls.
    recursive: f64,
}

impl Cell {
    /// Adds the calls of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.inclusive.merge(&other.inclusive);
        self.exclusive.merge(&other.exclusive);
        self.recursive += other.recursive;
    }

    /// The one figure for all the calls, as by [`Column::total`]. Recursion counts once.
    pub fn total(&self, column: &Column) -> f64 {
        column.total(&self.inclusive) - self.recursive
    }

    /// The same without callees.
    pub fn own(&self, column: &Column) -> f64 {
        column.total(&self.exclusive)
    }

    /// This cell in another unit. `factor` is positive.
    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            inclusive: self.inclusive.scaled(factor),
            exclusive: self.exclusive.scaled(factor),
            recursive: self.recursive * factor,
        }
    }
}

/// A call path of one thread.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// The thread's number, or 0 if threads are merged.
    pub thread: u32,
    /// How many rows it lies below.
    pub depth: usize,
    /// The name of the region or function.
    pub label: Arc<str>,
    /// One for each column of the component.
    pub cells: Box<[Cell]>,
    /// Further calls, which were only counted. The cells have their values only as an estimate.
    pub counted: u64,
    /// Whether the sums of the cells are estimates. Such a row may have no measured call.
    pub is_estimate: bool,
}

impl Row {
    /// A row. `cells` has one for each column of its table's component.
    pub fn new(thread: u32, depth: usize, label: Arc<str>, cells: &[Cell]) -> Self {
        Self { thread, depth, label, cells: cells.into(), counted: 0, is_estimate: false }
    }

    /// Sets how many of its calls were only counted.
    pub fn with_counted(self, counted: u64) -> Self {
        Self { counted, ..self }
    }

    /// Sets whether its values are estimates.
    pub fn with_estimate(self, is_estimate: bool) -> Self {
        Self { is_estimate, ..self }
    }

    /// False for a row that only has a count, or holds others without having their total.
    pub fn has_values(&self) -> bool {
        self.calls() > 0
            || self.is_estimate
            || self.cells.iter().any(|it| it.inclusive.sum() != 0.0)
    }

    /// Whether it is the row of [`OVERHEAD_LABEL`].
    pub fn is_overhead(&self) -> bool {
        self.is_estimate && &*self.label == OVERHEAD_LABEL
    }

    /// How many calls there were, measured or only counted.
    pub fn all_calls(&self) -> u64 {
        self.calls().saturating_add(self.counted)
    }

    /// How many calls were measured.
    pub fn calls(&self) -> u64 {
        self.cells.first().map_or(0, |cell| cell.inclusive.count())
    }
}

/// The rows of one component: thread by thread, and parents first.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    description: Description,
    rows: Vec<Row>,
    has_threads: bool,
    /// The rank, and how many digits the highest has.
    rank: Option<(u32, usize)>,
}

/// What a row is merged by, beside its label.
#[derive(Clone, Copy)]
struct Grouping {
    thread: bool,
    path: bool,
}

impl Table {
    /// Leaves out the rows that have no calls in or below them, and the caveats that do not hold.
    /// A row is at most one deeper than the one before.
    pub fn new(description: Description, rows: Vec<Row>) -> Self {
        let Self { mut description, mut rows, .. } =
            Self { description, rows, has_threads: true, rank: None }.evaluated();
        let mut next_kept_depth = 0;
        rows.reverse();
        rows.retain(|row| {
            let is_kept = row.has_values() || row.counted > 0 || next_kept_depth > row.depth;
            next_kept_depth = if is_kept { row.depth } else { next_kept_depth };
            is_kept
        });
        rows.reverse();
        for index in (0..description.columns.len()).rev() {
            let holds = || rows.iter().any(|row| row.cells[index].inclusive.max() > 0.0);
            if description.columns[index].caveat.is_some() && !holds() {
                description.columns.remove(index);
                for row in &mut rows {
                    row.cells = [&row.cells[..index], &row.cells[index + 1..]].concat().into();
                }
            }
        }
        Self { description, rows, has_threads: true, rank: None }
    }

    /// Marks the table as that of this rank among `size`.
    pub fn of_rank(self, rank: u32, size: u32) -> Self {
        let digits = size.saturating_sub(1).max(rank).max(1).ilog10() as usize + 1;
        Self { rank: Some((rank, digits)), ..self }
    }

    /// The component, with the columns that the rows have.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The rows.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Replaces the rows.
    pub fn with_rows(self, rows: Vec<Row>) -> Self {
        Self { rows, ..self }.evaluated()
    }

    /// What a reader must know about these values.
    pub fn caveats(&self) -> impl Iterator<Item = &str> {
        self.description.columns.iter().filter_map(|column| column.caveat.as_deref())
    }

    /// The caveats, and [`ESTIMATED_NOTE`] and [`COUNTED_NOTE`] if they apply.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        let has_estimates = self.rows.iter().any(|row| row.is_estimate && !row.is_overhead());
        let estimated = self.rows.iter().filter(|row| row.is_estimate).map(|row| &*row.label);
        let estimated = FxHashSet::from_iter(estimated);
        let lacks_values =
            self.rows.iter().any(|row| row.counted > 0 && !estimated.contains(&*row.label));
        self.caveats()
            .chain(has_estimates.then_some(ESTIMATED_NOTE))
            .chain(lacks_values.then_some(COUNTED_NOTE))
    }

    /// Gives a function that tells whether some calls of a label were only counted.
    pub fn counted_labels(&self) -> impl Fn(&str) -> bool {
        let rows = self.rows.iter().filter(|row| row.counted > 0);
        let labels = FxHashSet::from_iter(rows.map(|row| &*row.label));
        move |label| labels.contains(label)
    }

    /// Whether any call was measured.
    pub fn has_values(&self) -> bool {
        self.rows.iter().any(|row| row.calls() > 0)
    }

    /// As `MAX_DEPTH`, `FLAT_PROFILE`, `COLLAPSE_THREADS` and `TIMELINE_PROFILE` ask.
    pub fn shaped(self, options: &TableOptions) -> Self {
        let mut table = self.cut_below(options.max_depth as usize);
        let (thread, path) = (!options.merges_threads, !options.is_flat);
        if options.row_per_call {
            table.has_threads = thread;
            for row in &mut table.rows {
                row.thread *= u32::from(thread);
                row.depth *= usize::from(path);
            }
        } else if !(thread && path) {
            table = table.grouped(Grouping { thread, path });
        }
        table
    }

    /// Without the rows below `depth`. Their values count as their ancestor's own.
    pub fn cut_below(mut self, depth: usize) -> Self {
        self.rows.retain(|row| row.depth <= depth);
        for row in self.rows.iter_mut().filter(|row| row.depth == depth) {
            row.cells.iter_mut().for_each(|cell| cell.exclusive = cell.inclusive);
        }
        self
    }

    /// With one row for each call path of each thread.
    pub fn by_path_and_thread(&self) -> Self {
        self.grouped(Grouping { thread: true, path: true })
    }

    /// With one row for each call path.
    pub fn by_path(&self) -> Self {
        self.grouped(Grouping { thread: false, path: true })
    }

    /// With one row for each label.
    pub fn by_label(&self) -> Self {
        self.grouped(Grouping { thread: false, path: false })
    }

    /// With one row for each label of each thread.
    pub fn by_label_and_thread(&self) -> Self {
        self.grouped(Grouping { thread: true, path: false })
    }

    fn grouped(&self, by: Grouping) -> Self {
        let mut tree = CallTree::<Option<Row>>::new();
        // Each label's number, and how often it is on the current path.
        let mut labels = FxHashMap::<&str, (u32, u32)>::default();
        let mut path: Vec<(&Row, _)> = Vec::new();
        // A row without calls only holds others, whose values it does not include.
        let encloses = |row: &Row| u32::from(row.has_values());
        for row in &self.rows {
            for (left, _) in path.drain(row.depth.min(path.len())..) {
                labels.entry(&left.label).and_modify(|(_, on_path)| *on_path -= encloses(left));
            }
            let fresh = (labels.len() as u32, 0);
            let (number, on_path) = labels.entry(&row.label).or_insert(fresh);
            let thread = if by.thread { row.thread } else { 0 };
            let parent = match path.last().filter(|_| by.path) {
                Some(&(_, parent)) => parent,
                None => tree.child(tree.root(), thread),
            };
            let node = tree.child(parent, *number);
            let merged = tree[node].get_or_insert_with(|| Row {
                thread,
                depth: if by.path { path.len() } else { 0 },
                label: row.label.clone(),
                cells: vec![Cell::default(); row.cells.len()].into(),
                counted: 0,
                is_estimate: false,
            });
            merged.is_estimate |= row.is_estimate;
            merged.counted = merged.counted.saturating_add(row.counted);
            let columns = &self.description.columns;
            for ((sum, cell), column) in merged.cells.iter_mut().zip(&row.cells).zip(columns) {
                sum.merge(cell);
                if !by.path && *on_path > 0 && column.is_change() {
                    sum.recursive += cell.total(column);
                }
            }
            *on_path += encloses(row);
            path.push((row, node));
        }
        let order: Vec<_> = tree.walk(tree.root()).collect();
        Self {
            description: self.description.clone(),
            rows: order.into_iter().filter_map(|(node, _)| tree[node].take()).collect(),
            has_threads: self.has_threads && by.thread,
            rank: self.rank,
        }
        .evaluated()
    }
}

#[cfg(test)]
mod tests {
    use rocsys_config::Settings;

    use super::*;
    use crate::description::Unit;

    /// Each row is one call, with its thread, depth, label, inclusive and exclusive value.
    fn table() -> Table {
        let row = |(thread, depth, label, inclusive, exclusive): (_, _, &str, f64, f64)| {
            let mut cell = Cell::default();
            if inclusive > 0.0 {
                cell.inclusive.add(inclusive);
                cell.exclusive.add(exclusive);
            }
            Row::new(thread, depth, label.into(), &[cell])
        };
        let rows = [
            (0, 0, "a", 10.0, 1.0),
            (0, 1, "b", 9.0, 3.0),
            (0, 2, "a", 6.0, 6.0),
            (0, 1, "never", 0.0, 0.0),
            (1, 0, "a", 20.0, 15.0),
            (1, 1, "b", 5.0, 5.0),
        ];
        Table::new(Description::new("work", "", Unit::Count), rows.map(row).into())
    }

    fn shaped(given: &[(&str, &str)]) -> Vec<String> {
        let mut settings = Settings::default();
        given.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
        let table = table().shaped(&settings.tables);
        let show = |row: &Row| {
            let total = row.cells[0].total(&table.description().columns[0]);
            let (own, calls) = (row.cells[0].exclusive.sum(), row.calls());
            format!("{} {} {} {calls} {total} {own}", row.thread, row.depth, row.label)
        };
        table.rows().iter().map(show).collect()
    }

    #[test]
    fn settings_shape_the_rows_and_recursion_counts_once() {
        let (flat, collapse) = (("flat_profile", "on"), ("collapse_threads", "on"));
        assert_eq!(shaped(&[]).len(), 5);
        assert_eq!(shaped(&[collapse]), ["0 0 a 2 30 16", "0 1 b 2 14 8", "0 2 a 1 6 6"]);
        assert_eq!(shaped(&[flat, collapse]), ["0 0 a 3 30 22", "0 0 b 2 14 8"]);
        assert_eq!(
            shaped(&[flat]),
            ["0 0 a 2 10 7", "0 0 b 1 9 3", "1 0 a 1 20 15", "1 0 b 1 5 5"]
        );
        assert_eq!(shaped(&[("max_depth", "1"), collapse]), ["0 0 a 2 30 16", "0 1 b 2 14 14"]);
    }
}
