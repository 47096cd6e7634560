//! What ROCm calls when `HSA_TOOLS_LIB` or `ROCP_TOOL_LIB` names this library.

use std::ffi::c_void;
use std::mem;

use rocsys_abi::gpu::{Functions, SYMBOL};

use crate::session::Hosted;

static RECORDING: Hosted = Hosted::new();

/// Without a launcher, the recording lasts as long as the runtime does.
#[unsafe(export_name = "OnLoad")]
unsafe extern "C" fn load(table: *mut c_void) -> bool {
    RECORDING.begin();
    // SAFETY: the guest's symbol starts with that field, and the tool's function is like this one.
    unsafe {
        let guest = libc::dlsym(libc::RTLD_DEFAULT, SYMBOL.as_ptr()).cast::<Functions>();
        let address = if guest.is_null() { 0 } else { ((*guest).of_tool)(c"OnLoad".as_ptr()) };
        mem::transmute::<usize, Option<unsafe extern "C" fn(*mut c_void) -> bool>>(address)
            .is_none_or(|load| load(table))
    }
}

#[unsafe(export_name = "OnUnload")]
extern "C" fn unload() {
    RECORDING.end();
}

/// The first rocprofiler offers its settings. They stay, so it takes over no queue, and kernels are
/// timed by HIP's hook.
#[unsafe(export_name = "OnLoadToolProp")]
extern "C" fn load_tool(_: *mut c_void) {
    RECORDING.begin();
}

#[unsafe(export_name = "OnUnloadTool")]
extern "C" fn unload_tool() {
    RECORDING.end();
}
