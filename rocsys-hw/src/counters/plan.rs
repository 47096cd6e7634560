//! What a thread opens, and where each reading lies.
//!
//! The readings are the counts, the elapsed time and the time that is estimated. If the events take
//! turns, the time on a CPU follows, and then for each group the time for which it had counters.

use std::io;
use std::path::Path;

use rocsys_core::component::Unavailable;

use crate::papi::{self, Papi};
use crate::perf::{Group, Mode, PerfEvent, Target};

#[derive(Clone, Default)]
pub struct Plan {
    /// How many counts there are.
    pub counts: usize,
    /// Each event has the place of its count. The groups of the processor's events come first.
    pub groups: Vec<Vec<(usize, PerfEvent)>>,
    /// How many of the first groups take turns. Their counts are raw, and formulas scale them.
    pub scaled: usize,
    /// The types of the PMUs of a hybrid processor.
    pub kinds_of_core: Vec<u32>,
    pub papi: Vec<papi::Plan>,
    pub papi_path: Option<&'static Path>,
    papi_names: Vec<(usize, String)>,
    pub may_multiplex: bool,
}

impl Plan {
    pub fn readings(&self) -> usize {
        self.counts + 2 + if self.scaled > 0 { 1 + self.scaled } else { 0 }
    }

    /// Adds an event that PAPI counts, if its set then starts.
    pub fn add_papi(
        &mut self,
        papi: &'static Papi,
        place: usize,
        name: &str,
    ) -> Result<(), Unavailable> {
        let absent = || {
            Unavailable::Absent(
                "PAPI has no definition of it for this processor; choose a native event".into(),
            )
        };
        let code = papi.find(name).ok_or_else(absent)?;
        papi::Plan::add(&mut self.papi, papi, (place, code), self.may_multiplex)?;
        self.papi_path = Some(&papi.path);
        self.papi_names.push((place, name.into()));
        Ok(())
    }

    /// Opens a group once for each kind of core that counts all its events.
    fn open_group(&self, events: &[(usize, PerfEvent)], target: Target) -> io::Result<Vec<Group>> {
        let on = |&kind: &u32| {
            let own = events.iter().map(|&(place, event)| Some((place, event.on_cores(kind)?)));
            Group::open(&own.collect::<Option<Vec<_>>>()?, target).ok()
        };
        let kinds = self.kinds_of_core.iter().filter(|_| events[0].1.is_hardware());
        match Vec::from_iter(kinds.filter_map(on)) {
            none if none.is_empty() => Ok(vec![Group::open(events, target)?]),
            groups => Ok(groups),
        }
    }

    pub fn open_groups(&self, target: Target) -> Result<Vec<Vec<Group>>, Unavailable> {
        let open = |events: &Vec<(usize, PerfEvent)>| {
            self.open_group(events, target).map_err(|error| events[0].1.refusal(&error))
        };
        self.groups.iter().map(open).collect()
    }

    /// Lines of numbers, from which another process opens just the same and needs no table.
    pub fn to_text(&self) -> String {
        let line = |word: &str, numbers: Vec<u64>| {
            numbers.iter().fold(word.to_owned(), |line, it| format!("{line} {it}")) + "\n"
        };
        let head = [self.counts, self.scaled, self.may_multiplex.into()].map(|it| it as u64);
        let kinds = self.kinds_of_core.iter().map(|&it| it.into());
        let numbers = |&(place, event): &(usize, PerfEvent)| {
            let PerfEvent { kind, config, more: [second, third], mode, needs_slots } = event;
            [place as u64, kind.into(), config, second, third, mode as u64, needs_slots.into()]
        };
        let groups =
            self.groups.iter().map(|it| line("group", it.iter().flat_map(numbers).collect()));
        let of_papi = self.papi_names.iter().map(|(place, name)| format!("papi {place} {name}\n"));
        [line("plan", head.into_iter().chain(kinds).collect())]
            .into_iter()
            .chain(groups)
            .chain(of_papi)
            .collect()
    }

    pub fn from_text(text: &str, papi_library: &str) -> Option<Self> {
        let mut plan = Self::default();
        for (word, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
            if word == "papi" {
                let (place, name) = rest.split_once(' ')?;
                plan.add_papi(Papi::get(papi_library).ok()?, place.parse().ok()?, name).ok()?;
                continue;
            }
            let numbers =
                rest.split(' ').map(|it| it.parse().ok()).collect::<Option<Vec<u64>>>()?;
            if let ("plan", [counts, scaled, may_multiplex, kinds @ ..]) = (word, &numbers[..]) {
                (plan.counts, plan.scaled) = (*counts as usize, *scaled as usize);
                plan.may_multiplex = *may_multiplex != 0;
                plan.kinds_of_core = kinds.iter().map(|&it| it as u32).collect();
                continue;
            }
            let event = |&[place, kind, config, second, third, mode, needs_slots]: &[u64; 7]| {
                let (kind, mode) = (kind as u32, *Mode::ALL.get(mode as usize)?);
                let (more, needs_slots) = ([second, third], needs_slots != 0);
                Some((place as usize, PerfEvent { kind, config, more, mode, needs_slots }))
            };
            plan.groups.push(numbers.as_chunks().0.iter().map(event).collect::<Option<_>>()?);
        }
        Some(plan)
    }
}
