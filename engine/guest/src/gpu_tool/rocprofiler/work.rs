//! Kernels and copies, which the SDK gathers in a buffer.

use std::slice;
use std::sync::OnceLock;

use rocsys_abi::fact::work;
use rocsys_abi::gpu::{Work, category};

use super::super::amd::{self, Devices};
use super::super::flusher::Flusher;
use super::super::system::{self, Library};
use super::super::{Record, copy_label, guest, label, product};
use super::{SDK, blits, check, kernel};

/// The kinds of record. Only higher ones have changed their numbers.
const COPY: u32 = 10;
const DISPATCH: u32 = 11;
const BUFFER_BYTES: usize = 4 << 20;

/// With the function that flushes it.
static BUFFER: OnceLock<(u64, extern "C" fn(u64) -> i32)> = OnceLock::new();
static FLUSHER: Flusher = Flusher::new(|_| _ = BUFFER.get().map(|&(buffer, flush)| flush(buffer)));

/// `None` for one that is too short to be understood.
///
/// # Safety
/// It must be a record of this kind.
unsafe fn work_of(kind: u32, record: Record, devices: &Devices) -> Option<Work> {
    // SAFETY: passed on to the caller. Each record starts with its size.
    unsafe {
        let size = Some(record.at::<u64>(0))
            .filter(|&size| size >= if kind == DISPATCH { 128 } else { 72 })?;
        let device_at = |offset| devices.number_of(record.at(offset));
        let common = Work {
            correlation: record.at(16),
            begin_ns: record.at(40),
            end_ns: record.at(48),
            ..Work::default()
        };
        if kind == COPY {
            let (to, from) = (device_at(56), device_at(64));
            let name = label(copy_label(from.is_some(), to.is_some()), category::DEVICE_HIP);
            let (device, bytes) =
                (to.or(from).unwrap_or(0), if size >= 80 { record.at(72) } else { 0 });
            return Some(Work {
                kind: work::COPY,
                name,
                device,
                queue: amd::COPIES,
                bytes,
                ..common
            });
        }
        // The grid is given in threads.
        let (group, grid) = (record.at::<[u32; 3]>(104), record.at::<[u32; 3]>(116));
        let (name, kind) = kernel(record.at(80));
        let work = Work {
            kind,
            name,
            device: device_at(64)?,
            queue: record.at::<u64>(72) as u32,
            blocks: product([0, 1, 2].map(|it| grid[it].div_ceil(group[it].max(1)))),
            threads: product(group),
            ..common
        };
        Some(if kind == work::KERNEL { work } else { blits::describe(kind, work) })
    }
}

/// `rocprofiler_record_header_t`
#[repr(C)]
struct Header {
    category: u32,
    kind: u32,
    payload: *const u8,
}

type Delivery = unsafe extern "C" fn(u64, u64, *const &Header, usize, usize, u64);

unsafe extern "C" fn delivered(
    _: u64,
    _: u64,
    headers: *const &Header,
    count: usize,
    _: usize,
    dropped: u64,
) {
    const TRACING: u32 = 1;
    let (Some((sdk, guest)), suspended_ns) = (SDK.get().zip(guest()), system::suspended_ns())
    else {
        return;
    };
    // SAFETY: there are so many, and each says the kind of its record.
    unsafe {
        let headers = if count == 0 { &[] } else { slice::from_raw_parts(headers, count) };
        for header in
            headers.iter().filter(|it| it.category == TRACING && matches!(it.kind, COPY | DISPATCH))
        {
            amd::tell(work_of(header.kind, Record(header.payload), &sdk.devices), suspended_ns);
        }
    }
    (guest.lose)(dropped);
}

pub fn configure(library: Library, context: u64) -> Result<(), u32> {
    const LOSSLESS: u32 = 2;
    let create = function!(library, c"rocprofiler_create_buffer": u64, usize, usize, u32, Delivery, usize, &mut u64);
    let record = function!(library, c"rocprofiler_configure_buffer_tracing_service": u64, u32, usize, usize, u64);
    let (flush, mut buffer) = (function!(library, c"rocprofiler_flush_buffer": u64), 0);
    check(create(context, BUFFER_BYTES, BUFFER_BYTES / 2, LOSSLESS, delivered, 0, &mut buffer))?;
    [DISPATCH, COPY].into_iter().try_for_each(|kind| check(record(context, kind, 0, 0, buffer)))?;
    BUFFER.get_or_init(|| (buffer, flush));
    Ok(())
}

/// The SDK starts before `main`, so it may be a forked child that first uses a device.
pub fn note_use() {
    BUFFER.get().inspect(|_| FLUSHER.start());
}

pub extern "C" fn finish() {
    FLUSHER.finish();
}
