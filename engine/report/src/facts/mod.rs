//! What the calls of parallel runtimes did, added up.

pub mod log;

use std::collections::BTreeMap;

use rocsys_abi::Category;
use rocsys_abi::fact::{ANY, Fact, FactKind};
use rocsys_format::recording::checkpoint::FactTotals;
use rocsys_profile::Statistics;
use rustc_hash::FxHashMap;

use self::log::Log;
use crate::programs::ThreadId;
use crate::stored;

/// Past so many sums, new ones are not told apart by tags, nor by the threads that were waited for.
const MAX_KEYS: usize = 100_000;
/// In place of a peer, for the bytes that a memory space had in use.
pub const IN_USE: i32 = 0;

/// Facts that are alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub thread: ThreadId,
    pub kind: FactKind,
    /// The number of their region.
    pub subject: u32,
    pub peer: i32,
    /// For memory, the number of the space's name.
    pub tag: i32,
}

#[derive(Default)]
pub struct Facts {
    /// Of bytes, or of the time of waits.
    sums: FxHashMap<Key, Statistics>,
    /// Facts that hold until another takes their place: by program, kind and what they are about.
    lasting: BTreeMap<(u32, FactKind, i32), Key>,
    /// The bytes that each thread has received and sent so far, through each runtime.
    moved: FxHashMap<(ThreadId, Category), [u64; 2]>,
    /// The number of each thread, by its program and id.
    pub threads: FxHashMap<(u32, u32), u32>,
    /// When `MPI_Init` was about to return.
    pub init_ns: Option<u64>,
    pub log: Log,
}

/// Whether the kind takes bytes out of the process, or else brings them in. `None` for neither.
pub fn is_outgoing(kind: FactKind) -> Option<bool> {
    match kind {
        FactKind::Send | FactKind::BlockingSend | FactKind::Put | FactKind::Collective => {
            Some(true)
        }
        FactKind::Receive | FactKind::Get => Some(false),
        _ => None,
    }
}

impl Facts {
    #[inline]
    pub fn add(&mut self, mut key: Key, amount: u64) {
        if self.sums.len() >= MAX_KEYS && !self.sums.contains_key(&key) {
            match key.kind {
                FactKind::Allocate | FactKind::Deallocate | FactKind::Work | FactKind::Span => {}
                FactKind::Barrier | FactKind::BarrierOfOther | FactKind::Lock | FactKind::Join => {
                    key.peer = ANY
                }
                _ => key.tag = ANY,
            }
        }
        self.sums.entry(key).or_default().add(amount as f64);
    }

    /// Returns the thread's bytes in that direction so far.
    #[inline]
    pub fn add_moved(
        &mut self,
        through: (ThreadId, Category),
        is_outgoing: bool,
        bytes: u64,
    ) -> u64 {
        let sum = &mut self.moved.entry(through).or_default()[usize::from(is_outgoing)];
        *sum = sum.saturating_add(bytes);
        *sum
    }

    pub fn keep(&mut self, thread: ThreadId, Fact { kind, peer, tag, name, .. }: Fact) {
        let about = match kind {
            FactKind::ThreadName | FactKind::Device => peer,
            FactKind::Metadata => name as i32,
            _ => 0,
        };
        if self.lasting.len() < MAX_KEYS {
            self.lasting.insert(
                (thread.program, kind, about),
                Key { thread, kind, subject: name, peer, tag },
            );
        }
    }

    /// Those of one kind that [`Facts::keep`] has kept.
    pub fn kept(&self, kind: FactKind) -> impl Iterator<Item = &Key> {
        self.lasting.values().filter(move |key| key.kind == kind)
    }

    pub fn sums(&self) -> impl Iterator<Item = (&Key, &Statistics)> {
        self.sums.iter()
    }

    pub fn saved(&self) -> impl Iterator<Item = FactTotals> {
        let lasting = self.lasting.values().map(|key| (key, Vec::new()));
        let sums = self.sums().map(|(key, sum)| (key, sum.to_words().into()));
        lasting.chain(sums).map(|(&Key { thread, kind, subject, peer, tag }, amounts)| {
            let ThreadId { program, number: own_number } = thread;
            FactTotals { program, own_number, kind: kind as u32, subject, peer, tag, amounts }
        })
    }

    /// `None` if they make no sense. There are so many programs and names.
    pub fn restore(
        &mut self,
        saved: &FactTotals,
        category: Option<Category>,
        programs: usize,
        names: usize,
    ) -> Option<()> {
        let FactTotals { program, own_number, subject, peer, tag, .. } = *saved;
        let Some(kind) = FactKind::from_number(saved.kind.into()) else { return Some(()) };
        let thread = ThreadId { program, number: own_number };
        ((program as usize) < programs && (subject as usize) < names.max(1)).then_some(())?;
        if saved.amounts.is_empty() {
            self.keep(thread, Fact { peer, tag, name: subject, ..Fact::of(kind) });
            return Some(());
        }
        let sum = self.sums.entry(Key { thread, kind, subject, peer, tag }).or_default();
        stored::merge(sum, &saved.amounts)?;
        let bytes = sum.sum() as u64;
        if let Some((is_outgoing, category)) = is_outgoing(kind).zip(category) {
            self.add_moved((thread, category), is_outgoing, bytes);
        }
        Some(())
    }
}
