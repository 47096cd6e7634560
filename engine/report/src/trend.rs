//! A value over time, in a fixed amount of memory.

use std::collections::BTreeMap;

const MAX_POINTS: usize = 200;
const FIRST_BITS: u32 = 16;

/// The means over equal stretches of time, which double whenever there are too many.
#[derive(Default)]
pub struct Trend {
    doublings: u32,
    /// The count of each stretch's values, the sum of their times, and their own sum.
    stretches: BTreeMap<u64, [f64; 3]>,
}

impl Trend {
    fn add_to(&mut self, stretch: u64, more: [f64; 3]) {
        self.stretches
            .entry(stretch)
            .or_default()
            .iter_mut()
            .zip(more)
            .for_each(|(sum, more)| *sum += more);
    }

    pub fn add(&mut self, time_ns: u64, value: f64) {
        if value.is_finite() {
            self.add_to(time_ns >> FIRST_BITS >> self.doublings, [1.0, time_ns as f64, value]);
        }
        while self.stretches.len() > MAX_POINTS {
            self.doublings += 1;
            std::mem::take(&mut self.stretches)
                .into_iter()
                .for_each(|(stretch, sums)| self.add_to(stretch / 2, sums));
        }
    }

    /// The time and the value of each.
    pub fn points(&self) -> impl Iterator<Item = (u64, f64)> {
        self.stretches
            .values()
            .map(|[count, times, values]| ((times / count) as u64, values / count))
            .filter(|it| it.1.is_finite())
    }
}
