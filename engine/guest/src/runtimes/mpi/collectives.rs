//! How many bytes a rank brings to a collective call, or for a scatter takes from it.

use super::abi::Arguments;
use super::communicators::Communicator;

/// Only arguments that mean something on this rank may be read. The numbers are the indices of
/// counts, which their types follow.
#[derive(Clone, Copy)]
pub enum Volume {
    Nothing,
    Block(usize),
    BlockForEach(usize),
    Counts(usize),
    Gathered,
    GatheredV,
    Scattered,
    ScatteredV,
    Exchanged { has_types: bool },
}

impl Volume {
    /// # Safety
    /// The call must be of this kind, on an intracommunicator, and have succeeded.
    #[inline]
    pub unsafe fn bytes(self, given: Arguments<'_>, communicator: &Communicator) -> u64 {
        let (own, peers) = (communicator.rank as usize, 0..communicator.size as usize);
        // SAFETY: passed on to the caller.
        unsafe {
            let is_in_place = |buffer| given.pointer(buffer) == given.abi.in_place();
            let sum = |counts| {
                peers
                    .clone()
                    .map(|peer| given.stored_count(counts, peer))
                    .fold(0, u64::saturating_add)
            };
            match self {
                Self::Nothing => 0,
                Self::Block(count) => given.block(count),
                Self::BlockForEach(count) => given.block(count).saturating_mul(peers.len() as u64),
                Self::Counts(counts) => given.bytes(sum(counts), given.handle(counts + 1)),
                Self::Gathered => given.block(if is_in_place(0) { 4 } else { 1 }),
                Self::GatheredV if is_in_place(0) => {
                    given.bytes(given.stored_count(4, own), given.handle(6))
                }
                Self::GatheredV => given.block(1),
                Self::Scattered => given.block(if is_in_place(3) { 1 } else { 4 }),
                Self::ScatteredV if is_in_place(4) => {
                    given.bytes(given.stored_count(1, own), given.handle(3))
                }
                Self::ScatteredV => given.block(5),
                Self::Exchanged { has_types } => {
                    let counts = if is_in_place(0) { 5 } else { 1 };
                    let of_peer = |peer| {
                        given.bytes(
                            given.stored_count(counts, peer),
                            given.stored_handle(counts + 2, peer),
                        )
                    };
                    match has_types {
                        true => peers.clone().map(of_peer).fold(0, u64::saturating_add),
                        false => given.bytes(sum(counts), given.handle(counts + 2)),
                    }
                }
            }
        }
    }
}
