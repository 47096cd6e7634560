//! Gives the workers of OpenMP the calls that were open when their parallel region began.
//!
//! A worker's implicit task gets a name of its own in the recording for each such path, which lists
//! those callers. The master's events are drained first, so its path is known by then.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::Sink;
use super::team_paths::{RECENT_TEAMS, Recent, Shared};
use crate::lock;

/// Past these, a worker's calls lie directly below its thread.
const MAX_PATHS: usize = 1 << 16;
const MAX_DEPTH: usize = 1024;

/// What one thread knows, so that it seldom needs the lock.
pub struct Member {
    process: u64,
    recent: Option<Arc<Recent>>,
    indices: FxHashMap<Arc<[u32]>, u32>,
    tasks: FxHashMap<(u32, u32), u32>,
    path: Vec<u32>,
    /// Whether it has ever opened a region.
    pub is_master: bool,
}

impl Member {
    /// `process` is the ticket of the thread's.
    pub fn new(process: u64) -> Self {
        let (recent, indices, tasks, path) = Default::default();
        Self { process, recent, indices, tasks, path, is_master: false }
    }

    fn entry(&mut self, key: u32, sink: &Sink) -> &AtomicU64 {
        let recent = self.recent.get_or_insert_with(|| {
            let all = &mut lock(&sink.team_paths.0).recent;
            all.retain(|_, recent| recent.strong_count() > 0);
            all.get(&self.process).and_then(Weak::upgrade).unwrap_or_else(|| {
                let recent = Arc::new([const { AtomicU64::new(0) }; RECENT_TEAMS]);
                all.insert(self.process, Arc::downgrade(&recent));
                recent
            })
        });
        &recent[key as usize % RECENT_TEAMS]
    }

    /// `fill` adds the numbers of the open calls and regions, from the outermost.
    pub fn open(&mut self, key: u32, fill: impl FnOnce(&mut Vec<u32>), sink: &Sink) {
        self.is_master = true;
        self.path.clear();
        fill(&mut self.path);
        let index = self.indices.get(&self.path[..]).copied().or_else(|| {
            let Shared { paths, indices, .. } = &mut *lock(&sink.team_paths.0);
            let path = Arc::<[u32]>::from(&self.path[..]);
            if !indices.contains_key(&path) && paths.len() < MAX_PATHS && path.len() <= MAX_DEPTH {
                indices.insert(path.clone(), paths.len() as u32);
                paths.push(path.clone());
            }
            indices.get(&path).copied().inspect(|&index| _ = self.indices.insert(path, index))
        });
        let entry = u64::from(key) << 32 | index.map_or(0, |index| u64::from(index) + 1);
        self.entry(key, sink).store(entry, Relaxed);
    }

    /// The number to record for the implicit task with this one, in the team with this key.
    pub fn join(&mut self, key: u32, task: u32, sink: &Sink) -> u32 {
        let entry = self.entry(key, sink).load(Relaxed);
        let Some(index) = (entry as u32).checked_sub(1).filter(|_| entry >> 32 == u64::from(key))
        else {
            return task;
        };
        *self.tasks.entry((index, task)).or_insert_with(|| {
            let Shared { paths, tasks, .. } = &mut *lock(&sink.team_paths.0);
            *tasks
                .entry((index, task))
                .or_insert_with(|| sink.name_task(task, &paths[index as usize]))
        })
    }
}
