//! The probes of a unit's sites, by their places.

use rocsys_abi::event::{Kind as Event, Tag};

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

#[derive(Default)]
pub struct Probes(Vec<(Place, Tag)>);

impl Probes {
    /// Each has the index of its site.
    pub fn new(mut probes: Vec<(Place, Event, u32)>) -> Self {
        // One loop must end before the next begins.
        probes.sort_unstable_by_key(|&(place, event, site)| (place, event == Event::Site, site));
        probes.dedup();
        Self(
            probes.into_iter().map(|(place, event, site)| (place, Tag::new(event, site))).collect(),
        )
    }

    #[inline]
    pub fn at(&self, place: Place) -> impl Iterator<Item = Tag> {
        let rest = &self.0[self.0.partition_point(|probe| probe.0 < place)..];
        rest.iter().take_while(move |probe| probe.0 == place).map(|probe| probe.1)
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
