//! Matches the samples of one thread to the calls that were innermost at their times. Either may
//! come first in the recording.

use std::collections::VecDeque;

use rocsys_profile::NodeId;

use crate::replay::evidence::{Evidence, Stretch};
use crate::sampled::Span;

/// Bounds the memory if samples stay away. Those that come too late are left out.
const MAX_BLOCKS: usize = 256;
const BLOCK_CHANGES: usize = 4096;
/// A thread's samples are out of order by less than this.
const DISORDER_NS: u64 = 50_000_000;

/// Times within a block take half the room.
struct Block {
    begin_ns: u64,
    /// The innermost call from each time after `begin_ns` on. Empty if the thread had ended.
    changes: Vec<(u32, NodeId)>,
}

impl Block {
    /// False if the change needs a new block.
    #[inline(always)]
    fn take(&mut self, time_ns: u64, node: Option<NodeId>) -> bool {
        let last = self.changes.last().map(|change| change.1);
        match (last, node, u32::try_from(time_ns.saturating_sub(self.begin_ns))) {
            _ if last == node => {}
            (Some(_), Some(node), Ok(after_ns)) if self.changes.len() < BLOCK_CHANGES => {
                self.changes.push((after_ns, node));
            }
            _ => return false,
        }
        true
    }

    fn node_before(&self, time_ns: u64) -> Option<NodeId> {
        let after_ns = time_ns.saturating_sub(self.begin_ns);
        let count = self.changes.partition_point(|change| u64::from(change.0) < after_ns);
        Some(self.changes[..count].last()?.1)
    }
}

#[derive(Default)]
pub struct CallHistory {
    blocks: VecDeque<Block>,
    /// The time of the last step.
    known_ns: u64,
    /// The samples after that.
    waiting: Vec<Span>,
    latest_sample_ns: u64,
}

impl CallHistory {
    /// Of a thread whose earlier steps are not known.
    pub fn resumed(open: NodeId, known_ns: u64) -> Self {
        let mut call_history = Self { known_ns, ..Self::default() };
        call_history.change(known_ns, Some(open));
        call_history
    }

    #[inline(always)]
    fn change(&mut self, time_ns: u64, node: Option<NodeId>) {
        if !self.blocks.back_mut().is_some_and(|last| last.take(time_ns, node)) {
            self.begin_block(time_ns, node);
        }
    }

    #[cold]
    fn begin_block(&mut self, time_ns: u64, node: Option<NodeId>) {
        if self.blocks.len() == MAX_BLOCKS {
            self.blocks.pop_front();
        }
        let changes = Vec::from_iter(node.map(|node| (0, node)));
        self.blocks.push_back(Block { begin_ns: time_ns, changes });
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
        let last = self.blocks.partition_point(|block| block.begin_ns < span.end_ns).checked_sub(1);
        if let Some(node) = last.and_then(|last| self.blocks[last].node_before(span.end_ns)) {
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
        let after = self.blocks.partition_point(|block| block.begin_ns < until_ns);
        self.blocks.drain(..after.saturating_sub(1));
        !self.waiting.is_empty() || self.blocks.iter().any(|block| !block.changes.is_empty())
    }
}
