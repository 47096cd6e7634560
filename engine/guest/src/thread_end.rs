//! Announces the end of a thread, and frees what it has.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Relaxed, Release};

use rocsys_abi::event::{Kind, Tag};

use crate::thread::{KEY, SET_KEY, watch_this_thread};
use crate::{linker, measure, thread, tracing, x86_64};

pub fn watch_endings() -> Option<()> {
    type Create = unsafe extern "C" fn(*mut u32, extern "C" fn(*mut c_void)) -> i32;
    // glibc allocates to store the value of a later key.
    const KEYS_WITHOUT_ALLOCATION: u32 = 32;
    // SAFETY: that is its type, and the other is only taken as an address.
    let (create, set) = unsafe {
        (
            linker::libc_function::<Create>(c"pthread_key_create", x86_64::FIRST_GLIBC)?,
            linker::libc_function(c"pthread_setspecific", x86_64::FIRST_GLIBC)?,
        )
    };
    // SAFETY: the key is valid for the write, and the guest is never unloaded.
    let created = unsafe { create(KEY.as_ptr(), thread_ends) } == 0;
    (created && KEY.load(Relaxed) < KEYS_WITHOUT_ALLOCATION).then(|| SET_KEY.store(set, Release))
}

/// The components stay open for the other destructors, by asking for further rounds of them.
extern "C" fn thread_ends(_: *mut c_void) {
    const LAST_ROUND: u8 = 3;
    let thread = thread::current();
    let round = thread.endings.replace(thread.endings.get() + 1);
    if round == 0 {
        measure::event(Tag::new(Kind::ThreadEnd, 0), 0);
    }
    thread.exec_room.free();
    thread.runtimes.free();
    if let Some(meter) = tracing::traced().and_then(|process| process.meter.as_ref()) {
        if round + 1 < LAST_ROUND { watch_this_thread() } else { thread.meter.close(meter) }
    }
}
