//! What the settings ask to have sampled.

use std::ops::Range;

use rocsys_core::Settings;
use rocsys_core::settings::{self, Hertz, Ids, Own, Seconds};
use rocsys_format::recording::{self, TriggerKind};
use rocsys_hw::sampling::{Event, Pace};

use super::pacing::detuned;
use crate::Error;
use crate::thread_numbers::ThreadNumbers;

pub struct Trigger {
    pub kind: TriggerKind,
    event_name: String,
    /// Waiting has none: it is found from the context switches.
    event: Option<Event>,
    pace: Pace,
    delay_ns: u64,
    pub tids: Ids,
}

impl Trigger {
    fn timed(
        kind: TriggerKind,
        own: (Own<Hertz>, Own<Seconds>, &Ids),
        settings: &Settings,
    ) -> Self {
        let (rate, delay, tids) = own;
        let delay = delay.0.filter(|delay| delay.nanoseconds() > 0);
        let mut period_ns = rate.0.unwrap_or(settings.sampling_freq).period_ns();
        if kind == TriggerKind::Running {
            period_ns = detuned(period_ns, &mut fastrand::Rng::new());
        }
        Self {
            kind,
            event_name: String::new(),
            event: (kind == TriggerKind::Running).then_some(Event::CPU_CLOCK),
            pace: Pace::Period(period_ns),
            delay_ns: delay.unwrap_or(settings.sampling_delay).nanoseconds(),
            tids: own_or_general(tids, settings),
        }
    }

    fn counted(kind: TriggerKind, name: &str, event: Event, settings: &Settings) -> Self {
        let rate = settings.sampling_freq;
        Self {
            kind,
            event_name: name.trim().into(),
            event: Some(event),
            pace: match event.is_clock() {
                true => Pace::Period(detuned(rate.period_ns(), &mut fastrand::Rng::new())),
                false => Pace::Frequency(rate.get().ceil() as u64),
            },
            delay_ns: settings.sampling_delay.nanoseconds(),
            tids: settings.sampling_tids.clone(),
        }
    }

    fn overflow(event: Event, settings: &Settings) -> Result<Self, settings::Error> {
        let name = &settings.sampling_overflow_event;
        let general = Self::counted(TriggerKind::Overflow, name, event, settings);
        let too_fast = |rate: u64| settings::Error::BadValue {
            name: "SAMPLING_OVERFLOW_FREQ".into(),
            value: rate.to_string(),
            expected: "a frequency up to 20000 Hz, since the event is a clock",
        };
        let pace = match settings.sampling_overflow_freq.0 {
            None => general.pace,
            Some(rate) if event.is_clock() => {
                Pace::Period(Hertz::new(rate as f64).ok_or_else(|| too_fast(rate))?.period_ns())
            }
            Some(count) => Pace::Period(count),
        };
        Ok(Self {
            pace,
            tids: own_or_general(&settings.sampling_overflow_tids, settings),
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
            is_clock: self.event.is_none_or(Event::is_clock),
        }
    }
}

fn own_or_general(own: &Ids, settings: &Settings) -> Ids {
    if *own == Ids::Default { settings.sampling_tids.clone() } else { own.clone() }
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
    is_real_time: bool,
    pub warnings: Vec<String>,
}

impl Plan {
    /// Without `has_perf`, only time can be sampled.
    pub fn new(settings: &Settings, has_perf: bool) -> Result<Self, Error> {
        let (mut triggers, mut warnings) = (Vec::new(), Vec::new());
        if settings.sampling_overflow {
            match Event::named(&settings.sampling_overflow_event) {
                Ok(event) if has_perf => triggers.push(Trigger::overflow(event, settings)?),
                Ok(_) => warnings.push("leaving out overflow sampling, which needs perf".into()),
                Err(error @ rocsys_hw::Error::UnknownEvent { .. }) => return Err(error.into()),
                Err(error) => warnings.push(format!("leaving out overflow sampling: {error}")),
            }
        }
        let is_default = triggers.is_empty() && !settings.sampling_cputime;
        for name in settings.papi_events.0.iter().filter(|_| has_perf) {
            if let Ok(event) = Event::named(name)
                && !triggers.iter().any(|trigger| trigger.event_name == *name)
            {
                triggers.push(Trigger::counted(TriggerKind::Counter, name, event, settings));
            }
        }

        let Settings { sampling_cputime_tids, sampling_realtime_tids, .. } = settings;
        let cpu = (
            settings.sampling_cputime_freq,
            settings.sampling_cputime_delay,
            sampling_cputime_tids,
        );
        let real = (
            settings.sampling_realtime_freq,
            settings.sampling_realtime_delay,
            sampling_realtime_tids,
        );
        let (running, waiting) = match (settings.sampling_cputime, settings.sampling_realtime) {
            (true, is_real) => (Some(cpu), is_real.then_some(real)),
            (false, true) => (Some(real), Some(real)),
            (false, false) => (is_default.then_some(cpu), is_default.then_some(real)),
        };
        triggers.extend(running.map(|own| Trigger::timed(TriggerKind::Running, own, settings)));
        triggers.extend(waiting.map(|own| Trigger::timed(TriggerKind::Waiting, own, settings)));
        Ok(Self {
            triggers,
            duration_ns: settings.sampling_duration.nanoseconds(),
            keeps_internal: settings.sampling_keep_internal,
            merges_namesakes: settings.defaults.are_upstreams(),
            thread_numbers: ThreadNumbers::default(),
            follows_python: settings.use_python,
            is_for_lines: false,
            wants_sources: true,
            is_real_time: settings.sampling_realtime,
            warnings,
        })
    }

    /// Whether workers go below their masters, and spinning is shown as such. Upstream's stacks and
    /// those that serve only an estimate stay as they are.
    pub fn follows_runtimes(&self) -> bool {
        self.wants_sources && !self.is_for_lines && !self.merges_namesakes
    }

    pub fn events(&self) -> Vec<(Event, Pace)> {
        self.triggers.iter().filter_map(|trigger| Some((trigger.event?, trigger.pace))).collect()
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
