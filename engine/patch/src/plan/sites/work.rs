//! Chooses the fewest basic blocks from whose counts all others follow.
//!
//! The ends of blocks that an edge joins are one *junction*, which control leaves as often as it
//! comes. Each block is then an arc between two junctions. The arcs of a spanning tree need no
//! counter, as Knuth and Stevenson showed, and the tree takes the blocks that likely run most.
//!
//! Calls, returns and labels all lead to one junction, the outside, of which nothing is assumed.
//! So the counts stay exact when a call never returns, or returns twice.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};
use petgraph::unionfind::UnionFind;
use petgraph::visit::EdgeRef;

use super::flow::Flow;
use super::liveness::Liveness;
use super::placer::Placer;
use super::probes::{Action, Place, Probe};
use super::site::Site;
use crate::plan::Plan;
use crate::plan::body::Body;
use crate::x86_64::Kind;
use crate::x86_64::counter::Amount;
use crate::x86_64::work::Elements;

/// What a site of the work stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Arc {
    /// The junctions of a block. Their numbers count only within its function.
    pub from: u32,
    pub to: u32,
    pub role: u32,
}

impl Arc {
    pub const OUTSIDE: u32 = 0;

    /// A block with a counter, one without, and the elements of some instructions.
    pub const COUNTED: u32 = 0;
    pub const DERIVED: u32 = 1;
    pub const ELEMENTS: u32 = 2;
}

/// The junctions at the start and the end of each block.
fn junctions(body: &Body, flow: &Flow, has_room: impl Fn(usize) -> bool) -> Vec<[u32; 2]> {
    let (code, count) = (&body.instructions, flow.blocks.len());
    let (start, end) = (|block: usize| 2 * block + 1, |block: usize| 2 * block + 2);
    let (mut joined, outside) = (UnionFind::new(2 * count + 1), Arc::OUTSIDE as usize);
    let ends_with_call = |block: usize| code[flow.blocks[block].last()].kind.is_call();
    let mut returns = vec![false; count];
    for edge in flow.graph.edge_references() {
        let (from, to) = (edge.source().index(), edge.target().index());
        if from >= count || to >= count {
            continue;
        }
        // Only where a counter has no room is a call taken to return, and once.
        if ends_with_call(from) && has_room(from) && has_room(to) {
            joined.union(outside, start(to));
        } else {
            returns[from] = ends_with_call(from);
            joined.union(end(from), start(to));
        }
    }
    for (index, block) in flow.blocks.iter().enumerate() {
        let follows_landing = body.entries.contains(&block.first())
            && body.predecessor(block.first()).is_some_and(|it| code[it].kind == Kind::Landing);
        if block.is_label && !follows_landing {
            joined.union(outside, start(index));
        }
        if flow.may_leave(body, index) && !returns[index] {
            joined.union(outside, end(index));
        }
    }
    let number =
        |node| if joined.equiv(node, outside) { Arc::OUTSIDE } else { joined.find(node) as u32 };
    (0..count).map(|block| [start(block), end(block)].map(number)).collect()
}

/// How many backward branches span each block.
fn depths(flow: &Flow) -> Vec<i32> {
    let mut changes = vec![0; flow.blocks.len() + 1];
    for edge in flow.graph.edge_references() {
        let (from, to) = (edge.source().index(), edge.target().index());
        if to <= from && from < flow.blocks.len() {
            changes[to] += 1;
            changes[from + 1] -= 1;
        }
    }
    let sum = |depth: &mut i32, change: i32| {
        *depth += change;
        Some(*depth)
    };
    changes.into_iter().scan(0, sum).collect()
}

/// Adds the sites of a body's work to the plan.
pub struct Counting<'a, 'b> {
    pub body: &'a Body,
    pub flow: &'a Flow,
    pub placer: &'a mut Placer<'b>,
    pub liveness: &'a mut Liveness,
    pub plan: &'a mut Plan,
    pub probes: &'a mut Vec<Probe>,
}

impl Counting<'_, '_> {
    /// Returns the functions that lack room for a counter which they need.
    pub fn add(mut self) -> Vec<u32> {
        let (body, flow) = (self.body, self.flow);
        let places =
            Vec::from_iter((0..flow.blocks.len()).map(|block| {
                self.placer.for_counter(block, |places| self.liveness.cheapest(places))
            }));
        let (junctions, depths) = (junctions(body, flow, |it| places[it].is_some()), depths(flow));
        let mut order = Vec::from_iter(0..flow.blocks.len());
        // Of two blocks that run equally often, the one with the dearer counter does without.
        order.sort_by_cached_key(|&block| {
            let counters = places[block].iter().flatten();
            let price: u32 =
                counters.map(|&it| self.liveness.counter_at(it, Amount::One).price()).sum();
            (places[block].is_some(), Reverse(depths[block]), Reverse(price))
        });
        let mut tree = UnionFind::new(2 * flow.blocks.len() + 1);
        let mut roles = vec![Arc::COUNTED; flow.blocks.len()];
        for block in order.into_iter().filter(|&it| tree.union(junctions[it][0], junctions[it][1]))
        {
            roles[block] = Arc::DERIVED;
        }

        let mut cramped = Vec::new();
        for (index, block) in flow.blocks.iter().enumerate() {
            let ([from, to], role) = (junctions[index], roles[index]);
            let first = &body.instructions[block.first()];
            let site = Site::of_work(first.function, first.address);
            let site = self.plan.add_site(site, [block.addresses(body)].into_iter());
            self.plan.arcs.push(Arc { from, to, role });
            for &place in places[index].iter().flatten().filter(|_| role == Arc::COUNTED) {
                self.count(place, Amount::One, site);
            }
            let is_trap =
                !block.does_work(body) && body.instructions[block.last()].kind == Kind::Halt;
            let is_known = role == Arc::DERIVED || places[index].is_some() || is_trap;
            if !(self.add_elements(index) && is_known) {
                cramped.push(first.function);
            }
        }
        cramped
    }

    fn count(&mut self, place: Place, amount: Amount, site: u32) {
        self.probes.push((place, Action::Count(self.liveness.counter_at(place, amount)), site));
    }

    /// Instructions of a block share a counter for as long as their mask stays. False if one has no room.
    fn add_elements(&mut self, block: usize) -> bool {
        let (mut open, mut groups) = (Vec::new(), Vec::<(Elements, Vec<usize>)>::new());
        for index in self.flow.blocks[block].instructions.clone() {
            let decoded = self.liveness.decoded[index];
            if let Some(elements) = decoded.elements() {
                match open.iter().find(|&&group: &&usize| groups[group].0 == elements) {
                    Some(&group) => groups[group].1.push(index),
                    None => {
                        open.push(groups.len());
                        groups.push((elements, vec![index]));
                    }
                }
            }
            open.retain(|&group| !decoded.changes(groups[group].0, &mut self.liveness.factory));
        }
        groups.into_iter().all(|(elements, users)| {
            let (code, first) = (&self.body.instructions, users[0]);
            let site = Site::of_work(code[first].function, code[first].address);
            let extents = users.iter().map(|&it| code[it].address..code[it].end());
            let site = self.plan.add_site(site, extents);
            self.plan.arcs.push(Arc { role: Arc::ELEMENTS, ..Arc::default() });
            self.count(Place::Before(first), Amount::Elements(elements), site);
            if elements == (Elements::Repeated { may_stop: true }) {
                self.count(Place::After(first), Amount::Unused, site);
            }
            self.placer.take(first)
        })
    }
}
