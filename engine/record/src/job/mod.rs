//! Parallel jobs. Each rank has a collector of its own, and they find one another through files
//! alone, so that nothing can hang when only some ranks are profiled.

mod launcher;
mod meeting;
mod rank;
mod tournament;

pub use launcher::Launcher;
pub use meeting::{Meeting, Seat};
pub use rank::Rank;
