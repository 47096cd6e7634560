//! The thread-local variable through which stubs find their counters.

use core::arch::{asm, global_asm};

// It is not in `.tbss`, so that the value with which new threads start can be changed.
global_asm!(
    ".pushsection .tdata.rocsys_counters, \"awT\", @progbits",
    ".balign 8",
    ".globl rocsys_counters",
    ".hidden rocsys_counters",
    "rocsys_counters: .quad 0, 0",
    ".popsection",
);

/// How far the variable is from the thread pointer.
#[inline]
pub fn counters_offset() -> usize {
    let offset;
    // SAFETY: it only reads what the loader has put into the global offset table.
    unsafe {
        asm!("mov {}, [rip + rocsys_counters@GOTTPOFF]", out(reg) offset, options(nostack, pure, nomem));
    }
    offset
}
