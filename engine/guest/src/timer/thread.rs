//! What the library keeps for each thread.

use core::cell::Cell;
use core::ffi::c_uint;
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::timer::Slot;

use super::call_paths::CallPaths;
use super::libc::{self, Context, Next};
use super::pacing::{Alarm, Pace};
use super::request::WaitBudget;
use super::stacks::SignalStack;
use super::withdrawal::Timer;

pub static GET_SPECIFIC: Next<unsafe extern "C" fn(c_uint) -> *const Thread> =
    Next::new(c"pthread_getspecific");

/// One more than the key whose value is the [`Thread`], or 0.
pub static KEY: AtomicU32 = AtomicU32::new(0);

pub struct Thread {
    /// The part of its own stack that is sure to be mapped above the stack pointer.
    pub stack: Range<u64>,
    pub signal_stack: SignalStack,
    pub tid: Cell<u32>,
    pub timer: Cell<Option<Timer>>,
    /// How many it had when the handler last asked.
    pub page_faults: Cell<u64>,
    /// Whether its timer has expired yet.
    pub has_expired: Cell<bool>,
    pub wait_budget: WaitBudget,
    /// The periods that its next request stands for too.
    pub skipped_periods: Cell<u32>,
    pub call_paths: CallPaths,
    /// What a causal run has for the time in user mode, if it may use perf.
    pub alarm: Cell<Option<Alarm>>,
    pub pace: Pace,
}

impl Thread {
    /// Safe in a signal handler.
    pub fn current<'a>() -> Option<&'a Self> {
        let key = KEY.load(Relaxed).checked_sub(1)?;
        // SAFETY: the key exists, and its value is null or lasts until the thread's end.
        unsafe { GET_SPECIFIC.get()?(key).as_ref() }
    }

    /// Fills in a message of this thread, without a system call.
    pub fn describe(&self, slot: &Slot, kind: u32, detail: u32, registers: [u64; 17]) {
        super::describe(slot, kind, self.tid.get(), detail);
        slot.registers.iter().zip(registers).for_each(|(place, value)| place.store(value, Relaxed));
    }
}

/// The kernel delivers the timer's signal as the thread leaves it, so the registers tell whether
/// the timer expired in there.
pub fn was_in_kernel(context: &Context, thread: &Thread) -> bool {
    // An interrupt in the middle of a string instruction looks like a fault too.
    let has_faulted = || {
        let faults = libc::page_faults();
        thread.page_faults.replace(faults) != faults
    };
    context.follows_system_call() || context.resumes_instruction() && has_faulted()
}
