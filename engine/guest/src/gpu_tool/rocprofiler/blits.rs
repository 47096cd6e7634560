//! HIP fills memory, and copies within a GPU, by kernels of its own. Only their calls tell the bytes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocsys_abi::fact::work;
use rocsys_abi::gpu::{Work, category};

use super::super::{copy_label, label};

const NO_DIRECTION: u8 = u8::MAX;

/// The latest transfers, by their correlations: that and the direction, and the bytes.
static TRANSFERS: [[AtomicU64; 2]; 1 << 16] = [const { [const { AtomicU64::new(0) }; 2] }; 1 << 16];

/// The kind of work that a kernel with this name does.
pub fn kind_of(name: &[u8]) -> u32 {
    match name.strip_prefix(b"__amd_rocclr_") {
        Some(rest) if rest.starts_with(b"copy") => work::COPY,
        Some(rest) if rest.starts_with(b"fill") => work::FILL,
        _ => work::KERNEL,
    }
}

pub fn remember(correlation: u64, (bytes, direction): (u64, Option<u8>)) {
    let [key, size] = &TRANSFERS[correlation as usize % TRANSFERS.len()];
    size.store(bytes, Relaxed);
    key.store(correlation << 8 | u64::from(direction.unwrap_or(NO_DIRECTION)), Release);
}

/// Of several kernels for one call, the first gets all its bytes.
pub fn describe(kind: u32, kernel: Work) -> Work {
    let [key, size] = &TRANSFERS[kernel.correlation as usize % TRANSFERS.len()];
    let key = Some(key.load(Acquire)).filter(|&key| key != 0 && key >> 8 == kernel.correlation);
    let text: &[u8] = match (kind, key.map(|key| key as u8)) {
        (work::FILL, None) => b"Fill of unknown size",
        (work::FILL, _) => b"Fill",
        (_, None) => b"Copy of unknown size",
        (_, Some(direction @ 0..4)) => copy_label(direction & 2 != 0, direction & 1 != 0),
        _ => b"Copy",
    };
    let (name, bytes) =
        (label(text, category::DEVICE_HIP), key.map_or(0, |_| size.swap(0, Relaxed)));
    Work { kind, name, bytes, blocks: 0, threads: 0, ..kernel }
}
