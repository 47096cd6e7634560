//! A set of events, as a component.

use std::io;
use std::path::Path;
use std::time::Instant;

use rocsys_config::Settings;
use rocsys_core::component::{Category, Column, Description, Quantity, Reader, Unavailable, Unit};
use rocsys_core::{Component, FromColumns, Typed};
use rocsys_text::nearest;

use crate::error::Error;
use crate::events::{self, Meaning};
use crate::papi::{self, Papi};
use crate::perf;

const CAVEAT: &str = "there were too few counters, so the events were multiplexed; where `multiplexed` is \
                      above 0, their counts are scaled estimates";

#[derive(Clone)]
struct Counted {
    name: String,
    meaning: Meaning,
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
    perf: perf::Plan,
    papi: Vec<papi::Plan>,
    papi_path: Option<&'static Path>,
    /// Why it has no events, if some were asked for.
    lack: Option<Unavailable>,
    pub(crate) is_vector: bool,
}

impl Counters {
    /// The most events in one set.
    pub const MAX_EVENTS: usize = events::MAX_EVENTS;

    /// These events, by the names of `rocsys avail -H`. It is an error if one cannot be counted.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut settings = Settings::default();
        settings.counters.events.0 =
            names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let (counters, lacking) = Self::available(&settings)?;
        lacking
            .into_iter()
            .next()
            .map_or(Ok(counters), |(name, reason)| Err(Error::Unavailable { name, reason }))
    }

    /// Those of `PAPI_EVENTS` that can be counted here, and the name and the reason for each of the
    /// others. Only an unknown name is an error.
    pub fn available(settings: &Settings) -> Result<(Self, Vec<(String, Unavailable)>), Error> {
        if settings.counters.events.0.len() > Self::MAX_EVENTS {
            return Err(Error::TooManyEvents);
        }
        let (mut counters, mut lacking, mut keys) = (Self::default(), Vec::new(), Vec::new());
        for name in &settings.counters.events.0 {
            let meaning = events::meaning(name);
            if keys.contains(&meaning.key) {
                continue;
            }
            keys.push(meaning.key.clone());
            let unknown = || unknown(name, Papi::get(&settings.counters.papi_library));
            match counters.plan(&meaning, settings).ok_or_else(unknown)? {
                Ok(()) => counters.events.push(Counted { name: name.clone(), meaning }),
                Err(reason) => lacking.push((name.clone(), reason)),
            }
        }
        counters.lack = lacking.first().map(|(_, reason)| reason.clone());
        Ok((counters, lacking))
    }

    /// Adds an event to the plans if it can be opened. `None` if there is no such event.
    pub(crate) fn plan(
        &mut self,
        meaning: &Meaning,
        settings: &Settings,
    ) -> Option<Result<(), Unavailable>> {
        let (place, may_multiplex) = (self.events.len(), settings.counters.multiplexing);
        if let Some(event) = meaning.perf.filter(|_| !meaning.prefers_papi) {
            return Some(self.perf.add(place, event, may_multiplex));
        }
        let papi = Papi::get(&settings.counters.papi_library);
        let code = papi.as_ref().ok().and_then(|papi| papi.find(&meaning.key));
        if code.is_none() && !meaning.is_known {
            return None;
        }
        let through_papi = papi.and_then(|papi| {
            let absent = || {
                Unavailable::Absent(
                    "PAPI has no definition of it for this processor; choose a native event".into(),
                )
            };
            papi::Plan::add(
                &mut self.papi,
                papi,
                (place, code.ok_or_else(absent)?),
                may_multiplex,
            )?;
            self.papi_path = Some(&papi.path);
            Ok(())
        });
        Some(through_papi.or_else(|reason| match meaning.perf {
            Some(event) => self.perf.add(place, event, may_multiplex),
            // If no hardware event opens, then that is the cause to give.
            None if meaning.is_known => perf::PerfEvent::CYCLES.availability().and(Err(reason)),
            None => Err(reason),
        }))
    }

    /// The events that it counts.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.events.iter().map(|event| event.name.as_str())
    }

    /// The PAPI that it uses, if it needs one.
    pub fn papi_path(&self) -> Option<&Path> {
        self.papi_path
    }
}

fn unknown(name: &str, papi: Result<&'static Papi, Unavailable>) -> Error {
    let natives =
        papi.iter().flat_map(|papi| papi.natives().filter_map(|code| papi.describe(code)));
    let natives: Vec<_> =
        natives.map(|[name, _]| name).filter(|name| !name.starts_with("perf::")).collect();
    let is_ours = ["papi_", "perf::"].iter().any(|start| name.to_lowercase().starts_with(start));
    let is_idle = papi.as_ref().is_ok_and(|papi| papi.natives().next().is_none());
    let idle = is_idle.then(|| {
        Unavailable::Absent("it has no events on this machine; see `papi_component_avail`".into())
    });
    Error::UnknownEvent {
        name: name.into(),
        nearest: nearest(name, events::known_names().chain(natives)),
        papi: papi.err().or(idle).filter(|_| !is_ours),
    }
}

impl Component for Counters {
    fn describe(&self) -> Description {
        let (wall, missed) = (self.events.len(), self.events.len() + 1);
        let numbered = || self.events.iter().enumerate();
        let counts = numbered()
            .map(|(place, event)| Column::new(&event.name, Unit::Count, Quantity::Change(place)));
        let keys: Vec<_> = self.events.iter().map(|event| event.meaning.key.as_str()).collect();
        let rates = numbered()
            .filter(|(_, event)| !event.meaning.perf.is_some_and(perf::PerfEvent::is_clock))
            .map(|(place, event)| {
                Column::new(
                    format!("{}_per_sec", event.name),
                    Unit::PerSecond,
                    Quantity::Ratio(place, wall),
                )
            });
        let caveat =
            Column::new("multiplexed", Unit::Percent, Quantity::Ratio(missed, wall)).caveat(CAVEAT);
        let (name, alias) =
            if self.is_vector { ("papi_vector", "papi") } else { ("papi_array", "papi_array_t") };
        Description::new(name, "The counters of PAPI_EVENTS", Unit::Count)
            .aliases(&[alias])
            .categories(&[Category::HardwareCounter])
            .columns(counts.chain(events::ratios(&keys)).chain(rates).chain([caveat]))
    }

    fn open(&self) -> Result<Box<dyn Reader>, Unavailable> {
        if self.events.is_empty() {
            let unasked = || {
                Unavailable::NotSetUp("it has no events; name some with -C or PAPI_EVENTS".into())
            };
            return Err(self.lack.clone().unwrap_or_else(unasked));
        }
        let group = |events: &Vec<(usize, perf::PerfEvent)>| {
            perf::Group::open(events, None).map_err(|error| events[0].1.refusal(&error))
        };
        Ok(Box::new(Open {
            groups: self.perf.groups.iter().map(group).collect::<Result<_, _>>()?,
            sets: self.papi.iter().map(papi::Plan::open).collect::<Result<_, _>>()?,
            origin: Instant::now(),
            missed_ns: vec![0; self.perf.groups.len()],
            estimated_ns: 0,
        }))
    }
}

struct Open {
    groups: Vec<perf::Group>,
    sets: Vec<papi::Set>,
    origin: Instant,
    /// For each group, at the last reading.
    missed_ns: Vec<u64>,
    /// The longest gap of any group between two readings, added up.
    estimated_ns: u64,
}

impl Reader for Open {
    fn read(&mut self, readings: &mut [u64]) -> io::Result<()> {
        let [counts @ .., wall_ns, estimated_ns] = readings else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let (now, mut longest_gap_ns) = (Instant::now(), 0);
        for (group, missed_ns) in self.groups.iter_mut().zip(&mut self.missed_ns) {
            let before_ns = std::mem::replace(missed_ns, group.read(now, counts)?);
            longest_gap_ns = longest_gap_ns.max(*missed_ns - before_ns);
        }
        self.sets.iter_mut().try_for_each(|set| set.read(counts))?;
        self.estimated_ns += longest_gap_ns;
        *wall_ns = now.duration_since(self.origin).as_nanos() as u64;
        *estimated_ns = if self.sets.iter().any(papi::Set::is_multiplexed) {
            *wall_ns
        } else {
            self.estimated_ns
        };
        Ok(())
    }
}

/// The values of [`Counters`] for one region.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts(Vec<(String, f64)>);

impl Counts {
    /// The value of an event, by the name that it was given, or of a column such as `IPC`.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Each column's name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// Whether the events were multiplexed, so that the counts are estimates.
    pub fn are_scaled(&self) -> bool {
        self.get("multiplexed") > Some(0.0)
    }
}

impl FromColumns for Counts {
    fn from_columns(columns: &[Column], values: &[f64]) -> Self {
        Self(
            columns
                .iter()
                .zip(values)
                .map(|(column, &value)| (column.name.clone(), value))
                .collect(),
        )
    }
}

impl Typed for Counters {
    type Value = Counts;
}
