//! Every event and metric, and whether it can be counted.

use rocsys_config::Settings;
use rocsys_core::component::{Unavailable, Unit};

use crate::choose::registry;
use crate::counters::{Counters, Planner};
use crate::error::Error;
use crate::events::{self, Event, Names};
use crate::metrics::Resolver;
use crate::perf::PerfEvent;

/// An event of [`catalogue`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The name to ask for it by.
    pub name: String,
    /// Its other names.
    pub aliases: Vec<String>,
    /// What it counts.
    pub summary: String,
    /// Whether it was opened just now, or why not.
    pub availability: Result<(), Unavailable>,
}

/// PAPI's presets, perf's events, those of the processor's file and of the kernel's PMUs, and PAPI's
/// native events if it is installed. Only those whose name, aliases and summary pass `is_wanted` are tried.
pub fn catalogue(
    settings: &Settings,
    mut is_wanted: impl FnMut(&Listed) -> bool,
) -> Result<Vec<Listed>, Error> {
    let names = Names::new(settings)?;
    let listed = |name, aliases, summary| Listed { name, aliases, summary, availability: Ok(()) };
    let presets =
        events::presets().map(|preset| listed(preset.name(), Vec::new(), preset.summary()));
    let generics = events::generics().map(|generic| {
        let mut names: Vec<_> = generic.names.iter().map(|name| format!("perf::{name}")).collect();
        listed(names.remove(0), names, generic.summary)
    });
    let natives = names.natives().into_iter().map(|name| {
        let summary = encodings(&names, &name).ok().and_then(|it| it.into_iter().next());
        listed(
            name,
            Vec::new(),
            summary.map_or("A native event".into(), |it| format!("The native event {it}")),
        )
    });
    let of_papi = (names.papi().into_iter())
        .flat_map(|papi| papi.natives().filter_map(|code| papi.describe(code)))
        .filter(|[name, _]| !names.knows(name))
        .map(|[name, summary]| (listed(name, Vec::new(), summary), true));
    let own = presets.chain(generics).chain(natives).map(|it| (it, false));

    let planner = Planner::new(&names, settings);
    let incomplete =
        || Unavailable::NotSetUp("PAPI needs more of its name; see `papi_native_avail`".into());
    let tried = |(event, is_of_papi): (Listed, bool)| {
        let meant = match is_of_papi {
            true => names
                .papi()
                .ok()
                .and_then(|it| it.find(&event.name))
                .map(|_| Event::Papi(event.name.clone()))
                .ok_or_else(incomplete),
            false => names
                .meaning(&event.name)
                .map(|it| it.event)
                .map_err(|it| Unavailable::Absent(it.to_string())),
        };
        Listed { availability: meant.and_then(|it| planner.availability(&it)), ..event }
    };
    Ok(own.chain(of_papi).filter(|it| is_wanted(&it.0)).map(tried).collect())
}

/// A metric of [`metric_catalogue`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedMetric {
    /// That of its group.
    pub group: String,
    /// Its own.
    pub name: String,
    /// That of its values.
    pub unit: Unit,
    /// What it means, unless its name says that.
    pub summary: String,
    /// As the processor's file has it.
    pub formula: String,
    /// In terms of events, components and time alone.
    pub expanded: String,
    /// Those events.
    pub events: Vec<String>,
    /// Whether they were opened just now, or why not.
    pub availability: Result<(), Unavailable>,
}

/// The name of the processor that the settings mean, and the metrics of its groups.
pub fn metric_catalogue(settings: &Settings) -> Result<(String, Vec<ListedMetric>), Error> {
    let (names, registry) = (Names::new(settings)?, registry(&Counters::default(), settings));
    let (planner, mut all) = (Planner::new(&names, settings), Vec::new());
    for (group, line) in
        names.processor.groups().flat_map(|it| it.1.iter().map(move |line| (it.0, line)))
    {
        let mut resolver = Resolver::new(&names, &registry);
        let metric = resolver.metric(&line.definition, 1)?;
        let components = resolver.columns.values().filter_map(|name| registry.find(name));
        let of_events = resolver.events.values().map(|it| planner.availability(&it.event));
        let foreign = || Unavailable::Absent("this machine has another processor".into());
        all.push(ListedMetric {
            group: group.into(),
            name: metric.name,
            unit: metric.unit,
            summary: line.summary.clone(),
            formula: line.definition.expression.clone(),
            expanded: metric.formula.to_string(),
            availability: match names.processor.is_foreign {
                true => Err(foreign()),
                false => of_events.chain(components.map(|it| it.availability())).collect(),
            },
            events: resolver.events.into_keys().collect(),
        });
    }
    Ok((format!("{} ({})", names.processor.title(), names.processor.id), all))
}

fn encodings(names: &Names, name: &str) -> Result<Vec<PerfEvent>, Error> {
    let unavailable = |reason| Error::Unavailable { name: name.into(), reason };
    match names.meaning(name)?.event {
        Event::Thread(event) => Ok(vec![event]),
        Event::Socket(event) => {
            let mut events = Vec::from_iter(event.instances.into_iter().map(|it| it.0));
            events.dedup();
            Ok(events)
        }
        Event::Absent(reason) => Err(unavailable(reason)),
        Event::Papi(_) => Err(unavailable(Unavailable::Absent(
            "only PAPI has it; choose one of perf's events, or give its code as in perf::r01c2"
                .into(),
        ))),
    }
}

impl PerfEvent {
    /// What a name stands for on the processor of the settings: one event, or one for each unit of a socket.
    pub fn encodings(name: &str, settings: &Settings) -> Result<Vec<Self>, Error> {
        encodings(&Names::new(settings)?, name)
    }

    /// The event with this name, if it can be opened for a thread here. It never loads PAPI.
    pub fn named(name: &str, settings: &Settings) -> Result<Self, Error> {
        let mut settings = settings.clone();
        settings.counters.papi_library = rocsys_config::CounterOptions::NO_PAPI.into();
        let unavailable = |reason| Error::Unavailable { name: name.into(), reason };
        match Self::encodings(name, &settings)?[..] {
            [event] if event.can_be_sampled() => {
                event.availability().map(|()| event).map_err(unavailable)
            }
            _ => Err(unavailable(Unavailable::Absent("it can be counted, but not sampled".into()))),
        }
    }
}
