//! The call paths of one component.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::AddAssign;
use std::sync::Arc;

use rocsys_core::Component;
use rocsys_hw::components::{FileIo, HeapUse};
use rocsys_profile::description::Unit;
use rocsys_profile::table::{Cell, Row};
use rocsys_profile::{CallTree, NodeId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Identity;
use crate::shares::Basis;
use crate::units::amount;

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
    /// The parts of those two that have no share.
    #[serde(default, skip_serializing_if = "is_nothing")]
    pub left_out: [f64; 2],
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_estimate: bool,
}

fn is_nothing(amounts: &[f64; 2]) -> bool {
    *amounts == [0.0; 2]
}

/// Sums that were rounded on different ways may differ by a little.
fn without(amount: f64, part: f64) -> f64 {
    if part != 0.0 && amount - part <= 1e-6 * amount { 0.0 } else { amount - part }
}

impl Amount {
    pub fn all_calls(&self) -> u64 {
        self.calls.saturating_add(self.counted)
    }

    /// False for a path that only holds others, whose values it does not include.
    pub fn has_values(&self) -> bool {
        self.calls > 0 || self.is_estimate || self.total != 0.0
    }

    /// The own amount that has a share.
    pub fn kept_own(&self) -> f64 {
        without(self.own, self.left_out[0])
    }

    /// The total that has a share.
    pub fn kept_total(&self) -> f64 {
        without(self.total, self.left_out[1])
    }

    pub fn is_left_out(&self) -> bool {
        self.left_out[1] > 0.0 && self.kept_total() == 0.0
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        (self.calls, self.counted) =
            (self.calls.saturating_add(other.calls), self.counted.saturating_add(other.counted));
        (self.own, self.total) = (self.own + other.own, self.total + other.total);
        self.left_out = [0, 1].map(|side| self.left_out[side] + other.left_out[side]);
        self.is_estimate |= other.is_estimate;
    }
}

pub struct Measure {
    pub identity: Identity,
    pub unit: Unit,
    pub is_sampled: bool,
    /// If not, it has a row for each label, and no shares.
    pub adds_up: bool,
    /// What its shares are of. Without one, they are of the sum of its own amounts.
    pub basis: Option<Basis>,
    pub tree: CallTree<Amount>,
}

impl Measure {
    pub fn new(identity: Identity, unit: Unit, is_sampled: bool) -> Self {
        Self { identity, unit, is_sampled, adds_up: true, basis: None, tree: CallTree::new() }
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// Whether a sample, a block or a call on a file counts in every row of its stack.
    pub fn has_stacks(&self) -> bool {
        let of_heaps = HeapUse::ALL.map(|it| it.describe());
        let mut columns = of_heaps.into_iter().chain([FileIo.describe()]).flat_map(|it| it.columns);
        self.is_sampled || columns.any(|it| it.name == self.name())
    }

    pub fn with_tree(&self, tree: CallTree<Amount>) -> Self {
        Self { identity: self.identity.clone(), basis: self.basis.clone(), tree, ..*self }
    }

    /// The sum of the own amounts that have a share.
    pub fn kept_sum(&self) -> f64 {
        self.paths().map(|(node, _)| self.tree[node].kept_own()).sum()
    }

    /// The amount that is 100%.
    pub fn whole(&self) -> f64 {
        match &self.basis {
            _ if !self.adds_up => 0.0,
            Some(basis) => basis.whole as f64,
            None => self.kept_sum(),
        }
    }

    /// The definition of its shares.
    pub fn statement(&self) -> String {
        let what = match self.name() {
            "sampling_cpu_clock" => "CPU time",
            "wall_clock" | "sampling_wall_clock" => "elapsed time",
            name => name,
        };
        let all = match self.name() {
            "comm_data" => "which counts each message once, at its sender",
            "heap_peak" | "heap_gpu_peak" => "which each process held at its own peak",
            "heap_leaked" => "which was still held at the end",
            "kokkos_memory" => "which was allocated or copied",
            _ => "the sum over all rows",
        };
        match &self.basis {
            _ if !self.adds_up => "It does not add up, so it has no shares".into(),
            Some(basis) => basis.statement(what, |it| amount(it as f64, self.unit)),
            None => format!("Shares are of {}, {all}", amount(self.whole(), self.unit)),
        }
    }

    /// What has no share, if that is worth a line.
    pub fn left_out(&self) -> Option<String> {
        let line = self.basis.as_ref()?.left_out(|it| amount(it as f64, self.unit))?;
        Some(format!("Left out of the shares: {line}"))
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
                if it.calls == 0 {
                    *values = values.with_sum(sum, it.counted);
                } else {
                    values.add(sum);
                    values.add_repeated(0.0, it.calls.saturating_sub(1));
                }
            }
            Row::new(thread, depth, labels.all()[self.tree.label(node) as usize].clone(), &[cell])
                .with_counted(it.counted)
                .with_estimate(it.is_estimate)
        })
    }

    pub fn sum(&self) -> f64 {
        self.paths().map(|(node, _)| self.tree[node].own).sum()
    }

    /// The paths with their amounts, in which a recursive call adds nothing to the total.
    pub fn without_recursion(&self) -> impl Iterator<Item = (NodeId, Amount)> {
        let (mut above, mut open) = (Vec::new(), FxHashMap::<u32, u32>::default());
        let has_stacks = self.has_stacks();
        self.paths().map(move |(node, depth)| {
            above.drain(depth..).flatten().for_each(|label| *open.entry(label).or_default() -= 1);
            let (label, mut amount) = (self.tree.label(node), self.tree[node]);
            let (encloses, count) = (amount.has_values(), open.entry(label).or_default());
            if *count > 0 {
                (amount.total, amount.left_out[1]) = (0.0, 0.0);
                amount.calls *= u64::from(!has_stacks);
            }
            *count += u32::from(encloses);
            above.push(encloses.then_some(label));
            (node, amount)
        })
    }

    /// The amount of each label that has calls or values.
    pub fn flat(&self) -> Vec<(u32, Amount)> {
        let mut flat = std::collections::BTreeMap::<_, Amount>::new();
        self.without_recursion()
            .for_each(|(node, amount)| *flat.entry(self.tree.label(node)).or_default() += amount);
        flat.into_iter().filter(|it| it.1.has_values() || it.1.counted > 0).collect()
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
