//! The library that reads components inside a profiled program, when the guest asks it to.
//!
//! It is `rocsys-core` and `rocsys-hw` behind three C functions, and is preloaded only when a run
//! measures more than the time. It has an allocator of its own, since it may be called from within
//! the program's.
//!
//! The build script compiles these sources with `--cfg meter_image` into [`IMAGE`]. In an ordinary
//! build only [`request`] is used, by the collector.

#[cfg_attr(not(meter_image), allow(dead_code))]
mod exports;
pub mod request;

/// The meter, as the bytes of a shared library.
#[cfg(not(meter_image))]
pub static IMAGE: &[u8] = include_bytes!(env!("IMAGE"));
