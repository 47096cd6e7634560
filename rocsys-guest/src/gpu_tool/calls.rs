//! The calls of a vendor's interface, by their numbers.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_format::gpu::category;
use rocsys_format::runtimes::wanted;

use super::{callers, guest, name_of};

/// A call with any of these in its name may start work on a device. HSA rings a queue's bell by a signal.
const STARTS_WORK: [&str; 7] =
    ["Launch", "Memcpy", "Memset", "Prefetch", "async_copy", "memory_copy", "signal_store"];
const LAUNCHES: u64 = 1 << 32;
const WITH_CALLERS: u64 = 1 << 33;

/// Each has the id of its name, and perhaps [`LAUNCHES`] and [`WITH_CALLERS`].
pub struct Calls([AtomicU64; 2048]);

/// # Safety
/// The name must be a C string or null.
#[cold]
unsafe fn learn(place: Option<&AtomicU64>, name: *const c_char, category: u32) -> u64 {
    // SAFETY: passed on to the caller.
    let (id, text) = unsafe {
        (name_of(name, category), (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy()))
    };
    let launches = text.is_some_and(|text| STARTS_WORK.iter().any(|it| text.contains(it)));
    let has_callers = category == category::HIP
        && guest().is_some_and(|guest| (guest.wanted)() & wanted::HIP_CALLERS != 0);
    let known = u64::from(id)
        | if launches { LAUNCHES } else { 0 }
        | if has_callers && id != 0 { WITH_CALLERS } else { 0 };
    place.inspect(|place| place.store(known, Relaxed));
    known
}

impl Calls {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 2048])
    }

    /// Records the start or the end of a call.
    ///
    /// # Safety
    /// `name` must give a C string or null.
    #[inline]
    pub unsafe fn tell(
        &self,
        number: u32,
        is_start: bool,
        correlation: u64,
        category: u32,
        name: impl FnOnce() -> *const c_char,
    ) {
        let (Some(guest), place) = (guest(), self.0.get(number as usize)) else { return };
        let known = match place.map(|it| it.load(Relaxed)) {
            Some(known @ 1..) => known,
            // The runtime may have started its tool in the middle of this call.
            Some(0) if !is_start => return,
            // SAFETY: passed on to the caller.
            _ => unsafe { learn(place, name(), category) },
        };
        match is_start {
            true if known & WITH_CALLERS != 0 => callers::begin(guest, known as u32),
            true => (guest.begin)(known as u32, known as u32),
            false => (guest.end)(known as u32, if known & LAUNCHES == 0 { 0 } else { correlation }),
        }
    }
}
