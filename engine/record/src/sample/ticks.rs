//! Finds the samples of CPU time that perf did not take.
//!
//! For an ordinary user it skips every tick at which the thread is in the kernel, and a thread that
//! ends within its first period never has one. Context switches tell how long threads really ran.
//! The accounts are kept by CPU, because the kernel lets threads that follow one another
//! there share a period.

use rustc_hash::FxHashMap;

#[derive(Default)]
struct Cpu {
    /// The thread that runs, and up to when its time has been counted.
    running: Option<(u32, u64)>,
    /// The time that has been run and is in no tick yet.
    credit_ns: i64,
    /// The living threads that have run here. Each may be up to a period short of its next tick.
    visitors: i64,
    /// The time since the thread arrived or was last sampled.
    stretch_ns: i64,
}

pub struct Ticks {
    period_ns: i64,
    cpus: FxHashMap<u32, Cpu>,
    /// Each thread's part of the credit of the CPUs on which it has run.
    shares: FxHashMap<u32, Vec<(u32, i64)>>,
    /// What ended threads ran after their last tick.
    leftover_ns: i64,
}

impl Ticks {
    pub fn new(period_ns: u64) -> Self {
        let (cpus, shares) = Default::default();
        Self { period_ns: period_ns as i64, cpus, shares, leftover_ns: 0 }
    }

    /// From now on, each tick is so many times as long.
    pub fn lengthen(&mut self, factor: u64) {
        self.period_ns *= factor as i64;
    }

    pub fn arrive(&mut self, cpu: u32, tid: u32, time_ns: u64) {
        let cpu = self.cpus.entry(cpu).or_default();
        (cpu.running, cpu.stretch_ns) = (Some((tid, time_ns)), 0);
    }

    /// Counts the thread's time up to now, with `taken` ticks. Returns how many were missed.
    fn settle(&mut self, number: u32, tid: u32, time_ns: u64, taken: i64) -> u64 {
        let (cpu, period_ns) = (self.cpus.entry(number).or_default(), self.period_ns);
        let since_ns =
            cpu.running.filter(|&(running, _)| running == tid).map_or(time_ns, |it| it.1);
        let ran_ns = time_ns.saturating_sub(since_ns) as i64;
        let shares = self.shares.entry(tid).or_default();
        let place = shares.iter().position(|&(own, _)| own == number).unwrap_or_else(|| {
            cpu.visitors += 1;
            shares.push((number, 0));
            shares.len() - 1
        });
        cpu.credit_ns = (cpu.credit_ns + ran_ns - taken * period_ns).max(-period_ns);
        // A tick comes a little late, which makes the time to the next one seem short.
        let slack_ns = taken * period_ns / 8;
        let certain = (cpu.stretch_ns + ran_ns + slack_ns) / period_ns - taken;
        let owed = (cpu.credit_ns + slack_ns) / period_ns;
        let missed = certain.min(owed).max(owed - (cpu.visitors - 1)).max(0);
        cpu.credit_ns -= missed * period_ns;
        shares[place].1 += ran_ns - (taken + missed) * period_ns;
        (cpu.running, cpu.stretch_ns) = ((taken > 0).then_some((tid, time_ns)), 0);
        missed as u64
    }

    /// Returns how many ticks were missed before this one.
    pub fn sample(&mut self, cpu: u32, tid: u32, time_ns: u64) -> u64 {
        self.settle(cpu, tid, time_ns, 1)
    }

    /// Returns how many ticks were missed since the last.
    pub fn leave(&mut self, cpu: u32, tid: u32, time_ns: u64) -> u64 {
        self.settle(cpu, tid, time_ns, 0)
    }

    /// For a thread that has left for good. Returns the ticks that the leftovers of such threads
    /// have just added up to.
    pub fn forget(&mut self, tid: u32) -> u64 {
        for (number, share_ns) in self.shares.remove(&tid).unwrap_or_default() {
            let cpu = self.cpus.entry(number).or_default();
            let leftover_ns = share_ns.rem_euclid(self.period_ns).min(cpu.credit_ns).max(0);
            cpu.visitors -= 1;
            cpu.credit_ns -= leftover_ns;
            self.leftover_ns += leftover_ns;
        }
        let ticks = self.leftover_ns / self.period_ns;
        self.leftover_ns %= self.period_ns;
        ticks as u64
    }

    /// For when context switches have been lost.
    pub fn lose_track(&mut self, cpu: u32) {
        self.cpus.entry(cpu).or_default().running = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_between_samples_is_missed_ticks_and_lateness_is_not() {
        let mut ticks = Ticks::new(100);
        ticks.arrive(0, 7, 1000);
        let missed = [1105, 1200, 1360, 1401, 1702, 1800].map(|time| ticks.sample(0, 7, time));
        assert_eq!(missed, [0, 0, 0, 0, 2, 0]);
        assert_eq!((ticks.leave(0, 7, 2050), ticks.forget(7)), (2, 0));
    }

    #[test]
    fn threads_that_share_a_period_miss_nothing_even_if_one_gets_every_sample() {
        let (mut ticks, mut missed) = (Ticks::new(100), 0);
        for start in (0..10_000).step_by(100) {
            ticks.arrive(0, 1, start);
            missed += ticks.leave(0, 1, start + 60);
            ticks.arrive(0, 2, start + 60);
            missed += ticks.sample(0, 2, start + 100) + ticks.leave(0, 2, start + 100);
        }
        assert_eq!(missed, 0);
    }

    #[test]
    fn short_turns_and_short_lives_add_up() {
        let (mut ticks, mut turns, mut lives) = (Ticks::new(100), 0, 0);
        for round in 0..50 {
            ticks.arrive(0, 1, round * 1000);
            turns += ticks.leave(0, 1, round * 1000 + 30);
            let tid = 2 + round as u32;
            ticks.arrive(1, tid, round * 1000);
            assert_eq!(ticks.leave(1, tid, round * 1000 + 10), 0);
            lives += ticks.forget(tid);
        }
        assert_eq!((turns, lives), (15, 5));
    }
}
