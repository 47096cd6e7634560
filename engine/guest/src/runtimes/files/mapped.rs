//! The files of the latest mappings, since `msync` has only an address.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::names::Name;

/// Each has its end, its start and the id of its file. The end is 0 while the others change.
static RANGES: [[AtomicUsize; 3]; 1024] = [const { [const { AtomicUsize::new(0) }; 3] }; 1024];
static ADDED: AtomicUsize = AtomicUsize::new(0);

pub fn add(address: usize, bytes: usize, file: u32) {
    let [end, start, id] = &RANGES[ADDED.fetch_add(1, Relaxed) % RANGES.len()];
    end.store(0, Relaxed);
    start.store(address, Relaxed);
    id.store(file as usize, Relaxed);
    end.store(address.saturating_add(bytes), Release);
}

/// A later mapping of an address has replaced any earlier one.
pub fn name_at(address: usize) -> Name {
    let added = ADDED.load(Relaxed);
    let mut latest =
        (added.saturating_sub(RANGES.len())..added).rev().map(|it| &RANGES[it % RANGES.len()]);
    let found = latest
        .find(|[end, start, _]| address < end.load(Acquire) && address >= start.load(Relaxed));
    found.map_or(Name::Other, |[.., id]| Name::File(id.load(Relaxed) as u32))
}
