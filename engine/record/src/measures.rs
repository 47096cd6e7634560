//! What is measured at each call, as the settings ask and the machine allows.

use std::collections::BTreeMap;
use std::time::Instant;

use rocsys_abi::meter::MAX_WORDS;
use rocsys_config::Settings;
use rocsys_core::component::{Selection, Unavailable};
use rocsys_core::{Component, Stopwatch};
use rocsys_format::recording;
use rocsys_hw::{Chosen, Counters};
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
}

impl Needs {
    pub fn of(settings: &Settings) -> Result<Self, Error> {
        let registry = rocsys_hw::registry(&Counters::default(), settings);
        let selection =
            registry.select(&settings.components.names.0).map_err(rocsys_hw::Error::from)?;
        let named = selection.layout().descriptions();
        Ok(Self {
            meter: !settings.counters.events.0.is_empty() || named.iter().any(needs_meter),
            allocation_counting: named.iter().any(|it| it.source == Source::Allocator),
        })
    }
}

pub struct Measures {
    pub components: Vec<recording::Component>,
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
    /// This may start PAPI, which may change the environment or start threads.
    pub fn choose(settings: &Settings, entry: Entry) -> Result<Self, Error> {
        let Chosen { selection, counters, lacking_events: mut lacking, .. } =
            rocsys_hw::choose(settings)?;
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
                Source::Python => Ok(false),
                Source::Device => component.availability().map(|()| false),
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
            components: records(&available),
            request: (words > 1)
                .then(|| (rocsys_meter::request::write(&read, &counters, settings), words)),
            readings_ps: (words > 1).then(|| readings_ps(&read)).flatten().unwrap_or(0),
            sensors,
            warnings: warnings(lacking),
            events: counters.names().map(str::to_owned).collect(),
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

fn records(selection: &Selection) -> Vec<recording::Component> {
    let record = |description: &Description| recording::Component {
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
    };
    selection.layout().descriptions().iter().map(record).collect()
}

fn column(column: &Column) -> recording::Column {
    let (quantity, places) = column.quantity.to_parts();
    recording::Column {
        name: column.name.clone(),
        unit: column.unit.name().into(),
        quantity: quantity.into(),
        places: places.into_iter().map(|place| place as u32).collect(),
        caveat: column.caveat.clone(),
    }
}
