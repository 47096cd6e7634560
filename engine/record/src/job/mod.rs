//! Parallel jobs. Each rank has a collector of its own, and they find one another through files
//! alone, so that nothing can hang when only some ranks are profiled.

mod exit_tree;
mod launcher;
mod rank;
mod rendezvous;

pub use launcher::Launcher;
pub use rank::Rank;
pub use rendezvous::{RankHandle, Rendezvous};
