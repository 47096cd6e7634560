//! The sampler whose samples tell the time of counted calls, in a run that has no other.
//!
//! It starts only when the first function is counted, since opening perf would slow every launch.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rocsys_config::{Backend, Hertz, Settings};
use rocsys_format::recording::{Counting, Record, SampledProcess};

use super::perf_access::is_perf_refused;
use super::sample_cost::measure_sample;
use crate::instrument::Stubs;
use crate::output::Output;
use crate::sample::{self, Prepared, Sampler};
use crate::{lock, sys};

/// A run of half a second then has its shares within about two points.
const FREQUENCY: f64 = 1000.0;
/// On a full node that rate alone can exceed the limit, so it drops after this long. The shares are
/// then still as good as those of a run of a second.
const FULL_RATE_NS: u64 = 2_000_000_000;

/// The settings of the sampler. Of the run's, it needs only those that decide the labels.
fn auxiliary_settings(run: &Settings, backend: Backend) -> Settings {
    let mut settings = Settings::default();
    settings.defaults = run.defaults;
    settings.sampling.frequency = Hertz::new(FREQUENCY).unwrap_or(settings.sampling.frequency);
    settings.sampling.backend = backend;
    settings
}

/// Where perf is refused, only the timer can take the samples, and that must come with the launch.
pub fn prepare_standby(settings: &Settings) -> Option<Prepared> {
    let is_needed =
        !settings.sampling.enabled && settings.tracing.max_overhead.0 > 0.0 && is_perf_refused();
    is_needed.then(|| Prepared::hidden(&auxiliary_settings(settings, Backend::Timer)).ok())?
}

fn warm_up() -> Result<(), String> {
    if is_perf_refused() {
        return Err("the system refuses perf_event_open".into());
    }
    sample::perf_availability().map_err(|reason| reason.to_string())
}

enum State {
    /// The user's own samples serve.
    Needless,
    /// With the sampler that had to come with the launch, where perf is refused.
    Unused(Option<Sampler>),
    Starting(JoinHandle<Option<Sampler>>),
    Started(Option<Sampler>),
}

impl State {
    fn into_sampler(self) -> Option<Sampler> {
        match self {
            Self::Starting(starter) => starter.join().ok().flatten(),
            Self::Started(sampler) => sampler,
            Self::Needless | Self::Unused(_) => None,
        }
    }
}

pub struct AuxiliarySampler {
    state: State,
    settings: Settings,
    is_warm: bool,
    /// The processes to sample, which are kept up to date until the sampler has started.
    pids: Arc<Mutex<Vec<u32>>>,
}

fn open(settings: &Settings, pids: &Mutex<Vec<u32>>) -> Result<Sampler, String> {
    // The kernel takes long over its first event, and threads that began meanwhile would be missed.
    warm_up()?;
    let pids = lock(pids).clone();
    let pid = *pids.first().ok_or("the program had ended")?;
    let prepared = Prepared::for_estimates(settings, &pids).map_err(|error| error.to_string())?;
    prepared
        .begin_auxiliary(SampledProcess { pid, ..SampledProcess::default() })
        .map_err(|it| it.to_string())
}

/// Lets its samples into the recording.
fn release(sampler: Result<Sampler, String>, stubs: Stubs, output: &Output) -> Option<Sampler> {
    let (sampling, refusal) =
        (sampler.as_ref().ok().map(Sampler::description), sampler.as_ref().err().cloned());
    output.write(Record::Counting(Counting { sampling, refusal }));
    let sampler = sampler.ok()?;
    measure_sample(sampler.uses_perf(), output);
    sampler.release(sys::monotonic_ns(), stubs, output.for_auxiliary_samples());
    Some(sampler)
}

impl AuxiliarySampler {
    /// `standby` is a sampler that runs already, and has not been released.
    pub fn new(settings: &Settings, standby: Option<Sampler>) -> Self {
        let is_needed = !settings.sampling.enabled;
        let is_warm = !is_needed || standby.is_some();
        let state = if is_needed { State::Unused(standby) } else { State::Needless };
        Self {
            state,
            settings: auxiliary_settings(settings, Backend::Perf),
            is_warm,
            pids: Arc::default(),
        }
    }

    /// Has the kernel do its slow first step now, since calls may soon be counted.
    pub fn warm_up(&mut self) {
        if !std::mem::replace(&mut self.is_warm, true) {
            let _ = thread::Builder::new().spawn(warm_up);
        }
    }

    /// For each drain from when calls are counted. `living` gives the processes that run.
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
                let settings = self.settings.clone();
                let start = move || release(open(&settings, &pids), own_stubs, &own);
                self.state = match thread::Builder::new().spawn(start) {
                    Ok(starter) => State::Starting(starter),
                    Err(error) => State::Started(release(Err(error.to_string()), stubs(), output)),
                };
            }
            State::Starting(starter) if !starter.is_finished() => {
                *lock(&self.pids) = living.collect();
            }
            State::Starting(_) => {
                self.state = State::Started(
                    std::mem::replace(&mut self.state, State::Needless).into_sampler(),
                );
            }
            _ => {}
        }
    }

    /// For each drain while no CPU is idle.
    pub fn slow_down(&self, now_ns: u64) {
        if let State::Started(Some(sampler)) = &self.state {
            sampler.slow_down(FULL_RATE_NS, now_ns);
        }
    }

    /// Writes the last samples.
    pub fn finish(self, end_ns: u64, output: &Output) {
        if let Some(sampler) = self.state.into_sampler() {
            let part = sampler.interrupting_part(end_ns);
            if part < 1.0 {
                output.set_sample_ns((output.sample_ns() as f64 * part) as u64);
            }
            sampler.stop(end_ns);
            sampler.finish(&output.for_auxiliary_samples(), true);
        }
    }
}
