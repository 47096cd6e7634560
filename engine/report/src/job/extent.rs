//! What the leader of a merge knows of each rank before any step.

use serde::{Deserialize, Serialize};

use crate::analysis::history::Outline;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extent {
    pub rank: u32,
    /// As MPI tells it, which the peers of messages go by.
    pub world_rank: Option<u32>,
    pub size: u32,
    pub clock: String,
    pub start_ns: u64,
    pub start_unix_ns: u64,
    pub last_ns: u64,
    pub pids: Vec<u32>,
    /// How many of its calls have each duration, and how many slices stand for whole programs.
    pub durations: Vec<(usize, u64)>,
    pub roots: u64,
    /// Whether it has messages, but no log.
    pub lacks_log: bool,
    pub outline: Outline,
}
