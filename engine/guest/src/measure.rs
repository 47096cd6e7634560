//! Has the meter read the components at each event. The meter is a library of its own, which is
//! preloaded only when a run asks for more than the time.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use rocsys_abi::event::{Event, Kind, Tag};
use rocsys_abi::meter;
use rocsys_abi::meter::{Functions, MAX_WORDS};
use rocsys_abi::ring::Control;

use crate::process::Process;
use crate::record::Writer;
use crate::sys::{self, SignalsBlocked};
use crate::x86_64::{self, VectorArea};
use crate::{conversation, wrap};

#[derive(Clone, Copy)]
pub struct Meter {
    functions: &'static Functions,
    request: u32,
    words: usize,
    has_wide_vectors: bool,
}

/// Which registers must be kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// All of them.
    Probe,
    /// Those that any function keeps.
    Function,
}

impl Meter {
    pub fn find(control: &Control) -> Option<Self> {
        let request = Some(control.meter_request.load(Relaxed)).filter(|&id| id != 0)?;
        // SAFETY: the symbol has this type, and the meter is never unloaded.
        let functions =
            unsafe { (wrap::first_definition(meter::SYMBOL) as *const Functions).as_ref() }?;
        functions.on_start.store(first_readings as *const () as usize, SeqCst);
        let words = (control.meter_words.load(Relaxed) as usize).clamp(1, MAX_WORDS);
        Some(Self { functions, request, words, has_wide_vectors: x86_64::has_wide_vectors() })
    }
}

fn checkpoint(is_closing: bool) {
    let tag = Tag::new(Kind::Checkpoint, is_closing.into());
    if let Some(writer) = Writer::for_event(tag).filter(|writer| writer.process.meter.is_some()) {
        writer.measured(tag, 0, 0, Caller::Function);
    }
}

/// The values of the whole program count from here.
pub extern "C" fn first_readings() {
    checkpoint(false);
}

/// The values of calls that never end count up to here.
pub fn last_readings() {
    checkpoint(true);
}

/// A thread's memory for measuring, which would not fit on a small stack. It starts as all zeros.
#[repr(C)]
struct Workspace {
    vectors: VectorArea,
    /// The header, the readings, and the event.
    slots: [Event; MAX_WORDS / 2 + 2],
    readers: *mut c_void,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Phase {
    New = 0,
    /// Any event now comes from the meter's own use of the program's functions.
    Opening,
    Ready,
    /// An event now comes from a signal handler, and gets no readings.
    Busy,
    Closed,
}

/// The components of one thread.
pub struct ThreadMeter {
    phase: Cell<Phase>,
    /// Where the stack was when the phase last became `Busy`.
    busy_at: Cell<u64>,
    workspace: Cell<*mut Workspace>,
}

impl ThreadMeter {
    #[inline]
    pub fn is_opening(&self) -> bool {
        self.phase.get() == Phase::Opening
    }

    /// For a forked child, whose readers would count its parent's work.
    pub fn forget(&self) {
        self.workspace.set(ptr::null_mut());
        self.enter(Phase::New);
    }

    fn enter(&self, phase: Phase) {
        compiler_fence(SeqCst);
        self.phase.set(phase);
        compiler_fence(SeqCst);
    }

    #[cold]
    fn open(&self, meter: &Meter, process: &Process) {
        let _blocked = SignalsBlocked::new();
        if self.phase.get() != Phase::New {
            return;
        }
        self.enter(Phase::Opening);
        let names = process.names();
        let opened = names.get(meter.request).and_then(|(_, length, words)| {
            let address = sys::map_private(None, size_of::<Workspace>()).ok()?;
            // Or the first readings would count the faults.
            sys::prefault(address, size_of::<Workspace>());
            self.workspace.set(address as *mut Workspace);
            // SAFETY: the memory is new, and zeros are a valid workspace.
            let Workspace { vectors, readers, .. } = unsafe { &mut *self.workspace.get() };
            meter.call(vectors, Caller::Probe, || {
                let thread = x86_64::current_thread();
                let (loads, counts) =
                    (conversation::loads_so_far(), thread.counts.swap(0, Relaxed));
                // SAFETY: the words hold that many bytes.
                *readers = unsafe { (meter.functions.open)(words.as_ptr().cast(), length) };
                process.initial_modules.fetch_add(conversation::loads_so_far() - loads, Relaxed);
                thread.counts.store(counts, Relaxed);
            });
            (!readers.is_null()).then_some(())
        });
        self.enter(opened.map_or(Phase::Closed, |()| Phase::Ready));
    }

    /// Whether a signal handler has jumped out of the reading. One that is still running lies below
    /// it on the stack, or on another stack.
    #[cold]
    fn was_abandoned(&self, here: u64, writer: Writer) -> bool {
        let (own, signals) = (writer.own_stack(), sys::signal_stack());
        own.contains(&self.busy_at.get())
            && (self.busy_at.get()..own.end).contains(&here)
            && here.wrapping_sub(signals.low) >= signals.size
    }

    /// Writes an event with its readings. False if there are none to be had.
    #[inline(never)]
    pub fn write(
        &self,
        meter: &Meter,
        writer: Writer,
        (tag, address, tsc): (Tag, u64, u64),
        caller: Caller,
    ) -> bool {
        if self.phase.get() == Phase::New {
            self.open(meter, writer.process);
        }
        let here = x86_64::stack_pointer();
        if self.phase.get() != Phase::Ready
            && !(self.phase.get() == Phase::Busy && self.was_abandoned(here, writer))
        {
            return false;
        }
        self.busy_at.set(here);
        self.enter(Phase::Busy);
        // SAFETY: it is mapped while the phase is `Ready`, and `Busy` keeps signal handlers out.
        let Workspace { vectors, slots, readers } = unsafe { &mut *self.workspace.get() };
        let slots = &mut slots[..meter.words.div_ceil(2) + 2];

        // The time of a call leaves out the taking of its own readings.
        let is_start = matches!(tag.kind(), Some(Kind::Enter | Kind::Push));
        let end_time = (!is_start).then(|| writer.process.event_time(tsc));
        // SAFETY: the readers are open, and the slots after the first have room for the words.
        meter.call(vectors, caller, || unsafe {
            (meter.functions.read)(*readers, slots[1..].as_mut_ptr().cast(), meter.words, is_start)
        });
        let time = end_time.unwrap_or_else(|| writer.process.event_time(0));

        slots[0] = Event::new(time, 0, Tag::new(Kind::Readings, meter.words as u32));
        slots[slots.len() - 1] = Event::new(time, address, tag);
        writer.many(slots, &[]);
        // A signal handler may have forked meanwhile.
        if !self.workspace.get().is_null() {
            self.enter(Phase::Ready);
        }
        true
    }

    /// For the end of the thread.
    pub fn close(&self, meter: &Meter) {
        let _blocked = SignalsBlocked::new();
        let workspace = self.workspace.replace(ptr::null_mut());
        self.enter(Phase::Opening);
        // SAFETY: nothing else uses the workspace or the readers from now on.
        unsafe {
            if let Some(Workspace { readers, .. }) = workspace.as_ref() {
                (meter.functions.close)(*readers);
                sys::unmap(workspace as usize, size_of::<Workspace>());
            }
        }
        self.enter(Phase::Closed);
    }
}

impl Meter {
    #[inline]
    fn call(&self, vectors: &mut VectorArea, caller: Caller, action: impl FnOnce()) {
        match caller == Caller::Probe && self.has_wide_vectors {
            // SAFETY: that was just checked.
            true => unsafe { vectors.keep_across(action) },
            false => action(),
        }
    }
}
