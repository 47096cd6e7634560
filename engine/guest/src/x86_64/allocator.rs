//! The entries of the allocator's functions. Nearly every call goes straight on to the real function,
//! and only those with a block to record go to a wrapper.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// Which arguments of a function tell its size or its block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signature {
    SizeFirst,
    SizeSecond,
    /// The first is where it stores the block.
    SizeThird,
    Product,
    /// A block, and its new size.
    Resize,
    Release,
}

impl Signature {
    pub const ALL: [Self; 6] = [
        Self::SizeFirst,
        Self::SizeSecond,
        Self::SizeThird,
        Self::Product,
        Self::Resize,
        Self::Release,
    ];
}

pub const ENTRIES_OF_EACH: usize = 24;
pub const ENTRY_BYTES: usize = 128;
const ENTRIES: usize = Signature::ALL.len() * ENTRIES_OF_EACH;
/// Each leaf of the bitmap of recorded blocks covers addresses that differ only in so many low bits,
/// with a bit for every 8 bytes.
pub const LEAF_BITS: u32 = 30;
pub const LEAVES: usize = 1 << (47 - LEAF_BITS);

/// For each entry, the real function and its wrapper.
pub static TARGETS: [[AtomicUsize; 2]; ENTRIES] =
    [const { [const { AtomicUsize::new(0) }; 2] }; ENTRIES];

/// Defines the entries. `$gap` is the offset of the sampler's gap in a thread's state, and `$leaves`
/// holds the address of the table of the bitmap's leaves.
macro_rules! define_entries {
    ($gap:expr, $leaves:path) => {
        core::arch::global_asm!(
            ".pushsection .text.rocsys_allocator, \"ax\", @progbits",
            ".macro rocsys_count size",
            "mov r11, [rip + rocsys_thread@GOTTPOFF]",
            "sub fs:[r11 + {gap}], \\size",
            "jbe 3f",
            ".endm",
            ".macro rocsys_look_up",
            "mov rax, rdi",
            "shr rax, {LEAF_BITS}",
            "and eax, {LEAVES} - 1",
            "mov r11, [rip + {leaves}]",
            "mov r11, [r11 + 8 * rax]",
            "test r11, r11",
            "jz 2f",
            "mov eax, edi",
            "and eax, (1 << {LEAF_BITS}) - 1",
            "shr eax, 3",
            "mov r10d, eax",
            "shr eax, 6",
            "mov r11, [r11 + 8 * rax]",
            "bt r11, r10",
            "jc 3f",
            ".endm",
            ".balign {ENTRY_BYTES}",
            ".globl rocsys_allocator",
            ".hidden rocsys_allocator",
            ".type rocsys_allocator, @function",
            "rocsys_allocator:",
            ".cfi_startproc",
            ".set rocsys_entry, 0",
            ".irp signature, 0, 1, 2, 3, 4, 5",
            ".rept {ENTRIES_OF_EACH}",
            "endbr64",
            ".if \\signature == 0",
            "rocsys_count rdi",
            ".elseif \\signature == 1 || \\signature == 4",
            "rocsys_count rsi",
            ".elseif \\signature == 2",
            "rocsys_count rdx",
            ".elseif \\signature == 3",
            "mov rax, rdi",
            "mul rsi",
            "jo 2f",
            "rocsys_count rax",
            ".endif",
            ".if \\signature >= 4",
            "rocsys_look_up",
            ".endif",
            "2: jmp [rip + {targets} + 16 * rocsys_entry]",
            "3: jmp [rip + {targets} + 16 * rocsys_entry + 8]",
            ".balign {ENTRY_BYTES}, 0xcc",
            ".set rocsys_entry, rocsys_entry + 1",
            ".endr",
            ".endr",
            ".cfi_endproc",
            ".size rocsys_allocator, . - rocsys_allocator",
            ".popsection",
            gap = const $gap,
            leaves = sym $leaves,
            targets = sym $crate::x86_64::allocator::TARGETS,
            LEAF_BITS = const $crate::x86_64::allocator::LEAF_BITS,
            LEAVES = const $crate::x86_64::allocator::LEAVES,
            ENTRY_BYTES = const $crate::x86_64::allocator::ENTRY_BYTES,
            ENTRIES_OF_EACH = const $crate::x86_64::allocator::ENTRIES_OF_EACH,
        );
    };
}
pub(crate) use define_entries;

unsafe extern "C" {
    fn rocsys_allocator();
}

/// The address of a new entry that leads to this function or to its wrapper, unless all are taken.
pub fn add_entry(signature: Signature, real: usize, wrapper: usize) -> Option<usize> {
    let first = signature as usize * ENTRIES_OF_EACH;
    let number = (first..first + ENTRIES_OF_EACH).find(|&it| TARGETS[it][0].load(Relaxed) == 0)?;
    TARGETS[number][0].store(real, Relaxed);
    TARGETS[number][1].store(wrapper, Relaxed);
    Some(rocsys_allocator as *const () as usize + number * ENTRY_BYTES)
}
