//! The blocks that have been recorded and not yet freed, as a sparse bitmap over all addresses.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::sys;
use crate::x86_64::allocator::{LEAF_BITS, LEAVES};

type Leaf = [AtomicU64; 1 << (LEAF_BITS - 9)];

/// The address of the table that has the address of each leaf, or 0 for none. The entries of the
/// allocator read it too, so it is there before them.
pub static TABLE: AtomicUsize = AtomicUsize::new(0);

pub fn prepare() -> Option<&'static [AtomicUsize; LEAVES]> {
    // SAFETY: this is the only use, and zeros are such a table.
    unsafe { sys::map_once(&TABLE) }
}

/// The word of an address, and its bit in that. Without `adds`, a missing leaf stays missing.
fn place(address: usize, adds: bool) -> Option<(&'static AtomicU64, u64)> {
    let leaf = Some(&prepare()?[(address >> LEAF_BITS) % LEAVES])
        .filter(|it| adds || it.load(Relaxed) != 0)?;
    // SAFETY: this is the only use, and zeros are a leaf.
    let leaf: &Leaf = unsafe { sys::map_once(leaf) }?;
    Some((&leaf[(address >> 9) % leaf.len()], 1 << (address >> 3 & 63)))
}

/// `None` for lack of memory.
pub fn insert(address: usize) -> Option<()> {
    place(address, true).map(|(word, bit)| _ = word.fetch_or(bit, Relaxed))
}

/// Returns whether it was there.
pub fn remove(address: usize) -> bool {
    place(address, false).is_some_and(|(word, bit)| {
        word.load(Relaxed) & bit != 0 && word.fetch_and(!bit, Relaxed) & bit != 0
    })
}
