//! The steps of a merge that lead to its diagnosis.

use std::io;

use serde::{Deserialize, Serialize};

use super::MergeDirectory;
use super::rank_list::RankList;
use super::shifts::Shifts;
use crate::analysis::history::waits::{self, ANY_THREAD, Wait, WaitTable, kind};
use crate::analysis::history::{History, Observed, Outline, Sample};
use crate::diagnosis::critical_path::{Search, busiest, extent};
use crate::diagnosis::{Assessed, Costs, Place, assess};
use crate::error::Error;
use crate::export::timeline::Shift;
use crate::external::Sorter;

/// The sections of a rank's table of events.
const SAMPLES: u64 = 0;
const WAITS: u64 = 1;
const PATH: &str = "critical-path";
const ENDING: &str = "ending";
/// The waits of ranks count as known if they explain this part of what their times in MPI tell.
const MIN_EXPLAINED: f64 = 0.5;
const MIN_UNEXPLAINED_SHARE: f64 = 0.05;

fn name(rank: u32, extension: &str) -> String {
    format!("{rank}.{extension}")
}

/// What every member must know of the whole job.
#[derive(Serialize, Deserialize)]
struct Ending {
    times_ns: std::ops::Range<u64>,
    /// When the last member called `MPI_Finalize`, and which that is.
    finalize: Option<(u64, u32)>,
}

/// Leaves a rank's history for the later steps.
pub fn leave(rank: u32, observed: Observed, merge_dir: &MergeDirectory) -> Result<(), Error> {
    merge_dir.store(&name(rank, "history"), &observed.history)?;
    merge_dir.store_table(&name(rank, "events"), |table| {
        observed.history.samples.iter().try_for_each(|it| table.push(SAMPLES, it))?;
        observed.waits?.finish()?.try_for_each(|it| table.push(WAITS, &it?))
    })
}

fn aligned(outline: &Outline, shift: &Shift) -> Outline {
    let times_ns = shift.apply(outline.times_ns.start)..shift.apply(outline.times_ns.end);
    Outline {
        times_ns,
        finalize_ns: outline.finalize_ns.map(|ns| shift.apply(ns)),
        ..outline.clone()
    }
}

/// For once the clocks are aligned. Returns the outlines on the job's clock.
pub fn prepare<'a>(
    outlines: impl Iterator<Item = &'a Outline>,
    shifts: &[Shift],
    merge_dir: &MergeDirectory,
) -> Result<Vec<Outline>, Error> {
    let outlines = Vec::from_iter(outlines.zip(shifts).map(|(it, shift)| aligned(it, shift)));
    let finalize =
        outlines.iter().zip(0..).filter_map(|(it, member)| Some((it.finalize_ns?, member))).max();
    merge_dir.store(ENDING, &Ending { times_ns: extent(&outlines), finalize })?;
    Ok(outlines)
}

/// All the waits of one member, on the job's clock.
pub struct MemberWaits {
    sorter: Sorter<Wait>,
    thread: u32,
    least_ns: u64,
    /// Of those for other members.
    pub ns: u64,
}

impl MemberWaits {
    pub fn new(member: u32, rank_list: &RankList, merge_dir: &MergeDirectory) -> Self {
        Self {
            sorter: Sorter::new(merge_dir.path("")),
            thread: rank_list.outlines[member as usize].mpi_thread,
            least_ns: rank_list.outlines[member as usize].least_wait_ns,
            ns: 0,
        }
    }

    pub fn add(&mut self, kind: u32, [begin_ns, end_ns]: [u64; 2], late: u32) {
        let wait = Wait {
            order: 0,
            begin_ns,
            end_ns,
            thread: self.thread,
            kind,
            cause: [late, ANY_THREAD],
        };
        if wait.ns() >= self.least_ns {
            self.ns = self.ns.saturating_add(wait.ns());
            wait.file(&mut self.sorter);
        }
    }

    /// Adds those among its own threads, and the one in `MPI_Finalize`.
    pub fn store(
        mut self,
        member: u32,
        rank_list: &RankList,
        merge_dir: &MergeDirectory,
    ) -> Result<(), Error> {
        let (rank, ending) = (rank_list.rank(member), merge_dir.load::<Ending>(ENDING)?);
        merge_dir.store_table(&name(rank, "waits"), |table| {
            let shift = Shifts::open(merge_dir)?.get(member)?.clone();
            if let Some((own_ns, (last_ns, last))) =
                rank_list.outlines[member as usize].finalize_ns.zip(ending.finalize)
            {
                self.add(kind::COLLECTIVE, [shift.apply(own_ns), last_ns], last);
            }
            for wait in merge_dir.table(&name(rank, "events"))?.section::<Wait>(WAITS)? {
                let wait = wait?;
                Wait {
                    begin_ns: shift.apply(wait.begin_ns),
                    end_ns: shift.apply(wait.end_ns),
                    ..wait
                }
                .file(&mut self.sorter);
            }
            waits::write(self.sorter, table)
        })
    }
}

/// Finds the critical path. `explained_ns` are the waits of all members for each other. Returns the
/// mean wait that their times in MPI tell, which has that for full buffers too.
pub fn search(
    outlines: &[Outline],
    explained_ns: u64,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
) -> Result<u64, Error> {
    let (count, times_ns) = (outlines.len() as f64, extent(outlines));
    let least_ns = outlines.iter().map(|it| it.mpi_ns).min().unwrap_or(0);
    let lead_ns = outlines.iter().map(|it| (it.mpi_ns - least_ns) as f64).sum::<f64>() / count;
    // As where ranks poll with `MPI_Test`, or wait in windows.
    let is_unexplained = (explained_ns as f64) < MIN_EXPLAINED * lead_ns * count
        && lead_ns > MIN_UNEXPLAINED_SHARE * times_ns.end.saturating_sub(times_ns.start) as f64;
    let open = |member| merge_dir.table(&name(rank_list.rank(member), "waits")).map(WaitTable::new);
    let only_member = is_unexplained.then(|| busiest(outlines));
    let search = Search { members: outlines, only_member, open: &open };
    merge_dir.store_table(PATH, |table| search.write(merge_dir.path(""), table))?;
    Ok(lead_ns as u64)
}

pub fn assess_member(
    member: u32,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
) -> Result<(), Error> {
    let rank = rank_list.rank(member);
    let (mut history, ending) =
        (merge_dir.load::<History>(&name(rank, "history"))?, merge_dir.load::<Ending>(ENDING)?);
    let costs = || {
        let shift = Shifts::open(merge_dir)?.get(member)?.clone();
        for sample in merge_dir.table(&name(rank, "events"))?.section::<Sample>(SAMPLES)? {
            let sample = sample?;
            history.samples.push(Sample {
                from_ns: shift.apply(sample.from_ns),
                to_ns: shift.apply(sample.to_ns),
                ..sample
            });
        }
        history.outline = aligned(&history.outline, &shift);
        let lives = history.threads.iter_mut().map(|it| &mut it.life);
        for times_ns in lives
            .chain(history.teams.iter_mut().map(|it| &mut it.times_ns))
            .filter(|it| !it.is_empty() && it.end < u64::MAX)
        {
            *times_ns = shift.apply(times_ns.start)..shift.apply(times_ns.end);
        }
        let (waits, path) =
            (WaitTable::new(merge_dir.table(&name(rank, "waits"))?), merge_dir.table(PATH)?);
        let place = Place {
            member,
            ranks: &rank_list.ranks,
            times_ns: ending.times_ns,
            has_chart: rank_list.has_chart,
        };
        assess(history, &waits, &path, &place)
    };
    merge_dir.store(&name(rank, "costs"), &costs().map_err(|it: io::Error| merge_dir.failure(it))?)
}

/// Adds up what [`assess_member`] has left.
pub fn sum(
    outlines: &[Outline],
    least_wait_ns: u64,
    rank_list: &RankList,
    merge_dir: &MergeDirectory,
) -> Result<Assessed, Error> {
    let mut costs = Costs::default();
    merge_dir.load_each(&rank_list.ranks, |rank| name(rank, "costs"), |own| costs.add(own))?;
    let is_whole = outlines.iter().all(|it| it.is_whole);
    Ok(Assessed {
        costs,
        times_ns: extent(outlines),
        members: outlines.len(),
        is_whole,
        least_wait_ns,
    })
}
