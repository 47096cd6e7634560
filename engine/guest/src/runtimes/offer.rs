//! Offers rocsys's tools to the runtimes that ask the environment for one.
//!
//! Kokkos and NVTX are mostly linked into the program, so nothing tells of them until they ask. The
//! environment itself stays as it is. CUDA's driver is offered its tool too, but need not ask in this way.

use core::ffi::{CStr, c_char};
use core::fmt::Write;
use core::slice;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32};

use rocsys_abi::Category;
use rocsys_abi::runtimes::{trouble, wanted};

use super::bind::Binder;
use super::wrapper::{Call, WrapperSpec};
use crate::module::{Module, for_each_module};
use crate::process::Process;
use crate::sys::{self, Text};

const OLDER_OF_KOKKOS: &CStr = c"KOKKOS_PROFILE_LIBRARY";
const NEWER_OF_KOKKOS: &CStr = c"KOKKOS_TOOLS_LIBS";
const OF_HSA: &CStr = c"HSA_TOOLS_LIB";
const VARIABLES: [(&CStr, u32); 6] = [
    (OLDER_OF_KOKKOS, wanted::KOKKOS),
    (NEWER_OF_KOKKOS, wanted::KOKKOS),
    (c"NVTX_INJECTION64_PATH", wanted::NVTX),
    (c"CUDA_INJECTION64_PATH", wanted::CUDA),
    (OF_HSA, wanted::HSA_CALLS),
    (c"PYTHONPATH", wanted::PYTHON),
];

pub fn wrap(binder: &mut Binder<'_>) {
    if VARIABLES.iter().any(|&(_, bit)| binder.wants(bit)) && binder.is_c_library() {
        binder.wrap_each("getenv secure_getenv", WrapperSpec::new(answer, "", Category::KOKKOS));
    }
}

fn caller_is(call: &Call, test: impl Fn(&Module) -> bool) -> bool {
    let mut is_so = false;
    for_each_module(&mut |module| is_so |= module.contains(call.site()) && test(module));
    is_so
}

/// Such a Kokkos complains of the older one.
fn knows_newer_variable(module: &Module) -> bool {
    let name = NEWER_OF_KOKKOS.to_bytes();
    module
        .read_only_segments()
        .any(|bytes| bytes.windows(name.len()).any(|it| it[0] == b'K' && it == name))
}

/// Whether to answer Kokkos's question for this variable, to which the environment has no answer.
unsafe fn is_safe_for_kokkos(call: &Call, name: &CStr) -> bool {
    let other = if name == OLDER_OF_KOKKOS { NEWER_OF_KOKKOS } else { OLDER_OF_KOKKOS };
    // SAFETY: the argument is a C string, and so is what replaces it.
    unsafe { call.replace(0, other.as_ptr() as usize) };
    call.run() == 0 && !(name == OLDER_OF_KOKKOS && caller_is(call, knows_newer_variable))
}

/// The path of one of the collector's descriptors, or 0.
fn path_to(holder: u32, descriptor: &AtomicU32, place: &'static [AtomicU8; 48]) -> usize {
    let mut bytes = [0; 48];
    let _ = write!(Text::new(&mut bytes), "/proc/{holder}/fd/{}", descriptor.load(Relaxed));
    place.iter().zip(bytes).for_each(|(place, byte)| place.store(byte, Relaxed));
    // After a change of user, a runtime would stop at a library that it cannot open.
    if sys::is_readable(place.as_ptr().cast()) { place.as_ptr() as usize } else { 0 }
}

static PATHS: [[AtomicU8; 48]; 3] = [const { [const { AtomicU8::new(0) }; 48] }; 3];

/// The path of the tool for GPU runtimes, or 0.
pub fn gpu_tool(process: &Process) -> usize {
    path_to(process.holder_pid, &process.control.gpu_tool, &PATHS[1])
}

/// The value of `PYTHONPATH`, with the archive in front. An interpreter asks once, so it is not freed.
///
/// # Safety
/// The value must be a C string or null.
unsafe fn with_archive(call: &Call, value: usize, process: &Process) -> Option<usize> {
    let is_interpreter = |module: &Module| {
        module.tables().is_some_and(|it| it.address_of("Py_Initialize").is_some())
    };
    caller_is(call, is_interpreter).then_some(())?;
    let archive = path_to(process.holder_pid, &process.control.python_tool, &PATHS[2]);
    // SAFETY: both are C strings or null, and the new memory has room for them.
    unsafe {
        let [archive, value] = [archive, value]
            .map(|it| if it == 0 { &[] } else { CStr::from_ptr(it as _).to_bytes() });
        let size = Some(archive.len() + value.len() + 2).filter(|_| !archive.is_empty())?;
        let mut text =
            Text::new(slice::from_raw_parts_mut(sys::map_private(None, size).ok()? as _, size));
        // An empty entry would stand for the working directory.
        let parts = [archive, if value.is_empty() { b"" } else { b":" }, value];
        parts
            .iter()
            .try_for_each(|part| text.push(part))
            .and_then(|()| text.end())
            .ok()
            .map(|it| it as usize)
    }
}

unsafe fn answer(call: &Call) -> usize {
    let value = call.run();
    // SAFETY: the argument is a C string.
    let name = unsafe { CStr::from_ptr(call.argument(0) as *const c_char) };
    let Some(&(name, bit)) = VARIABLES.iter().find(|it| it.0 == name) else { return value };
    let Some(process) = super::recording(bit).filter(|it| !it.collector_is_gone()) else {
        return value;
    };
    if bit == wanted::PYTHON {
        // SAFETY: that is what `getenv` returns.
        return unsafe { with_archive(call, value, process) }.unwrap_or(value);
    }
    // HSA may have several tools, of which `librocsys.so` may be one.
    if value != 0 && bit != wanted::KOKKOS && name != OF_HSA {
        super::tell_of(trouble::OTHER_GPU_TOOL);
    }
    // SAFETY: this is a call of `getenv`.
    if value != 0 || bit == wanted::KOKKOS && !unsafe { is_safe_for_kokkos(call, name) } {
        return value;
    }
    match bit {
        wanted::KOKKOS => path_to(process.holder_pid, &process.control.kokkos_tool, &PATHS[0]),
        _ => gpu_tool(process),
    }
}
