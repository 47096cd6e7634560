//! Restartable sequences, which make writing an event safe against signals at no cost.
//!
//! If a thread is interrupted between reading a ring's head and advancing it, the kernel sends it
//! to an abort address before any handler runs. So a handler never finds a slot half written, and
//! it does not matter whether the handler returns.

use core::arch::asm;
use core::cell::Cell;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use rocsys_abi::event::Event;
use rocsys_abi::ring::{CAPACITY, Ring, offset};

use super::thread_pointer;
use crate::switches::TRACING;

/// The four bytes that must come before an abort address. glibc registers the same.
pub const SIGNATURE: u32 = 0x5305_3053;

/// `struct rseq`
#[repr(C, align(32))]
pub struct RseqArea {
    cpu_id_start: AtomicI32,
    /// Negative if the C library failed to register its area.
    cpu_id: AtomicI32,
    sequence: AtomicU64,
    rest: [AtomicU64; 2],
}

/// The distance from the thread pointer to [`RseqArea::sequence`], the same in every thread.
pub static SEQUENCE_OFFSET: AtomicUsize = AtomicUsize::new(0);

/// Chooses the C library's area if it registers one, since a thread can have only one.
pub fn locate_rseq(own: &RseqArea) {
    let (size, offset): (*const u32, *const usize);
    // SAFETY: weak references are null where glibc is too old to define these two constants.
    let libc_offset = unsafe {
        asm!(
            ".weak __rseq_size",
            ".weak __rseq_offset",
            "mov {}, [rip + __rseq_size@GOTPCREL]",
            "mov {}, [rip + __rseq_offset@GOTPCREL]",
            out(reg) size, out(reg) offset,
            options(nostack, pure, nomem),
        );
        offset.as_ref().filter(|_| size.as_ref().is_some_and(|&size| size > 0))
    };
    let own_offset = (ptr::from_ref(own) as usize).wrapping_sub(thread_pointer());
    let area_offset = libc_offset.copied().unwrap_or(own_offset);
    SEQUENCE_OFFSET.store(area_offset.wrapping_add(offset_of!(RseqArea, sequence)), Relaxed);
}

/// Whether the calling thread has restartable sequences. `own` is registered if it is the area.
pub fn enable_rseq(own: &RseqArea) -> bool {
    let sequence = thread_pointer().wrapping_add(SEQUENCE_OFFSET.load(Relaxed));
    let area = (sequence - offset_of!(RseqArea, sequence)) as *const RseqArea;
    // SAFETY: either area is thread-local, so it lasts as long as the thread.
    unsafe {
        if ptr::eq(area, own) {
            super::syscall(
                super::number::RSEQ,
                [area as usize, size_of::<RseqArea>(), 0, SIGNATURE as usize, 0, 0],
            ) == 0
        } else {
            (*area).cpu_id.load(Relaxed) >= 0
        }
    }
}

/// Commits `event` after `head` others, in a ring that had room for it. False if the thread was
/// interrupted, or has forked or written another event since.
/// The thread must have restartable sequences, and keep its ring in `own`.
#[inline]
pub fn try_commit(own: &Cell<Option<&'static Ring>>, ring: &Ring, head: u64, event: Event) -> bool {
    let committed: u32;
    // SAFETY: the slot's index is cut to 16 bits, so every access is within the ring, and
    // `SEQUENCE_OFFSET` leads into this thread's area.
    unsafe {
        asm!(
            ".pushsection .data.rel.ro, \"aw\"",
            ".balign 32",
            "2: .quad 0, 3f, 4f - 3f, 5f",
            ".popsection",
            "xor {committed:e}, {committed:e}",
            "lea {slot}, [rip + 2b]",
            "mov fs:[{sequence}], {slot}",
            "3:",
            "cmp dword ptr [rip + {tracing}], 0",
            "je 5f",
            "cmp [{own}], {ring}",
            "jne 5f",
            "cmp [{ring} + {HEAD}], {head}",
            "jne 5f",
            "movzx {slot:e}, {head:x}",
            "shl {slot}, 4",
            "prefetchw [{ring} + {slot} + {SLOTS} + 1024]",
            "mov [{ring} + {slot} + {SLOTS}], {low}",
            "mov [{ring} + {slot} + {SLOTS} + 8], {high}",
            "inc {head}",
            "mov [{ring} + {HEAD}], {head}",
            "4:",
            "inc {committed:e}",
            "jmp 5f",
            ".long {SIGNATURE}",
            "5:",
            committed = out(reg) committed,
            slot = out(reg) _,
            head = inout(reg) head => _,
            ring = in(reg) ring,
            own = in(reg) own.as_ptr(),
            sequence = in(reg) SEQUENCE_OFFSET.load(Relaxed),
            low = in(reg) event.0[0],
            high = in(reg) event.0[1],
            tracing = sym TRACING,
            HEAD = const offset::HEAD,
            SLOTS = const offset::SLOTS,
            SIGNATURE = const SIGNATURE,
            options(nostack),
        );
    }
    committed != 0
}

/// As [`try_commit`], for some slots and then a text. False too if they would go round the ring's edge.
pub fn try_commit_many(
    own: &Cell<Option<&'static Ring>>,
    ring: &Ring,
    head: u64,
    slots: &[Event],
    text: &[u8],
) -> bool {
    let count = (slots.len() + text.len().div_ceil(size_of::<Event>())) as u64;
    if slots.is_empty() || head % CAPACITY + count > CAPACITY {
        return false;
    }
    let committed: u32;
    // SAFETY: the copies stay within the ring, as was just checked, and `SEQUENCE_OFFSET` leads
    // into this thread's area.
    unsafe {
        asm!(
            ".pushsection .data.rel.ro, \"aw\"",
            ".balign 32",
            "2: .quad 0, 3f, 4f - 3f, 5f",
            ".popsection",
            "xor {committed:e}, {committed:e}",
            "lea {word}, [rip + 2b]",
            "mov fs:[{sequence}], {word}",
            "3:",
            "cmp dword ptr [rip + {tracing}], 0",
            "je 5f",
            "cmp [{own}], {ring}",
            "jne 5f",
            "cmp [{ring} + {HEAD}], {head}",
            "jne 5f",
            "prefetchw [rdi + 1024]",
            // For a few words, `rep movsb` takes longer to start than this does to finish.
            "6:",
            "mov {word}, [rsi]",
            "mov [rdi], {word}",
            "add rsi, 8",
            "add rdi, 8",
            "cmp rsi, {slots_end}",
            "jb 6b",
            "jrcxz 7f",
            "mov rsi, {text}",
            "rep movsb",
            "7:",
            "mov [{ring} + {HEAD}], {new_head}",
            "4:",
            "inc {committed:e}",
            "jmp 5f",
            ".long {SIGNATURE}",
            "5:",
            committed = out(reg) committed,
            word = out(reg) _,
            head = in(reg) head,
            new_head = in(reg) head.wrapping_add(count),
            ring = in(reg) ring,
            own = in(reg) own.as_ptr(),
            sequence = in(reg) SEQUENCE_OFFSET.load(Relaxed),
            slots_end = in(reg) slots.as_ptr_range().end,
            text = in(reg) text.as_ptr(),
            inout("rdi") ptr::from_ref(ring.slot(head)) => _,
            inout("rsi") slots.as_ptr() => _,
            inout("rcx") text.len() => _,
            tracing = sym TRACING,
            HEAD = const offset::HEAD,
            SIGNATURE = const SIGNATURE,
            options(nostack),
        );
    }
    committed != 0
}
