//! Where the part of one rank lies in the timeline of its job. Parts are written apart, and joined
//! end to end.

use serde::{Deserialize, Serialize};

use crate::marks::proto::TracePacket;

/// Takes the times of one clock to those of the timeline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shift {
    pub base_ns: i64,
    /// Further offsets at equal steps after `origin_ns`, with straight lines between them.
    pub offsets_ns: Vec<i64>,
    pub origin_ns: i64,
    pub step_bits: u32,
}

impl Shift {
    /// The step in which a time lies, and how far into it.
    #[inline]
    pub fn place(&self, time_ns: u64) -> (usize, i64) {
        let last_ns = ((self.offsets_ns.len().saturating_sub(1) as i64) << self.step_bits) - 1;
        let elapsed_ns = (time_ns as i64)
            .wrapping_add(self.base_ns)
            .wrapping_sub(self.origin_ns)
            .min(last_ns)
            .max(0);
        ((elapsed_ns >> self.step_bits) as usize, elapsed_ns & ((1 << self.step_bits) - 1))
    }

    #[inline]
    pub fn signed(&self, time_ns: u64) -> i64 {
        let shifted_ns = (time_ns as i64).wrapping_add(self.base_ns);
        if self.offsets_ns.is_empty() {
            return shifted_ns;
        }
        let (step, within_ns) = self.place(time_ns);
        let (before, after) = (self.offsets_ns[step], self.offsets_ns[step + 1]);
        let rise =
            (i128::from(after.wrapping_sub(before)) * i128::from(within_ns)) >> self.step_bits;
        shifted_ns.wrapping_add(before).wrapping_add(rise as i64)
    }

    #[inline]
    pub fn apply(&self, time_ns: u64) -> u64 {
        self.signed(time_ns).max(0) as u64
    }

    /// The first time of the clock that is at least this one on the timeline.
    pub fn undo(&self, time_ns: u64) -> u64 {
        let grow = |early: u64, bit: u32| {
            Some(early | 1_u64 << bit).filter(|&it| self.apply(it) < time_ns).unwrap_or(early)
        };
        (0..62).rev().fold(0, grow) + 1
    }
}

/// The default is for a timeline of one part.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Placement {
    pub rank: Option<u32>,
    /// Its numbers of tracks and sequences lie above this one.
    pub first_number: u32,
    /// What is added to the ids of processes and threads, which ranks on different hosts may share.
    pub id_offset: u32,
    pub shift: Shift,
}

impl Placement {
    pub fn sequence(&self, number: u32) -> u32 {
        self.first_number.wrapping_add(number)
    }

    pub fn apply(&self, mut packet: TracePacket) -> TracePacket {
        let move_ids = |ids: &mut [&mut u32]| {
            ids.iter_mut().for_each(|id| **id = id.wrapping_add(self.id_offset))
        };
        packet.timestamp = packet.timestamp.map(|time_ns| self.shift.apply(time_ns));
        packet.trusted_packet_sequence_id = self.sequence(packet.trusted_packet_sequence_id);
        if let Some(track) = &mut packet.track_descriptor {
            track.process.iter_mut().for_each(|it| move_ids(&mut [&mut it.pid]));
            track.thread.iter_mut().for_each(|it| move_ids(&mut [&mut it.pid, &mut it.tid]));
        }
        let threads = packet.process_tree.iter_mut().flat_map(|tree| &mut tree.threads);
        threads.for_each(|it| move_ids(&mut [&mut it.tgid, &mut it.tid]));
        packet.perf_sample.iter_mut().for_each(|it| move_ids(&mut [&mut it.pid, &mut it.tid]));
        packet
    }
}
