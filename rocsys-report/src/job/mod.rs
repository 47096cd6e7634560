//! Makes one timeline and one summary of the recordings of a job.
//!
//! 1. Each rank's recording gives a `digest`: its summary, and a log of its messages.
//! 2. One process matches the logs, aligns the `clocks`, and makes a `plan` for each rank.
//! 3. Each recording is read again, into a `part` of the timeline. The parts are joined end to end.
//!
//! The steps hand their results on through a `board`, so that other processes can take on the
//! first and the third, and only one rank's call tree is in memory for each processor.

mod board;
mod clocks;
mod collapsed;
mod digest;
mod labels;
mod matching;
mod part;
mod plan;
mod waits;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use rayon::prelude::*;
use rocsys_core::settings::{Launch, OutputNames};
use rocsys_core::{Progress, Settings};
use serde::{Deserialize, Serialize};

pub use self::board::Board;
use self::board::Task;
use self::digest::Extent;
pub(crate) use self::digest::leave as leave_digest;
use self::part::Outcome;
use self::plan::Plans;
use crate::facts::Entry;
use crate::study::Stored;
use crate::summary::{Figures, Slices, Sum, Whole, counted, duration, listed};
use crate::timeline::frame;
use crate::{Error, Recording, Report, Study, Summary, Window, output, page};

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
    pub board: &'a Board,
    /// What to write, and how.
    pub settings: &'a Settings,
    /// Where to write, if not beside the recordings.
    pub directory: Option<PathBuf>,
    /// Whether ranks get their profiles.
    pub profiles: Profiles,
    /// With one, only a timeline is written.
    pub window: Option<Window>,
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

    fn make_digest(&self, member: &Member, profiles: Profiles) -> Vec<Error> {
        let report = |recording| {
            let names = self.names_of(&recording);
            let is_missing = || !names.file("metadata", "json").exists();
            let writes_profiles =
                self.window.is_none() && (profiles == Profiles::All || is_missing());
            let mut report = Report::of_rank(recording, self.settings, &names);
            report.read_rest(&[], &());
            report.finish_rank(writes_profiles, self.board, &())
        };
        labels::open(member, self.board).map_or_else(|error| vec![error], report)
    }

    /// Does on all processors those of the tasks that nobody has taken. If `awaits`, all are done then.
    fn share(
        &self,
        task: Task,
        members: &[Member],
        awaits: bool,
        progress: &dyn Progress,
    ) -> Vec<Error> {
        let errors = Mutex::new(Vec::new());
        self.board.work_through(task, members, awaits, progress, &|member| {
            let own = match task {
                Task::Digest => self.make_digest(member, self.profiles),
                Task::Part => Vec::from_iter(part::write(member, self.board, self.settings).err()),
            };
            errors.lock().unwrap_or_else(PoisonError::into_inner).extend(own);
        });
        errors.into_inner().unwrap_or_default()
    }

    /// Takes work from the process that leads the merge. Returns what could not be written.
    pub fn help(&self) -> Vec<Error> {
        let mut errors = self.share(Task::Digest, &self.members, false, &());
        if let Some(members) = self.board.await_note::<Vec<Member>>(plan::PLANNED) {
            errors.extend(self.share(Task::Part, &members, false, &()));
        }
        errors
    }

    /// Does all that no helper does.
    pub fn lead(mut self, has_timeline: bool, progress: &dyn Progress) -> Result<Summary, Error> {
        progress.begin("Reading the recordings", self.members.len() as u64);
        let mut errors = self.share(Task::Digest, &self.members, true, progress);
        let digests = self
            .members
            .par_iter()
            .map(|member| self.board.load::<Extent, Entry>(&Task::Digest.result(member.rank)));
        let (mut extents, mut logs, mut members) = (Vec::new(), Vec::new(), Vec::new());
        for (member, digest) in self.members.iter().zip(digests.collect::<Vec<_>>()) {
            if let Ok((extent, log)) = digest {
                extents.push(extent);
                logs.push(log);
                members.push(member.clone());
            }
        }
        let first = Recording::open(&members.first().unwrap_or(&self.members[0]).path)?;
        if members.is_empty() {
            return Err(errors
                .pop()
                .unwrap_or_else(|| self.board.failure(io::ErrorKind::NotFound.into())));
        }
        self.members = members;
        errors.extend(self.align_labels());

        progress.begin("Matching messages", 1);
        let has_timeline = has_timeline && (self.settings.trace || self.window.is_some());
        let plans = Plans::make(
            &extents,
            logs,
            self.window,
            self.settings,
            has_timeline.then_some(self.board),
        )?;
        self.board.post_note(
            plan::PLANNED,
            &self.members[..if has_timeline { self.members.len() } else { 0 }],
        )?;
        let mut outcomes = Vec::new();
        if has_timeline {
            progress.begin("Writing the timeline", self.members.len() as u64);
            errors.extend(self.share(Task::Part, &self.members, true, progress));
            let load = |member: &Member| {
                self.board.load::<Outcome, u8>(&Task::Part.result(member.rank)).ok().map(|it| it.0)
            };
            outcomes.extend(self.members.iter().map(load));
        }

        progress.begin("Writing the summary", 1);
        let (opening, names) =
            (frame::opening(plans.start_ns, plans.start_unix_ns), self.names_of(&first));
        let start_ns = plans.start_ns;
        let mut summary = self.summary(&first, &extents, plans, &outcomes)?;
        summary.errors = errors;
        if has_timeline {
            let closing = frame::closing(start_ns, &summary.timeline_notices(summary.slices));
            let written =
                self.members.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_some());
            self.join_parts(
                &Vec::from_iter(written.map(|it| it.0)),
                &names,
                [&opening, &closing],
                &mut summary,
            );
        }
        if self.window.is_none() {
            let failure = self.write_studies(&mut summary, &names.of_job()).err();
            summary.errors.extend(failure);
            let own = output::write(names.of_job().file("summary", "json"), |file| {
                summary.write_json(file)
            });
            summary.add_output(own);
        }
        Ok(summary)
    }

    fn study(&self, members: &[Member]) -> Result<Study, Error> {
        let (mut study, load) = (Study::default(), |member: &Member| {
            self.board.load::<Stored, u8>(&digest::study(member.rank))
        });
        for batch in members.chunks(BATCH) {
            batch
                .par_iter()
                .map(load)
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .for_each(|it| study.add(it.0));
        }
        Ok(study)
    }

    /// The page, and the profile of merged ranks.
    fn write_studies(&self, summary: &mut Summary, names: &OutputNames) -> Result<(), Error> {
        let Settings { html_output, profile, collapse_processes, node_count, .. } = *self.settings;
        if profile && (collapse_processes || node_count > 0) {
            let groups =
                self.members.chunks(self.members.len().div_ceil(node_count.max(1) as usize));
            let groups = groups.map(|it| self.study(it)).collect::<Result<Vec<_>, _>>()?;
            collapsed::write(&groups, self.settings, names)
                .into_iter()
                .for_each(|it| summary.add_output(it));
        }
        if html_output {
            summary.files.push(page::write_run(
                names.page(self.settings),
                &summary.overview(),
                &self.study(&self.members)?,
            )?);
        }
        Ok(())
    }

    fn summary(
        &self,
        first: &Recording,
        extents: &[Extent],
        plans: Plans,
        outcomes: &[Option<Outcome>],
    ) -> Result<Summary, Error> {
        let ranks = Vec::from_iter(self.members.iter().map(|member| member.rank));
        let figures =
            |rank: &u32| self.board.load::<Figures, u8>(&digest::figures(*rank)).map(|it| it.0);
        let mut sum = Sum::new(first, ranks.clone());
        for batch in ranks.chunks(BATCH) {
            batch
                .par_iter()
                .map(figures)
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .for_each(|it| sum.add(it));
        }
        let mut slices = Slices::default();
        for (&rank, outcome) in ranks.iter().zip(outcomes) {
            let Outcome { slices: own, notes } = outcome.clone().unwrap_or_else(Outcome::failed);
            (slices.all, slices.of_calls) = (slices.all + own.all, slices.of_calls + own.of_calls);
            notes.into_iter().for_each(|note| sum.add_note(note, rank));
        }
        let size =
            extents.iter().map(|it| it.size.max(it.rank.saturating_add(1))).max().unwrap_or(0);
        let is_missing = |rank: &u32| {
            self.settings.rank_filter_output.contains(*rank) && ranks.binary_search(rank).is_err()
        };
        let Plans { messages, waits, offsets_ns, .. } = plans;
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
        summary.slices = Some(slices).filter(|_| !outcomes.is_empty() && self.window.is_none());
        summary.further_notes.extend(notes_on_messages(extents, messages));
        Ok(summary)
    }

    fn join_parts(
        &self,
        members: &[&Member],
        names: &OutputNames,
        [opening, closing]: [&[u8]; 2],
        summary: &mut Summary,
    ) {
        let variant = if self.window.is_some() { "-window" } else { "" };
        let is_combined = self.settings.perfetto_combine_traces;
        for group in members.chunks(if is_combined { members.len().max(1) } else { 1 }) {
            let names = if is_combined { names.of_job() } else { names.of_rank(group[0].rank, 0) };
            summary.add_output(output::write(names.timeline(variant), |file| {
                file.write_all(opening)?;
                for path in group.iter().map(|member| self.board.path(&part::bytes(member.rank))) {
                    io::copy(&mut File::open(&path)?, file)?;
                    // Or the timeline would take its space twice.
                    let _ = std::fs::remove_file(path);
                }
                file.write_all(closing)
            }));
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
    let cut_ns = extents.iter().filter_map(|it| Some(it.cut_ns?.saturating_sub(it.start_ns))).min();
    let unlogged = Vec::from_iter(extents.iter().filter(|it| it.lacks_log).map(|it| it.rank));
    let notes = [
        cut_ns.map(|ns| format!(
            "there were too many messages to match them all: flows, and for whom ranks waited, are complete only for \
             the first {}; bytes and times cover the whole run", duration(ns)
        )),
        (!unlogged.is_empty()).then(|| format!(
            "the messages of {} have no flows, since a recording must begin before MPI_Init and be whole", listed(&unlogged)
        )),
        (messages.unmatched > 0 && cut_ns.is_none()).then(|| format!(
            "{} no flow, since the recordings do not tell which send it was", counted(messages.unmatched, "received message has", "received messages have")
        )),
        (messages.backwards > 0).then(|| format!(
            "the clocks could not be aligned everywhere: {} no flow, since it would run backwards",
            counted(messages.backwards, "message has", "messages have")
        )),
    ];
    notes.into_iter().flatten()
}
