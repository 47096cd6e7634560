//! How long the single calls of each label took.

use rocsys_profile::NodeId;
use serde::{Deserialize, Serialize};

/// Durations that agree in this many bits after the first share a bucket, whose middle is then
/// within 1.6% of each.
const PRECISION_BITS: u32 = 5;

#[inline(always)]
fn bucket(ns: u64) -> usize {
    let shift = (ns | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
    ((u64::from(shift) << PRECISION_BITS) + (ns >> shift)) as usize
}

fn middle(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    (((bucket - (shift << PRECISION_BITS)) as u64) << shift) + (1_u64 << shift) / 2
}

/// It has buckets only from its shortest call to its longest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Histogram {
    first: usize,
    counts: Vec<u64>,
}

impl Histogram {
    #[inline(always)]
    fn add(&mut self, bucket: usize, calls: u64) {
        match self.counts.get_mut(bucket.wrapping_sub(self.first)) {
            Some(count) => *count += calls,
            None => self.widen(bucket, calls),
        }
    }

    #[cold]
    fn widen(&mut self, bucket: usize, calls: u64) {
        if bucket < self.first || self.counts.is_empty() {
            let missing = if self.counts.is_empty() { 1 } else { self.first - bucket };
            self.counts.splice(..0, std::iter::repeat_n(0, missing));
            self.first = bucket;
        }
        self.counts.resize(self.counts.len().max(bucket - self.first + 1), 0);
        self.counts[bucket - self.first] = calls;
    }

    pub fn merge(&mut self, other: &Self) {
        (other.first..).zip(&other.counts).for_each(|(bucket, &calls)| self.add(bucket, calls));
    }

    /// The shortest duration that this percentage of the calls does not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let mut rest = (self.counts.iter().sum::<u64>() * percent).div_ceil(100);
        let is_reached = |&calls: &u64| {
            rest = rest.saturating_sub(calls);
            rest == 0
        };
        self.counts.iter().position(is_reached).map(|place| middle(self.first + place))
    }
}

#[derive(Clone, Default)]
pub struct Latency {
    pub histogram: Histogram,
    pub max_ns: u64,
    /// When that call began, and the root of its thread.
    pub slowest: Option<(u64, NodeId)>,
}

impl Latency {
    pub fn scale(&mut self, factor: f64) {
        let scaled = |ns: u64| (ns as f64 * factor).round() as u64;
        let Histogram { first, counts } = std::mem::take(&mut self.histogram);
        for (place, calls) in (first..).zip(counts).filter(|it| it.1 > 0) {
            self.histogram.add(bucket(scaled(middle(place))), calls);
        }
        self.max_ns = scaled(self.max_ns);
    }
}

pub struct Latencies {
    pub by_label: Vec<Latency>,
    /// Calls that reach its ends are cut, and are left out.
    pub window_ns: (u64, u64),
}

impl Default for Latencies {
    fn default() -> Self {
        Self { by_label: Vec::new(), window_ns: (0, u64::MAX) }
    }
}

impl Latencies {
    #[inline(always)]
    pub fn add(&mut self, label: u32, ns: u64, (begin_ns, end_ns): (u64, u64), thread: NodeId) {
        if begin_ns > self.window_ns.0 && end_ns < self.window_ns.1 {
            let latency = &mut self.by_label[label as usize];
            latency.histogram.add(bucket(ns), 1);
            if ns >= latency.max_ns {
                (latency.max_ns, latency.slowest) = (ns, Some((begin_ns, thread)));
            }
        }
    }

    /// Whether calls that are shorter than this count wherever they lie, and none is the slowest.
    pub fn needs_no_times(&self, label: u32, ns: u64) -> bool {
        self.window_ns == (0, u64::MAX) && self.by_label[label as usize].max_ns >= ns
    }

    pub fn add_without_times(&mut self, label: u32, ns: u64, calls: u64) {
        self.by_label[label as usize].histogram.add(bucket(ns), calls);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_two_percent_at_any_scale_and_after_a_merge() {
        for scale in [1, 37, 1_000_003, 1 << 44] {
            let mut durations =
                Vec::from_iter((1..=1000_u64).map(|it| (it * 7919 % 1009).pow(2) * scale / 50));
            let mut halves = [Histogram::default(), Histogram::default()];
            (0..).zip(&durations).for_each(|(place, &ns)| halves[place % 2].add(bucket(ns), 1));
            let [mut all, other] = halves;
            all.merge(&other);
            durations.sort_unstable();
            for percent in 1..=100 {
                let exact = durations[percent as usize * 10 - 1];
                assert!(
                    all.percentile(percent).unwrap().abs_diff(exact) <= exact / 60,
                    "{percent}% of {scale}"
                );
            }
        }
    }
}
