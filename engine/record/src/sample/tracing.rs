//! What the tracing of calls needs of a sampler.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use rocsys_format::recording::{SampledProcess, Sampling};
use rocsys_profile::description::Description;

use super::perf::SLOWING;
use super::{Prepared, Sampler, TIMER};
use crate::thread_numbers::ThreadNumbers;

impl Prepared {
    /// Begins a sampler that serves only to estimate the time of counted calls. It keeps no sample
    /// from before its release.
    pub fn begin_auxiliary(mut self, main: SampledProcess) -> io::Result<Sampler> {
        self.plan.wants_sources = false;
        let sampler = self.begin(main)?;
        sampler.shared.held_ns.store(0, SeqCst);
        sampler.shared.python.complete_until(u64::MAX);
        Ok(sampler)
    }
}

impl Sampler {
    /// Makes the samples rarer, once they have been taken for `after_ns`. Each then weighs more.
    pub fn slow_down(&self, after_ns: u64, now_ns: u64) {
        if self.uses_perf() && now_ns > self.begin_ns + after_ns {
            self.shared.slowed_ns.get_or_init(|| now_ns);
        }
    }

    /// The part of the ticks up to this time that have interrupted the program.
    pub fn interrupting_part(&self, end_ns: u64) -> f64 {
        let slow_ns = self.shared.slowed_ns.get().map_or(0, |&it| end_ns.saturating_sub(it));
        let spared_ns = slow_ns - slow_ns / SLOWING;
        1.0 - spared_ns as f64 / end_ns.saturating_sub(self.begin_ns).max(1) as f64
    }

    /// How many of the program's threads have a CPU or wait for one, traced or not.
    pub fn runnable_threads(&self) -> u64 {
        self.shared.runnable_threads.load(SeqCst)
    }

    /// How the samples are taken.
    pub fn description(&self) -> Sampling {
        self.shared.plan.record(self.backend, 0)
    }

    /// The metrics, if their events are sampled.
    pub fn metrics(&self) -> Option<&[Description]> {
        self.shared.plan.metrics.as_deref()
    }

    pub fn uses_perf(&self) -> bool {
        self.backend != TIMER
    }

    pub fn thread_numbers(&self) -> ThreadNumbers {
        self.shared.plan.thread_numbers.clone()
    }
}
