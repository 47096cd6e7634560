//! The stretches of time in which some thread is in one of `SELECTED_REGIONS`.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

/// A thread forgets the older half of so many. Only the work of GPUs comes late.
const MAX_STRETCHES: usize = 1 << 16;

/// For each thread, by a number of its own: the start and the end of each, in order.
#[derive(Default)]
pub struct Selection(RwLock<BTreeMap<u64, Vec<(u64, u64)>>>);

impl Selection {
    pub fn open(&self, thread: u64, time_ns: u64) {
        let mut threads = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let own = threads.entry(thread).or_default();
        own.drain(..if own.len() >= MAX_STRETCHES { MAX_STRETCHES / 2 } else { 0 });
        own.push((time_ns, u64::MAX));
    }

    pub fn close(&self, thread: u64, time_ns: u64) {
        let mut threads = self.0.write().unwrap_or_else(PoisonError::into_inner);
        threads
            .get_mut(&thread)
            .and_then(|own| own.last_mut())
            .into_iter()
            .for_each(|last| last.1 = last.1.min(time_ns));
    }

    #[inline(never)]
    pub fn contains(&self, time_ns: u64) -> bool {
        let has = |own: &Vec<(u64, u64)>| {
            own[..own.partition_point(|it| it.0 <= time_ns)]
                .last()
                .is_some_and(|it| time_ns <= it.1)
        };
        self.0.read().unwrap_or_else(PoisonError::into_inner).values().any(has)
    }
}
