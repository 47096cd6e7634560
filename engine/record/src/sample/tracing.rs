//! What the tracing of calls needs of a sampler.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use rocsys_format::recording::{SampledProcess, Sampling};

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
    /// How the samples are taken.
    pub fn description(&self) -> Sampling {
        self.shared.plan.record(self.backend, 0)
    }

    pub fn uses_perf(&self) -> bool {
        self.backend != TIMER
    }

    pub fn thread_numbers(&self) -> ThreadNumbers {
        self.shared.plan.thread_numbers.clone()
    }
}
