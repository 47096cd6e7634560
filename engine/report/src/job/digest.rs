//! What a merge needs to know of one rank before it writes any timeline.

use rocsys_abi::fact::FactKind;
use rocsys_profile::Progress;

use super::extent::Extent;
use super::{MergeDirectory, diagnosis};
use crate::analysis::history::Observed;
use crate::error::Error;
use crate::names::starts_or_ends;
use crate::report::Report;
use crate::run::Run;
use crate::run_profile::Stored;
use crate::{RunProfile, Summary};

/// The page has the code of the functions that are hot in so many ranks.
const RANKS_WITH_CODE: u32 = 8;

/// The name of the file with a rank's [`Extent`], which is written last.
pub fn extent(rank: u32) -> String {
    format!("{rank}.digest")
}

/// The name of the file with a rank's sorted messages and collective calls.
pub fn log(rank: u32) -> String {
    format!("{rank}.log")
}

/// The name of the file with a rank's summary.
pub fn figures(rank: u32) -> String {
    format!("{rank}.figures")
}

/// The name of the file with a rank's run profile, which only the page needs.
pub fn run_profile(rank: u32) -> String {
    format!("{rank}.study")
}

/// The name of the file with the functions that ran in a rank.
pub fn function_list(rank: u32) -> String {
    format!("{rank}.census")
}

impl Report {
    /// For [`Report::of_rank`], after [`Report::read_rest`]: writes the profiles if they are wanted,
    /// and leaves in the merge directory what a merge needs. Returns what could not be written.
    pub fn finish_rank(
        self,
        writes_profiles: bool,
        merge_dir: &MergeDirectory,
        progress: &dyn Progress,
    ) -> Vec<Error> {
        let (run, mut summary, run_profile, observed) =
            self.into_results(writes_profiles, progress);
        let mut errors = std::mem::take(&mut summary.errors);
        errors.extend(leave(run, summary, run_profile, observed, merge_dir).err());
        errors
    }
}

fn leave(
    mut run: Run,
    summary: Summary,
    mut run_profile: Option<RunProfile>,
    observed: Observed,
    merge_dir: &MergeDirectory,
) -> Result<(), Error> {
    let sorters = run.replay.outputs.profile.facts.log.sorters.take();
    let (process, profile) = (&run.process, run.profile());
    let (job, facts) = (process.job.clone().unwrap_or_default(), &profile.facts);
    let start = facts.kept(FactKind::Init).next();
    let traced = profile.programs.processes.iter().map(|it| it.pid);
    // A runtime that is built on MPI starts it unseen, and its messages are not the program's.
    let is_within_other_runtime = profile
        .names
        .iter()
        .any(|it| it.category != "mpi" && starts_or_ends(&it.category, &it.text));
    let extent = Extent {
        rank: process.rank,
        world_rank: start.filter(|_| facts.log.is_open()).map(|key| key.peer as u32),
        size: if job.size > 0 { job.size } else { start.map_or(0, |key| key.tag.max(0) as u32) },
        clock: job.clock,
        start_ns: process.start_ns,
        start_unix_ns: process.start_unix_ns,
        last_ns: profile.last_ns,
        pids: traced.chain(run.sampled.processes.keys().copied()).collect(),
        durations: profile.durations.used(),
        roots: profile.programs.shown().count() as u64,
        lacks_log: !facts.log.is_open()
            && !is_within_other_runtime
            && facts.sums().any(|(key, _)| key.kind <= FactKind::Collective),
        outline: observed.history.outline.clone(),
    };
    diagnosis::leave(process.rank, observed, merge_dir)?;
    if let Some(run_profile) = run_profile.as_mut().filter(|_| process.rank >= RANKS_WITH_CODE) {
        run_profile.listings.forget_code();
    }
    run_profile
        .map(|it| merge_dir.store(&self::run_profile(process.rank), &Stored::from(it)))
        .transpose()?;
    merge_dir.store(&function_list(process.rank), &run.renamer.namesakes.function_list())?;
    merge_dir.store(&figures(process.rank), &summary.into_figures(profile))?;
    let sorters = sorters.filter(|_| facts.log.is_open());
    merge_dir
        .store_table(&log(process.rank), |table| sorters.map_or(Ok(()), |it| it.write(table)))?;
    merge_dir.store(&self::extent(process.rank), &extent)
}
