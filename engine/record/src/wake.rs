//! When the collector's threads wake for their routine work.
//!
//! On a full node each wake-up preempts a rank, and the ranks that wait for that one lose the time too.
//! So all threads of all collectors of a host wake at the same multiples of the monotonic clock.

use std::time::Duration;

use crate::sys;

/// The first multiple of the period after this time.
pub fn next_ns(after_ns: u64, period_ns: u64) -> u64 {
    (after_ns + 1).next_multiple_of(period_ns)
}

/// How long it is until the next multiple of the period.
pub fn rest(period_ns: u64) -> Duration {
    let now_ns = sys::monotonic_ns();
    Duration::from_nanos(next_ns(now_ns, period_ns) - now_ns)
}
