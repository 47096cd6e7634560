//! What is measured at each call, as the settings ask and the machine allows.

use std::collections::BTreeMap;
use std::time::Instant;

use rocsys_abi::meter::MAX_WORDS;
use rocsys_config::Settings;
use rocsys_core::component::{Selection, Unavailable};
use rocsys_core::{Component, Stopwatch};
use rocsys_format::recording;
use rocsys_hw::{Chosen, Counters, HostCounters};
use rocsys_profile::description::{Column, Description, Sensor, Source};

use crate::Error;

/// The times of events need no readings.
fn is_clock(description: &Description) -> bool {
    description.source == Source::Clock
}

/// Whether the measured thread takes its readings, through the meter.
fn needs_meter(description: &Description) -> bool {
    matches!(description.source, Source::Thread | Source::Allocator) && description.readings() > 0
}

/// Whether a run can measure this component. Counting allocations takes only the guest.
pub fn availability(component: &dyn Component) -> Result<(), Unavailable> {
    match component.describe().source {
        Source::Allocator => Ok(()),
        _ => component.availability(),
    }
}

/// Turns sampling on if a component of sampled stacks is named, unless that is decided already.
pub fn sample_if_named(settings: &mut Settings) {
    let registry = rocsys_hw::registry(&Counters::default(), settings);
    let mut named = settings.components.names.0.iter().filter_map(|name| registry.find(name));
    if named.any(|it| it.describe().source == Source::Samples) {
        settings.prefer_sampling();
    }
}

/// How rocsys has come to the program, which decides what it can still load there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Launched,
    Joined,
    Attached,
}

/// What must be loaded into the program. Telling that loads nothing into this process.
pub struct Needs {
    pub meter: bool,
    pub allocation_counting: bool,
    pub mappings: bool,
}

impl Needs {
    pub fn of(settings: &Settings) -> Result<Self, Error> {
        let registry = rocsys_hw::registry(&Counters::default(), settings);
        let selection =
            registry.select(&settings.components.names.0).map_err(rocsys_hw::Error::from)?;
        let named = selection.layout().descriptions();
        Ok(Self {
            meter: settings.asks_for_counters() || named.iter().any(needs_meter),
            mappings: settings.resources.heap || settings.resources.files,
            allocation_counting: named.iter().any(|it| it.source == Source::Allocator),
        })
    }
}

pub struct Measures {
    pub components: Vec<recording::Component>,
    pub metrics: Vec<recording::Component>,
    /// Those that the collector reads itself, for the run as a whole.
    pub counters: Counters,
    pub host: HostCounters,
    /// What the meter is to read, and how many words that makes.
    pub request: Option<(String, usize)>,
    /// About what those readings add to a call.
    pub readings_ps: u64,
    /// The sensors of the polled components that were named.
    pub sensors: Vec<Sensor>,
    pub warnings: Vec<String>,
    events: Vec<String>,
}

impl Measures {
    /// This may start PAPI, which may change the environment or start threads. `sampled` are the
    /// metrics as the sampler has them, if it has taken their events.
    pub fn choose(
        settings: &Settings,
        entry: Entry,
        sampled: Option<&[Description]>,
    ) -> Result<Self, Error> {
        let Chosen {
            mut selection, mut counters, host, lacking_events: mut lacking, notice, ..
        } = rocsys_hw::choose(settings)?;
        let mut metrics = Vec::from_iter(metrics_among(&selection).cloned());
        if let Some(sampled) = sampled {
            let is_sampled =
                |name| sampled.iter().flat_map(|it| &it.columns).any(|it| it.name == name);
            let left_out =
                metrics.iter().flat_map(|it| &it.columns).filter(|it| !is_sampled(it.name.clone()));
            let reason = || {
                Unavailable::NotSetUp("only events of perf can be sampled; use `rocsys run`".into())
            };
            lacking.extend(left_out.map(|it| (it.name.clone(), reason())));
            metrics = sampled.into();
            // Counting the same events in calls would take the counters away from the samples.
            let mut rest = settings.clone();
            (rest.metrics.groups, rest.metrics.formulas) = Default::default();
            Chosen { selection, counters, .. } = rocsys_hw::choose(&rest)?;
        }
        let is_whole_run = settings.metrics.counts_whole_run;
        let selection = selection.filtered(|it, _| {
            it.source != Source::Formulas
                && it.name != HostCounters::NAME
                && !(is_whole_run && needs_meter(it))
        });
        if let Some((name, reason)) = lacking.first().filter(|_| settings.counters.are_required) {
            return Err(Error::CannotCount { name: name.clone(), reason: reason.to_string() });
        }
        lacking.retain(|_| !settings.counters.are_quiet);
        let mut sensors = Vec::new();
        let available = selection.filtered(|description, component| {
            let require = |is_met: bool, remedy: &str| {
                is_met.then_some(()).ok_or_else(|| Unavailable::NotSetUp(remedy.into()))
            };
            // Only the components that threads read have a place in the steps of the recording.
            let is_in_steps = match description.source {
                Source::Clock => Ok(true),
                Source::Python | Source::CallPaths | Source::Formulas => Ok(false),
                Source::Device => component.availability().map(|()| false),
                Source::MachineCode => {
                    let remedy = "work is not counted; use `rocsys instrument --count-work`";
                    require(settings.selection.counts_work, remedy).map(|()| false)
                }
                Source::Samples => {
                    require(settings.sampling.enabled, "sampling is off; turn USE_SAMPLING on")
                        .map(|()| false)
                }
                Source::Polling(sensor) => {
                    sensors.push(sensor);
                    require(
                        settings.polling.enabled,
                        "polling is off; turn USE_PROCESS_SAMPLING on",
                    )
                    .map(|()| false)
                }
                source => {
                    let is_in_time = match entry {
                        Entry::Launched => true,
                        Entry::Joined => source != Source::Allocator,
                        Entry::Attached => !needs_meter(description),
                    };
                    require(
                        is_in_time,
                        "it must be loaded first; start the program with `rocsys run`",
                    )
                    .and_then(|()| availability(component))
                    .map(|()| true)
                }
            };
            let state =
                is_in_steps.as_ref().map_or_else(ToString::to_string, |_| "available".into());
            log::info!("component {} (source {:?}): {state}", description.name, description.source);
            is_in_steps.map_err(|reason| lacking.push((description.name.clone(), reason)))
                == Ok(true)
        });
        let read = available.filtered(|description, _| !is_clock(description));
        let words = 1 + read.layout().blank_readings().values.len();
        if words > MAX_WORDS {
            return Err(rocsys_hw::Error::TooManyEvents.into());
        }
        Ok(Self {
            components: available.layout().descriptions().iter().map(record).collect(),
            metrics: metrics.iter().map(record).collect(),
            request: (words > 1)
                .then(|| (rocsys_hw::meter_request::write(&read, &counters, settings), words)),
            readings_ps: (words > 1).then(|| readings_ps(&read)).flatten().unwrap_or(0),
            sensors,
            warnings: warnings(lacking).into_iter().chain(notice).collect(),
            events: counters.names().map(str::to_owned).collect(),
            counters,
            host,
        })
    }

    /// A warning of the events that can be counted, but not attributed to sampled stacks.
    pub fn unsampled(&self, sampling: Option<&recording::Sampling>) -> Option<String> {
        let triggers = &sampling.filter(|it| !it.is_for_lines)?.triggers;
        let is_unsampled = |name: &&String| triggers.iter().all(|trigger| trigger.event != **name);
        let names = Vec::from_iter(self.events.iter().filter(is_unsampled).cloned()).join(", ");
        (!names.is_empty()).then(|| {
            format!("{names} cannot be attributed to sampled stacks; that takes perf, and its own events")
        })
    }
}

/// The best of a few tries, since any one may be interrupted.
fn readings_ps(selection: &Selection) -> Option<u64> {
    let mut stopwatch = Stopwatch::start(selection).ok()?;
    let call = |_| {
        let start = Instant::now();
        (0..2).for_each(|_| stopwatch.restart());
        start.elapsed().as_nanos() as u64 * 1000
    };
    (0..8).map(call).min()
}

/// One for each reason.
fn warnings(lacking: Vec<(String, Unavailable)>) -> Vec<String> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    lacking
        .into_iter()
        .for_each(|(name, reason)| names.entry(reason.to_string()).or_default().push(name));
    names
        .into_iter()
        .map(|(reason, names)| format!("leaving out {}: {reason}", names.join(", ")))
        .collect()
}

pub fn metrics_among(selection: &Selection) -> impl Iterator<Item = &Description> {
    selection.layout().descriptions().iter().filter(|it| it.source == Source::Formulas)
}

fn record(description: &Description) -> recording::Component {
    recording::Component {
        names: description.names().map(str::to_owned).collect(),
        stem: description.stem.clone(),
        summary: description.summary.clone(),
        is_shared: description.is_shared,
        figures: description.rules.names().map(str::to_owned).collect(),
        columns: description
            .columns
            .iter()
            .filter(|_| !is_clock(description))
            .map(column)
            .collect(),
    }
}

fn column(column: &Column) -> recording::Column {
    let (quantity, places) = column.quantity.to_parts();
    recording::Column {
        name: column.name.clone(),
        unit: column.unit.name().into(),
        quantity: quantity.into(),
        places: places.into_iter().map(|place| place as u32).collect(),
        caveat: column.caveat.clone(),
        formula: column.formula.as_ref().map(ToString::to_string),
        is_operand: column.is_operand,
    }
}
