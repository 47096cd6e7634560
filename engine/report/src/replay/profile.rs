//! What has been played back so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use rocsys_abi::Category;
use rocsys_format::recording::{Counted, Error, Functions, Process, Program};
use rocsys_profile::table::{COUNTED_NOTE, Cell, ESTIMATED_NOTE};
use rocsys_profile::{CallTree, NodeId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::costs::Costs;
use super::declared::Declared;
use super::evidence::{EstimatedPath, Evidence};
use super::inherited::InheritedCallers;
use super::latencies::Latencies;
use crate::components::Components;
use crate::facts::Facts;
use crate::marks::Durations;
use crate::names::{Name, Role};
use crate::programs::{ProcessPrograms, Programs, ThreadId};
use crate::trend::Trend;

/// With a row for each call, the calls past this many are merged.
pub const MAX_SEPARATE_ROWS: usize = 1_000_000;

/// How many of each thing there were.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tallies {
    /// Of functions and regions.
    pub calls: u64,
    pub regions: u64,
    /// Further calls, which were not timed.
    pub counted: u64,
    /// Calls that an exception or `longjmp` left.
    pub unwound: u64,
    /// Calls that were open when their thread ended, and the regions among them.
    pub unfinished: u64,
    pub unfinished_regions: u64,
    /// Calls for which some component has no value.
    pub unmeasured: u64,
    /// Marks, and values of counters.
    pub points: u64,
}

impl Tallies {
    pub fn add(&mut self, mut other: Self) {
        self.all()
            .into_iter()
            .zip(other.all())
            .for_each(|(sum, count)| *sum = sum.saturating_add(*count));
    }

    fn all(&mut self) -> [&mut u64; 8] {
        let Self {
            calls,
            regions,
            counted,
            unwound,
            unfinished,
            unfinished_regions,
            unmeasured,
            points,
        } = self;
        [calls, regions, counted, unwound, unfinished, unfinished_regions, unmeasured, points]
    }
}

/// A function or a region, by its number.
#[derive(Clone, Copy)]
pub struct Known {
    pub label: u32,
    pub is_region: bool,
    pub category: Option<Category>,
    pub role: Option<Role>,
    /// Whether its slices have their times as annotations too. The calls of Python are too many.
    pub repeats_times: bool,
    /// The place of its category among the costs.
    pub(super) cost: u8,
    /// That of a function in its file.
    pub(super) address: u64,
    /// The number of a function's file among the process's modules.
    pub module: u32,
}

/// What a thread has come to.
pub struct Root {
    pub node: NodeId,
    /// The calls that were only counted, by label.
    pub counted: BTreeMap<u32, u64>,
    /// Its paths with those calls and their times, if samples tell of them.
    pub estimated: Vec<EstimatedPath>,
    /// More than 1 if a flight recorder has merged others into it.
    pub threads: u64,
    /// When it ended, or 0 if a flight recorder has dropped that.
    pub end_ns: u64,
    /// What recording cost it. That is in its span, and in the time of no call.
    pub overhead_ns: u64,
}

impl Root {
    pub fn new(tree: &mut CallTree<Cell>) -> Self {
        Self {
            node: tree.add_child(tree.root(), 0),
            counted: BTreeMap::new(),
            estimated: Vec::new(),
            threads: 1,
            end_ns: 0,
            overhead_ns: 0,
        }
    }

    pub fn count(&mut self, label: u32, calls: u64) {
        let sum = self.counted.entry(label).or_default();
        *sum = sum.saturating_add(calls);
    }
}

/// The end of a run, of which a flight recorder has kept the events.
#[derive(Clone, Copy)]
pub struct Tail {
    pub from_ns: u64,
    /// The calls that had ended, and are only in the totals.
    pub calls_before: u64,
    /// The earlier records that made no sense, and are not all in the totals.
    pub refused_records: u64,
}

pub struct Profile {
    pub programs: Programs,
    pub components: Components,
    /// The times. The nodes below the root are the threads. All others are labelled
    /// by an index into `labels`.
    pub tree: CallTree<Cell>,
    /// For each node, a cell for each column of the other components.
    pub(super) measured: Vec<Cell>,
    pub labels: Vec<Arc<str>>,
    label_by_text: FxHashMap<Arc<str>, u32>,
    pub known: Vec<Known>,
    pub(super) costs: Costs,
    pub(super) tight_counted_call_ps: u64,
    pub(super) inherited: InheritedCallers,
    pub names: Vec<Name>,
    pub threads: BTreeMap<ThreadId, Root>,
    /// Whether each call gets a node of its own.
    pub separates_calls: bool,
    pub tallies: Tallies,
    pub evidence: Evidence,
    pub facts: Facts,
    pub(super) declared: Declared,
    pub durations: Durations,
    pub latencies: Latencies,
    /// The program's own counters, by the numbers of their names.
    pub counters: BTreeMap<u32, Trend>,
    pub tail: Option<Tail>,
    /// The latest time so far.
    pub last_ns: u64,
}

impl Profile {
    pub fn new(components: Components, separates_calls: bool, process: &Process) -> Self {
        Self {
            programs: Programs::new(process),
            components,
            tree: CallTree::new(),
            measured: Vec::new(),
            labels: Vec::new(),
            label_by_text: FxHashMap::default(),
            known: Vec::new(),
            costs: Costs::new(&process.call_costs),
            tight_counted_call_ps: process.tight_counted_call_ps,
            inherited: InheritedCallers::default(),
            names: Vec::new(),
            threads: BTreeMap::new(),
            separates_calls,
            tallies: Tallies::default(),
            evidence: Evidence::default(),
            facts: Facts::default(),
            declared: Declared::default(),
            durations: Durations::default(),
            latencies: Latencies::default(),
            counters: BTreeMap::new(),
            tail: None,
            last_ns: process.start_ns,
        }
    }

    pub fn add_functions(&mut self, functions: Functions) {
        for function in functions.functions {
            let label =
                *self.label_by_text.entry(function.label.into()).or_insert_with_key(|text| {
                    self.labels.push(text.clone());
                    self.labels.len() as u32 - 1
                });
            let (is_region, repeats_times) =
                (!function.category.is_empty(), function.category != "python");
            let cost = self.costs.place_of(&function.category);
            self.inherited.add(self.known.len() as u32, &function.callers);
            self.known.push(Known {
                label,
                is_region,
                category: is_region.then(|| Category::from_name(&function.category)).flatten(),
                role: Role::of(&function.category, &self.labels[label as usize]),
                repeats_times,
                cost,
                address: function.address,
                module: function.module,
            });
            self.names.push(Name {
                text: self.labels[label as usize].clone(),
                category: function.category,
            });
        }
        self.latencies.by_label.resize(self.labels.len(), Default::default());
    }

    pub fn add_program(&mut self, program: Program) {
        self.last_ns = self.last_ns.max(self.programs.add(program));
    }

    pub fn add_counted(&mut self, thread: ThreadId, counted: &[Counted]) -> Result<(), Error> {
        for &Counted { function, calls } in counted.iter().filter(|it| it.calls > 0) {
            let (known, root) =
                (self.known.get(function as usize).zip(self.threads.get_mut(&thread)))
                    .ok_or(Error::Damaged("it counts calls of a function that it does not name"))?;
            root.count(known.label, calls);
            self.tallies.counted = self.tallies.counted.saturating_add(calls);
        }
        Ok(())
    }

    /// What a reader must know of the times of the calls that were only counted.
    pub fn counting_notes(&self) -> Vec<String> {
        let roots = || self.threads.values().filter(|root| !root.counted.is_empty());
        let estimated =
            roots().any(|root| !root.estimated.is_empty()).then(|| ESTIMATED_NOTE.into());
        let timeless = roots().any(|root| root.estimated.is_empty()).then(|| {
            match (&self.evidence.refusal, &estimated) {
                (Some(reason), _) => format!("{COUNTED_NOTE}; no samples could be taken: {reason}"),
                (None, Some(_)) => format!("in the threads without samples, {COUNTED_NOTE}"),
                (None, None) => COUNTED_NOTE.into(),
            }
        });
        estimated.into_iter().chain(timeless).collect()
    }

    /// That of each label, which is empty for a function.
    pub fn categories(&self) -> Vec<&str> {
        let mut categories = vec![""; self.labels.len()];
        for (known, name) in self.known.iter().zip(&self.names).filter(|it| it.0.is_region) {
            categories[known.label as usize] = &name.category;
        }
        categories
    }

    /// That of the rows of the function or region with this number.
    pub fn label_of(&self, number: u32) -> Option<&str> {
        Some(&self.labels[self.known.get(number as usize)?.label as usize])
    }

    /// The node below which an outermost call with this number goes.
    #[inline(never)]
    pub(super) fn outermost_caller(&mut self, root: NodeId, number: u32) -> NodeId {
        let callers = self.inherited.of(number).iter();
        callers.fold(root, |node, &caller| self.tree.child(node, self.known[caller as usize].label))
    }

    /// The node for a new call.
    #[inline(always)]
    pub fn node_for(&mut self, caller: NodeId, label: u32) -> NodeId {
        match self.separates_calls && self.tree.paths() < MAX_SEPARATE_ROWS {
            true => self.tree.add_child(caller, label),
            false => self.tree.child(caller, label),
        }
    }

    /// The components, and the cells of their columns for this node.
    pub fn cells_of(&mut self, node: NodeId) -> (&Components, &mut [Cell]) {
        let count = self.components.layout.column_count();
        let end = (node.index() + 1) * count;
        self.measured.resize(self.measured.len().max(end), Cell::default());
        (&self.components, &mut self.measured[end - count..end])
    }

    /// The calls of which the times are known one by one.
    pub fn calls_for_timeline(&self) -> u64 {
        self.tallies.calls - self.tail.map_or(0, |tail| tail.calls_before)
    }

    /// The time from the start of a thread to its end.
    pub fn span_ns(&self, thread: ThreadId) -> u64 {
        self.threads.get(&thread).map_or(0, |root| self.tree[root.node].inclusive.sum() as u64)
    }

    pub fn threads_of(&self, program: u32) -> impl Iterator<Item = (ThreadId, &Root)> {
        let all = ThreadId::first_of(program)..=ThreadId { program, number: u32::MAX };
        self.threads.range(all).map(|(&id, root)| (id, root))
    }

    /// A thread that only tells of the work of a device, or of its name, is not.
    pub fn is_shown(&self, id: ThreadId, root: &Root) -> bool {
        id.number == 0 || !root.counted.is_empty() || self.tree.walk(root.node).nth(1).is_some()
    }

    /// The threads that the profile shows. A process keeps its first thread across `exec`.
    pub fn thread_count(&self, process: &ProcessPrograms) -> usize {
        let shown = self.programs.shown_of(process);
        let threads = shown.iter().flat_map(|&program| self.threads_of(program));
        threads
            .filter(|&(id, root)| id.number > 0 && self.is_shown(id, root))
            .map(|(_, root)| root.threads as usize)
            .sum::<usize>()
            + usize::from(!shown.is_empty())
    }

    /// The spans of all threads together. A launcher that makes no call would only dilute shares.
    pub fn thread_ns(&self) -> u64 {
        let has_any = self.programs.all.iter().any(|program| program.has_calls);
        let ids =
            self.threads.iter().filter(|&(&id, root)| self.is_shown(id, root)).map(|(id, _)| id);
        let ids = ids.filter(|id| self.programs[id.program].has_calls || !has_any);
        ids.map(|&id| self.span_ns(id)).fold(0, u64::saturating_add)
    }
}
