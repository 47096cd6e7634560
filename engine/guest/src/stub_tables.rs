//! Answers an unwinder that asks for the tables of a stub.

use core::sync::atomic::Ordering::Relaxed;

use crate::unwind::{Region, region_of};
use crate::x86_64::StubTables;
use crate::{thread, x86_64};

/// The start of `struct dl_find_object`.
#[repr(C)]
pub struct FoundObject {
    flags: u64,
    map_start: usize,
    map_end: usize,
    link_map: usize,
    eh_frame_header: *const StubTables,
}

/// `_dl_find_object`, for an address in a stub.
pub extern "C" fn find_object(
    address: usize,
    found: &mut core::mem::MaybeUninit<FoundObject>,
) -> i32 {
    let Some((header, offset)) = region_of(address) else { return -1 };
    let region = Region::with_header(header);
    let in_routine = (x86_64::routine_address() + u64::from(offset), 0);
    let (original, stack_offset) = region.original(address as u64).unwrap_or(in_routine);

    let scratch = &thread::current().unwind;
    let tables = &scratch.tables[scratch.turn.fetch_add(1, Relaxed) % scratch.tables.len()];
    tables.set(StubTables::new(address as u64, original, stack_offset));
    found.write(FoundObject {
        flags: 0,
        map_start: region.address() as usize,
        map_end: region.address() as usize + region.code.len(),
        link_map: 0,
        eh_frame_header: tables.as_ptr(),
    });
    0
}
