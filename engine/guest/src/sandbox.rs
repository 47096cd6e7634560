//! Stops the recording of a process just before it forbids itself something that probes need.

use core::slice;

use rocsys_abi::runtimes::trouble;

use crate::linker::Arguments;
use crate::seccomp::{self, Instruction};
use crate::x86_64::number;
use crate::{sys, tracing};

/// `struct sock_fprog`
#[repr(C)]
struct Program {
    len: u16,
    instructions: *const Instruction,
}

/// `None` if the kernel will not be able to read it either.
///
/// # Safety
/// No other thread may unmap it while the result is used.
unsafe fn filter_at<'a>(address: usize) -> Option<&'a [Instruction]> {
    // SAFETY: both parts are checked to be readable, and any bytes are valid for them.
    unsafe {
        sys::is_mapped(address, size_of::<Program>()).then_some(())?;
        let Program { len, instructions } = (address as *const Program).read_unaligned();
        let (len, is_aligned) = (usize::from(len), instructions.is_aligned());
        let is_mapped = sys::is_mapped(instructions as usize, len * size_of::<Instruction>());
        is_mapped.then(|| if is_aligned { slice::from_raw_parts(instructions, len) } else { &[] })
    }
}

/// `filter` is its address, or `None` for strict mode.
unsafe fn before_seccomp(filter: Option<usize>) -> Option<()> {
    let process = tracing::traced()?;
    // SAFETY: the caller is about to hand it to the kernel.
    let filter = filter.map_or(Some(&[][..]), |address| unsafe { filter_at(address) })?;
    (!seccomp::is_harmless(filter, process.meter.is_some()))
        .then(|| process.abandon(trouble::SECCOMP))
}

pub unsafe fn note_prctl([option, mode, filter, _]: Arguments) -> Option<usize> {
    const PR_SET_SECCOMP: u32 = 22;
    const PR_SET_TSC: u32 = 26;
    match (option as u32, mode as u32) {
        // SAFETY: these are the arguments of `prctl`.
        (PR_SET_SECCOMP, 1) => unsafe { before_seccomp(None) },
        // SAFETY: as above.
        (PR_SET_SECCOMP, 2) => unsafe { before_seccomp(Some(filter)) },
        (PR_SET_TSC, 2) => tracing::traced().map(|process| process.abandon(trouble::NO_TSC)),
        _ => None,
    };
    None
}

pub unsafe fn note_system_call([call, first, second, third]: Arguments) -> Option<usize> {
    // SAFETY: these are the arguments of that system call.
    unsafe {
        match (call, first as u32, second as u32) {
            (number::PRCTL, ..) => return note_prctl([first, second, third, 0]),
            // Libraries try strict mode with flags, which fails, to learn whether the call exists.
            (number::SECCOMP, 0, 0) => before_seccomp(None),
            (number::SECCOMP, 1, _) => before_seccomp(Some(third)),
            _ => None,
        };
    }
    None
}
