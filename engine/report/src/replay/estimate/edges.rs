//! Which functions are known to call which, for the calls that no sample has met.

use rustc_hash::FxHashMap;

/// No longer chain of counted functions between two timed ones is remembered.
pub const MAX_CHAIN: usize = 8;

#[derive(Default)]
pub struct Edges {
    /// By the labels of a caller and a callee: the shortest chain of counted functions that has
    /// been seen between them.
    chains: FxHashMap<(u32, u32), Vec<u32>>,
    /// A direct caller of each label.
    callers: FxHashMap<u32, u32>,
}

impl Edges {
    pub fn add(&mut self, caller: u32, chain: &[u32], callee: u32) {
        let known = self.chains.entry((caller, callee)).or_insert_with(|| chain.into());
        if chain.len() < known.len() {
            *known = chain.into();
        }
        let direct = chain.last().copied().unwrap_or(caller);
        if direct != callee {
            self.callers.entry(callee).or_insert(direct);
        }
    }

    /// Empty if the call is direct.
    pub fn chain(&self, caller: u32, callee: u32) -> Option<&[u32]> {
        self.chains.get(&(caller, callee)).map(Vec::as_slice)
    }

    /// A known caller, one of that, and so on.
    pub fn callers(&self, callee: u32) -> impl Iterator<Item = u32> {
        let caller = |callee: &u32| self.callers.get(callee).copied();
        std::iter::successors(caller(&callee), caller).take(MAX_CHAIN)
    }
}
