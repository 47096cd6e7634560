//! The meter, and what each thread keeps for it.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use rocsys_abi::event::Event;
use rocsys_abi::meter::{Functions, MAX_WORDS};
use rocsys_abi::ring::Control;

use crate::sys::{self, SignalsBlocked};
use crate::x86_64::VectorArea;
use crate::{linker, x86_64};

#[derive(Clone, Copy)]
pub struct Meter {
    pub functions: &'static Functions,
    pub request: u32,
    pub words: usize,
    pub has_wide_vectors: bool,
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
    pub fn find(control: &Control, on_start: extern "C" fn()) -> Option<Self> {
        let request = Some(control.meter_request.load(Relaxed)).filter(|&id| id != 0)?;
        // SAFETY: the symbol has this type, and the meter is never unloaded.
        let functions = unsafe {
            (linker::first_definition(rocsys_abi::meter::SYMBOL) as *const Functions).as_ref()
        }?;
        functions.on_start.store(on_start as *const () as usize, SeqCst);
        let words = (control.meter_words.load(Relaxed) as usize).clamp(1, MAX_WORDS);
        Some(Self { functions, request, words, has_wide_vectors: x86_64::has_wide_vectors() })
    }
}

/// A thread's memory for measuring, which would not fit on a small stack. It starts as all zeros.
#[repr(C)]
pub struct Workspace {
    pub vectors: VectorArea,
    /// The header, the readings, and the event.
    pub slots: [Event; MAX_WORDS / 2 + 2],
    pub readers: *mut c_void,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Phase {
    New = 0,
    /// Any event now comes from the meter's own use of the program's functions.
    Opening,
    Ready,
    /// An event now comes from a signal handler, and gets no readings.
    Busy,
    Closed,
}

impl Meter {
    #[inline]
    pub fn call(&self, vectors: &mut VectorArea, caller: Caller, action: impl FnOnce()) {
        match caller == Caller::Probe && self.has_wide_vectors {
            // SAFETY: that was just checked.
            true => unsafe { vectors.keep_across(action) },
            false => action(),
        }
    }
}

/// The components of one thread.
pub struct ThreadMeter {
    pub phase: Cell<Phase>,
    /// Where the stack was when the phase last became `Busy`.
    pub busy_at: Cell<u64>,
    pub workspace: Cell<*mut Workspace>,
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

    pub fn enter(&self, phase: Phase) {
        compiler_fence(SeqCst);
        self.phase.set(phase);
        compiler_fence(SeqCst);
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
