//! What comes before the events of a timeline, and what comes after the parts of a job's.

use super::{NOTICE_CATEGORY, PLAIN_SEQUENCE};
use crate::marks::proto;
use crate::marks::proto::{TracePacket, TrackDescriptor, TrackEvent};

/// No part has such low ones.
const NOTICE_TRACK: u64 = 1;
const PATH_TRACK: u64 = 2;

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

/// A track with a slice for each segment of the critical path, or nothing if that never leaves its thread.
/// Each has its start, its end and its thread, and they are in order.
pub fn critical_path(segments: &[(u64, u64, String)]) -> Vec<u8> {
    let mut trace = Vec::new();
    if segments.iter().all(|it| it.2 == segments[0].2) {
        return trace;
    }
    let track = TrackDescriptor {
        uuid: PATH_TRACK,
        name: "Critical path".into(),
        ..TrackDescriptor::default()
    };
    append(TracePacket { track_descriptor: Some(track), ..TracePacket::default() }, &mut trace);
    let mut slice = |from_ns, to_ns, name: &str| {
        for (time_ns, r#type, name) in
            [(from_ns, proto::TYPE_SLICE_BEGIN, name), (to_ns, proto::TYPE_SLICE_END, "")]
        {
            let (category, name) = ("critical_path".into(), name.into());
            let event = TrackEvent {
                r#type,
                track_uuid: PATH_TRACK,
                category,
                name,
                ..TrackEvent::default()
            };
            let (timestamp, timestamp_clock_id) = (Some(time_ns), proto::CLOCK_MONOTONIC);
            append(
                TracePacket {
                    timestamp,
                    timestamp_clock_id,
                    track_event: Some(event),
                    ..TracePacket::default()
                },
                &mut trace,
            );
        }
    };
    let mut reached_ns = segments[0].0;
    for (from_ns, to_ns, name) in segments {
        if *from_ns > reached_ns {
            slice(reached_ns, *from_ns, "brief turns");
        }
        slice(*from_ns, *to_ns, name);
        reached_ns = *to_ns;
    }
    trace
}
