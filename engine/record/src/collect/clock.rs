//! Turns the times in events into nanoseconds of `CLOCK_MONOTONIC`.
//!
//! The map is piecewise linear and continuous. Each new piece is steered towards the kernel's
//! clock, so that the map follows NTP without steps that would distort a short call.

use std::fs;

use rocsys_abi::event::{Event, FIELD_BITS};

use crate::sys;

/// With this shift, a time is the high word of a single multiplication.
const SCALE_BITS: u32 = FIELD_BITS;
/// The shortest stretch over which the rate is first measured. Its error is then a few in 100,000.
const CALIBRATION_NS: u64 = 2_000_000;
const STEERING_NS: u64 = 100_000_000;
/// A larger error means that one of the clocks has jumped, as after a suspend.
const MAX_ERROR_NS: i64 = 1_000_000;

#[derive(Clone, Copy)]
struct Reading {
    ticks: u64,
    ns: u64,
}

impl Reading {
    /// For events that carry nanoseconds already.
    fn of_one(ns: u64) -> Self {
        Self { ticks: ns, ns }
    }
}

#[derive(Clone, Copy)]
pub struct Clock {
    uses_tsc: bool,
    /// The last reading of both clocks.
    measured: Reading,
    /// Where the current piece starts.
    anchor: Reading,
    /// Nanoseconds per tick, shifted by `SCALE_BITS`.
    scale: i64,
}

/// The kernel uses the TSC, or at least has found nothing against it and the rate is constant.
fn kernel_trusts_tsc() -> bool {
    const INVARIANT_TSC: u32 = 1 << 8;
    let lists_tsc = |file| {
        let sources =
            fs::read_to_string(format!("/sys/devices/system/clocksource/clocksource0/{file}"));
        sources.is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"))
    };
    lists_tsc("current_clocksource")
        || lists_tsc("available_clocksource") && sys::cpuid(0x8000_0007).edx & INVARIANT_TSC != 0
}

/// Both clocks at one moment: the best of a few tries, since any one may be interrupted.
fn read_both() -> Reading {
    let attempt = |_| {
        let (before, ns, after) = (sys::read_tsc(), sys::monotonic_ns(), sys::read_tsc());
        (after.wrapping_sub(before), before, ns)
    };
    let (width, before, ns) = (0..5).map(attempt).min().unwrap_or_default();
    Reading { ticks: before.wrapping_add(width / 2), ns }
}

fn rate(ns: i64, ticks: u64) -> i64 {
    ((i128::from(ns) << SCALE_BITS) / i128::from(ticks.max(1))) as i64
}

impl Clock {
    pub fn new(choice: rocsys_config::Clock) -> Self {
        let uses_tsc = choice == rocsys_config::Clock::Tsc
            || choice == rocsys_config::Clock::Auto && kernel_trusts_tsc();
        let measured = if uses_tsc { read_both() } else { Reading::of_one(sys::monotonic_ns()) };
        Self { uses_tsc, measured, anchor: measured, scale: 1 << SCALE_BITS }
    }

    pub fn uses_tsc(&self) -> bool {
        self.uses_tsc
    }

    /// Measures the rate since the clock was made. Returns the time.
    pub fn calibrate(&mut self) -> u64 {
        if self.uses_tsc {
            let missing = (self.measured.ns + CALIBRATION_NS).saturating_sub(sys::monotonic_ns());
            std::thread::sleep(std::time::Duration::from_nanos(missing));
            let now = read_both();
            self.scale = rate(
                (now.ns - self.measured.ns) as i64,
                now.ticks.wrapping_sub(self.measured.ticks),
            );
            (self.measured, self.anchor) = (now, now);
        }
        sys::monotonic_ns()
    }

    /// What two probes add to a call, in picoseconds. Most of that is reading the clock.
    pub fn call_ps(&self) -> u64 {
        const READINGS: u64 = 64;
        if self.uses_tsc {
            return super::overhead::probes_ps().max(1);
        }
        let attempt = |_| {
            let start_ns = sys::monotonic_ns();
            (0..READINGS).for_each(|_| _ = std::hint::black_box(sys::monotonic_ns()));
            sys::monotonic_ns() - start_ns
        };
        // Each event then takes the slow path, which costs about as much again as the clock.
        let best_ns = (0..8).map(attempt).min().unwrap_or(0);
        (4 * best_ns * 1000 / READINGS).max(1)
    }

    /// Starts a new piece, if one is due.
    pub fn update(&mut self, now_ns: u64) {
        if !self.uses_tsc {
            self.anchor = Reading::of_one(now_ns);
        } else if now_ns >= self.measured.ns + STEERING_NS {
            self.steer(read_both());
        }
    }

    fn steer(&mut self, now: Reading) {
        let mapped = self.to_ns(now.ticks);
        let error = now.ns.wrapping_sub(mapped) as i64;
        if (-MAX_ERROR_NS..MAX_ERROR_NS).contains(&error) {
            let elapsed = (now.ns - self.measured.ns) as i64;
            self.scale = rate(elapsed + error, now.ticks.wrapping_sub(self.measured.ticks));
            self.anchor = Reading { ticks: now.ticks, ns: mapped };
        } else {
            self.anchor = now;
        }
        self.measured = now;
    }

    fn to_ns(self, ticks: u64) -> u64 {
        self.time_of(Event([ticks, 0]))
    }

    /// How long so many ticks take.
    pub fn span_ns(self, ticks: u64) -> u64 {
        ((u128::from(ticks) * self.scale as u128) >> SCALE_BITS) as u64
    }

    /// The time of an event that has been committed, at the latest.
    pub fn horizon_ns(self) -> u64 {
        // The clocks of two CPUs may differ a little.
        const MAX_SKEW_NS: u64 = 1_000_000;
        self.to_ns(if self.uses_tsc { sys::read_tsc() } else { sys::monotonic_ns() })
            .saturating_add(MAX_SKEW_NS)
    }

    #[inline]
    pub fn time_of(self, event: Event) -> u64 {
        let elapsed =
            i128::from(event.shifted_time_since(self.anchor.ticks)) * i128::from(self.scale);
        self.anchor.ns.wrapping_add((elapsed >> u64::BITS) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A clock of 2.5 GHz, whose first calibration was wrong by one part in 1,000.
    fn miscalibrated() -> Clock {
        let start = Reading { ticks: 5_000, ns: 2_000 };
        Clock { uses_tsc: true, measured: start, anchor: start, scale: rate(1001, 2500) }
    }

    #[test]
    fn steering_removes_an_error_without_a_step() {
        let mut clock = miscalibrated();
        for round in 1..=5 {
            let now =
                Reading { ticks: 5_000 + round * 250_000_000, ns: 2_000 + round * STEERING_NS };
            let before = clock.to_ns(now.ticks);
            clock.steer(now);
            assert_eq!(clock.to_ns(now.ticks), before);
            assert!(
                round == 1 || before.abs_diff(now.ns) <= 2,
                "round {round}: {before} for {}",
                now.ns
            );
        }
    }

    #[test]
    fn a_counter_that_was_reset_is_followed_at_once() {
        let mut clock = miscalibrated();
        clock.steer(Reading { ticks: 7, ns: 9_000_000_000 });
        assert!((9_000_001_000..=9_000_001_001).contains(&clock.to_ns(7 + 2500)));
    }
}
