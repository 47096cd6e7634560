//! Names calls after the place in their caller. Where the interpreter makes calls without the
//! native stack, a sample has no other way to learn the lines of the callers.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rocsys_abi::Category;
use rocsys_recorder::{Name, Recorder};

use crate::protocol::Call;

const SLOT_BITS: u32 = 12;

/// A function and a site, and the name of both. The interpreter's lock keeps the two together.
static CACHE: [(AtomicU64, AtomicU32); 1 << SLOT_BITS] =
    [const { (AtomicU64::new(0), AtomicU32::new(0)) }; _];

#[inline]
pub fn name_at(function: Name, site: u32, recorder: Recorder) -> Name {
    let key = u64::from(function.to_bits()) << 32 | u64::from(site);
    let slot = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
    let (cached_key, name) = &CACHE[slot as usize];
    if cached_key.load(Relaxed) != key {
        name.store(new_name(function, Some(site), String::new(), recorder).to_bits(), Relaxed);
        cached_key.store(key, Relaxed);
    }
    Name::from_bits(name.load(Relaxed))
}

#[cold]
pub fn new_name(function: Name, site: Option<u32>, label: String, recorder: Recorder) -> Name {
    if function == Name::default() {
        return function;
    }
    let call = Call { function: function.to_bits(), site, label };
    recorder.name(&call.to_bytes(), Category::PYTHON)
}
