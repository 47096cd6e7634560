//! What is measured at each call, as the settings ask and the machine allows.

use std::collections::BTreeMap;
use std::time::Instant;

use rocsys_core::component::built_in::{
    CoroutineLatency, MallocGotcha, OfDevice, Sampled, WallClock,
};
use rocsys_core::component::{Column, Description, Selection, Unavailable};
use rocsys_core::{Component, Settings, Stopwatch};
use rocsys_format::meter::MAX_WORDS;
use rocsys_format::recording;
use rocsys_hw::{Chosen, Counters};

use crate::launch::Subject;
use crate::{Error, monitor, sample};

/// The times of events need no readings.
fn is_clock(description: &Description) -> bool {
    description.name == WallClock.describe().name
}

/// It is written whenever Python is traced, and needs no readings.
fn is_of_coroutines(description: &Description) -> bool {
    description.name == CoroutineLatency.describe().name
}

fn counts_allocations(description: &Description) -> bool {
    description.name == MallocGotcha.describe().name
}

/// Whether a run can measure this component. Counting allocations takes only the guest.
pub fn availability(component: &dyn Component) -> Result<(), Unavailable> {
    let description = component.describe();
    match Sampled::of(&description) {
        Some(Sampled::Counters) => sample::perf_availability(),
        Some(sampled) => monitor::availability(sampled).unwrap_or(Ok(())),
        None if OfDevice::of(&description).is_some() => rocsys_hw::sensors::gpus().map(drop),
        None if counts_allocations(&description) || is_of_coroutines(&description) => Ok(()),
        None => component.availability(),
    }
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
            registry.select(&settings.timemory_components.0).map_err(rocsys_hw::Error::from)?;
        let named = selection.layout().descriptions();
        Ok(Self {
            meter: !settings.papi_events.0.is_empty()
                || named
                    .iter()
                    .filter(|it| !is_of_coroutines(it))
                    .any(|it| !is_clock(it) && it.readings() > 0 && Sampled::of(it).is_none()),
            allocation_counting: named.iter().any(counts_allocations),
        })
    }
}

pub struct Measures {
    pub components: Vec<recording::Component>,
    /// What the meter is to read, and how many words that makes.
    pub request: Option<(String, usize)>,
    /// About what those readings add to a call.
    pub readings_ps: u64,
    /// The components that were named, but come from sampling or polling.
    pub sampled: Vec<Sampled>,
    pub warnings: Vec<String>,
    events: Vec<String>,
}

impl Measures {
    /// This may start PAPI, which may change the environment or start threads.
    pub fn choose(settings: &Settings, subject: &Subject) -> Result<Self, Error> {
        let Chosen { selection, counters, lacking_events: mut lacking, .. } =
            rocsys_hw::choose(settings)?;
        if let Some((name, reason)) = lacking.first().filter(|_| settings.papi_fail_on_error) {
            return Err(Error::CannotCount { name: name.clone(), reason: reason.0.clone() });
        }
        lacking.retain(|_| !settings.papi_quiet);
        let mut sampled = Vec::new();
        let selection = selection.filtered(|description, _| !is_of_coroutines(description));
        let available = selection.filtered(|description, component| {
            let named = Sampled::of(description).inspect(|&named| sampled.push(named));
            let is_too_late = match subject {
                Subject::Child(_) => false,
                Subject::Joined { .. } => counts_allocations(description),
                Subject::Attached(_) => !is_clock(description) && description.readings() > 0,
            };
            let too_late = || {
                Unavailable("it must be loaded first; start the program with `rocsys run`".into())
            };
            named
                .map_or_else(
                    || if is_too_late { Err(too_late()) } else { availability(component) },
                    |named| is_switched_on(named, settings),
                )
                .map_err(|reason| lacking.push((description.name.clone(), reason)))
                .is_ok_and(|()| named.is_none())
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
            sampled,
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

/// Turns sampling on if a component of sampled stacks is named, unless that is decided already.
pub fn sample_if_named(settings: &mut Settings) -> Result<(), rocsys_core::settings::Error> {
    let is_named = |it: &Sampled| {
        settings
            .timemory_components
            .0
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&it.describe().name))
    };
    match Sampled::OF_STACKS.iter().any(is_named) && !settings.given().contains_key("use_sampling")
    {
        true => settings.set("use_sampling", "on"),
        false => Ok(()),
    }
}

fn is_switched_on(component: Sampled, settings: &Settings) -> Result<(), Unavailable> {
    let (is_on, remedy) = match component {
        _ if Sampled::OF_STACKS.contains(&component) => {
            (settings.use_sampling, "sampling is off; turn USE_SAMPLING on")
        }
        _ => (settings.use_process_sampling, "polling is off; turn USE_PROCESS_SAMPLING on"),
    };
    is_on.then_some(()).ok_or_else(|| Unavailable(remedy.into()))
}

/// One for each reason.
fn warnings(lacking: Vec<(String, Unavailable)>) -> Vec<String> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    lacking.into_iter().for_each(|(name, reason)| names.entry(reason.0).or_default().push(name));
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
