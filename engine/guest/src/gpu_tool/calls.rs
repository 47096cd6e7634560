//! The calls of a vendor's interface, by their numbers.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::gpu::category;
use rocsys_abi::runtimes::wanted;

use super::arguments::{Arguments, Layout};
use super::{callers, guest, name_of};

/// A call with any of these in its name may start work on a device. HSA rings a queue's bell by a signal.
const STARTS_WORK: [&str; 7] =
    ["Launch", "Memcpy", "Memset", "Prefetch", "async_copy", "memory_copy", "signal_store"];
const LAUNCHES: u64 = 1 << 32;
const WITH_CALLERS: u64 = 1 << 33;
/// It allocates or frees memory on a device, and the heap is recorded.
const HAS_BLOCK: u64 = 1 << 34;
const LAYOUT_SHIFT: u32 = 40;

/// Each has the id of its name, the layout of its arguments, and some of the bits above.
pub struct Calls([AtomicU64; 2048]);

/// # Safety
/// The name must be a C string or null.
#[cold]
unsafe fn learn(place: Option<&AtomicU64>, name: *const c_char, category: u32) -> u64 {
    // SAFETY: passed on to the caller.
    let (id, text) = unsafe {
        (name_of(name, category), (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy()))
    };
    let text = text.unwrap_or_default();
    let launches = STARTS_WORK.iter().any(|it| text.contains(it));
    let has_callers = category == category::HIP
        && guest().is_some_and(|guest| (guest.wanted)() & wanted::HIP_CALLERS != 0);
    let has_block = ["Malloc", "MemAlloc", "Free"].iter().any(|it| text.contains(it))
        && !text.contains("Host")
        && guest().is_some_and(|guest| (guest.wanted)() & wanted::HEAP != 0);
    let known = u64::from(id)
        | if has_block { HAS_BLOCK } else { 0 }
        | if launches { LAUNCHES } else { 0 }
        | if has_callers && id != 0 { WITH_CALLERS } else { 0 }
        | u64::from(Layout::of(&text).0) << LAYOUT_SHIFT;
    place.inspect(|place| place.store(known, Relaxed));
    known
}

fn layout_in(known: u64) -> Layout {
    Layout((known >> LAYOUT_SHIFT) as u8)
}

impl Calls {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 2048])
    }

    /// Records the start of a call, and returns the layout of its arguments.
    ///
    /// # Safety
    /// `name` must give a C string or null.
    #[inline]
    pub unsafe fn begin(
        &self,
        number: u32,
        category: u32,
        name: impl FnOnce() -> *const c_char,
    ) -> Layout {
        let (Some(guest), place) = (guest(), self.0.get(number as usize)) else {
            return Layout::NONE;
        };
        let known = match place.map(|it| it.load(Relaxed)) {
            Some(known @ 1..) => known,
            // SAFETY: passed on to the caller.
            _ => unsafe { learn(place, name(), category) },
        };
        match known & WITH_CALLERS {
            0 => (guest.begin)(known as u32, known as u32),
            _ => callers::begin(guest, known as u32),
        }
        layout_in(known)
    }

    /// Records the end of a call.
    ///
    /// # Safety
    /// `name` must give a C string or null, and the arguments must be that call's or none.
    #[inline]
    pub unsafe fn end(
        &self,
        (number, correlation): (u32, u64),
        arguments: Arguments,
        category: u32,
        name: impl FnOnce() -> *const c_char,
    ) {
        let Some(guest) = guest() else { return };
        let known = match self.0.get(number as usize).map(|it| it.load(Relaxed)) {
            // The runtime may have started its tool in the middle of this call.
            Some(0) => return,
            Some(known) => known,
            // SAFETY: passed on to the caller.
            None => unsafe { learn(None, name(), category) },
        };
        if known as u32 != 0 && !layout_in(known).is_empty() {
            // SAFETY: passed on to the caller.
            unsafe { arguments.record(layout_in(known), known as u32, category, guest) };
        }
        if known & HAS_BLOCK != 0
            // SAFETY: passed on to the caller.
            && let Some((address, bytes)) = unsafe { arguments.block(layout_in(known)) }
        {
            (guest.block)(address, bytes);
        }
        (guest.end)(known as u32, if known & LAUNCHES == 0 { 0 } else { correlation });
    }
}
