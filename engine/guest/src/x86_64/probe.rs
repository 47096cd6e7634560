//! The routine that every probe calls: the fast path, and the way into the slow one.
//!
//! It keeps every register, because compilers rely on what a known callee really leaves alone.
//! It keeps the flags too, by using only `mov`, `lea` and `jrcxz`.
//!
//! Each stub region has a copy of the fast path, with the offsets of thread-local variables filled
//! in. An indirect call to a single one cost a tenth more, on a machine that predicts them poorly.

use core::arch::global_asm;
use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::patch::{RED_ZONE, ROUTINE_BYTES};
use rocsys_abi::ring::offset;

use super::rseq::{SEQUENCE_OFFSET, SIGNATURE};
use super::thread_pointer;
use crate::switches::TRACING;

/// Once the three scratch registers are pushed, the stack holds:
///
/// ```text
/// 0     8     16    24         32    40          168
/// | rdx | rax | rcx | the stub | tag | red zone  | where the program's rsp points
/// ```
pub const TAG: u32 = 32;
pub const PROGRAM_STACK: u32 = TAG + 8 + RED_ZONE;

/// The places in the routine that a copy needs to know of. A field is given by its end.
#[repr(C)]
struct Places {
    ring_fields: [u8; 2],
    sequence_field: u8,
    tracing_field: u8,
    slow_path_field: u8,
    descriptor: u8,
    begin: u8,
    done: u8,
    abort: u8,
}

unsafe extern "C" {
    safe static rocsys_routine: [u8; ROUTINE_BYTES];
    safe static rocsys_routine_places: Places;
}

// The original never runs, but unwinders use its tables for the copies.
global_asm!(
    ".pushsection .text.rocsys_routine, \"ax\"",
    ".globl rocsys_routine, rocsys_routine_places",
    ".hidden rocsys_routine, rocsys_routine_places",
    ".balign 64",
    ".type rocsys_routine, @function",
    "rocsys_routine:",
    ".cfi_startproc",
    ".irp register, rcx, rax, rdx",
    "push \\register",
    ".cfi_adjust_cfa_offset 8",
    ".endr",
    "lea rdx, [rip + .Ldescriptor]",
    "mov fs:[0], rdx",
    ".Lbegin:",
    "mov rcx, fs:[0]",
    ".Lring:",
    "jrcxz .Lto_slow",
    "mov rdx, rcx",
    "movabs eax, [0x100000000]",
    ".Ltracing:",
    "mov ecx, eax",
    "jrcxz .Lto_slow",
    "mov rax, [rdx + {HEAD}]",
    "mov rcx, [rdx + {NEGATED_LIMIT}]",
    "lea rcx, [rcx + rax]",
    "jrcxz .Lto_slow",
    "movzx ecx, ax",
    "lea ecx, [rcx + rcx]",
    "lea rcx, [rdx + 8 * rcx + {SLOTS}]",
    // The collector has evicted the slots ahead, so they come from memory.
    "prefetchw [rcx + 1024]",
    // Each store overwrites the unused top of the one before.
    "rdtsc",
    "mov [rcx], eax",
    "mov [rcx + 4], edx",
    "lea rax, [rsp + {PROGRAM_STACK}]",
    "mov [rcx + 6], rax",
    "mov eax, [rsp + {TAG}]",
    "mov [rcx + 12], eax",
    "mov rcx, fs:[0]",
    ".Lring_again:",
    "mov rax, [rcx + {HEAD}]",
    "lea rax, [rax + 1]",
    "mov [rcx + {HEAD}], rax",
    ".Ldone:",
    ".cfi_remember_state",
    ".irp register, rdx, rax, rcx",
    "pop \\register",
    ".cfi_adjust_cfa_offset -8",
    ".endr",
    "ret {RED_ZONE} + 8",
    ".cfi_restore_state",
    ".long {SIGNATURE}",
    ".Lto_slow:",
    "movabs rax, 0x100000000",
    ".Lslow_path:",
    "jmp rax",
    ".cfi_endproc",
    ".size rocsys_routine, . - rocsys_routine",
    ".org rocsys_routine + {ROUTINE_BYTES} - 32",
    ".Ldescriptor: .zero 32",
    "rocsys_routine_places:",
    ".irp place, .Lring, .Lring_again, .Lbegin, .Ltracing, .Lslow_path, .Ldescriptor, .Lbegin, .Ldone, .Lto_slow",
    ".byte \\place - rocsys_routine",
    ".endr",
    ".popsection",
    HEAD = const offset::HEAD,
    NEGATED_LIMIT = const offset::NEGATED_LIMIT,
    SLOTS = const offset::SLOTS,
    TAG = const TAG,
    PROGRAM_STACK = const PROGRAM_STACK,
    RED_ZONE = const RED_ZONE,
    SIGNATURE = const SIGNATURE,
    ROUTINE_BYTES = const ROUTINE_BYTES,
);

pub fn routine_address() -> u64 {
    rocsys_routine.as_ptr() as u64
}

/// Makes a copy of the routine that runs where it is. `locate_rseq` must have been called.
pub fn copy_routine(
    copy: &mut [u8; ROUTINE_BYTES],
    fast_ring: &AtomicU64,
    slow_path: unsafe extern "C" fn(),
) {
    *copy = rocsys_routine;
    let (places, start) = (&rocsys_routine_places, copy.as_ptr() as usize);
    let mut fill = |end: usize, value: &[u8]| copy[end - value.len()..end].copy_from_slice(value);

    let ring = (ptr::from_ref(fast_ring) as usize).wrapping_sub(thread_pointer());
    places.ring_fields.iter().for_each(|&field| fill(field.into(), &(ring as u32).to_le_bytes()));
    fill(places.sequence_field.into(), &(SEQUENCE_OFFSET.load(Relaxed) as u32).to_le_bytes());
    fill(places.tracing_field.into(), &(ptr::from_ref(&TRACING.running) as usize).to_le_bytes());
    fill(places.slow_path_field.into(), &(slow_path as *const () as usize).to_le_bytes());

    // `struct rseq_cs`, after a version and flags of 0.
    let [descriptor, begin, done, abort] =
        [places.descriptor, places.begin, places.done, places.abort].map(usize::from);
    for (index, word) in [start + begin, done - begin, start + abort].into_iter().enumerate() {
        fill(descriptor + 16 + 8 * index, &word.to_le_bytes());
    }
}

/// Defines `slow_path`, which calls `$record` with the tag and the stack pointer of the program.
macro_rules! define_slow_path {
    ($record:path) => {
        /// Takes over from the fast path, with its three registers pushed.
        #[unsafe(naked)]
        unsafe extern "C" fn slow_path() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                ".cfi_def_cfa_offset {TAG}",
                "endbr64",
                "mov ecx, [rip + {tracing}]",
                "jrcxz 3f",
                "jmp 4f",
                "3:",
                ".cfi_remember_state",
                ".irp register, rdx, rax, rcx",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "ret {RED_ZONE} + 8",
                ".cfi_restore_state",
                "4:",
                "push rbp",
                // Not relative: the assembler's own count does not go back with `.cfi_restore_state`.
                ".cfi_def_cfa_offset {TAG} + 8",
                ".cfi_offset rbp, -{TAG} - 8",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "pushfq",
                "cld",
                ".irp register, rsi, rdi, r8, r9, r10, r11",
                "push \\register",
                ".endr",
                // Instructions without a VEX prefix leave the rest of each vector register as it is.
                "sub rsp, 16 * 16",
                "and rsp, -16",
                ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                "movaps [rsp + 16 * \\index], xmm\\index",
                ".endr",
                "mov edi, [rbp + 8 + {TAG}]",
                "lea rsi, [rbp + 8 + {PROGRAM_STACK}]",
                "call {record}",
                ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                "movaps xmm\\index, [rsp + 16 * \\index]",
                ".endr",
                "lea rsp, [rbp - 7 * 8]",
                ".irp register, r11, r10, r9, r8, rdi, rsi",
                "pop \\register",
                ".endr",
                "popfq",
                "pop rbp",
                ".cfi_def_cfa rsp, {TAG}",
                ".cfi_restore rbp",
                "jmp 3b",
                ".cfi_endproc",
                tracing = sym $crate::switches::HAS_COLLECTOR,
                record = sym $record,
                TAG = const $crate::x86_64::probe::TAG,
                PROGRAM_STACK = const $crate::x86_64::probe::PROGRAM_STACK,
                RED_ZONE = const rocsys_abi::patch::RED_ZONE,
            )
        }
    };
}
pub(crate) use define_slow_path;
