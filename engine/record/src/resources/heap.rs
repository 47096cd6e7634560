//! The live blocks of one heap, and who held them at its peak.

use std::collections::BTreeMap;

use rocsys_format::recording::{self, Blocks, Holder, Refusal};
use rustc_hash::FxHashMap;

/// Times that differ only in these low bits give at most two points of the track.
const TRACK_BITS: u32 = 23;

#[derive(Clone, Copy)]
struct Block {
    /// That of its event.
    sequence: u64,
    call_path: u32,
    /// What it adds to the live bytes so far.
    counted: Blocks,
}

/// An allocation as the guest tells of it.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
    pub weight: u32,
    pub sequence: u64,
    pub call_path: u32,
}

#[derive(Default)]
struct Row {
    /// Its blocks at the peak are only up to date if it has changed since that. Otherwise they are the live ones.
    now: Holder,
    /// The number of the latest peak when it last changed.
    peak: u64,
    written: Holder,
}

/// The highest and the last value in a stretch of time, each after its time.
#[derive(Clone, Copy)]
struct Stretch([(u64, u64); 2]);

#[derive(Default)]
pub struct Heap {
    record: recording::Heap,
    blocks: FxHashMap<u64, Block>,
    /// By its thread, the last sampled block, and the further blocks for which it stands.
    ///
    /// Those count only once the thread takes its next sample. A block that has not lived so long says
    /// nothing of what is live, and would add a whole stratum to the peak.
    deferred: FxHashMap<u32, (Allocation, Blocks)>,
    /// By their starts, each with its end and its call path.
    mappings: BTreeMap<u64, (u64, u32)>,
    rows: FxHashMap<u32, Row>,
    live_bytes: u64,
    mapped_bytes: u64,
    peak_bytes: u64,
    peaks: u64,
    written_peak_bytes: u64,
    has_changed: bool,
    now_ns: u64,
    stretch: Option<Stretch>,
    track: Vec<(u64, u64)>,
}

fn add(sum: &mut Blocks, more: Blocks) {
    *sum = Blocks {
        bytes: sum.bytes.saturating_add(more.bytes),
        count: sum.count.saturating_add(more.count),
    };
}

fn subtract(sum: &mut Blocks, less: Blocks) {
    *sum = Blocks {
        bytes: sum.bytes.saturating_sub(less.bytes),
        count: sum.count.saturating_sub(less.count),
    };
}

impl Heap {
    pub fn new(number: u32, pid: u32, is_on_device: bool) -> Self {
        Self {
            record: recording::Heap { number, pid, is_on_device, ..Default::default() },
            ..Self::default()
        }
    }

    /// For the changes that follow. It never goes back, though the clocks of threads may differ.
    pub fn set_time(&mut self, time_ns: u64) {
        self.now_ns = self.now_ns.max(time_ns);
    }

    /// For a change, before which the row keeps what it had at the peak.
    fn holder(&mut self, call_path: u32) -> &mut Holder {
        let row = self.rows.entry(call_path).or_default();
        if std::mem::replace(&mut row.peak, self.peaks) != self.peaks {
            row.now.at_peak = row.now.live;
        }
        self.has_changed = true;
        &mut row.now
    }

    fn gain(&mut self, call_path: u32, blocks: Blocks) {
        add(&mut self.holder(call_path).live, blocks);
        self.live_bytes = self.live_bytes.saturating_add(blocks.bytes);
        if self.live_bytes > self.peak_bytes {
            (self.peak_bytes, self.peaks) = (self.live_bytes, self.peaks + 1);
            (self.record.peak_ns, self.record.mapped_bytes) = (self.now_ns, self.mapped_bytes);
        }
        self.note_level();
    }

    fn lose(&mut self, call_path: u32, blocks: Blocks) {
        subtract(&mut self.holder(call_path).live, blocks);
        self.live_bytes = self.live_bytes.saturating_sub(blocks.bytes);
        self.note_level();
    }

    fn end_stretch(&mut self) {
        if let Some(Stretch([highest, last])) = self.stretch.take() {
            self.track.extend([highest].into_iter().chain((last.1 != highest.1).then_some(last)));
        }
    }

    fn note_level(&mut self) {
        let point = (self.now_ns, self.live_bytes);
        if self.stretch.is_some_and(|it| it.0[1].0 >> TRACK_BITS != point.0 >> TRACK_BITS) {
            self.end_stretch();
        }
        let Stretch([highest, last]) = self.stretch.get_or_insert(Stretch([point; 2]));
        (*highest, *last) = (if point.1 > highest.1 { point } else { *highest }, point);
    }

    fn count_deferred(&mut self, (sample, more): (Allocation, Blocks)) {
        if let Some(block) =
            self.blocks.get_mut(&sample.address).filter(|it| it.sequence == sample.sequence)
        {
            add(&mut block.counted, more);
            self.gain(sample.call_path, more);
        }
    }

    /// For a thread that has ended.
    pub fn end_thread(&mut self, thread: u32) {
        self.deferred.remove(&thread).into_iter().for_each(|it| self.count_deferred(it));
    }

    /// For a process that has ended.
    pub fn end(&mut self) {
        std::mem::take(&mut self.deferred).into_values().for_each(|it| self.count_deferred(it));
    }

    pub fn allocate(&mut self, thread: u32, new: Allocation) {
        let Allocation { address, bytes, weight, sequence, call_path } = new;
        let whole = match u64::from(weight) {
            0 => Blocks { bytes, count: 1 },
            weight => Blocks { bytes: weight, count: ((weight + bytes / 2) / bytes.max(1)).max(1) },
        };
        let (counted, mut more) = (Blocks { bytes: bytes.min(whole.bytes), count: 1 }, whole);
        // One function of a library has called another, and both have told of the block.
        if let Some(inner) = self.blocks.insert(address, Block { sequence, call_path, counted }) {
            self.lose(inner.call_path, inner.counted);
            subtract(&mut self.holder(inner.call_path).allocated, inner.counted);
        }
        if weight > 0 {
            subtract(&mut more, counted);
            self.deferred
                .insert(thread, (new, more))
                .into_iter()
                .for_each(|it| self.count_deferred(it));
            self.record.resolution_bytes = self.record.resolution_bytes.max(weight);
        }
        add(&mut self.holder(call_path).allocated, whole);
        self.gain(call_path, counted);
    }

    /// A block that a forked child has from its parent is not known, and neither is it the child's.
    pub fn free(&mut self, address: u64, sequence: u64) {
        // The event of a slow `realloc` may come after that of the next block at its address.
        if self.blocks.get(&address).is_some_and(|it| it.sequence < sequence)
            && let Some(block) = self.blocks.remove(&address)
        {
            self.lose(block.call_path, block.counted);
        }
    }

    pub fn map(&mut self, start: u64, bytes: u64, call_path: u32) {
        self.unmap(start, bytes);
        let end = start.saturating_add(bytes);
        self.mappings.insert(start, (end, call_path));
        self.mapped_bytes = self.mapped_bytes.saturating_add(end - start);
        let blocks = Blocks { bytes: end - start, count: 1 };
        let holder = self.holder(call_path);
        holder.is_mapped = true;
        add(&mut holder.allocated, blocks);
        self.gain(call_path, blocks);
    }

    /// Returns whether the range had any anonymous memory.
    pub fn unmap(&mut self, start: u64, bytes: u64) -> bool {
        let end = start.saturating_add(bytes);
        let below = self.mappings.range(..end).rev().map(|(&from, &rest)| (from, rest));
        let overlapping = Vec::from_iter(below.take_while(|&(_, (to, _))| to > start && bytes > 0));
        for &(from, (to, call_path)) in &overlapping {
            self.mappings.remove(&from);
            let kept = [(from, start), (end, to)].into_iter().filter(|it| it.0 < it.1);
            let parts =
                kept.map(|(from, to)| self.mappings.insert(from, (to, call_path))).count() as u64;
            let bytes = to.min(end) - from.max(start);
            self.mapped_bytes = self.mapped_bytes.saturating_sub(bytes);
            self.lose(call_path, Blocks { bytes, count: 1 });
            self.holder(call_path).live.count += parts;
        }
        !overlapping.is_empty()
    }

    pub fn refuse(&mut self, bytes: u64, call_path: u32) {
        (self.record.refusal, self.has_changed) = (Some(Refusal { call_path, bytes }), true);
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    /// Whether its peak is notably above the one that the recording has.
    pub fn has_grown(&self) -> bool {
        self.peak_bytes - self.written_peak_bytes > self.written_peak_bytes / 20
    }

    /// The times and the live bytes since the last call.
    pub fn take_track(&mut self) -> Vec<(u64, u64)> {
        self.end_stretch();
        std::mem::take(&mut self.track)
    }

    /// What has changed since the last call.
    pub fn take_record(&mut self) -> Option<recording::Heap> {
        std::mem::take(&mut self.has_changed).then_some(())?;
        self.written_peak_bytes = self.peak_bytes;
        let changed = self.rows.iter_mut().filter_map(|(&call_path, row)| {
            let at_peak = if row.peak == self.peaks { row.now.at_peak } else { row.now.live };
            let holder = Holder { call_path, at_peak, ..row.now };
            (std::mem::replace(&mut row.written, holder) != holder).then_some(holder)
        });
        Some(recording::Heap { holders: changed.collect(), ..self.record.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(heap: &mut Heap) -> BTreeMap<u32, [u64; 3]> {
        let holders = heap.take_record().unwrap().holders.into_iter();
        holders
            .map(|it| (it.call_path, [it.at_peak, it.live, it.allocated].map(|it| it.bytes)))
            .collect()
    }

    #[test]
    fn the_holders_at_the_peak_are_those_of_a_copy_that_is_taken_at_every_peak() {
        let (mut heap, mut random) = (Heap::default(), fastrand::Rng::with_seed(3));
        let (mut live, mut at_peak, mut blocks) = ([0; 8], [0; 8], BTreeMap::new());
        for sequence in 0..20_000 {
            let (address, call_path, bytes) =
                (random.u64(..300), random.u32(..8), random.u64(1..1000));
            if let Some((call_path, bytes)) = blocks.remove(&address) {
                heap.free(address, sequence);
                live[call_path as usize] -= bytes;
            } else {
                heap.allocate(0, Allocation { address, bytes, weight: 0, sequence, call_path });
                blocks.insert(address, (call_path, bytes));
                live[call_path as usize] += bytes;
            }
            at_peak = std::cmp::max_by_key(live, at_peak, |it| it.iter().sum::<u64>());
        }
        let found = Vec::from_iter(bytes_of(&mut heap).into_values().map(|it| (it[0], it[1])));
        assert_eq!(found, Vec::from_iter(at_peak.into_iter().zip(live)));
    }

    #[test]
    fn a_sample_stands_for_others_only_if_it_outlives_the_next() {
        let mut heap = Heap::default();
        let sample = |address, sequence, call_path| Allocation {
            address,
            bytes: 10,
            weight: 1000,
            sequence,
            call_path,
        };
        heap.allocate(0, sample(8, 1, 1));
        heap.free(8, 2);
        heap.allocate(0, sample(8, 3, 2));
        heap.allocate(0, sample(16, 4, 1));
        assert_eq!(bytes_of(&mut heap), [(1, [10, 10, 2000]), (2, [1000, 1000, 1000])].into());
    }

    #[test]
    fn a_mapping_may_go_in_parts_and_be_replaced() {
        let mut heap = Heap::default();
        heap.map(100, 100, 1);
        assert!(heap.unmap(140, 20) && !heap.unmap(140, 20));
        heap.map(190, 20, 2);
        assert_eq!(bytes_of(&mut heap), [(1, [100, 70, 100]), (2, [0, 20, 20])].into());
    }
}
