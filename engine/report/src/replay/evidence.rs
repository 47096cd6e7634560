//! For each timed path, its own time since calls began to be counted, and the samples in that.

use std::collections::BTreeMap;

use rocsys_format::recording::checkpoint::{SampleTotals, SampledTime};
use rocsys_format::recording::{Sampling, TriggerKind};
use rocsys_profile::NodeId;
use rocsys_profile::table::Cell;
use rustc_hash::FxHashMap;

/// The time of samples, by their stack and trigger.
pub type StackTimes = BTreeMap<(u32, u32), u64>;

#[derive(Default)]
pub struct Evidence {
    /// By the index of the node.
    covered_ns: Vec<u64>,
    samples: FxHashMap<NodeId, StackTimes>,
    /// How often threads were interrupted only for this.
    pub auxiliary_samples: u64,
    /// Why there are no samples, if that is known.
    pub refusal: Option<String>,
    /// A note for each hot function that could not be traced.
    pub untraced: Vec<String>,
}

impl Evidence {
    #[inline]
    pub fn cover(&mut self, node: NodeId, own_ns: u64) {
        if self.covered_ns.len() <= node.index() {
            self.covered_ns.resize(node.index() + 1, 0);
        }
        self.covered_ns[node.index()] = self.covered_ns[node.index()].saturating_add(own_ns);
    }

    pub fn uncover(&mut self, node: NodeId) {
        if let Some(covered_ns) = self.covered_ns.get_mut(node.index()) {
            *covered_ns = 0;
        }
    }

    pub fn covered_ns(&self, node: NodeId) -> u64 {
        self.covered_ns.get(node.index()).copied().unwrap_or(0)
    }

    pub fn add(&mut self, node: NodeId, stack_and_trigger: (u32, u32), ns: u64) {
        let sum = self.samples.entry(node).or_default().entry(stack_and_trigger).or_default();
        *sum = sum.saturating_add(ns);
    }

    pub fn samples_of(&self, node: NodeId) -> Option<&StackTimes> {
        self.samples.get(&node)
    }

    /// For when all its samples are auxiliary ones, which were taken in this way.
    pub fn count_auxiliary_samples(&mut self, sampling: &Sampling) {
        let count = |(&(_, trigger), &ns): (&(u32, u32), &u64)| {
            let trigger = sampling.triggers.get(trigger as usize)?;
            ns.checked_div(trigger.period).filter(|_| trigger.kind() == TriggerKind::Running)
        };
        self.auxiliary_samples =
            self.samples.values().flatten().filter_map(count).fold(0, u64::saturating_add);
    }

    pub fn has_samples(&self) -> bool {
        !self.samples.is_empty()
    }

    /// For when the nodes of the call tree have been numbered anew.
    pub fn forget_nodes(&mut self) {
        (self.covered_ns, self.samples) = Default::default();
    }

    pub fn saved(&self, node: NodeId) -> Option<SampledTime> {
        let totals = |(&(stack, trigger), &ns): (&(u32, u32), &u64)| SampleTotals {
            stack,
            trigger,
            ns,
            ..SampleTotals::default()
        };
        let samples = Vec::from_iter(self.samples_of(node).into_iter().flatten().map(totals));
        Some(SampledTime { own_ns: self.covered_ns(node), samples })
            .filter(|saved| *saved != SampledTime::default())
    }

    /// The numbers of the stacks and triggers are checked when they are used.
    pub fn restore(&mut self, node: NodeId, saved: &SampledTime) {
        self.cover(node, saved.own_ns);
        saved.samples.iter().for_each(|it| self.add(node, (it.stack, it.trigger), it.ns));
    }
}

/// A row of a thread whose counted calls have estimates.
pub struct EstimatedPath {
    /// Below the thread's root, which has 0 and whose label means nothing.
    pub depth: usize,
    /// `None` for the row that holds the counts of functions with several paths.
    pub label: Option<u32>,
    pub cell: Cell,
    pub counted: u64,
    pub is_estimate: bool,
}

/// The time from one step of a thread to the next.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub begin_ns: u64,
    pub end_ns: u64,
    /// Its length without the overhead.
    pub own_ns: u64,
    /// The innermost call.
    pub node: NodeId,
}
