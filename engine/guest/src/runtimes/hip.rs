//! Loads the tool for GPUs when a runtime of ROCm offers itself to profilers, or else when a program
//! first calls HIP, whose older versions do not.

use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use rocsys_abi::Category;
use rocsys_abi::runtimes::{trouble, wanted};

use super::bind::Binder;
use super::gpu;
use super::wrapper::{Call, WrapperSpec};

/// A program that has a kernel calls the first before `main`. Any other starts with one of the rest.
const FIRST_CALLS: &str = "__hipRegisterFatBinary hipInit hipGetDeviceCount hipGetDevice hipSetDevice hipDeviceGet
    hipGetDeviceProperties hipGetDevicePropertiesR0600 hipDeviceGetAttribute hipRuntimeGetVersion hipDriverGetVersion
    hipMalloc hipHostMalloc hipMallocManaged hipStreamCreate hipStreamCreateWithFlags hipEventCreate hipModuleLoad
    hipModuleLoadData hipDeviceSynchronize hipMemGetInfo";
const REGISTER: &str = "rocprofiler_register_library_api_table";
const SET_HOOK: &str = "hipRegisterTracerCallback";

/// The real function of that name, or 0.
static SETTER: AtomicUsize = AtomicUsize::new(0);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub fn wrap(binder: &mut Binder<'_>) {
    if binder.wants(wanted::ROCM) {
        binder.wrap_each(REGISTER, WrapperSpec::new(register, "", Category::HIP));
    }
    if binder.wants(wanted::ROCM) && binder.defines("hipApiName") && binder.defines("hipMalloc") {
        SETTER.store(binder.tables.address_of(SET_HOOK).unwrap_or(0), Relaxed);
        binder.wrap_each(FIRST_CALLS, WrapperSpec::new(start, "", Category::HIP));
        binder.wrap_each(SET_HOOK, WrapperSpec::new(give_way, "", Category::HIP));
    }
}

fn register(call: &Call) -> usize {
    type Around = Option<fn(usize, &mut dyn FnMut())>;
    // SAFETY: the tool's function has this type.
    let around: Around = unsafe { transmute(gpu::of_tool(c"rocsys_register_rocm".as_ptr())) };
    let mut status = 0;
    let mut run = || status = call.run();
    match around {
        Some(around) => around(call.function(), &mut run),
        None => {
            super::tell_of(trouble::GPU_TOOL_NOT_LOADED);
            run();
        }
    }
    status
}

/// Threads that come at once all start it, since one that waited might hold the loader's lock.
fn start(call: &Call) -> usize {
    if !HAS_STARTED.load(Relaxed) {
        // SAFETY: the tool's function has this type.
        let start: Option<extern "C" fn(usize, usize)> =
            unsafe { transmute(gpu::of_tool(c"rocsys_trace_hip".as_ptr())) };
        match start {
            Some(start) => start(call.function(), SETTER.load(Relaxed)),
            None => super::tell_of(trouble::GPU_TOOL_NOT_LOADED),
        }
        HAS_STARTED.store(true, Relaxed);
    }
    call.run()
}

/// The hook has one owner.
fn give_way(call: &Call) -> usize {
    HAS_STARTED.store(true, Relaxed);
    super::tell_of(trouble::OTHER_GPU_TOOL);
    call.run()
}
