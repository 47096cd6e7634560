//! Turns changes of a module's code into few writes, of which every prefix leaves it runnable.

use rocsys_abi::patch::Patch;
use rocsys_abi::ring::PAGE;

use crate::Error;
use crate::memory::Memory;

/// Bytes for an address.
pub type Write = (u64, Vec<u8>);

/// New bytes for the place of a patch.
pub struct Change<'a> {
    pub patch: &'a Patch,
    pub bytes: [u8; 5],
}

/// A copy of the pages that a module's patches lie in.
pub struct Code {
    bias: u64,
    /// Runs of adjacent pages, each with its address in the file.
    runs: Vec<(usize, Vec<u8>)>,
}

pub fn len(patch: &Patch) -> usize {
    patch.before.len().min(patch.len.into())
}

fn start(patch: &Patch) -> usize {
    patch.address as usize
}

fn end(patch: &Patch) -> usize {
    start(patch) + len(patch)
}

impl Code {
    /// `patches` must be sorted. No other page is read, since writing it would cost a copy.
    pub fn read(memory: &Memory, bias: u64, patches: &[Patch]) -> Result<Self, Error> {
        let read = |run: &[Patch]| {
            let first = start(&run[0]);
            let size = run.iter().map(end).max().unwrap_or(first) - first;
            let mut bytes = vec![0; size];
            memory.read(bias.wrapping_add(first as u64), &mut bytes).map(|()| (first, bytes))
        };
        let runs = patches.chunk_by(|a, b| start(b) / PAGE <= end(a) / PAGE + 1);
        Ok(Self { bias, runs: runs.map(read).collect::<Result<_, _>>()? })
    }

    /// The index of the run with a patch that was given to `read`.
    fn run_of(&self, patch: &Patch) -> usize {
        self.runs.partition_point(|&(first, _)| first <= start(patch)) - 1
    }

    /// What is in the place of a patch that was given to `read`.
    pub fn at(&self, patch: &Patch) -> &[u8] {
        let (first, bytes) = &self.runs[self.run_of(patch)];
        &bytes[start(patch) - first..end(patch) - first]
    }

    /// The writes for sorted changes that may take effect in any order.
    ///
    /// The kernel notices our death only between pages, so a write within one is all or nothing.
    /// An instruction across an edge has a write of its own, after another has made both pages
    /// private: that narrows the moment in which it can be torn to the copying of a few bytes.
    pub fn change(&mut self, changes: &[Change<'_>]) -> Vec<Write> {
        let (mut within, mut across) = (Vec::new(), Vec::new());
        // Patches that touch may be parts of one instruction.
        for group in changes.chunk_by(|a, b| len(a.patch) == 1 && end(a.patch) == start(b.patch)) {
            let (first, last) = (group[0].patch, group[group.len() - 1].patch);
            if start(first) / PAGE == end(last).saturating_sub(1) / PAGE {
                within.extend(group);
            } else {
                across.push(group);
            }
        }
        let pages = within.chunk_by(|a, b| start(a.patch) / PAGE == start(b.patch) / PAGE);
        let mut writes: Vec<_> = pages.map(|page| self.apply(page)).collect();
        for group in across {
            let unchanged = group.iter().map(|change| self.at(change.patch)).collect::<Vec<_>>();
            let address = self.bias.wrapping_add(start(group[0].patch) as u64);
            writes.push((address, unchanged.concat()));
            writes.push(self.apply(&group.iter().collect::<Vec<_>>()));
        }
        writes
    }

    /// Makes changes within one run, and returns the span from the first to the last.
    fn apply(&mut self, changes: &[&Change<'_>]) -> Write {
        let run = self.run_of(changes[0].patch);
        let (first, bytes) = &mut self.runs[run];
        let mut span = start(changes[0].patch)..0;
        for Change { patch, bytes: new } in changes {
            bytes[start(patch) - *first..end(patch) - *first].copy_from_slice(&new[..len(patch)]);
            span.end = span.end.max(end(patch));
        }
        let address = self.bias.wrapping_add(span.start as u64);
        (address, bytes[span.start - *first..span.end - *first].to_vec())
    }
}
