//! Joins the path of the timed calls that were open at a sample with the sample's stack.

use std::collections::BTreeMap;

use rocsys_format::recording::{TriggerKind, stand_in};
use rocsys_profile::NodeId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::names::runtime_of;
use crate::replay::Profile;
use crate::sampled::{Key, Sampled};

/// The regions of OpenMP in which a thread runs only the runtime's code.
const OPENMP_CALLS: [&str; 2] = ["ompt_sync_region", "ompt_mutex_wait"];
const PARALLEL_REGION: &str = "ompt_parallel";
const FINAL_BARRIER: &str = "ompt_sync_region_barrier_implicit_parallel";
const OPENMP_LIBRARIES: [&str; 3] = ["libgomp", "libomp", "libiomp"];

/// A frame of a sample that tells where counted functions belong.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Frame {
    /// With its label.
    Traced(u32),
    OpenMp,
}

/// One call on a thread's real path.
#[derive(Clone, Copy)]
pub enum Link {
    Timed(NodeId),
    /// With its label.
    Counted(u32),
}

/// What a sample tells of the own time of the timed call in which it was taken.
pub enum Finding {
    /// The thread ran on this path.
    Running(Vec<Link>),
    /// It was blocked on this path.
    Blocked(Vec<Link>),
    /// It ran the code that counts a call of the last function on this path.
    Counting(Vec<Link>),
    /// Nothing is known of where it was.
    Unknown,
    /// The sample stands for none of that time.
    Irrelevant,
}

pub struct Aligner<'a> {
    profile: &'a Profile,
    sampled: &'a Sampled,
    /// The label of the traced function with each name of the samples.
    labels: Vec<Option<u32>>,
    /// The traced functions that are on some sample's stack.
    sampled_labels: FxHashSet<u32>,
    /// A counted function on the stack has made such a call, whereas it lies within any other region.
    runtime_calls: FxHashSet<u32>,
    /// The label and the address of each traced function.
    entries: FxHashSet<(u32, u64)>,
}

impl<'a> Aligner<'a> {
    pub fn new(profile: &'a Profile, sampled: &'a Sampled) -> Self {
        let all = || profile.known.iter().zip(&profile.names);
        let functions = || all().filter(|(known, _)| !known.is_region);
        let by_name = functions().map(|(known, _)| (&profile.labels[known.label as usize], known));
        let by_name = FxHashMap::from_iter(by_name);
        let labels = Vec::from_iter(sampled.texts.iter().map(|it| Some(by_name.get(it)?.label)));
        let runtime_calls = all().filter(|(_, name)| {
            runtime_of(&name.category).is_some_and(|it| it.labels_are_symbols)
                || OPENMP_CALLS.iter().any(|it| name.text.starts_with(it))
        });
        Self {
            profile,
            sampled,
            sampled_labels: labels.iter().flatten().copied().collect(),
            labels,
            runtime_calls: runtime_calls.map(|(known, _)| known.label).collect(),
            entries: functions().map(|(known, _)| (known.label, known.address)).collect(),
        }
    }

    /// Whether the samples tell when threads were blocked.
    pub fn sees_waits(&self) -> bool {
        self.sampled.sampling.triggers.iter().any(|it| it.kind() == TriggerKind::Waiting)
    }

    /// Whether they also tell when threads were preempted, which the timer's do not.
    pub fn sees_preemption(&self) -> bool {
        self.sampled.sampling.backend != "timer"
    }

    /// `timed` is the path from below the thread's root, and `counted` has the functions of which
    /// the thread has counted calls.
    pub fn align(
        &self,
        timed: &[NodeId],
        (stack, trigger): (u32, u32),
        counted: &BTreeMap<u32, u64>,
    ) -> Finding {
        let (sampled, key) = (self.sampled, Key { thread: 0, stack, trigger });
        if !sampled.has(stack, trigger) {
            return Finding::Irrelevant;
        }
        let is_waiting = sampled.kind(key) == TriggerKind::Waiting;
        let locations = || sampled.locations_of(stack).map(|it| &sampled.locations[it as usize]);
        let names = || locations().map(|it| it.frames[0].function);
        let is_named = |name: u32, labels: &[&str]| labels.contains(&&**sampled.text(name));
        if names().take(1).any(|it| is_named(it, &[stand_in::RUNNABLE, stand_in::UNSAMPLED])) {
            return Finding::Unknown;
        }
        // The cost of probes and of waits for the collector has been taken out already.
        let mut untraced = names().take_while(|&it| self.labels[it as usize].is_none());
        let is_in_wrapper = timed.last().is_some_and(|&it| self.is_runtime_call(it));
        if !is_waiting && !sampled.tells_of_running(key)
            || !is_in_wrapper && untraced.any(|it| is_named(it, &[stand_in::INTERNAL]))
        {
            return Finding::Irrelevant;
        }
        // A sample in a counter has the address of the function's first instruction.
        let is_in_counter = locations().take(1).any(|it| {
            self.labels[it.frames[0].function as usize].is_some_and(|label| {
                counted.contains_key(&label) && self.entries.contains(&(label, it.address))
            })
        });
        let mut frames =
            Vec::from_iter(sampled.locations_of(stack).filter_map(|it| self.frame(it)));
        frames.reverse();
        // The callers of these may be those of a sample nearby, which was in another timed call.
        let may_be_guessed =
            names().take(1).any(|it| is_named(it, &[stand_in::KERNEL, stand_in::WAITING]));
        let is_open = |label| timed.iter().any(|&node| self.profile.tree.label(node) == label);
        let mut always_timed = names()
            .filter_map(|it| self.labels[it as usize])
            .filter(|it| !counted.contains_key(it));
        if may_be_guessed && always_timed.next().is_some_and(|label| !is_open(label)) {
            return Finding::Unknown;
        }
        match self.merge(timed, &frames, counted) {
            None => Finding::Unknown,
            Some(path) if is_in_counter => Finding::Counting(path),
            Some(path) if is_waiting => Finding::Blocked(path),
            Some(path) => Finding::Running(path),
        }
    }

    fn frame(&self, location: u32) -> Option<Frame> {
        let name = self.sampled.locations[location as usize].frames[0].function;
        self.labels[name as usize].map(Frame::Traced).or_else(|| {
            let module = self.sampled.module_name(location)?;
            OPENMP_LIBRARIES.iter().any(|it| module.starts_with(it)).then_some(Frame::OpenMp)
        })
    }

    fn is_runtime_call(&self, node: NodeId) -> bool {
        self.runtime_calls.contains(&self.profile.tree.label(node))
    }

    /// A timed call began before any counted call of its function, so it is the outermost frame
    /// that fits. `None` if the stack does not reach the innermost timed function.
    fn merge(
        &self,
        timed: &[NodeId],
        mut frames: &[Frame],
        counted: &BTreeMap<u32, u64>,
    ) -> Option<Vec<Link>> {
        let (mut path, mut fits) = (Vec::with_capacity(timed.len()), true);
        let add_counted = |path: &mut Vec<Link>, frames: &[Frame]| {
            path.extend(frames.iter().filter_map(|frame| match frame {
                Frame::Traced(label) if counted.contains_key(label) => Some(Link::Counted(*label)),
                _ => None,
            }));
        };
        let label_of = |node: &NodeId| self.profile.tree.label(*node);
        let last_function =
            timed.iter().rposition(|it| self.sampled_labels.contains(&label_of(it)));
        // Nothing of a region's body runs then, even if the stack lacks the runtime's frames.
        let is_at_final_barrier = |depth: usize| {
            let barrier =
                timed.get(depth + 2).map(|it| &self.profile.labels[label_of(it) as usize]);
            barrier.is_some_and(|it| it.starts_with(FINAL_BARRIER))
        };
        for (depth, node) in timed.iter().enumerate() {
            let label = label_of(node);
            if self.sampled_labels.contains(&label) {
                let place = frames.iter().position(|&it| it == Frame::Traced(label));
                fits = place.is_some();
                if let Some(place) = place {
                    add_counted(&mut path, &frames[..place]);
                    frames = &frames[place + 1..];
                }
            } else if self.is_runtime_call(*node) && last_function < Some(depth) {
                add_counted(&mut path, std::mem::take(&mut frames));
            } else if self.profile.labels[label as usize].starts_with(PARALLEL_REGION)
                && let Some(place) = (frames.iter().position(|&it| it == Frame::OpenMp))
                    .or(is_at_final_barrier(depth).then_some(frames.len()))
            {
                // The functions above the runtime's frames have opened the region.
                add_counted(&mut path, &frames[..place]);
                let runtime = frames[place..].iter().take_while(|&&it| it == Frame::OpenMp);
                frames = &frames[place + runtime.count()..];
            }
            path.push(Link::Timed(*node));
        }
        add_counted(&mut path, frames);
        fits.then_some(path)
    }
}
