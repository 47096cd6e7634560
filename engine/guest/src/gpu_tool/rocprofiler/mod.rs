//! AMD's GPUs, through rocprofiler-sdk: calls and the names of kernels by callbacks, and work by a buffer.

mod blits;
mod counters;
pub mod registration;
mod work;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::{OnceLock, PoisonError, RwLock};

use rocsys_abi::gpu::category;
use rocsys_abi::runtimes::{trouble, wanted};

use super::amd::{Devices, Place};
use super::arguments::Arguments;
use super::calls::Calls;
use super::{Record, guest, kernel_or_unnamed, name_of};

/// The kinds of callback. Only higher ones have changed their numbers.
const HSA_CORE: u32 = 1;
const HSA_AMD: u32 = 2;
const HIP: u32 = 5;
const CODE_OBJECT: u32 = 10;
const ENTER: u32 = 1;

struct Sdk {
    operation_name: extern "C" fn(u32, u32, &mut *const c_char, usize) -> i32,
    /// By the handles of their agents.
    devices: Devices,
}

/// It is major * 10,000 + minor * 100 + patch.
static VERSION: OnceLock<u32> = OnceLock::new();
static SDK: OnceLock<Sdk> = OnceLock::new();
/// The id of each kernel's name, and its kind of work. Its records may come after its code is gone, so none is forgotten.
static KERNELS: RwLock<BTreeMap<u64, (u32, u32)>> = RwLock::new(BTreeMap::new());

/// Whether the program has the SDK, so that no other route must be taken.
pub fn has_asked() -> bool {
    VERSION.get().is_some()
}

fn kernel(id: u64) -> (u32, u32) {
    let known = KERNELS.read().unwrap_or_else(PoisonError::into_inner).get(&id).copied();
    let (name, kind) = known.unwrap_or((0, rocsys_abi::fact::work::KERNEL));
    (kernel_or_unnamed(name, category::DEVICE_HIP), kind)
}

fn check(status: i32) -> Result<(), u32> {
    (status == 0).then_some(()).ok_or(trouble::GPU_REFUSED)
}

/// `rocprofiler_callback_tracing_record_t`, whose correlation has grown from two words to three.
#[repr(C)]
struct Callback<const WORDS: usize> {
    context_and_thread: [u64; 2],
    correlation: [u64; WORDS],
    kind: u32,
    operation: u32,
    phase: u32,
    payload: *const u8,
}

unsafe extern "C" fn called<const WORDS: usize>(record: Callback<WORDS>) {
    const KERNEL_SYMBOL: u32 = 2;
    static CALLS: [Calls; 3] = [const { Calls::new() }; 3];
    let Callback { kind, operation, phase, .. } = record;
    let name = || {
        let mut name = ptr::null();
        SDK.get().map(|sdk| (sdk.operation_name)(kind, operation, &mut name, 0));
        name
    };
    // SAFETY: names are C strings. A payload has its size, and then the arguments of a call, or the id
    // and the name of a kernel.
    unsafe {
        let (call, payload) = ((operation, record.correlation[0]), Record(record.payload));
        let arguments =
            Arguments::at(if payload.0.is_null() { payload.0 } else { payload.0.add(8) });
        match (kind, phase) {
            (HIP, ENTER) => {
                let layout = CALLS[0].begin(operation, category::HIP, name);
                // Its work may be delivered before it returns.
                arguments.transfer(layout).inspect(|&it| blits::remember(call.1, it));
            }
            (HIP, _) => CALLS[0].end(call, arguments, category::HIP, name),
            (HSA_CORE | HSA_AMD, ENTER) => {
                _ = CALLS[kind as usize].begin(operation, category::HSA, name)
            }
            (HSA_CORE | HSA_AMD, _) => {
                CALLS[kind as usize].end(call, Arguments::NONE, category::HSA, name)
            }
            (CODE_OBJECT, ENTER) if operation == KERNEL_SYMBOL => {
                let text: *const c_char = payload.at(24);
                let kind = blits::kind_of(if text.is_null() {
                    b""
                } else {
                    CStr::from_ptr(text).to_bytes()
                });
                let known = (name_of(text, category::DEVICE_HIP), kind);
                work::note_use();
                KERNELS
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(payload.at(8), known);
            }
            _ => {}
        }
    }
}

const AGENT_BYTES: usize = 116;

unsafe extern "C" fn list_agents(
    _: u32,
    agents: *const *const u8,
    count: usize,
    gpus: &mut Vec<Place>,
) -> i32 {
    const GPU: u32 = 2;
    // SAFETY: there are so many, each with at least the bytes that were asked for.
    unsafe {
        let agents =
            (0..count).map(|index| Record(*agents.add(index))).filter(|it| it.at::<u32>(16) == GPU);
        gpus.extend(agents.map(|it| (it.at(112), it.at(108), it.at(8))));
    }
    0
}

/// An error is a bit of [`trouble`].
fn start() -> Result<(), u32> {
    let (library, guest) = registration::sdk().zip(guest()).ok_or(trouble::NO_ROCPROFILER)?;
    let (version, wanted) = (VERSION.get().copied().unwrap_or(0), (guest.wanted)());
    let mut gpus = Vec::new();
    let query = function!(library, c"rocprofiler_query_available_agents": u32, *const (), usize, &mut Vec<Place>);
    check(query(1, list_agents as _, AGENT_BYTES, &mut gpus))?;
    let sdk = Sdk {
        operation_name: function!(library, c"rocprofiler_query_callback_tracing_kind_operation_name": u32, u32, &mut *const c_char, usize),
        devices: Devices::describe(gpus),
    };
    SDK.set(sdk).map_err(|_| trouble::OTHER_GPU_TOOL)?;

    let create_context = function!(library, c"rocprofiler_create_context": &mut u64);
    let start_context = function!(library, c"rocprofiler_start_context": u64);
    let in_context = |configure: &dyn Fn(u64) -> Result<(), u32>| {
        let mut context = 0;
        check(create_context(&mut context))
            .and_then(|()| configure(context))
            .and_then(|()| check(start_context(context)))
    };
    let trace = function!(library, c"rocprofiler_configure_callback_tracing_service": u64, u32, usize, usize, *const (), usize);
    let callback =
        if version < 10_000 { called::<2> as *const () } else { called::<3> as *const () };
    let kinds = [
        (HIP, wanted::HIP_CALLS),
        (HSA_CORE, wanted::HSA_CALLS),
        (HSA_AMD, wanted::HSA_CALLS),
        (CODE_OBJECT, wanted::HIP_WORK | wanted::GPU_COUNTERS),
    ];
    in_context(&|context| {
        kinds
            .iter()
            .filter(|it| wanted & it.1 != 0)
            .try_for_each(|it| check(trace(context, it.0, 0, 0, callback, 0)))?;
        if wanted & wanted::HIP_WORK == 0 { Ok(()) } else { work::configure(library, context) }
    })?;
    // In a context of their own, so that a refusal leaves the rest.
    if wanted & wanted::GPU_COUNTERS != 0 {
        let outcome = in_context(&|context| counters::configure(library, context, version));
        (guest.trouble)(
            trouble::HAS_GPU_COUNTERS | outcome.map_or(trouble::GPU_COUNTERS_REFUSED, |()| 0),
        );
    }
    Ok(())
}

extern "C" fn initialize() -> i32 {
    guest().map_or(-1, |guest| start().map_err(guest.trouble).map_or(-1, |()| 0))
}

/// `rocprofiler_tool_configure_result_t`
#[repr(C)]
struct Tool(usize, extern "C" fn() -> i32, extern "C" fn(), usize);

/// # Safety
/// `client` must be null, or the `rocprofiler_client_id_t` of this version.
unsafe extern "C" fn configure(
    version: u32,
    _: usize,
    _: u32,
    client: *mut *const c_char,
) -> Option<&'static Tool> {
    static TOOL: Tool = Tool(size_of::<Tool>(), initialize, work::finish, 0);
    let guest = guest().filter(|guest| (guest.wanted)() & wanted::ROCM != 0)?;
    VERSION.get_or_init(|| version);
    // Those of ROCm 6.2 and later.
    if !matches!(version / 100, 4..=6 | 100..200) {
        (guest.trouble)(trouble::UNKNOWN_GPU_VERSION);
        return None;
    }
    if !client.is_null() {
        // SAFETY: the name is its first field, or from 1.0 on follows its size.
        unsafe { client.add(usize::from(version >= 10_000)).write(c"rocsys".as_ptr()) };
    }
    Some(&TOOL)
}
