//! The instructions of one function and its nested loops, from its bytes alone.
//!
//! A loop is a strongly connected part of the control-flow graph. The loops within it are those that
//! remain without the edges to its headers, which also works for loops with several entries.

use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

use crate::x86_64::listing::{self, Listed, Stream};
use crate::x86_64::recurrence;

/// Loops that lie deeper count as a part of the one around them.
const MAX_DEPTH: usize = 16;

/// A function or a loop, without the loops within it.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// For a loop, the place of the scope around it.
    pub parent: usize,
    /// The indices of its instructions, in order.
    pub instructions: Vec<usize>,
    /// The index of the instruction that stands for it: a function's first, or the test of a loop.
    pub anchor: usize,
    /// That of the one with which each call or iteration starts.
    pub start: usize,
}

/// A function, decoded.
pub struct Listing {
    /// In the order of their addresses.
    pub instructions: Vec<Listed>,
    /// Its code outside loops, and then each loop after the one around it.
    pub scopes: Vec<Scope>,
    /// For each instruction, whether control comes to it otherwise than from the one before.
    pub is_target: Vec<bool>,
}

/// The basic blocks. A last one without instructions stands for all jump tables.
struct Graph {
    blocks: Vec<Range<usize>>,
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
}

fn index_of(instructions: &[Listed], address: u32) -> Option<usize> {
    instructions.binary_search_by_key(&address, Listed::address).ok()
}

impl Graph {
    fn new(code: &[Listed], is_target: &[bool], entry: usize) -> Self {
        let starts_block = |&index: &usize| is_target[index] || code[index - 1].target().is_some();
        let starts = Vec::from_iter((0..code.len()).filter(starts_block).chain([code.len(); 2]));
        let blocks = Vec::from_iter(starts.windows(2).map(|pair| pair[0]..pair[1]));
        let block_of = |index: usize| starts.partition_point(|&start| start <= index) - 1;
        let (tables, empty) = (blocks.len() - 1, vec![Vec::new(); blocks.len()]);
        let mut graph = Self { blocks, successors: empty.clone(), predecessors: empty };
        for block in 0..tables {
            let last = &code[graph.blocks[block].end - 1];
            let target = last.target().and_then(|it| index_of(code, it)).map(block_of);
            target.into_iter().for_each(|to| graph.join(block, to));
            if last.jumps_indirectly() {
                graph.join(block, tables);
            }
        }
        for block in 0..tables {
            let own = &code[graph.blocks[block].clone()];
            if graph.predecessors[block].is_empty() && block != block_of(entry) {
                if own.iter().all(Listed::is_padding) {
                    continue;
                }
                graph.join(tables, block);
            }
            let (last, next) = (&own[own.len() - 1], code.get(graph.blocks[block].end));
            if last.falls_through() && next.is_some_and(|it| it.address() == last.end()) {
                graph.join(block, block + 1);
            }
        }
        graph
    }

    fn join(&mut self, from: usize, to: usize) {
        self.successors[from].push(to);
        self.predecessors[to].push(from);
    }

    /// The loops among some blocks if no edge led to `headers`. All lists are in order.
    fn loops_among(&self, blocks: &[usize], headers: &[usize]) -> Vec<Vec<usize>> {
        let mut graph = DiGraph::<usize, ()>::default();
        let nodes = FxHashMap::from_iter(blocks.iter().map(|&it| (it, graph.add_node(it))));
        for from in blocks {
            let next =
                self.successors[*from].iter().filter(|to| headers.binary_search(to).is_err());
            next.filter_map(|to| nodes.get(to))
                .for_each(|&to| _ = graph.add_edge(nodes[from], to, ()));
        }
        let is_cycle = |it: &Vec<NodeIndex>| it.len() > 1 || graph.contains_edge(it[0], it[0]);
        let cycles = kosaraju_scc(&graph).into_iter().filter(is_cycle);
        let mut loops =
            Vec::from_iter(cycles.map(|it| Vec::from_iter(it.iter().map(|&it| graph[it]))));
        loops.iter_mut().for_each(|blocks| blocks.sort_unstable());
        loops.sort_unstable();
        loops
    }

    fn headers(&self, members: &[usize]) -> Vec<usize> {
        let is_outside = |block: &usize| members.binary_search(block).is_err();
        let is_entered = |&block: &usize| self.predecessors[block].iter().any(is_outside);
        let headers = Vec::from_iter(members.iter().copied().filter(is_entered));
        if headers.is_empty() { vec![members[0]] } else { headers }
    }

    /// The last instruction of the block that best stands for a loop: one that both repeats and ends it.
    fn test_of(&self, members: &[usize], headers: &[usize]) -> usize {
        let rank = |&&block: &&usize| {
            let leads_to =
                |is_meant: &dyn Fn(&usize) -> bool| self.successors[block].iter().any(is_meant);
            let ends = leads_to(&|to| members.binary_search(to).is_err());
            let repeats = leads_to(&|to| headers.binary_search(to).is_ok());
            (ends && repeats, ends && headers.binary_search(&block).is_ok(), ends, repeats)
        };
        let real = members.iter().filter(|&&block| !self.blocks[block].is_empty());
        real.max_by_key(rank).map_or(0, |&block| self.blocks[block].end - 1)
    }
}

impl Listing {
    /// `parts` are the stretches of a function's code with their addresses, the one with its entry
    /// first. `None` if it has no instruction.
    pub fn read(parts: &[(u32, &[u8])]) -> Option<Self> {
        let all = parts.iter().flat_map(|&(address, code)| listing::list(code, address));
        let mut code = Vec::from_iter(all);
        code.dyn_sort_by_key(Listed::address);
        code.dedup_by_key(|it| it.address());
        let entry = index_of(&code, parts.first()?.0)?;
        let mut is_target = vec![true];
        is_target.extend(code.windows(2).map(|pair| {
            !pair[0].falls_through() || pair[0].is_call() || pair[0].end() != pair[1].address()
        }));
        for target in code.iter().filter_map(|it| index_of(&code, it.target()?)).chain([entry]) {
            is_target[target] = true;
        }

        let graph = Graph::new(&code, &is_target, entry);
        let (mut scopes, mut holders) = (Vec::new(), vec![0; graph.blocks.len()]);
        let mut pending = vec![(0, 0, Vec::from_iter(0..graph.blocks.len()))];
        while let Some((parent, depth, members)) = pending.pop() {
            let headers = if depth == 0 { Vec::new() } else { graph.headers(&members) };
            let anchor = if depth == 0 { entry } else { graph.test_of(&members, &headers) };
            let mut starts = headers.iter().filter_map(|&block| graph.blocks[block].clone().next());
            let start = starts.next().unwrap_or(anchor);
            members.iter().for_each(|&block| holders[block] = scopes.len());
            let inner =
                if depth < MAX_DEPTH { graph.loops_among(&members, &headers) } else { Vec::new() };
            pending
                .extend(inner.into_iter().rev().map(|members| (scopes.len(), depth + 1, members)));
            scopes.push(Scope { parent, instructions: Vec::new(), anchor, start });
        }
        for (block, holder) in graph.blocks.into_iter().zip(holders) {
            scopes[holder].instructions.extend(block);
        }
        Some(Self { instructions: code, scopes, is_target })
    }

    /// The instructions of the scope with this index.
    pub fn body(&self, scope: usize) -> impl Iterator<Item = &Listed> + Clone {
        self.scopes[scope].instructions.iter().map(|&index| &self.instructions[index])
    }

    /// The arrays that an innermost loop walks, and whether it has no other moving address and no call.
    pub fn streams(&self, scope: usize) -> (Vec<Stream>, bool) {
        let has_loops = self.scopes.get(scope + 1).is_some_and(|next| next.parent == scope);
        if scope == 0 || has_loops {
            (Vec::new(), false)
        } else {
            listing::streams(self.body(scope))
        }
    }

    /// Whether a loop's iterations need each other's results, other than for a sum.
    pub fn has_recurrence(&self, scope: usize) -> bool {
        scope > 0 && recurrence::has_recurrence(&Vec::from_iter(self.body(scope)))
    }

    /// The indices of the instructions that start within these addresses.
    pub fn within(&self, addresses: Range<u32>) -> Range<usize> {
        let first_from = |address| self.instructions.partition_point(|it| it.address() < address);
        first_from(addresses.start)..first_from(addresses.end)
    }

    /// For each instruction, the index of its scope.
    pub fn holders(&self) -> Vec<usize> {
        let mut holders = vec![0; self.instructions.len()];
        for (index, scope) in self.scopes.iter().enumerate() {
            scope.instructions.iter().for_each(|&it| holders[it] = index);
        }
        holders
    }

    /// Each instruction as objdump would show it.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        let mut format = listing::formatter();
        self.instructions.iter().map(move |it| format(it.instruction()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_loops_are_told_apart_and_only_the_inner_walks_an_array() {
        let code: [&[u8]; 9] = [
            &[0x31, 0xc9],                   // xor ecx, ecx
            &[0x31, 0xc0],                   // outer: xor eax, eax
            &[0xf2, 0x0f, 0x58, 0x04, 0xc7], // inner: addsd xmm0, [rdi + 8 * rax]
            &[0x48, 0xff, 0xc0],             // inc rax
            &[0x48, 0x39, 0xf0],             // cmp rax, rsi
            &[0x75, 0xf3],                   // jne inner
            &[0xff, 0xca],                   // dec edx
            &[0x75, 0xed],                   // jne outer
            &[0xc3],                         // ret
        ];
        let listing = Listing::read(&[(0x1000, &code.concat())]).unwrap();
        let scopes =
            listing.scopes.iter().map(|it| (it.parent, it.anchor, it.instructions.clone()));
        let expected = [(0, 0, vec![0, 8]), (0, 7, vec![1, 6, 7]), (1, 5, vec![2, 3, 4, 5])];
        assert_eq!(Vec::from_iter(scopes), expected);
        assert_eq!(Vec::from_iter(listing.scopes.iter().map(|it| it.start)), [0, 1, 2]);

        let (mut registers, (streams, is_all)) = ([0; 16], listing.streams(2));
        (registers[0], registers[5]) = (3, 0x5000);
        assert_eq!((streams.len(), streams[0].address(&registers), is_all), (1, 0x5018, true));
        assert_eq!(streams[0].new_bytes, [8, 0]);
        assert_eq!(listing.streams(1), (Vec::new(), false));
    }
}
