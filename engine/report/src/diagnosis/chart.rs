//! The activities of ranks and threads in bins of time, for the page.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::analysis::history::Group;

pub const MAX_ROWS: usize = 64;
const MAX_POINTS: usize = 24_000;
pub const MIN_POINTS: usize = 200;
const MIN_BIN_NS: u64 = 1_000_000;

/// The microseconds of each group of activities, and then those on the critical path.
pub type Cell = [u64; Group::ALL.len() + 1];
pub const ON_PATH: usize = Group::ALL.len();

/// Divides the time of a run evenly.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Bins {
    pub from_ns: u64,
    pub ns: u64,
    pub count: usize,
}

impl Bins {
    pub fn new(times_ns: &Range<u64>, members: usize) -> Self {
        let (span_ns, most) = (
            times_ns.end.saturating_sub(times_ns.start).max(1),
            if members <= 8 { 1024 } else { 256 },
        );
        let count = span_ns.div_ceil(MIN_BIN_NS).min(most);
        Self { from_ns: times_ns.start, ns: span_ns.div_ceil(count), count: count as usize }
    }

    pub fn of(&self, time_ns: u64) -> usize {
        ((time_ns.saturating_sub(self.from_ns) / self.ns) as usize).min(self.count - 1)
    }

    /// The bins of a stretch that ends at this time, each with its part of that.
    pub fn parts(&self, end_ns: u64, ns: f64) -> impl Iterator<Item = (usize, f64)> {
        let (first, last) = (self.of(end_ns.saturating_sub(ns as u64)), self.of(end_ns));
        let (end, width) = (end_ns.saturating_sub(self.from_ns) as f64, self.ns as f64);
        (first..=last).map(move |bin| {
            let from = if bin == first { end - ns } else { bin as f64 * width };
            (bin, if bin == last { end } else { (bin + 1) as f64 * width } - from)
        })
    }
}

/// The place of a row's first member in the job, and that of the row among that member's.
pub type RowId = (u32, u32);

#[derive(Default, Serialize, Deserialize)]
pub struct Row {
    pub title: String,
    pub cells: Vec<Cell>,
}

/// The time of one site in one cell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Point(pub u32, pub Group, pub bool, pub RowId, pub u32);

#[derive(Default, Serialize, Deserialize)]
pub struct Chart {
    pub bins: Bins,
    #[serde(with = "pairs")]
    pub rows: BTreeMap<RowId, Row>,
    /// Each has its site, its group, whether it is on the path, its row and its bin.
    pub points: Vec<(Point, f64)>,
}

/// JSON has only texts as keys.
mod pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, Row, RowId};

    pub fn serialize<S: Serializer>(
        rows: &BTreeMap<RowId, Row>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        output.collect_seq(rows)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(
        input: D,
    ) -> Result<BTreeMap<RowId, Row>, D::Error> {
        Vec::<(RowId, Row)>::deserialize(input).map(BTreeMap::from_iter)
    }
}

/// Leaves at most so many. The time of those that go is given to their neighbours, which mostly have the same site.
pub fn thin(points: &mut Vec<(Point, f64)>, most: usize) {
    points.sort_unstable_by_key(|it| it.0);
    points.dedup_by(|next, kept| {
        let is_same = next.0 == kept.0;
        kept.1 += if is_same { next.1 } else { 0.0 };
        is_same
    });
    if points.len() <= most {
        return;
    }
    let (step, mut carried) = (points.iter().map(|it| it.1).sum::<f64>() / most as f64, 0.5);
    points.retain_mut(|(_, ns)| {
        carried += *ns / step;
        (*ns, carried) = (carried.floor() * step, carried.fract());
        *ns > 0.0
    });
}

impl Chart {
    /// Leaves so few points that those of all `members` fit on the page.
    pub fn thin(&mut self, members: usize) {
        thin(&mut self.points, (MAX_POINTS / members).max(MIN_POINTS));
    }

    /// `site` gives the number here of each of the other's sites.
    pub fn add(&mut self, other: Self, site: impl Fn(u32) -> u32) {
        self.bins = other.bins;
        for (id, Row { title, cells }) in other.rows {
            let own = self
                .rows
                .entry(id)
                .or_insert_with(|| Row { title, cells: vec![Cell::default(); cells.len()] });
            own.cells
                .as_flattened_mut()
                .iter_mut()
                .zip(cells.as_flattened())
                .for_each(|(sum, us)| *sum = sum.saturating_add(*us));
        }
        self.points.extend(
            other
                .points
                .into_iter()
                .map(|(it, ns)| (Point(site(it.0), it.1, it.2, it.3, it.4), ns)),
        );
        if self.points.len() > 8 * MAX_POINTS {
            self.thin(1);
        }
    }
}
