//! Which processes get files of their own.

use std::cmp::Reverse;

use rocsys_config::Settings;
use rocsys_sort::DynSort;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::run::Run;
use crate::units::grouped;

/// A process is short if its threads together have less time than this.
const SHORT_NS: u64 = 1_000_000_000;
/// Of more short processes than the first number, only the second many get files.
const MANY: usize = 32;
const BUSIEST: usize = 8;

/// The processes that get none.
#[derive(Default)]
pub struct Omitted(FxHashSet<u32>);

impl Omitted {
    pub fn of(run: &Run, settings: &Settings) -> Self {
        let (profile, sampled) = (run.profile(), &run.sampled);
        let mut times_ns = FxHashMap::<u32, [u64; 2]>::default();
        for process in &profile.programs.processes {
            let threads = process.programs.iter().flat_map(|&it| profile.threads_of(it));
            let time_ns = threads.map(|(id, _)| profile.span_ns(id)).fold(0, u64::saturating_add);
            if !profile.programs.shown_of(process).is_empty() {
                times_ns.entry(process.pid).or_default()[0] = time_ns;
            }
        }
        for (key, tally) in sampled.tallies().into_iter().filter(|_| !sampled.sampling.is_for_lines)
        {
            let sum = &mut times_ns.entry(sampled.threads[key.thread as usize].pid).or_default()[1];
            *sum = sum.saturating_add(tally.ns);
        }
        times_ns.remove(&run.process.pid);
        let all = times_ns
            .into_iter()
            .map(|(pid, [traced_ns, sampled_ns])| (traced_ns.max(sampled_ns), pid));
        let mut short = Vec::from_iter(all.filter(|&(time_ns, _)| time_ns < SHORT_NS));
        if settings.output.all_processes || short.len() <= MANY {
            return Self::default();
        }
        short.dyn_sort_by_key(|&(time_ns, pid)| (Reverse(time_ns), pid));
        Self(short[BUSIEST..].iter().map(|&(_, pid)| pid).collect())
    }

    pub fn has(&self, pid: u32) -> bool {
        self.0.contains(&pid)
    }

    pub fn note(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| {
            format!(
                "{} short processes are in the totals and the timeline, but have no files of their own; \
                 `rocsys report` writes those",
                grouped(self.0.len() as u64)
            )
        })
    }
}
