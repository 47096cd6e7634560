//! Changes code that may be running.

use rocsys_abi::patch::Patch;
use rocsys_abi::ring::PAGE;

use crate::sys::{EXECUTE, Errno, READ, WRITE};
use crate::{sys, unwind, x86_64};

/// # Safety
/// The bytes must be code, or belong to a stub region.
pub unsafe fn while_writable<T>(
    address: usize,
    len: usize,
    write: impl FnOnce() -> T,
) -> Result<T, Errno> {
    let (pages, size) = (address & !(PAGE - 1), address % PAGE + len);
    // SAFETY: no permission is taken that the code had.
    unsafe {
        // A program that changes its own code may count on it staying writable.
        let was_writable = sys::is_writable(address) && !unwind::is_in_region(address);
        sys::protect(pages, size, READ | WRITE | EXECUTE)?;
        let result = write();
        if !was_writable {
            let _ = sys::protect(pages, size, READ | EXECUTE);
        }
        Ok(result)
    }
}

/// Applies one patch while other threads may run it. Returns its address, and what was there.
///
/// # Safety
/// It must replace at most one instruction that can run, in the function at `function`.
pub unsafe fn hook(function: usize, patch: Patch) -> Option<[u64; 2]> {
    let word = |bytes: [u8; 5]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    let (address, before, after) =
        (function + patch.address as usize, word(patch.before), word(patch.after));
    // SAFETY: passed on to the caller.
    let is_done =
        unsafe { while_writable(address, 5, || x86_64::swap_code(address, 5, before, after)) };
    is_done.ok()?.then_some([address as u64, before])
}
