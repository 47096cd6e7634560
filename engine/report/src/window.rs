//! The part of a run that is wanted.

use rocsys_config::Ids;

#[derive(Clone)]
pub struct Cut {
    pub from_ns: u64,
    pub to_ns: u64,
    pub threads: Ids,
}

impl Cut {
    /// This window, for all threads.
    pub fn of_all_threads(&self) -> Self {
        Self { threads: Ids::All, ..*self }
    }

    pub fn is_window(&self) -> bool {
        (self.from_ns, self.to_ns) != (0, u64::MAX)
    }
}

/// A stretch of a run, in nanoseconds after its start.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// Its start.
    pub from_ns: u64,
    /// Its end.
    pub to_ns: u64,
}
