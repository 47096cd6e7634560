//! Stops and changes a running process, in such a way that it survives the death of this one.
//!
//! A [`Target`] is traced only during a call or while a [`Stopped`] lives. The program may go on
//! after any single step of ours: a borrowed thread finds its own way back, and code is written in
//! an order of which every prefix runs.
//!
//! No other thread of this process may wait for "any child" meanwhile, or it takes the stops.

mod call;
mod code;
mod deadline;
mod error;
mod loader_locks;
mod maps;
mod memory;
mod module;
mod modules;
mod procfs;
mod refusal;
mod runtime;
mod safe_point;
mod stacks;
mod stopped;
mod symbols;
mod sys;
mod target;
mod tracee;
mod tracer;
mod x86_64;

pub use error::Error;
pub use module::Module;
pub use refusal::Refusal;
pub use stopped::{Installed, Stopped};
pub use target::Target;
