//! The calls of one thread that are only counted.

use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::ring;
use rocsys_format::recording::Counted;

use super::budget::MIN_CALLS;
use crate::collect::Sink;
use crate::collect::unmatched::function_label;

/// No CPU makes more calls in a nanosecond, so a higher count was overwritten.
const MAX_CALLS_PER_NS: u64 = 16;

#[derive(Clone, Copy, Default)]
struct Count {
    /// What the ring had at the last look.
    seen: u64,
    /// Calls that came as events, since the code was not changed yet: those that are wanted and
    /// not written, and all since the governor last heard of them.
    unwritten: u64,
    unheard: u32,
}

pub struct Counts {
    /// By their places.
    counts: Vec<Count>,
    /// The places of functions whose code should be changed in this thread's process.
    pub still_probed: Vec<u16>,
    start_ns: u64,
}

impl Counts {
    pub fn new(start_ns: u64) -> Self {
        Self { counts: Vec::new(), still_probed: Vec::new(), start_ns }
    }

    #[inline]
    pub fn add(&mut self, place: u16, is_wanted: bool) {
        if self.counts.len() <= place.into() {
            self.counts.resize(usize::from(place) + 1, Count::default());
        }
        let count = &mut self.counts[usize::from(place)];
        count.unwritten += u64::from(is_wanted);
        count.unheard = (count.unheard + 1) % MIN_CALLS;
        if count.unheard == 0 && self.still_probed.last() != Some(&place) {
            self.still_probed.push(place);
        }
    }

    /// The calls since the last time.
    pub fn take(&mut self, ring: &ring::Counts, sink: &Sink, now_ns: u64) -> Vec<Counted> {
        let most = now_ns.saturating_sub(self.start_ns).saturating_mul(MAX_CALLS_PER_NS);
        self.counts.resize(sink.counted().len(), Count::default());
        let take = |((count, shared), &(id, function)): (
            (&mut Count, &std::sync::atomic::AtomicU64),
            _,
        )| {
            let now = shared.load(Relaxed);
            let added = Some(now.wrapping_sub(std::mem::replace(&mut count.seen, now)))
                .filter(|&it| it <= most);
            if added.is_none() {
                sink.output.lose_in("counts-overwritten", function_label(id, sink), 1);
            }
            let calls = added.unwrap_or(0) + std::mem::take(&mut count.unwritten);
            (calls > 0).then_some(Counted { function, calls })
        };
        self.counts.iter_mut().zip(&ring.calls).zip(sink.counted()).filter_map(take).collect()
    }
}
