//! Perf events that sample the registers and stacks of other processes, and tell what their
//! threads do.
//!
//! Inherited events must each be bound to a CPU, so each that the program may use has two rings: one for
//! samples, and one for the small records without which samples cannot be understood.

mod open;
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use perf_event::{Counter, Sampler};
use rocsys_hw::PerfEvent;

pub use self::open::{Target, separate_periods};
pub use self::records::{Body, Mapping, Record, Snapshot};

/// How often an event causes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// After this many events or nanoseconds.
    Period(u64),
    /// About this often in a second. The kernel keeps adjusting the period.
    Frequency(u64),
}

impl Pace {
    fn slower(self) -> Self {
        match self {
            Self::Period(period) => Self::Period(period * SLOWING),
            Self::Frequency(rate) => Self::Frequency(rate.div_ceil(SLOWING)),
        }
    }
}

/// An event that causes samples.
#[derive(Clone)]
pub struct Wanted {
    pub event: PerfEvent,
    pub pace: Pace,
    /// For one that needs a counter. Those with the same number have theirs at the same times.
    pub group: Option<usize>,
    /// The types of the PMUs of a hybrid processor.
    pub kinds_of_core: Vec<u32>,
}

impl Wanted {
    /// For one that needs no counter.
    pub fn alone(event: PerfEvent, pace: Pace) -> Self {
        Self { event, pace, group: None, kinds_of_core: Vec::new() }
    }
}

/// How many times rarer samples are after [`Rings::slow_down`].
pub const SLOWING: u64 = 4;

struct Ring {
    sampler: Sampler,
    cpu: u32,
    bytes: usize,
    holds_samples: bool,
    /// False once the thread for which it was opened has ended. Others may still write to it.
    is_pollable: bool,
}

/// The open events.
pub struct Rings {
    rings: Vec<Ring>,
    /// The events that write to the ring of another.
    others: Vec<Counter>,
    /// The place and the pace of the trigger with each id.
    triggers: BTreeMap<u64, (usize, Pace)>,
    wanted: Vec<Wanted>,
    /// The group that the event with each id leads, or `None` if it tells only how long its threads have run.
    leaders: BTreeMap<u64, Option<usize>>,
    /// The ids of the events of a slower pace, while they are off. Inherited events cannot change theirs.
    spares: Option<BTreeSet<u64>>,
    cpus: BTreeSet<u32>,
    ring_bytes: usize,
    stack_bytes: usize,
    sees_kernel: bool,
    is_cramped: bool,
}

impl Rings {
    /// Whether clocks cause samples while a thread is in the kernel. Otherwise those are skipped.
    pub fn sees_kernel(&self) -> bool {
        self.sees_kernel
    }

    /// Whether the limit on locked memory has made the rings and the copies of stacks smaller.
    pub fn is_cramped(&self) -> bool {
        self.is_cramped
    }

    /// The most stack that a sample has.
    pub fn stack_bytes(&self) -> usize {
        self.stack_bytes
    }

    /// Has the spare events take over. False if there are none.
    pub fn slow_down(&mut self) -> bool {
        let Some(spares) = self.spares.take() else { return false };
        self.wanted.iter_mut().for_each(|it| it.pace = it.pace.slower());
        let of_rings = self.rings.iter_mut().map(|ring| ring.sampler.as_counter_mut());
        for event in
            of_rings.chain(&mut self.others).filter(|it| self.triggers.contains_key(&it.id()))
        {
            // It fails only for a descriptor that is no event.
            let _ = if spares.contains(&event.id()) { event.enable() } else { event.disable() };
        }
        true
    }

    /// For each trigger, the share of the threads' time in which it has had a counter. `None` if none needs one.
    pub fn counted_shares(&mut self) -> Option<Vec<f64>> {
        self.wanted.iter().find(|it| it.group.is_some())?;
        let mut running = BTreeMap::<Option<usize>, f64>::new();
        let of_rings = self.rings.iter_mut().map(|ring| ring.sampler.as_counter_mut());
        for event in of_rings.chain(&mut self.others) {
            if let Some(&group) = self.leaders.get(&event.id()) {
                let time = event.read_full().ok().and_then(|it| it.time_running());
                *running.entry(group).or_default() += time.unwrap_or_default().as_secs_f64();
            }
        }
        let whole = *running.get(&None).filter(|&&it| it > 0.0)?;
        // The events of one CPU are started and read one after another, so their times differ a little.
        let share = |it: &Wanted| running.get(&it.group).map_or(0.0, |own| own / whole);
        Some(self.wanted.iter().map(share).map(|it| if it > 0.995 { 1.0 } else { it }).collect())
    }

    /// Waits until some ring is filling up, or for this long. True if `other` became readable.
    pub fn wait(&mut self, timeout: Duration, other: Option<BorrowedFd<'_>>) -> bool {
        let mut rings: Vec<_> = self.rings.iter_mut().filter(|ring| ring.is_pollable).collect();
        // SAFETY: the rings, which own the descriptors, outlive this function.
        let borrow = |ring: &&mut Ring| unsafe { BorrowedFd::borrow_raw(ring.sampler.as_raw_fd()) };
        let all = rings.iter().map(borrow).chain(other);
        let mut polled = Vec::from_iter(all.map(|it| PollFd::new(it, PollFlags::POLLIN)));
        let _ = ppoll(&mut polled, Some(timeout.into()), None);
        let is_readable = polled.get(rings.len()).is_some_and(|it| it.any() == Some(true));
        for (ring, polled) in rings.iter_mut().zip(polled) {
            ring.is_pollable = polled.revents().is_some_and(|it| !it.contains(PollFlags::POLLHUP));
        }
        is_readable
    }

    /// Takes the records that have arrived. Those of one ring are in the order of their times.
    pub fn drain(&mut self, mut visit: impl FnMut(Record)) {
        let trigger = |id| self.triggers.get(&id).copied();
        for ring in &mut self.rings {
            let (mut taken, mut last_ns) = (0, 0);
            // The kernel may write as fast as this reads.
            while taken < ring.bytes
                && let Some(raw) = ring.sampler.next_record()
            {
                taken += raw.len() + records::HEADER_BYTES;
                let header = records::Header { kind: raw.ty(), misc: raw.misc(), cpu: ring.cpu };
                let Some(mut record) = records::parse(header, &raw.to_contiguous(), trigger) else {
                    continue;
                };
                if !ring.holds_samples
                    && let Body::SamplesLost(count) = record.body
                {
                    record.body = Body::RecordsLost(count);
                }
                last_ns = record.time_ns;
                visit(record);
            }
            // The kernel tells of a loss only with the next record, which may never come.
            if ring.holds_samples && taken + self.stack_bytes + records::SAMPLE_BYTES > ring.bytes {
                visit(Record { time_ns: last_ns, cpu: ring.cpu, pid: 0, tid: 0, body: Body::Full });
            }
        }
    }
}
