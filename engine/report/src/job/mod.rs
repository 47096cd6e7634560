//! Makes one timeline and one summary of the recordings of a job.
//!
//! 1. Each rank's recording gives a `digest`: its summary, and a sorted log of its messages.
//! 2. The `collectives` are reduced to the shortest part of each, and `matching` finds the sends of
//!    each rank's receives. That leaves a sample of `precedences`.
//! 3. One process aligns the `clocks` by those, and makes a `plan` for each rank.
//! 4. The collectives are reduced to the latest part of each. Each rank's `waits` are found, and its
//!    recording is read again, into a `part` of the timeline. The parts are joined end to end.
//!
//! The steps hand their results on through a `merge_dir`, so that other processes can take on all tasks
//! but the third step. A task streams the messages, and holds at most one rank's call tree.

mod clocks;
mod collapsed;
mod collectives;
mod digest;
mod labels;
mod matching;
mod merge_dir;
mod part;
mod plan;
mod precedences;
mod rank_list;
mod shifts;
mod waits;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use rayon::prelude::*;
use rocsys_config::{Launch, OutputNames, Settings};
use rocsys_profile::Progress;
use serde::{Deserialize, Serialize};

use self::collectives::Pick;
use self::digest::Extent;
pub use self::merge_dir::MergeDirectory;
use self::part::Outcome;
use self::plan::Plans;
use self::rank_list::RankList;
use crate::analysis::spread::RankOrThread;
use crate::analysis::waiting::Waits;
use crate::error::Error;
use crate::export::page;
use crate::export::timeline::frame;
use crate::run_profile::Stored;
use crate::summary::{Figures, Slices, Sum, Whole, listed};
use crate::units::counted;
use crate::window::Window;
use crate::{Recording, Report, RunProfile, Summary, output};

/// A rank and its recording.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Member {
    /// The rank.
    pub rank: u32,
    /// The recording.
    pub path: PathBuf,
}

/// Which of the ranks' own files a merge writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profiles {
    /// Those of a rank that has left only its recording.
    Missing,
    /// All.
    All,
}

/// The work of one merge. Every process that takes part must have the same.
pub struct Merge<'a> {
    /// In the order of their ranks, each once. There is at least one.
    pub members: Vec<Member>,
    /// Where the steps leave their results.
    pub merge_dir: &'a MergeDirectory,
    /// What to write, and how.
    pub settings: &'a Settings,
    /// Where to write, if not beside the recordings.
    pub directory: Option<PathBuf>,
    /// Whether ranks get their profiles.
    pub profiles: Profiles,
    /// With one, only a timeline is written.
    pub window: Option<Window>,
}

/// The note with the [`RankList`].
const RANK_LIST: &str = "roster";

/// One of those that follow the digests.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// With the level.
    Reduce(Pick, usize),
    Match,
    Part,
}

/// The steps before the clocks are aligned and those after, each with the number of its tasks.
fn steps(members: usize) -> [Vec<(Step, usize)>; 2] {
    [(Pick::Shortest, Step::Match), (Pick::Latest, Step::Part)].map(|(pick, last)| {
        let levels = collectives::levels(members).enumerate();
        levels
            .map(|(level, tasks)| (Step::Reduce(pick, level), tasks))
            .chain([(last, members)])
            .collect()
    })
}

impl Merge<'_> {
    fn names_of(&self, recording: &Recording) -> OutputNames {
        let process = &recording.process;
        let time = UNIX_EPOCH + Duration::from_nanos(process.start_unix_ns);
        let launch = Launch { name: &process.name, pid: process.pid, rank: process.rank, time };
        let directory =
            self.directory.as_deref().or(recording.path.parent()).unwrap_or(&recording.path);
        OutputNames::within(directory.into(), self.settings, &launch)
            .of_rank(process.rank, process.pid)
    }

    fn make_digest(&self, member: &Member, profiles: Profiles, has_labels: bool) -> Vec<Error> {
        let report = |recording| {
            let names = self.names_of(&recording);
            let is_missing = || !names.file("metadata", "json").exists();
            let writes_profiles =
                self.window.is_none() && (profiles == Profiles::All || is_missing());
            let mut report = Report::of_rank(recording, self.settings, &names);
            report.read_rest(&[], &());
            report.finish_rank(writes_profiles, self.merge_dir, &())
        };
        labels::open(member, self.merge_dir, has_labels).map_or_else(|error| vec![error], report)
    }

    /// Does on all CPUs those of a step's tasks that nobody has taken. If this process `leads`,
    /// all are done then.
    fn share(
        &self,
        (step, tasks): (&str, usize),
        leads: bool,
        progress: &dyn Progress,
        work: &(dyn Fn(usize) -> Vec<Error> + Sync),
    ) -> Vec<Error> {
        let errors = Mutex::new(Vec::new());
        self.merge_dir.work_through(step, tasks, leads, progress, &|task| {
            let own = work(task);
            errors.lock().unwrap_or_else(PoisonError::into_inner).extend(own);
        });
        errors.into_inner().unwrap_or_default()
    }

    fn share_digests(&self, leads: bool, progress: &dyn Progress) -> Vec<Error> {
        self.share(("Digest", self.members.len()), leads, progress, &|task| {
            let member = &self.members[task];
            match !self.merge_dir.is_shared()
                && self.merge_dir.path(&digest::extent(member.rank)).exists()
            {
                true => Vec::new(),
                false => self.make_digest(member, self.profiles, false),
            }
        })
    }

    /// The leader says when each step may begin.
    fn share_steps(
        &self,
        steps: &[(Step, usize)],
        rank_list: &RankList,
        leads: bool,
        progress: &dyn Progress,
    ) -> Vec<Error> {
        let (mut errors, merge_dir) = (Vec::new(), self.merge_dir);
        for &(step, tasks) in steps {
            let name = format!("{step:?}");
            match leads {
                true => errors.extend(merge_dir.post_note(&name, &()).err()),
                false if merge_dir.await_note::<()>(&name).is_none() => break,
                false => {}
            }
            let is_last = matches!(step, Step::Part) && rank_list.has_timeline;
            progress.begin(
                if is_last { "Writing the timeline" } else { "Matching messages" },
                tasks as u64,
            );
            errors.extend(self.share((&name, tasks), leads, progress, &|task| match step {
                Step::Reduce(pick, level) => Vec::from_iter(
                    collectives::reduce((pick, level), task, rank_list, merge_dir).err(),
                ),
                Step::Match => {
                    Vec::from_iter(matching::run(task as u32, rank_list, merge_dir).err())
                }
                Step::Part => part::run(task as u32, rank_list, merge_dir, self.settings),
            }));
        }
        errors
    }

    /// Takes work from the process that leads the merge. Returns what could not be written.
    pub fn help(&self) -> Vec<Error> {
        let mut errors = self.share_digests(false, &());
        if let Some(rank_list) = self.merge_dir.await_note::<RankList>(RANK_LIST) {
            let steps = steps(rank_list.members.len()).concat();
            errors.extend(self.share_steps(&steps, &rank_list, false, &()));
        }
        errors
    }

    /// Does all that no helper does.
    pub fn lead(mut self, has_timeline: bool, progress: &dyn Progress) -> Result<Summary, Error> {
        progress.begin("Reading the recordings", self.members.len() as u64);
        let mut errors = self.share_digests(true, progress);
        let digested = |member: &Member| {
            Some((
                member.clone(),
                self.merge_dir.load::<Extent>(&digest::extent(member.rank)).ok()?,
            ))
        };
        let (members, extents): (Vec<_>, Vec<_>) =
            self.members.par_iter().filter_map(digested).unzip();
        let first = Recording::open(&members.first().unwrap_or(&self.members[0]).path)?;
        if members.is_empty() {
            return Err(errors
                .pop()
                .unwrap_or_else(|| self.merge_dir.failure(io::ErrorKind::NotFound.into())));
        }
        self.members = members;
        let has_timeline = has_timeline && (self.settings.trace || self.window.is_some());
        let has_labels = self.align_labels(&mut errors);
        let rank_list =
            RankList { has_labels, has_timeline, ..RankList::new(self.members.clone(), &extents) };
        self.merge_dir.post_note(RANK_LIST, &rank_list)?;

        let [before, after] = steps(self.members.len());
        errors.extend(self.share_steps(&before, &rank_list, true, progress));
        progress.begin("Aligning the clocks", 1);
        let plans =
            Plans::make(&extents, self.window, self.settings, self.merge_dir, has_timeline)?;
        errors.extend(self.share_steps(&after, &rank_list, true, progress));

        progress.begin("Writing the summary", 1);
        let (opening, names) =
            (frame::opening(plans.start_ns, plans.start_unix_ns), self.names_of(&first));
        let start_ns = plans.start_ns;
        let (mut summary, written) = self.summary(&first, &extents, plans, has_timeline)?;
        summary.errors = errors;
        if has_timeline {
            let closing = frame::closing(start_ns, &summary.timeline_notices(summary.slices));
            self.join_parts(&written, &names, [&opening, &closing], &mut summary);
        }
        if self.window.is_none() {
            let failure = self.write_run_profiles(&mut summary, &names.of_job()).err();
            summary.errors.extend(failure);
            let own = output::write(names.of_job().file("summary", "json"), |file| {
                summary.write_json(file)
            });
            summary.add_output(own);
        }
        Ok(summary)
    }

    fn run_profile(&self, members: &[Member]) -> Result<RunProfile, Error> {
        let (mut run_profile, load) = (RunProfile::default(), |member: &Member| {
            self.merge_dir.load::<Stored>(&digest::run_profile(member.rank))
        });
        for batch in members.chunks(BATCH) {
            batch
                .par_iter()
                .map(load)
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .for_each(|it| run_profile.add(it));
        }
        Ok(run_profile)
    }

    /// The page, and the profile of merged ranks.
    fn write_run_profiles(&self, summary: &mut Summary, names: &OutputNames) -> Result<(), Error> {
        let Settings { output, profile, tables, .. } = self.settings;
        let group_count = tables.rank_groups;
        if *profile && (tables.merges_ranks || group_count > 0) {
            let groups =
                self.members.chunks(self.members.len().div_ceil(group_count.max(1) as usize));
            let groups = groups.map(|it| self.run_profile(it)).collect::<Result<Vec<_>, _>>()?;
            collapsed::write(&groups, self.settings, names)
                .into_iter()
                .for_each(|it| summary.add_output(it));
        }
        if output.html {
            summary.files.push(page::write_run(
                names.page(self.settings),
                &summary.overview(),
                &self.run_profile(&self.members)?,
            )?);
        }
        Ok(())
    }

    /// Returns the members whose parts were written too.
    fn summary(
        &self,
        first: &Recording,
        extents: &[Extent],
        plans: Plans,
        has_timeline: bool,
    ) -> Result<(Summary, Vec<&Member>), Error> {
        let ranks = Vec::from_iter(self.members.iter().map(|member| member.rank));
        let figures = |rank: &u32| self.merge_dir.load::<Figures>(&digest::figures(*rank));
        let mut sum = Sum::new(first, ranks.clone());
        for batch in ranks.chunks(BATCH) {
            batch
                .par_iter()
                .map(figures)
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .for_each(|it| sum.add(it));
        }
        let Plans { mut messages, offsets_ns, .. } = plans;
        let (mut slices, mut waits, mut written) =
            (Slices::default(), Waits::default(), Vec::new());
        for member in &self.members {
            let outcome = self.merge_dir.load::<Outcome>(&part::outcome(member.rank));
            let Outcome { slices: own, mut notes, findings } = outcome.unwrap_or_default();
            match own {
                Some(own) => {
                    (slices.all, slices.of_calls) =
                        (slices.all + own.all, slices.of_calls + own.of_calls);
                    written.push(member);
                }
                None if has_timeline => {
                    notes.push("its part of the timeline could not be written".into())
                }
                None => {}
            }
            notes.extend(findings.is_none().then(|| "its messages could not be matched".into()));
            notes.into_iter().for_each(|note| sum.add_note(note, member.rank));
            let findings = findings.unwrap_or_default();
            messages.backwards += findings.backwards;
            for ((cause, late, waiting), ns) in findings.waits {
                let [late, waiting] =
                    [late, waiting].map(|it| RankOrThread::rank(ranks[it as usize]));
                waits.add(cause, late, waiting, ns);
            }
        }
        let size =
            extents.iter().map(|it| it.size.max(it.rank.saturating_add(1))).max().unwrap_or(0);
        let is_missing = |rank: &u32| {
            self.settings.job.recorded_ranks.contains(*rank) && ranks.binary_search(rank).is_err()
        };
        let missing = (0..size.min(MAX_RANKS)).filter(is_missing).collect();
        let whole = Whole {
            size,
            missing,
            messages,
            waits,
            clock_offsets_ns: ranks.iter().copied().zip(offsets_ns).collect(),
        };
        let busiest = sum.busiest().and_then(|(rank, _)| figures(&rank).ok());
        let mut summary = sum.finish(whole, busiest);
        summary.slices = Some(slices).filter(|_| has_timeline && self.window.is_none());
        summary.further_notes.extend(notes_on_messages(extents, messages));
        Ok((summary, written))
    }

    fn join_parts(
        &self,
        members: &[&Member],
        names: &OutputNames,
        [opening, closing]: [&[u8]; 2],
        summary: &mut Summary,
    ) {
        let variant = if self.window.is_some() { "-window" } else { "" };
        let is_combined = self.settings.job.merges_timelines;
        for group in members.chunks(if is_combined { members.len().max(1) } else { 1 }) {
            let names = if is_combined { names.of_job() } else { names.of_rank(group[0].rank, 0) };
            summary.add_output(output::write(
                crate::output::timeline_path(&names, variant),
                |file| {
                    file.write_all(opening)?;
                    for path in
                        group.iter().map(|member| self.merge_dir.path(&part::bytes(member.rank)))
                    {
                        io::copy(&mut File::open(&path)?, file)?;
                        // Or the timeline would take its space twice.
                        let _ = std::fs::remove_file(path);
                    }
                    file.write_all(closing)
                },
            ));
        }
    }
}

/// The results of so many ranks are read at once.
const BATCH: usize = 16;
/// A larger size comes from a damaged recording.
const MAX_RANKS: u32 = 1 << 24;

fn notes_on_messages(
    extents: &[Extent],
    messages: crate::summary::Messages,
) -> impl Iterator<Item = String> {
    let unlogged = Vec::from_iter(extents.iter().filter(|it| it.lacks_log).map(|it| it.rank));
    let notes = [
        (!unlogged.is_empty()).then(|| format!(
            "the messages of {} have no flows, since a recording must begin before MPI_Init and be whole", listed(&unlogged)
        )),
        (messages.unmatched > 0).then(|| format!(
            "{} no flow, since the recordings do not tell which send it was", counted(messages.unmatched, "received message has", "received messages have")
        )),
        (messages.backwards > 0).then(|| format!(
            "the clocks could not be aligned everywhere: {} no flow, since it would run backwards",
            counted(messages.backwards, "message has", "messages have")
        )),
    ];
    notes.into_iter().flatten()
}
