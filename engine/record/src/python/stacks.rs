//! The open calls of Python in each thread, at any recent moment. The native stack of a sample shows
//! only the interpreter, but the events of the same thread tell what that was running.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use _rocsys::protocol::CODE_UNIT_BYTES;
use rocsys_format::recording::Step;
use rocsys_profile::{CallTree, NodeId};
use rustc_hash::FxHashMap;

use super::{Callee, Calls};
use crate::lock;

/// A thread that is not sampled would otherwise keep all. Older samples get no frames of Python.
const MAX_CHANGES: usize = 1 << 21;
/// A function that is compiled again and again would otherwise keep all its addresses.
const MAX_COPIES: usize = 1 << 12;

/// When a thread's path changed, and to what.
type Changes = VecDeque<(u64, NodeId)>;

#[derive(Default)]
struct Known {
    /// By the numbers of the recording.
    calls: Vec<Option<Calls>>,
    /// By a function's id, where its bytecode lies in any process.
    bytecode: FxHashMap<u32, BTreeSet<u64>>,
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

/// The innermost calls of one thread.
#[derive(Default)]
pub struct Follower {
    innermost: Option<NodeId>,
    stack: u32,
    /// Those of its other greenlets and fibers, by the numbers of their stacks.
    suspended: FxHashMap<u32, NodeId>,
}

impl Stacks {
    pub fn add_calls(&self, number: u32, calls: Calls) {
        let all = &mut lock(&self.known).calls;
        all.resize(all.len().max(number as usize + 1), None);
        all[number as usize] = Some(calls);
        self.has_any.store(true, SeqCst);
    }

    /// Keeps only those of some numbers that are calls of Python, and gives those calls.
    pub fn calls_among(&self, numbers: &mut Vec<u32>) -> Vec<Calls> {
        let (known, mut calls) = (lock(&self.known), Vec::new());
        numbers.retain(|&it| {
            known.calls.get(it as usize).cloned().flatten().map(|it| calls.push(it)).is_some()
        });
        calls
    }

    pub fn add_bytecode(&self, id: u32, address: u64) {
        let known = &mut lock(&self.known);
        let copies = known.bytecode.entry(id).or_default();
        if copies.len() >= MAX_COPIES {
            copies.clear();
        }
        copies.insert(address);
    }

    /// The line of the first of these values that points to the function's next instruction.
    pub fn line_among(&self, callee: &Callee, pointers: &[u64]) -> Option<u32> {
        let known = lock(&self.known);
        let copies = known.bytecode.get(&callee.id)?;
        let offset_of = |&pointer: &u64| {
            let offset = u32::try_from(pointer - copies.range(..pointer).next_back()?).ok()?;
            offset.checked_sub(CODE_UNIT_BYTES).filter(|&it| it < callee.lines.bytes)
        };
        pointers.iter().find_map(offset_of).map(|offset| callee.lines.line_at(offset))
    }

    pub fn follow(
        &self,
        Follower { innermost, stack, suspended }: &mut Follower,
        tid: u32,
        steps: &[Step],
        times_ns: &[u64],
    ) {
        if !self.has_any.load(SeqCst) {
            return;
        }
        let Known { calls, paths, threads, .. } = &mut *lock(&self.known);
        let (root, changes) = (paths.root(), threads.entry(tid).or_default());
        let node = innermost.get_or_insert(root);
        for (&step, &time_ns) in steps.iter().zip(times_ns) {
            *node = match step {
                Step::Enter(number) if calls.get(number as usize).is_some_and(Option::is_some) => {
                    paths.child(*node, number)
                }
                Step::Pop(number) if *node != root && paths.label(*node) == number => {
                    paths.parent(*node)
                }
                Step::Switch(next) => {
                    suspended.insert(std::mem::replace(stack, next), *node);
                    suspended.get(&next).copied().unwrap_or(root)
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

    /// The open calls, from the outermost. The times for one thread must not go
    /// back. This waits for the events up to the time, which come within some milliseconds.
    pub fn at(&self, tid: u32, time_ns: u64) -> Vec<Calls> {
        while self.complete_ns.load(SeqCst) < time_ns {
            std::thread::sleep(Duration::from_millis(5));
        }
        let Known { calls, paths, threads, .. } = &mut *lock(&self.known);
        let Some(changes) = threads.get_mut(&tid) else { return Vec::new() };
        let Some(last) = changes.partition_point(|it| it.0 <= time_ns).checked_sub(1) else {
            return Vec::new();
        };
        changes.drain(..last);
        let nodes = std::iter::successors(Some(changes[0].1), |&node| Some(paths.parent(node)));
        let numbers = nodes.take_while(|&node| node != paths.root()).map(|node| paths.label(node));
        let mut open = Vec::from_iter(numbers.filter_map(|it| calls[it as usize].clone()));
        open.reverse();
        open
    }
}
