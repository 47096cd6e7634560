//! Stands in front of `mmap` and its relatives, and leaves the C library's symbols as they are.
//!
//! UCX and Open MPI look those up and overwrite their code, to learn when registered memory goes
//! away. If they were given a wrapper, they would miss what `free` unmaps, and send stale data.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::linker::{Arguments, wrappers};
use crate::runtimes::mapping_wrappers;

wrappers! {
    mmap => to_map,
    mmap64 => to_map_64,
    munmap => to_unmap,
    mremap => to_remap,
}

static WRAPPERS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

pub fn prepare() {
    resolve_all();
    let functions =
        [&mmap::REAL, &mmap64::REAL, &munmap::REAL, &mremap::REAL].map(|it| it.address());
    for (place, wrapper) in WRAPPERS.iter().zip(mapping_wrappers(functions)) {
        place.store(wrapper.unwrap_or(0), Relaxed);
    }
}

fn wrapper(place: usize) -> Option<usize> {
    Some(WRAPPERS[place].load(Relaxed)).filter(|&it| it != 0)
}

unsafe fn to_map(_: Arguments) -> Option<usize> {
    wrapper(0)
}

unsafe fn to_map_64(_: Arguments) -> Option<usize> {
    wrapper(1)
}

unsafe fn to_unmap(_: Arguments) -> Option<usize> {
    wrapper(2)
}

unsafe fn to_remap(_: Arguments) -> Option<usize> {
    wrapper(3)
}
