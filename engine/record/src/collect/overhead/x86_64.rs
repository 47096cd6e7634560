//! Measures what two probes or a counter add to a call, with a copy of their instructions that
//! writes to memory of its own. The guest's routine needs a ring and a thread of the program.

use std::arch::naked_asm;
use std::num::NonZeroU64;

use crate::sys;

const ATTEMPTS: usize = 8;

/// Stands for a ring: the count of events, and their slots.
#[repr(C, align(64))]
struct Ring {
    head: u64,
    own_address: u64,
    slots: [[u64; 2]; 256],
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Addition {
    Nothing = 0,
    Probes = 1,
    Counter = 2,
}

/// Calls an empty function `calls` times.
///
/// # Safety
/// `calls` must not be 0.
#[unsafe(naked)]
unsafe extern "C" fn call_repeatedly(ring: &mut Ring, calls: u64, addition: Addition) {
    naked_asm!(
        "mov [rdi + 8], rdi",
        "cmp dl, 1",
        "je 3f",
        "ja 23f",
        ".balign 32",
        "2: call 5f",
        "dec rsi",
        "jnz 2b",
        "ret",
        ".balign 32",
        "23: call 24f",
        "dec rsi",
        "jnz 23b",
        "ret",
        "3: call 4f",
        "dec rsi",
        "jnz 3b",
        "ret",
        ".balign 16",
        "4: jmp 6f",
        "22: jmp 7f",
        ".balign 32",
        "5: ret",
        ".balign 32",
        "24: jmp 26f",
        "25: ret",
        ".balign 64",
        "26: mov rax, [rdi + 8]",
        "and rax, [rdi + 8]",
        "jz 25b",
        "inc qword ptr [rax]",
        "jmp 25b",
        ".balign 64",
        "6: lea rsp, [rsp - 128]",
        "push 0x10000000",
        "call 8f",
        "jmp 22b",
        "7: lea rsp, [rsp - 128]",
        "push 0x20000000",
        "call 8f",
        "ret",
        ".balign 64",
        "8: push rcx",
        "push rax",
        "push rdx",
        "mov [rdi + 8], rdi",
        "mov rcx, [rdi + 8]",
        "jrcxz 9f",
        "mov rax, [rcx]",
        "movzx ecx, al",
        "lea ecx, [rcx + rcx]",
        "lea rcx, [rdi + 8 * rcx + 16]",
        "prefetchw [rcx]",
        "rdtsc",
        "mov [rcx], eax",
        "mov [rcx + 4], edx",
        "lea rax, [rsp + 168]",
        "mov [rcx + 6], rax",
        "mov eax, [rsp + 32]",
        "mov [rcx + 12], eax",
        "mov rax, [rdi]",
        "lea rax, [rax + 1]",
        "mov [rdi], rax",
        "9: pop rdx",
        "pop rax",
        "pop rcx",
        "ret 136",
    )
}

/// In picoseconds. It is the best of a few tries, since any one may be interrupted.
fn added_ps(addition: Addition, calls: NonZeroU64) -> u64 {
    let mut ring = Ring { head: 0, own_address: 0, slots: [[0; 2]; 256] };
    let mut best_ns = |addition| {
        let attempt = |_| {
            let start_ns = sys::monotonic_ns();
            // SAFETY: the count is not 0. The code writes only to the ring, whose slot it takes
            // from one byte, and below the stack pointer.
            unsafe { call_repeatedly(&mut ring, calls.get(), addition) };
            sys::monotonic_ns() - start_ns
        };
        (0..ATTEMPTS).map(attempt).min().unwrap_or(0)
    };
    best_ns(addition).saturating_sub(best_ns(Addition::Nothing)) * 1000 / calls
}

pub fn probes_ps() -> u64 {
    added_ps(Addition::Probes, const { NonZeroU64::new(256).unwrap() })
}

pub fn counter_ps() -> u64 {
    added_ps(Addition::Counter, const { NonZeroU64::new(2048).unwrap() }).max(1)
}
