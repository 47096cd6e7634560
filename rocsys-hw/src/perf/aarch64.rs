//! Reading a counter of Arm from user mode.

/// The bits of `config1` that ask the kernel to allow it.
pub const ASKS_FOR_USER_READS: u64 = 1 << 1;

/// Each counter is a register of its own, which the instruction must name.
macro_rules! by_number {
    ($counter:ident: $($number:literal)*) => {{
        let value: u64;
        match $counter {
            $($number => std::arch::asm!(concat!("mrs {}, pmevcntr", $number, "_el0"), out(reg) value, options(nostack)),)*
            31 => std::arch::asm!("mrs {}, pmccntr_el0", out(reg) value, options(nostack)),
            // That is the fixed counter of instructions, whose name older assemblers lack.
            _ => std::arch::asm!("mrs {}, s3_3_c9_c4_0", out(reg) value, options(nostack)),
        }
        value
    }};
}

/// # Safety
/// The event's page must have just said that this is allowed, and for this counter.
#[inline]
pub unsafe fn read_counter(counter: u32) -> u64 {
    // SAFETY: passed on to the caller.
    unsafe {
        by_number!(counter: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
    }
}
