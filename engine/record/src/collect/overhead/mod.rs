//! Overhead control: stops timing the functions that cost a thread too much, and has them counted.
//!
//! The decision holds for all processes at once. From then on an entry event adds to the count, so
//! no new timed call begins, and counts are exact however late the code is changed. The exits keep
//! their probes for as long as a timed call is open.

mod orders;
mod perf_access;
mod sample_cost;
mod sampler;
mod x86_64;

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rocsys_format::recording::{Counting, Record};
use rustc_hash::{FxHashMap, FxHashSet};

use self::orders::Orders;
pub use self::sample_cost::measure_sample;
pub use self::sampler::{AuxiliarySampler, prepare_standby};
pub use self::x86_64::{counter_ps, probes_ps};
use super::DrainContext;
pub use super::budget::{COUNTED_CALL_PS, Limit};
use super::lanes::Lanes;
use super::processes::Processes;
use super::sink::Use;
use crate::instrument::Installer;
use crate::memory::Memory;
use crate::output::Output;
use crate::sys;

/// Looking through all open calls takes time.
const REVIEW_NS: u64 = 1_000_000;
/// A shorter run would have too few samples to name an untraced function.
const GAPS_NS: u64 = 100_000_000;

pub struct Governor {
    limit: Limit,
    installer: Arc<Installer>,
    /// By the number of the image.
    orders: FxHashMap<u32, Orders>,
    reviewed_ns: u64,
    /// When it is next asked whether any function cannot be traced.
    gaps_due_ns: u64,
    is_sampling: bool,
    sampler: AuxiliarySampler,
}

impl Governor {
    pub fn new(limit: Limit, installer: Arc<Installer>, sampler: AuxiliarySampler) -> Self {
        let orders = FxHashMap::default();
        let gaps_due_ns = sys::monotonic_ns() + GAPS_NS;
        Self { limit, installer, orders, reviewed_ns: 0, gaps_due_ns, is_sampling: false, sampler }
    }

    /// See [`Limit::contention`].
    pub fn set_contention(&mut self, contention: Option<f64>) {
        self.limit.contention = contention;
    }

    /// Whether samples are needed to tell if a function that cannot be traced is hot.
    fn looks_for_untraced(&mut self, now_ns: u64) -> bool {
        if self.is_sampling || now_ns < self.gaps_due_ns {
            return self.is_sampling;
        }
        self.gaps_due_ns = now_ns + GAPS_NS;
        self.installer.instrumentation.has_gaps()
    }

    /// Sees to it that there are samples from when the first function is counted, or sooner.
    fn sample(
        &mut self,
        lanes: &mut Lanes,
        processes: &Processes,
        drain_context: &DrainContext,
        now_ns: u64,
    ) {
        if drain_context.sink.counted().is_empty() {
            if self.limit.is_near() {
                self.sampler.warm_up();
            }
            if !self.looks_for_untraced(now_ns) {
                return;
            }
        }
        if !std::mem::replace(&mut self.is_sampling, true) {
            lanes
                .threads()
                .for_each(|(thread, _)| thread.pending.flush_until(now_ns, &drain_context.sink));
            drain_context.sink.output.write(Record::Counting(Counting::default()));
        }
        let living = processes.living().map(|it| it.identity.pid);
        self.sampler.run(living, self.installer.stubs.as_ref(), &drain_context.sink.output);
        if self.limit.contention.is_some() {
            self.sampler.slow_down(now_ns);
        }
    }

    /// The program ended at `end_ns`.
    pub fn finish(self, end_ns: u64, output: &Output) {
        self.sampler.finish(end_ns, output);
    }

    /// For after the rings are drained.
    pub fn review(
        &mut self,
        lanes: &mut Lanes,
        processes: &Processes,
        drain_context: &mut DrainContext,
        now_ns: u64,
    ) {
        if now_ns < self.reviewed_ns + REVIEW_NS {
            return;
        }
        self.reviewed_ns = now_ns;
        let mut wanted = FxHashMap::<u32, Vec<u16>>::default();
        for (thread, ring) in lanes.threads() {
            let mut places = std::mem::take(&mut thread.interpreter.counts.still_probed);
            if let Some(budget) = &mut thread.pending.budget {
                let counts = ring.counts.calls.iter().take(drain_context.sink.counted().len());
                let counted = || counts.fold(0, |sum: u64, it| sum.wrapping_add(it.load(Relaxed)));
                let chosen = budget.review(&mut self.limit, counted, |number| {
                    drain_context.sink.countable(number).is_some()
                });
                places.extend(
                    chosen.into_iter().filter_map(|number| drain_context.sink.stop_timing(number)),
                );
            }
            if !places.is_empty() {
                wanted.entry(thread.owner.process.image).or_default().extend(places);
            }
        }
        self.sample(lanes, processes, drain_context, now_ns);
        for (image, places) in wanted {
            if let Some(orders) = self.orders_of(image, lanes, &drain_context.memory) {
                orders.count(&places, &drain_context.sink, now_ns);
            }
        }

        let mut open = FxHashMap::<u32, FxHashSet<u32>>::default();
        for (thread, ring) in lanes.threads() {
            let image = thread.owner.process.image;
            let Some(orders) = self.orders.get(&image) else { continue };
            ring.log.store(orders.place + 1, Release);
            if !orders.is_finished() {
                let is_counted = |&(id, _): &(u32, u64)| {
                    matches!(drain_context.sink.use_of(id), Some(Use::Counted(_)))
                };
                let (calls, ids) = (
                    thread.interpreter.stacks.open_calls().filter(is_counted),
                    open.entry(image).or_default(),
                );
                let lowest =
                    calls.inspect(|&(id, _)| _ = ids.insert(id)).map(|(_, place)| place).min();
                ring.counts.lowest_timed.store(lowest.unwrap_or(u64::MAX), Relaxed);
            }
        }
        for (image, open) in open {
            self.orders
                .entry(image)
                .and_modify(|orders| orders.send(&open, self.installer.stubs.as_ref(), now_ns));
        }
    }

    fn orders_of(&mut self, image: u32, lanes: &mut Lanes, memory: &Memory) -> Option<&mut Orders> {
        Some(match self.orders.entry(image) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (image, place) = (self.installer.image(image)?, lanes.take_place(memory)?);
                new.insert(Orders::new(image, place, memory.map(place).ok()?))
            }
        })
    }

    /// For an image that no process runs any longer.
    pub fn forget(&mut self, image: u32, memory: &Memory) {
        self.orders.remove(&image).map(|orders| memory.blank(orders.place, 0));
    }
}
