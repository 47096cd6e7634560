//! Arm's generic timer, which takes the place of the time-stamp counter.

/// The kernel's name for it.
pub const CLOCK_SOURCE: &str = "arch_sys_counter";

#[inline]
pub fn read_tsc() -> u64 {
    let ticks;
    // SAFETY: Linux lets programs read this register, or reads it for them.
    unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack)) };
    ticks
}
