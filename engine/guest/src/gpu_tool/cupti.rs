//! NVIDIA's GPUs, through CUPTI: calls by callbacks, so that they nest among the program's functions,
//! and work by activity records.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{alloc, env, ptr};

use rocsys_abi::fact::work;
use rocsys_abi::gpu::{Work, category};
use rocsys_abi::runtimes::trouble;

use super::arguments::Arguments;
use super::calls::Calls;
use super::flusher::Flusher;
use super::system::{self, Library};
use super::{
    Record, copy_label, guest, kernel_or_unnamed, label, libraries, name_of, product,
    reserve_labels,
};

/// `CUpti_ActivityKind`. The plain kind of kernels would have them run one after another.
const COPY: u32 = 1;
const FILL: u32 = 2;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
/// `CUpti_CallbackDomain`, after those of the driver and the runtime.
const STATE: u32 = 6;
const FATAL_ERROR: u32 = 1;
const NOT_COMPATIBLE: i32 = 14;
const NOT_INITIALIZED: i32 = 15;
const MULTIPLE_SUBSCRIBERS: i32 = 39;
const DRIVER: &str = "libcuda.so.1";
const BUFFER: alloc::Layout = alloc::Layout::new::<[u64; 1 << 19]>();

type Requested = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type Completed = unsafe extern "C" fn(usize, u32, *mut u8, usize, usize);

struct Cupti {
    next_record: unsafe extern "C" fn(*mut u8, usize, &mut *const u8) -> i32,
    dropped: extern "C" fn(usize, u32, &mut usize) -> i32,
    flush: extern "C" fn(u32) -> i32,
}

static CUPTI: OnceLock<Cupti> = OnceLock::new();
static FLUSHER: Flusher = Flusher::new(flush);

/// For the driver's domain, which is 1, and the runtime's.
unsafe extern "C" fn called(_: usize, domain: u32, number: u32, data: *const u8) {
    static CALLS: [Calls; 2] = [const { Calls::new() }; 2];
    let (data, calls) = (Record(data), CALLS.get((domain as usize).wrapping_sub(1)));
    let Some(calls) = calls else {
        // It ends itself then, and tells nobody else.
        guest().filter(|_| (domain, number) == (STATE, FATAL_ERROR)).inspect(|guest| {
            (guest.trouble)(trouble::CUPTI_GAVE_UP);
            (guest.lose)(1);
        });
        return;
    };
    // SAFETY: in these domains, that is a `CUpti_CallbackData`. Calls with arguments return a status.
    unsafe {
        if data.at::<u32>(0) == 0 {
            calls.begin(number, category::CUDA, || data.at(8));
        } else {
            let has_results = data.at::<Option<&i32>>(24).is_some_and(|status| *status == 0);
            let arguments = Arguments { has_results, ..Arguments::at(data.at(16)) };
            calls
                .end((number, data.at::<u32>(64).into()), arguments, category::CUDA, || data.at(8));
        }
    }
}

extern "C" fn requested(buffer: &mut *mut u8, size: &mut usize, max_records: &mut usize) {
    // SAFETY: the size is not 0.
    *buffer = unsafe { alloc::alloc(BUFFER) };
    (*size, *max_records) = (if buffer.is_null() { 0 } else { BUFFER.size() }, 0);
}

/// # Safety
/// It must be a record of a known version of CUPTI.
unsafe fn work_of(record: Record) -> Option<Work> {
    let label = |text| label(text, category::DEVICE_CUDA);
    // SAFETY: passed on to the caller.
    unsafe {
        let kind = record.at(0);
        let (correlation, device, queue) = match kind {
            KERNEL => (92, 40, 48),
            COPY | FILL => (44, 32, 40),
            PEER_COPY => (60, 32, 40),
            _ => return None,
        };
        let (correlation, device, queue) =
            (record.at::<u32>(correlation).into(), record.at(device), record.at(queue));
        let common = Work {
            correlation,
            device,
            queue,
            begin_ns: record.at(16),
            end_ns: record.at(24),
            ..Work::default()
        };
        Some(match kind {
            KERNEL => {
                let name = kernel_or_unnamed(
                    name_of(record.at(104), category::DEVICE_CUDA),
                    category::DEVICE_CUDA,
                );
                Work {
                    kind: work::KERNEL,
                    name,
                    blocks: product(record.at(52)),
                    threads: product(record.at(64)),
                    ..common
                }
            }
            FILL => Work { kind: work::FILL, name: label(b"Fill"), bytes: record.at(8), ..common },
            _ => {
                let direction: u8 = record.at(4);
                let name: &[u8] = if direction == 0 {
                    b"Copy"
                } else {
                    copy_label(!matches!(direction, 1 | 3 | 9), !matches!(direction, 2 | 4 | 9))
                };
                Work { kind: work::COPY, name: label(name), bytes: record.at(8), ..common }
            }
        })
    }
}

unsafe extern "C" fn completed(
    context: usize,
    stream: u32,
    buffer: *mut u8,
    _: usize,
    length: usize,
) {
    let (Some((cupti, guest)), mut record, mut lost) = (CUPTI.get().zip(guest()), ptr::null(), 0)
    else {
        return;
    };
    (cupti.dropped)(context, stream, &mut lost);
    // SAFETY: the buffer is one of `requested`, and has so many bytes of records.
    unsafe {
        while length > 0 && (cupti.next_record)(buffer, length, &mut record) == 0 {
            match work_of(Record(record)) {
                // It was still running at the end.
                Some(work) if work.begin_ns == 0 || work.end_ns < work.begin_ns => lost += 1,
                Some(work) => (guest.work)(&work),
                None => {}
            }
        }
        if !buffer.is_null() {
            alloc::dealloc(buffer, BUFFER);
        }
    }
    (guest.lose)(lost as u64);
}

/// Not from a callback, where the driver must not be called.
fn describe_devices() -> Option<()> {
    type Count = extern "C" fn(&mut i32) -> i32;
    type Address = extern "C" fn(&mut [u8; 32], i32, i32) -> i32;
    let (driver, guest, mut count) = (Library::loaded(DRIVER)?, guest()?, 0);
    // SAFETY: those are their types.
    let (count_of, address_of) = unsafe {
        (
            driver.find::<Count>(c"cuDeviceGetCount")?,
            driver.find::<Address>(c"cuDeviceGetPCIBusId")?,
        )
    };
    (count_of(&mut count) == 0).then_some(())?;
    for device in 0..count {
        let mut text = [0; 32];
        if let (0, Ok(address)) =
            (address_of(&mut text, 31, device), CStr::from_bytes_until_nul(&text))
        {
            (guest.device)(
                device as u32,
                (guest.name)(&address.to_bytes().to_ascii_lowercase(), category::CUDA),
            );
        }
    }
    Some(())
}

fn flush(is_last: bool) {
    static IS_DESCRIBED: AtomicBool = AtomicBool::new(false);
    if let Some(guest) = guest().filter(|_| !IS_DESCRIBED.load(Relaxed)) {
        (guest.unseen)(&mut || IS_DESCRIBED.store(describe_devices().is_some(), Relaxed));
    }
    // Only a forced one delivers a buffer with unfinished work.
    let is_own = guest().is_some_and(|guest| (guest.claims_of_cupti)() <= 1);
    CUPTI.get().filter(|_| is_own).map(|cupti| (cupti.flush)(is_last.into()));
}

extern "C" fn finish(_: usize) {
    FLUSHER.finish();
}

fn check(status: i32) -> Result<(), u32> {
    match status {
        0 => Ok(()),
        MULTIPLE_SUBSCRIBERS => Err(trouble::OTHER_GPU_TOOL),
        NOT_COMPATIBLE | NOT_INITIALIZED => Err(trouble::CUPTI_TOO_NEW),
        _ => Err(trouble::GPU_REFUSED),
    }
}

/// Returns the handle of the subscriber.
fn subscribe(library: Library) -> Result<usize, u32> {
    type Callback = unsafe extern "C" fn(usize, u32, u32, *const u8);
    let (mut version, mut subscriber) = (0, 0);
    check(function!(library, c"cuptiGetVersion": &mut u32)(&mut version))?;
    // Those of CUDA 12 and 13.
    matches!(version, 18..=28 | 130_000..140_000)
        .then_some(())
        .ok_or(trouble::UNKNOWN_GPU_VERSION)?;
    let subscribe = function!(library, c"cuptiSubscribe": &mut usize, Callback, usize);
    check(subscribe(&mut subscriber, called, 0)).map(|()| subscriber)
}

fn driver_major() -> Result<i32, u32> {
    let (driver, mut version) = (Library::loaded(DRIVER).ok_or(trouble::GPU_REFUSED)?, 0);
    check(function!(driver, c"cuDriverGetVersion": &mut i32)(&mut version)).map(|()| version / 1000)
}

/// The first that works with this driver.
fn find() -> Result<(Library, usize), u32> {
    let (mut tried, mut cause) = (Vec::new(), None);
    let major = driver_major()?;
    let paths = libraries::cupti(major);
    for library in paths.iter().filter_map(|path| Library::open(path)) {
        if tried.contains(&library) {
            continue;
        }
        // That of CUDA 13.2 overflows the stack in any call if it cannot use the driver.
        let is_major = |it| Library::loaded(format!("libcupti.so.{it}")) == Some(library);
        let is_too_new = (major + 1..major + 4).any(is_major);
        match if is_too_new { Err(trouble::CUPTI_TOO_NEW) } else { subscribe(library) } {
            Err(trouble::OTHER_GPU_TOOL) => return Err(trouble::OTHER_GPU_TOOL),
            Err(trouble) => _ = cause.get_or_insert(trouble),
            Ok(subscriber) => return Ok((library, subscriber)),
        }
        tried.push(library);
    }
    Err(cause.unwrap_or(trouble::NO_CUPTI))
}

/// An error is a bit of [`trouble`].
fn start() -> Result<(), u32> {
    guest().filter(|it| (it.claims_of_cupti)() == 0).ok_or(trouble::OTHER_GPU_TOOL)?;
    let (library, subscriber) = find()?;
    reserve_labels(category::DEVICE_CUDA);
    let cupti = Cupti {
        next_record: function!(library, c"cuptiActivityGetNextRecord": *mut u8, usize, &mut *const u8),
        dropped: function!(library, c"cuptiActivityGetNumDroppedRecords": usize, u32, &mut usize),
        flush: function!(library, c"cuptiActivityFlushAll": u32),
    };
    CUPTI.set(cupti).map_err(|_| trouble::OTHER_GPU_TOOL)?;
    check(function!(library, c"cuptiActivityRegisterTimestampCallback": extern "C" fn() -> u64)(
        system::monotonic_ns,
    ))?;
    check(function!(library, c"cuptiActivityRegisterCallbacks": Requested, Completed)(
        requested, completed,
    ))?;
    system::at_exit(finish);
    FLUSHER.start();
    let (enable, enable_domain) = (
        function!(library, c"cuptiActivityEnable": u32),
        function!(library, c"cuptiEnableDomain": u32, usize, u32),
    );
    // The first versions for CUDA 12 do not have this one.
    enable_domain(1, subscriber, STATE);
    [KERNEL, COPY, FILL, PEER_COPY].into_iter().try_for_each(|kind| check(enable(kind)))?;
    [1, 2].into_iter().try_for_each(|domain| check(enable_domain(1, subscriber, domain)))
}

/// The driver calls this as it starts, if it has taken the offer. The program goes on whatever happens here.
#[cfg_attr(guest_image, unsafe(export_name = "InitializeInjection"))]
extern "C" fn initialize() -> i32 {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if let Some(guest) = guest().filter(|_| !HAS_BEGUN.swap(true, Relaxed)) {
        start().unwrap_or_else(guest.trouble);
    }
    1
}

/// The guest calls this once the driver has started.
#[cfg_attr(guest_image, unsafe(export_name = "rocsys_trace_cuda"))]
extern "C" fn trace() {
    // Unlike `var_os`, this does not call `getenv`, to which the guest would answer.
    match env::vars_os().any(|(name, value)| name == "CUDA_INJECTION64_PATH" && !value.is_empty()) {
        true => _ = guest().map(|guest| (guest.trouble)(trouble::OTHER_GPU_TOOL)),
        false => _ = initialize(),
    }
}
