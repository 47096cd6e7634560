//! Unwinds stacks and names addresses, from ELF files and their debug information.
//!
//! An [`Image`] is one executable or library. Opening it reads only its headers. The unwind tables
//! are read at the first [`Image::step`], the symbols at the first [`Image::function`], and DWARF
//! at the first [`Image::source`]. Addresses are those in the file, except in [`Registers`].
//!
//! - `elf` reads the parts of a file, and finds its separate debug files.
//! - `unwind` steps from a frame to its caller. framehop takes the frames that are based on the
//!   stack or frame pointer, and gimli the rest. Code that has no unwind table is followed to its
//!   return.
//! - `names` gives a function the label that `rocsys-patch` gives it, so that samples and traced
//!   calls agree.

mod elf;
mod image;
mod name_tables;
mod names;
mod outline;
mod rule;
mod target;
mod unwind;
mod unwind_tables;
mod x86_64;

pub use elf::open_regular;
pub use image::Image;
pub use names::{Function, PerfMap, SourceFrame};
pub use outline::{Outline, SimpleRule};
pub use target::Registers;
pub use unwind::{Cache, Generated, Locate, Step};

/// Why a file's code can be neither unwound nor named.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused to describe the file.
    #[error("it cannot be read ({0}); check that its file system is reachable")]
    Unreadable(#[from] std::io::Error),
    /// The file is cut, corrupt or not ELF.
    #[error("it is not a valid ELF file ({0}); rebuild or reinstall it")]
    Malformed(&'static str),
    /// The file is for another instruction set.
    #[error("it is not for x86-64; rebuild it as a 64-bit program")]
    Unsupported,
}
