//! One executable or library in a process.

use std::path::PathBuf;

/// The executable or a library, as the loader lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// The path that the loader opened; empty for the executable.
    pub name: PathBuf,
    /// What is added to the addresses of its file.
    pub bias: u64,
    /// The address of its dynamic section in the file.
    pub dynamic: u64,
}
