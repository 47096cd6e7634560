//! Matches the samples of one thread to the calls that were innermost at their times. Either may
//! come first in the recording.

use std::collections::VecDeque;

use rocsys_core::NodeId;

use super::Evidence;
use crate::sampled::Span;

/// Bounds the memory if samples stay away. Those that come too late are left out.
const MAX_STRETCHES: usize = 1 << 20;
/// A thread's samples are out of order by less than this.
const DISORDER_NS: u64 = 50_000_000;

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

#[derive(Default)]
pub struct Trail {
    /// The innermost call from each time on, or none if the thread had ended.
    changes: VecDeque<(u64, Option<NodeId>)>,
    /// The time of the last step.
    known_ns: u64,
    /// The samples after that.
    waiting: Vec<Span>,
    latest_sample_ns: u64,
}

impl Trail {
    /// Of a thread whose earlier steps are not known.
    pub fn resumed(open: NodeId, known_ns: u64) -> Self {
        Self { changes: [(known_ns, Some(open))].into(), known_ns, ..Self::default() }
    }

    fn change(&mut self, time_ns: u64, node: Option<NodeId>) {
        if self.changes.back().is_none_or(|last| last.1 != node) {
            if self.changes.len() == MAX_STRETCHES {
                self.changes.pop_front();
            }
            self.changes.push_back((time_ns, node));
        }
    }

    /// `open` is the innermost call after the stretches, unless the thread has ended.
    pub fn extend(
        &mut self,
        stretches: impl Iterator<Item = Stretch>,
        open: Option<NodeId>,
        evidence: &mut Evidence,
    ) {
        for Stretch { begin_ns, end_ns, own_ns, node } in stretches {
            evidence.cover(node, own_ns);
            self.change(begin_ns, Some(node));
            self.known_ns = end_ns;
        }
        self.change(self.known_ns, open);
        self.settle(self.known_ns, evidence);
    }

    pub fn add(&mut self, span: &Span, evidence: &mut Evidence) {
        self.latest_sample_ns = self.latest_sample_ns.max(span.end_ns);
        if span.end_ns <= self.known_ns {
            self.place(span, evidence);
        } else {
            self.waiting.push(*span);
        }
    }

    fn place(&self, span: &Span, evidence: &mut Evidence) {
        let after = self.changes.partition_point(|change| change.0 < span.end_ns);
        if let Some(node) = after.checked_sub(1).and_then(|last| self.changes[last].1) {
            evidence.add(node, (span.key.stack, span.key.trigger), span.tally.ns);
        }
    }

    /// Places the waiting samples up to this time.
    pub fn settle(&mut self, until_ns: u64, evidence: &mut Evidence) {
        let due = Vec::from_iter(self.waiting.extract_if(.., |span| span.end_ns <= until_ns));
        due.iter().for_each(|span| self.place(span, evidence));
    }

    /// Drops what no sample can need any longer. False if nothing of use is left.
    pub fn trim(&mut self, until_ns: u64) -> bool {
        let until_ns = until_ns.max(self.latest_sample_ns.saturating_sub(DISORDER_NS));
        let after = self.changes.partition_point(|change| change.0 < until_ns);
        self.changes.drain(..after.saturating_sub(1));
        !self.waiting.is_empty() || self.changes.iter().any(|change| change.1.is_some())
    }
}
