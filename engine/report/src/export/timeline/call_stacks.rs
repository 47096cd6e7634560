//! Samples as `PerfSample` packets, of which the viewer makes flame graphs.

use std::io::{self, Write};

use rocsys_format::recording::stand_in;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{PACKET_BYTES, STACK_SEQUENCE, Timeline, encode};
use crate::marks::proto;
use crate::marks::proto::{InternedBytes, InternedData, InternedString, TracePacket};
use crate::sampled::{Sampled, Span};

/// More samples than this with one stack in a row are not believed.
const MAX_REPEATS: u64 = 1 << 20;

#[derive(Default)]
pub struct CallStacks {
    stacks: FxHashSet<u32>,
    frames: FxHashMap<(u32, usize), u64>,
    names: FxHashSet<u32>,
    mappings: FxHashSet<Option<u32>>,
    /// What the trigger has counted in all samples so far.
    total: u64,
    limit: u64,
    count: u64,
    packets: Vec<u8>,
}

/// 0 means none.
fn id(number: u32) -> u64 {
    u64::from(number) + 1
}

impl CallStacks {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn is_cut(&self) -> bool {
        self.count > self.limit
    }

    fn mapping(
        &mut self,
        sampled: &Sampled,
        module: Option<u32>,
        interned: &mut InternedData,
    ) -> u64 {
        let iid = module.map_or(0, id) + 1;
        if self.mappings.insert(module) {
            let module =
                module.map(|number| sampled.modules[number as usize].clone()).unwrap_or_default();
            // The reader puts a slash in front.
            interned
                .mapping_paths
                .push(InternedString { iid, name: module.path.trim_start_matches('/').into() });
            interned.build_ids.push(InternedBytes { iid, bytes: module.build_id });
            interned.mappings.push(proto::Mapping {
                iid,
                build_id: iid,
                path_string_ids: vec![iid],
            });
        }
        iid
    }

    fn frame(
        &mut self,
        sampled: &Sampled,
        frame: (u32, usize),
        interned: &mut InternedData,
    ) -> u64 {
        if let Some(&iid) = self.frames.get(&frame) {
            return iid;
        }
        let (iid, function) = (self.frames.len() as u64 + 1, sampled.frame(frame).function);
        if self.names.insert(function) {
            interned.function_names.push(InternedString {
                iid: id(function),
                name: sampled.text(function).to_string(),
            });
        }
        let location = &sampled.locations[frame.0 as usize];
        let mapping_id = self.mapping(sampled, location.module, interned);
        interned.frames.push(proto::Frame {
            iid,
            function_name_id: id(function),
            mapping_id,
            rel_pc: location.address,
        });
        self.frames.insert(frame, iid);
        iid
    }

    fn define(&mut self, timeline: &Timeline, sampled: &Sampled, stack: u32) {
        let mut packet =
            TracePacket { trusted_packet_sequence_id: STACK_SEQUENCE, ..TracePacket::default() };
        if self.stacks.is_empty() {
            packet.sequence_flags = proto::SEQ_INCREMENTAL_STATE_CLEARED;
            let timestamp_clock_id = proto::CLOCK_MONOTONIC;
            packet.trace_packet_defaults =
                Some(proto::TracePacketDefaults { track_event_defaults: None, timestamp_clock_id });
        }
        if self.stacks.insert(stack) {
            let interned = packet.interned_data.insert(InternedData::default());
            let frame_ids = sampled
                .path(stack)
                .into_iter()
                .map(|frame| self.frame(sampled, frame, interned))
                .collect();
            interned.callstacks.push(proto::Callstack { iid: id(stack), frame_ids });
            timeline.placement.apply(packet).append_to(&mut self.packets);
        }
    }

    pub fn add(
        &mut self,
        timeline: &mut Timeline,
        sampled: &Sampled,
        &Span { key, tally, end_ns, .. }: &Span,
    ) -> io::Result<()> {
        let (thread, top) =
            (&sampled.threads[key.thread as usize], sampled.locations_of(key.stack).next());
        let is_in_kernel = top.is_some_and(|top| {
            &**sampled.text(sampled.frame((top, 0)).function) == stand_in::KERNEL
        });
        for later in (0..tally.count.min(MAX_REPEATS)).rev() {
            self.count += 1;
            if self.is_cut() {
                break;
            }
            self.define(timeline, sampled, key.stack);
            self.total = self.total.wrapping_add(tally.value / tally.count);
            let packet = TracePacket {
                trusted_packet_sequence_id: STACK_SEQUENCE,
                timestamp: Some(end_ns.saturating_sub(later * (tally.ns / tally.count))),
                perf_sample: Some(proto::PerfSample {
                    pid: thread.pid,
                    tid: thread.tid,
                    callstack_iid: id(key.stack),
                    cpu_mode: if is_in_kernel { proto::MODE_KERNEL } else { proto::MODE_USER },
                    timebase_count: self.total,
                }),
                ..TracePacket::default()
            };
            timeline.placement.apply(packet).append_to(&mut self.packets);
            if self.packets.len() >= PACKET_BYTES {
                self.write(timeline)?;
            }
        }
        Ok(())
    }

    pub fn write(&mut self, timeline: &mut Timeline) -> io::Result<()> {
        if self.packets.is_empty() {
            return Ok(());
        }
        timeline.file.writer.write_all(&encode::compress(|plain| plain.append(&mut self.packets))?)
    }
}
