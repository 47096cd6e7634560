//! Polls the processes, the processors, the GPUs and the energy counters while the program runs.
//!
//! GPUs have a thread of their own, since a vendor's library can take seconds to start or to answer.

mod devices;
mod host;
mod log;
mod schedule;

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use rocsys_config::Settings;
use rocsys_profile::description::Sensor;

use self::devices::{Energy, Gpus};
use self::host::{Frequencies, Processes};
pub use self::log::Log;
use self::schedule::{Probe, Schedule};
use crate::sample::Living;

const DEFAULT_PERIOD_NS: u64 = 10_000_000;
/// At the end, a probe that hangs is waited for this long.
const TIMEOUT: Duration = Duration::from_secs(1);

/// What is to be polled.
pub struct Plan {
    period_ns: u64,
    is_period_given: bool,
    delay_ns: u64,
    duration_ns: u64,
    host: Vec<Box<dyn Probe>>,
    gpus: Option<Gpus>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// `named` are the sensors that the user has asked for.
    pub fn new(settings: &Settings, named: &[Sensor]) -> Self {
        let rate = settings.polling.frequency.0.or(settings.given_sampling_frequency());
        let (mut host, mut warnings) = (Vec::<Box<dyn Probe>>::new(), Vec::new());
        host.extend(Frequencies::open(settings, &mut warnings).map(|probe| Box::new(probe) as _));
        let (energy, gpus) = devices::open(settings, named, &mut warnings);
        host.extend(energy.map(|probe: Energy| Box::new(probe) as _));
        Self {
            period_ns: rate.map_or(DEFAULT_PERIOD_NS, |rate| rate.period_ns()),
            is_period_given: settings.polling.frequency.0.is_some(),
            delay_ns: settings.polling.delay.0.unwrap_or(settings.sampling.delay).nanoseconds(),
            duration_ns: settings
                .polling
                .duration
                .0
                .unwrap_or(settings.sampling.duration)
                .nanoseconds(),
            host,
            gpus,
            warnings,
        }
    }

    /// Without `living`, only the process `pid` is polled.
    pub fn start(
        mut self,
        pid: u32,
        living: Option<Living>,
        start_ns: u64,
        log: Arc<Log>,
    ) -> Monitor {
        let from_ns = start_ns.saturating_add(self.delay_ns);
        let length_ns = if self.duration_ns == 0 { u64::MAX } else { self.duration_ns };
        let schedule = Schedule {
            span: from_ns..from_ns.saturating_add(length_ns),
            period_ns: self.period_ns,
            is_insistent: self.is_period_given,
        };
        let mut monitor =
            Monitor { log, pollers: Vec::new(), is_period_given: self.is_period_given };
        self.host.push(Box::new(Processes::new(pid, living)));
        monitor.spawn(schedule.clone(), None, self.host);
        if let Some(gpus) = self.gpus {
            monitor.spawn(schedule, Some(gpus), Vec::new());
        }
        monitor
    }
}

struct Poller {
    /// Hanging up stops it.
    stop: Sender<()>,
    kept_period: Receiver<bool>,
    /// Set once it has something to poll.
    is_open: Arc<OnceLock<()>>,
}

pub struct Monitor {
    log: Arc<Log>,
    pollers: Vec<Poller>,
    is_period_given: bool,
}

impl Monitor {
    fn spawn(&mut self, schedule: Schedule, gpus: Option<Gpus>, mut probes: Vec<Box<dyn Probe>>) {
        let ((stop, stopped), (done, kept_period)) = (mpsc::channel(), mpsc::channel());
        let is_open = Arc::new(OnceLock::new());
        if gpus.as_ref().is_none_or(Gpus::is_open) {
            is_open.get_or_init(|| ());
        }
        let (log, opened) = (self.log.clone(), is_open.clone());
        let poll = move || {
            probes.extend(gpus.and_then(Gpus::opened).map(|gpus| Box::new(gpus) as _));
            if !probes.is_empty() {
                opened.get_or_init(|| ());
                let _ = done.send(schedule.keep(&mut probes, &log, &stopped));
            }
        };
        match thread::Builder::new().name("monitor".into()).spawn(poll) {
            Ok(_) => self.pollers.push(Poller { stop, kept_period, is_open }),
            Err(_) => self.log.output.lose("polling-without-thread", 1),
        }
    }

    /// Takes the last readings. Returns what a reader of them must know.
    pub fn finish(self) -> Vec<String> {
        let stop = |Poller { stop, kept_period, is_open }| {
            drop(stop);
            is_open.get().map(|()| kept_period)
        };
        let stopping = Vec::from_iter(self.pollers.into_iter().filter_map(stop));
        let late = stopping.iter().filter(|kept| kept.recv_timeout(TIMEOUT) == Ok(false)).count();
        self.log.close();
        let lateness = (late > 0 && self.is_period_given).then(|| {
            "some values were polled less often than asked, since that would have slowed the machine".into()
        });
        lateness.into_iter().chain(self.log.note()).collect()
    }
}
