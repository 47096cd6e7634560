//! What recording cost the program, and the calls that were only counted to keep that low.

use rocsys_format::recording::{Process, TriggerKind};
use serde::{Deserialize, Serialize};

use crate::analysis::Analysis;
use crate::analysis::totals::Totals;
use crate::replay::Profile;
use crate::run::Run;
use crate::units::{counted, duration};

#[derive(Default, Serialize, Deserialize)]
pub struct Overhead {
    /// `None` if the cost of a call is not known.
    estimated_ns: Option<u64>,
    /// Of the threads' time without it, if that leaves any.
    percent: Option<f64>,
    /// The part that samples took.
    #[serde(skip_serializing_if = "Option::is_none")]
    sampling_ns: Option<u64>,
    /// The part that the collector took from the program, for lack of an idle CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    collector_ns: Option<u64>,
    /// What timing adds to a call of a function.
    #[serde(skip_serializing_if = "Option::is_none")]
    call_ns: Option<f64>,
    counted_functions: u64,
    counted_calls: u64,
}

fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// The cost of calls that no row `[rocsys]` has. An older recording takes none out of its times.
fn remaining_ns(process: &Process, profile: &Profile) -> u64 {
    let unsampled = profile.threads.values().filter(|root| root.estimated.is_empty());
    let counted = sum(unsampled.flat_map(|root| root.counted.values().copied()));
    let timed = if process.call_costs.is_empty() { profile.tallies.calls } else { 0 };
    let ps = timed as f64 * process.timed_call_ps as f64
        + counted as f64 * process.counted_call_ps as f64;
    (ps / 1e3) as u64
}

impl Overhead {
    /// For once all functions are there. `whole_ns` is what their shares are of, and `running_ns` the sampled CPU time.
    pub fn settle(
        &mut self,
        functions: &[Totals],
        counted_calls: u64,
        whole_ns: u64,
        running_ns: u64,
    ) {
        self.counted_calls = counted_calls;
        self.counted_functions = functions.iter().filter_map(|it| it.counted_calls).count() as u64;
        let Some(estimated_ns) = self.estimated_ns else { return };
        // The whole of the calls' shares lacks the row `[rocsys]` already.
        let taken_ns = sum(functions.iter().filter(|it| it.is_overhead()).map(|it| it.self_ns));
        let all_ns = sum([whole_ns, taken_ns]).max(running_ns);
        self.percent = (estimated_ns < all_ns)
            .then(|| 100.0 * estimated_ns as f64 / (all_ns - estimated_ns) as f64);
    }

    /// What was only counted, if anything was.
    pub fn counted(&self) -> Option<String> {
        (self.counted_calls > 0).then(|| {
            format!(
                "{} of {} {} only counted",
                counted(self.counted_calls, "call", "calls"),
                counted(self.counted_functions, "function", "functions"),
                if self.counted_calls == 1 { "was" } else { "were" },
            )
        })
    }

    /// Such as `about 1.5% (30.0 ms)`.
    pub fn cost(&self) -> Option<String> {
        let time = duration(self.estimated_ns?);
        Some(match self.percent {
            Some(percent) => format!("about {percent:.1}% ({time})"),
            None => format!("about {time}, which is most of the threads' time"),
        })
    }

    pub fn line(&self) -> Option<String> {
        let cost = self.cost()?;
        Some(self.counted().into_iter().fold(cost, |cost, counted| format!("{cost}; {counted}")))
    }
}

impl Analysis for Overhead {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        let (process, profile, sampled) = (&run.process, run.profile(), &run.sampled);
        // Nothing interrupts a thread that waits.
        let tallies = sampled.tallies().into_iter();
        let running = tallies.filter(|&(key, _)| sampled.kind(key) != TriggerKind::Waiting);
        let samples = sum(running.map(|it| it.1.count).chain([profile.evidence.auxiliary_samples]));
        let sampling_ns = Some(samples.saturating_mul(run.tally.sample_ns)).filter(|&ns| ns > 0);
        let taken_ns = sum(profile.threads.values().map(|root| root.overhead_ns));
        let competing_ns = run.tally.competing_ns;
        let parts = [
            taken_ns,
            remaining_ns(process, profile),
            sampling_ns.unwrap_or(0),
            competing_ns,
            run.resources.overhead_ns,
        ];
        let is_known = process.timed_call_ps > 0 || process.counted_call_ps > 0;
        *self = Self {
            estimated_ns: is_known.then(|| sum(parts)),
            sampling_ns,
            collector_ns: Some(competing_ns).filter(|&ns| ns > 0),
            call_ns: (!process.call_costs.is_empty()).then(|| process.timed_call_ps as f64 / 1e3),
            ..Self::default()
        };
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        let add = |own: Option<u64>, more| own.into_iter().chain(more).reduce(u64::saturating_add);
        self.estimated_ns = add(self.estimated_ns, other.estimated_ns);
        self.sampling_ns = add(self.sampling_ns, other.sampling_ns);
        self.collector_ns = add(self.collector_ns, other.collector_ns);
        self.call_ns = self.call_ns.or(other.call_ns);
    }

    fn notes(&self, run: &Run) -> Vec<String> {
        run.profile().evidence.untraced.clone()
    }
}
