//! What Python's interpreters are offered, and what the collector knows of their calls.

mod archive;
mod names;
mod stacks;

pub use _rocsys::protocol::note;
pub use archive::offer;
pub use names::{Callee, Callees, Calls};
pub use stacks::{Follower, Stacks};
