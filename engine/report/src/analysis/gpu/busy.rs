//! The time for which a device had any work, in memory that does not grow with the work.

/// Work may come this much out of order.
const WINDOW: usize = 1 << 18;
const MAX_BINS: usize = 1 << 18;

/// The idle time of all devices together, in bins that grow wider as the run goes on.
#[derive(Clone, Default)]
pub struct Gaps {
    start_ns: Option<u64>,
    bits: u32,
    bins: Vec<u64>,
}

impl Gaps {
    /// Must come before the first gap.
    pub(super) fn begin_by(&mut self, time_ns: u64) {
        if self.bins.is_empty() {
            self.start_ns = Some(self.start_ns.map_or(time_ns, |start_ns| start_ns.min(time_ns)));
        }
    }

    pub(super) fn add(&mut self, from_ns: u64, to_ns: u64) {
        let [mut from_ns, to_ns] =
            [from_ns, to_ns].map(|ns| ns.saturating_sub(self.start_ns.unwrap_or(0)).min(1 << 62));
        while to_ns >> self.bits >= MAX_BINS as u64 {
            self.bins = self
                .bins
                .chunks(2)
                .map(|pair| pair.iter().copied().fold(0, u64::saturating_add))
                .collect();
            self.bits += 1;
        }
        self.bins.resize(self.bins.len().max((to_ns >> self.bits) as usize + 1), 0);
        while from_ns < to_ns {
            let bin = from_ns >> self.bits;
            let end_ns = to_ns.min((bin + 1) << self.bits);
            self.bins[bin as usize] = self.bins[bin as usize].saturating_add(end_ns - from_ns);
            from_ns = end_ns;
        }
    }

    /// Gives a function that tells the idle time up to any moment.
    pub fn into_clock(mut self) -> impl Fn(u64) -> u64 {
        let mut sum = 0_u64;
        self.bins.iter_mut().for_each(|bin| sum = sum.saturating_add(std::mem::replace(bin, sum)));
        self.bins.push(sum);
        move |time_ns| {
            let elapsed_ns = time_ns.saturating_sub(self.start_ns.unwrap_or(0));
            let bin = (elapsed_ns >> self.bits) as usize;
            let Some(&[before, after, ..]) = self.bins.get(bin..) else { return sum };
            before
                + ((u128::from(after - before) * u128::from(elapsed_ns & ((1 << self.bits) - 1)))
                    >> self.bits) as u64
        }
    }
}

/// The times are from the device's first work to its last.
#[derive(Default)]
pub struct Busy {
    pub busy_ns: u64,
    pub idle_ns: u64,
    /// Whether some work came too late to be counted.
    pub is_rough: bool,
    waiting: Vec<(u64, u64)>,
    /// The last beginning and the latest end of the work that is settled.
    settled: Option<(u64, u64)>,
}

impl Busy {
    /// `gap` is given the start and the end of each time without work, in order.
    pub fn add(&mut self, begin_ns: u64, end_ns: u64, gap: impl FnMut(u64, u64)) {
        self.waiting.push((begin_ns, end_ns));
        if self.waiting.len() >= 2 * WINDOW {
            self.settle(WINDOW, gap);
        }
    }

    /// All but the latest few.
    pub fn settle(&mut self, kept: usize, mut gap: impl FnMut(u64, u64)) {
        self.waiting.sort();
        for (begin_ns, end_ns) in self.waiting.drain(..self.waiting.len() - kept) {
            let (last_ns, reached_ns) = self.settled.unwrap_or((begin_ns, begin_ns));
            self.is_rough |= begin_ns < last_ns;
            if begin_ns > reached_ns {
                self.idle_ns += begin_ns - reached_ns;
                gap(reached_ns, begin_ns);
            }
            self.busy_ns += end_ns.saturating_sub(begin_ns.max(reached_ns));
            self.settled = Some((begin_ns.max(last_ns), end_ns.max(reached_ns)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_work_counts_once_in_any_order() {
        let (mut busy, mut gaps) = (Busy::default(), Gaps::default());
        for (begin_ms, end_ms) in [(70, 80), (10, 30), (20, 40), (22, 25)] {
            gaps.begin_by(begin_ms << 20);
            busy.add(begin_ms << 20, end_ms << 20, |from, to| gaps.add(from, to));
        }
        busy.settle(0, |from, to| gaps.add(from, to));
        assert_eq!((busy.busy_ns >> 20, busy.idle_ns >> 20, busy.is_rough), (40, 30, false));
        let clock = gaps.into_clock();
        assert_eq!([0, 40, 50, 75, 999].map(|ms| clock(ms << 20) >> 20), [0, 0, 10, 30, 30]);
    }
}
