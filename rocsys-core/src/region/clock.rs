//! The cheapest clock that is steady: the TSC where the kernel uses it, else `CLOCK_MONOTONIC`.

use std::sync::LazyLock;
use std::time::Duration;

use crate::sys::clock_ns;
use crate::sys::cpu::{CLOCK_SOURCE, read_tsc};

/// Over this long, the rate is measured to a few parts in 100,000.
const CALIBRATION_NS: u64 = 2_000_000;

/// The first reading of both clocks, if the TSC is used.
static ORIGIN: LazyLock<Option<[u64; 2]>> = LazyLock::new(|| {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    let is_tsc = std::fs::read_to_string(SOURCE).is_ok_and(|source| source.trim() == CLOCK_SOURCE);
    is_tsc.then(read_both)
});

fn monotonic_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// Ticks and nanoseconds at one moment: the best of a few tries, since any may be interrupted.
fn read_both() -> [u64; 2] {
    let attempt = |_| {
        let (before, ns, after) = (read_tsc(), monotonic_ns(), read_tsc());
        (after.wrapping_sub(before), before, ns)
    };
    let (width, before, ns) = (0..5).map(attempt).min().unwrap_or_default();
    [before.wrapping_add(width / 2), ns]
}

#[derive(Clone, Copy)]
pub struct Clock {
    is_tsc: bool,
}

impl Clock {
    pub fn get() -> Self {
        Self { is_tsc: ORIGIN.is_some() }
    }

    #[inline]
    pub fn ticks(self) -> u64 {
        if self.is_tsc { read_tsc() } else { monotonic_ns() }
    }

    /// The ticks if they are the TSC's, and otherwise 0.
    #[inline]
    pub fn as_tsc(self, ticks: u64) -> u64 {
        if self.is_tsc { ticks } else { 0 }
    }

    pub fn nanoseconds_per_tick() -> f64 {
        let Some([first_ticks, first_ns]) = *ORIGIN else { return 1.0 };
        let missing = (first_ns + CALIBRATION_NS).saturating_sub(monotonic_ns());
        std::thread::sleep(Duration::from_nanos(missing));
        let [ticks, ns] = read_both();
        (ns - first_ns) as f64 / ticks.wrapping_sub(first_ticks) as f64
    }
}
