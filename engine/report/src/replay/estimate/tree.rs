//! Builds the call tree that has the counted calls below their callers.
//!
//! A timed path lacks the counted calls on it, so it may stand for several real paths. Its own time
//! and its calls are divided among those as its samples are.

use std::collections::BTreeMap;

use rocsys_profile::table::Cell;
use rocsys_profile::{CallTree, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::alignment::{Aligner, Finding, Link};
use super::apportion::apportion;
use super::counters;
use super::edges::{Edges, MAX_CHAIN};
use crate::replay::Profile;
use crate::replay::evidence::EstimatedPath;
use crate::replay::profile::Root;
use crate::sampled::Sampled;

/// Samples speak for at most twice their time and this much more, which covers the start of the
/// sampler. Past that, the thread was evidently not sampled throughout.
const SLACK_NS: f64 = 50e6;
/// A flight recorder loses the samples that come just after its checkpoint.
const FLIGHT_SLACK_NS: f64 = 500e6;
/// Stands for the label of a thread's root.
const THREAD: u32 = u32::MAX;

/// A real path.
#[derive(Default)]
struct Path {
    label: u32,
    /// The timed calls that it was given.
    timed: Cell,
    /// The counted calls that it is known to have had, and those that its mean assumes.
    counted: u64,
    assumed: u64,
    own_ns: f64,
    /// Whether some of its calls were counted ones, and the own time of those.
    has_counted: bool,
    counted_ns: f64,
}

struct Builder<'a> {
    profile: &'a Profile,
    aligner: Aligner<'a>,
    paths: CallTree<Path>,
    edges: Edges,
    /// The real paths of each timed one, with the sampled time in and below them.
    placements: FxHashMap<NodeId, Vec<(NodeId, f64)>>,
    /// The part of each timed path's own time that its samples have divided.
    divided_ns: FxHashMap<NodeId, f64>,
    /// The time in and below each timed path before any call was counted. That path was real then.
    early_ns: Vec<f64>,
    /// The time that the thread at hand was sampled in counters, by the paths of their functions.
    in_counters: Vec<(Vec<Link>, f64)>,
}

impl Builder<'_> {
    fn child(&mut self, parent: NodeId, link: Link) -> NodeId {
        let Profile { tree, labels, separates_calls, .. } = self.profile;
        let (label, key) = match link {
            Link::Counted(label) => (label, label),
            Link::Timed(node) if *separates_calls => {
                (tree.label(node), (labels.len() + node.index()) as u32)
            }
            Link::Timed(node) => (tree.label(node), tree.label(node)),
        };
        let child = self.paths.child(parent, key);
        self.paths[child].label = label;
        self.paths[child].has_counted |= matches!(link, Link::Counted(_));
        child
    }

    /// Learns the calls of the time before any was counted, and those that counted functions made
    /// while they were still timed.
    fn learn_edges(&mut self, root: &Root, counted: &FxHashSet<u32>) {
        let Profile { tree, evidence, .. } = self.profile;
        let nodes = Vec::from_iter(tree.walk(root.node));
        for &(node, _) in nodes.iter().rev() {
            let early_ns = tree[node].exclusive.sum() - evidence.covered_ns(node) as f64;
            self.early_ns[node.index()] += early_ns.max(0.0);
            self.early_ns[tree.parent(node).index()] += self.early_ns[node.index()];
        }
        let mut labels = vec![THREAD];
        for &(node, depth) in &nodes[1..] {
            labels.truncate(depth);
            let chain = labels.iter().rev().take(MAX_CHAIN).take_while(|it| counted.contains(it));
            let is_direct =
                self.early_ns[node.index()] > 0.0 || counted.contains(&tree.label(node));
            for length in usize::from(!is_direct)..=chain.count() {
                let (caller, chain) = (labels[depth - 1 - length], &labels[depth - length..]);
                self.edges.add(caller, chain, tree.label(node));
            }
            labels.push(tree.label(node));
        }
    }

    /// Gives time to a real path.
    fn add_sampled(&mut self, top: NodeId, links: &[Link], ns: f64) {
        let (mut path, mut caller, mut chain) = (top, THREAD, Vec::new());
        for &link in links {
            path = self.child(path, link);
            let Link::Timed(node) = link else {
                chain.push(self.paths[path].label);
                continue;
            };
            if chain.len() <= MAX_CHAIN {
                self.edges.add(caller, &chain, self.paths[path].label);
            }
            caller = self.paths[path].label;
            chain.clear();
            self.place(node, path, ns);
        }
        self.paths[path].own_ns += ns;
        self.paths[path].counted_ns += if chain.is_empty() { 0.0 } else { ns };
    }

    fn place(&mut self, node: NodeId, path: NodeId, ns: f64) {
        let placements = self.placements.entry(node).or_default();
        match placements.iter_mut().rfind(|it| it.0 == path) {
            Some((_, sum)) => *sum += ns,
            None => placements.push((path, ns)),
        }
    }

    /// Divides the own time of a timed path. Waits get the time that was sampled, and the running
    /// samples share the rest, which includes any time without a CPU.
    fn divide(&mut self, node: NodeId, timed: &[NodeId], root: &Root, top: NodeId) {
        let Profile { tree, evidence, tail, .. } = self.profile;
        let samples = evidence.samples_of(node).into_iter().flatten();
        let findings = Vec::from_iter(
            samples.map(|(&key, &ns)| (self.aligner.align(timed, key, &root.counted), ns as f64)),
        );
        let time_of = |is_meant: fn(&Finding) -> bool| -> f64 {
            findings.iter().filter(|it| is_meant(&it.0)).map(|it| it.1).sum()
        };
        let sampled_ns = time_of(|it| !matches!(it, Finding::Irrelevant));
        let most_ns = match self.aligner.sees_waits() {
            true if !self.aligner.sees_preemption() => f64::INFINITY,
            true => 2.0 * sampled_ns + if tail.is_some() { FLIGHT_SLACK_NS } else { SLACK_NS },
            false => sampled_ns,
        };
        let own_ns = tree[node].exclusive.sum().min(evidence.covered_ns(node) as f64).min(most_ns);
        let blocked_ns = time_of(|it| matches!(it, Finding::Blocked(_)));
        let running_ns = time_of(|it| matches!(it, Finding::Running(_) | Finding::Counting(_)));
        let per_blocked = (own_ns / (blocked_ns + running_ns)).min(1.0);
        let per_running = (own_ns - per_blocked * blocked_ns) / running_ns;
        let mut divided_ns = 0.0;
        for (finding, ns) in findings.into_iter().filter(|it| it.1 > 0.0 && own_ns > 0.0) {
            let is_blocked = matches!(finding, Finding::Blocked(_));
            let ns = ns * if is_blocked { per_blocked } else { per_running };
            match finding {
                Finding::Running(links) | Finding::Blocked(links) => {
                    self.add_sampled(top, &links, ns)
                }
                Finding::Counting(links) => self.in_counters.push((links, ns)),
                Finding::Unknown | Finding::Irrelevant => continue,
            }
            divided_ns += ns;
        }
        self.divided_ns.insert(node, divided_ns);
    }

    /// Returns the cost of a thread's counters, and gives the rest of their time to their functions.
    fn settle_counters(&mut self, root: &Root, top: NodeId) -> f64 {
        let (profile, in_counters) = (self.profile, std::mem::take(&mut self.in_counters));
        let label_of = |links: &[Link]| {
            links.last().map(|link| match *link {
                Link::Timed(node) => profile.tree.label(node),
                Link::Counted(label) => label,
            })
        };
        let mut sampled_ns = FxHashMap::<_, f64>::default();
        for (links, ns) in &in_counters {
            *sampled_ns.entry(label_of(links)).or_default() += ns;
        }
        let call_ns = counters::most_ns(&root.counted, profile.tight_counted_call_ps);
        let mut cost_ns = 0.0;
        for (links, ns) in in_counters.iter().filter(|it| it.1 > 0.0) {
            let calls = label_of(links).and_then(|label| root.counted.get(&label));
            let most_ns = call_ns * calls.map_or(0.0, |&it| it as f64);
            let part = (most_ns / sampled_ns[&label_of(links)]).min(1.0);
            cost_ns += part * ns;
            if part < 1.0 {
                self.add_sampled(top, links, (1.0 - part) * ns);
            }
        }
        cost_ns
    }

    /// Adds the paths that are known to be real. Returns the cost of counters.
    fn add_known(&mut self, root: &Root, top: NodeId) -> f64 {
        let (tree, mut above) = (&self.profile.tree, vec![top]);
        for (node, depth) in tree.walk(root.node).skip(1) {
            if self.early_ns[node.index()] > 0.0 {
                above.truncate(depth);
                let path = self.child(above[depth - 1], Link::Timed(node));
                self.place(node, path, self.early_ns[node.index()]);
                above.push(path);
            }
        }
        let mut timed = Vec::new();
        for (node, depth) in tree.walk(root.node) {
            timed.truncate(depth.saturating_sub(1));
            timed.extend((depth > 0).then_some(node));
            if self.profile.evidence.samples_of(node).is_some() {
                self.divide(node, &timed, root, top);
            }
        }
        self.settle_counters(root, top)
    }

    /// Gives the timed calls, and the time that no sample has divided, to real paths.
    fn add_timed(&mut self, root: &Root, top: NodeId) {
        let Profile { tree, evidence, .. } = self.profile;
        let mut above = Vec::<NodeId>::new();
        for (node, depth) in tree.walk(root.node) {
            above.truncate(depth);
            let placements = match (self.placements.remove(&node), above.last()) {
                (_, None) => vec![(top, 1.0)],
                (Some(placements), _) => placements,
                (None, Some(&caller)) => vec![(self.guess(caller, node, root), 1.0)],
            };
            let (cell, weights) = (tree[node], Vec::from_iter(placements.iter().map(|it| it.1)));
            let counts = apportion(cell.inclusive.count(), &weights);
            for (&(path, _), calls) in placements.iter().zip(counts) {
                let timed = &mut self.paths[path].timed;
                timed.inclusive.merge(&cell.inclusive.part(calls));
                timed.exclusive.merge(&cell.exclusive.part(calls));
            }
            let largest = placements.iter().max_by(|a, b| a.1.total_cmp(&b.1));
            let (first, largest) = (placements[0].0, largest.map_or(top, |it| it.0));
            let early_ns = (cell.exclusive.sum() - evidence.covered_ns(node) as f64).max(0.0);
            let divided_ns = self.divided_ns.get(&node).copied().unwrap_or(0.0);
            self.paths[first].own_ns += early_ns;
            self.paths[largest].own_ns += (cell.exclusive.sum() - early_ns - divided_ns).max(0.0);
            above.push(largest);
        }
    }

    /// The real path of a timed call that no sample has met.
    fn guess(&mut self, caller: NodeId, node: NodeId, root: &Root) -> NodeId {
        let label = self.profile.tree.label(node);
        let has_run = |label: &u32| root.counted.contains_key(label);
        let Some(chain) = self.edges.chain(self.paths[caller].label, label) else {
            // It goes below its usual callers, if those are known to run here.
            let usual = Vec::from_iter(self.edges.callers(label).take_while(has_run));
            let follow = |count: usize| {
                usual[..count].iter().try_rfold(caller, |path, &it| self.paths.find(path, it))
            };
            let caller = (1..=usual.len()).find_map(follow).unwrap_or(caller);
            return self.child(caller, Link::Timed(node));
        };
        let chain = if chain.iter().all(has_run) { chain } else { &[] };
        let links = Vec::from_iter(chain.iter().map(|&label| Link::Counted(label)));
        let caller = links.into_iter().fold(caller, |path, link| self.child(path, link));
        self.child(caller, Link::Timed(node))
    }

    /// Gives each function's count to its path. Samples cannot tell how many calls each of several
    /// paths had, so the counts of such functions are returned instead.
    fn add_counts(&mut self, counted: &BTreeMap<u32, u64>, top: NodeId) -> Vec<(u32, u64)> {
        let mut unplaced = Vec::new();
        let mut by_label = FxHashMap::<u32, Vec<NodeId>>::default();
        for (path, _) in self.paths.walk(top) {
            by_label.entry(self.paths[path].label).or_default().push(path);
        }
        for (&label, &calls) in counted.iter().filter(|it| *it.1 > 0) {
            let callers = [label].into_iter().chain(self.edges.callers(label));
            let is_missing = |it: &u32| !by_label.contains_key(it) && counted.contains_key(it);
            let missing = Vec::from_iter(callers.take_while(is_missing));
            let caller =
                missing.last().and_then(|&it| by_label.get(&self.edges.callers(it).next()?));
            if let Some(&[mut path]) = caller.map(Vec::as_slice) {
                for label in missing.into_iter().rev() {
                    path = self.child(path, Link::Counted(label));
                    by_label.entry(label).or_default().push(path);
                }
            }
            let mut paths = by_label.get(&label).cloned().unwrap_or_default();
            match paths[..] {
                [only] => self.paths[only].counted = calls,
                _ => unplaced.push((label, calls)),
            }
            if paths.iter().any(|&it| self.paths[it].has_counted) {
                paths.retain(|&it| self.paths[it].has_counted);
            }
            let weight = |path: &Path| match path.has_counted {
                true => path.counted_ns + 1.0,
                false => path.timed.inclusive.count() as f64,
            };
            let weights = Vec::from_iter(paths.iter().map(|&it| weight(&self.paths[it])));
            for (path, calls) in paths.into_iter().zip(apportion(calls, &weights)) {
                (self.paths[path].assumed, self.paths[path].has_counted) = (calls, true);
            }
        }
        unplaced
    }

    /// Probes overlap with the work of a brief function, so taking out their full cost leaves its
    /// timed calls too short. Where its counted calls show that, it gets the excess back from the
    /// `overhead_ns` of its thread. Returns what is left of that.
    fn refund(&mut self, top: NodeId, mut overhead_ns: f64) -> f64 {
        let call_ns = self.profile.costs.of_functions.call_ns();
        for (path, _) in Vec::from_iter(self.paths.walk(top)) {
            let path = &mut self.paths[path];
            if path.assumed > 0 {
                let calls = path.timed.inclusive.count() as f64;
                let expected_ns = calls * path.counted_ns / path.assumed as f64;
                let lacking_ns = expected_ns - (path.own_ns - path.counted_ns);
                let refund_ns = lacking_ns.min(calls * call_ns).min(overhead_ns).max(0.0);
                (path.own_ns, overhead_ns) = (path.own_ns + refund_ns, overhead_ns - refund_ns);
            }
        }
        overhead_ns
    }

    fn rows(&self, top: NodeId, unplaced: Vec<(u32, u64)>) -> Vec<EstimatedPath> {
        let (walk, mut below_ns) = (Vec::from_iter(self.paths.walk(top)), Vec::<f64>::new());
        let mut rows = Vec::from_iter(walk.into_iter().rev().map(|(path, depth)| {
            let Path { label, timed: mut cell, counted, assumed, own_ns, has_counted, .. } =
                self.paths[path];
            below_ns.resize(depth + 2, 0.0);
            let own_ns = own_ns.round();
            let total_ns = own_ns + std::mem::take(&mut below_ns[depth + 1]);
            below_ns[depth] += total_ns;
            // Rounding alone does not make a value an estimate.
            let is_estimate = has_counted || (own_ns - cell.exclusive.sum()).abs() > 2.0;
            let has_values = is_estimate || cell.inclusive.count() > 0;
            if has_values {
                cell.exclusive = cell.exclusive.with_sum(own_ns, assumed);
            }
            if has_values && depth > 0 {
                cell.inclusive = cell.inclusive.with_sum(total_ns, assumed);
            }
            EstimatedPath { depth, label: Some(label), cell, counted, is_estimate }
        }));
        rows.reverse();
        let count = |depth, label, counted| EstimatedPath {
            depth,
            label,
            cell: Cell::default(),
            counted,
            is_estimate: false,
        };
        rows.push(count(1, None, 0));
        rows.extend(unplaced.into_iter().map(|(label, calls)| count(2, Some(label), calls)));
        rows
    }
}

/// Gives estimated rows to each thread that has counted calls and samples.
pub fn estimate(profile: &mut Profile, sampled: &Sampled) {
    if !profile.evidence.has_samples() {
        return;
    }
    let mut builder = Builder {
        profile,
        aligner: Aligner::new(profile, sampled),
        paths: CallTree::new(),
        edges: Edges::default(),
        placements: FxHashMap::default(),
        divided_ns: FxHashMap::default(),
        early_ns: vec![0.0; profile.tree.paths() + 1],
        in_counters: Vec::new(),
    };
    let counted = profile.threads.values().flat_map(|root| root.counted.keys().copied()).collect();
    profile.threads.values().for_each(|root| builder.learn_edges(root, &counted));
    let mut threads = Vec::new();
    for (&id, root) in profile.threads.iter().filter(|(_, root)| !root.counted.is_empty()) {
        let is_sampled = |(node, _)| profile.evidence.samples_of(node).is_some();
        let covered = profile.tree.walk(root.node).map(|it| profile.evidence.covered_ns(it.0));
        // A brief thread has no samples by chance, and its counted calls are then as brief.
        let is_brief = (covered.fold(0, u64::saturating_add) as f64) < SLACK_NS / 10.0;
        if is_brief || profile.tree.walk(root.node).any(is_sampled) {
            let top = builder.paths.add_child(builder.paths.root(), THREAD);
            builder.paths[top].label = THREAD;
            threads.push((id, top, builder.add_known(root, top)));
        }
    }
    let results = Vec::from_iter(threads.into_iter().map(|(id, top, counting_ns)| {
        builder.add_timed(&profile.threads[&id], top);
        let unplaced = builder.add_counts(&profile.threads[&id].counted, top);
        let overhead_ns =
            builder.refund(top, profile.threads[&id].overhead_ns as f64) + counting_ns;
        (id, builder.rows(top, unplaced), overhead_ns.round() as u64)
    }));
    for (id, rows, overhead_ns) in results {
        if let Some(root) = profile.threads.get_mut(&id) {
            (root.estimated, root.overhead_ns) = (rows, overhead_ns);
        }
    }
    correct_latencies(profile);
}

/// Single calls are taken to have lost the same part of their time as the total of their function.
fn correct_latencies(Profile { tree, threads, latencies, .. }: &mut Profile) {
    let mut totals_ns = vec![[0.0; 2]; latencies.by_label.len()];
    for root in threads.values() {
        for (node, _) in tree.walk(root.node).skip(1) {
            let [measured_ns, corrected_ns] = &mut totals_ns[tree.label(node) as usize];
            *measured_ns += tree[node].inclusive.sum();
            *corrected_ns +=
                if root.estimated.is_empty() { tree[node].inclusive.sum() } else { 0.0 };
        }
        for row in root.estimated.iter().filter(|row| row.depth > 0) {
            row.label.inspect(|&it| totals_ns[it as usize][1] += row.cell.inclusive.sum());
        }
    }
    for (latency, [measured_ns, corrected_ns]) in latencies.by_label.iter_mut().zip(totals_ns) {
        if measured_ns > 0.0 && corrected_ns != measured_ns {
            latency.scale(corrected_ns / measured_ns);
        }
    }
    // The first few calls of a function say nothing of its slowest, and probes distort them.
    let estimated = threads.values().filter(|root| !root.estimated.is_empty());
    for &label in estimated.flat_map(|root| root.counted.keys()) {
        latencies.by_label[label as usize] = Default::default();
    }
}
