//! What the records of a run add up to: its call tree, its samples and its polled values.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rocsys_config::Settings;
use rocsys_core::Component;
use rocsys_core::component::built_in::WallClock;
use rocsys_format::recording::{self, End, Process, Record, Samples, Tally};
use rocsys_hw::components::{Energy, Sampled as SampledComponent};
use rocsys_profile::description::Description;
use rocsys_profile::formula;

use crate::code::Code;
use crate::coverage::Covered;
use crate::error::Error;
use crate::event::Event;
use crate::flight;
use crate::marks::Filter;
use crate::metrics::{self, Operands};
use crate::namesakes::Renamer;
use crate::polled::Polled;
use crate::recording::Recording;
use crate::renumbering::Renumbering;
use crate::replay::{Profile, Replay, Restorer, Tail};
use crate::resources::Resources;
use crate::sampled::Sampled;

/// Whether the settings of the run have left calls out of its recording.
pub fn is_filtered(process: &Process) -> bool {
    const FILTERS: [&str; 9] = [
        "selected_regions",
        "mpip_permit_list",
        "mpip_reject_list",
        "trace_delay",
        "trace_duration",
        "trace_periods",
        "enable_categories",
        "disable_categories",
        "init_enabled",
    ];
    FILTERS.iter().any(|&name| process.settings.contains_key(name))
}

/// Whether a loss with this cause leaves the calls whole.
pub fn is_of_samples(cause: &str) -> bool {
    cause.starts_with("stacks-") || cause.starts_with("samples-")
}

/// Marks and the values of counters have the same limit as slices, apart from them.
pub fn max_points(settings: &Settings) -> u64 {
    settings.timeline.max_slices.wrapping_sub(1).saturating_add(1)
}

/// One launch, as far as its recording has been read.
pub struct Run {
    pub path: PathBuf,
    pub process: Process,
    pub settings: Settings,
    pub renamer: Renamer,
    pub replay: Replay,
    pub sampled: Sampled,
    pub polled: Polled,
    pub covered: Covered,
    pub code: Code,
    pub resources: Resources,
    pub tally: Tally,
    pub end: Option<End>,
    /// Once it is finished, these include the formulas of the settings, up to one that is wrong.
    pub metrics: Vec<Description>,
    pub wrong_formula: Option<formula::Error>,
    /// Why the rest of the recording cannot be read.
    pub damage: Option<String>,
    renumbering: Renumbering,
    /// When the recording was written, if the program ran on.
    snapshot_ns: Option<u64>,
    /// Until the first calls.
    restorer: Option<Restorer>,
}

impl Run {
    /// The calls that `filter` keeps get marks.
    pub fn new(recording: &Recording, filter: Filter, settings: &Settings) -> Self {
        let Recording { path, process, components, namesakes, .. } = recording;
        let profile = Profile::new(components.clone(), settings.tables.row_per_call, process);
        Self {
            path: path.clone(),
            process: process.clone(),
            settings: settings.clone(),
            renamer: Renamer::new(namesakes.clone(), settings.defaults.merges_namesakes()),
            replay: Replay::new(profile, filter, settings, max_points(settings)),
            sampled: Sampled::new(process.sampling.as_ref(), settings.sampling.inlines),
            polled: Polled::default(),
            covered: Covered::default(),
            code: Code::default(),
            resources: Resources::new(settings.sampling.inlines),
            tally: Tally::default(),
            end: None,
            metrics: components.metrics.clone(),
            wrong_formula: None,
            damage: None,
            renumbering: Renumbering::of(recording),
            snapshot_ns: None,
            restorer: Some(Restorer::default()),
        }
    }

    /// Its recording from the start, with the final labels.
    pub fn reopen(&self) -> Result<Recording, Error> {
        Ok(Recording { namesakes: self.renamer.namesakes.clone(), ..Recording::open(&self.path)? })
    }

    pub fn profile(&self) -> &Profile {
        &self.replay.outputs.profile
    }

    fn emit(&mut self, event: Event) {
        self.replay.outputs.events.push(event);
    }

    pub fn add(&mut self, record: Record) -> Result<(), recording::Error> {
        let Self { renamer, process, replay, sampled, polled, restorer, .. } = self;
        match record {
            Record::Process(_) => return Err(recording::Error::Damaged("it has a second process")),
            Record::Functions(new) => {
                renamer.add_functions(new, &process.modules, &mut replay.outputs.profile)
            }
            Record::Calls(_) => {
                *restorer = None;
                replay.add(record)?;
            }
            Record::Checkpoint(checkpoint) => {
                flight::restore(checkpoint, restorer.as_mut(), replay, sampled, polled)?
            }
            Record::Snapshot(snapshot) => self.snapshot_ns = Some(snapshot.time_ns),
            Record::Program(_) => replay.add(record)?,
            Record::Samples(samples) => self.add_samples(samples)?,
            Record::Metrics(metrics) => {
                replay.outputs.events.push(Event::Polls(polled.add(&metrics)?))
            }
            Record::Module(module) => process.modules.push(module),
            Record::Coverage(coverage) => self.covered.add(&coverage)?,
            Record::Code(code) => self.code.add(code)?,
            Record::Resources(mut resources) => {
                resources.stacks.iter_mut().for_each(|it| renamer.rename_call_paths(it));
                self.resources.add(resources)?;
            }
            Record::Counting(counting) => replay.add_counting(counting),
            Record::AuxiliarySamples(mut samples) => {
                renamer.rename_auxiliary_samples(&mut samples);
                replay.add_auxiliary_samples(samples)?;
            }
            Record::Tally(tally) => {
                sampled.counted_shares.clone_from(&tally.counted_shares);
                self.tally = tally;
            }
            Record::End(end) => self.end = Some(end),
        }
        Ok(())
    }

    fn add_samples(&mut self, mut samples: Samples) -> Result<(), recording::Error> {
        self.renamer.rename_samples(&mut samples);
        self.renumbering.apply(&mut samples.threads);
        let (processes, threads) = (samples.processes.clone(), samples.threads.clone());
        self.emit(Event::SampledThreads { processes, threads });
        let spans = self.sampled.add(samples)?;
        self.replay.add_samples(&self.sampled, &spans);
        self.emit(Event::Samples(spans));
        Ok(())
    }

    /// Ends the threads that still run, and settles the labels and the estimates.
    pub fn finish(&mut self, damage: Option<&recording::Error>) {
        self.damage = damage.map(ToString::to_string);
        self.renamer.settle(&mut self.replay, &mut self.sampled, &mut self.resources.stacks);
        // Where calls are missing, nothing is known of the time after the last that are there.
        let is_whole = damage.is_none() && !self.tally.losses.contains_key("calls-not-written");
        let end_ns = self.end.as_ref().map(|end| end.end_ns).or(self.snapshot_ns);
        self.replay.finish(end_ns.filter(|_| is_whole).unwrap_or(0));
        self.replay.estimate(&self.sampled, &self.process.modules);
        let mut metrics = std::mem::take(&mut self.metrics);
        let added =
            metrics::add_later(&mut metrics, &self.process, &self.settings, || self.operands());
        (self.metrics, self.wrong_formula) = (metrics, added.err());
        self.emit(Event::End);
    }

    fn operands(&self) -> Operands {
        let energy = self.polled.meters().next().map(|_| Energy.describe());
        let read = self.profile().components.descriptions().cloned();
        let sampled =
            self.sampled.sampling.triggers.iter().map(|it| &it.event).filter(|it| !it.is_empty());
        let cpu_time = self.sampled.has_events().then(|| SampledComponent::CpuClock.describe());
        Operands {
            components: read.chain([WallClock.describe()]).chain(energy).chain(cpu_time).collect(),
            events: sampled.chain(self.tally.counts.iter().map(|it| &it.name)).cloned().collect(),
        }
    }

    /// The time from the start of the first program to the end of the last.
    pub fn elapsed_ns(&self) -> u64 {
        let (programs, sampling) = (&self.profile().programs, self.process.sampling.as_ref());
        let sampling = sampling.filter(|it| !it.is_for_lines);
        // No thread tells the end of a program that was not traced. Samples cover the loading of the
        // program, and whatever it becomes by `exec`.
        let is_unseen = sampling.is_some()
            || self.is_stat()
            || programs.last_of(&programs.processes[0]).left_out.is_some();
        let gone_ns = self.end.as_ref().filter(|_| is_unseen).map_or(0, |end| end.gone_ns);
        let span_ns = self.profile().last_ns.max(gone_ns) - self.process.start_ns;
        span_ns.saturating_add(sampling.map_or(0, |it| it.loading_ns))
    }

    /// That of its largest process, or 0.
    pub fn peak_resident_bytes(&self) -> u64 {
        self.end.as_ref().map_or(0, |end| end.peak_resident_bytes)
    }

    /// Whether `rocsys stat` has recorded it, whatever the settings of this report are.
    pub fn is_stat(&self) -> bool {
        let (given, mut settings) = (self.process.settings.get("use_stat"), Settings::default());
        given.is_some_and(|it| settings.set("use_stat", it).is_ok())
            && settings.metrics.counts_whole_run
    }

    pub fn losses(&self) -> BTreeMap<String, u64> {
        let mut losses = self.tally.losses.clone();
        if let calls @ 1.. = self.profile().tallies.unmeasured {
            losses.insert("calls-not-measured".into(), calls);
        }
        if let Some(Tail { refused_records: count @ 1.., .. }) = self.profile().tail {
            losses.insert("records-not-folded".into(), count);
        }
        if self.damage.is_some() {
            losses.insert("recording-damaged".into(), 1);
        } else if self.end.is_none() && self.snapshot_ns.is_none() {
            losses.insert("recording-cut-short".into(), 1);
        }
        losses
    }

    /// Whether the settings name `energy` among the components.
    pub fn asks_for_energy(&self) -> bool {
        self.settings.components.names.0.iter().any(|name| name.eq_ignore_ascii_case("energy"))
    }
}
