//! A rank's messages and collective calls one by one, for matching them with those of the others.

use bytemuck::{Pod, Zeroable};
use rocsys_format::fact::{Deed, Fact};

/// The entries of one rank, and of all ranks together, since a merge holds them in memory.
const MAX_OF_RANK: usize = 2_000_000;
const MAX_OF_JOB: usize = 6_000_000;

/// A bit of a flow that ends in a call which began before the send. Perfetto turns such a flow round,
/// unless it ends at a mark of its own.
pub const ENDS_AT_MARK: u32 = 1 << 31;

/// A fact, with the times of its call.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub begin_ns: u64,
    pub end_ns: u64,
    pub order: u64,
    pub peer: i32,
    pub tag: i32,
    pub communicator: u32,
    /// The low bits of the bytes, on which both ends of a message agree.
    pub check: u16,
    deed: u8,
    is_shown: u8,
}

impl Entry {
    /// `begin_ns` is `None` if the call is not in the recording.
    pub fn new(fact: &Fact, begin_ns: Option<u64>, end_ns: u64) -> Self {
        let Fact { deed, peer, tag, communicator, amount, order, .. } = *fact;
        let (check, is_shown) = ((amount % 65_521) as u16, begin_ns.is_some().into());
        let begin_ns = begin_ns.unwrap_or(end_ns);
        Self { begin_ns, end_ns, order, peer, tag, communicator, check, deed: deed as u8, is_shown }
    }

    #[inline]
    pub fn deed(&self) -> Option<Deed> {
        Deed::from_number(self.deed.into())
    }

    pub fn is_shown(&self) -> bool {
        self.is_shown != 0
    }
}

#[derive(Default)]
pub struct Log {
    /// `None` if they are only counted.
    pub entries: Option<Vec<Entry>>,
    /// The flow of each entry, or 0, once the ranks have been matched.
    pub flows: Vec<u32>,
    /// When the first entry for which there was no room ended.
    pub cut_ns: Option<u64>,
    /// The first program to use MPI.
    program: Option<u32>,
    /// Without the start of MPI, nothing tells which message is which. Other threads' entries may come first.
    has_start: bool,
    /// How many the job has, or 0 until that is known.
    ranks: usize,
    count: usize,
}

impl Log {
    pub fn open(&mut self, program: u32, ranks: i32) {
        if *self.program.get_or_insert(program) == program {
            (self.has_start, self.ranks) = (true, ranks.max(0) as usize);
        }
    }

    pub fn is_open(&self) -> bool {
        self.has_start
    }

    /// Returns the entry's flow, or 0.
    #[inline]
    pub fn add(&mut self, program: u32, entry: Entry) -> u32 {
        if *self.program.get_or_insert(program) != program {
            return 0;
        }
        if self.count >= MAX_OF_RANK || self.count * self.ranks >= MAX_OF_JOB {
            self.cut_ns.get_or_insert(entry.end_ns);
            return 0;
        }
        self.entries.iter_mut().for_each(|entries| entries.push(entry));
        self.count += 1;
        self.flows.get(self.count - 1).copied().unwrap_or(0)
    }
}
