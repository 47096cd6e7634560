//! The probes and counters of a unit's sites, by their places.

use rocsys_abi::event::Kind as Event;

use crate::x86_64::counter::Counter;

/// When a probe runs, told by the index of an instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// Control comes to this moved instruction, other than by a branch that leads into the stub.
    Arrival(usize),
    /// This moved instruction is about to run.
    Before(usize),
    /// Control falls out of this moved instruction.
    After(usize),
    /// This redirected branch is taken.
    Taken(usize),
    /// This call has pushed its return address.
    InCall(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Write(Event),
    Count(Counter),
}

/// An action, and the index of the site that it is for.
pub type Probe = (Place, Action, u32);

#[derive(Default)]
pub struct Probes(Vec<Probe>);

impl Probes {
    pub fn new(mut probes: Vec<Probe>) -> Self {
        // One loop must end before the next begins.
        let ends = Action::Write(Event::LoopEnd);
        probes.sort_by_key(|&(place, action, site)| (place, action != ends, site));
        probes.dedup();
        Self(probes)
    }

    #[inline]
    pub fn at(&self, place: Place) -> impl Iterator<Item = (Action, u32)> {
        let rest = &self.0[self.0.partition_point(|probe| probe.0 < place)..];
        rest.iter().take_while(move |probe| probe.0 == place).map(|probe| (probe.1, probe.2))
    }

    #[inline]
    pub fn has(&self, place: Place) -> bool {
        self.at(place).next().is_some()
    }

    /// The calls that must go through the stub.
    pub fn calls(&self) -> impl Iterator<Item = usize> {
        self.0.chunk_by(|a, b| a.0 == b.0).filter_map(|probes| match probes[0].0 {
            Place::InCall(call) => Some(call),
            _ => None,
        })
    }
}
