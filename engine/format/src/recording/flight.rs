//! Keeps the latest records of a run in memory, and only the totals of the earlier ones.

use std::collections::VecDeque;
use std::io;

use prost::Message;

use super::checkpoint::{Checkpoint, Entry, Part};
use super::{Frozen, Metrics, Process, Record, Samples, Snapshot};

/// Keeps a record of a checkpoint well within the size of a chunk.
const CHECKPOINT_BYTES: usize = 4 << 20;

/// Adds up the records that a [`FlightRecorder`] drops.
pub trait Aggregator: Send {
    /// Takes in the next record after the [`Process`].
    fn fold(&mut self, record: Record) -> io::Result<()>;

    /// Gives `put` the parts of a checkpoint of all records so far.
    fn save(&mut self, put: &mut dyn FnMut(Part)) -> io::Result<()>;
}

/// Makes the aggregator for a recording.
pub type NewAggregator = fn(&Process) -> io::Result<Box<dyn Aggregator>>;

/// How much of a run's end is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of the records.
    pub bytes: u64,
    /// The time from the arrival of the oldest to that of the newest.
    pub ns: u64,
}

/// A recording of bounded size.
pub struct FlightRecorder {
    limits: Limits,
    aggregator: Box<dyn Aggregator>,
    /// The process, and all that the dropped records defined.
    head: Vec<Frozen>,
    /// Whether the aggregator has anything that the head lacks.
    needs_checkpoint: bool,
    /// Each with the time of its arrival.
    tail: VecDeque<(u64, Frozen)>,
    tail_bytes: u64,
    tally: Option<Frozen>,
    end: Option<Frozen>,
}

/// Without its events. `None` if nothing else is in it.
fn definitions(record: &Record) -> Option<Record> {
    let of_samples = |samples: &Samples| {
        Some(Samples { samples: Vec::new(), ..samples.clone() })
            .filter(|rest| *rest != Samples::default())
    };
    match record {
        Record::Calls(_) => None,
        Record::Samples(samples) => of_samples(samples).map(Record::Samples),
        Record::AuxiliarySamples(samples) => of_samples(samples).map(Record::AuxiliarySamples),
        Record::Metrics(Metrics { series, .. }) => (!series.is_empty())
            .then(|| Record::Metrics(Metrics { series: series.clone(), ..Metrics::default() })),
        other => Some(other.clone()),
    }
}

impl FlightRecorder {
    /// Starts a recording.
    pub fn new(process: Process, limits: Limits, aggregator: NewAggregator) -> io::Result<Self> {
        Ok(Self {
            limits,
            aggregator: aggregator(&process)?,
            head: vec![Frozen::new(Record::Process(Box::new(process)))?],
            needs_checkpoint: false,
            tail: VecDeque::new(),
            tail_bytes: 0,
            tally: None,
            end: None,
        })
    }

    /// Takes in a record that arrives at `now_ns`.
    pub fn add(&mut self, record: Record, now_ns: u64) -> io::Result<()> {
        let slot = match record {
            // It refers to no other record, and must not push events out.
            Record::Code(_) => return Frozen::new(record).map(|it| self.head.push(it)),
            Record::Tally(_) => Some(&mut self.tally),
            Record::End(_) => Some(&mut self.end),
            _ => None,
        };
        let frozen = Frozen::new(record)?;
        if let Some(slot) = slot {
            *slot = Some(frozen);
            return Ok(());
        }
        self.tail_bytes += frozen.bytes();
        self.tail.push_back((now_ns, frozen));
        while let Some(oldest) = self.take_excess(now_ns) {
            let record = oldest.thaw().ok_or(io::ErrorKind::OutOfMemory)?;
            self.needs_checkpoint |=
                matches!(record, Record::Calls(_) | Record::Samples(_) | Record::Metrics(_));
            self.head.extend(definitions(&record).map(Frozen::new).transpose()?);
            self.aggregator.fold(record)?;
        }
        Ok(())
    }

    fn take_excess(&mut self, now_ns: u64) -> Option<Frozen> {
        let is_old = now_ns.saturating_sub(self.tail.front()?.0) > self.limits.ns;
        if !is_old && self.tail_bytes <= self.limits.bytes {
            return None;
        }
        let (_, oldest) = self.tail.pop_front()?;
        self.tail_bytes -= oldest.bytes();
        Some(oldest)
    }

    fn checkpoint(&mut self) -> io::Result<Vec<Frozen>> {
        let freeze = |parts| Frozen::new(Record::Checkpoint(Checkpoint { parts }));
        let (mut records, mut parts, mut bytes) = (Vec::new(), Vec::new(), 0);
        self.aggregator.save(&mut |part| {
            if bytes >= CHECKPOINT_BYTES {
                records.push(freeze(std::mem::take(&mut parts)));
                bytes = 0;
            }
            let entry = Entry { part: Some(part) };
            bytes += entry.encoded_len();
            parts.push(entry);
        })?;
        records.into_iter().chain([freeze(parts)]).collect()
    }

    /// The recording as it stands at `now_ns`, for a [`Writer`](super::Writer).
    pub fn records(&mut self, now_ns: u64) -> io::Result<Vec<Frozen>> {
        let mut records = self.head.clone();
        if self.needs_checkpoint {
            records.extend(self.checkpoint()?);
        }
        records.extend(self.tail.iter().map(|(_, record)| record.clone()));
        records.extend(self.tally.clone());
        let snapshot = || Frozen::new(Record::Snapshot(Snapshot { time_ns: now_ns }));
        records.push(self.end.clone().map_or_else(snapshot, Ok)?);
        Ok(records)
    }
}
