//! Integrates a sensor over time, inside the measured program.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use rocsys_core::component::{Unavailable, leave_out_reads};

use crate::sensors::{EnergyCounter, Gpu, Metric};

/// The fastest sensors of GPUs change about this often.
const PERIOD: Duration = Duration::from_millis(10);

/// How the values of several GPUs become one.
#[derive(Clone, Copy)]
pub enum Combination {
    Sum,
    Max,
    /// Percentages become their mean, as a fraction of 1.
    MeanFraction,
}

#[derive(Clone, Copy, Default)]
pub struct Poll {
    pub value: f64,
    /// The value times nanoseconds so far, and the nanojoules of the counters. It may wrap.
    pub integral: u64,
    pub time_ns: u64,
}

struct State {
    gpus: Vec<Gpu>,
    metric: Metric,
    combination: Combination,
    counters: Vec<EnergyCounter>,
    origin: Instant,
    /// Without the counters.
    latest: Option<Poll>,
}

impl State {
    fn poll(&mut self) -> Option<Poll> {
        let values = self.gpus.iter_mut().map(|gpu| gpu.read(self.metric));
        let values = values.collect::<Option<Vec<_>>>()?.into_iter();
        let value = match self.combination {
            Combination::Sum => values.sum(),
            Combination::Max => values.fold(0.0, f64::max),
            Combination::MeanFraction => values.sum::<f64>() / 100.0 / self.gpus.len() as f64,
        };
        let time_ns = self.origin.elapsed().as_nanos() as u64;
        let integral = self.latest.map_or(0, |before| {
            let area = (before.value + value) / 2.0 * (time_ns - before.time_ns) as f64;
            before.integral.wrapping_add(area.round() as u64)
        });
        let poll = *self.latest.insert(Poll { value, integral, time_ns });
        let joules = self.counters.iter_mut().map(EnergyCounter::joules).sum::<Option<f64>>()?;
        Some(Poll { integral: integral.wrapping_add((joules * 1e9) as u128 as u64), ..poll })
    }
}

/// A thread polls for as long as this lives, so that a long region has more than its two ends.
pub struct Poller {
    state: Arc<Mutex<State>>,
    process: u32,
}

impl Poller {
    pub fn start(
        gpus: Vec<Gpu>,
        metric: Metric,
        combination: Combination,
        mut counters: Vec<EnergyCounter>,
    ) -> Result<Self, Unavailable> {
        counters.retain(EnergyCounter::adds_to_total);
        // Counters need only be read before they wrap around twice.
        let period = if gpus.is_empty() { 100 * PERIOD } else { PERIOD };
        let state =
            State { gpus, metric, combination, counters, origin: Instant::now(), latest: None };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::downgrade(&state);
        let poll = move || {
            while shared
                .upgrade()
                .and_then(|state| state.lock().ok().map(|mut it| it.poll()))
                .is_some()
            {
                thread::sleep(period);
            }
        };
        thread::Builder::new().name("rocsys-poll".into()).spawn(poll).map_err(|error| {
            Unavailable::Exhausted(format!("no thread can be started ({error}); raise `ulimit -u`"))
        })?;
        Ok(Self { state, process: process::id() })
    }

    pub fn poll(&self) -> io::Result<Poll> {
        // A forked child lacks the threads that hold the lock and that call the vendor's library.
        let is_usable = self.process == process::id();
        let poll = || self.state.lock().unwrap_or_else(PoisonError::into_inner).poll();
        is_usable.then(|| leave_out_reads(poll)).flatten().ok_or(io::ErrorKind::Other.into())
    }
}
