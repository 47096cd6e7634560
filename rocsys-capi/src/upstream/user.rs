//! Upstream's user library: a table of callbacks, which a recording fills and a program may edit.

use std::ffi::{c_char, c_int};
use std::mem::transmute_copy;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use rocsys_abi::Category;
use rocsys_recorder::{FrontEnd, Recorder, Switch};

use super::annotation::Annotation;
use super::dl;
use super::status::{BAD_VALUE, INTERNAL, INVALID_CATEGORY, NO_BINDING, SUCCESS};

const SLOTS: usize = 10;

/// `rocprofsys_user_callbacks_t`
#[repr(C)]
pub struct Callbacks([usize; SLOTS]);

static TABLE: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];

fn table() -> Callbacks {
    Callbacks(TABLE.each_ref().map(|slot| slot.load(Acquire)))
}

/// Gives each function its slot, and the callback that a recording puts there.
macro_rules! slots {
    ($($slot:literal: $name:ident($($argument:ident: $type:ty),*) => $own:expr;)*) => {
        super::exports! {$(
            fn $name($($argument: $type),*) -> c_int {
                type Callback = Option<unsafe extern "C" fn($($type),*) -> c_int>;
                // SAFETY: the slot is null or has such a function, whose conditions are the same.
                let result = unsafe { transmute_copy::<usize, Callback>(&TABLE[$slot].load(Acquire)).map(|callback| callback($($argument),*)) };
                result.map_or(NO_BINDING, |result| if result == 0 { SUCCESS } else { INTERNAL })
            }
        )*}

        /// Fills the slots that the program has left empty.
        pub fn bind_callbacks() {$({
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
            unsafe extern "C" fn own($($argument: $type),*) -> c_int {
                // SAFETY: each passes its arguments to a function with the same conditions.
                unsafe { $own };
                SUCCESS
            }
            let _ = TABLE[$slot].compare_exchange(0, own as *const () as usize, Release, Acquire);
        })*}
    };
}

fn switch(switches: &[Switch], is_on: bool) {
    Recorder::find()
        .inspect(|recorder| switches.iter().for_each(|&switch| recorder.switch(switch, is_on)));
}

const THIS_THREAD: &[Switch] = &[Switch::ThreadFunctions];
const WITH_NEW_THREADS: &[Switch] = &[Switch::ThreadFunctions, Switch::NewThreadFunctions];
const USER: u32 = Category::USER.number();

slots! {
    0: user_start_trace() => switch(WITH_NEW_THREADS, true);
    1: user_stop_trace() => switch(WITH_NEW_THREADS, false);
    2: user_start_thread_trace() => switch(THIS_THREAD, true);
    3: user_stop_thread_trace() => switch(THIS_THREAD, false);
    4: user_push_region(name: *const c_char) => dl::push_region(name);
    5: user_pop_region(name: *const c_char) => dl::pop_region(name);
    6: user_progress(name: *const c_char) => dl::progress(name);
    7: user_push_annotated_region(name: *const c_char, annotations: *const Annotation, count: usize)
        => dl::push_category_region(USER, name, annotations, count);
    8: user_pop_annotated_region(name: *const c_char, annotations: *const Annotation, count: usize)
        => dl::pop_category_region(USER, name, annotations, count);
    9: user_annotated_progress(name: *const c_char, annotations: *const Annotation, count: usize)
        => dl::annotated_progress(name, annotations, count);
}

super::exports! {
    fn user_configure(mode: c_int, given: Callbacks, before: *mut Callbacks) -> c_int {
        let choose: fn(usize, usize) -> usize = match mode {
            0 => |old, new| if new == 0 { old } else { new },
            1 => |_, new| new,
            2 => |old, new| if new == old { old } else { 0 },
            _ => return INVALID_CATEGORY,
        };
        // SAFETY: it has the same conditions.
        unsafe { user_get_callbacks(before) };
        TABLE.iter().zip(given.0).for_each(|(slot, new)| slot.store(choose(slot.load(Acquire), new), Release));
        SUCCESS
    }

    fn user_get_callbacks(callbacks: *mut Callbacks) -> c_int {
        if callbacks.is_null() {
            return BAD_VALUE;
        }
        // SAFETY: the caller has room for a table.
        unsafe { callbacks.write(table()) };
        SUCCESS
    }

    fn user_error_string(status: c_int) -> *const c_char {
        let text = match status {
            SUCCESS => c"Success",
            NO_BINDING => c"No function is bound; run the program under rocsys",
            BAD_VALUE => c"An argument has a bad value",
            INVALID_CATEGORY => c"There is no such category or mode",
            INTERNAL => c"The bound function failed",
            _ => c"There is no such error",
        };
        text.as_ptr()
    }
}
