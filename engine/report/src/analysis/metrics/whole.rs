//! The events and the metrics of a run as a whole, for each rank and in all.

use rocsys_format::recording;
use rocsys_profile::description::Unit;
use rocsys_profile::formula::ELAPSED;
use serde::{Deserialize, Serialize};

use super::functions::{Definition, Values, evaluator};
use crate::run::Run;

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub name: String,
    unit: String,
    /// For how much of the time it had a counter, on the rank where that was least.
    pub counted_share: f64,
    pub is_of_host: bool,
}

impl Event {
    pub fn unit(&self) -> Unit {
        Unit::from_name(&self.unit).unwrap_or(Unit::Count)
    }
}

#[derive(Serialize, Deserialize)]
pub struct OfRank {
    pub rank: u32,
    /// Without the events of the host.
    pub values: Values,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Whole {
    pub events: Vec<Event>,
    pub metrics: Vec<Definition>,
    /// Of the events, the metrics and the elapsed time. That of a job is its longest rank's.
    pub values: Values,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<OfRank>,
    /// The events that some rank has not counted.
    #[serde(skip)]
    uncounted: Vec<String>,
}

pub struct Figure<'a> {
    pub name: &'a str,
    pub unit: Unit,
    pub value: f64,
    pub is_event: bool,
    pub is_estimate: bool,
}

impl Whole {
    pub fn of(run: &Run) -> Self {
        let counts = &run.tally.counts;
        let event = |it: &recording::Count| Event {
            name: it.name.clone(),
            unit: it.unit.clone(),
            counted_share: it.share,
            is_of_host: it.is_of_host,
        };
        let known = counts
            .iter()
            .filter_map(|it| Some((it.name.clone(), it.value.filter(|it| it.is_finite())?)));
        let columns =
            run.metrics.iter().flat_map(|group| group.columns.iter().map(move |it| (group, it)));
        let mut whole = Self {
            events: counts.iter().map(event).collect(),
            metrics: columns
                .filter_map(|(group, it)| Some(Definition::of(it)?.in_group(&group.name)))
                .collect(),
            values: known.chain([(ELAPSED.into(), run.elapsed_ns() as f64)]).collect(),
            ..Self::default()
        };
        // Metrics of components have no value for the whole run.
        let is_counted = |name: &str| counts.iter().any(|it| it.name == name);
        whole.metrics.retain(|it| {
            it.formula().is_some_and(|it| {
                !counts.is_empty()
                    && it.operands().iter().all(|it| it.is_time() || is_counted(&it.name))
            })
        });
        evaluator(&whole.metrics)(&mut whole.values);
        whole
    }

    /// The metrics and the events that have a value.
    pub fn figures(&self) -> impl Iterator<Item = Figure<'_>> {
        let metrics =
            self.metrics.iter().map(|it| (&it.name, it.unit(), false, self.is_estimate(it)));
        let events =
            self.events.iter().map(|it| (&it.name, it.unit(), true, it.counted_share < 1.0));
        metrics.chain(events).filter_map(|(name, unit, is_event, is_estimate)| {
            Some(Figure { name, unit, value: *self.values.get(name)?, is_event, is_estimate })
        })
    }

    /// Whether a metric needs an event that took turns.
    pub fn is_estimate(&self, metric: &Definition) -> bool {
        self.events_of(metric).iter().any(|it| it.counted_share < 1.0)
    }

    pub fn events_of(&self, metric: &Definition) -> Vec<&Event> {
        let formula = metric.formula();
        let uses =
            |name: &str| formula.iter().flat_map(|it| it.operands()).any(|it| it.name == name);
        self.events.iter().filter(|it| uses(&it.name)).collect()
    }

    pub fn add(&mut self, other: Self, rank: u32) {
        let is_first = self.ranks.is_empty();
        for event in self.events.iter().filter(|it| !it.is_of_host) {
            let is_missing = other.events.iter().all(|it| it.name != event.name);
            self.uncounted.extend(is_missing.then(|| event.name.clone()));
        }
        let mut own = Values::new();
        for event in other.events {
            let value = other.values.get(&event.name).copied();
            *self.values.entry(event.name.clone()).or_default() += value.unwrap_or(0.0);
            own.extend(value.filter(|_| !event.is_of_host).map(|it| (event.name.clone(), it)));
            let known = self.events.iter_mut().find(|it| it.name == event.name);
            if value.is_none() || known.is_none() && !is_first && !event.is_of_host {
                self.uncounted.push(event.name.clone());
            }
            match known {
                Some(known) => known.counted_share = known.counted_share.min(event.counted_share),
                None => self.events.push(event),
            }
        }
        self.uncounted.sort_unstable();
        self.uncounted.dedup();
        let elapsed_ns = other.values.get(ELAPSED).copied().unwrap_or(0.0);
        let longest_ns = self.values.entry(ELAPSED.into()).or_default();
        *longest_ns = longest_ns.max(elapsed_ns);
        own.insert(ELAPSED.into(), elapsed_ns);
        evaluator(&other.metrics)(&mut own);
        self.ranks.push(OfRank { rank, values: own });
        for metric in other.metrics {
            let is_new = self.metrics.iter().all(|it| it.name != metric.name);
            self.metrics.extend(is_new.then_some(metric));
        }
    }

    pub fn finish_job(&mut self) {
        self.values.retain(|name, _| !self.uncounted.contains(name));
        evaluator(&self.metrics)(&mut self.values);
        if self.events.iter().all(|it| it.is_of_host) {
            self.ranks.clear();
        }
    }
}
