//! What the kernel calls in place of the program's handlers of faults.

use core::sync::atomic::AtomicUsize;

pub const COUNT: usize = 32;
pub const BYTES: usize = 16;

/// The handler of each trampoline, or 0.
pub static HANDLERS: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

/// The start of `ucontext_t`.
#[repr(C)]
pub struct SignalContext {
    before: [u64; 20],
    pub stack_pointer: u64,
    pub instruction_pointer: u64,
}

/// Defines `trampoline`. Around a handler, its code calls `$enter` and `$leave` with room for a `$kept`.
macro_rules! define_trampolines {
    ($enter:path, $leave:path, $kept:ty) => {
        fn trampoline(place: usize) -> usize {
            trampolines as *const () as usize + place * $crate::x86_64::trampolines::BYTES
        }

        /// Outside stubs, a trampoline jumps to its handler and leaves no frame.
        #[unsafe(naked)]
        unsafe extern "C" fn trampolines() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                ".set .Lplace, 0",
                ".rept {COUNT}",
                "endbr64",
                "mov r11, [rip + {handlers} + 8 * .Lplace]",
                // The assembler would shorten some of these jumps.
                ".byte 0xe9",
                ".long 2f - . - 4",
                ".set .Lplace, .Lplace + 1",
                ".endr",
                "2:",
                // Only the kernel passes a context, which it puts right above the return address.
                "lea rcx, [rsp + 8]",
                "cmp rcx, rdx",
                "jne 4f",
                ".irp register, rdi, rsi, rdx, r11",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "sub rsp, {KEPT}",
                ".cfi_adjust_cfa_offset {KEPT}",
                "mov rdi, rsi",
                "mov rsi, rdx",
                "mov rdx, rsp",
                "call {enter}",
                "test al, al",
                "mov r11, [rsp + {KEPT}]",
                "mov rdx, [rsp + {KEPT} + 8]",
                "mov rsi, [rsp + {KEPT} + 16]",
                "mov rdi, [rsp + {KEPT} + 24]",
                "mov eax, 0",
                "jz 3f",
                "call r11",
                "mov rdi, [rsp + {KEPT} + 8]",
                "mov rsi, rsp",
                "call {leave}",
                ".cfi_remember_state",
                "add rsp, {KEPT} + 32",
                ".cfi_def_cfa_offset 8",
                "ret",
                ".cfi_restore_state",
                "3:",
                "add rsp, {KEPT} + 32",
                ".cfi_def_cfa_offset 8",
                "4:",
                "jmp r11",
                ".cfi_endproc",
                COUNT = const $crate::x86_64::trampolines::COUNT,
                KEPT = const size_of::<$kept>(),
                handlers = sym $crate::x86_64::HANDLERS,
                enter = sym $enter,
                leave = sym $leave,
            )
        }

        // With the return address and four registers, that keeps the stack aligned for calls.
        const _: () = assert!(size_of::<$kept>() % 16 == 8);
    };
}
pub(crate) use define_trampolines;
