//! Gives the time of each work, and its counters, to the call path that launched it.

use std::collections::BTreeMap;
use std::mem;

use rocsys_abi::fact::work;
use rocsys_abi::gpu::Work;
use rocsys_core::Component;
use rocsys_hw::components::DeviceWork;
use rocsys_profile::table::{Cell, Row, Table};
use rocsys_profile::{CallTree, NodeId, Statistics};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

use crate::programs::ThreadId;
use crate::replay::Profile;

/// At least so many launches are remembered, and so much work waits for its launch to be read.
const REMEMBERED: usize = 400_000;

/// A program, and a correlation in it.
type Key = (u32, u64);
/// No node if the launch is not known.
type Origin = (ThreadId, Option<NodeId>);

/// The name of some work, and the device and name of a counter if this is not about its time.
type Subject = (u32, Option<(u32, u32)>);

#[derive(Default)]
pub struct Launches {
    /// The newer, and the older. One launch may start much work.
    known: [FxHashMap<Key, Origin>; 2],
    /// The values of work that another thread has told of first.
    orphans: FxHashMap<Key, Vec<(Subject, f64)>>,
    values: FxHashMap<(Origin, Subject), Statistics>,
}

impl Launches {
    pub fn add(&mut self, thread: ThreadId, node: NodeId, correlation: u64) {
        let (key, origin) = ((thread.program, correlation), (thread, Some(node)));
        if self.known[0].len() >= REMEMBERED {
            self.known.swap(0, 1);
            self.known[0].clear();
        }
        // The outermost of nested calls ends last.
        self.known[0].insert(key, origin);
        if !self.orphans.is_empty() {
            let orphans = self.orphans.remove(&key).unwrap_or_default();
            self.credit(origin, orphans);
        }
    }

    fn credit(&mut self, origin: Origin, values: impl IntoIterator<Item = (Subject, f64)>) {
        for (subject, value) in values {
            self.values.entry((origin, subject)).or_default().add(value);
        }
    }

    pub(super) fn add_work(&mut self, program: u32, work: &Work) {
        let value = match work.kind {
            work::COUNTER => {
                ((work.name, Some((work.device, work.counter))), f64::from_bits(work.bytes))
            }
            _ => ((work.name, None), (work.end_ns - work.begin_ns) as f64),
        };
        let key = (program, work.correlation);
        let unknown = (work.correlation == 0).then_some((ThreadId::first_of(program), None));
        match self.known.iter().find_map(|known| known.get(&key).copied()).or(unknown) {
            Some(origin) => self.credit(origin, [value]),
            None => self.orphans.entry(key).or_default().push(value),
        }
        if self.orphans.len() >= REMEMBERED {
            self.give_up_on_orphans();
        }
    }

    pub(super) fn give_up_on_orphans(&mut self) {
        for ((program, _), values) in mem::take(&mut self.orphans) {
            self.credit((ThreadId::first_of(program), None), values);
        }
    }

    /// The name of each kernel and counter, with its values for some of the launches.
    pub fn counters(&self) -> impl Iterator<Item = (u32, u32, &Statistics)> {
        self.values
            .iter()
            .filter_map(|(&(_, (name, counter)), values)| Some((name, counter?.1, values)))
    }

    /// The threads that have launched any work.
    pub fn threads(&self) -> impl Iterator<Item = ThreadId> {
        self.values.keys().filter_map(|&((thread, node), _)| node.map(|_| thread))
    }

    /// The labels from a thread's outermost call down to this one.
    fn labels_to(profile: &Profile, thread: ThreadId, node: Option<NodeId>) -> Vec<u32> {
        let root = profile.threads.get(&thread).map(|root| root.node);
        let nodes = std::iter::successors(node, |&node| Some(profile.tree.parent(node)))
            .take_while(|&node| Some(node) != root);
        let mut labels = Vec::from_iter(nodes.map(|node| profile.tree.label(node)));
        labels.reverse();
        labels
    }

    /// For each process, with its id: the work of devices below the calls that launched it.
    pub fn tables(&self, profile: &Profile) -> impl Iterator<Item = (u32, Table)> {
        let of_subject = |(&((thread, node), (name, counter)), values): (&(Origin, Subject), _)| {
            let path =
                [Self::labels_to(profile, thread, node), vec![profile.known[name as usize].label]]
                    .concat();
            let (component, stem) = match counter {
                Some((device, counter)) => {
                    let counter = profile.names[counter as usize].text.replace(']', "");
                    let counter = counter.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                    (DeviceWork::AmdCounter, Some(format!("rocprof-device-{device}-{counter}")))
                }
                None if profile.names[name as usize].category == "device_cuda" => {
                    (DeviceWork::NvidiaTime, None)
                }
                None => (DeviceWork::AmdTime, None),
            };
            (
                (profile.programs[thread.program].record.pid, component, stem),
                thread.number,
                path,
                values,
            )
        };
        let mut times = Vec::from_iter(self.values.iter().map(of_subject));
        times.dyn_sort_by(|a, b| (&a.0, a.1, &a.2).cmp(&(&b.0, b.1, &b.2)));
        let mut trees = BTreeMap::<_, CallTree<Cell>>::new();
        for (key, thread, path, times) in times {
            let tree = trees.entry(key).or_insert_with(CallTree::new);
            let mut node = tree.child(tree.root(), thread);
            for label in path {
                node = tree.child(node, label);
                tree[node].inclusive.merge(times);
            }
            tree[node].exclusive.merge(times);
        }
        trees.into_iter().map(|((pid, component, stem), tree)| {
            let (mut rows, mut thread) = (Vec::new(), 0);
            for (node, depth) in tree.walk(tree.root()).skip(1) {
                match depth {
                    1 => thread = tree.label(node),
                    _ => rows.push(Row::new(
                        thread,
                        depth - 2,
                        profile.labels[tree.label(node) as usize].clone(),
                        &[tree[node]],
                    )),
                }
            }
            let description = stem.iter().fold(component.describe(), |it, stem| it.stem(stem));
            (pid, Table::new(description, rows))
        })
    }
}
