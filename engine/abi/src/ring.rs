//! The memory that the guest and the collector share: a control page, the names of regions, then
//! one ring per thread. All processes of a launch share it.
//!
//! ```text
//! | Control | names | Ring 0 | Ring 1 | ...        sparse: it takes memory once it is written
//! ```
//!
//! The place of a ring may hold a log of [`orders`](crate::orders) instead. In a run that counts
//! basic blocks, each ring is followed by the counters of its thread.
//!
//! Every field is atomic and valid with any contents, since the program may overwrite it.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::event::Event;

/// The unit of mapping.
pub const PAGE: usize = 4096;
/// Slots in a ring. The probe takes a count's low 16 bits as the slot, which leaves the flags alone.
pub const CAPACITY: u64 = 1 << 16;
/// A producer leaves the fast path after this many events, to wake the collector.
pub const BATCH: u64 = CAPACITY / 4;
/// The most functions that can be counted in place of being timed.
pub const COUNTS: usize = 4095;
/// The size of a ring's place, without any counters.
pub const RING_BYTES: usize = size_of::<Ring>().next_multiple_of(PAGE);
/// The most room that a thread has for the counters of basic blocks, of 8 bytes each.
pub const MAX_COUNTERS_BYTES: u64 = 128 << 20;

/// Where ring `index` starts in the shared file.
pub const fn ring_offset(names_bytes: u64, counters_bytes: u64, index: u64) -> u64 {
    PAGE as u64 + names_bytes + index * (RING_BYTES as u64 + counters_bytes)
}

/// What concerns all threads and processes.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    /// Collector, before the start: its process id.
    pub collector_pid: AtomicU32,
    /// Collector, before the start: the process whose descriptors [`Preload`] names.
    ///
    /// [`Preload`]: crate::handshake::Message::Preload
    pub holder_pid: AtomicU32,
    /// Collector, before the start: 1 if events carry the TSC, 0 for `CLOCK_MONOTONIC`.
    pub use_tsc: AtomicU32,
    /// Collector, before the start: how many rings the file has room for.
    pub ring_limit: AtomicU64,
    /// Collector, before the start: the size of the area for names, a multiple of the page size.
    pub names_bytes: AtomicU64,
    /// Collector, before the start: the same for the counters after each ring, or 0.
    pub counters_bytes: AtomicU64,
    /// Guest: threads that have run code with counters, and for which none could be mapped.
    pub threads_without_counters: AtomicU64,
    /// Collector, before the start: the id of the text that tells the meter what to read, or 0.
    pub meter_request: AtomicU32,
    /// Collector, before the start: how many words of readings the meter gives.
    pub meter_words: AtomicU32,
    /// Collector, before the start: the number of its socket, or 0.
    pub socket_number: AtomicU64,
    /// Collector, before the start: what shows that a caller of that socket is a guest.
    pub token: AtomicU64,
    /// Collector, before the start: 1 if it wants to hear of libraries that are opened.
    pub watches_libraries: AtomicU32,
    /// Collector, before the start: 1 if children, and what a process becomes by `exec`, are traced.
    pub follows_children: AtomicU32,
    /// Collector, before the start: the [`wanted`](crate::runtimes::wanted) bits.
    pub runtimes: AtomicU32,
    /// Collector, before the start: the [`bit`](crate::Category::bit) of each category to record.
    pub categories: AtomicU64,
    /// Collector, before the start: its descriptor of the library that Kokkos is to load.
    pub kokkos_tool: AtomicU32,
    /// The descriptor of the library that GPU runtimes are to load.
    pub gpu_tool: AtomicU32,
    /// The descriptor of the archive that Python is to find on its path.
    pub python_tool: AtomicU32,
    /// Guest: the records of devices that a vendor's library has dropped.
    pub gpu_records_lost: AtomicU64,
    /// Guest: the ranges that are started and not stopped.
    pub open_ranges: AtomicU32,
    /// Guest: the processes whose GPU runtimes have yet to deliver their last records.
    pub open_gpu_routes: AtomicU32,
    /// Collector, before the start: the id of the text that names the counters of GPUs, or 0.
    pub gpu_events: AtomicU32,
    /// Guest: a bit for each of those that a device lacks.
    pub gpu_events_lacking: AtomicU64,
    /// Collector, before the start: the id of the text with which Kokkos's labels start, or 0.
    pub kokkos_prefix: AtomicU32,
    /// Collector, before the start: the longest name of a Kokkos kernel that is recorded, or 0.
    pub kokkos_name_limit: AtomicU32,
    /// Collector, before the start: the id of the words that go before a program that MPI spawns, each
    /// with a null byte, or 0.
    pub spawn_prefix: AtomicU32,
    /// Guest: the pauses and resumptions that the sampler has yet to hear of.
    pub pauses: Pauses,
    /// Guest: the [`trouble`](crate::runtimes::trouble) bits.
    pub troubles: AtomicU32,
    /// Guest: how often it has asked for all events to be written.
    pub flushes_wanted: AtomicU32,
    /// Collector: a futex with the last of those requests that it has met.
    pub flushes_done: AtomicU32,
    /// Collector: a futex that is 1 once the outputs are written.
    pub reported: AtomicU32,
    /// Guest: 1 once a program that started its own collector has recorded its last.
    pub left: AtomicU32,
    /// Collector: 1 once it has stopped draining.
    pub closed: AtomicU32,
    /// Guest: a futex that is incremented when there is work.
    pub doorbell: AtomicU32,
    /// Collector: 1 while it waits for the doorbell.
    pub collector_asleep: AtomicU32,
    /// Guest: rings that were ever asked for.
    pub rings_made: AtomicU64,
    /// Both: rings that wait for a new thread. Only a hint.
    pub rings_free: AtomicU64,
    /// Both: each is 0, or one more than the index of a blank ring that a guest may take.
    pub blank_rings: [AtomicU64; 32],
    /// Guest: processes that were ever traced, counted anew after `exec`.
    pub processes_started: AtomicU64,
    /// Guest: calls of `fork` whose child has yet to show itself. One that fails stays counted.
    pub forks_under_way: AtomicU64,
    /// Guest: threads that were ever given a ring.
    pub threads_started: AtomicU64,
    /// Guest: calls made by threads for which no ring could be mapped.
    pub calls_without_ring: AtomicU64,
    /// Guest: uses of a name for which there was no room.
    pub names_refused: AtomicU64,
    /// Guest: blocks of the heap and calls on files that it had no memory to record.
    pub resources_unrecorded: AtomicU64,
    /// Guest: such events for whose call path there was no room.
    pub call_paths_refused: AtomicU64,
    /// Guest: uses of a text that was too long, and was cut.
    pub texts_cut: AtomicU64,
    /// Guest: nanoseconds that threads spent waiting for room.
    pub stalled_ns: AtomicU64,
    /// Guest: 1 if some program could start others without the collector's knowledge.
    pub misses_execs: AtomicU32,
    /// Guest: children that are not traced.
    pub untraced_children: AtomicU64,
    /// Guest, at exit: libraries that were loaded after the start, unknown to the collector.
    pub late_libraries: AtomicU64,
    /// Guest: processes that ran on without being recorded, because of a trouble.
    pub processes_abandoned: AtomicU64,
    /// Collector, before the start: the holder's descriptors of the libraries that a new program
    /// preloads, in that order. Each may be 0.
    pub preloads: [AtomicU32; 3],
    /// Both: what the loader's list calls the libraries of rocsys.
    pub library_names: [LibraryName; 8],
}

/// Each is the id of a process, and twice a time of `CLOCK_MONOTONIC`, plus 1 if it pauses then.
#[derive(Default)]
#[repr(C)]
pub struct Pauses {
    told: AtomicU32,
    /// Those that were overwritten before they were taken.
    pub lost: AtomicU32,
    slots: [[[AtomicU64; 2]; 32]; 4],
    /// The times of all resumptions less those of all pauses, and how many pauses go on.
    balance_ns: AtomicU64,
    open: AtomicU64,
}

impl Pauses {
    /// For the guest.
    pub fn tell(&self, pid: u32, time_ns: u64, is_paused: bool) {
        let slots = self.slots.as_flattened();
        let [who, when] = &slots[self.told.fetch_add(1, Relaxed) as usize % slots.len()];
        let change = if is_paused { 1 } else { u64::MAX };
        self.open.fetch_add(change, Relaxed);
        self.balance_ns.fetch_sub(time_ns.wrapping_mul(change), Relaxed);
        who.store(pid.into(), Relaxed);
        if when.swap(time_ns << 1 | u64::from(is_paused), Release) != 0 {
            self.lost.fetch_add(1, Relaxed);
        }
    }

    /// The length of all pauses together, if those that go on end now.
    pub fn total_ns(&self, now_ns: u64) -> u64 {
        let open = self.open.load(Relaxed);
        // A program may resume what something else has stopped.
        (self.balance_ns.load(Relaxed).wrapping_add(now_ns.wrapping_mul(open)) as i64).max(0) as u64
    }

    /// What [`Pauses::tell`] was given, in no order.
    pub fn take(&self) -> impl Iterator<Item = (u32, u64, bool)> {
        let filled = self.slots.as_flattened().iter().filter(|it| it[1].load(Relaxed) != 0);
        filled.map(|[who, when]| {
            let when = when.swap(0, Acquire);
            (who.load(Relaxed) as u32, when >> 1, when & 1 != 0)
        })
    }
}

/// The path of a library that was loaded through one of the holder's descriptors.
#[derive(Default)]
#[repr(C)]
pub struct LibraryName {
    /// 0 if this place is free.
    pub descriptor: AtomicU32,
    /// A C string.
    pub path: [AtomicU8; LibraryName::BYTES],
}

impl LibraryName {
    /// The room for the path.
    pub const BYTES: usize = 32;
    /// How the path starts once the holder has gone. No file can have such a name.
    pub const GONE: &str = "/dev/null/rocsys-";

    /// The rest of the room is cleared, and its last byte stays 0.
    pub fn set(&self, path: &[u8]) {
        let bytes = path.iter().copied().chain(core::iter::repeat(0));
        self.path[..Self::BYTES - 1]
            .iter()
            .zip(bytes)
            .for_each(|(it, byte)| it.store(byte, Relaxed));
    }
}

/// A ring is `CLAIMED` (or blank) while a guest thread sets it up, then `ACTIVE` until the
/// collector finds that thread gone and makes it `FREE`.
const CLAIMED: u32 = 0;
const ACTIVE: u32 = 1;
const FREE: u32 = 2;

/// Written at every event, so it has cache lines of its own.
#[repr(C, align(128))]
struct Producer {
    /// Events committed so far.
    head: AtomicU64,
    /// Minus the `head` at which the fast path must stop: `lea` can add, but not subtract.
    negated_limit: AtomicU64,
}

#[repr(C, align(128))]
struct Consumer {
    /// Events consumed so far.
    tail: AtomicU64,
    /// A futex that is 1 while the producer waits for room.
    producer_waiting: AtomicU32,
}

/// A process, from its `fork` or `exec` on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Its place in the order in which they began.
    pub ticket: u64,
    /// The kernel's id for it.
    pub pid: u32,
    /// The process that forked it, or 0 if it is the first of its image.
    pub forked_by: u32,
    /// The collector's number for the code that it runs.
    pub image: u32,
    /// When it began, in nanoseconds of `CLOCK_MONOTONIC`.
    pub start_ns: u64,
}

/// The thread that writes a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// Its process.
    pub process: Identity,
    /// The kernel's thread id.
    pub tid: u32,
    /// Its place in the order in which threads took a ring.
    pub ticket: u64,
    /// The lowest address of its stack.
    pub stack_low: u64,
    /// The address just past its stack.
    pub stack_high: u64,
}

/// The events of one thread. All zeros is an empty ring that is being set up.
#[repr(C)]
pub struct Ring {
    producer: Producer,
    consumer: Consumer,
    state: AtomicU32,
    tid: AtomicU32,
    ticket: AtomicU64,
    stack_low: AtomicU64,
    stack_high: AtomicU64,
    process_ticket: AtomicU64,
    process_start_ns: AtomicU64,
    pid: AtomicU32,
    forked_by: AtomicU32,
    image: AtomicU32,
    /// The guest's link to the ring that it mapped before this one.
    pub previous: AtomicU64,
    /// Guest: when this thread ended its process, in nanoseconds of `CLOCK_MONOTONIC`; or 0.
    pub exit_ns: AtomicU64,
    /// Guest: the same for when it ended the recording of its process, which ran on.
    pub abandoned_ns: AtomicU64,
    /// Collector: one more than the index of the log of orders for this thread's image; or 0.
    pub log: AtomicU64,
    /// What stubs use of a function that is only counted.
    pub counts: Counts,
    slots: Slots,
}

/// The calls of one thread that were not timed.
#[repr(C, align(128))]
pub struct Counts {
    /// Collector: no call that was timed, and whose function is now counted, has its return address
    /// below this. So an exit that is deeper in the stack needs no event.
    pub lowest_timed: AtomicU64,
    /// Guest: the calls of each function, by the place that the collector gave it.
    pub calls: [AtomicU64; COUNTS],
}

#[repr(C, align(128))]
struct Slots([Slot; CAPACITY as usize]);

/// The place of one event.
#[repr(C)]
pub struct Slot([AtomicU64; 2]);

impl Slot {
    /// What it holds.
    #[inline]
    pub fn event(&self) -> Event {
        Event([self.0[0].load(Relaxed), self.0[1].load(Relaxed)])
    }
}

/// Offsets for the assembly probe.
pub mod offset {
    use core::mem::offset_of;

    use super::Ring;

    /// The count of committed events.
    pub const HEAD: usize = offset_of!(Ring, producer.head);
    /// Minus the count at which the fast path stops.
    pub const NEGATED_LIMIT: usize = offset_of!(Ring, producer.negated_limit);
    /// The first slot.
    pub const SLOTS: usize = offset_of!(Ring, slots);
}

const _: () = assert!(size_of::<Control>() <= PAGE && CAPACITY == u16::MAX as u64 + 1);

/// The count of committed events makes no sense: the program has overwritten it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overwritten;

impl Ring {
    /// Where the event that is committed after `count` others goes.
    #[inline]
    pub fn slot(&self, count: u64) -> &Slot {
        &self.slots.0[(count % CAPACITY) as usize]
    }

    /// Collector: the slots that have ever been committed.
    #[inline]
    pub fn committed(&self) -> u64 {
        self.producer.head.load(Relaxed)
    }

    /// Producer: takes a ring that an ended thread left behind.
    pub fn try_reuse(&self) -> bool {
        self.state.load(Relaxed) == FREE
            && self.state.compare_exchange(FREE, CLAIMED, AcqRel, Relaxed).is_ok()
    }

    /// Producer: shows a claimed ring to the collector.
    pub fn activate(&self, owner: Owner) {
        self.tid.store(owner.tid, Relaxed);
        self.ticket.store(owner.ticket, Relaxed);
        self.stack_low.store(owner.stack_low, Relaxed);
        self.stack_high.store(owner.stack_high, Relaxed);
        self.process_ticket.store(owner.process.ticket, Relaxed);
        self.process_start_ns.store(owner.process.start_ns, Relaxed);
        self.pid.store(owner.process.pid, Relaxed);
        self.forked_by.store(owner.process.forked_by, Relaxed);
        self.image.store(owner.process.image, Relaxed);
        self.state.store(ACTIVE, Release);
    }

    /// Producer: events committed so far.
    #[inline]
    pub fn head(&self) -> u64 {
        self.producer.head.load(Relaxed)
    }

    /// Producer: events that the collector has yet to consume.
    pub fn backlog(&self) -> u64 {
        self.head().wrapping_sub(self.consumer.tail.load(SeqCst))
    }

    /// Producer: whether the current batch has room for `slots` more.
    #[inline]
    pub fn has_room(&self, slots: u64) -> bool {
        self.head().wrapping_add(self.producer.negated_limit.load(Relaxed)).wrapping_neg() >= slots
    }

    /// Producer: makes room for up to [`BATCH`] slots, by starting a new batch if the last lacks it.
    /// False if the ring is too full for that. Must not be interrupted by another producer call.
    pub fn make_room(&self, slots: u64) -> bool {
        if !self.has_room(slots) && self.backlog() <= CAPACITY - BATCH {
            let limit = self.head().wrapping_add(BATCH);
            self.producer.negated_limit.store(limit.wrapping_neg(), Relaxed);
        }
        self.has_room(slots)
    }

    /// Producer: commits slots together, after [`Ring::make_room`] and with no interruption since.
    pub fn push(&self, events: impl IntoIterator<Item = Event>) {
        let mut head = self.head();
        for event in events {
            self.slot(head)
                .0
                .iter()
                .zip(event.0)
                .for_each(|(word, value)| word.store(value, Relaxed));
            head = head.wrapping_add(1);
        }
        self.producer.head.store(head, Release);
    }

    /// Both: the futex on which a producer waits for room. It sets 1; the collector sets 0.
    pub fn producer_waiting(&self) -> &AtomicU32 {
        &self.consumer.producer_waiting
    }

    /// Consumer: the thread that writes this ring, if there is one.
    pub fn owner(&self) -> Option<Owner> {
        (self.state.load(Acquire) == ACTIVE).then(|| Owner {
            process: Identity {
                ticket: self.process_ticket.load(Relaxed),
                pid: self.pid.load(Relaxed),
                forked_by: self.forked_by.load(Relaxed),
                image: self.image.load(Relaxed),
                start_ns: self.process_start_ns.load(Relaxed),
            },
            tid: self.tid.load(Relaxed),
            ticket: self.ticket.load(Relaxed),
            stack_low: self.stack_low.load(Relaxed),
            stack_high: self.stack_high.load(Relaxed),
        })
    }

    /// Consumer: how many committed events follow the first `tail`. The consumer keeps `tail`
    /// in its own memory. If the ring was overwritten, `tail` skips to where the producer is.
    pub fn pending(&self, tail: &mut u64) -> Result<u64, Overwritten> {
        let head = self.producer.head.load(Acquire);
        let pending = head.wrapping_sub(*tail);
        if pending > CAPACITY {
            *tail = head;
            return Err(Overwritten);
        }
        Ok(pending)
    }

    /// Consumer: the slots that follow the first `count` events, up to `most` or the ring's edge.
    #[inline]
    pub fn slots(&self, count: u64, most: u64) -> &[Slot] {
        let rest = &self.slots.0[(count % CAPACITY) as usize..];
        &rest[..rest.len().min(most as usize)]
    }

    /// Consumer: gives back the slots of the first `tail` events. True if the producer must be woken.
    pub fn release(&self, tail: u64) -> bool {
        self.consumer.tail.store(tail, SeqCst);
        self.consumer.producer_waiting.swap(0, SeqCst) != 0
    }

    /// Consumer: empties the ring of an ended thread and offers it to the next. Only so many of its
    /// counts are in use.
    pub fn recycle(&self, counts: usize) {
        self.counts.calls.iter().take(counts).for_each(|calls| calls.store(0, Relaxed));
        self.exit_ns.store(0, Relaxed);
        self.abandoned_ns.store(0, Relaxed);
        self.producer.head.store(0, Relaxed);
        self.producer.negated_limit.store(0, Relaxed);
        self.consumer.tail.store(0, Relaxed);
        self.state.store(FREE, Release);
    }
}

// SAFETY: a ring consists of atomic integers, for which zero is a valid value.
#[cfg(not(guest_image))]
unsafe impl bytemuck::Zeroable for Ring {}
