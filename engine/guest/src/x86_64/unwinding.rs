//! The registers that unwinding starts from.

use core::arch::asm;

use rocsys_abi::resources::SAVED_REGISTERS;

/// Their numbers in DWARF.
pub const FRAME_POINTER: u8 = 6;
pub const STACK_POINTER: u8 = 7;
pub const RETURN_ADDRESS: u8 = 16;
/// That of the frame pointer among the saved registers.
pub const FRAME_POINTER_PLACE: usize = 1;

#[derive(Default)]
#[repr(C)]
pub struct Registers {
    pub saved: [u64; SAVED_REGISTERS.len()],
    pub stack_pointer: u64,
    pub instruction_pointer: u64,
}

/// Takes those of the calling function, whose frame then counts as the innermost.
#[inline(always)]
pub fn capture(registers: &mut Registers) {
    // SAFETY: it writes the eight words of the structure.
    unsafe {
        asm!(
            "mov [rcx], rbx",
            "mov [rcx + 8], rbp",
            "mov [rcx + 16], r12",
            "mov [rcx + 24], r13",
            "mov [rcx + 32], r14",
            "mov [rcx + 40], r15",
            "mov [rcx + 48], rsp",
            "lea rax, [rip]",
            "mov [rcx + 56], rax",
            in("rcx") core::ptr::from_mut(registers),
            out("rax") _,
            options(preserves_flags),
        );
    }
}
