//! The rows of the profile.

use std::sync::Arc;

use rocsys_profile::NodeId;
use rocsys_profile::description::Quantity;
use rocsys_profile::table::{Cell, OVERHEAD_LABEL, Row, Table};
use rocsys_sort::DynSort;

use super::{Profile, inherited};
use crate::components::Source;
use crate::programs::ProcessPrograms;

/// Upstream's name for the root of every thread but the first.
const THREAD_ROOT: &str = "start_thread";
/// Holds the counted calls of the functions that have several paths.
const ANY_CALLER: &str = "[any caller]";

fn overhead_row(thread: u32, depth: usize, ns: u64) -> Row {
    let mut cell = Cell::default();
    cell.inclusive = cell.inclusive.with_sum(ns as f64, 0);
    cell.exclusive = cell.inclusive;
    Row::new(thread, depth, OVERHEAD_LABEL.into(), &[cell]).with_estimate(true)
}

/// A program reads its own components only in its regions, so other calls get no row.
fn keep_measured(rows: &mut Vec<Row>) {
    let mut depths = Vec::new();
    rows.retain_mut(|row| {
        depths.truncate(depths.partition_point(|&depth| depth < row.depth));
        let (recorded_depth, is_kept) =
            (std::mem::replace(&mut row.depth, depths.len()), row.calls() > 0);
        depths.extend(is_kept.then_some(recorded_depth));
        is_kept
    });
}

impl Profile {
    /// The calls of all processes, without rows for whole threads.
    pub fn calls_of_all(&self, source: Source) -> Table {
        self.table(source, self.programs.shown(), false)
    }

    /// The calls of one process, without rows for whole threads.
    pub fn calls_of(&self, source: Source, process: &ProcessPrograms) -> Table {
        self.table(source, self.programs.shown_of(process), false)
    }

    /// A row stands for each whole thread, if the recording began with the run.
    pub fn table_of(&self, source: Source, process: &ProcessPrograms) -> Table {
        self.table(source, self.programs.shown_of(process), self.programs.have_roots)
    }

    fn table(
        &self,
        source: Source,
        programs: impl IntoIterator<Item = u32>,
        has_roots: bool,
    ) -> Table {
        let description = self.components.description(source);
        let (layout, blank) =
            (&self.components.layout, vec![Cell::default(); description.columns.len()]);
        let cells = |node: NodeId| match source {
            Source::Clock => std::slice::from_ref(&self.tree[node]),
            Source::Declared(index) => self.declared.cells(index, node).unwrap_or(&blank),
            Source::Readings(index) => {
                let all = self.measured.get(node.index() * layout.column_count()..);
                all.and_then(|all| all.get(layout.columns_of(index))).unwrap_or(&blank)
            }
        };
        let only_counts =
            description.columns.iter().all(|it| matches!(it.quantity, Quantity::Calls));
        let counted_row = |thread, label: u32, calls| {
            let label = self.labels[label as usize].clone();
            let mut row = Row::new(thread, usize::from(has_roots), label, &blank);
            if !only_counts {
                return row.with_counted(calls);
            }
            for cell in &mut row.cells {
                cell.inclusive.add_repeated(1.0, calls);
                cell.exclusive = cell.inclusive;
            }
            row
        };
        let mut threads = Vec::from_iter(programs.into_iter().flat_map(|it| self.threads_of(it)));
        threads.retain(|&(id, root)| self.is_shown(id, root));
        threads.dyn_sort_by_key(|(id, _)| id.number);
        let (mut rows, thread_root) = (Vec::new(), Arc::<str>::from(THREAD_ROOT));
        for (id, root) in threads {
            let root_label = match id.number {
                0 => self.programs[id.program].record.name.as_str().into(),
                _ => thread_root.clone(),
            };
            let row = |depth: usize, label: Option<u32>, cells: &[Cell]| {
                let label = match label {
                    _ if depth == 0 => root_label.clone(),
                    Some(label) => self.labels[label as usize].clone(),
                    None => ANY_CALLER.into(),
                };
                Row::new(id.number, depth - usize::from(!has_roots), label, cells)
            };
            let (skipped, first) = (usize::from(!has_roots), rows.len());
            if source == Source::Clock && !root.estimated.is_empty() {
                rows.extend(root.estimated.iter().skip(skipped).map(|path| {
                    let row = row(path.depth, path.label, &[path.cell]);
                    row.with_counted(path.counted).with_estimate(path.is_estimate)
                }));
            } else {
                let nodes = self.tree.walk(root.node).skip(skipped);
                rows.extend(
                    nodes.map(|(node, depth)| row(depth, Some(self.tree.label(node)), cells(node))),
                );
                rows.extend(
                    root.counted
                        .iter()
                        .map(|(&label, &calls)| counted_row(id.number, label, calls)),
                );
            }
            if id.number > 0 && !self.inherited.is_empty() {
                inherited::add_totals(&mut rows[first + usize::from(has_roots)..], &description);
            }
            if source == Source::Clock && root.overhead_ns > 0 {
                rows.push(overhead_row(id.number, usize::from(has_roots), root.overhead_ns));
            }
        }
        if matches!(source, Source::Declared(_)) {
            keep_measured(&mut rows);
        }
        Table::new(description, rows)
    }
}
