//! libpfm4, which knows the native names of most processors. It is loaded at run time, and never unloaded.

use std::ffi::{CString, c_char, c_int};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::perf::{Mode, PerfEvent};

const SUCCESS: c_int = 0;
const PLM_USER: c_int = 0x08;
const OS_PERF_EVENT: c_int = 1;
const EXCLUDE_USER: u64 = 1 << 4;
const EXCLUDE_KERNEL: u64 = 1 << 5;

/// `struct perf_event_attr`, with room for any later fields.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sampling: [u64; 3],
    flags: u64,
    wakeup: u64,
    more: [u64; 2],
    rest: [u64; 23],
}

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct Request {
    attributes: *mut Attributes,
    full_name: *mut *mut c_char,
    size: usize,
    results: [c_int; 4],
}

type Encode = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Request) -> c_int;

/// The lock is there because the library promises nothing to threads.
static ENCODE: LazyLock<Option<Mutex<Encode>>> = LazyLock::new(|| {
    // SAFETY: the library is trusted like any that the program links, and these are its functions' types.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new("libpfm.so.4").ok()?));
        let start = library.get::<unsafe extern "C" fn() -> c_int>("pfm_initialize").ok()?;
        let encode = *library.get::<Encode>("pfm_get_os_event_encoding").ok()?;
        (start() == SUCCESS).then_some(Mutex::new(encode))
    }
});

pub fn is_installed() -> bool {
    ENCODE.is_some()
}

pub fn encode(name: &str) -> Option<PerfEvent> {
    let (name, mut attributes) = (CString::new(name).ok()?, Attributes::default());
    let mut request = Request {
        attributes: &mut attributes,
        full_name: std::ptr::null_mut(),
        size: size_of::<Request>(),
        results: [0; 4],
    };
    let encode = ENCODE.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the name is a C string, and both structures are valid for their sizes.
    (unsafe { encode(name.as_ptr(), PLM_USER, OS_PERF_EVENT, &mut request) } == SUCCESS)
        .then_some(())?;
    let Attributes { kind, config, flags, more, .. } = attributes;
    let mode = Mode::of(flags & EXCLUDE_USER == 0, flags & EXCLUDE_KERNEL == 0);
    Some(PerfEvent { more, mode, ..PerfEvent::new(kind, config) })
}
