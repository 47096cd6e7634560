//! Which flags and registers a counter may overwrite at each instruction.

use iced_x86::InstructionInfoFactory;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::Place;
use super::flow::Flow;
use crate::elf::Elf;
use crate::plan::body::Body;
use crate::x86_64::counter::{ALL_FLAGS, Amount, Counter, Decoded, Flags};

pub struct Liveness {
    /// Both by the index of an instruction.
    pub decoded: Vec<Decoded>,
    /// The flags that are needed before it runs.
    needed: Vec<Flags>,
    pub factory: InstructionInfoFactory,
}

impl Liveness {
    pub fn find(elf: &Elf<'_>, body: &Body, flow: &Flow) -> Self {
        let decode = |it: &crate::plan::instruction::Instruction| {
            Decoded::new(elf.code_in(it.address..it.end()), it.address)
        };
        let decoded = Vec::from_iter(body.instructions.iter().map(decode));
        let (mut needed, count) = (vec![0; decoded.len()], flow.blocks.len());
        let mut pending = Vec::from_iter(0..count);
        while let Some(index) = pending.pop() {
            let (block, node) = (&flow.blocks[index], NodeIndex::new(index));
            let next = flow.graph.neighbors(node).filter_map(|it| flow.blocks.get(it.index()));
            // Hand-written code may pass flags on to code that is not known here.
            let unknown = if flow.may_leave(body, index) { ALL_FLAGS } else { 0 };
            let mut flags = next.fold(unknown, |flags, it| flags | needed[it.first()]);
            let earlier = needed[block.first()];
            for instruction in block.instructions.clone().rev() {
                flags = decoded[instruction].needed_flags(flags);
                needed[instruction] = flags;
            }
            if flags != earlier {
                let before = flow.graph.neighbors_directed(node, Incoming).map(NodeIndex::index);
                pending.extend(before.filter(|&it| it < count));
            }
        }
        Self { decoded, needed, factory: InstructionInfoFactory::new() }
    }

    pub fn counter_at(&mut self, place: Place, amount: Amount) -> Counter {
        let (free_register, needed_flags) = match place {
            Place::Arrival(index) | Place::Before(index) => {
                (self.decoded[index].free_register(&mut self.factory), self.needed[index])
            }
            Place::InCall(_) => (None, 0),
            Place::After(_) | Place::Taken(_) => (None, ALL_FLAGS),
        };
        Counter { amount, free_register, needed_flags }
    }

    /// The cheapest of these places, each of which would do.
    pub fn cheapest(&mut self, places: impl Iterator<Item = Place>) -> Option<Place> {
        places.min_by_key(|&place| self.counter_at(place, Amount::One).price())
    }
}
