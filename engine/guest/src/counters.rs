//! Tells each thread where its counters of basic blocks are.
//!
//! Stubs follow a thread-local address without checking it. So a thread that has no counters of its
//! own has spare ones, which nobody reads. A function's entry has its thread claim its own.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use rocsys_abi::ring::{Control, RING_BYTES, Ring};

use crate::module::{OpenPages, for_each_module};
use crate::sys::{self, Errno};
use crate::x86_64;

/// The address of the spare counters, or 0 if the run has no counters.
static SPARE: AtomicUsize = AtomicUsize::new(0);

/// The calling thread's address of its counters, and whether it has asked for its own.
fn of_thread() -> &'static [AtomicU64; 2] {
    let address = x86_64::thread_pointer().wrapping_add(x86_64::counters_offset());
    // SAFETY: the variable is two words, and lasts as long as the thread.
    unsafe { &*(address as *const [AtomicU64; 2]) }
}

/// Gives spare counters to this thread, which must be the only one, and to all later ones.
pub fn prepare(bytes: usize) -> Result<(), Errno> {
    let (spare, mut is_written) = (sys::map_private(None, bytes)?, false);
    for_each_module(&mut |module| {
        let is_guest = module.contains(ptr::from_ref(&SPARE) as usize);
        if let Some(image) = module.thread_local_image().filter(|_| is_guest) {
            // SAFETY: that variable is the guest's only one with an initial value, so it comes first.
            is_written = unsafe { module.overwrite(image, spare, &mut OpenPages::default()) };
        }
    });
    SPARE.store(spare, Relaxed);
    of_thread()[0].store(spare as u64, Relaxed);
    is_written.then_some(()).ok_or(sys::ENOMEM)
}

/// For a child that must leave its parent's counters alone.
pub fn use_spare() {
    let [address, is_claimed] = of_thread();
    address.store(SPARE.load(Relaxed) as u64, Relaxed);
    is_claimed.store(1, Relaxed);
}

/// Has the calling thread count behind its ring, if it has got one.
pub fn claim(ring: Option<&Ring>, control: &Control) {
    use_spare();
    match ring {
        _ if SPARE.load(Relaxed) == 0 => {}
        Some(ring) => of_thread()[0].store(ptr::from_ref(ring) as u64 + RING_BYTES as u64, Relaxed),
        None => _ = control.threads_without_counters.fetch_add(1, Relaxed),
    }
}
