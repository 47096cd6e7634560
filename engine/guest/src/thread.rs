//! The state of each thread, and how a thread gets its ring.

use core::cell::Cell;
use core::ffi::c_void;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use rocsys_abi::event::mute;
use rocsys_abi::ring::{Identity, Owner, RING_BYTES, Ring};

use crate::meter::ThreadMeter;
use crate::process::{self, Process};
use crate::scratch::ScratchMemory;
use crate::sys::{self, SignalsBlocked};
use crate::unwind::Scratch;
use crate::{counters, runtime_state, x86_64};

/// Lives in initial-exec TLS, and starts as all zeros. The thread's signal handlers use it too, so
/// its fields are single words, or are changed only with signals blocked.
#[repr(C)]
pub struct Thread {
    /// The area for restartable sequences, where the C library has none.
    pub rseq: x86_64::RseqArea,
    /// The ring's address, if the assembly path may write it. 0 sends every event to the slow path.
    pub fast_ring: AtomicU64,
    /// The address of the ring's counts, if the assembly path may write them, or 0.
    pub counts: AtomicU64,
    pub ring: Cell<Option<&'static Ring>>,
    /// The process to which the ring belongs. After a `fork` or an attach, that is a former one.
    process: Cell<*const Process>,
    /// The id of the last child of a `vfork` that had an event, and its ring.
    loan: Cell<(u32, Option<&'static Ring>)>,
    /// The kernel's id for it, once it has a ring.
    pub tid: Cell<u32>,
    /// Its stack, once that is known.
    pub stack: Cell<(u64, u64)>,
    /// Whether the kernel restarts this thread's interrupted writes.
    restartable: Cell<bool>,
    /// Set from a `vfork` until the parent runs again: the child shares this memory.
    maybe_in_child: AtomicBool,
    /// The thread's id, once a child of `clone` may use this memory at any time; otherwise 0.
    shared_by: AtomicU32,
    /// The [`mute`] bits that it has set itself, and those that the collector last heard of.
    pub own_mute: Cell<u32>,
    pub announced_mute: Cell<u32>,
    /// A region that began while it was stopped, and that the collector has not heard of; or 0.
    pub skipped_region: Cell<u32>,
    /// How often the destructor of the [`KEY`] has run.
    pub endings: Cell<u8>,
    pub allocated_bytes: Cell<u64>,
    pub meter: ThreadMeter,
    pub unwind: Scratch,
    /// For an environment, which the child of a `vfork` could not free.
    pub exec_room: ScratchMemory,
    pub runtimes: runtime_state::OfThread,
}

x86_64::thread_local_state!(Thread);

/// The thread-specific key whose destructor announces the end of a thread.
pub static KEY: AtomicU32 = AtomicU32::new(0);
/// The address of `pthread_setspecific`, once there is that key.
pub static SET_KEY: AtomicU64 = AtomicU64::new(0);

pub fn watch_this_thread() {
    type Set = Option<unsafe extern "C" fn(u32, *const c_void) -> i32>;
    // SAFETY: that is its type, and the key is ours. The destructor runs for any value but null.
    unsafe {
        let set = core::mem::transmute::<u64, Set>(SET_KEY.load(Acquire));
        set.map(|set| set(KEY.load(Relaxed), ptr::dangling()));
    }
}

fn ring_at(address: u64) -> Option<&'static Ring> {
    // SAFETY: callers pass 0 or the address of a mapped ring, for which any contents are valid.
    unsafe { (address as *const Ring).as_ref() }
}

fn reuse_ring(process: &Process) -> Option<&'static Ring> {
    if process.control.rings_free.load(Relaxed) as i64 <= 0 {
        return None;
    }
    let newest = ring_at(process.newest_ring.load(Acquire));
    let ring = core::iter::successors(newest, |ring| ring_at(ring.previous.load(Relaxed)))
        .find(|ring| ring.try_reuse())?;
    process.control.rings_free.fetch_sub(1, Relaxed);
    Some(ring)
}

fn map_ring(process: &Process, counters_bytes: u64) -> Option<&'static Ring> {
    let control = process.control;
    let mut offered = control.blank_rings.iter().filter(|place| place.load(Relaxed) != 0);
    let blank = offered.find_map(|place| place.swap(0, Acquire).checked_sub(1));
    let index = blank.unwrap_or_else(|| control.rings_made.fetch_add(1, Relaxed));
    if index >= process.ring_limit {
        return None;
    }
    let address = process.map_place(index, RING_BYTES + counters_bytes as usize).ok()? as u64;
    if process.meter.is_some() {
        // Or the readings would count its faults and its size.
        sys::prefault(address as usize, RING_BYTES);
    }
    ring_at(address)
}

/// A ring that the process keeps, for a later thread once this one has ended.
fn map_own_ring(process: &Process) -> Option<&'static Ring> {
    let ring = map_ring(process, process.counters_bytes)?;
    let _ = process.newest_ring.fetch_update(Release, Relaxed, |newest| {
        ring.previous.store(newest, Relaxed);
        Some(ptr::from_ref(ring) as u64)
    });
    Some(ring)
}

impl Thread {
    #[inline]
    pub fn ring_in(&self, process: &Process) -> Option<&'static Ring> {
        self.ring.get().filter(|_| ptr::eq(self.process.get(), process))
    }

    /// Whether the caller may still write this ring: a signal handler may have forked.
    pub fn holds(&self, ring: &Ring) -> bool {
        [self.ring.get(), self.loan.get().1].into_iter().flatten().any(|own| ptr::eq(own, ring))
    }

    #[inline]
    pub fn fast_ring(&self) -> Option<&'static Ring> {
        ring_at(self.fast_ring.load(Relaxed))
    }

    /// The [`mute`] bits that apply to it now.
    #[inline]
    pub fn mute(&self) -> u32 {
        self.own_mute.get() | if process::is_running() { 0 } else { mute::PROCESS }
    }

    #[inline]
    pub fn is_restartable(&self) -> bool {
        // A sharer's probes overwrite the pointer to the current sequence.
        self.restartable.get() && self.shared_by.load(Relaxed) == 0
    }

    fn owner(&self, process: &Process, identity: Identity) -> Owner {
        let tid = sys::thread_id();
        if self.stack.get() == (0, 0) {
            let main = main_thread_stack(process.stack_top);
            let is_main = tid == identity.pid && main.contains(&x86_64::stack_pointer());
            let Range { start, end } = if is_main { main } else { created_thread_stack() };
            self.stack.set((start, end));
        }
        let ticket = process.control.threads_started.fetch_add(1, Relaxed);
        let (stack_low, stack_high) = self.stack.get();
        Owner { process: identity, tid, ticket, stack_low, stack_high }
    }

    /// Gives the thread a ring if it has none in this process yet.
    pub fn claim_ring(&self, process: &Process) -> Option<&'static Ring> {
        let _blocked = SignalsBlocked::new();
        let former = self.process.replace(process);
        if ptr::eq(former, process) {
            return self.ring.get();
        }
        self.close_fast_paths();
        self.loan.take();
        self.meter.forget();
        self.announced_mute.set(0);
        self.maybe_in_child.store(false, Relaxed);
        self.shared_by.store(0, Relaxed);
        self.tid.set(sys::thread_id());
        self.ring.set(reuse_ring(process).or_else(|| map_own_ring(process)));
        counters::claim(self.ring.get(), process.control);
        self.ring.get()?.activate(self.owner(process, process.identity));
        if former.is_null() {
            self.own_mute.set(if process.new_threads_are_muted.load(Relaxed) {
                mute::FUNCTIONS
            } else {
                0
            });
            self.restartable.set(x86_64::enable_rseq(&self.rseq));
        }
        self.update_fast_paths(process);
        watch_this_thread();
        self.ring.get()
    }

    /// The ring of the caller, which runs on this thread's memory, if it is the child of a `vfork`.
    #[cold]
    pub fn lend_ring(&self, parent: &Process) -> Option<&'static Ring> {
        let (_blocked, pid) = (SignalsBlocked::new(), sys::process_id());
        if self.shared_by.load(Relaxed) != 0
            || !self.maybe_in_child.load(Relaxed)
            || self.mute() != 0
        {
            return None;
        }
        if self.loan.get().0 != pid {
            self.end_loan();
            let ring = parent.follows_child().then(|| map_ring(parent, 0)).flatten();
            let identity = || parent.identify(parent.identity.image, parent.identity.pid);
            ring.inspect(|ring| ring.activate(self.owner(parent, identity())));
            self.loan.set((pid, ring));
        }
        self.loan.get().1
    }

    fn end_loan(&self) {
        if let (_, Some(ring)) = self.loan.take() {
            // SAFETY: the child that wrote it has left this memory.
            unsafe { sys::unmap(ptr::from_ref(ring) as usize, RING_BYTES) };
        }
    }

    pub fn close_fast_paths(&self) {
        self.fast_ring.store(0, Relaxed);
        self.counts.store(0, Relaxed);
    }

    /// Only the slow path takes readings, and only it would notice that the process runs again.
    pub fn update_fast_paths(&self, process: &Process) {
        let is_alone = self.shared_by.load(Relaxed) == 0 && !self.maybe_in_child.load(Relaxed);
        let ring = self.ring_in(process).filter(|_| is_alone);
        let is_fast = process.use_tsc
            && process.meter.is_none()
            && process.visit.is_none()
            && self.is_restartable()
            && self.announced_mute.get() == self.own_mute.get();
        let counts =
            ring.filter(|_| self.own_mute.get() == 0).map(|ring| ptr::from_ref(&ring.counts));
        self.fast_ring
            .store(ring.filter(|_| is_fast).map_or(0, |it| ptr::from_ref(it) as u64), Relaxed);
        self.counts.store(counts.map_or(0, |counts| counts as u64), Relaxed);
    }

    /// Sends events to the slow path, which can tell the child of a `vfork` from its parent.
    pub fn expect_vfork(&self, process: &Process) {
        if !self.is_borrowed(process) {
            self.claim_ring(process);
            self.maybe_in_child.store(true, Relaxed);
            self.close_fast_paths();
        }
    }

    /// Sends events to the slow path for good, since a child runs beside this thread without storage of its own.
    pub fn expect_sharer(&self, process: &Process) {
        if !self.is_borrowed(process) {
            self.claim_ring(process);
            self.shared_by.store(sys::thread_id(), Relaxed);
            self.close_fast_paths();
        }
    }

    /// Whether the caller is a child that runs on this thread's memory.
    #[inline]
    pub fn is_borrowed(&self, process: &Process) -> bool {
        if let owner @ 1.. = self.shared_by.load(Relaxed) {
            return sys::thread_id() != owner;
        }
        if self.ring_in(process).is_some() && !self.maybe_in_child.load(Relaxed) {
            return false;
        }
        if sys::process_id() != process.identity.pid {
            return true;
        }
        self.maybe_in_child.store(false, Relaxed);
        self.end_loan();
        self.update_fast_paths(process);
        false
    }
}

/// The stack of a thread that `pthread_create` made.
///
/// `pthread_getattr_np` allocates, so it cannot be used here. glibc keeps the thread's descriptor
/// at the top of its stack block, and the block's address and size next to each other within that
/// descriptor, at an offset that varies by release. No other pair of words can describe a block
/// that ends just past the descriptor.
fn created_thread_stack() -> Range<u64> {
    const DESCRIPTOR_WORDS: usize = 256;
    const MAX_SLACK: u64 = 1 << 14;
    const USUAL_SIZE: u64 = 8 << 20;
    let top = x86_64::thread_pointer() as u64;
    let word = |index: usize| {
        // SAFETY: glibc's thread descriptor is longer than this. Other threads may write it.
        unsafe { (*(top as *const AtomicU64).add(index)).load(Relaxed) }
    };
    let low = (1..DESCRIPTOR_WORDS)
        .map(|index| (word(index - 1), word(index)))
        .find(|&(low, size)| {
            let slack = low.wrapping_add(size).wrapping_sub(top);
            low != 0 && size < low && low < top && (1..MAX_SLACK).contains(&slack)
        })
        .map_or(top.saturating_sub(USUAL_SIZE), |(low, _)| low);
    low..top
}

/// The stack of the main thread, given an address at its top.
fn main_thread_stack(top: u64) -> Range<u64> {
    // The kernel keeps at least this much free, even under a lower limit that is raised later.
    const MIN_GAP: u64 = 128 << 20;
    const UNLIMITED: u64 = 1 << 40;
    top.saturating_sub(sys::stack_limit().clamp(MIN_GAP, UNLIMITED))..top
}
