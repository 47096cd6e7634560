//! Which calls get a slice.

use serde::{Deserialize, Serialize};

/// Durations that agree in this many leading bits share a bucket, so it is under 1% wide.
const PRECISION_BITS: u32 = 7;
const BUCKETS: usize = 58 << PRECISION_BITS;

/// A histogram of the durations of calls.
pub struct Durations(Vec<u64>);

impl Default for Durations {
    fn default() -> Self {
        Self(vec![0; BUCKETS])
    }
}

#[inline]
fn bucket(duration: u64) -> usize {
    let shift = (duration | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
    ((u64::from(shift) << PRECISION_BITS) + (duration >> shift)) as usize
}

impl Durations {
    #[inline]
    pub fn add(&mut self, duration: u64, calls: u64) {
        self.0[bucket(duration)] += calls;
    }

    /// The buckets that have calls, each with their number.
    pub fn used(&self) -> Vec<(usize, u64)> {
        self.0.iter().copied().enumerate().filter(|&(_, calls)| calls > 0).collect()
    }

    pub fn add_used(&mut self, used: &[(usize, u64)]) {
        for &(bucket, calls) in used {
            self.0.get_mut(bucket).into_iter().for_each(|sum| *sum = sum.saturating_add(calls));
        }
    }

    /// Keeps the `count` longest of these calls.
    pub fn filter_for_longest(&self, count: u64) -> Filter {
        let mut quota = count;
        for (boundary, &calls) in self.0.iter().enumerate().rev() {
            if calls > quota {
                return Filter { boundary, quota, ..Filter::ALL };
            }
            quota -= calls;
        }
        Filter::ALL
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Filter {
    from_ns: u64,
    to_ns: u64,
    /// Calls in higher buckets are kept, and of those in this one the first `quota`.
    boundary: usize,
    quota: u64,
}

impl Filter {
    pub const ALL: Self = Self::window(0, u64::MAX);
    pub const NONE: Self = Self { boundary: BUCKETS, ..Self::ALL };

    pub const fn window(from_ns: u64, to_ns: u64) -> Self {
        Self { from_ns, to_ns, boundary: 0, quota: u64::MAX }
    }

    /// Splits off the filter for some of the calls, which have these [`Durations::used`].
    pub fn share_for(&mut self, used: &[(usize, u64)]) -> Self {
        if self.quota == u64::MAX {
            return *self;
        }
        let calls = used.iter().find(|&&(bucket, _)| bucket == self.boundary).map_or(0, |it| it.1);
        let quota = self.quota.min(calls);
        self.quota -= quota;
        Self { quota, ..*self }
    }

    pub fn is_window(&self) -> bool {
        (self.from_ns, self.to_ns) != (0, u64::MAX)
    }

    pub fn keeps_any(&self) -> bool {
        self.boundary < BUCKETS
    }

    /// Whether it keeps no call that is shorter than this.
    pub fn drops_below(&self, ns: u64) -> bool {
        bucket(ns) <= self.boundary
    }

    pub fn spans(&self, time_ns: u64) -> bool {
        (self.from_ns..=self.to_ns).contains(&time_ns)
    }

    pub fn overlaps(&self, begin_ns: u64, end_ns: u64) -> bool {
        end_ns >= self.from_ns && begin_ns <= self.to_ns
    }

    /// `depth` counts the call and its callers, for which some of the quota is held back.
    #[inline]
    pub fn keeps(&mut self, begin_ns: u64, end_ns: u64, depth: usize) -> bool {
        let bucket = bucket(end_ns - begin_ns);
        if bucket < self.boundary || end_ns < self.from_ns || begin_ns > self.to_ns {
            return false;
        }
        let takes_quota = bucket == self.boundary && self.quota >= depth as u64;
        self.quota -= u64::from(takes_quota);
        takes_quota || bucket > self.boundary
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_rise_with_the_duration_up_to_the_largest() {
        let durations = (0..64).flat_map(|bit| [(1_u64 << bit) - 1, 1 << bit]).chain([u64::MAX]);
        assert!(durations.map(bucket).is_sorted());
        assert_eq!(
            (bucket(255), bucket(256), bucket(257), bucket(u64::MAX)),
            (255, 256, 256, BUCKETS - 1)
        );
    }

    #[test]
    fn equal_durations_fill_the_limit_instead_of_all_being_dropped() {
        let calls: Vec<u64> = [50; 100].into_iter().chain([9_000, 7, 80_000]).collect();
        let mut durations = Durations::default();
        calls.iter().for_each(|&call| durations.add(call, 1));
        let mut filter = durations.filter_for_longest(5);
        let kept: Vec<_> = calls.into_iter().filter(|&call| filter.keeps(0, call, 1)).collect();
        assert_eq!(kept, [50, 50, 50, 9_000, 80_000]);
    }
}
