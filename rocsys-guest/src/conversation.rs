//! Tells the collector of the modules, and has its commands carried out.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicU64;
use core::{ptr, slice};

use rocsys_format::handshake::{MESSAGE_BYTES, Message};

use crate::process::TRACING;
use crate::sys::{self, Descriptor, Errno};
use crate::{install, wrap, x86_64};

/// Lists the modules, then obeys until the collector says to start.
pub fn converse(socket: &Descriptor) -> Result<Message, Errno> {
    let mut listed = Ok(());
    for_each_module(&mut |module| listed = listed.and_then(|()| describe(socket, module)));
    listed.and_then(|()| obey(socket))
}

pub fn receive(socket: &Descriptor) -> Result<Message, Errno> {
    let mut bytes = [0; MESSAGE_BYTES];
    socket.receive(&mut bytes)?;
    Message::decode(&bytes).ok_or(sys::EPIPE)
}

/// For when the modules are listed. Returns the first message that is no command.
pub fn obey(socket: &Descriptor) -> Result<Message, Errno> {
    let thread = x86_64::current_thread();
    let offset =
        |field: *const AtomicU64| (field as usize).wrapping_sub(x86_64::thread_pointer()) as u64;
    let (running, counts, ring) =
        (TRACING.running.as_ptr() as u64, offset(&thread.counts), offset(&thread.fast_ring));
    socket.send(&Message::Ready { running, counts, ring }.encode())?;
    loop {
        let result = match receive(socket)? {
            Message::Reserve { size, lowest, highest, module } => {
                install::reserve(size as usize, lowest as usize, highest as usize, module as usize)
            }
            // SAFETY: the collector names memory that it reserved, or the stubs of a rewritten file.
            Message::Stubs { address, size, lasts } => unsafe {
                install::stubs(socket, address as usize, size as usize, lasts)?
            },
            // SAFETY: the collector patches only modules listed above, and none that is running.
            Message::Patch { bias, count } => unsafe {
                install::patches(socket, bias as usize, count as usize)?
            },
            last => return Ok(last),
        };
        socket
            .send(&Message::Reply(result.map_or_else(|error| -error.0, |ok| ok as i64)).encode())?;
    }
}

fn describe(socket: &Descriptor, module: &LoadedModule) -> Result<(), Errno> {
    const PT_DYNAMIC: u32 = 2;
    // SAFETY: the loader describes each module with a C string and its program headers.
    let (name, headers) = unsafe {
        let headers = slice::from_raw_parts(module.headers, module.header_count.into());
        (CStr::from_ptr(module.name).to_bytes(), headers)
    };
    let dynamic = headers.iter().find(|header| header.kind == PT_DYNAMIC);
    announce(socket, module.bias, dynamic.map_or(0, |header| header.address), name)
}

pub fn announce(socket: &Descriptor, bias: u64, dynamic: u64, name: &[u8]) -> Result<(), Errno> {
    socket.send(&Message::Module { bias, dynamic, name_len: name.len() as u64 }.encode())?;
    socket.send(name)
}

/// In place of [`loads_so_far`], where the loader's lock may be held by a thread that is gone.
pub const UNKNOWN_LOADS: u64 = 1 << 62;

/// How many modules the loader has ever loaded.
pub fn loads_so_far() -> u64 {
    let mut loads = 0;
    for_each_module(&mut |module| loads = module.loads);
    loads
}

/// Runs `action` once, while no thread can load or unload a module.
pub fn while_list_is_locked(action: &mut dyn FnMut()) {
    let mut action = Some(action);
    for_each_module(&mut |_| _ = action.take().map(|action| action()));
}

/// `Elf64_Phdr`
#[repr(C)]
struct ProgramHeader {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    rest: [u64; 4],
}

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct LoadedModule {
    bias: u64,
    name: *const c_char,
    headers: *const ProgramHeader,
    header_count: u16,
    loads: u64,
}

fn for_each_module(mut visit: &mut dyn FnMut(&LoadedModule)) {
    type Visit<'a> = &'a mut dyn FnMut(&LoadedModule);
    type Callback = unsafe extern "C" fn(&LoadedModule, usize, *mut c_void) -> c_int;
    type Iterate = unsafe extern "C" fn(Callback, *mut c_void) -> c_int;
    unsafe extern "C" fn callback(module: &LoadedModule, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: this is the pointer given below.
        unsafe { (*visit.cast::<Visit<'_>>())(module) };
        0
    }
    // SAFETY: that is its type.
    let found = unsafe { wrap::libc_function::<Iterate>(c"dl_iterate_phdr", x86_64::FIRST_GLIBC) };
    let Some(iterate) = found else { return };
    // SAFETY: `visit` outlives the call.
    unsafe { iterate(callback, ptr::from_mut(&mut visit).cast()) };
}
