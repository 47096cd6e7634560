//! The time-stamp counter of x86-64.

/// The kernel's name for it.
pub const CLOCK_SOURCE: &str = "tsc";

#[inline]
pub fn read_tsc() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}
