//! What functions, regions and points are called.

use std::sync::Arc;

use rocsys_abi::{Category, Runtime};

/// Upstream's category for functions.
pub const CATEGORY: &str = "host";

/// What a function, a region or a point is called.
pub struct Name {
    pub text: Arc<str>,
    /// Empty for a function.
    pub category: String,
}

impl Name {
    pub fn category(&self) -> &str {
        if self.category.is_empty() { CATEGORY } else { &self.category }
    }
}

/// The runtime whose calls the regions of this category are, if there is one.
pub fn runtime_of(category: &str) -> Option<Runtime> {
    Some(category).filter(|it| !it.is_empty()).and_then(Category::from_name)?.runtime()
}

/// Whether a rank that is in such a call is waiting for others, and not working.
pub fn waits_for_ranks(category: &str) -> bool {
    runtime_of(category).is_some_and(|it| it.communicates && it.is_support)
}

/// What a call of a runtime is to the order in which threads work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Parallel,
    ImplicitTask,
    Task,
    TaskWait,
    Barrier,
    Lock,
    Join,
    /// It may wait for a device.
    Synchronise,
    Finalize,
}

impl Role {
    pub fn of(category: &str, label: &str) -> Option<Self> {
        const OF_OPENMP: [(&str, Role); 6] = [
            ("ompt_parallel", Role::Parallel),
            ("ompt_implicit_task", Role::ImplicitTask),
            ("ompt_task", Role::Task),
            ("ompt_sync_region_taskwait", Role::TaskWait),
            ("ompt_sync_region_barrier", Role::Barrier),
            ("ompt_mutex_wait_", Role::Lock),
        ];
        match (category, label) {
            ("ompt", _) => OF_OPENMP.iter().find(|it| label.starts_with(it.0)).map(|it| it.1),
            ("pthread", "pthread_join") => Some(Self::Join),
            ("pthread", "pthread_barrier_wait") => Some(Self::Barrier),
            ("pthread", _) => {
                (label.ends_with("lock") && !label.ends_with("unlock")).then_some(Self::Lock)
            }
            ("cuda" | "rocm_hip", _) => (label.contains("Synchronize")
                || label.contains("Memcpy") && !label.contains("Async"))
            .then_some(Self::Synchronise),
            ("mpi", "MPI_Finalize") => Some(Self::Finalize),
            _ => None,
        }
    }
}

/// Whether the call starts or ends its runtime.
pub fn starts_or_ends(category: &str, label: &str) -> bool {
    runtime_of(category).is_some_and(|it| it.start_and_end.split(' ').any(|name| name == label))
}
