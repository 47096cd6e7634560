//! Tests on programs that are compiled here, with gcc, clang, lld and binutils.

mod corrupt;
mod names;
mod perf_map;
mod stepping;
mod tools;
mod unwinding;
