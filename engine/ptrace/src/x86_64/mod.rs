//! What depends on the instruction set, or on the kernel's interface for it.

pub mod patches;
pub mod region;
mod registers;
pub mod signal_frame;
pub mod system_calls;
pub mod trampoline;
mod vectors;

pub use registers::Registers;
pub use vectors::VectorState;
