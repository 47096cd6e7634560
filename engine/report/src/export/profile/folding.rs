//! Keeps the files of a profile small enough to be opened.

use std::sync::Arc;

use rocsys_profile::description::Unit;
use rocsys_profile::table::{Row, Table};
use rocsys_profile::{CallTree, NodeId};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

/// The row that stands for the least paths below its parent.
const FOLDED: &str = "[folded]";

/// So many paths are kept in any case. A further one needs this much time, if it has a time.
const FEW_PATHS: usize = 500;
const MIN_NS: f64 = 1e6;

/// The path of each row, and the paths with their weights. That is the largest amount of the path
/// or of any below it, so one that is kept has its callers kept too, whatever is measured.
fn weighed_paths(rows: &[Row], column: usize) -> (Vec<NodeId>, CallTree<f64>) {
    let (mut paths, mut numbers) = (CallTree::<f64>::new(), FxHashMap::default());
    let mut above = vec![paths.root()];
    let mut path_of = |row: &'_ Row| {
        let fresh = numbers.len() as u32;
        above.truncate(row.depth + 1);
        let path =
            paths.child(above[above.len() - 1], *numbers.entry(row.label.clone()).or_insert(fresh));
        paths[path] += row.cells.get(column).map_or(0.0, |cell| cell.inclusive.sum().abs());
        above.push(path);
        path
    };
    let of_rows = Vec::from_iter(rows.iter().map(&mut path_of));
    for &path in of_rows.iter().rev() {
        let caller = paths.parent(path);
        paths[caller] = paths[caller].max(paths[path]);
    }
    (of_rows, paths)
}

/// Whether each row is kept. A path that is kept has its rows on all threads.
fn choose(table: &Table, most: usize) -> Vec<bool> {
    let columns = &table.description().columns;
    let column = columns.iter().position(|it| it.formula.is_none()).unwrap_or(0);
    let (of_rows, paths) = weighed_paths(table.rows(), column);
    let is_time = columns.get(column).is_some_and(|it| it.unit == Unit::Nanoseconds);
    let mut order = Vec::from_iter(paths.walk(paths.root()).skip(1).map(|(path, _)| path));
    // The sort is stable, so callers stay before callees of the same weight.
    order.dyn_sort_by(|&a, &b| paths[b].total_cmp(&paths[a]));
    let telling = order.partition_point(|&path| !is_time || paths[path] >= MIN_NS);
    let mut is_kept = vec![false; paths.paths() + 1];
    for path in order.into_iter().take(telling.max(FEW_PATHS).min(most)) {
        is_kept[path.index()] = true;
    }
    let rows = table.rows().iter().zip(of_rows);
    rows.map(|(row, path)| is_kept[path.index()] || row.depth == 0 || row.is_overhead()).collect()
}

/// The table with at most its `most` largest paths, and how many rows it lacks. Below each row that has lost
/// callees, one more has their calls and their amounts, so no other row's amounts change.
pub fn fold(table: Table, most: usize) -> (Table, usize) {
    let rows = table.rows();
    if most == 0 || rows.len() <= most.min(FEW_PATHS) {
        return (table, 0);
    }
    let (is_kept, label) = (choose(&table, most), Arc::<str>::from(FOLDED));
    // For each depth of the current path, the row for the callees that are folded there.
    let (mut kept, mut open, mut folded) = (Vec::new(), Vec::<Option<Row>>::new(), 0);
    for (row, is_kept) in rows.iter().zip(is_kept) {
        kept.extend(open.drain(open.len().min(row.depth)..).rev().flatten());
        if is_kept && open.len() == row.depth {
            kept.push(row.clone());
            open.push(None);
            continue;
        }
        folded += 1;
        // One that is deeper is in the amounts of a row that has been folded.
        if let Some(sum) = open.get_mut(row.depth - 1) {
            let blank = || vec![Default::default(); row.cells.len()];
            let sum =
                sum.get_or_insert_with(|| Row::new(row.thread, row.depth, label.clone(), &blank()));
            sum.is_estimate |= row.is_estimate;
            sum.counted = sum.counted.saturating_add(row.counted);
            for (sum, cell) in sum.cells.iter_mut().zip(&row.cells) {
                sum.merge(cell);
                sum.exclusive = sum.inclusive;
            }
        }
    }
    kept.extend(open.into_iter().rev().flatten());
    (table.with_rows(kept), folded)
}

#[cfg(test)]
mod tests {
    use rocsys_core::Component;
    use rocsys_core::component::built_in::WallClock;
    use rocsys_profile::table::Cell;

    use super::*;

    #[test]
    fn the_least_paths_are_added_up_below_their_callers() {
        let row = |(depth, label, own, total): (usize, &str, f64, f64)| {
            let mut cell = Cell::default();
            cell.exclusive.add(own);
            cell.inclusive.add(total);
            Row::new(0, depth, label.into(), &[cell])
        };
        let rows = [
            (0, "main", 1.0, 100.0),
            (1, "a", 2.0, 5.0),
            (2, "below a", 3.0, 3.0),
            (1, "big", 80.0, 90.0),
            (2, "b", 4.0, 4.0),
            (2, "c", 6.0, 6.0),
            (1, "d", 4.0, 4.0),
        ];
        let (table, folded) = fold(Table::new(WallClock.describe(), rows.map(row).into()), 3);
        let shown = |row: &Row| {
            (row.depth, row.label.to_string(), row.calls(), row.cells[0].exclusive.sum() as u64)
        };
        let expected = [
            (0, "main", 1, 1),
            (1, "big", 1, 80),
            (2, "c", 1, 6),
            (2, FOLDED, 1, 4),
            (1, FOLDED, 2, 9),
        ];
        let expected = expected.map(|(depth, label, calls, own)| (depth, label.into(), calls, own));
        assert_eq!((Vec::from_iter(table.rows().iter().map(shown)), folded), (expected.into(), 4));
    }
}
