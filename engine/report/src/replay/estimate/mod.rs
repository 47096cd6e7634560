//! Estimates the time of the calls that were only counted, from samples.
//!
//! A counted call has no step, so its time is in the own time of the innermost timed call. Each
//! sample is matched by its timestamp to that call's path, and the samples of a path divide its own
//! time among the counted functions on their stacks. So the timed calls keep their measured totals.

mod alignment;
mod apportion;
mod call_history;
mod counters;
mod edges;
mod tree;
mod untraced;

use rocsys_format::recording::{Counting, Error, Module, Samples};
use rustc_hash::FxHashMap;

use self::call_history::CallHistory;
use super::evidence::{Evidence, Stretch};
use super::thread::Thread;
use super::{Profile, Replay};
use crate::sampled::{Sampled, Span};
use crate::window::Cut;

/// Steps and samples reach the recording within this time of each other.
const MAX_LAG_NS: u64 = 2_000_000_000;

#[derive(Default)]
pub struct Estimator {
    /// Whether calls are counted, and samples may come.
    pub(super) is_on: bool,
    /// The samples that were taken for no other purpose.
    auxiliary: Option<Sampled>,
    /// By the ids of the process and the thread.
    call_histories: FxHashMap<(u32, u32), CallHistory>,
    latest_sample_ns: u64,
    /// It is empty, and is lent to one thread after another.
    buffer: Vec<Stretch>,
}

impl Estimator {
    /// For before a thread's steps are replayed.
    pub(super) fn prepare(&mut self, thread: &mut Thread) {
        let lend = || thread.stretches.take().unwrap_or_else(|| std::mem::take(&mut self.buffer));
        thread.stretches = self.is_on.then(lend);
    }

    /// Takes in what a thread has done since the last time.
    pub(super) fn follow(&mut self, thread: &mut Thread, has_ended: bool, profile: &mut Profile) {
        let open = (!has_ended).then(|| thread.innermost_node());
        let Some(mut stretches) = thread.stretches.take() else { return };
        let pid = profile.programs[thread.id.program].record.pid;
        let call_history = self.call_histories.entry((pid, thread.tid)).or_default();
        call_history.extend(stretches.drain(..), open, &mut profile.evidence);
        self.buffer = stretches;
    }

    /// Gives the samples up to this time that still wait for their steps to the calls that are open.
    pub(super) fn settle(&mut self, until_ns: u64, evidence: &mut Evidence) {
        self.call_histories
            .values_mut()
            .for_each(|call_history| call_history.settle(until_ns, evidence));
    }

    /// For when the nodes of the call tree have been numbered anew.
    pub(super) fn forget_nodes(&mut self) {
        self.call_histories.clear();
    }

    /// For a thread that a checkpoint has brought.
    pub(super) fn resume(&mut self, thread: &Thread, profile: &Profile) {
        let pid = profile.programs[thread.id.program].record.pid;
        self.call_histories.insert(
            (pid, thread.tid),
            CallHistory::resumed(thread.innermost_node(), thread.last_ns),
        );
    }
}

impl Replay {
    pub fn add_counting(&mut self, Counting { sampling, refusal }: Counting) {
        let Self { estimator, cutter, outputs, .. } = self;
        estimator.is_on = refusal.is_none();
        if let Some(sampling) = sampling {
            let sampled = estimator.auxiliary.insert(Sampled::new(Some(&sampling), false));
            sampled.cut = cutter.as_ref().map(|it| Cut::of_all_threads(it.cut()));
        }
        outputs.profile.evidence.refusal = refusal;
    }

    /// `spans` are the latest of `sampled`.
    pub fn add_samples(&mut self, sampled: &Sampled, spans: &[Span]) {
        let (estimator, evidence) = (&mut self.estimator, &mut self.outputs.profile.evidence);
        if !estimator.is_on || sampled.sampling.is_for_lines {
            return;
        }
        for span in spans {
            let thread = &sampled.threads[span.key.thread as usize];
            estimator
                .call_histories
                .entry((thread.pid, thread.tid))
                .or_default()
                .add(span, evidence);
            estimator.latest_sample_ns = estimator.latest_sample_ns.max(span.end_ns);
        }
        let until_ns = estimator.latest_sample_ns.saturating_sub(MAX_LAG_NS);
        estimator.settle(until_ns, evidence);
        estimator.call_histories.retain(|_, call_history| call_history.trim(until_ns));
    }

    pub fn add_auxiliary_samples(&mut self, samples: Samples) -> Result<(), Error> {
        let mut sampled = (self.estimator.auxiliary.take())
            .ok_or(Error::Damaged("it has samples, but does not say how they were taken"))?;
        let result = sampled.add(samples).map(|spans| self.add_samples(&sampled, &spans));
        self.estimator.auxiliary = Some(sampled);
        result
    }

    pub fn auxiliary_samples(&mut self) -> Option<&mut Sampled> {
        self.estimator.auxiliary.as_mut()
    }

    /// For after [`Replay::finish`]. `sampled` are the samples that the user asked for.
    pub fn estimate(&mut self, sampled: &Sampled, modules: &[Module]) {
        let Estimator { auxiliary, .. } = std::mem::take(&mut self.estimator);
        if let Some(auxiliary) = &auxiliary {
            self.outputs.profile.evidence.count_auxiliary_samples(&auxiliary.sampling);
        }
        let sampled = auxiliary.as_ref().unwrap_or(sampled);
        self.outputs.profile.evidence.untraced = untraced::notes(modules, sampled);
        tree::estimate(&mut self.outputs.profile, sampled);
    }
}
