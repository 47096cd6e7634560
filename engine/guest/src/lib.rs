//! The library that rocsys preloads into a profiled program.
//!
//! It installs the patches that the collector plans, and writes events into shared memory. It has
//! no allocator and no dependency, keeps no descriptor, and leaves all other work to the collector.
//!
//! The build script compiles these sources with `--cfg guest_image` into [`IMAGE`]. In an ordinary
//! build the same code is checked, but nothing calls it and nothing is exported.
//!
//! # Panics
//!
//! Nothing here should panic. If it does, the image stops with an illegal instruction.

#![no_std]
#![cfg_attr(not(guest_image), allow(dead_code))]

#[cfg(any(counts_allocations, not(guest_image)))]
mod allocations;
mod api;
mod byte_sampler;
mod call_path;
mod code;
mod counters;
mod environment;
mod exec;
mod exports;
mod faults;
mod fork;
mod handshake_client;
mod install;
#[cfg(not(guest_image))]
mod kokkos_tool;
mod library_names;
mod linker;
mod loader;
#[cfg(any(exports_mappings, not(guest_image)))]
mod mapping_exports;
mod measure;
mod meter;
mod module;
mod orders;
mod process;
mod record;
mod runtime_state;
mod runtimes;
mod sandbox;
mod scratch;
mod seccomp;
mod start;
mod stub_tables;
mod switches;
mod sys;
mod thread;
mod thread_end;
#[cfg(not(guest_image))]
mod timer;
mod tracing;
mod unwind;
mod wrap;
mod x86_64;

/// The guest, as the bytes of a shared library.
#[cfg(not(guest_image))]
pub static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocsys_guest.so"));

/// The guest with definitions of `mmap` and its relatives, for a run that records the heap or files.
#[cfg(not(guest_image))]
pub static MAPPING_IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocsys_mapping.so"));

/// That with wrappers of `malloc` and its relatives too, which other runs should not pay for.
#[cfg(not(guest_image))]
pub static COUNTING_IMAGE: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/librocsys_counting.so"));

/// The library that samples with a timer's signal, which shares no code with the guest.
#[cfg(not(guest_image))]
pub static TIMER_IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocsys_timer.so"));

/// The timer's library with the delays and the wrappers of a causal run.
#[cfg(not(guest_image))]
pub static CAUSAL_IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocsys_causal.so"));

/// The library that Kokkos loads as its tool.
#[cfg(not(guest_image))]
pub static KOKKOS_IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocsys_kokkos.so"));

/// The library that GPU runtimes load as their tool.
#[cfg(not(guest_image))]
pub static GPU_IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocsys_gpu.so"));

#[cfg(guest_image)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    x86_64::trap()
}
