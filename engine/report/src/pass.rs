//! One reading of a recording, which fills the profiles and writes the timeline as it goes.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rocsys_config::Settings;
use rocsys_format::recording::{self, End, Metrics, Record, Samples, Tally};
use rocsys_profile::Progress;

use crate::coverage::Covered;
use crate::index::{Indexer, Shortcuts};
use crate::polled::Polled;
use crate::renumbering::Renumbering;
use crate::replay::{Profile, Replay, Restorer, Tail};
use crate::sampled::Sampled;
use crate::shares::CallShares;
use crate::summary::{LossesIn, Slices};
use crate::timeline::{Filter, Observed, Placement, Timeline};
use crate::{Recording, Summary, flight};

/// The bytes of marks that are gathered before all processors encode them.
const BATCH_BYTES: usize = 8 << 20;

/// Marks and the values of counters have the same limit as slices, apart from them.
pub fn max_points(settings: &Settings) -> u64 {
    settings.timeline.max_slices.wrapping_sub(1).saturating_add(1)
}

pub struct Pass {
    pub recording: Recording,
    pub replay: Replay,
    pub sampled: Sampled,
    pub polled: Polled,
    pub observed: Observed,
    pub covered: Covered,
    pub indexer: Option<Indexer>,
    pub shortcuts: Shortcuts,
    renumbering: Renumbering,
    timeline: Option<io::Result<Timeline>>,
    /// The timeline is given up if there are more calls than this.
    pub max_calls: u64,
    pub tally: Tally,
    pub end: Option<End>,
    /// When the recording was written, if the program ran on.
    snapshot_ns: Option<u64>,
    /// Until the first calls.
    restorer: Option<Restorer>,
    damage: Option<recording::Error>,
}

impl Pass {
    pub fn new(
        mut recording: Recording,
        timeline: Option<(&Path, Placement)>,
        filter: Filter,
        settings: &Settings,
    ) -> Self {
        recording.renamer.is_off = settings.defaults.merges_namesakes();
        let profile = Profile::new(
            recording.components.clone(),
            settings.tables.row_per_call,
            &recording.process,
        );
        Self {
            replay: Replay::new(
                profile,
                timeline.as_ref().map_or(Filter::NONE, |_| filter),
                settings,
                max_points(settings),
            ),
            timeline: timeline
                .map(|(path, placement)| Timeline::create(path, &recording.process, placement)),
            sampled: Sampled::new(recording.process.sampling.as_ref(), settings.sampling.inlines),
            polled: Polled::default(),
            observed: Observed::new(settings, filter, max_points(settings)),
            covered: Covered::default(),
            indexer: None,
            shortcuts: Shortcuts::default(),
            renumbering: Renumbering::of(&recording),
            recording,
            max_calls: u64::MAX,
            tally: Tally::default(),
            end: None,
            snapshot_ns: None,
            restorer: Some(Restorer::default()),
            damage: None,
        }
    }

    fn apply(&mut self, record: Record) -> Result<(), recording::Error> {
        match record {
            Record::Process(_) => return Err(recording::Error::Damaged("it has a second process")),
            Record::Functions(functions) => {
                let Recording { renamer, process, .. } = &mut self.recording;
                renamer.add_functions(
                    functions,
                    &process.modules,
                    &mut self.replay.outputs.profile,
                );
            }
            Record::Calls(_) => {
                self.restorer = None;
                self.replay.add(record)?;
            }
            Record::Checkpoint(checkpoint) => {
                let Self { restorer, replay, sampled, polled, .. } = self;
                flight::restore(checkpoint, restorer.as_mut(), replay, sampled, polled)?;
            }
            Record::Snapshot(snapshot) => self.snapshot_ns = Some(snapshot.time_ns),
            Record::Program(ref program) => {
                self.write(|_, timeline| timeline.add_program(program));
                self.replay.add(record)?;
            }
            Record::Samples(samples) => self.add_samples(samples)?,
            Record::Metrics(metrics) => self.add_metrics(&metrics)?,
            Record::Module(module) => self.recording.process.modules.push(module),
            Record::Coverage(coverage) => self.covered.add(&coverage)?,
            Record::Counting(counting) => self.replay.add_counting(counting),
            Record::AuxiliarySamples(mut samples) => {
                self.recording.renamer.rename_auxiliary_samples(&mut samples);
                self.replay.add_auxiliary_samples(samples)?;
            }
            Record::Tally(tally) => self.tally = tally,
            Record::End(end) => self.end = Some(end),
        }
        if self.replay.outputs.profile.calls_for_timeline() > self.max_calls {
            (self.timeline, self.replay.outputs.filter) = (None, Filter::NONE);
        }
        Ok(())
    }

    /// The timeline is given up if this fails.
    fn write(&mut self, write: impl FnOnce(&mut Self, &mut Timeline) -> io::Result<()>) {
        let timeline = self.timeline.take();
        self.timeline = timeline.map(|timeline| {
            timeline.and_then(|mut timeline| write(self, &mut timeline).map(|()| timeline))
        });
        if matches!(self.timeline, Some(Err(_))) {
            self.replay.outputs.filter = Filter::NONE;
        }
    }

    fn add_samples(&mut self, mut samples: Samples) -> Result<(), recording::Error> {
        self.recording.renamer.rename_samples(&mut samples);
        self.renumbering.apply(&mut samples.threads);
        if self.sampled.sampling.is_for_lines {
            return self.sampled.add(samples).map(drop);
        }
        self.write(|_, timeline| Observed::name(timeline, &samples.processes, &samples.threads));
        let spans = self.sampled.add(samples)?;
        self.replay.add_samples(&self.sampled, &spans);
        self.write(|pass, timeline| pass.observed.add_samples(timeline, &pass.sampled, &spans));
        Ok(())
    }

    fn add_metrics(&mut self, metrics: &Metrics) -> Result<(), recording::Error> {
        let readings = self.polled.add(metrics)?;
        self.write(|pass, timeline| pass.observed.add_readings(timeline, &pass.polled, &readings));
        Ok(())
    }

    fn next_record(&mut self) -> Result<Option<Record>, recording::Error> {
        let start = self.recording.reader.position();
        if let Some((bytes, stand_in)) = self.shortcuts.take(start) {
            self.recording.reader.skip(bytes)?;
            return Ok(Some(stand_in));
        }
        let record = self.recording.reader.next_record()?;
        if let (Some(indexer), Some(record)) = (&mut self.indexer, &record) {
            indexer.add(
                record,
                start..self.recording.reader.position(),
                &self.recording,
                &self.replay.outputs.profile,
            );
        }
        Ok(record)
    }

    /// False if no record follows, for now or for good.
    pub fn read_record(&mut self) -> bool {
        self.read_record_through(|_, record| Ok(Some(record)))
    }

    /// The same, but `take` sees the record first, and may keep it.
    pub fn read_record_through(
        &mut self,
        take: impl FnOnce(&mut Self, Record) -> Result<Option<Record>, recording::Error>,
    ) -> bool {
        if self.damage.is_some() {
            return false;
        }
        let result = match self.next_record() {
            Ok(None) => return false,
            Ok(Some(record)) => {
                take(self, record).and_then(|left| left.map_or(Ok(()), |it| self.apply(it)))
            }
            Err(error) => Err(error),
        };
        self.damage = result.err();
        true
    }

    pub fn encode(&mut self, in_parallel: bool) {
        let runs = std::mem::take(&mut self.replay.runs);
        self.write(|pass, timeline| {
            let profile = &pass.replay.outputs.profile;
            timeline.begin_roots(&runs, &profile.programs)?;
            timeline.write(&runs, &profile.names, in_parallel)
        });
    }

    pub fn read_rest(&mut self, task: &str, last_records: &[Record], progress: &dyn Progress) {
        progress.begin(task, self.recording.unread_bytes());
        let (mut position, mut bytes) = (self.recording.reader.position(), 0);
        let mut counted = 0;
        while self.read_record() {
            bytes += self.replay.runs[counted..].iter().map(|run| run.marks.bytes()).sum::<usize>();
            if bytes >= BATCH_BYTES {
                self.encode(true);
                bytes = 0;
            }
            counted = self.replay.runs.len();
            progress.advance(self.recording.reader.position() - position);
            position = self.recording.reader.position();
        }
        // They are not calls, so they cannot fail.
        last_records.iter().for_each(|record| _ = self.apply(record.clone()));
        self.end_threads();
        self.encode(true);
        if let Some(indexer) = self.indexer.take() {
            indexer.finish(&self.recording, &self.replay.outputs.profile);
        }
    }

    pub fn end_threads(&mut self) {
        self.recording.renamer.settle(&mut self.replay, &mut self.sampled);
        // Where calls are missing, nothing is known of the time after the last that are there.
        let is_whole =
            self.damage.is_none() && !self.tally.losses.contains_key("calls-not-written");
        let end_ns = self.end.as_ref().map(|end| end.end_ns).or(self.snapshot_ns);
        self.replay.finish(end_ns.filter(|_| is_whole).unwrap_or(0));
        self.replay.estimate(&self.sampled, &self.recording.process.modules);
    }

    /// The timeline with all but its notices, unless there is none.
    pub fn take_timeline(&mut self) -> Option<io::Result<Timeline>> {
        self.write(|pass, timeline| {
            pass.observed.finish(timeline)?;
            timeline.name_threads(&pass.replay.outputs.profile);
            timeline.end_roots(&pass.replay.outputs.profile, pass.replay.outputs.filter)
        });
        self.timeline.take()
    }

    /// Tells `summary` how many slices there are. `None` if there is no timeline.
    pub fn finish_timeline(&mut self, summary: &mut Summary) -> Option<io::Result<()>> {
        Some(self.take_timeline()?.and_then(|timeline| {
            let slices = Slices { all: timeline.slices(), of_calls: timeline.calls() };
            let slices = Some(slices).filter(|_| !self.replay.outputs.filter.is_window());
            timeline.finish(summary.timeline_notices(slices))?;
            summary.slices = slices;
            Ok(())
        }))
    }

    /// What [`max_points`] has kept out of the timeline.
    pub fn omissions(&self, settings: &Settings) -> Vec<String> {
        let lacks_points = self.replay.outputs.profile.tallies.points > max_points(settings);
        let omitted = [
            (lacks_points, "marks and values of counters, with any slices of GPUs"),
            (self.observed.is_cut(), "sampled frames, stacks and polled values"),
        ];
        let omitted = omitted.into_iter().filter(|&(is_cut, _)| is_cut);
        omitted
            .map(|(_, what)| format!("the timeline has only the first TRACE_MAX_SLICES {what}"))
            .collect()
    }

    pub fn losses(&self) -> BTreeMap<String, u64> {
        let mut losses = self.tally.losses.clone();
        if let calls @ 1.. = self.replay.outputs.profile.tallies.unmeasured {
            losses.insert("calls-not-measured".into(), calls);
        }
        if let Some(Tail { refused_records: count @ 1.., .. }) = self.replay.outputs.profile.tail {
            losses.insert("records-not-folded".into(), count);
        }
        if self.damage.is_some() {
            losses.insert("recording-damaged".into(), 1);
        } else if self.end.is_none() && self.snapshot_ns.is_none() {
            losses.insert("recording-cut-short".into(), 1);
        }
        losses
    }

    pub fn summary(&mut self) -> Summary {
        let (losses, damage) = (self.losses(), self.damage.take().map(|error| error.to_string()));
        let process = self.recording.process.clone();
        let mut summary = Summary::new(
            process,
            &self.replay.outputs.profile,
            CallShares::of(self),
            self.end.clone(),
            losses,
            self.tally.stalled_ns,
            damage,
        );
        summary.coverage = self.covered.summary_lines();
        // Upstream's scripts look for the rank in front.
        let process = &self.recording.process;
        if process.settings.get("defaults").is_some_and(|it| it != "rocsys") {
            summary
                .coverage
                .iter_mut()
                .for_each(|line| *line = format!("[{}] {line}", process.rank));
        }
        summary.add_observed(&self.sampled, &self.polled, &self.replay.outputs.profile.programs);
        summary.add_overhead(&self.replay.outputs.profile, &self.sampled, self.tally.sample_ns);
        summary.losses_in = LossesIn::of(self);
        summary
    }
}
