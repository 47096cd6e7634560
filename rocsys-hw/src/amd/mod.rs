//! What AMD's runtimes tell of its GPUs. Each library is loaded only when it is asked.

mod agents;
mod counters;

pub use agents::{Agent, agents};
pub use counters::counters;
