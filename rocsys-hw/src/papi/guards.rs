//! What must hold before `PAPI_read` may run in someone else's program.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::RawFd;
use std::ptr;

use crate::perf::event_id;

/// It keeps a buffer of about 12 KiB on the stack.
const STACK_NEED: usize = 16 << 10;

/// The numbers that the next descriptors will get.
pub fn free_numbers(count: usize) -> Vec<RawFd> {
    // SAFETY: this only asks for the flags.
    (0..).filter(|&number| unsafe { libc::fcntl(number, libc::F_GETFD) } < 0).take(count).collect()
}

/// The perf events that PAPI has opened. Should the program close them, PAPI would read from
/// whatever file gets their numbers.
#[derive(Default)]
pub struct Descriptors(Vec<(RawFd, u64)>);

impl Descriptors {
    /// Other threads may have opened events too, so not all of these need be the set's.
    pub fn among(numbers: &[RawFd]) -> Self {
        Self(numbers.iter().filter_map(|&number| Some((number, event_id(number)?))).collect())
    }

    pub fn are_open(&self) -> bool {
        self.0.is_empty() || self.0.iter().any(|&(number, id)| event_id(number) == Some(id))
    }
}

/// The calling thread's own stack.
pub struct Stack(Range<usize>);

impl Stack {
    pub fn own() -> Self {
        let (mut attributes, mut low, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
        // SAFETY: the attributes are used only once they are filled in. The main thread's stack
        // grows as needed, and asking for it would allocate.
        unsafe {
            if libc::syscall(libc::SYS_gettid) != libc::c_long::from(libc::getpid())
                && libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0
            {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        Self(low as usize..low as usize + size)
    }

    /// Whether this stack, or that for signals, has enough left. The size of a fiber's is unknown.
    pub fn has_room(&self) -> bool {
        let mut signals = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        let here = ptr::from_ref(&signals) as usize;
        if self.0.contains(&here) {
            return here - self.0.start >= STACK_NEED;
        }
        // SAFETY: this only asks. The C library's function may be the guest's.
        unsafe { libc::syscall(libc::SYS_sigaltstack, 0_usize, &mut signals) };
        signals.ss_flags & libc::SS_ONSTACK == 0 || here - signals.ss_sp as usize >= STACK_NEED
    }
}
