//! What comes before the events of a timeline, and what comes after the parts of a job's.

use super::{NOTICE_CATEGORY, PLAIN_SEQUENCE};
use crate::marks::proto;
use crate::marks::proto::{TracePacket, TrackDescriptor, TrackEvent};

/// No part has so low a one.
const NOTICE_TRACK: u64 = 1;

fn append(packet: TracePacket, trace: &mut Vec<u8>) {
    TracePacket { trusted_packet_sequence_id: PLAIN_SEQUENCE, ..packet }.append_to(trace);
}

/// Says what the time of day was at one time of the timeline.
pub fn opening(time_ns: u64, unix_ns: u64) -> Vec<u8> {
    let clock = |clock_id, timestamp| proto::Clock { clock_id, timestamp, is_incremental: false };
    let clock_snapshot = Some(proto::ClockSnapshot {
        clocks: vec![clock(proto::CLOCK_MONOTONIC, time_ns), clock(proto::CLOCK_REALTIME, unix_ns)],
        primary_trace_clock: proto::CLOCK_MONOTONIC,
    });
    let (sequence_flags, mut trace) = (proto::SEQ_INCREMENTAL_STATE_CLEARED, Vec::new());
    append(TracePacket { clock_snapshot, sequence_flags, ..TracePacket::default() }, &mut trace);
    trace
}

/// A track of its own with these notices, or nothing.
pub fn closing(time_ns: u64, notices: &[String]) -> Vec<u8> {
    let track =
        TrackDescriptor { uuid: NOTICE_TRACK, name: "rocsys".into(), ..TrackDescriptor::default() };
    let described = TracePacket { track_descriptor: Some(track), ..TracePacket::default() };
    let instant = |notice| TracePacket {
        timestamp: Some(time_ns),
        timestamp_clock_id: proto::CLOCK_MONOTONIC,
        track_event: Some(TrackEvent {
            r#type: proto::TYPE_INSTANT,
            track_uuid: NOTICE_TRACK,
            category: NOTICE_CATEGORY.into(),
            name: format!("rocsys: {notice}"),
            ..TrackEvent::default()
        }),
        ..TracePacket::default()
    };
    let mut trace = Vec::new();
    let packets =
        (!notices.is_empty()).then_some(described).into_iter().chain(notices.iter().map(instant));
    packets.for_each(|packet| append(packet, &mut trace));
    trace
}
