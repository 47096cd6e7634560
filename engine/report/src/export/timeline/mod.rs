//! The Perfetto timeline.

mod call_stacks;
mod encode;
mod exporter;
pub mod frame;
mod observed;
mod placement;
mod roots;
mod sampled_slices;
mod tracks;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

pub use exporter::Perfetto;
pub use observed::{is_of_a_process, look};
pub use placement::{Placement, Shift};
use rayon::prelude::*;
use rocsys_format::recording::Process;
use rustc_hash::{FxHashMap, FxHashSet};

use self::encode::Piece;
use self::tracks::ProcessTrack;
use crate::marks::proto::{TracePacket, TrackDescriptor, TrackEvent};
use crate::marks::{Batch, Lane, proto};
use crate::names::Name;
use crate::output::OutputFile;
use crate::programs::ThreadId;

const NOTICE_CATEGORY: &str = "rocprofsys";
/// Keeps a compressed packet, once it is inflated, near the 512 KiB that Perfetto advises.
const PACKET_BYTES: usize = 480 << 10;
/// The sequence of packets that need no interned data.
const PLAIN_SEQUENCE: u32 = 1;
/// The sequence of all marks whose times are absolute.
const SHARED_SEQUENCE: u32 = 2;
/// The sequence of the sampled call stacks, which keeps its interned data throughout.
const STACK_SEQUENCE: u32 = 3;

pub struct Timeline {
    file: OutputFile,
    placement: Placement,
    pid: u32,
    start_ns: u64,
    /// The process of each program.
    pids: Vec<u32>,
    /// Each track's number, by process, thread, fiber and lane.
    tracks: FxHashMap<(u32, u32, u32, Lane), u32>,
    /// The sequence of the calls of each thread and fiber.
    sequences: FxHashMap<(ThreadId, u32), u32>,
    /// Of tracks and sequences.
    last_number: u32,
    processes: BTreeMap<u32, ProcessTrack>,
    /// The programs whose slices have begun.
    roots: FxHashSet<u32>,
    slice_marks: u64,
    /// The names that the program gave, by process and thread.
    thread_names: BTreeMap<(u32, u32), String>,
}

impl Timeline {
    pub fn create(path: &Path, process: &Process, placement: Placement) -> io::Result<Self> {
        let Process { pid, start_ns, .. } = *process;
        let file = OutputFile::create(path)?;
        let mut timeline = Self {
            file,
            placement,
            pid,
            start_ns,
            pids: vec![pid],
            tracks: FxHashMap::default(),
            sequences: FxHashMap::default(),
            last_number: STACK_SEQUENCE,
            processes: BTreeMap::new(),
            roots: FxHashSet::default(),
            slice_marks: 0,
            thread_names: BTreeMap::new(),
        };
        if timeline.placement.rank.is_none() {
            timeline.file.writer.write_all(&frame::opening(start_ns, process.start_unix_ns))?;
        } else {
            let sequence_flags = proto::SEQ_INCREMENTAL_STATE_CLEARED;
            timeline.packet(TracePacket { sequence_flags, ..TracePacket::default() })?;
        }
        timeline.name_process(pid, &process.name, &process.command, false)?;
        Ok(timeline)
    }

    fn uuid(&self, number: u32) -> u64 {
        let owner =
            if self.placement.rank.is_some() { self.placement.first_number } else { self.pid };
        u64::from(owner) << 32 | u64::from(number)
    }

    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.placement
            .apply(TracePacket { trusted_packet_sequence_id: PLAIN_SEQUENCE, ..packet })
            .append_to(&mut bytes);
        self.file.writer.write_all(&bytes)
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.packet(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
    }

    fn event(
        &mut self,
        time_ns: u64,
        track: u32,
        kind: u32,
        category: &str,
        name: String,
    ) -> io::Result<()> {
        let event = TrackEvent {
            r#type: kind,
            track_uuid: self.uuid(track),
            category: category.into(),
            name,
            ..TrackEvent::default()
        };
        self.packet(TracePacket {
            timestamp: Some(time_ns),
            timestamp_clock_id: proto::CLOCK_MONOTONIC,
            track_event: Some(event),
            ..TracePacket::default()
        })
    }

    pub fn write(
        &mut self,
        batches: &[Batch],
        names: &[Name],
        in_parallel: bool,
    ) -> io::Result<()> {
        let (mut packets, mut room) = (Vec::<Vec<Piece<'_>>>::new(), 0);
        for Batch { track, marks } in batches {
            let (number, lane) = (self.number_of(*track, names)?, track.lane);
            let sequence = self.sequence_of(*track);
            let sequence = self.placement.sequence(sequence);
            if matches!(lane, Lane::Calls | Lane::Regions(_)) {
                self.slice_marks += marks.len() as u64;
            }
            for (marks, fields, bytes) in marks.stretches(PACKET_BYTES) {
                let piece = Piece { track_uuid: self.uuid(number), sequence, lane, marks, fields };
                match packets.last_mut().filter(|_| bytes <= room) {
                    Some(packet) => packet.push(piece),
                    None => {
                        packets.push(vec![piece]);
                        room = PACKET_BYTES;
                    }
                }
                room = room.saturating_sub(bytes);
            }
        }
        let shift = &self.placement.shift;
        let encode = |pieces: &Vec<Piece<'_>>| encode::compressed_packet(pieces, names, shift);
        let encoded: Vec<_> = match in_parallel && packets.len() > 1 {
            true => packets.par_iter().map(encode).collect(),
            false => packets.iter().map(encode).collect(),
        };
        encoded.into_iter().try_for_each(|packet| self.file.writer.write_all(&packet?))
    }

    /// The slices of calls so far.
    pub fn calls(&self) -> u64 {
        self.slice_marks / 2
    }

    /// The slices so far, with those that stand for whole programs.
    pub fn slices(&self) -> u64 {
        self.calls() + self.roots.len() as u64
    }

    /// Puts `notices` at the start of the first process's track. `closing` are further packets.
    pub fn finish(
        mut self,
        notices: impl IntoIterator<Item = String>,
        closing: &[u8],
    ) -> io::Result<()> {
        self.write_names()?;
        let track = self.process_track(self.pid)?.number;
        for notice in notices {
            let text = format!("rocsys: {notice}");
            self.event(self.start_ns, track, proto::TYPE_INSTANT, NOTICE_CATEGORY, text)?;
        }
        self.file.writer.write_all(closing)?;
        self.file.finish()
    }
}
