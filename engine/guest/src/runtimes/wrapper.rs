//! What stands behind each thunk, and a call as a wrapper sees it.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use rocsys_abi::Category;
use rocsys_abi::ring::PAGE;

use super::region;
use super::region::Region;
use crate::x86_64::{self, Frame, THUNKS};
use crate::{sys, thread, tracing};

/// It must call [`Call::run`] once, and return that result. It is unsafe because it reads the
/// arguments, so it is paired only with functions that have those.
pub type Handler = unsafe fn(&Call) -> usize;

/// How a function is wrapped.
#[derive(Clone, Copy)]
pub struct WrapperSpec {
    pub handler: Handler,
    /// The two parts of its region's name.
    pub label: [&'static str; 2],
    pub category: Category,
    /// Whether it may have more arguments than there are registers for.
    pub uses_stack: bool,
    /// What these mean is up to the handler.
    pub details: [u8; 2],
}

impl WrapperSpec {
    pub const fn new(handler: Handler, label: &'static str, category: Category) -> Self {
        Self { handler, label: ["", label], category, uses_stack: false, details: [0; 2] }
    }
}

struct Wrapper {
    real: AtomicUsize,
    name: AtomicU32,
    /// Written once, before anyone has the thunk's address.
    spec: UnsafeCell<MaybeUninit<WrapperSpec>>,
}

// SAFETY: the cell is only read after it is written.
unsafe impl Sync for Wrapper {}

static WRAPPERS: [Wrapper; THUNKS] = [const {
    Wrapper {
        real: AtomicUsize::new(0),
        name: AtomicU32::new(0),
        spec: UnsafeCell::new(MaybeUninit::uninit()),
    }
}; THUNKS];
static USED: AtomicUsize = AtomicUsize::new(0);

/// The number of a new wrapper, unless all are taken.
pub fn add(real: usize, spec: WrapperSpec) -> Option<usize> {
    let number =
        USED.fetch_update(Relaxed, Relaxed, |used| (used < THUNKS).then_some(used + 1)).ok()?;
    // SAFETY: no other thread has this number.
    unsafe { (*WRAPPERS[number].spec.get()).write(spec) };
    WRAPPERS[number].real.store(real, SeqCst);
    Some(number)
}

/// The function that a wrapper hides, or 0.
pub fn real(number: usize) -> usize {
    WRAPPERS[number].real.load(SeqCst)
}

x86_64::thunks::define_thunks!(dispatch);

/// # Safety
/// For the thunks alone.
unsafe extern "C" fn dispatch(number: u32, frame: *mut Frame) -> usize {
    let wrapper = &WRAPPERS[number as usize % THUNKS];
    // SAFETY: only `add` hands out a thunk, and pairs the handler with a function that it fits.
    unsafe {
        let call = Call { wrapper, spec: (*wrapper.spec.get()).assume_init_ref(), frame };
        match tracing::traced().is_some_and(|process| process.runtimes != 0) {
            true => (call.spec.handler)(&call),
            false => call.run(),
        }
    }
}

pub struct Call {
    wrapper: &'static Wrapper,
    pub spec: &'static WrapperSpec,
    frame: *mut Frame,
}

impl Call {
    /// # Safety
    /// The function must have so many.
    #[inline(always)]
    pub unsafe fn argument(&self, index: usize) -> usize {
        // SAFETY: passed on to the caller.
        unsafe { *Frame::argument(self.frame, index) }
    }

    /// # Safety
    /// The function must have that argument, and work with this value.
    #[inline(always)]
    pub unsafe fn replace(&self, index: usize, value: usize) -> usize {
        // SAFETY: passed on to the caller. Arguments on the stack belong to the callee.
        unsafe { Frame::argument(self.frame, index).replace(value) }
    }

    /// An address within the instruction that made it.
    pub fn site(&self) -> usize {
        // SAFETY: the thunk has made the frame.
        unsafe { (*self.frame).return_address.wrapping_sub(1) }
    }

    pub fn function(&self) -> usize {
        self.wrapper.real.load(Relaxed)
    }

    /// Calls the real function.
    #[inline(always)]
    pub fn run(&self) -> usize {
        let last_byte = if self.spec.uses_stack { self.last_readable_byte() } else { 0 };
        // SAFETY: these are the arguments that its caller gave it.
        unsafe { x86_64::forward(self.function(), self.frame, last_byte) }
    }

    /// The number of arguments is not known, and a fiber's stack may end just above them.
    #[inline(always)]
    fn last_readable_byte(&self) -> usize {
        let (wanted, (low, high)) = (Frame::last_byte(self.frame), thread::current().stack.get());
        let sure = Frame::argument(self.frame, 5) as usize | (PAGE - 1);
        let is_on_own_stack =
            || (low..high).contains(&(self.frame as u64)) && (wanted as u64) < high;
        if wanted <= sure || is_on_own_stack() || sys::is_writable(wanted) { wanted } else { sure }
    }

    /// The id of its label.
    #[inline(always)]
    pub fn name(&self) -> u32 {
        region::cached(&self.wrapper.name, &self.spec.label, self.spec.category)
    }

    #[inline(always)]
    pub fn begin(&self) -> Region {
        Region::begin(self.name())
    }
}

/// The handler for a call of which only the time is wanted.
pub fn timed(call: &Call) -> usize {
    let region = call.begin();
    let result = call.run();
    region.end();
    result
}
