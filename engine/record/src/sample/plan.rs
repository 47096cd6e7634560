//! What the settings ask to have sampled.

use std::ops::Range;

use rocsys_config::{CounterOptions, Hertz, Ids, Override, SamplingOptions, Seconds, Settings};
use rocsys_format::recording::{self, TriggerKind};
use rocsys_hw::PerfEvent;
use rocsys_profile::description::Description;

use super::pacing::detuned;
use super::perf::{Pace, Wanted};
use crate::Error;
use crate::measures::metrics_among;
use crate::thread_numbers::ThreadNumbers;

pub struct Trigger {
    pub kind: TriggerKind,
    event_name: String,
    /// Waiting has none: it is found from the context switches.
    event: Option<PerfEvent>,
    /// Events of the processor with the same number are counted at the same times.
    group: Option<usize>,
    pace: Pace,
    delay_ns: u64,
    pub tids: Ids,
}

impl Trigger {
    fn timed(
        kind: TriggerKind,
        own: (Override<Hertz>, Override<Seconds>, &Ids),
        settings: &Settings,
    ) -> Self {
        let (rate, delay, tids) = own;
        let delay = delay.0.filter(|delay| delay.nanoseconds() > 0);
        let mut period_ns = rate.0.unwrap_or(settings.sampling.frequency).period_ns();
        if kind == TriggerKind::Running {
            period_ns = detuned(period_ns, &mut fastrand::Rng::new());
        }
        Self {
            kind,
            event_name: String::new(),
            event: (kind == TriggerKind::Running).then_some(PerfEvent::CPU_CLOCK),
            group: None,
            pace: Pace::Period(period_ns),
            delay_ns: delay.unwrap_or(settings.sampling.delay).nanoseconds(),
            tids: own_or_general(tids, settings),
        }
    }

    fn counted(kind: TriggerKind, name: &str, event: PerfEvent, settings: &Settings) -> Self {
        let rate = settings.sampling.frequency;
        Self {
            kind,
            event_name: name.trim().into(),
            event: Some(event),
            group: event.is_hardware().then_some(usize::MAX),
            pace: match event.is_clock() {
                true => Pace::Period(detuned(rate.period_ns(), &mut fastrand::Rng::new())),
                false => Pace::Frequency(rate.get().ceil() as u64),
            },
            delay_ns: settings.sampling.delay.nanoseconds(),
            tids: settings.sampling.threads.clone(),
        }
    }

    fn overflow(event: PerfEvent, settings: &Settings) -> Result<Self, rocsys_config::Error> {
        let name = &settings.sampling.overflow_event;
        let general = Self::counted(TriggerKind::Overflow, name, event, settings);
        let too_fast = |rate: u64| rocsys_config::Error::BadValue {
            name: "SAMPLING_OVERFLOW_FREQ".into(),
            value: rate.to_string(),
            expected: "a frequency up to 20000 Hz, since the event is a clock",
            nearest: None,
        };
        let pace = match settings.sampling.overflow_period.0 {
            None => general.pace,
            Some(rate) if event.is_clock() => {
                Pace::Period(Hertz::new(rate as f64).ok_or_else(|| too_fast(rate))?.period_ns())
            }
            Some(count) => Pace::Period(count),
        };
        Ok(Self {
            pace,
            tids: own_or_general(&settings.sampling.overflow_threads, settings),
            ..general
        })
    }

    /// 0 if it varies.
    pub fn period(&self) -> u64 {
        if let Pace::Period(period) = self.pace { period } else { 0 }
    }

    fn record(&self) -> recording::Trigger {
        recording::Trigger {
            kind: self.kind.into(),
            event: self.event_name.clone(),
            period: self.period(),
            is_clock: self.event.is_none_or(PerfEvent::is_clock),
        }
    }
}

fn own_or_general(own: &Ids, settings: &Settings) -> Ids {
    if *own == Ids::Default { settings.sampling.threads.clone() } else { own.clone() }
}

pub struct Plan {
    /// Those that have an event come first.
    pub triggers: Vec<Trigger>,
    duration_ns: u64,
    pub keeps_internal: bool,
    /// Whether different functions of one name share a label, as upstream's do.
    pub merges_namesakes: bool,
    /// The numbers by which the triggers choose threads.
    pub thread_numbers: ThreadNumbers,
    pub follows_python: bool,
    /// Whether the stacks keep nothing but the frames of Python.
    pub is_for_lines: bool,
    /// Whether frames get their files, lines and inlined functions, which take long to read.
    pub wants_sources: bool,
    /// Whether the assembly and the source of hot functions are recorded.
    pub keeps_code: bool,
    is_real_time: bool,
    /// The metrics in terms of these triggers, if some are asked for and perf samples.
    pub metrics: Option<Vec<Description>>,
    kinds_of_core: Vec<u32>,
    pub warnings: Vec<String>,
}

/// Those of the events and metrics that perf has. PAPI must not start before the program has, and
/// whatever is wrong or left out is told later.
fn events_of_perf(settings: &Settings) -> Option<rocsys_hw::Chosen> {
    let mut settings = settings.clone();
    settings.counters.papi_library = CounterOptions::NO_PAPI.into();
    let mut names = std::mem::take(&mut settings.counters.events.0);
    names.retain(|name| PerfEvent::encodings(name, &settings).is_ok());
    settings.counters.events.0 = names;
    rocsys_hw::choose(&settings).ok().or_else(|| {
        settings.metrics.formulas.0.clear();
        rocsys_hw::choose(&settings).ok()
    })
}

impl Plan {
    /// Without `has_perf`, only time can be sampled.
    pub fn new(settings: &Settings, has_perf: bool) -> Result<Self, Error> {
        let (mut triggers, mut warnings) = (Vec::new(), Vec::new());
        if settings.sampling.overflow {
            match PerfEvent::named(&settings.sampling.overflow_event, settings) {
                Ok(event) if has_perf => triggers.push(Trigger::overflow(event, settings)?),
                Ok(_) => warnings.push("leaving out overflow sampling, which needs perf".into()),
                Err(error @ rocsys_hw::Error::Unavailable { .. }) => {
                    warnings.push(format!("leaving out overflow sampling: {error}"))
                }
                Err(error) => return Err(error.into()),
            }
        }
        let is_default = triggers.is_empty() && !settings.sampling.cpu_time;
        let chosen =
            (has_perf && settings.asks_for_counters()).then(|| events_of_perf(settings)).flatten();
        for (name, event, group) in chosen.iter().flat_map(|it| it.counters.for_sampling()) {
            if !triggers.iter().any(|trigger| trigger.event_name == name) {
                triggers.push(Trigger {
                    group,
                    ..Trigger::counted(TriggerKind::Counter, name, event, settings)
                });
            }
        }
        let metrics = chosen.as_ref().map(|it| metrics_among(&it.selection).cloned().collect());
        let has_metrics =
            !settings.metrics.groups.0.is_empty() || !settings.metrics.formulas.0.is_empty();

        let SamplingOptions { cpu_time_threads, real_time_threads, .. } = &settings.sampling;
        let cpu = (
            settings.sampling.cpu_time_frequency,
            settings.sampling.cpu_time_delay,
            cpu_time_threads,
        );
        let real = (
            settings.sampling.real_time_frequency,
            settings.sampling.real_time_delay,
            real_time_threads,
        );
        let (running, waiting) = match (settings.sampling.cpu_time, settings.sampling.real_time) {
            (true, is_real) => (Some(cpu), is_real.then_some(real)),
            (false, true) => (Some(real), Some(real)),
            (false, false) => (is_default.then_some(cpu), is_default.then_some(real)),
        };
        triggers.extend(running.map(|own| Trigger::timed(TriggerKind::Running, own, settings)));
        triggers.extend(waiting.map(|own| Trigger::timed(TriggerKind::Waiting, own, settings)));
        Ok(Self {
            triggers,
            duration_ns: settings.sampling.duration.nanoseconds(),
            keeps_internal: settings.sampling.shows_probes,
            merges_namesakes: settings.defaults.merges_namesakes(),
            thread_numbers: ThreadNumbers::default(),
            follows_python: settings.python.enabled,
            is_for_lines: false,
            wants_sources: true,
            keeps_code: settings.sampling.keeps_code,
            is_real_time: settings.sampling.real_time,
            metrics: metrics.filter(|_| has_metrics),
            kinds_of_core: chosen.map_or(Vec::new(), |it| it.counters.kinds_of_core().into()),
            warnings,
        })
    }

    /// Whether workers go below their masters, and spinning is shown as such. Upstream's stacks and
    /// those that serve only an estimate stay as they are.
    pub fn follows_runtimes(&self) -> bool {
        self.wants_sources && !self.is_for_lines && !self.merges_namesakes
    }

    pub fn events(&self) -> Vec<Wanted> {
        let wanted = |&Trigger { event, pace, group, .. }: &Trigger| {
            Some(Wanted { event: event?, pace, group, kinds_of_core: self.kinds_of_core.clone() })
        };
        self.triggers.iter().filter_map(wanted).collect()
    }

    /// The place and the period of the trigger of this kind.
    pub fn find(&self, kind: TriggerKind) -> Option<(usize, u64)> {
        let place = self.triggers.iter().position(|trigger| trigger.kind == kind)?;
        Some((place, self.triggers[place].period()))
    }

    /// When a trigger's samples are wanted: while the program loads, unless there is a delay, and
    /// from its start. In between, it only waits for rocsys.
    pub fn spans(&self, place: usize, held_ns: u64, start_ns: u64) -> [Range<u64>; 2] {
        let delay_ns = self.triggers[place].delay_ns;
        let from_ns = start_ns.saturating_add(delay_ns);
        let length_ns = if self.duration_ns == 0 { u64::MAX } else { self.duration_ns };
        [0..if delay_ns == 0 { held_ns } else { 0 }, from_ns..from_ns.saturating_add(length_ns)]
    }

    pub fn record(&self, backend: &str, loading_ns: u64) -> recording::Sampling {
        recording::Sampling {
            backend: backend.into(),
            triggers: self.triggers.iter().map(Trigger::record).collect(),
            is_real_time: self.is_real_time,
            loading_ns,
            is_for_lines: self.is_for_lines,
        }
    }
}
