//! Saves a replay as the parts of a checkpoint, and goes on from those.

use std::collections::BTreeMap;

use rocsys_format::recording::Counted;
use rocsys_format::recording::checkpoint::{
    DeclaredWords, Part, PathTotals, ProgramTotals, RunTotals, ThreadTotals,
};
use rocsys_profile::table::Cell;
use rocsys_profile::{CallTree, NodeId, Statistics};
use rustc_hash::FxHashMap;

use super::profile::{Root, Tail};
use super::thread::Thread;
use super::{Profile, Replay, Tallies};
use crate::programs::ThreadId;
use crate::stored::{self, MAX_COUNT};

/// Of each program's threads, so many keep their own rows for good.
pub const SEPARATE_THREADS: u32 = 256;

fn words_of(cells: impl IntoIterator<Item = Cell>) -> Vec<u64> {
    cells
        .into_iter()
        .flat_map(|cell| [cell.inclusive, cell.exclusive])
        .flat_map(Statistics::to_words)
        .collect()
}

/// `None` if the words are too few, or make no sense.
fn merge_words(cells: &mut [Cell], words: &[u64]) -> Option<()> {
    let mut stored = words.chunks(Statistics::WORDS);
    let mut sums = cells.iter_mut().flat_map(|cell| [&mut cell.inclusive, &mut cell.exclusive]);
    sums.try_for_each(|sum| stored::merge(sum, stored.next()?))
}

impl Profile {
    fn saved_cells(&self, node: NodeId) -> Vec<u64> {
        let count = self.components.layout.column_count();
        let measured = (0..count).map(|column| {
            self.measured.get(node.index() * count + column).copied().unwrap_or_default()
        });
        words_of(std::iter::once(self.tree[node]).chain(measured))
    }

    fn merge_cells(&mut self, node: NodeId, words: &[u64]) -> Option<()> {
        merge_words(std::slice::from_mut(&mut self.tree[node]), words)?;
        merge_words(self.cells_of(node).1, &words[2 * Statistics::WORDS..])
    }

    fn saved_declared(&self, node: NodeId) -> Vec<DeclaredWords> {
        let saved = |(name, cells): (_, &[Cell])| DeclaredWords {
            name,
            words: words_of(cells.iter().copied()),
        };
        self.declared.of_node(node).map(saved).collect()
    }

    fn merge_declared(&mut self, node: NodeId, saved: &DeclaredWords) -> Option<()> {
        let component = self.declared.find(saved.name, &self.names, &mut self.components)??;
        merge_words(self.declared.cells_mut(component, node, &self.components), &saved.words)
    }
}

impl Replay {
    /// `observed_ns` is the latest time in the other parts.
    pub fn save(&mut self, observed_ns: u64, refused_records: u64, put: &mut dyn FnMut(Part)) {
        self.estimator.settle(u64::MAX, &mut self.outputs.profile.evidence);
        let profile = &self.outputs.profile;
        let Tallies {
            calls,
            regions,
            counted,
            unwound,
            unfinished,
            unfinished_regions,
            unmeasured,
            points: _,
        } = profile.tallies;
        let (last_ns, tail_ns) = (profile.last_ns, profile.last_ns.max(observed_ns));
        put(Part::Run(RunTotals {
            tail_ns,
            last_ns,
            calls,
            regions,
            counted,
            unwound,
            unfinished,
            unfinished_regions,
            unmeasured,
            refused_records,
        }));
        for (program, it) in (0..).zip(&profile.programs.all) {
            let (begin_ns, last_ns, limit_ns) = (it.begin_ns, it.last_ns, it.limit_ns);
            put(Part::Program(ProgramTotals {
                program,
                begin_ns,
                last_ns,
                limit_ns,
                has_calls: it.has_calls,
            }));
        }
        self.save_threads(|id| id, put);
        profile.facts.saved().map(Part::Facts).for_each(put);
    }

    fn save_threads(
        &self,
        mut rename: impl FnMut(ThreadId) -> ThreadId,
        put: &mut dyn FnMut(Part),
    ) {
        let profile = &self.outputs.profile;
        let mut functions = vec![0; profile.labels.len()];
        (0..)
            .zip(&profile.known)
            .for_each(|(number, known)| functions[known.label as usize] = number);
        for (&id, root) in &profile.threads {
            let ThreadId { program, number: own_number } = rename(id);
            let counted = |(&label, &calls): (&u32, _)| Counted {
                function: functions[label as usize],
                calls,
            };
            put(Part::Thread(ThreadTotals {
                program,
                own_number,
                threads: root.threads,
                cells: profile.saved_cells(root.node),
                counted: root.counted.iter().map(counted).collect(),
                overhead_ns: root.overhead_ns,
                sampled: profile.evidence.saved(root.node),
            }));
            let mut paths = FxHashMap::from_iter([(root.node, 0)]);
            for (node, _) in profile.tree.walk(root.node).skip(1) {
                put(Part::Path(PathTotals {
                    caller: paths[&profile.tree.parent(node)],
                    function: functions[profile.tree.label(node) as usize],
                    cells: profile.saved_cells(node),
                    declared: profile.saved_declared(node),
                    sampled: profile.evidence.saved(node),
                }));
                paths.insert(node, paths.len() as u32);
            }
            if let Some(thread) = self.running.get(&id) {
                thread.save(&paths, profile, put);
            }
        }
    }

    /// Keeps the tree from growing with threads that come and go: past [`SEPARATE_THREADS`], those
    /// of a program that have ended share the rows of the first of them.
    pub fn merge_ended_threads(&mut self) {
        let is_merged =
            |id: &ThreadId| id.number >= SEPARATE_THREADS && !self.running.contains_key(id);
        if self.outputs.profile.threads.keys().filter(|id| is_merged(id)).nth(1).is_none() {
            return;
        }
        let (mut parts, mut firsts) = (Vec::new(), FxHashMap::default());
        let rename = |id: ThreadId| {
            if is_merged(&id) { *firsts.entry(id.program).or_insert(id) } else { id }
        };
        self.estimator.settle(u64::MAX, &mut self.outputs.profile.evidence);
        self.save_threads(rename, &mut |part| parts.push(part));
        self.estimator.forget_nodes();
        self.outputs.profile.evidence.forget_nodes();

        let profile = &mut self.outputs.profile;
        profile.declared.forget_nodes();
        (profile.tree, profile.measured) = (CallTree::new(), Vec::new());
        (profile.threads, self.running) = (BTreeMap::new(), BTreeMap::new());
        profile.facts.threads.retain(|_, number| *number < SEPARATE_THREADS);
        let mut restorer = Restorer::default();
        // A part is refused only after damage, of which the aggregator has told.
        parts.into_iter().for_each(|part| _ = restorer.add(part, self));
    }
}

/// Takes in the parts of a checkpoint, one by one.
#[derive(Default)]
pub struct Restorer {
    /// The last thread, and the nodes of its paths.
    thread: ThreadId,
    nodes: Vec<NodeId>,
}

impl Restorer {
    /// `None` if the part makes no sense.
    pub fn add(&mut self, part: Part, replay: &mut Replay) -> Option<()> {
        let profile = &mut replay.outputs.profile;
        // The samples of a checkpoint lie before any window that can be asked for.
        let wants_samples = replay.cutter.as_ref().is_none_or(|it| !it.cut().is_window());
        match part {
            Part::Run(run) => restore_run(&run, profile)?,
            Part::Program(ProgramTotals { program, begin_ns, last_ns, limit_ns, has_calls }) => {
                let it = profile.programs.all.get_mut(program as usize)?;
                (it.begin_ns, it.last_ns) = (begin_ns.max(it.begin_ns), last_ns);
                (it.limit_ns, it.has_calls) = (limit_ns, has_calls);
            }
            Part::Thread(thread) => {
                self.add_thread(&thread, profile)?;
                if let Some(sampled) = thread.sampled.filter(|_| wants_samples) {
                    profile.evidence.restore(self.nodes[0], &sampled);
                }
            }
            Part::Path(PathTotals { caller, function, cells, declared, sampled }) => {
                let label = profile.known.get(function as usize)?.label;
                let node = profile.tree.child(*self.nodes.get(caller as usize)?, label);
                self.nodes.push(node);
                profile.merge_cells(node, &cells)?;
                declared.iter().try_for_each(|it| profile.merge_declared(node, it))?;
                if let Some(sampled) = sampled.filter(|_| wants_samples) {
                    profile.evidence.restore(node, &sampled);
                }
            }
            Part::OpenThread(open) => {
                let thread = Thread::restore(&open, *self.nodes.first()?, self.thread, profile)?;
                profile.last_ns = profile.last_ns.max(thread.last_ns);
                profile.facts.threads.insert((self.thread.program, thread.tid), self.thread.number);
                replay.estimator.resume(&thread, profile);
                replay.running.insert(self.thread, thread);
            }
            Part::OpenCall(call) => {
                let node = *self.nodes.get(call.path as usize)?;
                let thread = replay.running.get_mut(&self.thread)?;
                thread.restore_call(&call, node, profile)?;
                replay.estimator.resume(thread, profile);
                if let Some(tail) = &mut profile.tail {
                    tail.calls_before = tail.calls_before.saturating_sub(1);
                }
            }
            Part::Facts(saved) => {
                let category = profile.known.get(saved.subject as usize).and_then(|it| it.category);
                profile.facts.restore(
                    &saved,
                    category,
                    profile.programs.all.len(),
                    profile.names.len(),
                )?
            }
            Part::Samples(_) | Part::Series(_) => {}
        }
        Some(())
    }

    fn add_thread(&mut self, thread: &ThreadTotals, profile: &mut Profile) -> Option<()> {
        profile.programs.all.get(thread.program as usize)?;
        self.thread = ThreadId { program: thread.program, number: thread.own_number };
        let Profile { threads, tree, known, .. } = profile;
        let root =
            threads.entry(self.thread).or_insert_with(|| Root { threads: 0, ..Root::new(tree) });
        root.threads = root.threads.saturating_add(thread.threads).min(u32::MAX.into());
        root.overhead_ns = root.overhead_ns.saturating_add(thread.overhead_ns);
        for counted in &thread.counted {
            root.count(known.get(counted.function as usize)?.label, counted.calls);
        }
        self.nodes = vec![root.node];
        profile.merge_cells(self.nodes[0], &thread.cells)
    }
}

fn restore_run(run: &RunTotals, profile: &mut Profile) -> Option<()> {
    let RunTotals {
        tail_ns,
        last_ns,
        calls,
        regions,
        counted,
        unwound,
        unfinished,
        unfinished_regions,
        unmeasured,
        refused_records,
    } = *run;
    let parts = [regions, unwound, unfinished, unfinished_regions, unmeasured];
    if calls > MAX_COUNT || parts.iter().any(|&part| part > calls) {
        return None;
    }
    profile.tallies = Tallies {
        calls,
        regions,
        counted,
        unwound,
        unfinished,
        unfinished_regions,
        unmeasured,
        points: 0,
    };
    profile.last_ns = profile.last_ns.max(last_ns);
    profile.tail = Some(Tail { from_ns: tail_ns, calls_before: calls, refused_records });
    Some(())
}
