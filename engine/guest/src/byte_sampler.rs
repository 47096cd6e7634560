//! Chooses the blocks of the heap that are recorded.
//!
//! The bytes that a thread allocates form a stream, which is cut into strata with one random point in
//! each. A block that covers points stands for their strata, so its expected weight is its size.
//! A block that is sure to cover a point is taken out of the stream, and stands for itself.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const MIN_STRATUM: u64 = 256;
/// Twice this is 1 MiB, from which size on every block is exact.
const MAX_DOUBLINGS: u64 = 11;
/// A process may take one sample in so many ticks for ever, which costs it about a hundredth of that time.
const TICKS_PER_SAMPLE: u64 = 1 << 17;
/// Strata double whenever it is so many more samples ahead of that.
const SAMPLES_PER_DOUBLING: u64 = 2048;

/// Keeps the rate of a process's samples down, as a leaky bucket.
pub struct Pace {
    /// When the samples so far would have been taken at the lasting rate.
    due: AtomicU64,
}

impl Pace {
    pub const fn new() -> Self {
        Self { due: AtomicU64::new(0) }
    }

    /// For a sample that has cost as much as so many more.
    pub fn charge(&self, samples: u64) {
        self.due.fetch_add(samples * TICKS_PER_SAMPLE, Relaxed);
    }

    /// Counts a sample, and gives the size that strata should have. A lost update does no harm.
    fn next_stratum(&self, now: u64) -> u64 {
        const STEP: u64 = TICKS_PER_SAMPLE * SAMPLES_PER_DOUBLING;
        let lead = self.due.load(Relaxed).saturating_sub(now).min((MAX_DOUBLINGS + 1) * STEP);
        self.due.store(now.wrapping_add(lead + TICKS_PER_SAMPLE), Relaxed);
        MIN_STRATUM << (lead / STEP).min(MAX_DOUBLINGS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Skipped,
    Exact,
    /// With the bytes for which it stands.
    Sampled(u32),
}

/// That of one thread. It starts as all zeros.
#[derive(Default)]
#[repr(C)]
pub struct ByteSampler {
    /// The bytes up to the next point. The entries of the allocator subtract each size from it, and
    /// take the slow path if that reaches the point. They expect it first.
    gap: Cell<u64>,
    /// The size of that point's stratum, and its bytes after the point.
    stratum: Cell<u64>,
    rest: Cell<u64>,
    /// No gap is longer than this.
    exact_from: Cell<u64>,
    random: Cell<u64>,
}

impl ByteSampler {
    /// Goes on to the point in the next stratum, and returns the distance to it.
    fn advance(&self, stratum: u64) -> u64 {
        self.random.set(self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let product =
            u128::from(self.random.get()) * u128::from(self.random.get() ^ 0xe703_7ed1_a0b4_28db);
        let point = 1 + (product as u64 ^ (product >> 64) as u64) % stratum;
        self.exact_from.set(self.stratum.replace(stratum) + stratum);
        self.rest.replace(stratum - point) + point
    }

    fn restart(&self, stratum: u64) -> u64 {
        self.rest.set(0);
        self.stratum.set(stratum);
        self.advance(stratum)
    }

    /// For a block whose size has been subtracted from the gap. `now` is a reading of the clock of events.
    pub fn choose(&self, bytes: u64, pace: &Pace, now: u64) -> Choice {
        let mut gap = self.gap.get().wrapping_add(bytes);
        if self.stratum.get() == 0 {
            self.random.set(now ^ core::ptr::from_ref(self) as u64);
            gap = self.restart(pace.next_stratum(now));
        }
        if gap > bytes {
            self.gap.set(gap - bytes);
            return Choice::Skipped;
        }
        // A sudden fall would put many points into the next block.
        let stratum = pace.next_stratum(now).max(self.stratum.get() / 2);
        if bytes >= self.exact_from.get() {
            self.gap.set(if stratum == self.stratum.get() { gap } else { self.restart(stratum) });
            return Choice::Exact;
        }
        let mut weight = 0;
        while gap <= bytes {
            weight += self.stratum.get();
            gap += self.advance(stratum);
        }
        self.gap.set(gap - bytes);
        Choice::Sampled(weight as u32)
    }

    /// Sends the next block to the slow path too.
    pub fn choose_all(&self) -> Choice {
        self.gap.set(0);
        Choice::Exact
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimates for blocks of these sizes, which come in turn, and how many were recorded.
    fn estimates<const N: usize>(sizes: [u64; N], rounds: u64, ticks: u64) -> ([u64; N], u64) {
        let (sampler, pace, mut sums, mut recorded) =
            (ByteSampler::default(), Pace::new(), [0; N], 0);
        for round in 1..=rounds {
            for (sum, bytes) in sums.iter_mut().zip(sizes) {
                let gap = sampler.gap.replace(sampler.gap.get().wrapping_sub(bytes));
                *sum += match (gap <= bytes).then(|| sampler.choose(bytes, &pace, round * ticks)) {
                    None | Some(Choice::Skipped) => continue,
                    Some(Choice::Exact) => bytes,
                    Some(Choice::Sampled(weight)) => weight.into(),
                };
                recorded += 1;
            }
        }
        (sums, recorded)
    }

    #[test]
    fn a_pattern_whose_period_divides_the_strata_is_estimated_without_bias() {
        let (sizes, rounds) = ([64, 192, 768, 3072], 4_000_000);
        let (sums, recorded) = estimates(sizes, rounds, 1000);
        for (sum, bytes) in sums.into_iter().zip(sizes) {
            let ratio = sum as f64 / (bytes * rounds) as f64;
            assert!((0.85..1.15).contains(&ratio), "{bytes}: {ratio}");
        }
        assert!(recorded < rounds / 50, "{recorded}");
    }

    #[test]
    fn a_mebibyte_is_exact_at_any_rate_and_a_kibibyte_at_a_low_one() {
        assert_eq!(estimates([100, 1 << 20], 100_000, 1).0[1], 100_000 << 20);
        assert_eq!(estimates([100, 1 << 10], 100_000, 1 << 20).0[1], 100_000 << 10);
    }
}
