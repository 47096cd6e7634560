//! What the wrappers of runtimes keep for each thread.

use core::cell::Cell;

use crate::byte_sampler::ByteSampler;
use crate::scratch::{ScratchMemory, Workspace};

/// It starts as all zeros.
pub struct OfThread {
    /// For the requests of an MPI call, and for the team of an outermost region of libgomp.
    pub room: ScratchMemory,
    pub arrivals: ScratchMemory,
    pub mpi: Nesting,
    pub is_in_rccl: Cell<bool>,
    /// The key of its innermost team of libgomp.
    pub team: Cell<u64>,
    /// When it last began to wait for a lock or at a barrier of OpenMP.
    pub waiting_since: Cell<u64>,
    pub heap: ByteSampler,
    /// For call paths and the names of files.
    pub workspace: Workspace,
}

impl OfThread {
    pub fn free(&self) {
        self.room.free();
        self.arrivals.free();
        self.workspace.free();
    }
}

/// Where a thread is among the wrappers.
pub struct Nesting {
    /// The address of the outermost wrapper's mark on the stack, or 0.
    pub mark: Cell<usize>,
    pub region: Cell<u32>,
    pub is_in_c: Cell<bool>,
}
