//! Adds up what a flight recorder drops, and takes up those totals again.

mod background;

use std::io;

use rocsys_config::Settings;
use rocsys_format::recording::checkpoint::{Checkpoint, Part};
use rocsys_format::recording::{Aggregator, Error, Process, Record};

use self::background::Background;
use crate::components::Components;
use crate::marks::Filter;
use crate::polled::Polled;
use crate::replay::{Profile, Replay, Restorer};
use crate::sampled::Sampled;

struct Totals {
    replay: Replay,
    sampled: Sampled,
    polled: Polled,
    /// The latest time of a sample or a polled value.
    observed_ns: u64,
    /// The size of the call tree after ended threads were last merged.
    merged_paths: usize,
    refused_records: u64,
}

/// The aggregator for a flight recorder. It plays records back as a report does.
pub fn aggregator(process: &Process) -> io::Result<Box<dyn Aggregator>> {
    let mut settings = Settings::default();
    // They are only for slices, and would pile up on a region that stays open.
    settings.timeline.annotations = false;
    let profile = Profile::new(Components::of(process).map_err(io::Error::other)?, false, process);
    let totals = Totals {
        replay: Replay::new(profile, Filter::NONE, &settings, 0),
        sampled: Sampled::new(process.sampling.as_ref(), false),
        polled: Polled::default(),
        observed_ns: 0,
        merged_paths: 0,
        refused_records: 0,
    };
    Ok(Box::new(Background::start(totals)?))
}

impl Totals {
    fn add(&mut self, mut record: Record) -> Result<(), Error> {
        if let Record::Functions(functions) = &mut record {
            crate::namesakes::separate_for_totals(functions);
        }
        let latest_ns = match record {
            Record::Samples(samples) => {
                let spans = self.sampled.add(samples)?;
                self.replay.add_samples(&self.sampled, &spans);
                spans.iter().map(|it| it.end_ns).max()
            }
            Record::Counting(counting) => {
                self.replay.add_counting(counting);
                None
            }
            Record::AuxiliarySamples(samples) => {
                self.replay.add_auxiliary_samples(samples).map(|()| None)?
            }
            Record::Metrics(metrics) => {
                self.polled.add(&metrics)?.iter().map(|it| it.time_ns).max()
            }
            other => self.replay.add(other).map(|()| None)?,
        };
        self.observed_ns = self.observed_ns.max(latest_ns.unwrap_or(0));
        Ok(())
    }
}

impl Aggregator for Totals {
    fn fold(&mut self, record: Record) -> io::Result<()> {
        self.refused_records += u64::from(self.add(record).is_err());
        self.replay.outputs.events.clear();
        // Merging copies the tree, so it waits until that has doubled.
        if self.replay.outputs.profile.tree.paths() > 2 * self.merged_paths {
            self.replay.merge_ended_threads();
            self.merged_paths = self.replay.outputs.profile.tree.paths();
        }
        Ok(())
    }

    fn save(&mut self, put: &mut dyn FnMut(Part)) -> io::Result<()> {
        self.replay.merge_ended_threads();
        self.replay.save(self.observed_ns, self.refused_records, put);
        self.sampled.saved().map(Part::Samples).for_each(&mut *put);
        self.polled.saved().map(Part::Series).for_each(put);
        Ok(())
    }
}

/// `restorer` is `None` once calls have come, after which a checkpoint has no place.
pub fn restore(
    checkpoint: Checkpoint,
    restorer: Option<&mut Restorer>,
    replay: &mut Replay,
    sampled: &mut Sampled,
    polled: &mut Polled,
) -> Result<(), Error> {
    let mut parts = checkpoint.parts.into_iter().filter_map(|entry| entry.part);
    let restored = restorer.and_then(|restorer| {
        parts.try_for_each(|part| match part {
            Part::Samples(samples) => sampled.restore(&samples),
            Part::Series(series) => polled.restore(&series),
            other => restorer.add(other, replay),
        })
    });
    restored.ok_or(Error::Damaged("its checkpoint makes no sense"))
}
