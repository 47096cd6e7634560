//! Parallel jobs: running their launcher, being one of their ranks, and merging what the ranks wrote.

pub mod launch;
pub mod merge;
pub mod rank;
