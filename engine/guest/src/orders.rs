//! Obeys the collector's orders to change code that is running.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocsys_abi::orders::{Change, Log, Order};
use rocsys_abi::patch::RegionHeader;
use rocsys_abi::ring::{RING_BYTES, Ring};

use crate::process::{Cursor, Process};
use crate::switches::TRACING;
use crate::{code, unwind, x86_64};

/// Signals must be blocked.
pub fn obey(process: &Process, ring: &Ring) {
    let Some(index) = ring.log.load(Acquire).checked_sub(1).filter(|&it| it < process.ring_limit)
    else {
        return;
    };
    if TRACING.is_obeying.swap(true, Acquire) {
        return;
    }
    let Cursor { log, next } = &process.orders;
    if log.load(Relaxed) == 0 {
        log.store(process.map_place(index, RING_BYTES).unwrap_or(0), Relaxed);
    }
    // SAFETY: a log is never unmapped, and any contents are valid.
    let log = unsafe { (log.load(Relaxed) as *const Log).as_ref() };
    while let Some(mut order) = log.and_then(|log| log.order_at(next.load(Relaxed))) {
        let end = order.end;
        if is_for_this_process(&order) {
            // SAFETY: the collector names only stubs, and code that is never unloaded.
            // Nothing may lead to code that could not be written.
            order.all(|change| unsafe { make(&change) });
        }
        next.store(end, Relaxed);
    }
    TRACING.is_obeying.store(false, Release);
}

fn is_for_this_process(order: &Order<'_>) -> bool {
    let serial = order.area as usize + size_of::<RegionHeader>();
    // SAFETY: stubs are never unmapped.
    unwind::is_in_stub(serial) && unsafe { (serial as *const u64).read_unaligned() } == order.serial
}

/// A swap that finds other bytes is no failure: a detach or a debugger may have changed them.
///
/// # Safety
/// The change must be to code or stubs, and leave them valid.
unsafe fn make(change: &Change<'_>) -> bool {
    let (address, words) =
        (change.address as usize, change.after.iter().map(|it| it.load(Relaxed)));
    // SAFETY: passed on to the caller.
    unsafe {
        code::while_writable(address, change.len, || match change.before {
            Some(before) => words
                .take(1)
                .for_each(|after| _ = x86_64::swap_code(address, change.len, before, after)),
            None => (address..)
                .zip(words.flat_map(u64::to_le_bytes).take(change.len))
                .for_each(|(at, byte)| (at as *mut u8).write_volatile(byte)),
        })
    }
    .is_ok()
}
