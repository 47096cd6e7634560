//! Makes one timeline and one summary of the recordings of a job.
//!
//! 1. Each rank's recording gives a `digest`: its summary, and a sorted log of its messages.
//! 2. The `collectives` are reduced to the shortest part of each, and `matching` finds the sends of
//!    each rank's receives. That leaves a sample of `precedences`.
//! 3. One process aligns the `clocks` by those, and makes a `plan` for each rank.
//! 4. The collectives are reduced to the latest part of each. Each rank's `waits` are found, and its
//!    recording is read again, into a `part` of the timeline. The parts are joined end to end.
//! 5. One process follows the waits to find the critical path, and each rank is assessed for the `diagnosis`.
//!
//! The steps hand their results on through a `merge_dir`, so that other processes can take on all tasks
//! but the aligning and that search. A task streams the messages, and holds at most one rank's call tree.

mod clocks;
mod collapsed;
mod collectives;
mod diagnosis;
mod digest;
mod extent;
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
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use rayon::prelude::*;
use rocsys_config::{Launch, OutputNames, Settings};
use rocsys_profile::Progress;
use serde::{Deserialize, Serialize};

use self::collectives::Pick;
use self::extent::Extent;
pub use self::merge_dir::MergeDirectory;
use self::part::Outcome;
use self::plan::Plans;
use self::rank_list::RankList;
use crate::analysis::history::Outline;
use crate::analysis::spread::RankOrThread;
use crate::analysis::waiting::Waits;
use crate::diagnosis::{Assessed, Diagnosis};
use crate::error::Error;
use crate::export::otf2::Archive;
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
    /// None.
    None,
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

/// What the steps leave to the leader.
struct Results {
    first: Recording,
    extents: Vec<Extent>,
    plans: Plans,
    outcomes: Vec<Outcome>,
    assessed: Result<Assessed, Error>,
    archive: Option<Result<PathBuf, Error>>,
    has_timeline: bool,
    errors: Vec<Error>,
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
    Assess,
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
            let writes_profiles = self.window.is_none()
                && (profiles == Profiles::All || profiles == Profiles::Missing && is_missing());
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
            let task = match step {
                Step::Part if rank_list.has_timeline => "Writing the timeline",
                Step::Assess => "Looking for causes",
                _ => "Matching messages",
            };
            progress.begin(task, tasks as u64);
            errors.extend(self.share((&name, tasks), leads, progress, &|task| match step {
                Step::Reduce(pick, level) => Vec::from_iter(
                    collectives::reduce((pick, level), task, rank_list, merge_dir).err(),
                ),
                Step::Match => {
                    Vec::from_iter(matching::run(task as u32, rank_list, merge_dir).err())
                }
                Step::Assess => Vec::from_iter(
                    diagnosis::assess_member(task as u32, rank_list, merge_dir).err(),
                ),
                Step::Part => part::run(task as u32, rank_list, merge_dir, self.settings),
            }));
        }
        errors
    }

    /// Takes work from the process that leads the merge. Returns what could not be written.
    pub fn help(&self) -> Vec<Error> {
        let mut errors = self.share_digests(false, &());
        if let Some(rank_list) = self.merge_dir.await_note::<RankList>(RANK_LIST) {
            let mut steps = steps(rank_list.members.len()).concat();
            steps.push((Step::Assess, rank_list.members.len()));
            errors.extend(self.share_steps(&steps, &rank_list, false, &()));
        }
        errors
    }

    /// Finds the critical path, and has each member assessed.
    fn assess(
        &self,
        outlines: &[Outline],
        outcomes: &[Outcome],
        rank_list: &RankList,
        progress: &dyn Progress,
    ) -> Result<Assessed, Error> {
        progress.begin("Finding the critical path", 1);
        let explained_ns = outcomes.iter().map(|it| it.waited_ns).fold(0, u64::saturating_add);
        let least_wait_ns = diagnosis::search(outlines, explained_ns, rank_list, self.merge_dir)?;
        let errors = self.share_steps(&[(Step::Assess, outlines.len())], rank_list, true, progress);
        errors.into_iter().next().map_or(Ok(()), Err)?;
        diagnosis::sum(outlines, least_wait_ns, rank_list, self.merge_dir)
    }

    /// Does all steps that no helper does.
    fn run_steps(&mut self, has_timeline: bool, progress: &dyn Progress) -> Result<Results, Error> {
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
        let otf2 = output::otf2_path(&self.names_of(&first).of_job(), self.settings);
        let otf2 = otf2.filter(|_| has_timeline && self.window.is_none());
        let has_timeline = has_timeline && (self.settings.trace || self.window.is_some());
        let has_labels = self.align_labels(&mut errors);
        let has_chart =
            self.settings.output.html && self.window.is_none() && self.profiles != Profiles::None;
        let rank_list = RankList {
            has_labels,
            has_timeline,
            has_chart,
            otf2,
            ..RankList::new(self.members.clone(), &extents)
        };
        self.merge_dir.post_note(RANK_LIST, &rank_list)?;

        let [before, after] = steps(self.members.len());
        errors.extend(self.share_steps(&before, &rank_list, true, progress));
        progress.begin("Aligning the clocks", 1);
        let plans =
            Plans::make(&extents, self.window, self.settings, self.merge_dir, has_timeline)?;
        errors.extend(self.share_steps(&after, &rank_list, true, progress));
        let outcome = |rank: &u32| self.merge_dir.load(&part::outcome(*rank)).unwrap_or_default();
        let outcomes = Vec::from_par_iter(rank_list.ranks.par_iter().map(outcome));
        let archive =
            rank_list.otf2.as_deref().map(|it| self.join_otf2(it, &rank_list.ranks, &plans));
        let assessed = self.assess(&plans.outlines, &outcomes, &rank_list, progress);
        Ok(Results { first, extents, plans, outcomes, assessed, archive, has_timeline, errors })
    }

    /// Writes nothing, and gives the critical path as a profile.
    fn critical_path(mut self) -> Result<RunProfile, Error> {
        let Results { assessed, errors, .. } = self.run_steps(false, &())?;
        errors.into_iter().next().map_or(Ok(()), Err)?;
        RunProfile::of_critical_path(&Diagnosis::of(assessed?, &[], &Default::default()))
    }

    /// Does all that no helper does.
    pub fn lead(mut self, has_timeline: bool, progress: &dyn Progress) -> Result<Summary, Error> {
        let Results { first, extents, plans, outcomes, assessed, archive, has_timeline, errors } =
            self.run_steps(has_timeline, progress)?;
        progress.begin("Writing the summary", 1);
        let (opening, names) =
            (frame::opening(plans.start_ns, plans.start_unix_ns), self.names_of(&first));
        let start_ns = plans.start_ns;
        let (mut summary, written) =
            self.summary(&first, &extents, plans, outcomes, has_timeline)?;
        summary.errors = errors;
        archive.into_iter().for_each(|it| summary.add_output(it));
        match assessed {
            Ok(assessed) => summary.diagnose(assessed),
            Err(error) => summary.errors.push(error),
        }
        if has_timeline {
            let mut closing = frame::closing(start_ns, &summary.timeline_notices(summary.slices));
            if self.window.is_none() && self.settings.job.merges_timelines {
                closing.extend(frame::critical_path(summary.critical_track()));
            }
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
        let (mut run_profile, ranks) =
            (RunProfile::default(), Vec::from_iter(members.iter().map(|it| it.rank)));
        self.merge_dir.load_each(&ranks, digest::run_profile, |it: Stored| run_profile.add(it))?;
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
        outcomes: Vec<Outcome>,
        has_timeline: bool,
    ) -> Result<(Summary, Vec<&Member>), Error> {
        let ranks = Vec::from_iter(self.members.iter().map(|member| member.rank));
        let figures = |rank: &u32| self.merge_dir.load::<Figures>(&digest::figures(*rank));
        let mut sum = Sum::new(first, ranks.clone());
        self.merge_dir.load_each(&ranks, digest::figures, |it| sum.add(it))?;
        let Plans { mut messages, offsets_ns, .. } = plans;
        let (mut slices, mut waits, mut written) =
            (Slices::default(), Waits::default(), Vec::new());
        for (member, Outcome { slices: own, mut notes, blames, .. }) in
            self.members.iter().zip(outcomes)
        {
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
            notes.extend(blames.is_none().then(|| "its messages could not be matched".into()));
            notes.into_iter().for_each(|note| sum.add_note(note, member.rank));
            let blames = blames.unwrap_or_default();
            messages.backwards += blames.backwards;
            for ((cause, late, waiting), ns) in blames.waits {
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

    fn join_otf2(&self, anchor: &Path, ranks: &[u32], plans: &Plans) -> Result<PathBuf, Error> {
        let (mut archive, mut result) = (Archive::new(anchor), Ok(()));
        self.merge_dir.load_each(ranks, part::otf2_part, |part| {
            if result.is_ok() {
                result = archive.add(part);
            }
        })?;
        output::written(
            anchor.into(),
            result.and_then(|()| archive.finish((plans.start_ns, plans.start_unix_ns))),
        )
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

impl RunProfile {
    /// The name of the component that [`RunProfile::read_critical_path`] gives.
    pub const CRITICAL_PATH: &str = crate::run_profile::CRITICAL_PATH;

    /// Reads the recordings of one run, and merges them in a directory that it removes again.
    pub fn read_critical_path(paths: &[PathBuf], settings: &Settings) -> Result<Self, Error> {
        let member = |path: &PathBuf| {
            Recording::open(path).map(|it| Member { rank: it.process.rank, path: path.clone() })
        };
        let mut members = paths.iter().map(member).collect::<Result<Vec<_>, _>>()?;
        members.sort();
        let parent = output::spill_directory(&members.first().ok_or(Error::Empty)?.path);
        let directory = tempfile::TempDir::with_prefix_in(".rocsys-merge-", &parent);
        let directory = directory.map_err(|source| Error::Output { path: parent, source })?;
        let (merge_dir, profiles) = (&MergeDirectory::new(directory.path().into()), Profiles::None);
        Merge {
            members,
            merge_dir,
            settings,
            directory: Some(directory.path().into()),
            profiles,
            window: None,
        }
        .critical_path()
    }
}
