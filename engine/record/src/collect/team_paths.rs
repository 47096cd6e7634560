//! The call paths on which the parallel regions of OpenMP were opened.

use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;

use super::teams::Recent;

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
