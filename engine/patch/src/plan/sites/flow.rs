//! The control-flow graph of a body.

use std::ops::Range;

use petgraph::graph::{DiGraph, NodeIndex};

use super::no_return::NoReturn;
use super::tables;
use crate::plan::body::Body;
use crate::plan::instruction::Instruction;
use crate::survey::Survey;
use crate::x86_64::{self, Kind};

/// Instructions that run one after the other, or not at all.
pub struct Block {
    pub instructions: Range<usize>,
    /// Control may come to it otherwise than from a branch or from the instruction before it.
    pub is_label: bool,
}

impl Block {
    pub fn first(&self) -> usize {
        self.instructions.start
    }

    pub fn last(&self) -> usize {
        self.instructions.end - 1
    }

    pub fn addresses(&self, body: &Body) -> Range<u32> {
        body.instructions[self.first()].address..body.instructions[self.last()].end()
    }

    /// Alignment and traps stand for no source code, and often never run.
    pub fn does_work(&self, body: &Body) -> bool {
        body.instructions[self.instructions.clone()].iter().any(|instruction| {
            !matches!(
                instruction.kind,
                Kind::Nop | Kind::Landing | Kind::Breakpoint | Kind::Halt | Kind::Trap
            )
        })
    }
}

/// How control takes an edge. The indices are those of instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    /// Out of the end of this one.
    Falls(usize),
    /// By this direct branch.
    Taken(usize),
    /// From this indirect jump to the node of its table.
    Dispatch(usize),
    /// By a way that cannot be redirected.
    Afar,
}

pub struct Flow {
    /// In the order of the body, without those that cannot run.
    pub blocks: Vec<Block>,
    /// The nodes are the blocks, and then the jump tables.
    pub graph: DiGraph<(), Way>,
}

impl Flow {
    pub fn read(survey: &Survey<'_>, no_return: &NoReturn, body: &Body) -> Self {
        let code = &body.instructions;
        let mut flow = Self { blocks: Vec::new(), graph: DiGraph::default() };
        for (index, this) in code.iter().enumerate().filter(|(_, it)| it.kind != Kind::Filler) {
            let before = body.predecessor(index).map(|before| &code[before]);
            let is_alive = flow.blocks.last().is_some_and(|last| last.instructions.end == index);
            // No call returns to a landing pad.
            let never_returns = |before: &Instruction| {
                no_return.is_called_by(before)
                    || before.kind.is_call() && survey.landing_pads.contains(this.address)
            };
            let falls_in = is_alive && before.is_some_and(|before| !never_returns(before));
            // A return address is pinned too, but only the call leads there.
            let only_returns = before.is_some_and(|before| before.kind.is_call())
                && !this.resumes
                && !survey.pinned.contains(this.address);
            let is_label = this.pinned && !only_returns;
            let goes_on =
                falls_in && !this.pinned && !this.targeted && !before.is_some_and(ends_block);
            match flow.blocks.last_mut().filter(|_| goes_on) {
                Some(block) => block.instructions.end += 1,
                None if falls_in || is_label || this.targeted => {
                    flow.blocks.push(Block { instructions: index..index + 1, is_label });
                    let node = flow.graph.add_node(());
                    if falls_in {
                        let from = NodeIndex::new(node.index() - 1);
                        flow.graph.add_edge(from, node, Way::Falls(index - 1));
                    }
                }
                None => {}
            }
        }
        let mut first = 0;
        for own in code.chunk_by(|a, b| a.function == b.function) {
            flow.add_jumps(survey, body, first..first + own.len());
            first += own.len();
        }
        flow
    }

    /// The block that holds an instruction.
    pub fn block_of(&self, instruction: usize) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.instructions.end <= instruction);
        self.blocks.get(index).filter(|block| block.first() <= instruction).map(|_| index)
    }

    /// Whether control may go from this block to one to which the graph has no direct edge.
    pub fn may_leave(&self, body: &Body, block: usize) -> bool {
        let last = &body.instructions[self.blocks[block].last()];
        let ways = match last.kind {
            Kind::Branch => 2,
            Kind::Fixed | Kind::JumpIndirect | Kind::JumpSlot | Kind::Breakpoint => return true,
            kind if kind.is_call() => return true,
            _ => 1,
        };
        self.graph.neighbors(NodeIndex::new(block)).count() < ways
    }

    fn node_of(&self, instruction: usize) -> Option<NodeIndex> {
        self.block_of(instruction).map(NodeIndex::new)
    }

    fn join(&mut self, from: Option<NodeIndex>, to: Option<NodeIndex>, way: Way) {
        if let Some((from, to)) = from.zip(to) {
            self.graph.add_edge(from, to, way);
        }
    }

    /// Adds the edges of the branches and jump tables of one function.
    fn add_jumps(&mut self, survey: &Survey<'_>, body: &Body, function: Range<usize>) {
        let (first, code) = (function.start, &body.instructions[function.clone()]);
        for (index, this) in function.zip(code) {
            if let Some(to) = this.destination {
                self.join(self.node_of(index), self.node_of(to as usize), Way::Taken(index));
            } else if this.kind == Kind::Fixed {
                let bytes = survey.elf.code_in(this.address..this.end());
                let to = x86_64::fixed_branch_target(bytes, this.address)
                    .and_then(|target| code.binary_search_by_key(&target, |it| it.address).ok());
                self.join(
                    self.node_of(index),
                    to.and_then(|to| self.node_of(first + to)),
                    Way::Afar,
                );
            }
        }
        let is_start = |index| body.entries.contains(&index) || body.entries.contains(&(index + 1));
        let labels = (0..code.len()).filter(|&index| {
            survey.pinned.contains(code[index].address)
                && !code[index].resumes
                && !is_start(first + index)
        });
        for dispatch in tables::dispatches(survey, code, labels) {
            let table = Some(self.graph.add_node(()));
            for jump in dispatch.jumps {
                self.join(self.node_of(first + jump), table, Way::Dispatch(first + jump));
            }
            for target in dispatch.targets {
                self.join(table, self.node_of(first + target), Way::Afar);
            }
        }
    }
}

/// Whether the next instruction may fail to run after this one.
fn ends_block(instruction: &Instruction) -> bool {
    !matches!(instruction.kind, Kind::Plain | Kind::Relative | Kind::Nop | Kind::Landing)
}
