//! Unwind data for stubs, so that a signal handler can take a backtrace or throw from one.
//!
//! Unwinders ask `_dl_find_object` for the tables that cover an address. For a stub they get tables
//! made on the spot, which present it as a frame on top of the original instruction. From
//! there the function's own tables apply. Registering tables with libgcc instead would put a lock
//! into every `throw` of the program.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::{ptr, slice};

use rocsys_abi::patch::{OriginRow, RegionHeader};

use crate::x86_64::StubTables;

static NEWEST_REGION: AtomicU64 = AtomicU64::new(0);

/// Room for a thread's tables. There are two, in case a signal handler interrupts an unwinder
/// that is reading one, and unwinds too.
pub struct Scratch {
    pub tables: [Cell<StubTables>; 2],
    pub turn: AtomicUsize,
}

/// The address of a region that goes when its library is closed, the end of its code, and its bias.
/// A free place has an end of 0.
static TRANSIENT_REGIONS: [[AtomicU64; 3]; 256] = [const { [const { AtomicU64::new(0) }; 3] }; 256];

/// The stubs of one module.
pub struct Region {
    pub code: &'static [u8],
    pub rows: &'static [OriginRow],
    pub bias: u64,
}

impl Region {
    pub fn with_header(header: &'static RegionHeader) -> Self {
        let (start, code_bytes) = (ptr::from_ref(header).cast::<u8>(), header.rows_offset as usize);
        // SAFETY: the header says where its region keeps the code and the rows.
        let (code, rows) = unsafe {
            let rows =
                slice::from_raw_parts(start.add(code_bytes).cast(), header.row_count as usize);
            (slice::from_raw_parts(start, code_bytes), rows)
        };
        Self { code, rows, bias: header.bias }
    }

    /// The one whose code a thread is running at this address.
    pub fn of(address: u64) -> Option<Self> {
        let transient = || {
            let holds = |[start, end, _]: &&[AtomicU64; 3]| {
                address < end.load(Acquire) && address >= start.load(Relaxed)
            };
            let start = TRANSIENT_REGIONS.iter().find(holds)?[0].load(Relaxed);
            // SAFETY: its library is not closed while a thread runs it.
            unsafe { (start as *const RegionHeader).as_ref() }
        };
        region_of(address as usize).map(|it| it.0).or_else(transient).map(Self::with_header)
    }

    pub fn address(&self) -> u64 {
        self.code.as_ptr() as u64
    }

    /// The address in the program that one in a stub stands for, and how far the stack pointer is
    /// below where it would be there. The copy of the routine stands for none.
    pub fn original(&self, address: u64) -> Option<(u64, u32)> {
        let origin = OriginRow::find(self.rows, (address - self.address()) as u32)?;
        Some((self.bias + u64::from(origin.address), origin.stack_offset))
    }
}

/// Adds the stubs in a rewritten library that may be closed. The loader's lock must be held.
pub fn add_transient_region(header: &RegionHeader) {
    let address = ptr::from_ref(header) as u64;
    if let Some([start, end, bias]) = TRANSIENT_REGIONS.iter().find(|it| it[1].load(Relaxed) == 0) {
        start.store(address, Relaxed);
        bias.store(header.bias, Relaxed);
        end.store(address + u64::from(header.rows_offset), Release);
    }
}

/// For when libraries have been closed. `is_loaded` is asked about a bias.
pub fn forget_transient_regions(is_loaded: impl Fn(u64) -> bool) {
    let is_gone =
        |it: &&[AtomicU64; 3]| it[1].load(Relaxed) != 0 && !is_loaded(it[2].load(Relaxed));
    TRANSIENT_REGIONS.iter().filter(is_gone).for_each(|[_, end, _]| end.store(0, Release));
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
pub fn region_of(address: usize) -> Option<(&'static RegionHeader, u32)> {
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
