//! Numbers from a checkpoint, which may be damaged.

use rocsys_profile::Statistics;

/// No run makes more of anything, and counting on from here cannot overflow.
pub const MAX_COUNT: u64 = 1 << 60;

/// Adds stored statistics to `sum`. `None` if they make no sense.
pub fn merge(sum: &mut Statistics, words: &[u64]) -> Option<()> {
    let stored = Statistics::from_words(words.try_into().ok()?);
    let count = sum.count().saturating_add(stored.count());
    // A copy keeps every bit, so that a report is the same with and without the checkpoint.
    let is_first = sum.count() == 0;
    (count <= MAX_COUNT && stored.sum().is_finite())
        .then(|| if is_first { *sum = stored } else { sum.merge(&stored) })
}
