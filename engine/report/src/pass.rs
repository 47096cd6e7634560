//! One pass over a run, which gives its events to the analyses and to an exporter.

use std::io;

use rocsys_config::Settings;
use rocsys_format::recording::{Error, Record};

use crate::analysis::Analyses;
use crate::event::Event;
use crate::marks::{Batch, Filter};
use crate::playback::Consumer;
use crate::recording::Recording;
use crate::run::Run;

/// The bytes of marks that are gathered before all CPUs encode them.
const BATCH_BYTES: usize = 8 << 20;

/// Writes the events of a run as they come. It is dropped at its first error.
pub trait Exporter {
    fn observe(&mut self, event: &Event, run: &Run) -> io::Result<()>;

    /// With `in_parallel`, it may use all CPUs.
    fn write_marks(&mut self, batches: &[Batch], run: &Run, in_parallel: bool) -> io::Result<()>;
}

pub struct Pass<E> {
    pub run: Run,
    /// `None` if the pass is only for its exporter.
    pub analyses: Option<Analyses>,
    pub exporter: Option<io::Result<E>>,
    /// The exporter is given up if there are more calls than this.
    pub max_calls: u64,
    waiting: Vec<Batch>,
    waiting_bytes: usize,
}

impl<E: Exporter> Pass<E> {
    /// The exporter gets the marks of the calls that the filter beside it keeps.
    pub fn new(
        recording: &Recording,
        exporter: Option<(io::Result<E>, Filter)>,
        settings: &Settings,
    ) -> Self {
        let (exporter, filter) = exporter.unzip();
        let run = Run::new(recording, filter.unwrap_or(Filter::NONE), settings);
        Self {
            run,
            analyses: None,
            exporter,
            max_calls: u64::MAX,
            waiting: Vec::new(),
            waiting_bytes: 0,
        }
    }

    pub fn with_analyses(self) -> Self {
        Self { analyses: Some(Analyses::default()), ..self }
    }

    fn export(&mut self, write: impl FnOnce(&mut E, &Run) -> io::Result<()>) {
        if let Some(Ok(exporter)) = &mut self.exporter
            && let Err(error) = write(exporter, &self.run)
        {
            self.exporter = Some(Err(error));
        }
        if !matches!(self.exporter, Some(Ok(_))) {
            self.run.replay.outputs.filter = Filter::NONE;
        }
    }

    fn dispatch(&mut self) {
        let mut events = std::mem::take(&mut self.run.replay.outputs.events);
        if let Some(analyses) = &mut self.analyses {
            events.iter().for_each(|event| analyses.observe(event, &self.run));
        }
        self.exporter.take_if(|_| self.run.profile().calls_for_timeline() > self.max_calls);
        self.export(|exporter, run| events.iter().try_for_each(|it| exporter.observe(it, run)));
        // Its memory serves again.
        events.clear();
        self.run.replay.outputs.events = events;
        self.waiting_bytes +=
            self.run.replay.batches.iter().map(|it| it.marks.bytes()).sum::<usize>();
        self.waiting.append(&mut self.run.replay.batches);
    }

    fn write_marks(&mut self, in_parallel: bool) {
        let batches = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        self.export(|exporter, run| exporter.write_marks(&batches, run, in_parallel));
        self.run.replay.spare_marks =
            batches.into_iter().filter_map(|it| it.marks.into_spare()).collect();
    }

    /// Takes in a record on the calling thread alone, for while the program still runs.
    pub fn add_in_background(&mut self, record: Record) -> Result<(), Error> {
        let result = self.run.add(record);
        self.dispatch();
        self.write_marks(false);
        result
    }
}

impl<E: Exporter> Consumer for Pass<E> {
    fn add(&mut self, record: Record) -> Result<(), Error> {
        let result = self.run.add(record);
        self.dispatch();
        if self.waiting_bytes >= BATCH_BYTES {
            self.write_marks(true);
        }
        result
    }

    fn end(&mut self, damage: Option<&Error>) {
        self.run.finish(damage);
        self.dispatch();
        self.write_marks(true);
    }
}

/// For a pass that only analyses.
pub enum NoExporter {}

impl Exporter for NoExporter {
    fn observe(&mut self, _: &Event, _: &Run) -> io::Result<()> {
        match *self {}
    }

    fn write_marks(&mut self, _: &[Batch], _: &Run, _: bool) -> io::Result<()> {
        match *self {}
    }
}
