//! Starts the tool for GPUs once CUDA's driver has started, unless the driver has loaded it.

use core::ffi::CStr;
use core::mem::transmute;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::runtimes::{trouble, wanted};

use super::bind::{self, Binder};
use super::gpu;
use super::gpu::CLAIMS_OF_CUPTI;
use super::wrapper::{Call, Handler, WrapperSpec};
use crate::x86_64;

fn spec(handler: Handler, label: &'static str) -> WrapperSpec {
    WrapperSpec::new(handler, label, Category::HIP)
}

pub fn wrap(binder: &mut Binder<'_>) {
    if binder.wants(wanted::CUDA) {
        binder.wrap_each("cuptiActivityRegisterCallbacks", spec(claim, ""));
        binder.wrap_each("cuInit", spec(initialize, ""));
        binder.wrap_each("cuGetProcAddress cuGetProcAddress_v2", spec(look_up, ""));
    }
}

/// CUPTI gives its records to whoever has asked last, such as `torch.profiler`.
fn claim(call: &Call) -> usize {
    if CLAIMS_OF_CUPTI.fetch_add(1, Relaxed) > 0 {
        super::tell_of(trouble::OTHER_GPU_TOOL);
    }
    call.run()
}

fn initialize(call: &Call) -> usize {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    let status = call.run();
    if status as i32 == 0 && !HAS_STARTED.swap(true, Relaxed) {
        // SAFETY: the tool's function has this type.
        let start: Option<extern "C" fn()> =
            unsafe { transmute(gpu::of_tool(c"rocsys_trace_cuda".as_ptr())) };
        start.map_or_else(|| super::tell_of(trouble::GPU_TOOL_NOT_LOADED), |start| start());
    }
    status
}

/// The runtime gets the driver's functions in this way, and this one too.
unsafe fn look_up(call: &Call) -> usize {
    let status = call.run();
    // SAFETY: a call that has succeeded had a name, and a place for its result.
    unsafe {
        let place = call.argument(1) as *mut usize;
        if status as i32 != 0 || *place == 0 {
            return status;
        }
        let spec = match CStr::from_ptr(call.argument(0) as _).to_bytes() {
            b"cuInit" => spec(initialize, "cuInit"),
            b"cuGetProcAddress" => spec(look_up, "cuGetProcAddress"),
            _ => return status,
        };
        bind::wrapper_of(*place, spec).inspect(|&number| *place = x86_64::thunk(number));
    }
    status
}
