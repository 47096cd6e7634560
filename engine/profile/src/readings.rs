//! From the readings of several components to the values of one call.

use std::ops::Range;

use crate::description::{Column, Description, Quantity, Unit};
use crate::table::Cell;

/// The readings of all components of a [`Layout`], at one moment.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readings {
    /// A bit for each component that could be read. The others keep their earlier readings.
    pub valid: u64,
    /// The readings, component by component.
    pub values: Vec<u64>,
    /// Readings from either side of a `fork` cannot be compared.
    pub process: u64,
}

impl Clone for Readings {
    fn clone(&self) -> Self {
        Self { values: self.values.clone(), ..*self }
    }

    /// Allocates nothing if the length is the same, so that measuring leaves the heap alone.
    fn clone_from(&mut self, other: &Self) {
        self.values.clone_from(&other.values);
        (self.valid, self.process) = (other.valid, other.process);
    }
}

impl Readings {
    /// For storage: `valid`, and then the values.
    pub fn to_words(&self) -> Vec<u64> {
        [&[self.valid], &self.values[..]].concat()
    }

    /// The reverse. `None` unless there are `count` values.
    pub fn from_words(words: &[u64], count: usize) -> Option<Self> {
        let (&valid, values) = words.split_first()?;
        (values.len() == count).then(|| Self { valid, values: values.into(), process: 0 })
    }
}

/// One call, from its start. It can be used again, which spares the allocations.
#[derive(Clone, Debug, Default)]
pub struct Lap {
    start: Readings,
    /// The changes while it was the innermost call.
    own: Vec<u64>,
    /// The changes while it was suspended.
    skipped: Vec<u64>,
}

fn add_changes(sums: &mut [u64], from: &Readings, to: &Readings) {
    for (sum, (from, to)) in sums.iter_mut().zip(from.values.iter().zip(&to.values)) {
        *sum = sum.wrapping_add(to.wrapping_sub(*from));
    }
}

impl Lap {
    /// Begins a call.
    #[inline]
    pub fn start(&mut self, now: &Readings) {
        self.start.clone_from(now);
        for sums in [&mut self.own, &mut self.skipped] {
            sums.clear();
            sums.resize(now.values.len(), 0);
        }
    }

    /// It was the innermost call between these readings.
    #[inline]
    pub fn spend(&mut self, from: &Readings, to: &Readings) {
        add_changes(&mut self.own, from, to);
    }

    /// It was suspended between these readings.
    pub fn skip(&mut self, from: &Readings, to: &Readings) {
        add_changes(&mut self.skipped, from, to);
    }

    /// The whole state, for storage. Recordings hold these words, so their meaning is fixed.
    pub fn to_words(&self) -> Vec<u64> {
        [&self.start.to_words()[..], &self.own, &self.skipped].concat()
    }

    /// The reverse. `None` unless its readings have `count` values.
    pub fn from_words(words: &[u64], count: usize) -> Option<Self> {
        let (start, changes) = words.split_at_checked(count + 1)?;
        let (own, skipped) =
            changes.split_at_checked(count).filter(|(_, rest)| rest.len() == count)?;
        Some(Self {
            start: Readings::from_words(start, count)?,
            own: own.into(),
            skipped: skipped.into(),
        })
    }
}

/// Where the readings and the columns of each of some components lie.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    descriptions: Vec<Description>,
    readings: Vec<Range<usize>>,
    columns: Vec<Range<usize>>,
}

fn end_to_end(lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
}

impl Layout {
    /// The most components that can be measured at once.
    pub const MAX_COMPONENTS: usize = u64::BITS as usize;

    /// `None` if there are more than [`Layout::MAX_COMPONENTS`].
    pub fn new(descriptions: Vec<Description>) -> Option<Self> {
        (descriptions.len() <= Self::MAX_COMPONENTS).then(|| Self {
            readings: end_to_end(descriptions.iter().map(Description::readings)),
            columns: end_to_end(descriptions.iter().map(|component| component.columns.len())),
            descriptions,
        })
    }

    /// The components.
    pub fn descriptions(&self) -> &[Description] {
        &self.descriptions
    }

    /// The columns of all components.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.descriptions.iter().flat_map(|component| &component.columns)
    }

    /// How many those are.
    pub fn column_count(&self) -> usize {
        self.columns.last().map_or(0, |last| last.end)
    }

    /// Which of them belong to the component with this index.
    pub fn columns_of(&self, component: usize) -> Range<usize> {
        self.columns[component].clone()
    }

    /// Where the readings of the component with this index lie.
    #[inline]
    pub fn readings_of(&self, component: usize) -> Range<usize> {
        self.readings[component].clone()
    }

    /// Readings of the right length, of which none is valid.
    pub fn blank_readings(&self) -> Readings {
        let count = self.readings.last().map_or(0, |last| last.end);
        Readings { values: vec![0; count], ..Readings::default() }
    }

    /// Ends a call. Gives `visit` the index of each column that was measured, and a cell with just
    /// this call in it. Returns whether that was every column.
    pub fn finish(&self, lap: &Lap, stop: &Readings, mut visit: impl FnMut(usize, Cell)) -> bool {
        let valid =
            if lap.start.process == stop.process { lap.start.valid & stop.valid } else { 0 };
        let mut is_whole = true;
        for (index, component) in self.descriptions.iter().enumerate() {
            let places = self.readings_of(index);
            if valid & 1 << index == 0 && !places.is_empty() {
                is_whole = false;
                continue;
            }
            let [start, stop, own, skipped] =
                [&lap.start.values, &stop.values, &lap.own, &lap.skipped]
                    .map(|all| &all[places.clone()]);
            let whole = |at: usize| stop[at].wrapping_sub(start[at]).wrapping_sub(skipped[at]);
            for (number, column) in self.columns_of(index).zip(&component.columns) {
                let mut cell = Cell::default();
                let (value, weight) = weighted_value(column, start, stop, whole);
                cell.inclusive.add_weighted(value, weight);
                let (value, weight) = weighted_value(column, start, stop, |at| own[at]);
                cell.exclusive.add_weighted(value, weight);
                visit(number, cell);
            }
        }
        is_whole
    }
}

#[inline]
fn weighted_value(
    column: &Column,
    start: &[u64],
    stop: &[u64],
    change: impl Fn(usize) -> u64,
) -> (f64, f64) {
    let change = |place| change(place) as i64 as f64;
    match column.quantity {
        Quantity::Change(place) if column.unit == Unit::Joules => (change(place) / 1e9, 1.0),
        Quantity::Change(place) => (change(place), 1.0),
        Quantity::AtStart(place) => (start[place] as f64, 1.0),
        Quantity::AtStop(place) => (stop[place] as f64, 1.0),
        Quantity::Calls => (1.0, 1.0),
        Quantity::Ratio(above, below) => {
            (column.unit.factor() * change(above) / change(below), change(below))
        }
        // Only totals give it a value.
        Quantity::Formula => (0.0, 0.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(valid: u64, values: &[u64]) -> Readings {
        Readings { valid, values: values.to_vec(), process: 0 }
    }

    fn layout() -> Layout {
        let work = Description::new("work", "", Unit::Bytes).columns([
            Column::new("change", Unit::Bytes, Quantity::Change(0)),
            Column::new("share", Unit::Percent, Quantity::Ratio(0, 1)),
            Column::new("level", Unit::Bytes, Quantity::AtStart(0)),
        ]);
        Layout::new(vec![work, Description::new("size", "", Unit::Bytes)]).unwrap()
    }

    fn finished(lap: &Lap, stop: &Readings) -> (bool, Vec<(usize, f64, f64)>) {
        let mut values = Vec::new();
        let keep = |column, cell: Cell| {
            values.push((column, cell.inclusive.mean(), cell.exclusive.mean()));
        };
        (layout().finish(lap, stop, keep), values)
    }

    #[test]
    fn callees_count_only_inclusively_and_suspension_not_at_all() {
        let [start, called, left, back, stop] =
            [[10, 0, 9], [11, 10, 9], [40, 40, 9], [900, 70, 9], [900, 90, 4]]
                .map(|values| readings(0b11, &values));
        let mut lap = Lap::default();
        lap.start(&start);
        lap.spend(&start, &called);
        lap.skip(&left, &back);
        let expected = vec![(0, 30.0, 1.0), (1, 50.0, 10.0), (2, 10.0, 10.0), (3, -5.0, 0.0)];
        assert_eq!(finished(&lap, &stop), (true, expected));
    }

    #[test]
    fn a_component_that_failed_at_either_end_gives_no_value() {
        let mut lap = Lap::default();
        lap.start(&readings(0b10, &[0, 0, 1]));
        assert_eq!(finished(&lap, &readings(0b11, &[5, 5, 3])), (false, vec![(3, 2.0, 0.0)]));
    }
}
