//! What Python's interpreters are offered, and what samples need to know of their calls.

mod archive;
mod stacks;

pub use archive::offer;
pub use stacks::{Follower, Stacks};
