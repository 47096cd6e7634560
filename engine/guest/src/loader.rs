//! Has the collector patch the libraries that are opened later, before any of their code runs.
//!
//! The loader calls an empty function for debuggers whenever its list of libraries has changed, and
//! that function is made to jump here. Wrapping `dlopen` instead would change where it searches.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use core::{iter, ptr};

use rocsys_abi::handshake::{Message, socket_name};

use crate::process::Process;
use crate::record::Writer;
use crate::sys::{Descriptor, Errno};
use crate::{
    call_path, code, handshake_client, library_names, linker, module, runtimes, thread, tracing,
    unwind, x86_64,
};

const RT_CONSISTENT: c_int = 0;

/// `struct r_debug`
#[repr(C)]
struct Debug {
    version: c_int,
    first: *const Link,
    hook: usize,
    state: c_int,
}

/// The start of `struct link_map`.
#[repr(C)]
struct Link {
    bias: u64,
    name: AtomicPtr<c_char>,
    dynamic: u64,
    next: *const Link,
}

impl Link {
    fn name(&self) -> &[u8] {
        // SAFETY: the loader gives each library a C string.
        unsafe { CStr::from_ptr(self.name.load(Relaxed)) }.to_bytes()
    }
}

static DEBUG: AtomicPtr<Debug> = AtomicPtr::new(ptr::null_mut());
/// How long the list was. New libraries go at its end.
static KNOWN: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// The list must not change while the result is used.
unsafe fn links(debug: &Debug) -> impl Iterator<Item = &Link> {
    // SAFETY: passed on to the caller.
    let link = |pointer: *const Link| unsafe { pointer.as_ref() };
    iter::successors(link(debug.first), move |before| link(before.next))
}

/// rocsys's libraries are never closed, so the loader does not free their names.
fn rename<'a>(process: &Process, links: impl Iterator<Item = &'a Link>) {
    let mut new_name = library_names::renamer(process);
    for link in links {
        new_name(link.name()).inspect(|name| link.name.store(name.cast_mut(), Relaxed));
    }
}

/// For those that are loaded already.
pub fn rename_own_libraries(process: &Process) -> Option<()> {
    // SAFETY: that is the variable's type, and the list is locked.
    unsafe {
        let debug = linker::libc_function::<*mut Debug>(c"_r_debug", x86_64::FIRST_GLIBC)?;
        module::while_list_is_locked(&mut || rename(process, links(&*debug)));
    }
    Some(())
}

/// If this fails, later libraries are only counted. Returns what [`code::hook`] does.
pub fn watch() -> Option<[u64; 2]> {
    // SAFETY: that is the variable's type, and the function that it names is empty.
    unsafe {
        let debug = linker::libc_function::<*mut Debug>(c"_r_debug", x86_64::FIRST_GLIBC)?;
        DEBUG.store(debug, Relaxed);
        module::while_list_is_locked(&mut || KNOWN.store(links(&*debug).count(), Relaxed));
        let patch =
            x86_64::divert_empty_function((*debug).hook, list_changes as *const () as usize)?;
        code::hook((*debug).hook, patch)
    }
}

/// The loader calls this with its lock held.
extern "C" fn list_changes() {
    // SAFETY: `watch` has stored it, and the lock keeps the list as it is.
    let debug = unsafe { &*DEBUG.load(Relaxed) };
    let Some(process) = tracing::traced().filter(|_| debug.state == RT_CONSISTENT) else { return };
    // SAFETY: as above.
    let all = || unsafe { links(debug) };
    let count = all().count();
    let known = KNOWN.swap(count, Relaxed);
    let thread = thread::current();
    if count < known {
        let is_loaded = |bias| all().any(|link| link.bias == bias);
        unwind::forget_transient_regions(is_loaded);
        call_path::forget_closed(is_loaded);
    }
    if count <= known
        || thread.meter.is_opening()
        || thread.is_borrowed(process)
        || process.collector_is_gone()
    {
        return;
    }
    runtimes::wrap_modules(process, known);
    let start_ns = process.monotonic_ns();
    let offered = offer(process, all().skip(known));
    rename(process, all().skip(known));
    if process.abandon_if_held_up(offered).is_ok() {
        process.initial_modules.fetch_add((count - known) as u64, Relaxed);
    }
    process.control.stalled_ns.fetch_add(process.monotonic_ns().wrapping_sub(start_ns), Relaxed);
    Writer::report_overhead(process, start_ns);
}

fn offer<'a>(process: &Process, mut links: impl Iterator<Item = &'a Link>) -> Result<(), Errno> {
    let socket = Descriptor::connect(&socket_name(process.socket_number), process.collector_pid)?;
    socket.send(
        &Message::Opened { token: process.token, image: process.identity.image.into() }.encode(),
    )?;
    links.try_for_each(|link| {
        let dynamic = link.dynamic.wrapping_sub(link.bias);
        handshake_client::announce(&socket, link.bias, dynamic, link.name())
    })?;
    handshake_client::obey(&socket).map(drop)
}
