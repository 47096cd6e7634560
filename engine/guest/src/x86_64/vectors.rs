//! Keeps the whole of the vector registers across calls of code that may use AVX.

use core::arch::asm;

/// The x87, SSE, AVX and AVX-512 states, as far as the system has them.
const STATES: u32 = 0xe7;

/// Room for those states. It starts as all zeros.
#[repr(C, align(64))]
pub struct VectorArea([u8; 3072]);

/// Without `xsave` there are only the registers that the slow path saves anyway.
#[allow(unused_unsafe, reason = "it is unsafe in older versions of Rust")]
pub fn has_wide_vectors() -> bool {
    const OSXSAVE: u32 = 1 << 27;
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::__cpuid(1) }.ecx & OSXSAVE != 0
}

impl VectorArea {
    /// # Safety
    /// [`has_wide_vectors`] must be true.
    #[inline]
    pub unsafe fn keep_across(&mut self, action: impl FnOnce()) {
        let area = self.0.as_mut_ptr();
        // SAFETY: the area is aligned and large enough, and holds a saved state when it is read.
        unsafe {
            asm!("xsave64 [rdi]", in("rdi") area, in("eax") STATES, in("edx") 0, clobber_abi("C"));
            action();
            asm!("xrstor64 [rdi]", in("rdi") area, in("eax") STATES, in("edx") 0, clobber_abi("C"));
        }
    }
}
