//! Puts the events of a pass on a timeline.

use std::io;
use std::path::Path;

use rocsys_config::Settings;

use super::Timeline;
use super::observed::Observed;
use super::placement::Placement;
use crate::event::Event;
use crate::marks::{Batch, Filter};
use crate::pass::{Exporter, Pass};
use crate::recording::Recording;
use crate::run::{Run, max_points};
use crate::summary::Slices;

pub struct Perfetto {
    timeline: Timeline,
    observed: Observed,
}

impl Exporter for Perfetto {
    fn observe(&mut self, event: &Event, run: &Run) -> io::Result<()> {
        let (Self { timeline, observed }, shows_samples) =
            (self, !run.sampled.sampling.is_for_lines);
        match event {
            Event::Program(number) => timeline.add_program(&run.profile().programs[*number].record),
            Event::SampledThreads { processes, threads } if shows_samples => {
                Observed::name(timeline, processes, threads)
            }
            Event::Samples(spans) if shows_samples => {
                observed.add_samples(timeline, &run.sampled, spans)
            }
            Event::Polls(readings) => observed.add_readings(timeline, &run.polled, readings),
            _ => Ok(()),
        }
    }

    fn write_marks(&mut self, batches: &[Batch], run: &Run, in_parallel: bool) -> io::Result<()> {
        self.timeline.begin_roots(batches, &run.profile().programs)?;
        self.timeline.write(batches, &run.profile().names, in_parallel)
    }
}

impl Pass<Perfetto> {
    pub fn for_timeline(
        recording: &Recording,
        (path, placement): (&Path, Placement),
        filter: Filter,
        settings: &Settings,
    ) -> Self {
        let observed = Observed::new(settings, filter, max_points(settings));
        let timeline = Timeline::create(path, &recording.process, placement);
        Self::new(
            recording,
            Some((timeline.map(|timeline| Perfetto { timeline, observed }), filter)),
            settings,
        )
    }

    /// Ends the timeline with the `notices` for its slices. Returns those slices, and what
    /// [`max_points`] has kept out. `None` if there is no timeline.
    pub fn finish_timeline(
        &mut self,
        notices: impl FnOnce(Slices) -> Vec<String>,
        closing: &[u8],
    ) -> Option<io::Result<(Slices, Vec<String>)>> {
        let (run, profile) = (&self.run, self.run.profile());
        Some(self.exporter.take()?.and_then(|Perfetto { mut timeline, mut observed }| {
            observed.finish(&mut timeline)?;
            timeline.name_threads(profile);
            timeline.end_roots(profile, run.replay.outputs.filter)?;
            let slices = Slices { all: timeline.slices(), of_calls: timeline.calls() };
            timeline.finish(notices(slices), closing)?;
            let omitted = [
                (
                    profile.tallies.points > max_points(&run.settings),
                    "marks and values of counters, with any slices of GPUs",
                ),
                (observed.is_cut(), "sampled frames, stacks and polled values"),
            ];
            let note =
                |(_, what)| format!("the timeline has only the first TRACE_MAX_SLICES {what}");
            Ok((slices, omitted.into_iter().filter(|it| it.0).map(note).collect()))
        }))
    }
}
