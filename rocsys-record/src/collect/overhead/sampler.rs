//! The sampler whose samples tell the time of counted calls, in a run that has no other.
//!
//! It starts only when the first function is counted, since opening perf would slow every launch.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rocsys_core::Settings;
use rocsys_format::recording::{Counting, Record, SampledProcess};

use crate::collect::Output;
use crate::instrument::Stubs;
use crate::sample::{self, Prepared, Sampler};
use crate::{lock, sys};

/// A run of half a second then has its shares within about two points.
const FREQUENCY: &str = "1000";

/// The settings of the sampler, whatever those of the run are.
pub fn auxiliary_settings(backend: &str) -> Settings {
    let mut settings = Settings::default();
    for (name, value) in [("sampling_freq", FREQUENCY), ("sampling_backend", backend)] {
        settings.set(name, value).unwrap_or_default();
    }
    settings
}

enum State {
    /// The user's own samples serve.
    Needless,
    /// With the sampler that had to come with the launch, where perf is refused.
    Unused(Option<Sampler>),
    Starting(JoinHandle<Option<Sampler>>),
    Started(Option<Sampler>),
}

pub struct AuxiliarySampler {
    state: State,
    is_warm: bool,
    /// The processes to sample, which are kept up to date until the sampler has started.
    pids: Arc<Mutex<Vec<u32>>>,
}

fn open(pids: &Mutex<Vec<u32>>) -> Result<Sampler, String> {
    // The kernel takes long over its first event, and threads that began meanwhile would be missed.
    sample::perf_availability().map_err(|reason| reason.0)?;
    let pids = lock(pids).clone();
    let pid = *pids.first().ok_or("the program had ended")?;
    let prepared =
        Prepared::new(&auxiliary_settings("perf"), &pids).map_err(|error| error.to_string())?;
    prepared.begin(SampledProcess { pid, ..SampledProcess::default() }).map_err(|it| it.to_string())
}

/// Lets its samples into the recording.
fn release(sampler: Result<Sampler, String>, stubs: Stubs, output: &Output) -> Option<Sampler> {
    let (sampling, refusal) =
        (sampler.as_ref().ok().map(Sampler::hold), sampler.as_ref().err().cloned());
    output.write(Record::Counting(Counting { sampling, refusal }));
    let sampler = sampler.ok()?;
    sampler.python().complete_until(u64::MAX);
    sampler.release(sys::monotonic_ns(), stubs, output.for_auxiliary_samples());
    Some(sampler)
}

impl AuxiliarySampler {
    /// `standby` is a sampler that runs already, and has not been released.
    pub fn new(is_needed: bool, standby: Option<Sampler>) -> Self {
        let is_warm = !is_needed || standby.is_some();
        let state = if is_needed { State::Unused(standby) } else { State::Needless };
        Self { state, is_warm, pids: Arc::default() }
    }

    /// Has the kernel do its slow first step now, since calls may soon be counted.
    pub fn warm_up(&mut self) {
        if !std::mem::replace(&mut self.is_warm, true) {
            let _ = thread::Builder::new().spawn(sample::perf_availability);
        }
    }

    /// For each sweep from when calls are counted. `living` gives the processes that run.
    pub fn run(
        &mut self,
        living: impl Iterator<Item = u32>,
        stubs: Option<&Stubs>,
        output: &Output,
    ) {
        let stubs = || stubs.cloned().unwrap_or_default();
        match &mut self.state {
            State::Unused(standby @ Some(_)) => {
                let sampler = standby.take().and_then(|it| release(Ok(it), stubs(), output));
                self.state = State::Started(sampler);
            }
            State::Unused(None) => {
                *lock(&self.pids) = living.collect();
                let (pids, own_stubs, own) = (self.pids.clone(), stubs(), output.clone());
                let start = move || release(open(&pids), own_stubs, &own);
                self.state = match thread::Builder::new().spawn(start) {
                    Ok(starter) => State::Starting(starter),
                    Err(error) => State::Started(release(Err(error.to_string()), stubs(), output)),
                };
            }
            State::Starting(starter) if !starter.is_finished() => {
                *lock(&self.pids) = living.collect();
            }
            _ => {}
        }
    }

    /// Writes the last samples.
    pub fn finish(self, end_ns: u64, output: &Output) {
        let sampler = match self.state {
            State::Starting(starter) => starter.join().ok().flatten(),
            State::Started(sampler) => sampler,
            State::Needless | State::Unused(_) => None,
        };
        if let Some(sampler) = sampler {
            sampler.stop(end_ns);
            sampler.finish(&output.for_auxiliary_samples(), true);
        }
    }
}
