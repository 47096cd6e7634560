//! Unwind data for stubs, so that a signal handler can take a backtrace or throw from one.
//!
//! Unwinders ask `_dl_find_object` for the tables that cover an address. For a stub they get tables
//! made on the spot, which present it as a signal frame on top of the original instruction. From
//! there the function's own tables apply. Registering tables with libgcc instead would put a lock
//! into every `throw` of the program.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::{ptr, slice};

use rocsys_format::patch::{OriginRow, RegionHeader};

use crate::x86_64::{self, StubTables};

static NEWEST_REGION: AtomicU64 = AtomicU64::new(0);

/// Room for a thread's tables. There are two, in case a signal handler interrupts an unwinder
/// that is reading one, and unwinds too.
pub struct Scratch {
    tables: [Cell<StubTables>; 2],
    turn: AtomicUsize,
}

/// The start of `struct dl_find_object`.
#[repr(C)]
pub struct FoundObject {
    flags: u64,
    map_start: usize,
    map_end: usize,
    link_map: usize,
    eh_frame_header: *const StubTables,
}

/// Adds a filled stub region, which must never be unmapped.
pub fn add_region(header: &'static mut RegionHeader) {
    header.previous = NEWEST_REGION.load(Relaxed);
    NEWEST_REGION.store(ptr::from_mut(header) as u64, Release);
}

pub fn newest_region() -> u64 {
    NEWEST_REGION.load(Acquire)
}

fn regions() -> impl Iterator<Item = &'static RegionHeader> {
    // SAFETY: every link is 0 or was set by `add_region`.
    let header_at = |address: u64| unsafe { (address as *const RegionHeader).as_ref() };
    core::iter::successors(header_at(newest_region()), move |header| header_at(header.previous))
}

/// The region whose code holds `address`, and the offset in it.
fn region_of(address: usize) -> Option<(&'static RegionHeader, u32)> {
    regions().find_map(|header| {
        let offset = address.wrapping_sub(ptr::from_ref(header) as usize);
        (offset < header.rows_offset as usize).then_some((header, offset as u32))
    })
}

/// Whether it is in a region's code, or at the end of its rows.
pub fn is_in_region(address: usize) -> bool {
    regions().any(|header| {
        let rows = header.row_count as usize * size_of::<OriginRow>();
        address.wrapping_sub(ptr::from_ref(header) as usize) <= header.rows_offset as usize + rows
    })
}

pub fn is_in_stub(address: usize) -> bool {
    region_of(address).is_some()
}

/// `_dl_find_object`, for an address in a stub.
pub extern "C" fn find_object(
    address: usize,
    found: &mut core::mem::MaybeUninit<FoundObject>,
) -> i32 {
    let Some((header, offset)) = region_of(address) else { return -1 };
    let region = address - offset as usize;
    let rows_start = region + header.rows_offset as usize;
    // SAFETY: the header says where its region keeps the rows.
    let rows =
        unsafe { slice::from_raw_parts(rows_start as *const OriginRow, header.row_count as usize) };
    let (original, stack_offset) = match OriginRow::find(rows, offset) {
        Some(origin) => (header.bias + u64::from(origin.address), origin.stack_offset),
        // Only the copy of the routine comes before the first row.
        None => (x86_64::routine_address() + u64::from(offset), 0),
    };

    let scratch = &x86_64::current_thread().unwind;
    let tables = &scratch.tables[scratch.turn.fetch_add(1, Relaxed) % scratch.tables.len()];
    tables.set(StubTables::new(address as u64, original, stack_offset));
    found.write(FoundObject {
        flags: 0,
        map_start: region,
        map_end: rows_start,
        link_map: 0,
        eh_frame_header: tables.as_ptr(),
    });
    0
}
