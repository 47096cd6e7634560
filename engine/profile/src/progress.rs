//! How long work tells a front-end how far it is.

/// Receives the progress of one task at a time, from any thread.
pub trait Progress: Sync {
    /// A task of `total` units begins, and replaces the one before.
    fn begin(&self, task: &str, total: u64);
    /// `units` more are done.
    fn advance(&self, units: u64);
}

/// Shows nothing.
impl Progress for () {
    fn begin(&self, _: &str, _: u64) {}
    fn advance(&self, _: u64) {}
}
