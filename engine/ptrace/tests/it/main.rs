//! Attaches to small C programs, which check themselves.

mod calls;
mod death;
mod patching;
mod program;
mod refusals;
mod stubs;
mod tracer;
mod waits;
