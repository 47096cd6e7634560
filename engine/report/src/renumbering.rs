//! Gives the samples of a version 2 recording the thread numbers that its calls have.
//!
//! There the calls number the threads by their first events, and the samples by their creation.

use std::collections::{BTreeMap, BTreeSet};

use rocsys_format::recording::{Record, SampledThread};
use rustc_hash::FxHashMap;

use crate::Recording;
use crate::programs::ThreadId;

#[derive(Default)]
pub struct Renumbering {
    /// By the ids of the process and the thread.
    numbers: FxHashMap<(u32, u32), u32>,
}

impl Renumbering {
    /// Reads the recording once more, if it needs this.
    pub fn of(recording: &Recording) -> Self {
        // The costs of calls came with the common numbers.
        let process = &recording.process;
        let is_needed = process.sampling.is_some() && process.call_costs.is_empty();
        let Some(Ok(again)) = is_needed.then(|| Recording::open(&recording.path)) else {
            return Self::default();
        };
        let (mut pids, mut numbers, mut sampled) =
            (vec![process.pid], FxHashMap::default(), BTreeSet::new());
        again.for_each(|record| match record {
            Record::Program(program) => pids.push(program.pid),
            Record::Calls(calls) => numbers.extend(
                (pids.get(calls.program as usize))
                    .map(|&pid| ((pid, calls.tid), ThreadId::of(&calls).number)),
            ),
            Record::Samples(samples) => {
                sampled.extend(samples.threads.iter().map(|it| (it.pid, it.number, it.tid)));
            }
            _ => {}
        });
        // A thread without calls keeps its number, unless one with calls has that.
        let mut taken = BTreeMap::<u32, BTreeSet<u32>>::new();
        numbers
            .iter()
            .for_each(|(&(pid, _), &number)| _ = taken.entry(pid).or_default().insert(number));
        for (pid, number, tid) in sampled.into_iter().filter(|it| it.1 > 0) {
            let taken = taken.entry(pid).or_default();
            numbers.entry((pid, tid)).or_insert_with(|| {
                let next = taken.last().map_or(1, |last| last.saturating_add(1));
                let number = if taken.contains(&number) { next } else { number };
                taken.insert(number);
                number
            });
        }
        Self { numbers }
    }

    pub fn apply(&self, threads: &mut [SampledThread]) {
        for thread in threads {
            thread.number = *self.numbers.get(&(thread.pid, thread.tid)).unwrap_or(&thread.number);
        }
    }
}
