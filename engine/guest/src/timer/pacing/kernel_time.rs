//! Gives the periods that perf drops, because they end in the kernel, to the code that caused them.
//!
//! The thread's CPU clock tells how many were dropped. The next sample of perf is the wrong place
//! for them, since it is in whatever code runs in user mode. So they wait for a signal of the timer
//! that finds the thread leaving the kernel.

use core::cell::Cell;

/// The periods of one thread that no sample stands for yet.
pub struct KernelTime {
    /// The CPU time up to which periods have been counted.
    counted_ns: Cell<u64>,
    dropped: Cell<u64>,
}

impl KernelTime {
    pub fn new(cpu_ns: u64) -> Self {
        Self { counted_ns: cpu_ns.into(), dropped: 0.into() }
    }

    /// For the child of a `fork`, whose clock starts again.
    pub fn reset(&self) {
        self.counted_ns.set(0);
        self.dropped.set(0);
    }

    /// For a sample of perf, which stands for one period and comes a little early or late.
    pub fn note_user_sample(&self, cpu_ns: u64, period_ns: u64) {
        let gap_ns = cpu_ns.saturating_sub(self.counted_ns.replace(cpu_ns));
        let periods = (gap_ns + period_ns / 2) / period_ns;
        self.dropped.set(self.dropped.get() + periods.saturating_sub(1));
    }

    /// The periods that a sample in the kernel stands for.
    pub fn take(&self, cpu_ns: u64, period_ns: u64) -> u32 {
        let overdue = cpu_ns.saturating_sub(self.counted_ns.get()) / period_ns;
        self.counted_ns.set(self.counted_ns.get() + overdue * period_ns);
        u32::try_from(self.dropped.take() + overdue).unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1000;

    #[test]
    fn late_and_early_samples_drop_nothing() {
        let time = KernelTime::new(500);
        for cpu_ns in [1530, 2490, 3700, 4500] {
            time.note_user_sample(cpu_ns, PERIOD);
        }
        assert_eq!(time.take(5400, PERIOD), 0);
    }

    #[test]
    fn dropped_periods_wait_for_a_sample_in_the_kernel() {
        let time = KernelTime::new(0);
        for cpu_ns in [1000, 4010, 5000, 6990] {
            time.note_user_sample(cpu_ns, PERIOD);
        }
        assert_eq!((time.take(7200, PERIOD), time.take(7400, PERIOD)), (3, 0));
    }

    #[test]
    fn a_long_system_call_counts_once() {
        let time = KernelTime::new(0);
        assert_eq!(time.take(10_400, PERIOD), 10);
        time.note_user_sample(11_000, PERIOD);
        assert_eq!(time.take(11_500, PERIOD), 0);
    }
}
