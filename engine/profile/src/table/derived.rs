//! Columns that are formulas. Each is worked out from a row's totals whenever rows have changed, so a
//! ratio over calls and threads is the ratio of their totals.

use rustc_hash::FxHashMap;

use super::{Cell, Row, Table};
use crate::description::{Column, Description};
use crate::formula::CLOCKS;
use crate::{Evaluator, Statistics};

/// A number for each row, which rows of any table share if they stand for the same calls.
#[derive(Default)]
struct Paths<'a>(FxHashMap<(u32, Option<usize>, &'a str, u32), usize>);

impl<'a> Paths<'a> {
    fn of(&mut self, rows: &'a [Row]) -> Vec<usize> {
        // A table with a row for each call has a path many times.
        let (mut above, mut seen) = (Vec::new(), FxHashMap::<_, u32>::default());
        let number = |row: &'a Row| {
            above.truncate(row.depth);
            let (caller, fresh) = (above.last().copied(), self.0.len());
            let turn = seen.entry((row.thread, caller, &*row.label)).or_default();
            *turn += 1;
            let number = *self.0.entry((row.thread, caller, &row.label, *turn)).or_insert(fresh);
            above.push(number);
            number
        };
        rows.iter().map(number).collect()
    }
}

/// The table and the place of each column that a formula needs, also through other formulas. `None` if
/// one is not there.
fn operands(column: &Column, inputs: &[&Table]) -> Option<Vec<(usize, usize)>> {
    let find_in = |table: usize, name: &str| {
        Some((table, inputs[table].description.columns.iter().position(|it| it.name == name)?))
    };
    let find = |name: &str| (0..inputs.len()).find_map(|table| find_in(table, name));
    let (mut needed, mut waiting) = (Vec::new(), vec![column]);
    while let Some(column) = waiting.pop() {
        for operand in column.formula.iter().flat_map(|it| it.operands()) {
            let (table, place) = match operand.is_time() {
                true => CLOCKS.into_iter().find_map(find),
                false => find(&operand.name),
            }?;
            if !needed.contains(&(table, place)) {
                needed.push((table, place));
                waiting.push(&inputs[table].description.columns[place]);
            }
        }
    }
    for (table, _) in needed.clone() {
        let columns = inputs[table].description.columns.iter().enumerate();
        needed.extend(columns.filter(|it| it.1.caveat.is_some()).map(|(place, _)| (table, place)));
    }
    Some(needed)
}

impl Table {
    /// The table of a description whose columns are formulas, with their operands from `inputs`. Its
    /// rows are those of the first input that it needs. It lacks the formulas whose operands are not all there.
    pub fn derive(description: &Description, inputs: &[&Self]) -> Option<Self> {
        let (mut description, mut needed) = (description.clone(), Vec::new());
        description
            .columns
            .retain(|it| operands(it, inputs).map(|own| needed.extend(own)).is_some());
        needed.sort_unstable();
        needed.dedup();
        let (base, mut paths) = (inputs[needed.first()?.0], Paths::default());
        let of_base = paths.of(&base.rows);
        let mut rows_by_path = FxHashMap::<usize, FxHashMap<usize, &Row>>::default();
        for &(table, _) in &needed {
            let rows = &inputs[table].rows;
            rows_by_path
                .entry(table)
                .or_insert_with(|| paths.of(rows).into_iter().zip(rows).collect());
        }
        let row = |(row, path): (&Row, usize)| {
            // An estimate covers calls that the other operands lack.
            let cell = |&(table, place): &(usize, usize)| {
                let own = rows_by_path[&table].get(&path);
                own.filter(|it| !it.is_estimate || it.counted == row.counted && row.is_estimate)
                    .map_or(Cell::default(), |it| it.cells[place])
            };
            let formulas = description.columns.iter().map(|_| Cell::default());
            Row { cells: formulas.chain(needed.iter().map(cell)).collect(), ..row.clone() }
        };
        let rows = base.rows.iter().zip(of_base).map(row).collect();
        description.columns.extend(
            needed
                .iter()
                .map(|&(table, place)| inputs[table].description.columns[place].clone().operand()),
        );
        Some(Self::new(description, rows))
    }

    pub(super) fn evaluated(mut self) -> Self {
        let columns = &self.description.columns;
        let evaluator = Evaluator::new(columns);
        if evaluator.is_empty() {
            return self;
        }
        for row in &mut self.rows {
            let measured = || row.cells.iter().zip(columns).filter(|it| it.1.formula.is_none());
            let calls = measured().map(|(cell, _)| cell.inclusive.count()).max().unwrap_or(0);
            let [totals, owns] = [Cell::total, Cell::own].map(|side| {
                let value = |(cell, column): (&Cell, &Column)| {
                    let is_known = cell.inclusive.count() > 0 || cell.inclusive.sum() != 0.0;
                    if is_known { side(cell, column) } else { f64::NAN }
                };
                let mut values = Vec::from_iter(row.cells.iter().zip(columns).map(value));
                evaluator.fill(&mut values);
                values
            });
            for place in (0..columns.len()).filter(|&it| columns[it].formula.is_some()) {
                let [inclusive, exclusive] =
                    [totals[place], owns[place]].map(|it| Statistics::of_formula(it, calls));
                row.cells[place] = Cell { inclusive, exclusive, recursive: 0.0 };
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::description::Unit;
    use crate::formula::Formula;

    /// Each row is one call, with its thread, depth, label and value.
    fn table(name: &str, rows: &[(u32, usize, &str, f64)]) -> Table {
        let row = |&(thread, depth, label, value): &(_, _, &str, f64)| {
            let mut cell = Cell::default();
            cell.inclusive.add(value);
            cell.exclusive.add(value);
            Row::new(thread, depth, label.into(), &[cell])
        };
        Table::new(Description::new(name, "", Unit::Count), rows.iter().map(row).collect())
    }

    fn metric(text: &str) -> Description {
        let formula = Formula::from_stored(text).unwrap();
        Description::of_formulas("metric", "", [Column::derived("metric", Unit::Ratio, formula)])
    }

    fn values(table: &Table) -> Vec<Option<f64>> {
        let column = &table.description.columns[0];
        let value = |row: &Row| Some(row.cells[0].total(column)).filter(|it| !it.is_nan());
        table.rows.iter().map(value).collect()
    }

    #[test]
    fn a_formula_over_merged_rows_is_that_of_their_totals() {
        let work = table("work", &[(0, 0, "f", 1.0), (0, 1, "g", 5.0), (1, 0, "f", 29.0)]);
        let time = table("wall_clock", &[(0, 0, "f", 1e9), (1, 0, "h", 1e9), (1, 0, "f", 9e9)]);
        let derived = Table::derive(&metric("work * work / time"), &[&work, &time]).unwrap();
        assert_eq!(values(&derived), [Some(1.0), None, Some(29.0 * 29.0 / 9.0)]);
        assert_eq!(values(&derived.by_label()), [Some(90.0), None]);
        assert_eq!(derived.by_label().rows[0].calls(), 2);
        assert_eq!(Table::derive(&metric("work / absent"), &[&work, &time]), None);
    }
}
