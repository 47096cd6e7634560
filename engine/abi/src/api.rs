//! The guest's table of functions, which programs call through `rocsys-core` or `librocsys.so`.
//!
//! Programs carry this layout with them, so it never changes. New functions go in a new table.

use core::ffi::CStr;

/// The name under which the guest exports its [`Functions`].
pub const SYMBOL: &CStr = c"rocsys_guest_1";

/// The functions. Each `text` must be valid for its length.
#[repr(C)]
pub struct Functions {
    /// Returns the id of a text, or 0 if it is empty or cannot be recorded.
    pub name: unsafe extern "C" fn(text: *const u8, length: usize, category: u32) -> u32,
    /// Begins a region. `tsc` is a reading of the clock that the caller has already, or 0.
    pub push: extern "C" fn(name: u32, tsc: u64),
    /// Ends the innermost region of this name.
    pub pop: extern "C" fn(name: u32, tsc: u64),
    /// Does `name` and `push` in one call, since many virtual machines predict indirect calls poorly.
    pub push_text: unsafe extern "C" fn(text: *const u8, length: usize, category: u32),
    /// Does `name` and `pop` in one call.
    pub pop_text: unsafe extern "C" fn(text: *const u8, length: usize, category: u32),
    /// Records a [`Note`](crate::event::Note). With a `text`, `value` is its length.
    pub note: unsafe extern "C" fn(kind: u32, name: u32, target: u32, value: u64, text: *const u8),
    /// Turns the [`Switch`] with this number on or off.
    pub switch: extern "C" fn(switch: u32, is_on: bool),
    /// Whether the calling thread's events are recorded.
    pub is_recording: extern "C" fn() -> bool,
    /// Whether the guest stands in front of the program's allocator.
    pub counts_allocations: extern "C" fn() -> bool,
    /// The bytes that the calling thread has asked of that allocator.
    pub allocated_bytes: extern "C" fn() -> u64,
    /// Begins a recording with a collector that the program has started, and takes both descriptors.
    pub join: unsafe extern "C" fn(socket: i32, memory: i32) -> bool,
    /// Ends that recording, and waits for its outputs.
    pub leave: extern "C" fn(),
}

/// Something that can be switched off. A call is recorded if it begins while all that apply are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Switch {
    /// Everything, in all threads.
    Process = 0,
    /// Everything in the calling thread.
    Thread = 1,
    /// The category `host` in the calling thread.
    ThreadFunctions = 2,
    /// How [`Switch::ThreadFunctions`] starts in threads that have recorded nothing yet.
    NewThreadFunctions = 3,
}
