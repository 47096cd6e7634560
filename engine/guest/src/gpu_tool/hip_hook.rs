//! AMD's GPUs without rocprofiler-sdk, through the hook that HIP has for roctracer.

use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, mem};

use rocsys_abi::fact::work;
use rocsys_abi::gpu::{Work, category};
use rocsys_abi::runtimes::{trouble, wanted};

use super::amd::{self, Devices, Place};
use super::arguments::Arguments;
use super::calls::Calls;
use super::system::{self, Library};
use super::{Record, copy_label, guest, kernel_or_unnamed, label, name_of, rocprofiler};

/// `activity_domain_t`
const WORK: u32 = 2;
const CALL: u32 = 3;
const BARRIER: u32 = 2;
const ACCEPTED: i32 = 0;
const DECLINED: i32 = -1;

struct Hip {
    name_of_call: extern "C" fn(u32) -> *const c_char,
    /// Where `hip_api_trace_data_t` has the functions for the start and the end of a call.
    phases: usize,
    wanted: u32,
    /// By their nodes in the driver's topology.
    devices: Devices,
    suspended_ns: u64,
}

static HIP: OnceLock<Hip> = OnceLock::new();

static CALLS: Calls = Calls::new();

fn name_of_call(number: u32) -> *const c_char {
    HIP.get().map_or(std::ptr::null(), |hip| (hip.name_of_call)(number))
}

type Phase = Option<unsafe extern "C" fn(u32, *const u8)>;

/// HIP fills in the arguments only if there is such a function.
unsafe extern "C" fn entered(_: u32, _: *const u8) {}

unsafe extern "C" fn returned(number: u32, data: *const u8) {
    // SAFETY: the data start with the correlation and the phase, and HIP's names are C strings.
    unsafe {
        let arguments = Arguments { has_values: true, ..Arguments::at(data.add(16)) };
        CALLS.end((number, Record(data).at(0)), arguments, category::HIP, || name_of_call(number));
    }
}

/// # Safety
/// It must be an `activity_record_t` of a kernel or a copy.
unsafe fn work_of(record: Record, hip: &Hip) -> Option<Work> {
    // SAFETY: passed on to the caller.
    unsafe {
        let (device, queue) = (hip.devices.number_of(record.at::<u32>(40).into())?, record.at(48));
        let common = Work {
            correlation: record.at(16),
            begin_ns: record.at(24),
            end_ns: record.at(32),
            device,
            queue,
            ..Work::default()
        };
        let moving = |kind, text, bytes| Work {
            kind,
            name: label(text, category::DEVICE_HIP),
            bytes,
            ..common
        };
        // The kinds are OpenCL's `cl_command_type`. Images have no size.
        Some(match record.at::<u32>(4) {
            0x11f0 | 0x11f1 => {
                let name = kernel_or_unnamed(
                    name_of(record.at(56), category::DEVICE_HIP),
                    category::DEVICE_HIP,
                );
                Work { kind: work::KERNEL, name, ..common }
            }
            0x11f3 | 0x11f6 | 0x1201 => moving(work::COPY, copy_label(true, false), record.at(56)),
            0x11f4 | 0x11f7 | 0x1202 => moving(work::COPY, copy_label(false, true), record.at(56)),
            0x1207 | 0x1208 => moving(work::FILL, b"Fill", record.at(56)),
            // Pinned memory of the host counts as a buffer too.
            _ => moving(work::COPY, b"Copy", record.at(56)),
        })
    }
}

unsafe extern "C" fn hook(domain: u32, number: u32, data: *mut u8) -> i32 {
    static LAST_CORRELATION: AtomicU64 = AtomicU64::new(0);
    let Some(hip) = HIP.get() else { return DECLINED };
    match domain {
        CALL if hip.wanted & wanted::HIP_CALLS != 0 => {
            let correlation = LAST_CORRELATION.fetch_add(1, Relaxed) + 1;
            // SAFETY: this version has these fields there, and its names are C strings.
            unsafe {
                let layout = CALLS.begin(number, category::HIP, || name_of_call(number));
                let entered: Phase = if layout.is_empty() { None } else { Some(entered) };
                data.cast::<u64>().write(correlation);
                data.add(hip.phases).cast::<[Phase; 2]>().write([entered, Some(returned)]);
            }
        }
        WORK if hip.wanted & wanted::HIP_WORK != 0 && number < BARRIER => {
            // Without a record, it asks whether any is wanted.
            if !data.is_null() {
                // SAFETY: that is what this domain has.
                amd::tell(unsafe { work_of(Record(data), hip) }, hip.suspended_ns);
            }
        }
        _ => return DECLINED,
    }
    ACCEPTED
}

fn gpus_of_driver() -> Vec<Place> {
    let place = |node: fs::DirEntry| {
        let read = |name| fs::read_to_string(node.path().join(name)).ok();
        let properties = read("gpu_id").filter(|id| id.trim() != "0").and(read("properties"))?;
        let property =
            |key| properties.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
        Some((
            property("domain ")?,
            property("location_id ")?,
            node.file_name().to_str()?.parse().ok()?,
        ))
    };
    fs::read_dir("/sys/class/kfd/kfd/topology/nodes")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(place)
        .collect()
}

/// The fields lie behind a union of the arguments of all calls, and a wrong place would damage the
/// caller's stack. Asking HIP for its version would start it, so this goes by its calls and its soname.
fn place_of_phases(hip: Library) -> Result<usize, u32> {
    let is_major = |major| Library::loaded(format!("libamdhip64.so.{major}")) == Some(hip);
    match () {
        () if hip.has(c"hipStreamBatchMemOp") && !is_major(6) && !is_major(7) => {
            Err(trouble::NO_ROCPROFILER)
        }
        // 6.0 to 7, whose largest arguments are the properties of a device.
        () if hip.has(c"hipGetDevicePropertiesR0600") => Ok(1536),
        // 5.6 and 5.7
        () if hip.has(c"hipArray3DGetDescriptor") => Ok(856),
        () => Err(trouble::UNKNOWN_GPU_VERSION),
    }
}

type Setter = extern "C" fn(unsafe extern "C" fn(u32, u32, *mut u8) -> i32);

/// An error is a bit of [`trouble`].
fn start(address: usize, set_hook: Option<Setter>) -> Result<(), u32> {
    let hip = system::path_around(address)
        .and_then(Library::loaded)
        .ok_or(trouble::UNKNOWN_GPU_VERSION)?;
    // SAFETY: that is its type.
    let name_of_call = unsafe { hip.find::<extern "C" fn(u32) -> *const c_char>(c"hipApiName") };
    let (name_of_call, guest) = name_of_call.zip(guest()).ok_or(trouble::UNKNOWN_GPU_VERSION)?;
    // Any call has a HIP offer itself to rocprofiler-sdk, and this one starts nothing else.
    if hip.has(c"rocprofiler_register_library_api_table") || hip.has(c"rocprofiler_force_configure")
    {
        rocprofiler::registration::around(address, &mut || {
            (guest.unseen)(&mut || _ = name_of_call(0))
        });
    }
    let wanted = (guest.wanted)();
    if rocprofiler::has_asked() || wanted & (wanted::HIP_CALLS | wanted::HIP_WORK) == 0 {
        return Ok(());
    }
    let phases = place_of_phases(hip);
    if phases != Err(trouble::NO_ROCPROFILER) {
        (guest.trouble)(trouble::HAS_FALLEN_BACK);
    }
    let (phases, set_hook) = (phases?, set_hook.ok_or(trouble::UNKNOWN_GPU_VERSION)?);
    HIP.get_or_init(|| {
        let (devices, suspended_ns) = (Devices::describe(gpus_of_driver()), system::suspended_ns());
        Hip { name_of_call, phases, wanted, devices, suspended_ns }
    });
    set_hook(hook);
    Ok(())
}

/// The guest calls this with an address in HIP, and with `hipRegisterTracerCallback` or 0.
#[cfg_attr(guest_image, unsafe(export_name = "rocsys_trace_hip"))]
unsafe extern "C" fn trace(address: usize, set_hook: usize) {
    // SAFETY: that is its type.
    let set_hook = unsafe { mem::transmute::<usize, Option<Setter>>(set_hook) };
    guest().map(|guest| start(address, set_hook).map_err(guest.trouble));
}
