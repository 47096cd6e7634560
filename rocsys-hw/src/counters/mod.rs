//! A set of events, as a component.

mod columns;
mod plan;
mod planner;
mod process;
mod reader;
mod schedule;

use std::path::Path;

use rocsys_config::Settings;
use rocsys_core::component::{
    Category, Column, Description, Quantity, Reader, Rules, Unavailable, Unit,
};
use rocsys_core::{Component, FromColumns, Typed};

use self::columns::{Counted, MULTIPLEXED};
use self::plan::Plan;
pub use self::planner::{Need, Planned, Planner};
pub use self::process::ProcessCounters;
use crate::error::{Error, MAX_EVENTS};
use crate::events::Names;
use crate::perf::PerfEvent;

/// The events of `PAPI_EVENTS`, each once.
pub fn named_needs(names: &Names, settings: &Settings) -> Result<Vec<Need>, Error> {
    if settings.counters.events.0.len() > MAX_EVENTS {
        return Err(Error::TooManyEvents);
    }
    let mut needs = Vec::<Need>::new();
    for name in &settings.counters.events.0 {
        let meaning = names.meaning(name)?;
        if needs.iter().all(|it| it.events[0].1.key != meaning.key) {
            needs.push(Need { events: vec![(name.clone(), meaning)], is_named: true });
        }
    }
    Ok(needs)
}

/// Events that are counted for each thread, in user mode: the component `papi_array`.
///
/// Its columns are the events, the ratios that they allow, and each event's rate per second.
///
/// ```
/// let mut registry = rocsys_core::Registry::with_built_in();
/// # let Ok(_) = rocsys_hw::Counters::new(["perf::PAGE-FAULTS"]) else { return Ok(eprintln!("skipped: no perf")) };
/// registry.register(rocsys_hw::Counters::new(["perf::PAGE-FAULTS"])?)?;
/// rocsys_core::measure_regions(registry.select(["papi_array"])?)?;
///
/// let fill = rocsys_core::region("fill");
/// std::hint::black_box(vec![1_u8; 64 << 20]);
/// drop(fill);
/// assert!(rocsys_core::results().total("perf::PAGE-FAULTS", "fill") >= Some(32.0));
/// # Ok::<(), rocsys_hw::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Counters {
    events: Vec<Counted>,
    plan: Plan,
    columns: Vec<Column>,
    /// Why it has no events, if some were asked for.
    lack: Option<Unavailable>,
    pub(crate) is_vector: bool,
}

impl Counters {
    /// The most events in one set.
    pub const MAX_EVENTS: usize = MAX_EVENTS;

    /// What the environment says of libraries and processors, with nothing to measure.
    pub(crate) fn settings_of_environment() -> Result<Settings, Error> {
        let (given, mut settings) =
            (Settings::default().with_environment()?.0, Settings::default());
        (settings.counters, settings.metrics) = (given.counters, given.metrics);
        let (options, components) = (&mut settings.metrics, &mut settings.components);
        options.counts_whole_run = false;
        let lists = [
            &mut settings.counters.events.0,
            &mut options.groups.0,
            &mut options.formulas.0,
            &mut components.names.0,
        ];
        lists.into_iter().for_each(Vec::clear);
        Ok(settings)
    }

    /// These events, by the names of `rocsys avail -H`. It is an error if one cannot be counted.
    /// Variables such as `ROCSYS_PAPI_LIBRARY` hold, as they do for the command.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut settings = Self::settings_of_environment()?;
        settings.counters.events.0 =
            names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let (counters, lacking) = Self::available(&settings)?;
        lacking
            .into_iter()
            .next()
            .map_or(Ok(counters), |(name, reason)| Err(Error::Unavailable { name, reason }))
    }

    /// Those of `PAPI_EVENTS` that can be counted for threads here, and the name and the reason for
    /// each of the others. Only an unknown name is an error.
    pub fn available(settings: &Settings) -> Result<(Self, Vec<(String, Unavailable)>), Error> {
        let names = Names::new(settings)?;
        let needs = named_needs(&names, settings)?;
        let Planned { counters, columns, .. } = Planner::new(&names, settings).plan(&needs)?;
        let shared = || {
            Unavailable::NotSetUp(
                "it is counted for the whole host; choose it with `rocsys_hw::choose`".into(),
            )
        };
        let lack = |(need, outcome): (&Need, Result<Vec<String>, _>)| {
            let name = &need.events[0].0;
            let is_own = counters.names().any(|it| it == name);
            Some((name.clone(), outcome.err().or((!is_own).then(shared))?))
        };
        let lacking = needs.iter().zip(columns).filter_map(lack).collect();
        Ok((counters, lacking))
    }

    /// The events that it counts. One that is in several groups has `#2` and so on in the later ones.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.events.iter().map(|event| event.name.as_str())
    }

    /// The PAPI that it uses, if it needs one.
    pub(crate) fn papi_path(&self) -> Option<&Path> {
        self.plan.papi_path
    }

    pub(crate) fn has_hardware_events(&self) -> bool {
        self.events.iter().any(|it| it.perf.is_some_and(|it| it.0.is_hardware()))
    }

    /// Counts its events of perf for a process, from the next `exec` of that.
    pub fn open_for_process(&self, pid: u32) -> Result<ProcessCounters, Unavailable> {
        ProcessCounters::open(&self.events, &self.plan, pid)
    }

    /// The events that can cause samples. Each has its name, and the number of its group if it needs counters.
    #[doc(hidden)]
    pub fn for_sampling(&self) -> impl Iterator<Item = (&str, PerfEvent, Option<usize>)> {
        self.events.iter().enumerate().filter_map(|(index, counted)| {
            let (event, group) = counted.perf.filter(|it| it.0.can_be_sampled())?;
            // A second name of an event shares its count, but needs samples and a counter of its own.
            let is_first = self.events[..index].iter().all(|it| it.place != counted.place);
            let group = if is_first { group } else { self.plan.groups.len() + index };
            Some((counted.name.as_str(), event, event.is_hardware().then_some(group)))
        })
    }

    /// The types of the PMUs of the cores, if the processor has several kinds.
    #[doc(hidden)]
    pub fn kinds_of_core(&self) -> &[u32] {
        &self.plan.kinds_of_core
    }

    /// What [`Counters::from_request`] reads.
    pub(crate) fn to_request(&self) -> String {
        self.plan.to_text()
    }

    /// Counters with the same readings as those of another process, and with no columns to speak of.
    pub(crate) fn from_request(request: &str, settings: &Settings) -> Option<Self> {
        let plan = Plan::from_text(request, &settings.counters.papi_library)?;
        let columns = vec![Column::new("last", Unit::Count, Quantity::Change(plan.readings() - 1))];
        Some(Self { plan, columns, ..Self::default() })
    }
}

impl Component for Counters {
    fn describe(&self) -> Description {
        let (name, alias) =
            if self.is_vector { ("papi_vector", "papi") } else { ("papi_array", "papi_array_t") };
        let of_none = || columns::of(&[], &self.plan, false);
        Description::new(name, "The counters of PAPI_EVENTS", Unit::Count)
            .aliases(&[alias])
            .categories(&[Category::HardwareCounter])
            .rules(if self.plan.scaled > 0 { Rules::SUM } else { Rules::ALL })
            .columns(if self.columns.is_empty() { of_none() } else { self.columns.clone() })
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        if self.plan.counts == 0 {
            let unasked = || {
                Unavailable::NotSetUp("it has no events; name some with -C or PAPI_EVENTS".into())
            };
            return Err(self.lack.clone().unwrap_or_else(unasked));
        }
        Ok(Box::new(reader::Open::new(&self.plan)?))
    }
}

/// The values of [`Counters`] for one region.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts(Vec<(String, f64)>);

impl Counts {
    /// The value of an event, by the name that it was given, or of a column such as `IPC`. An
    /// event that had no counter meanwhile has none.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Each column's name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// Whether the events were multiplexed, so that the counts are estimates.
    pub fn are_scaled(&self) -> bool {
        self.get(MULTIPLEXED) > Some(0.0)
    }
}

impl FromColumns for Counts {
    fn from_columns(columns: &[Column], values: &[f64]) -> Self {
        Self(
            columns
                .iter()
                .zip(values)
                .filter(|(column, value)| !column.is_operand && !value.is_nan())
                .map(|(column, &value)| (column.name.clone(), value))
                .collect(),
        )
    }
}

impl Typed for Counters {
    type Value = Counts;
}
