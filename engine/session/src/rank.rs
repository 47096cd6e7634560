//! What a process does differently as one rank of a job.

use std::path::Path;
use std::time::Duration;

use rocsys_config::{Ids, Launch, OutputNames, Settings};
use rocsys_format::recording::Record;
use rocsys_record::StoppedProcess;
use rocsys_record::job::{Rank, RankHandle, Rendezvous};
use rocsys_report::{MergeDirectory, Report};

use crate::error::Error;
use crate::recordings::SPAWNED;
use crate::relaunch::flag;
use crate::session::Session;

/// How long a rank that ends before others have begun waits for them.
const GRACE: Duration = Duration::from_secs(2);
/// Past so many ranks, one that may not be the last leaves the merge to the last.
const MAX_EARLY_MERGE: usize = 16;

/// Keeps all but one rank from telling of their progress.
pub fn silence_rank(settings: &mut Settings) {
    let prints_warnings = |rank: Rank| match &settings.job.logging_ranks {
        Ids::Default => rank.number == settings.job.recorded_ranks.listed().min().unwrap_or(0),
        chosen => chosen.contains(rank.number),
    };
    if !Rank::find(settings).is_none_or(prints_warnings) {
        settings.diagnostics.verbosity = -1;
    }
}

/// Agrees with the other ranks on the directory of the outputs.
pub fn join(
    stopped: &mut StoppedProcess,
    rank: &Rank,
    launch: &Launch<'_>,
    settings: &Settings,
) -> Result<(OutputNames, RankHandle), Error> {
    let planned = OutputNames::planned(settings, launch);
    let failure = |path: &Path| {
        let path = path.to_owned();
        move |source| rocsys_record::Error::Output { path, source }
    };
    let (place, create) = (Rendezvous::place(settings), || OutputNames::create(settings, launch));
    let rank_handle =
        Rendezvous::join_at(&place, rank, &settings.job.recorded_ranks).map_err(failure(&place))?;
    let agreed = rank_handle.agree(|| create().map(|names| names.directory().into()));
    let (id, directory) = agreed.map_err(failure(planned.directory()))?;
    let wants_own = ["%rank%", "%pid%"].iter().any(|key| {
        let inner = settings.output.prefix.rsplit_once('/').map_or("", |it| it.0);
        settings.output.path.contains(key) || inner.contains(key)
    });
    let names = match wants_own && !rank_handle.is_first {
        true => create().map_err(failure(planned.directory()))?,
        false => planned.moved_to(directory),
    };
    log::info!(
        "rank {} of {} has joined job {id} in {}",
        rank.number,
        rank.size,
        rank_handle.rendezvous.path().display()
    );
    stopped.set_job(rank, &id);
    let spawned = std::path::absolute(names.directory().join(SPAWNED)).unwrap_or_default();
    stopped.record_spawned_ranks(&[flag("output_path", spawned), flag("time_output", "on")]);
    Ok((names.of_rank(rank.number, launch.pid), rank_handle))
}

impl Session {
    /// Tells each warning that no other rank has, unless the ranks that tell all theirs are chosen.
    pub(crate) fn warn_once(
        &self,
        rank_handle: &RankHandle,
        warnings: &[String],
        settings: &Settings,
    ) {
        let rank = rank_handle.rank.number;
        for warning in self.take_deferred_warnings().iter().chain(warnings) {
            let is_told = match &settings.job.logging_ranks {
                Ids::Default => rank_handle.is_first_to_say(warning),
                chosen => chosen.contains(rank),
            };
            if is_told {
                self.warn(format_args!("{warning} (seen in rank {rank})"));
            }
        }
    }

    /// Writes this rank's outputs. Returns whether it had started MPI together with all others.
    pub(crate) fn report_rank(
        &self,
        mut report: Report,
        last_records: &[Record],
        rank_handle: &RankHandle,
    ) -> bool {
        report.read_rest(last_records, &());
        let has_mpi = report.world_size().is_some_and(|size| size >= rank_handle.rank.size);
        report
            .finish_rank(true, &MergeDirectory::new(rank_handle.rendezvous.path().into()), &())
            .iter()
            .for_each(|it| self.warn(it));
        has_mpi
    }

    /// Merges, if no other rank is left to do that. With `has_mpi`, all ranks are known to have begun.
    pub(crate) fn leave_job(&self, rank_handle: &RankHandle, has_mpi: bool, settings: &Settings) {
        let (rendezvous, expected) = (&rank_handle.rendezvous, rank_handle.expected());
        let is_last = rank_handle.leave(has_mpi);
        log::info!("leaving the job; this rank is {}the last", if is_last { "" } else { "not " });
        if !settings.job.directory.is_empty() {
            return;
        }
        if is_last {
            rendezvous.alone(true, || {
                // A rank that is not recorded may still be using its CPUs.
                match rendezvous.arrivals(usize::MAX).0 == rank_handle.rank.size as usize {
                    true => rocsys_record::on_all_cpus(|| self.merge_at_exit(rendezvous)),
                    false => self.merge_at_exit(rendezvous),
                }
                rendezvous.close();
            });
        } else if !has_mpi {
            self.merge_early(rendezvous, expected);
        }
    }

    /// For a job of which some ranks may never come, since they run without rocsys.
    fn merge_early(&self, rendezvous: &Rendezvous, expected: Option<usize>) {
        let mut merged = 0;
        loop {
            let is_for_others = |(came, done)| {
                done < came
                    || came <= merged
                    || came > MAX_EARLY_MERGE
                    || expected.is_some_and(|it| came >= it)
            };
            let arrivals = rendezvous.await_arrivals(MAX_EARLY_MERGE, GRACE, is_for_others);
            if is_for_others(arrivals)
                || rendezvous.alone(false, || self.merge_at_exit(rendezvous)).is_none()
            {
                return;
            }
            merged = arrivals.0;
        }
    }
}
