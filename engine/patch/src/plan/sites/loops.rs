//! The outermost loops, which are the strongly connected components of the control-flow graph.

use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, EdgeRef, VisitMap};

use super::flow::{Flow, Way};
use crate::plan::body::Body;
use crate::x86_64::Kind;

/// A way out of a loop, into one, or both.
pub struct Crossing {
    pub way: Way,
    /// The block that it leads to, unless it leads to a table or out of the function.
    pub to: Option<usize>,
    pub ends: Option<u32>,
    pub begins: Option<u32>,
    /// Only an exception or `longjmp` leads here, which is not worth giving up the loop.
    pub is_rare: bool,
}

#[derive(Default)]
pub struct Loops {
    /// The blocks of each loop. Both are in the order of the body.
    pub blocks: Vec<Vec<usize>>,
    pub crossings: Vec<Crossing>,
    /// For each node of the graph, the loop that holds it.
    holders: Vec<Option<u32>>,
}

impl Loops {
    pub fn find(body: &Body, flow: &Flow) -> Self {
        // Tarjan's algorithm in petgraph is recursive, which a huge function would make fatal.
        let mut cycles = kosaraju_scc(&flow.graph);
        cycles.retain(|nodes| nodes.len() > 1 || flow.graph.contains_edge(nodes[0], nodes[0]));
        cycles.iter_mut().for_each(|nodes| nodes.sort_unstable());
        cycles.sort_unstable_by_key(|nodes| nodes[0]);

        let mut loops = Self { holders: vec![None; flow.graph.node_count()], ..Self::default() };
        for (index, nodes) in (0..).zip(&cycles) {
            let nodes = || nodes.iter().map(|node| node.index());
            nodes().for_each(|node| loops.holders[node] = Some(index));
            loops.blocks.push(nodes().filter(|&node| node < flow.blocks.len()).collect());
        }
        if !cycles.is_empty() {
            let running = loops.with_handlers(body, flow);
            loops.cross_edges(flow, &running);
            loops.cross_entries_and_exits(body, flow);
            loops.cross_resumptions(body, flow, &running);
        }
        loops
    }

    /// The loop that holds a block.
    pub fn holder(&self, block: usize) -> Option<u32> {
        self.holders.get(block).copied().flatten()
    }

    /// For each node, the loop that may be running there. The graph has no edges for exceptions,
    /// so a handler counts for the loop that it goes back to.
    fn with_handlers(&self, body: &Body, flow: &Flow) -> Vec<Option<u32>> {
        let mut usual = Dfs::empty(&flow.graph);
        let entries = body.entries.iter().filter_map(|&entry| flow.block_of(entry));
        usual.stack.extend(entries.map(NodeIndex::new));
        while usual.next(&flow.graph).is_some() {}

        let mut running = self.holders.clone();
        let is_held = |node: &NodeIndex| running[node.index()].is_some();
        let mut pending: Vec<_> = (flow.graph.node_indices().filter(is_held))
            .filter(|node| usual.discovered.is_visited(node))
            .collect();
        while let Some(node) = pending.pop() {
            for before in flow.graph.neighbors_directed(node, Incoming) {
                if !usual.discovered.is_visited(&before) && running[before.index()].is_none() {
                    running[before.index()] = running[node.index()];
                    pending.push(before);
                }
            }
        }
        running
    }

    fn cross_edges(&mut self, flow: &Flow, running: &[Option<u32>]) {
        for edge in flow.graph.edge_references() {
            let (from, to) = (edge.source().index(), edge.target().index());
            let ends = running[from].filter(|_| running[from] != running[to]);
            let begins = self.holders[to].filter(|_| self.holders[from] != self.holders[to]);
            if ends.or(begins).is_some() {
                self.crossings.push(Crossing {
                    way: *edge.weight(),
                    to: (to < flow.blocks.len()).then_some(to),
                    ends,
                    begins,
                    is_rare: running[from] != self.holders[from],
                });
            }
        }
    }

    /// A loop may start with its function, and may be left by a conditional tail call.
    fn cross_entries_and_exits(&mut self, body: &Body, flow: &Flow) {
        for (index, block) in flow.blocks.iter().enumerate() {
            let Some(holder) = self.holders[index] else { continue };
            let mut cross = |way, to, ends, begins| {
                self.crossings.push(Crossing { way, to, ends, begins, is_rare: false });
            };
            if body.entries.contains(&block.first()) {
                cross(Way::Afar, Some(index), None, Some(holder));
            }
            let last = &body.instructions[block.last()];
            if last.exits && last.kind == Kind::Branch {
                cross(Way::Taken(block.last()), None, Some(holder), None);
            }
        }
    }

    /// An exception or `longjmp` may come from any loop that makes a call.
    fn cross_resumptions(&mut self, body: &Body, flow: &Flow, running: &[Option<u32>]) {
        let code = &body.instructions;
        let calls = |&block: &usize| code[flow.blocks[block].last()].kind.is_call();
        let callers: Vec<_> = ((0..).zip(&self.blocks))
            .filter(|(_, blocks)| blocks.iter().any(calls))
            .map(|(index, blocks)| (index, code[flow.blocks[blocks[0]].first()].function))
            .collect();
        let resumptions: Vec<_> =
            (flow.blocks.iter().map(|block| &code[block.first()]).enumerate())
                .filter(|&(block, first)| first.resumes && self.holders[block].is_none())
                .collect();
        // Beyond this, such loops end with their function, so that the stub stays in proportion.
        if callers.len() * resumptions.len() > code.len() {
            return;
        }
        for (block, first) in resumptions {
            let left = (callers.iter())
                .filter(|&&(index, function)| {
                    function == first.function && running[block] != Some(index)
                })
                .map(|&(index, _)| Some(index));
            let (way, to) = (Way::Afar, Some(block));
            self.crossings.extend(left.map(|ends| Crossing {
                way,
                to,
                ends,
                begins: None,
                is_rare: true,
            }));
        }
    }
}
