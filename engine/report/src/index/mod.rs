//! Lets a window of a long recording be read without the rest.
//!
//! For each large record, the index has a small stand-in with just what later records rely on: the
//! calls that stay open, and the names that are new. It is only a cache, beside the recording. One
//! that is missing, damaged or of another release is passed over.

mod outline;

use std::collections::VecDeque;
use std::fs;
use std::io::Write;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use prost::Message;
use rocsys_format::recording::{Calls, Metrics, Record, Samples, StepCompressor};

use crate::{Recording, output};

/// A shorter start of a recording is read faster than it is indexed.
const MIN_BYTES: u64 = 128 << 10;
/// A stand-in must be this many times smaller than its record.
const MIN_SAVING: u64 = 2;
const VERSION: u32 = 1;

#[derive(Clone, PartialEq, prost::Oneof)]
enum StandIn {
    #[prost(message, tag = "1")]
    Calls(Calls),
    #[prost(message, tag = "2")]
    Samples(Samples),
    #[prost(message, tag = "3")]
    Metrics(Metrics),
}

#[derive(Message)]
struct Entry {
    #[prost(oneof = "StandIn", tags = "1, 2, 3")]
    stand_in: Option<StandIn>,
    #[prost(uint64, tag = "4")]
    position: u64,
    #[prost(uint32, tag = "5")]
    bytes: u32,
    #[prost(uint64, tag = "6")]
    first_ns: u64,
    #[prost(uint64, tag = "7")]
    last_ns: u64,
    #[prost(bool, tag = "8")]
    lacks_details: bool,
}

fn path_of(recording: &Recording) -> PathBuf {
    recording.path.with_extension("index")
}

/// It fits only this recording and this version.
fn checksum(recording: &Recording, entries: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(VERSION);
    hasher.update(&recording.process.start_unix_ns.to_le_bytes());
    hasher.update(entries);
    hasher.finalize().to_le_bytes()
}

fn extent(times: impl Iterator<Item = (u64, u64)>) -> (u64, u64) {
    times.fold((u64::MAX, 0), |all, one| (all.0.min(one.0), all.1.max(one.1)))
}

#[derive(Default)]
pub struct Indexer {
    entries: Vec<u8>,
    compressor: Option<StepCompressor>,
    /// By the numbers of the functions and regions.
    is_region: Vec<bool>,
    has_checkpoint: bool,
}

impl Indexer {
    fn entry(&mut self, record: &Record, recording: &Recording) -> Option<Entry> {
        let (stand_in, (first_ns, last_ns), lacks_details) = match record {
            Record::Calls(calls) => {
                self.compressor = self.compressor.take().or_else(|| StepCompressor::new().ok());
                let is_region = |number| self.is_region.get(number as usize).is_none_or(|&it| it);
                let outline = outline::outline(
                    calls,
                    recording.components.words(),
                    is_region,
                    self.compressor.as_mut()?,
                )
                .ok()?;
                (
                    StandIn::Calls(outline.calls),
                    (calls.base_ns, outline.last_ns),
                    outline.lacks_details,
                )
            }
            Record::Samples(samples) => {
                let triggers = &recording.process.sampling.as_ref()?.triggers;
                let span_ns = |trigger: u32, value| {
                    value * u64::from(triggers.get(trigger as usize).is_some_and(|it| it.is_clock))
                };
                let times = samples.timed().map(|(end_ns, it)| {
                    (end_ns.saturating_sub(span_ns(it.trigger, it.value)), end_ns)
                });
                (
                    StandIn::Samples(Samples { samples: Vec::new(), ..samples.clone() }),
                    extent(times),
                    false,
                )
            }
            Record::Metrics(metrics) => {
                let stand_in = Metrics { series: metrics.series.clone(), ..Metrics::default() };
                (
                    StandIn::Metrics(stand_in),
                    extent(metrics.readings().map(|it| (it.1, it.1))),
                    false,
                )
            }
            _ => return None,
        };
        Some(Entry {
            stand_in: Some(stand_in),
            first_ns,
            last_ns,
            lacks_details,
            ..Entry::default()
        })
    }

    /// For each record before it is played back. `place` is where it lies in the file.
    pub fn add(&mut self, record: &Record, place: Range<u64>, recording: &Recording) {
        match record {
            Record::Functions(new) => {
                self.is_region.extend(new.functions.iter().map(|it| !it.category.is_empty()))
            }
            Record::Checkpoint(_) => self.has_checkpoint = true,
            _ => {}
        }
        let bytes = place.end - place.start;
        let entry = (place.start >= MIN_BYTES).then(|| self.entry(record, recording)).flatten();
        if let Some(entry) = entry.filter(|it| it.encoded_len() as u64 * MIN_SAVING <= bytes) {
            let entry = Entry { position: place.start, bytes: bytes as u32, ..entry };
            self.entries.extend(entry.encode_length_delimited_to_vec());
        }
    }

    /// Without the file, windows only take longer. A flight recording is short, and is replaced.
    pub fn finish(self, recording: &Recording) {
        if !self.entries.is_empty() && !self.has_checkpoint {
            let _ = output::write(path_of(recording), |file| {
                file.write_all(&checksum(recording, &self.entries))?;
                file.write_all(&self.entries)
            });
        }
    }
}

/// The records that a window can do without.
#[derive(Default)]
pub struct Shortcuts(VecDeque<Entry>);

impl Shortcuts {
    pub fn load(
        recording: &Recording,
        window_ns: RangeInclusive<u64>,
        needs_details: bool,
    ) -> Self {
        let bytes = fs::read(path_of(recording)).unwrap_or_default();
        let fitting = bytes
            .split_first_chunk()
            .filter(|(sum, entries)| **sum == checksum(recording, entries));
        let (mut entries, length) = (
            fitting.map_or(&[][..], |it| it.1),
            recording.path.metadata().map_or(0, |it| it.len()),
        );
        let is_needless = |it: &Entry| {
            (it.last_ns < *window_ns.start() || it.first_ns > *window_ns.end())
                && !(needs_details && it.lacks_details)
                && it.position.saturating_add(it.bytes.into()) <= length
        };
        Self(
            std::iter::from_fn(|| Entry::decode_length_delimited(&mut entries).ok())
                .filter(is_needless)
                .collect(),
        )
    }

    /// The size of the record at this position and its stand-in, if it need not be read.
    pub fn take(&mut self, position: u64) -> Option<(u32, Record)> {
        self.0.front().filter(|it| it.position == position)?;
        let entry = self.0.pop_front()?;
        Some((
            entry.bytes,
            match entry.stand_in? {
                StandIn::Calls(calls) => Record::Calls(calls),
                StandIn::Samples(samples) => Record::Samples(samples),
                StandIn::Metrics(metrics) => Record::Metrics(metrics),
            },
        ))
    }
}
