//! What the guest knows about the process. It is set when a collector arrives.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use core::{ptr, slice};

use rocsys_abi::event::Tag;
use rocsys_abi::names::Names;
use rocsys_abi::ring::{Control, Identity, PAGE, ring_offset};

use crate::meter::Meter;
use crate::switches::{HAS_COLLECTOR, TRACING};
use crate::sys::{self, ClockFunction, Errno};
use crate::x86_64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The collector is its parent.
    Launched,
    /// It started the collector, and waits for the outputs.
    Joined,
    Other,
}

/// What a forked child has in common with its parent.
#[derive(Clone, Copy)]
pub struct Session {
    pub control: &'static Control,
    /// Copies of what the control page said at the start, since the program may overwrite it.
    pub collector_pid: u32,
    pub holder_pid: u32,
    pub socket_number: u64,
    pub token: u64,
    pub ring_limit: u64,
    pub names_bytes: u64,
    pub counters_bytes: u64,
    pub use_tsc: bool,
    /// The [`wanted`](rocsys_abi::runtimes::wanted) bits.
    pub runtimes: u32,
    pub follows_children: bool,
    pub clock_function: Option<ClockFunction>,
    pub meter: Option<Meter>,
    /// In a causal run, this counts the events of functions and regions, and the rings get none.
    pub visit: Option<extern "C" fn(Tag)>,
    /// An address at the top of the main thread's stack, or 0.
    pub stack_top: u64,
}

/// Each is made once and never freed, so a thread may still hold one that is no longer current.
pub struct Process {
    session: Session,
    pub identity: Identity,
    pub role: Role,
    /// How many modules had been loaded, by the start or for the meter.
    pub initial_modules: AtomicU64,
    pub new_threads_are_muted: AtomicBool,
    /// Whether the program has stopped the recording. Unlike `TRACING`, a child inherits this.
    is_stopped: AtomicBool,
    /// Null until the first name.
    names: AtomicPtr<AtomicU64>,
    /// The last ring mapped. Each links to the one before.
    pub newest_ring: AtomicU64,
    pub orders: Cursor,
}

impl core::ops::Deref for Process {
    type Target = Session;

    #[inline]
    fn deref(&self) -> &Session {
        &self.session
    }
}

/// Marks a reading of [`Process::event_time`] that is passed back to it. Events drop this bit.
pub const OWN_TIME: u64 = 1 << 63;

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

/// The process that was traced last, which in a new child is the parent.
#[inline]
pub fn latest() -> Option<&'static Process> {
    // SAFETY: the pointer is null or to a process, which is never freed.
    unsafe { PROCESS.load(Acquire).as_ref() }
}

#[inline]
pub fn is_running() -> bool {
    TRACING.running.load(Relaxed) != 0
}

pub fn report_abandoned(control: &Control, cause: u32) {
    control.troubles.fetch_or(cause, Relaxed);
    control.processes_abandoned.fetch_add(1, Relaxed);
}

/// Must succeed before anything is patched.
pub fn keep_children_out() -> Result<(), Errno> {
    // SAFETY: the switches fill the page, and zero means off.
    unsafe { sys::wipe_on_fork(ptr::from_ref(&TRACING) as usize, PAGE) }
}

impl Session {
    /// Maps the first `bytes` of the place of ring `index`.
    pub fn map_place(&self, index: u64, bytes: usize) -> Result<usize, Errno> {
        let offset = ring_offset(self.names_bytes, self.counters_bytes, index);
        sys::map_further(ptr::from_ref(self.control) as usize, offset as usize, bytes)
    }

    /// For a process that begins now.
    pub fn identify(&self, image: u32, forked_by: u32) -> Identity {
        Identity {
            ticket: self.control.processes_started.fetch_add(1, Relaxed),
            pid: sys::process_id(),
            forked_by,
            image,
            start_ns: sys::monotonic_ns(self.clock_function),
        }
    }
}

impl Process {
    pub fn new(session: Session, image: u32, role: Role, initial_modules: u64) -> Self {
        Self {
            session,
            identity: session.identify(image, 0),
            role,
            initial_modules: initial_modules.into(),
            new_threads_are_muted: false.into(),
            is_stopped: false.into(),
            names: AtomicPtr::default(),
            newest_ring: 0.into(),
            orders: Cursor::default(),
        }
    }

    /// For the calling process, which this one has forked.
    pub fn child(&self) -> Self {
        Self {
            session: self.session,
            identity: self.identify(self.identity.image, self.identity.pid),
            role: Role::Other,
            initial_modules: crate::module::UNKNOWN_LOADS.into(),
            new_threads_are_muted: self.new_threads_are_muted.load(Relaxed).into(),
            is_stopped: self.is_stopped.load(Relaxed).into(),
            names: self.names.load(Acquire).into(),
            newest_ring: 0.into(),
            orders: self.orders.clone(),
        }
    }

    /// Whether the caller, a child of this process, is to be traced. It is counted if it is not.
    pub fn follows_child(&self) -> bool {
        // The collector would not know the ids of another namespace, whose first process has no self.
        let is_wanted = self.follows_children && sys::parent_id() != 0;
        self.control.untraced_children.fetch_add((!is_wanted).into(), Relaxed);
        is_wanted && self.control.closed.load(Relaxed) == 0
    }

    /// Makes it the current one.
    pub fn start_tracing(self) -> Option<&'static Self> {
        let place = sys::map_private(None, size_of::<Self>()).ok()? as *mut Self;
        // SAFETY: the memory is new, aligned and large enough, and is never unmapped.
        let process = unsafe {
            place.write(self);
            &*place
        };
        PROCESS.store(place, Release);
        process.set_running(!process.is_stopped.load(Relaxed));
        TRACING.tracing.store(1, Release);
        HAS_COLLECTOR.store(1, Release);
        Some(process)
    }

    /// Does nothing once another collector has arrived.
    pub fn stop_tracing(&self) {
        if latest().is_some_and(|latest| ptr::eq(latest, self)) {
            HAS_COLLECTOR.store(0, SeqCst);
            TRACING.tracing.store(0, SeqCst);
            TRACING.running.store(0, SeqCst);
        }
    }

    pub fn set_running(&self, is_on: bool) {
        self.is_stopped.store(!is_on, Relaxed);
        TRACING.running.store(if is_on { u64::MAX } else { 0 }, Relaxed);
    }

    /// The area for names, which is empty if it cannot be mapped.
    #[inline]
    pub fn names(&self) -> Names<'static> {
        let start = Some(self.names.load(Acquire)).filter(|start| !start.is_null());
        // SAFETY: the area stays mapped, and any contents are valid.
        let area = |start| unsafe { slice::from_raw_parts(start, self.names_bytes as usize / 8) };
        Names(start.or_else(|| self.map_names()).map_or(&[], |start| area(start)))
    }

    #[cold]
    fn map_names(&self) -> Option<*mut AtomicU64> {
        let (control, size) = (ptr::from_ref(self.control) as usize, self.names_bytes as usize);
        let view = sys::map_further(control, PAGE, size).ok()? as *mut AtomicU64;
        let Err(earlier) = self.names.compare_exchange(ptr::null_mut(), view, AcqRel, Acquire)
        else {
            return Some(view);
        };
        // SAFETY: nothing else knows of this view.
        unsafe { sys::unmap(view as usize, size) };
        Some(earlier)
    }

    pub fn monotonic_ns(&self) -> u64 {
        sys::monotonic_ns(self.clock_function)
    }

    /// The clock that events carry. `tsc` is a reading that the caller has already, or 0.
    #[inline]
    pub fn event_time(&self, tsc: u64) -> u64 {
        match tsc {
            // A program's reading is of the TSC, and a wrapper's of this clock.
            _ if !self.use_tsc && tsc & OWN_TIME == 0 => self.monotonic_ns(),
            0 => x86_64::read_tsc(),
            _ => tsc,
        }
    }

    pub fn collector_has_died(&self) -> bool {
        match self.role == Role::Launched && sys::process_id() == self.identity.pid {
            true => sys::parent_id() != self.collector_pid,
            false => !sys::is_alive(self.collector_pid),
        }
    }

    pub fn collector_is_gone(&self) -> bool {
        self.control.closed.load(Relaxed) != 0 || self.collector_has_died()
    }

    pub fn wake_collector(&self) {
        self.control.doorbell.fetch_add(1, SeqCst);
        if self.control.collector_asleep.swap(0, SeqCst) != 0 {
            sys::futex_wake(&self.control.doorbell);
        }
    }
}

/// How far a process has come in its log.
#[derive(Default)]
pub struct Cursor {
    /// The address of the log, or 0.
    pub log: AtomicUsize,
    pub next: AtomicUsize,
}

impl Clone for Cursor {
    fn clone(&self) -> Self {
        Self { log: self.log.load(Relaxed).into(), next: self.next.load(Relaxed).into() }
    }
}
