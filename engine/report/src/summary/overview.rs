//! What the page shows of a summary.

use super::Summary;
use crate::analysis::loops::Loops;
use crate::analysis::metrics::{Bar, Grid};
use crate::diagnosis::Diagnosis;
use crate::units::{duration, grouped};

const MAX_BARS: usize = 15;
const MAX_METRIC_ROWS: usize = 30;
/// With fewer cut stacks than one in so many samples, all shares are still as good as the samples allow.
const SAMPLES_PER_CUT_STACK: u64 = 20;

pub struct Losses {
    pub text: String,
    pub are_minor: bool,
}

pub struct Overview<'a> {
    pub diagnosis: Option<&'a Diagnosis>,
    pub code: &'a Loops,
    pub name: String,
    pub command: Vec<String>,
    pub facts: Vec<(&'static str, String)>,
    pub losses: Option<Losses>,
    pub notes: Vec<String>,
    pub imbalance: Option<String>,
    /// Each with its seconds outside MPI, those in it, and those of starting and ending it.
    pub ranks: Vec<(u32, [f64; 3])>,
    /// The bytes from one rank to another.
    pub links: Vec<(u32, u32, u64)>,
    /// What the bars of top-down are of, and the bars.
    pub top_down: (String, Vec<Bar>),
    pub metrics: Vec<Grid>,
    /// As in the terminal.
    pub text: String,
}

impl Summary {
    /// Whether nothing was lost, and no region was left open. Cut stacks are let pass: whether a
    /// sample falls where its callers cannot be found is chance.
    pub fn is_flawless(&self) -> bool {
        self.sums.losses.keys().all(|cause| cause == "stacks-cut")
            && self.sums.tallies.unfinished_regions == 0
    }

    pub(crate) fn overview(&self) -> Overview<'_> {
        let (job, info) = (self.job.as_ref(), |key| self.process.info.get(key).cloned());
        let (ranks, count) = (job.map_or(&[][..], |job| &job.ranks), |count: u64| {
            (count > 0).then(|| grouped(count))
        });
        let ending = self.end.as_ref().and_then(|end| {
            end.signal.clone().or(end.exit_status.map(|it| format!("status {it}")))
        });
        let facts = [
            ("Duration", Some(duration(self.duration_ns))),
            ("Ended with", ending),
            ("Ranks", job.map(|job| job.extent())),
            (
                "Threads",
                count(
                    self.sums.threads.max(self.analyses.samples.as_ref().map_or(0, |it| it.threads))
                        as u64,
                ),
            ),
            ("In MPI, all ranks together", self.analyses.waiting.in_mpi(self.sums.shares.whole)),
            (
                "Starting and ending MPI",
                self.analyses.waiting.mpi_start_and_end(self.sums.shares.whole),
            ),
            ("Timed calls", count(self.sums.tallies.calls)),
            ("Counted calls", count(self.sums.tallies.counted)),
            ("Samples", count(self.analyses.samples.as_ref().map_or(0, |it| it.count))),
            ("Overhead", self.analyses.overhead.cost().filter(|_| self.knows_overhead())),
            ("Lost", self.sums.losses.is_empty().then(|| "nothing".into())),
            ("Host", info("HOSTNAME")),
            (
                "Started",
                info("LAUNCH_DATE")
                    .zip(info("LAUNCH_TIME"))
                    .map(|(date, time)| format!("{date} {time}")),
            ),
        ];
        let facts =
            facts.into_iter().filter(|it| it.0 != "Threads" || !self.analyses.metrics.is_stat);
        let samples = self.analyses.samples.as_ref().map_or(0, |it| it.count);
        let are_minor = (self.sums.losses.iter()).all(|(cause, &count)| {
            cause == "stacks-cut" && count <= samples / SAMPLES_PER_CUT_STACK
        });
        let seconds = |ns: u64| ns as f64 / 1e9;
        Overview {
            diagnosis: self.diagnosis.as_ref(),
            code: &self.analyses.code,
            name: self.process.name.clone(),
            command: self.process.command.clone(),
            facts: facts.filter_map(|(name, value)| Some((name, value?))).collect(),
            losses: self.losses().map(|text| Losses { text, are_minor }),
            notes: job.into_iter().flat_map(|job| job.failures()).chain(self.notes()).collect(),
            imbalance: job.and_then(|job| job.imbalance_line()),
            ranks: ranks
                .iter()
                .filter_map(|it| {
                    let [mpi_ns, framing_ns] =
                        [it.mpi_ns, it.mpi_start_and_end_ns].map(|ns| ns.unwrap_or(0));
                    Some((it.rank, [it.busy_ns?, mpi_ns, framing_ns].map(seconds)))
                })
                .collect(),
            links: job.map_or(Vec::new(), |job| job.bytes.links().collect()),
            top_down: self.analyses.metrics.bars(MAX_BARS),
            metrics: self.analyses.metrics.grids(MAX_METRIC_ROWS),
            text: self.to_string(),
        }
    }
}
