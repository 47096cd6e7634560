//! Plays back the work of devices, of which some thread of the program has told.

use std::hash::BuildHasher;

use rocsys_abi::fact::{Fact, FactKind, work};
use rocsys_abi::gpu::Work;
use rustc_hash::FxBuildHasher;

use super::thread::Thread;
use super::{Outputs, Profile};
use crate::event::Event;
use crate::facts::Key;
use crate::marks::{Lane, Queue, annotation};
use crate::programs::ThreadId;

impl Profile {
    /// It is unlike those of messages, and of other programs and ranks.
    pub(crate) fn flow_of(&self, program: u32, correlation: u64) -> u64 {
        let record = &self.programs[program].record;
        FxBuildHasher.hash_one((record.pid, record.start_ns, program)).wrapping_add(correlation)
            | 1 << 63
    }

    /// The PCI address of a device, as a program has numbered it. All number AMD's alike, and a forked
    /// child does not tell of them again.
    pub fn address_of(&self, program: u32, device: u32) -> Option<&str> {
        let keys = self.facts.kept(FactKind::Device).filter(|key| key.peer == device as i32);
        let names = keys.filter_map(|key| {
            Some((key.thread.program == program, self.names.get(key.subject as usize)?))
        });
        let (_, name) = names
            .filter(|(is_own, name)| *is_own || name.category == "rocm_hip")
            .max_by_key(|it| it.0)?;
        Some(&name.text)
    }
}

/// Slices on one track must not overlap, but work may, and it may come in any order.
fn row_for(work: &Work, ends_ns: &mut Vec<u64>) -> u32 {
    let row = ends_ns.iter().position(|&end_ns| end_ns <= work.begin_ns).unwrap_or(ends_ns.len());
    ends_ns.resize(ends_ns.len().max(row + 1), 0);
    ends_ns[row] = work.end_ns;
    row as u32
}

impl Thread {
    /// `None` if it does not fit.
    pub(super) fn work(&mut self, fact: &Fact, outputs: &mut Outputs) -> Option<()> {
        let (work, profile) = (Work::from_facts(&self.span.take()?, fact), &mut outputs.profile);
        profile.names.get(work.name.max(work.counter) as usize)?;
        let thread = ThreadId::first_of(self.id.program);
        let key = Key {
            thread,
            kind: FactKind::Work,
            subject: work.name,
            peer: 0,
            tag: work.kind as i32,
        };
        match work.kind {
            work::COUNTER => f64::from_bits(work.bytes).is_finite().then_some(())?,
            _ => profile.facts.add(key, work.end_ns - work.begin_ns),
        }
        if matches!(work.kind, work::COPY | work::FILL) {
            profile.facts.add(Key { kind: FactKind::Span, ..key }, work.bytes);
        }
        outputs.events.push(Event::Work { program: thread.program, work });
        if outputs.filter.overlaps(work.begin_ns, work.end_ns) && outputs.takes_point() {
            self.unplaced.push(work);
        }
        Some(())
    }

    /// Turns the work of the last record into slices.
    pub(super) fn place_work(&mut self, outputs: &mut Outputs) {
        let (annotates, profile, program) =
            (outputs.annotates(), &mut outputs.profile, self.id.program);
        self.unplaced.sort_by_key(|work| work.begin_ns);
        for work in self.unplaced.drain(..) {
            if work.kind == work::COUNTER {
                let marks = self
                    .points
                    .entry(Lane::DeviceCounter { device: work.device, name: work.counter })
                    .or_default();
                marks.count(work.begin_ns, f64::from_bits(work.bytes));
                // Without the kernel's times, the value stands until the next.
                if work.end_ns > work.begin_ns {
                    marks.count(work.end_ns, 0.0);
                }
                continue;
            }
            let queue = match Queue::of(&work, &profile.names[work.name as usize].category) {
                Queue::Hip { device, .. } if !outputs.separates_queues => Queue::Device(device),
                queue => queue,
            };
            let rows = outputs.queue_rows.entry((profile.programs[program].record.pid, queue));
            let row = row_for(&work, rows.or_default());
            let marks = self.points.entry(Lane::Work(queue, row)).or_default();
            marks.begin_with(work.begin_ns, work.name, |fields| {
                let values = [
                    ("corr_id", work.correlation),
                    ("bytes", work.bytes),
                    ("blocks", work.blocks.into()),
                    ("threads", work.threads.into()),
                ];
                values
                    .into_iter()
                    .filter(|it| annotates && it.1 > 0)
                    .for_each(|(key, value)| annotation::unsigned(key, value, fields));
                if work.correlation != 0 {
                    annotation::end_flow(profile.flow_of(program, work.correlation), fields);
                }
            });
            marks.end(work.end_ns, &[]);
        }
    }
}
