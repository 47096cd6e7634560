//! What the summary of one rank brings to that of its job.

use rocsys_abi::fact::FactKind;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ranks::Rank;
use super::{Summary, Sums, traffic};
use crate::analysis::Analyses;
use crate::analysis::totals::Totals;
use crate::names::{starts_or_ends, waits_for_ranks};
use crate::programs::ThreadId;
use crate::replay::Profile;
use crate::run::is_of_samples;

#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub(super) rank: Rank,
    pub(super) processes: Vec<Value>,
    pub(super) functions: Vec<Totals>,
    pub(super) analyses: Analyses,
    pub(super) sums: Sums,
    /// Of the components that the program reads itself.
    pub(super) declarations: Vec<String>,
    pub(super) traffic: traffic::OfRank,
    pub(super) notes: Vec<String>,
    pub(super) gpu_alerts: Vec<String>,
    pub(super) coverage: Vec<String>,
    pub(super) files: Vec<String>,
}

/// The time in MPI or OpenSHMEM of a program's thread that has most, and that of starting and ending
/// them on any. Threads may be in them at once, so their times do not add up.
fn communication_ns(profile: &Profile, program: u32) -> [u64; 2] {
    let of_mpi = profile
        .known
        .iter()
        .zip(&profile.names)
        .filter(|(_, name)| waits_for_ranks(&name.category));
    let labels = FxHashMap::from_iter(
        of_mpi.map(|(known, name)| (known.label, starts_or_ends(&name.category, &name.text))),
    );
    let (mut framing_ns, mut most_ns) = (0.0, 0.0_f64);
    for (_, root) in profile.threads_of(program) {
        let (mut own_ns, mut outer_depth) = (0.0, usize::MAX);
        for (node, depth) in profile.tree.walk(root.node).skip(1) {
            // One runtime may be built on another, whose calls then lie within its own.
            if depth > outer_depth {
                continue;
            }
            outer_depth = usize::MAX;
            let Some(&is_framing) = labels.get(&profile.tree.label(node)) else { continue };
            outer_depth = depth;
            *(if is_framing { &mut framing_ns } else { &mut own_ns }) +=
                profile.tree[node].inclusive.sum();
        }
        most_ns = most_ns.max(own_ns);
    }
    [most_ns as u64, framing_ns as u64]
}

impl Summary {
    pub(crate) fn into_figures(mut self, profile: &Profile) -> Figures {
        let (start, end) =
            (profile.facts.kept(FactKind::Init).next(), self.end.clone().unwrap_or_default());
        let traffic =
            traffic::OfRank::new(profile, start.map_or(self.process.rank, |key| key.peer as u32));
        let mpi_ns = start.map(|key| communication_ns(profile, key.thread.program));
        // Otherwise some of the time in MPI is not known.
        let is_whole =
            !self.is_filtered() && self.sums.losses.keys().all(|cause| is_of_samples(cause));
        let busy_ns = match start.zip(mpi_ns) {
            Some((key, mpi_ns)) => is_whole.then(|| {
                let first = ThreadId::first_of(key.thread.program);
                let overhead_ns = profile.threads.get(&first).map_or(0, |root| root.overhead_ns);
                let others = mpi_ns.into_iter().chain([overhead_ns, self.sums.paused_ns]);
                others.fold(profile.span_ns(first), u64::saturating_sub)
            }),
            // Nothing tells its work from its waiting.
            None if self.analyses.metrics.is_stat => None,
            None => {
                let in_runtimes = communication_ns(profile, 0);
                (self.end.is_some() && (is_whole || in_runtimes == [0; 2])).then(|| {
                    let others = in_runtimes.into_iter().chain([self.sums.paused_ns]);
                    others.fold(self.duration_ns, u64::saturating_sub)
                })
            }
        };
        let rank = Rank {
            rank: self.process.rank,
            host: self.process.info.get("HOSTNAME").cloned(),
            duration_ns: self.duration_ns,
            mpi_ns: mpi_ns.map(|it| it[0]),
            mpi_start_and_end_ns: mpi_ns.map(|it| it[1]),
            busy_ns,
            collective_bytes: traffic.collective_bytes,
            exit_status: end.exit_status,
            signal: end.signal,
            abort_code: profile.facts.kept(FactKind::Abort).next().map(|key| key.tag),
            is_cut_short: self.end.is_none(),
            clock_offset_ns: 0,
        };
        let mut processes = self.processes_json();
        processes[0]["devices"] = json!(self.analyses.devices);
        // JSON has no other numbers.
        self.functions.iter_mut().for_each(|it| it.values.retain(|_, value| value.is_finite()));
        Figures {
            rank,
            processes,
            notes: self.lesser_notes(),
            gpu_alerts: self.gpu_alerts,
            functions: self.functions,
            analyses: self.analyses,
            sums: self.sums,
            declarations: profile.components.declarations.clone(),
            traffic,
            coverage: self.coverage,
            files: self.files.iter().map(|it| it.to_string_lossy().into_owned()).collect(),
        }
    }
}
