//! From the settings to the components that are measured.

use std::io;

use rocsys_config::Settings;
use rocsys_core::component::built_in::{NetworkStats, WallClock};
use rocsys_core::component::{self, Column, Description, Reader, Selection, Unavailable};
use rocsys_core::{Component, Registry};
use rocsys_profile::Definition;
use rocsys_profile::formula::{CLOCKS, Formula, Replacement};

use crate::components;
use crate::counters::{Counters, Need, Planned, Planner, named_needs};
use crate::error::Error;
use crate::events::Names;
use crate::host::HostCounters;
use crate::metrics::{Metric, Resolver, Wanted};

/// The stems of the outputs that are no profiles.
const TAKEN_STEMS: [&str; 3] = ["summary", "metadata", "coverage"];

/// Every component of both crates, with these counters and this `NETWORK_INTERFACE`.
pub fn registry(counters: &Counters, settings: &Settings) -> Registry {
    let mut registry = Registry::with_built_in();
    registry.replace(NetworkStats::of(&settings.components.network_interface));
    components::register(&mut registry);
    for is_vector in [false, true] {
        let mut named = counters.clone();
        named.is_vector = is_vector;
        registry.replace(named);
    }
    registry
}

/// Checks the form of the formulas, and adds the components that they and the groups need to those
/// of the settings. It opens nothing, and does not depend on the processor.
pub fn name_operands(settings: &mut Settings) -> Result<(), Error> {
    let mut operands = Vec::new();
    operands.extend(
        settings.metrics.groups.0.iter().filter(|it| it.eq_ignore_ascii_case("energy")).cloned(),
    );
    for line in &settings.metrics.formulas.0 {
        let formula = Formula::parse(&Definition::parse(line)?.expression, &|_| false)?;
        let parts = formula.operands().iter().flat_map(|it| it.name.split('-'));
        operands.extend(parts.map(str::to_owned));
    }
    if !operands.is_empty() {
        let registry = registry(&Counters::default(), settings);
        let mut needed = Vec::from_iter(registry.iter().map(|it| it.describe()));
        needed.retain(|it| {
            crate::metrics::may_be_operand(it)
                && operands.iter().any(|name| it.column_called(name).is_some())
        });
        settings.components.names.0.extend(needed.into_iter().map(|it| it.name));
    }
    Ok(())
}

/// A group of metrics, or a user's metric.
struct Derived(Description);

impl Component for Derived {
    fn describe(&self) -> Description {
        self.0.clone()
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        Ok(component::reader(|| io::Result::Ok([])))
    }
}

/// What some settings ask for.
#[non_exhaustive]
pub struct Chosen {
    /// The components, with the metrics last. Whether they can be opened is not known yet.
    pub selection: Selection,
    /// The events of threads that can be counted.
    pub counters: Counters,
    /// Those of whole sockets.
    pub host: HostCounters,
    /// The other events, metrics and groups, each with the reason.
    pub lacking_events: Vec<(String, Unavailable)>,
    /// What the user should know of the metrics.
    pub notice: Option<String>,
}

/// The components of `TIMEMORY_COMPONENTS`, and the metrics of `METRICS` and `METRIC` with all that
/// they need. If there are events that can be counted, and neither `papi_array` nor `papi_vector` is
/// named, the first is added.
///
/// ```
/// let mut settings = rocsys_config::Settings::default();
/// settings.set("timemory_components", "wall_clock peak_rss")?;
/// rocsys_core::measure_regions(rocsys_hw::choose(&settings)?.selection)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn choose(settings: &Settings) -> Result<Chosen, Error> {
    choose_with(settings, |_| {})
}

/// The metrics as components, and the names of the components that they need.
#[derive(Default)]
struct Metrics {
    descriptions: Vec<Description>,
    operands: Vec<String>,
}

fn events_of(metric: &Metric, resolver: &Resolver<'_>) -> Need {
    let names = metric.formula.operands().iter().map(|it| &it.name);
    let events = names.filter_map(|name| Some((name.clone(), resolver.events.get(name)?.clone())));
    Need { events: events.collect(), is_named: false }
}

impl Metrics {
    /// `planned` gives the columns of the events of each metric in turn.
    fn add(
        &mut self,
        Wanted { name, summary, metrics }: Wanted,
        resolver: &Resolver<'_>,
        planned: &mut impl Iterator<Item = Result<Vec<String>, Unavailable>>,
        lacking: &mut Vec<(String, Unavailable)>,
    ) -> Result<(), Error> {
        let (mut columns, mut left_out) = (Vec::new(), Vec::new());
        for (metric, outcome) in metrics.into_iter().zip(planned) {
            let mut events = match outcome {
                Ok(events) => events.into_iter(),
                Err(reason) => {
                    left_out.push((metric.name, reason));
                    continue;
                }
            };
            let formula = metric.formula.replaced::<Error>(|operand| {
                let event =
                    resolver.events.contains_key(&operand.name).then(|| events.next()).flatten();
                self.operands.extend(resolver.columns.get(&operand.name).cloned());
                Ok(Replacement::Name(event.unwrap_or_else(|| operand.name.clone())))
            })?;
            columns.push(Column::derived(metric.name, metric.unit, formula));
        }
        match columns.is_empty() {
            true => lacking.extend(left_out.into_iter().take(1).map(|it| (name.clone(), it.1))),
            false => {
                lacking.append(&mut left_out);
                self.descriptions.push(Description::of_formulas(&name, &summary, columns));
            }
        }
        Ok(())
    }
}

fn plan(settings: &Settings, registry: &Registry) -> Result<(Chosen, Metrics), Error> {
    let names = Names::new(settings)?;
    let (mut needs, mut resolver) =
        (named_needs(&names, settings)?, Resolver::new(&names, registry));
    let (named, wanted) = (needs.len(), resolver.wanted(&settings.metrics)?);
    needs.extend(wanted.iter().flat_map(|it| &it.metrics).map(|it| events_of(it, &resolver)));
    let Planned { counters, host, columns } = Planner::new(&names, settings).plan(&needs)?;

    let (mut planned, mut metrics) = (columns.into_iter(), Metrics::default());
    let of_named = needs[..named].iter().zip(&mut planned);
    let mut lacking = Vec::from_iter(
        of_named.filter_map(|(need, it)| Some((need.events[0].0.clone(), it.err()?))),
    );
    let (id, is_generic) = (&names.processor.id, names.processor.is_generic);
    for group in wanted {
        if group.metrics.is_empty() {
            let reason = format!(
                "rocsys knows no events for it on this processor ({id}); a file in PROCESSOR_DIR can add them"
            );
            lacking.push((group.name.clone(), Unavailable::Absent(reason)));
        }
        metrics.add(group, &resolver, &mut planned, &mut lacking)?;
    }
    let operands = Vec::from_iter(
        [counters.describe(), host.describe()].into_iter().flat_map(|it| it.columns),
    );
    for name in
        settings.metrics.formulas.0.iter().flat_map(|it| Definition::parse(it)).map(|it| it.name)
    {
        let is_event =
            operands.iter().any(|it| it.name == name && (it.is_operand || it.caveat.is_some()));
        if is_event
            || counters.names().any(|it| it == name)
            || [&TAKEN_STEMS[..], &CLOCKS].concat().contains(&&*name)
        {
            return Err(Error::NameTaken(name));
        }
    }
    let has_groups = !settings.metrics.groups.0.is_empty() && counters.has_hardware_events();
    let notice = (is_generic && has_groups).then(|| {
        format!("rocsys has no file for this processor ({id}), so its metrics come from perf's generic events, which are rough")
    });
    Ok((
        Chosen { selection: Selection::default(), counters, host, lacking_events: lacking, notice },
        metrics,
    ))
}

/// Does what [`choose`] does, after `register` has added the program's own components.
pub fn choose_with(
    settings: &Settings,
    register: impl FnOnce(&mut Registry),
) -> Result<Chosen, Error> {
    let mut registry = registry(&Counters::default(), settings);
    register(&mut registry);
    let mut names = settings.components.names.0.clone();
    if !settings.asks_for_counters() {
        let (selection, (counters, host)) = (registry.select(&names)?, Default::default());
        return Ok(Chosen { selection, counters, host, lacking_events: Vec::new(), notice: None });
    }
    let (chosen, Metrics { descriptions, operands }) = plan(settings, &registry)?;
    let is_counters = |name: &str| name.starts_with("papi_");
    let has_events = chosen.counters.names().next().is_some();
    if has_events
        && !registry.select(&names)?.layout().descriptions().iter().any(|it| is_counters(&it.name))
    {
        names.push(chosen.counters.describe().name);
    }
    for is_vector in [false, true] {
        let mut named = chosen.counters.clone();
        named.is_vector = is_vector;
        registry.replace(named);
    }
    names.extend(operands);
    if !chosen.host.is_empty() {
        names.push(HostCounters::NAME.into());
        registry.replace(chosen.host.clone());
    }
    // Without counters of its own, the time of a formula is that of the wall clock.
    names.extend((!has_events && !descriptions.is_empty()).then(|| WallClock.describe().name));
    let mut metrics = Registry::default();
    let of_metrics = Vec::from_iter(descriptions.iter().map(|it| it.name.clone()));
    descriptions.into_iter().for_each(|it| metrics.replace(Derived(it)));
    // The events have been reported already.
    let is_void = !has_events && !chosen.lacking_events.is_empty();
    let selection = registry.select(&names)?.filtered(|it, _| !(is_void && is_counters(&it.name)));
    Ok(Chosen { selection: selection.followed_by(&metrics.select(of_metrics)?)?, ..chosen })
}

/// The components for these groups and formulas, for a [`Stopwatch`](rocsys_core::Stopwatch) or for
/// [`measure_regions`](rocsys_core::measure_regions). A group may lack some of its metrics, such as those
/// of whole sockets, but it is an error if it has none.
///
/// ```
/// # if rocsys_hw::Counters::new(["page-faults"]).is_err() { return Ok(eprintln!("skipped: no perf")) }
/// let metrics = rocsys_hw::metrics(["touched [bytes] = 4096 * page-faults"])?;
/// let mut stopwatch = rocsys_core::Stopwatch::start(&metrics)?;
/// std::hint::black_box(vec![1_u8; 64 << 20]);
/// assert!(stopwatch.read_named()?.any(|(name, bytes)| name == "touched" && bytes >= 1e5));
///
/// match rocsys_hw::metrics(["TMA", "FLOPS_DP"]) {
///     Ok(groups) => rocsys_core::measure_regions(groups)?,
///     // This machine may have no counters.
///     Err(error) => eprintln!("{error}"),
/// }
/// # Ok::<(), rocsys_hw::Error>(())
/// ```
pub fn metrics(wanted: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Selection, Error> {
    metrics_with(wanted, |_| {})
}

/// Does what [`metrics`] does, after `register` has added the program's own components.
pub fn metrics_with(
    wanted: impl IntoIterator<Item = impl AsRef<str>>,
    register: impl FnOnce(&mut Registry),
) -> Result<Selection, Error> {
    let mut settings = Counters::settings_of_environment()?;
    for item in wanted.into_iter().map(|it| it.as_ref().trim().to_owned()) {
        let options = &mut settings.metrics;
        if item.contains('=') { &mut options.formulas.0 } else { &mut options.groups.0 }.push(item);
    }
    let Chosen { selection, lacking_events, .. } = choose_with(&settings, register)?;
    let own =
        settings.metrics.formulas.0.iter().flat_map(|it| Definition::parse(it)).map(|it| it.name);
    let items = Vec::from_iter(own.chain(settings.metrics.groups.0.clone()));
    match lacking_events
        .into_iter()
        .find(|it| items.iter().any(|item| item.eq_ignore_ascii_case(&it.0)))
    {
        Some((name, reason)) => Err(Error::Unavailable { name, reason }),
        // A group goes without those of its metrics whose sensors the machine lacks.
        None if settings.metrics.formulas.0.is_empty() => Ok(selection.available().0),
        None => Ok(selection),
    }
}
