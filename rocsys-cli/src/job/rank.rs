//! What a process does differently as one rank of a job.

use std::path::Path;
use std::time::Duration;

use rocsys_core::Settings;
use rocsys_core::settings::{Ids, Launch, OutputNames};
use rocsys_format::recording::Record;
use rocsys_record::Held;
use rocsys_record::job::{Meeting, Rank, Seat};
use rocsys_report::{Board, Report};

use super::merge;
use crate::{Error, terminal};

/// How long a rank that ends before others have begun waits for them.
const GRACE: Duration = Duration::from_secs(2);
/// Past so many ranks, one that may not be the last leaves the merge to the last.
const MAX_EARLY_MERGE: usize = 16;

/// Whether this process tells what all ranks would. `is_first` if it is the first of them.
pub fn speaks(rank: &Rank, is_first: bool, settings: &Settings) -> bool {
    match &settings.rank_filter_logs {
        Ids::Default => is_first,
        chosen => chosen.contains(rank.number),
    }
}

/// Keeps all but one rank from telling of their progress, before it is known which came first.
pub fn hush(settings: &mut Settings) {
    let lowest = settings.rank_filter_output.listed().min().unwrap_or(0);
    if Rank::find(settings).is_some_and(|rank| !speaks(&rank, rank.number == lowest, settings)) {
        settings.verbose = -1;
    }
}

/// Agrees with the other ranks on the directory of the outputs.
pub fn join(
    held: &mut Held,
    rank: &Rank,
    launch: &Launch<'_>,
    settings: &Settings,
) -> Result<(OutputNames, Seat), Error> {
    let planned = OutputNames::planned(settings, launch);
    let failure = |path: &Path| {
        let path = path.to_owned();
        move |source| rocsys_record::Error::Output { path, source }
    };
    let (place, create) = (Meeting::place(settings), || OutputNames::create(settings, launch));
    let seat = Meeting::attend(&place, rank).map_err(failure(&place))?;
    let agreed = seat.agree(|| create().map(|names| names.directory().into()));
    let (id, directory) = agreed.map_err(failure(planned.directory()))?;
    let wants_own = ["%rank%", "%pid%"].iter().any(|key| {
        let inner = settings.output_prefix.rsplit_once('/').map_or("", |it| it.0);
        settings.output_path.contains(key) || inner.contains(key)
    });
    let names = match wants_own && !seat.is_first {
        true => create().map_err(failure(planned.directory()))?,
        false => planned.moved_to(directory),
    };
    held.set_job(rank, &id);
    Ok((names.of_rank(rank.number, launch.pid), seat))
}

/// Writes this rank's outputs. Returns whether it had started MPI.
pub fn report(mut report: Report, last_records: &[Record], seat: &Seat) -> bool {
    report.read_rest(last_records, &());
    let has_mpi = report.has_started_mpi();
    report
        .finish_rank(true, &Board::new(seat.meeting.path().into()), &())
        .iter()
        .for_each(terminal::warn);
    has_mpi
}

/// Merges, if no other rank is left to do that. With `has_mpi`, all ranks are known to have begun.
pub fn leave(seat: &Seat, has_mpi: bool, settings: &Settings) {
    let (meeting, size) = (&seat.meeting, seat.rank.size);
    seat.leave();
    let expected = (0..size).filter(|&rank| settings.rank_filter_output.contains(rank)).count();
    let is_final = |came| has_mpi || size > 0 && came >= expected;
    let mut merged = None;
    while settings.job_directory.is_empty() {
        meeting.await_attendance(GRACE, |(came, done)| {
            done < came || is_final(came) || merged == Some(came)
        });
        let (came, done) = meeting.attendance();
        if done < came
            || came == 0
            || merged == Some(came)
            || !is_final(came) && came > MAX_EARLY_MERGE
        {
            return;
        }
        let merge = || {
            rocsys_record::on_all_processors(|| merge::at_exit(meeting));
            is_final(came).then(|| meeting.close());
        };
        if meeting.alone(merge).is_none() || is_final(came) {
            return;
        }
        merged = Some(came);
    }
}
