//! The call paths of one component.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::AddAssign;
use std::sync::Arc;

use rocsys_core::component::Unit;
use rocsys_core::table::{Cell, Row};
use rocsys_core::{CallTree, NodeId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The names of functions and regions, by their numbers.
#[derive(Default)]
pub struct Labels {
    texts: Vec<Arc<str>>,
    numbers: FxHashMap<Arc<str>, u32>,
}

impl Labels {
    pub fn number(&mut self, text: &Arc<str>) -> u32 {
        self.find(text).unwrap_or_else(|| {
            self.numbers.insert(text.clone(), self.texts.len() as u32);
            self.texts.push(text.clone());
            self.texts.len() as u32 - 1
        })
    }

    pub fn find(&self, text: &str) -> Option<u32> {
        self.numbers.get(text).copied()
    }

    pub fn text(&self, number: u32) -> &str {
        &self.texts[number as usize]
    }

    pub fn all(&self) -> &[Arc<str>] {
        &self.texts
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Amount {
    /// Those that were measured, or samples.
    pub calls: u64,
    /// Further calls, which were only counted.
    pub counted: u64,
    /// Without callees, and with them.
    pub own: f64,
    pub total: f64,
}

impl Amount {
    pub fn all_calls(&self) -> u64 {
        self.calls.saturating_add(self.counted)
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        (self.calls, self.counted) =
            (self.calls.saturating_add(other.calls), self.counted.saturating_add(other.counted));
        (self.own, self.total) = (self.own + other.own, self.total + other.total);
    }
}

pub struct Measure {
    pub name: String,
    pub unit: Unit,
    pub is_sampled: bool,
    pub tree: CallTree<Amount>,
}

impl Measure {
    pub fn with_tree(&self, tree: CallTree<Amount>) -> Self {
        Self { name: self.name.clone(), tree, ..*self }
    }

    /// Every path with its depth from 0, callers first.
    pub fn paths(&self) -> impl Iterator<Item = (NodeId, usize)> {
        self.tree.walk(self.tree.root()).skip(1).map(|(node, depth)| (node, depth - 1))
    }

    /// `rows` have a depth and a label, and are in the order of [`Measure::paths`].
    pub fn add_rows(&mut self, rows: impl Iterator<Item = (usize, u32, Amount)>) {
        let mut above = vec![self.tree.root()];
        for (depth, label, amount) in rows {
            above.truncate(depth + 1);
            let node = self.tree.child(above[above.len() - 1], label);
            self.tree[node] += amount;
            above.push(node);
        }
    }

    /// For a table, in which only sums and means hold.
    pub fn rows<'a>(&'a self, labels: &'a Labels, thread: u32) -> impl Iterator<Item = Row> + 'a {
        self.paths().map(move |(node, depth)| {
            let (it, mut cell) = (self.tree[node], Cell::default());
            for (values, sum) in [(&mut cell.inclusive, it.total), (&mut cell.exclusive, it.own)]
                .into_iter()
                .filter(|_| it.calls > 0 || it.total != 0.0)
            {
                values.add(sum);
                values.add_repeated(0.0, it.calls.saturating_sub(1));
            }
            Row::new(thread, depth, labels.all()[self.tree.label(node) as usize].clone(), &[cell])
                .with_counted(it.counted)
        })
    }

    pub fn sum(&self) -> f64 {
        self.paths().map(|(node, _)| self.tree[node].own).sum()
    }

    /// The paths with their amounts, in which a recursive call adds nothing to the total.
    pub fn without_recursion(&self) -> impl Iterator<Item = (NodeId, Amount)> {
        let (mut above, mut open) = (Vec::new(), FxHashMap::<u32, u32>::default());
        self.paths().map(move |(node, depth)| {
            above.drain(depth..).flatten().for_each(|label| *open.entry(label).or_default() -= 1);
            let (label, mut amount) = (self.tree.label(node), self.tree[node]);
            // A path without calls only holds others, whose values it does not include.
            let (encloses, count) = (amount.calls > 0, open.entry(label).or_default());
            if *count > 0 {
                amount.total = 0.0;
                amount.calls *= u64::from(!self.is_sampled);
            }
            *count += u32::from(encloses);
            above.push(encloses.then_some(label));
            (node, amount)
        })
    }

    /// The amount of each label that has calls.
    pub fn flat(&self) -> Vec<(u32, Amount)> {
        let mut flat = std::collections::BTreeMap::<_, Amount>::new();
        self.without_recursion()
            .for_each(|(node, amount)| *flat.entry(self.tree.label(node)).or_default() += amount);
        flat.into_iter().filter(|it| it.1.all_calls() > 0).collect()
    }

    /// The callees of each path, by its index.
    pub fn callees(&self) -> Vec<Vec<NodeId>> {
        let mut callees = vec![Vec::new(); self.tree.paths() + 1];
        self.paths().for_each(|(node, _)| callees[self.tree.parent(node).index()].push(node));
        callees
    }

    /// The size of each path with all below it, by its index.
    pub fn widths(&self, size: impl Fn(&Amount) -> f64) -> Vec<f64> {
        let mut widths = vec![0.0; self.tree.paths() + 1];
        for (node, _) in Vec::from_iter(self.paths()).into_iter().rev() {
            widths[node.index()] += size(&self.tree[node]);
            widths[self.tree.parent(node).index()] += widths[node.index()];
        }
        widths
    }

    /// Whether each path is among the widest, which `takes` accepts one by one with their depths.
    /// A path comes only after its caller has been taken.
    pub fn widest(
        &self,
        widths: &[f64],
        mut takes: impl FnMut(NodeId, usize) -> bool,
    ) -> Vec<bool> {
        let (callees, mut is_taken) = (self.callees(), vec![false; widths.len()]);
        // The bits of numbers that are not negative have the order of those.
        let below = |parent: usize, depth| {
            callees[parent].iter().enumerate().map(move |(place, node)| {
                (widths[node.index()].abs().to_bits(), Reverse((parent, place)), depth)
            })
        };
        let mut pending = BinaryHeap::from_iter(below(self.tree.root().index(), 0));
        while let Some((_, Reverse((parent, place)), depth)) = pending.pop() {
            let node = callees[parent][place];
            if takes(node, depth) {
                is_taken[node.index()] = true;
                pending.extend(below(node.index(), depth + 1));
            }
        }
        is_taken
    }
}
