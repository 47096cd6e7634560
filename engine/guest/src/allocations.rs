//! Counts the bytes that each thread asks of the allocator, for `malloc_gotcha`.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::linker::{Arguments, wrappers};
use crate::{linker, thread};

wrappers! {
    malloc => count_first,
    valloc => count_first,
    pvalloc => count_first,
    calloc => count_product,
    realloc => count_second,
    memalign => count_second,
    aligned_alloc => count_second,
    posix_memalign => count_third,
}

static IS_RESOLVING: AtomicBool = AtomicBool::new(false);

pub fn prepare() {
    IS_RESOLVING.store(true, Relaxed);
    resolve_all();
    IS_RESOLVING.store(false, Relaxed);
}

pub fn are_counted() -> bool {
    let before = thread::current().allocated_bytes.get();
    // SAFETY: those are their types, and the block is freed once.
    unsafe {
        let allocate: unsafe extern "C" fn(usize) -> usize =
            core::mem::transmute(linker::first_definition(c"malloc"));
        let free: unsafe extern "C" fn(usize) =
            core::mem::transmute(linker::first_definition(c"free"));
        free(allocate(1));
    }
    thread::current().allocated_bytes.replace(before) != before
}

fn count(bytes: usize) -> Option<usize> {
    /// Before glibc 2.34, `dlsym` asks for memory but does without.
    extern "C" fn refuse() -> usize {
        0
    }
    let total = &thread::current().allocated_bytes;
    total.set(total.get().wrapping_add(bytes as u64));
    IS_RESOLVING.load(Relaxed).then_some(refuse as *const () as usize)
}

unsafe fn count_first([bytes, ..]: Arguments) -> Option<usize> {
    count(bytes)
}

unsafe fn count_second([_, bytes, ..]: Arguments) -> Option<usize> {
    count(bytes)
}

unsafe fn count_third([_, _, bytes, _]: Arguments) -> Option<usize> {
    count(bytes)
}

unsafe fn count_product([items, bytes, ..]: Arguments) -> Option<usize> {
    count(items.checked_mul(bytes).unwrap_or(0))
}
