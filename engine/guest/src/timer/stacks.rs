//! A signal's frame takes kilobytes, which a small thread or a fiber may not have to spare. So each
//! thread gets a stack for signals, unless the program has given it one that is large enough.

use core::cell::Cell;
use core::ffi::c_int;
use core::ptr;

use super::libc::Next;

const SS_DISABLE: c_int = 2;
const MIN_BYTES: usize = 32 << 10;

/// `stack_t`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Stack {
    low: usize,
    flags: c_int,
    size: usize,
}

const NONE: Stack = Stack { low: 0, flags: SS_DISABLE, size: 0 };

pub static SIGALTSTACK: Next<unsafe extern "C" fn(*const Stack, *mut Stack) -> c_int> =
    Next::new(c"sigaltstack");

/// # Safety
/// As for `sigaltstack`.
unsafe fn real(new: *const Stack, old: *mut Stack) -> c_int {
    // SAFETY: passed on to the caller.
    SIGALTSTACK.get().map_or(-1, |real| unsafe { real(new, old) })
}

fn current() -> Stack {
    let mut stack = NONE;
    // SAFETY: this only asks.
    unsafe { real(ptr::null(), &mut stack) };
    stack
}

pub struct SignalStack {
    own: Stack,
    /// What the program believes to be installed, while ours is.
    hidden: Cell<Option<Stack>>,
}

impl SignalStack {
    /// # Safety
    /// The memory must be unused, and stay mapped until [`SignalStack::withdraw`].
    pub unsafe fn new(low: usize, size: usize) -> Self {
        Self { own: Stack { low, flags: 0, size }, hidden: Cell::new(None) }
    }

    /// Installs it, if the thread has no better one.
    pub fn offer(&self) {
        let programs = current();
        // SAFETY: the memory is ours.
        let is_installed =
            programs.size < MIN_BYTES && unsafe { real(&self.own, ptr::null_mut()) } == 0;
        self.hidden.set(is_installed.then_some(programs));
    }

    /// False if it is still in use.
    pub fn withdraw(&self) -> bool {
        // SAFETY: this puts back what the program installed.
        self.hidden.take().is_none_or(|programs| unsafe { real(&programs, ptr::null_mut()) } == 0)
    }
}

/// `sigaltstack` for a thread that may have a `stack` of ours.
///
/// # Safety
/// As for that function.
pub unsafe fn change(stack: Option<&SignalStack>, new: *const Stack, old: *mut Stack) -> c_int {
    // SAFETY: these are the caller's arguments, and the kernel has written to `old` by then.
    unsafe {
        let result = real(new, old);
        let Some(stack) = stack else { return result };
        if let (0, Some(old), Some(hidden)) = (result, old.as_mut(), stack.hidden.get()) {
            *old =
                Stack { flags: if hidden.size == 0 { hidden.flags } else { old.flags }, ..hidden };
        }
        if result == 0 && !new.is_null() {
            stack.offer();
        }
        result
    }
}
