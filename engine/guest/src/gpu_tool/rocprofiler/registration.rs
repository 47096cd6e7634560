//! Makes this a tool of rocprofiler-sdk, and has the runtimes' calls handed over to that.
//!
//! The SDK does not ask `getenv` for its tools, so it is told directly.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{env, mem};

use rocsys_abi::runtimes::trouble;

use super::super::system::{self, Library};
use super::super::{guest, libraries};

/// With these, rocprofiler-register loads the SDK and hands it a runtime's table of functions.
const VARIABLES: [&str; 2] = ["ROCPROFILER_REGISTER_LIBRARY", "ROCPROFILER_REGISTER_FORCE_LOAD"];

/// The path of the SDK, once that has been found.
static PATH: OnceLock<PathBuf> = OnceLock::new();
/// How many registrations are under way, and the values that the variables had before.
static UNDER_WAY: Mutex<(u32, [Option<OsString>; 2])> = Mutex::new((0, [None, None]));

pub fn sdk() -> Option<Library> {
    PATH.get().and_then(Library::loaded)
}

fn set(values: [Option<OsString>; 2]) {
    for (name, value) in VARIABLES.into_iter().zip(values) {
        // SAFETY: no way to tell ROCm is without this race with `getenv`, and the SDK has it too.
        unsafe { value.map_or_else(|| env::remove_var(name), |value| env::set_var(name, value)) }
    }
}

/// A child that inherited the variables would abort where it could not load the SDK, so they are
/// set only meanwhile.
fn with_variables(path: &Path, action: impl FnOnce()) {
    let lock = || UNDER_WAY.lock().unwrap_or_else(PoisonError::into_inner);
    let mut under_way = lock();
    if under_way.0 == 0 {
        under_way.1 = VARIABLES.map(env::var_os);
        set([Some(path.into()), Some("1".into())]);
    }
    under_way.0 += 1;
    drop(under_way);
    action();
    let mut under_way = lock();
    under_way.0 -= 1;
    if under_way.0 == 0 {
        set(mem::take(&mut under_way.1));
    }
}

fn find(address: usize) -> Option<PathBuf> {
    // SAFETY: any address is such a pointer.
    let entry =
        |library: Library| unsafe { library.find::<*const ()>(c"rocprofiler_force_configure") };
    let paths = libraries::rocprofiler(system::path_around(address));
    system::path_around(paths.iter().find_map(|path| entry(Library::open(path)?))? as usize)
}

fn configure() -> Result<(), u32> {
    let library = sdk().ok_or(trouble::NO_ROCPROFILER)?;
    let status =
        function!(library, c"rocprofiler_force_configure": *const ())(super::configure as _);
    // It refuses once it has started for another tool.
    (status == 0).then_some(()).ok_or(trouble::OTHER_GPU_TOOL)
}

/// Runs what may register a runtime. The address is in a library of the same ROCm.
#[cfg_attr(guest_image, unsafe(export_name = "rocsys_register_rocm"))]
pub fn around(address: usize, register: &mut dyn FnMut()) {
    // A thread that waited for another here might hold the loader's lock.
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let first = guest().filter(|_| !HAS_BEGUN.swap(true, Relaxed));
    first.inspect(|guest| match find(address) {
        Some(path) => _ = PATH.set(path),
        None => (guest.trouble)(trouble::NO_ROCPROFILER),
    });
    let Some(path) = PATH.get() else { return register() };
    with_variables(path, || {
        first.map(|guest| configure().map_err(guest.trouble));
        register();
    });
}
