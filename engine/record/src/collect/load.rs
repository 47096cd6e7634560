//! Tells whether the program leaves a CPU idle. Where it does not, the collector's time is the program's.

/// The kernel adds up a running thread's time only at its tick, so a shorter window would be mostly noise.
const WINDOW_NS: u64 = 20_000_000;

/// Totals since the start of the run.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub time_ns: u64,
    /// How long the program's threads ran or waited for a CPU.
    pub active_ns: u64,
    /// How long they waited for room in their rings.
    pub stalled_ns: u64,
    /// The CPU time of all threads of the collector.
    pub collector_ns: u64,
    /// The part of that which the thread that drains the rings took.
    pub draining_ns: u64,
}

pub struct Load {
    /// Those that the program and the collector share.
    cpus: u64,
    last: Reading,
    was_full: bool,
    competing_ns: u64,
    /// The part of each CPU that the collector's other threads took in the last window.
    observing_share: f64,
}

impl Load {
    pub fn new(cpus: usize, start: Reading) -> Self {
        let (was_full, cpus) = (cpus == 1, cpus as u64);
        Self { cpus, last: start, was_full, competing_ns: 0, observing_share: 0.0 }
    }

    /// If work on a call would keep the program from running: the part of each CPU that goes to
    /// sampling and polling.
    pub fn contention(&self) -> Option<f64> {
        (self.was_full || self.cpus == 1).then_some(self.observing_share)
    }

    /// Whether a window has ended, so that [`Load::update`] needs a reading.
    pub fn is_due(&self, now_ns: u64) -> bool {
        now_ns >= self.last.time_ns + WINDOW_NS
    }

    /// The reading has only the traced threads. A sampler knows of all `runnable_threads`, for one moment.
    pub fn update(&mut self, now: Reading, runnable_threads: u64) {
        let growth = |of: fn(Reading) -> u64| of(now).saturating_sub(of(self.last));
        let elapsed_ns = growth(|it| it.time_ns).max(1);
        let wanted_ns = growth(|it| it.active_ns.saturating_add(it.stalled_ns));
        let observing_ns = growth(|it| it.collector_ns.saturating_sub(it.draining_ns));
        self.was_full =
            wanted_ns > elapsed_ns * self.cpus - elapsed_ns / 2 || runnable_threads >= self.cpus;
        self.observing_share = observing_ns as f64 / (elapsed_ns * self.cpus) as f64;
        (self.competing_ns, self.last) = (self.competing_ns(now), now);
    }

    /// The collector's CPU time while none was idle. Stalls are left out, since the guest reports those.
    pub fn competing_ns(&self, now: Reading) -> u64 {
        let stalled_ns = now.stalled_ns.saturating_sub(self.last.stalled_ns);
        let worked_ns = now.collector_ns.saturating_sub(self.last.collector_ns);
        self.competing_ns + if self.was_full { worked_ns.saturating_sub(stalled_ns) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(milliseconds: [u64; 4]) -> Reading {
        let [time_ns, active_ns, stalled_ns, collector_ns] = milliseconds.map(|it| it * 1_000_000);
        Reading { time_ns, active_ns, stalled_ns, collector_ns, draining_ns: collector_ns / 2 }
    }

    #[test]
    fn only_work_while_no_cpu_is_idle_competes() {
        let mut load = Load::new(4, Reading::default());
        load.update(reading([100, 300, 0, 50]), 3);
        assert_eq!(load.contention(), None);
        load.update(reading([200, 690, 5, 70]), 0);
        assert_eq!(load.contention(), Some(0.025));
        assert_eq!(load.competing_ns(reading([205, 690, 5, 71])), 16_000_000);
    }

    #[test]
    fn a_program_that_sleeps_loses_nothing_on_its_one_cpu() {
        let mut load = Load::new(1, Reading::default());
        load.update(reading([100, 2, 0, 3]), 0);
        assert_eq!(
            (load.competing_ns(reading([110, 2, 0, 4])), load.contention()),
            (0, Some(0.015))
        );
    }
}
