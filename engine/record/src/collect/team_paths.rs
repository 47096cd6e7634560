//! The call paths on which the parallel regions of OpenMP were opened.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;

/// What the threads of all processes share.
#[derive(Default)]
pub struct TeamPaths(pub Mutex<Shared>);

#[derive(Default)]
pub struct Shared {
    /// By the ticket of the process.
    pub recent: FxHashMap<u64, Weak<Recent>>,
    pub paths: Vec<Arc<[u32]>>,
    pub indices: FxHashMap<Arc<[u32]>, u32>,
    /// The number of each implicit task on each path.
    pub tasks: FxHashMap<(u32, u32), u32>,
}

/// For the latest keys of one process: the key, and one more than the index of its path.
pub type Recent = [AtomicU64; RECENT_TEAMS];

/// More regions than this do not fit in a ring.
pub const RECENT_TEAMS: usize = 1 << 14;
