//! Chooses the places of the probes.

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::Place;
use super::flow::{Flow, Way};
use super::loops::{Crossing, Loops};
use super::mover::Mover;
use crate::plan::body::Body;
use crate::plan::windows::Arrangement;
use crate::x86_64::Kind;

pub struct Placer<'a> {
    body: &'a Body,
    flow: &'a Flow,
    loops: &'a Loops,
    mover: Mover<'a>,
    /// The calls that run the entry probe of their function.
    entry_calls: Vec<usize>,
}

impl<'a> Placer<'a> {
    pub fn new(body: &'a Body, flow: &'a Flow, loops: &'a Loops, start: &Arrangement) -> Self {
        let mut is_hot = vec![false; body.instructions.len()];
        for &block in loops.blocks.iter().flatten() {
            is_hot[flow.blocks[block].instructions.clone()].fill(true);
        }
        let entry_calls = start.entries_by_call.iter().map(|entry| entry.call).collect();
        Self { body, flow, loops, mover: Mover::new(body, start, is_hot), entry_calls }
    }

    pub fn finish(self, arrangement: &mut Arrangement) {
        self.mover.finish(arrangement);
    }

    /// When every block has a probe, it is fastest to stay in the stub from one to the next. That
    /// also frees the most bytes for islands.
    pub fn move_what_has_room(&mut self) {
        for index in self.flow.blocks.iter().flat_map(|block| block.instructions.clone()) {
            self.mover.take_if_roomy(index);
        }
    }

    /// The place just after the entry probe.
    pub fn for_calls(&self, entry: usize) -> Place {
        let last = self.flow.block_of(entry).map(|block| self.flow.blocks[block].last());
        last.filter(|last| self.entry_calls.contains(last))
            .map_or(Place::Arrival(entry), Place::InCall)
    }

    /// Places of which each run of the block passes exactly one.
    pub fn for_runs(&mut self, block: usize) -> Option<Vec<Place>> {
        self.within(block).map(|place| vec![place]).or_else(|| self.on_every_way_into(block))
    }

    /// As [`Placer::for_runs`]. Of the places in the block that would do, `choose` takes one.
    pub fn for_counter(
        &mut self,
        block: usize,
        choose: impl FnOnce(&mut dyn Iterator<Item = Place>) -> Option<Place>,
    ) -> Option<Vec<Place>> {
        let places = self.for_runs(block)?;
        let moved =
            self.flow.blocks[block].instructions.clone().filter(|&it| self.mover.is_moved(it));
        Some(choose(&mut moved.map(Place::Before)).map_or(places, |place| vec![place]))
    }

    /// Whether probes can stand before and after this instruction.
    pub fn take(&mut self, instruction: usize) -> bool {
        self.mover.take(instruction)
    }

    fn within(&mut self, block: usize) -> Option<Place> {
        let (code, block) = (&self.body.instructions, &self.flow.blocks[block]);
        let first = block.instructions.clone().find(|&index| code[index].kind.is_movable());
        let in_call = matches!(code[block.last()].kind, Kind::Call | Kind::CallSlot)
            .then_some(Place::InCall(block.last()));
        // Leading the call through the stub leaves the islands to blocks that have no other way.
        let is_moved = |&first: &usize| match in_call {
            Some(_) => self.mover.take_if_roomy(first),
            None => self.mover.take(first),
        };
        first.filter(is_moved).map(Place::Before).or(in_call)
    }

    fn on_every_way_into(&mut self, block: usize) -> Option<Vec<Place>> {
        if self.flow.blocks[block].is_label {
            return None;
        }
        let edges = self.flow.graph.edges_directed(NodeIndex::new(block), Incoming);
        edges.map(|edge| self.at_source(*edge.weight())).collect()
    }

    fn at_source(&mut self, way: Way) -> Option<Place> {
        match way {
            Way::Falls(index) => self.mover.take(index).then_some(Place::After(index)),
            Way::Taken(index) => self.mover.redirect(index).then_some(Place::Taken(index)),
            Way::Dispatch(index) => self.mover.take(index).then_some(Place::Before(index)),
            Way::Afar => None,
        }
    }

    /// Other ways may pass this place too, which is harmless for the probes of loops.
    fn at_target(&mut self, way: Way, block: usize) -> Option<Place> {
        let first = self.flow.blocks[block].first();
        let spares_iterations = self.loops.holder(block).is_some() && !matches!(way, Way::Taken(_));
        if spares_iterations && self.mover.take(first) {
            self.mover.redirect_branches_to(first);
            return Some(Place::Arrival(first));
        }
        self.within(block)
    }

    /// Prefers the end of the edge that takes no code out of a loop.
    pub fn for_crossing(&mut self, &Crossing { way, to, ends, .. }: &Crossing) -> Option<Place> {
        let Some(to) = to else { return self.at_source(way) };
        let is_free = matches!(way, Way::Taken(index) if self.body.instructions[index].is_long());
        if ends.is_some() && !is_free && self.loops.holder(to).is_none() {
            self.at_target(way, to).or_else(|| self.at_source(way))
        } else {
            self.at_source(way).or_else(|| self.at_target(way, to))
        }
    }
}
