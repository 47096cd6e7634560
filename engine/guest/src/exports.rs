//! The table of functions that a program finds in the guest.

use rocsys_abi::api::Functions;

use crate::api::{is_recording, name, note, pop, pop_text, push, push_text, switch};
use crate::{start, thread};

#[cfg_attr(guest_image, unsafe(no_mangle))]
#[allow(non_upper_case_globals)]
pub static rocsys_guest_1: Functions = Functions {
    name,
    push,
    pop,
    push_text,
    pop_text,
    note,
    switch,
    is_recording,
    counts_allocations,
    allocated_bytes,
    join: start::join,
    leave: start::finish,
};

/// False too if the program has an allocator that comes before the guest's wrappers.
extern "C" fn counts_allocations() -> bool {
    #[cfg(counts_allocations)]
    return crate::allocations::are_counted();
    #[cfg(not(counts_allocations))]
    false
}

extern "C" fn allocated_bytes() -> u64 {
    thread::current().allocated_bytes.get()
}
