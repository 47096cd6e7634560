//! The callers of a vendor's function, as annotations of its region.

use std::ffi::c_void;
use std::sync::OnceLock;

use rocsys_abi::event::Note;
use rocsys_abi::gpu::{Functions, category, is_own_code};

use super::guest;

const MAX_FRAMES: usize = 16;

unsafe extern "C" {
    safe fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, &mut Callers) -> i32,
        callers: &mut Callers,
    ) -> i32;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// An address within each call, the innermost first.
#[derive(Default)]
#[repr(C)]
struct Callers {
    addresses: [usize; MAX_FRAMES],
    count: usize,
}

unsafe extern "C" fn visit(frame: *mut c_void, callers: &mut Callers) -> i32 {
    const GO_ON: i32 = 0;
    const STOP: i32 = 4;
    // SAFETY: the unwinder has passed this frame.
    let address = unsafe { _Unwind_GetIP(frame) };
    let is_ours = is_own_code(address) || guest().is_some_and(|it| (it.is_own_code)(address));
    if address != 0 && !is_ours {
        callers.addresses[callers.count] = address - 1;
        callers.count += 1;
    }
    if callers.count < MAX_FRAMES { GO_ON } else { STOP }
}

/// Begins a region. The callers are found and named before it, so that this is no part of its time.
#[cold]
pub fn begin(guest: &Functions, name: u32) {
    static KEYS: OnceLock<[u32; MAX_FRAMES]> = OnceLock::new();
    let key = |depth: usize| {
        let mut text = *b"frame#00";
        text[6] += depth as u8 / 10;
        text[7] += depth as u8 % 10;
        (guest.name)(&text, category::HIP)
    };
    let (keys, mut callers) = (KEYS.get_or_init(|| std::array::from_fn(key)), Callers::default());
    (guest.unseen)(&mut || _ = _Unwind_Backtrace(visit, &mut callers));
    let mut places = [0; MAX_FRAMES];
    for depth in 0..callers.count {
        places[depth] = (guest.place)(keys[depth], callers.addresses[depth]);
    }
    (guest.begin)(name, name);
    for (&key, &place) in keys.iter().zip(&places[..callers.count]) {
        (guest.annotate)(name, key, Note::PLACE, place.into());
    }
}
