//! The open calls of Python in each thread, at any recent moment. The native stack of a sample shows
//! only the interpreter, but the events of the same thread tell what that was running.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rocsys_core::{CallTree, NodeId};
use rocsys_format::recording::Step;
use rustc_hash::FxHashMap;

use crate::lock;

/// A thread that is not sampled would otherwise keep all. Older samples get no frames of Python.
const MAX_CHANGES: usize = 1 << 21;

/// When a thread's path changed, and to what.
type Changes = VecDeque<(u64, NodeId)>;

#[derive(Default)]
struct Known {
    /// By the numbers of the recording.
    labels: Vec<Option<Arc<str>>>,
    paths: CallTree<()>,
    threads: FxHashMap<u32, Changes>,
}

#[derive(Default)]
pub struct Stacks {
    known: Mutex<Known>,
    has_any: AtomicBool,
    /// Every event before this time has been followed.
    complete_ns: AtomicU64,
}

/// The innermost call of one thread.
#[derive(Default)]
pub struct Follower(Option<NodeId>);

impl Stacks {
    pub fn add_function(&self, number: u32, label: &str) {
        let labels = &mut lock(&self.known).labels;
        labels.resize(labels.len().max(number as usize + 1), None);
        labels[number as usize] = Some(label.into());
        self.has_any.store(true, SeqCst);
    }

    pub fn follow(
        &self,
        Follower(innermost): &mut Follower,
        tid: u32,
        steps: &[Step],
        times_ns: &[u64],
    ) {
        if !self.has_any.load(SeqCst) {
            return;
        }
        let Known { labels, paths, threads } = &mut *lock(&self.known);
        let (root, changes) = (paths.root(), threads.entry(tid).or_default());
        let node = innermost.get_or_insert(root);
        for (&step, &time_ns) in steps.iter().zip(times_ns) {
            *node = match step {
                Step::Enter(number) if labels.get(number as usize).is_some_and(Option::is_some) => {
                    paths.child(*node, number)
                }
                Step::Pop(number) if *node != root && paths.label(*node) == number => {
                    paths.parent(*node)
                }
                _ => continue,
            };
            if changes.len() == MAX_CHANGES {
                changes.pop_front();
            }
            changes.push_back((time_ns, *node));
        }
    }

    pub fn complete_until(&self, time_ns: u64) {
        self.complete_ns.store(time_ns, SeqCst);
    }

    pub fn forget(&self, tid: u32) {
        lock(&self.known).threads.remove(&tid);
    }

    /// The numbers and labels of the calls, from the outermost. The times for one thread must not go
    /// back. This waits for the events up to the time, which come within some milliseconds.
    pub fn at(&self, tid: u32, time_ns: u64) -> Vec<(u32, Arc<str>)> {
        while self.complete_ns.load(SeqCst) < time_ns {
            std::thread::sleep(Duration::from_millis(5));
        }
        let Known { labels, paths, threads } = &mut *lock(&self.known);
        let Some(changes) = threads.get_mut(&tid) else { return Vec::new() };
        let Some(last) = changes.partition_point(|it| it.0 <= time_ns).checked_sub(1) else {
            return Vec::new();
        };
        changes.drain(..last);
        let nodes = std::iter::successors(Some(changes[0].1), |&node| Some(paths.parent(node)));
        let numbers = nodes.take_while(|&node| node != paths.root()).map(|node| paths.label(node));
        let mut calls =
            Vec::from_iter(numbers.filter_map(|it| Some((it, labels[it as usize].clone()?))));
        calls.reverse();
        calls
    }
}
