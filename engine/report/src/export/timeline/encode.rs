//! Encodes and compresses marks. Each piece stands alone, so that pieces can be done in parallel.

use std::cell::RefCell;
use std::io;

use itertools::Itertools;
use libdeflater::{CompressionLvl, Compressor};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use rustc_hash::FxHashMap;

use super::Shift;
use crate::marks::proto::{InternedString, TracePacket, TrackEvent};
use crate::marks::{ARRIVAL, Lane, Mark, proto};
use crate::names::Name;

/// With fewer marks than this, a clock of their own costs the reader more than it saves.
const MIN_MARKS_FOR_INCREMENTS: usize = 64;
/// A time below this has a varint of at most eight bytes.
const SHORT_TIME: u64 = 1 << 56;

/// Consecutive marks of one track.
pub struct Piece<'a> {
    pub track_uuid: u64,
    /// The functions of each track have their own, because a sequence's clock must not run backwards.
    pub sequence: u32,
    pub lane: Lane,
    pub marks: &'a [Mark],
    pub fields: &'a [u8],
}

impl Piece<'_> {
    fn packet(&self) -> TracePacket {
        TracePacket { trusted_packet_sequence_id: self.sequence, ..TracePacket::default() }
    }

    fn preamble(
        &self,
        interned: proto::InternedData,
        clock_origin: Option<u64>,
        trace: &mut Vec<u8>,
    ) {
        let clock = |clock_id, timestamp| proto::Clock {
            clock_id,
            timestamp,
            is_incremental: clock_id == proto::CLOCK_OF_SEQUENCE,
        };
        let packet = TracePacket {
            sequence_flags: proto::SEQ_INCREMENTAL_STATE_CLEARED,
            clock_snapshot: clock_origin.map(|time| proto::ClockSnapshot {
                clocks: vec![
                    clock(proto::CLOCK_MONOTONIC, time),
                    clock(proto::CLOCK_OF_SEQUENCE, time),
                ],
                ..proto::ClockSnapshot::default()
            }),
            trace_packet_defaults: Some(proto::TracePacketDefaults {
                track_event_defaults: Some(proto::TrackEventDefaults {
                    track_uuid: self.track_uuid,
                }),
                timestamp_clock_id: clock_origin
                    .map_or(proto::CLOCK_MONOTONIC, |_| proto::CLOCK_OF_SEQUENCE),
            }),
            interned_data: Some(interned),
            ..self.packet()
        };
        packet.append_to(trace);
    }

    fn encode(&self, names: &[Name], shift: &Shift, trace: &mut Vec<u8>) {
        let (named_type, nameless_type) = match self.lane {
            Lane::Calls | Lane::Regions(_) | Lane::Work(..) | Lane::Sampled(_) => {
                (proto::TYPE_SLICE_BEGIN, proto::TYPE_SLICE_END)
            }
            Lane::Instants
            | Lane::Counter(_)
            | Lane::DeviceCounter { .. }
            | Lane::Bytes { .. }
            | Lane::Polled(_) => (proto::TYPE_INSTANT, proto::TYPE_COUNTER),
        };
        // Events of the same name differ only in their further fields, so the rest is encoded once.
        let (mut templates, mut interned) = (FxHashMap::default(), proto::InternedData::default());
        for number in self.marks.iter().filter_map(Mark::name).dedup() {
            templates.entry(number).or_insert_with(|| {
                let arrival = (number == ARRIVAL)
                    .then(|| Name { text: "message".into(), category: "comm_data".into() });
                let name = arrival.as_ref().unwrap_or_else(|| &names[number as usize]);
                let categories = &mut interned.event_categories;
                let known = categories
                    .iter()
                    .find(|known| known.name == name.category())
                    .map(|known| known.iid);
                self.template(&TrackEvent {
                    r#type: if number == ARRIVAL { proto::TYPE_INSTANT } else { named_type },
                    name_iid: intern(&mut interned.event_names, &name.text),
                    category_iid: known.or_else(|| Some(intern(categories, name.category()))),
                    ..TrackEvent::default()
                })
            });
        }
        let nameless =
            self.template(&TrackEvent { r#type: nameless_type, ..TrackEvent::default() });
        let is_incremental =
            self.lane == Lane::Calls && self.marks.len() >= MIN_MARKS_FOR_INCREMENTS;
        let mut previous = is_incremental.then(|| shift.apply(self.marks[0].time_ns));
        self.preamble(interned, previous, trace);

        let (mut all_fields, sequence) = (self.fields, self.packet().encode_to_vec());
        let mut recent = (None, &nameless);
        for mark in self.marks {
            if let Some(number) = mark.name().filter(|_| mark.name() != recent.0) {
                recent = (mark.name(), &templates[&number]);
            }
            let template = mark.name().map_or(&nameless, |_| recent.1);
            let time_ns = shift.apply(mark.time_ns);
            let time = time_ns.saturating_sub(
                previous.as_mut().map_or(0, |previous| std::mem::replace(previous, time_ns)),
            );
            if mark.field_bytes == 0 && time < SHORT_TIME {
                template.append(time, trace);
                continue;
            }
            let fields = all_fields.split_off(..mark.field_bytes as usize).unwrap_or_default();
            let event_bytes = template.event.len() + fields.len();
            let rest = sequence.len() + 1 + encoded_len_varint(event_bytes as u64) + event_bytes;
            encode_key(proto::TRACE_PACKET_FIELD, WireType::LengthDelimited, trace);
            encode_varint((1 + encoded_len_varint(time) + rest) as u64, trace);
            encode_key(proto::TIMESTAMP_FIELD, WireType::Varint, trace);
            encode_varint(time, trace);
            trace.extend_from_slice(&sequence);
            encode_key(proto::EVENT_FIELD, WireType::LengthDelimited, trace);
            encode_varint(event_bytes as u64, trace);
            trace.extend_from_slice(&template.event);
            trace.extend_from_slice(fields);
        }
    }

    fn template(&self, event: &TrackEvent) -> Template {
        let packet = TracePacket { track_event: Some(event.clone()), ..self.packet() };
        let mut padded = [0; Template::ROOM];
        // Four numbers are all that it has, so it fits.
        let _ = packet.encode(&mut padded.as_mut_slice());
        Template {
            event: event.encode_to_vec(),
            packet: padded,
            packet_bytes: packet.encoded_len(),
        }
    }
}

/// An event without further fields: alone, and as a packet without its time.
struct Template {
    event: Vec<u8>,
    packet: [u8; Self::ROOM],
    packet_bytes: usize,
}

impl Template {
    const ROOM: usize = 32;

    /// Copies of a fixed size, which are then cut, take a fifth of the time of prost's functions.
    #[inline(always)]
    fn append(&self, mut time: u64, trace: &mut Vec<u8>) {
        let (mut varint, mut bytes) = (0, 1);
        while time >= 0x80 {
            varint |= (time & 0x7f | 0x80) << (8 * (bytes - 1));
            (time, bytes) = (time >> 7, bytes + 1);
        }
        varint |= time << (8 * (bytes - 1));
        let key = |field: u32, wire: WireType| (field << 3) as u8 | wire as u8;
        let (start, length) = (trace.len(), 1 + bytes + self.packet_bytes);
        trace.extend_from_slice(&[
            key(proto::TRACE_PACKET_FIELD, WireType::LengthDelimited),
            length as u8,
            key(proto::TIMESTAMP_FIELD, WireType::Varint),
        ]);
        trace.extend_from_slice(&varint.to_le_bytes());
        trace.truncate(start + 3 + bytes);
        trace.extend_from_slice(&self.packet);
        trace.truncate(start + 2 + length);
    }
}

fn intern(strings: &mut Vec<InternedString>, text: &str) -> u64 {
    strings.push(InternedString { iid: strings.len() as u64 + 1, name: text.into() });
    strings.len() as u64
}

thread_local! {
    /// Kept, because fresh memory for each batch costs more than the encoding.
    static WORKSPACE: RefCell<(Compressor, Vec<u8>, Vec<u8>)> = RefCell::new((
        Compressor::new(CompressionLvl::new(1).unwrap_or_default()),
        Vec::new(),
        Vec::new(),
    ));
}

/// One packet of the trace, with all these pieces compressed in it.
pub fn compressed_packet(
    pieces: &[Piece<'_>],
    names: &[Name],
    shift: &Shift,
) -> io::Result<Vec<u8>> {
    compress(|plain| pieces.iter().for_each(|piece| piece.encode(names, shift, plain)))
}

/// One packet of the trace, with the packets that `fill` encodes compressed in it.
pub fn compress(fill: impl FnOnce(&mut Vec<u8>)) -> io::Result<Vec<u8>> {
    WORKSPACE.with_borrow_mut(|(compressor, plain, compressed)| {
        plain.clear();
        fill(plain);
        compressed.resize(compressor.zlib_compress_bound(plain.len()).max(compressed.len()), 0);
        let length = compressor.zlib_compress(plain, compressed).map_err(io::Error::other)?;
        let mut packet = Vec::new();
        TracePacket { compressed_packets: compressed[..length].to_vec(), ..TracePacket::default() }
            .append_to(&mut packet);
        Ok(packet)
    })
}
