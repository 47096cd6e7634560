//! From the events that are wanted to the counters that give them.

use rocsys_config::{Backend, Settings};
use rocsys_core::component::Unavailable;

use super::Counters;
use super::columns::{self, Counted};
use super::plan::Plan;
use super::schedule::{Capacity, arrange};
use crate::error::{Error, MAX_EVENTS};
use crate::events::{Event, Meaning, Names};
use crate::host::HostCounters;
use crate::papi::{self, Scope};
use crate::perf::{PerfEvent, too_few_counters};

/// Events that are of use only together: one that was named, or those of a formula.
pub struct Need {
    pub events: Vec<(String, Meaning)>,
    pub is_named: bool,
}

impl Need {
    fn hardware(&self) -> Vec<PerfEvent> {
        let of_perf = |it: &(_, Meaning)| {
            if let Event::Thread(event) = it.1.event { Some(event) } else { None }
        };
        self.events.iter().filter_map(of_perf).filter(|it| it.is_hardware()).collect()
    }
}

pub struct Planned {
    pub counters: Counters,
    pub host: HostCounters,
    /// For each need, the column of each of its events.
    pub columns: Vec<Result<Vec<String>, Unavailable>>,
}

pub struct Planner<'a> {
    names: &'a Names,
    settings: &'a Settings,
    capacity: Capacity,
    plan: Plan,
    events: Vec<Counted>,
    host: HostCounters,
}

impl<'a> Planner<'a> {
    pub fn new(names: &'a Names, settings: &'a Settings) -> Self {
        let mut plan = Plan::default();
        plan.kinds_of_core = names.kinds_of_core();
        plan.may_multiplex = settings.counters.multiplexing;
        let capacity = Capacity::new(plan.kinds_of_core.clone());
        Self { names, settings, capacity, plan, events: Vec::new(), host: HostCounters::default() }
    }

    /// Adds PAPI's events to `trial`, which shows whether they fit together.
    fn try_event(&self, event: &Event, trial: &mut Plan) -> Result<(), Unavailable> {
        match event {
            Event::Thread(event) => self.capacity.availability(*event),
            Event::Socket(event) => HostCounters::availability_of(event),
            Event::Absent(reason) => Err(reason.clone()),
            Event::Papi(name)
                if self.settings.metrics.counts_whole_run && Scope::of(name) != Scope::Host =>
            {
                Err(Unavailable::NotSetUp(
                    "only PAPI has it, which counts inside the program; use `rocsys run`".into(),
                ))
            }
            Event::Papi(name) => {
                let added = self.names.papi().and_then(|papi| trial.add_papi(papi, 0, name));
                // If no hardware event opens, then that is the cause to give for a preset.
                let is_preset = name.starts_with("PAPI_");
                added.or_else(|reason| match is_preset {
                    true => PerfEvent::CYCLES.availability().and(Err(reason)),
                    false => Err(reason),
                })
            }
        }
    }

    /// Whether it could be counted alone.
    pub fn availability(&self, event: &Event) -> Result<(), Unavailable> {
        self.try_event(event, &mut Plan::default())
    }

    /// The group of each of the processor's events that can be counted, or why a need cannot be met.
    fn schedule(&self, needs: &[Need]) -> (Vec<Vec<PerfEvent>>, Vec<Result<(), Unavailable>>) {
        let (mut trial, mut tried) =
            (self.plan.clone(), Vec::<(&Event, Result<(), Unavailable>)>::new());
        let mut outcomes = Vec::new();
        for need in needs {
            outcomes.push(need.events.iter().try_for_each(|(_, Meaning { event, .. })| {
                if tried.iter().all(|it| it.0 != event) {
                    tried.push((event, self.try_event(event, &mut trial)));
                }
                tried.iter().find(|it| it.0 == event).map_or(Ok(()), |it| it.1.clone())
            }));
        }
        // PAPI pins its events, so perf's get only the counters that are left beside them.
        let _held = Vec::from_iter(trial.papi.iter().flat_map(papi::Plan::open));
        let sets = needs.iter().zip(&outcomes).filter(|it| it.1.is_ok()).map(|it| it.0.hardware());
        (arrange(sets.collect(), self.plan.may_multiplex, |it| self.capacity.fits(it)), outcomes)
    }

    /// Gives the name of the column, which is added unless there is one that serves.
    fn add_column(&mut self, mut new: Counted) -> String {
        let is_same =
            |it: &&Counted| it.perf == new.perf && (it.perf.is_some() || it.key == new.key);
        match self.events.iter().find(is_same) {
            Some(same) if !new.is_named => return same.name.clone(),
            Some(same) => new.place = same.place,
            None => {
                self.plan.counts += 1;
                new.perf
                    .inspect(|&(event, group)| self.plan.groups[group].push((new.place, event)));
            }
        }
        let is_copy =
            |it: &&Counted| it.perf.map(|it| it.0) == new.perf.map(|it| it.0) && it.key == new.key;
        if let copies @ 1.. = self.events.iter().filter(is_copy).count() {
            new.name = format!("{}#{}", new.name, copies + 1);
        }
        self.events.push(new.clone());
        new.name
    }

    /// Software events have groups of their own, so that they are always exact.
    fn group_like(&mut self, event: PerfEvent) -> usize {
        let groups = &mut self.plan.groups;
        let is_kin =
            |it: &(_, PerfEvent)| it.1.source() == event.source() && it.1.kind == event.kind;
        groups.iter().position(|group| group.first().is_some_and(is_kin)).unwrap_or_else(|| {
            groups.push(Vec::new());
            groups.len() - 1
        })
    }

    fn add(&mut self, need: &Need, groups: &[Vec<PerfEvent>]) -> Result<Vec<String>, Unavailable> {
        let with = |events: &[PerfEvent]| {
            groups.iter().position(|it| events.iter().all(|event| it.contains(event)))
        };
        let hardware = need.hardware();
        if hardware.iter().any(|&event| with(&[event]).is_none()) {
            return Err(match self.plan.may_multiplex {
                true => Unavailable::Exhausted("PAPI's events or another program hold the counters that it needs; choose fewer events".into()),
                false => too_few_counters(),
            });
        }
        let mut columns = Vec::new();
        for (name, Meaning { key, event }) in &need.events {
            let place = self.plan.counts;
            let (name, key, is_named) = (name.clone(), key.clone(), need.is_named);
            let mut counted = Counted { name, key, place, perf: None, is_level: false, is_named };
            match event {
                &Event::Thread(event) => {
                    let group = with(&hardware).or(with(&[event])).filter(|_| event.is_hardware());
                    counted.perf = Some((event, group.unwrap_or_else(|| self.group_like(event))));
                }
                Event::Papi(own) if Scope::of(own) != Scope::Host => {
                    if self.events.iter().all(|it| it.key != counted.key) {
                        self.plan.add_papi(self.names.papi()?, place, own)?;
                    }
                    counted.is_level = Scope::of(own) == Scope::Level;
                }
                shared => {
                    columns.push(self.host.add(&counted.name, shared, self.names)?);
                    continue;
                }
            }
            columns.push(self.add_column(counted));
        }
        Ok(columns)
    }

    pub fn plan(mut self, needs: &[Need]) -> Result<Planned, Error> {
        let (groups, outcomes) = self.schedule(needs);
        self.plan.groups = vec![Vec::new(); groups.len()];
        let add =
            |(need, outcome): (_, Result<(), _>)| outcome.and_then(|()| self.add(need, &groups));
        let columns = Vec::from_iter(needs.iter().zip(outcomes).map(add));
        let Self { mut plan, mut events, host, capacity, settings, .. } = self;
        if events.len() > 2 * MAX_EVENTS {
            return Err(Error::TooManyEvents);
        }
        for index in (0..plan.groups.len())
            .rev()
            .filter(|&it| plan.groups[it].is_empty())
            .collect::<Vec<_>>()
        {
            plan.groups.remove(index);
            events
                .iter_mut()
                .flat_map(|it| &mut it.perf)
                .for_each(|it| it.1 -= usize::from(it.1 > index));
        }
        let hardware = plan.groups.iter().filter(|it| it[0].1.is_hardware()).count();
        // The sampler opens the same events again.
        let is_sampled = settings.sampling.enabled && settings.sampling.backend != Backend::Timer;
        let is_crowded = || is_sampled && !capacity.fits(&groups.concat().repeat(2));
        if hardware > 1 || hardware == 1 && (!plan.kinds_of_core.is_empty() || is_crowded()) {
            plan.scaled = hardware;
        }
        let counters = Counters {
            columns: columns::of(&events, &plan, needs.iter().any(|it| !it.is_named)),
            lack: columns.iter().find_map(|it| it.clone().err()),
            events,
            plan,
            is_vector: false,
        };
        Ok(Planned { counters, host, columns })
    }
}
