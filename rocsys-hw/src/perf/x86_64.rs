//! Reading a counter of x86-64 from user mode.

/// The bits of `config1` that ask the kernel to allow it.
pub const ASKS_FOR_USER_READS: u64 = 0;

/// # Safety
/// The event's page must have just said that this is allowed, and for this counter.
#[inline]
pub unsafe fn read_counter(counter: u32) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: passed on to the caller.
    unsafe {
        std::arch::asm!("rdpmc", in("ecx") counter, out("eax") low, out("edx") high, options(nostack))
    };
    u64::from(high) << 32 | u64::from(low)
}
