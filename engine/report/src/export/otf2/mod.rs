//! Writes the calls, messages and sampled stacks of a recording as OTF2, for Vampir and its kin.
//!
//! Regions reach an exporter as they end, and OTF2 wants each location's events in the order of their
//! times, so they go through a sorter.

mod definitions;
mod encoding;
mod part;

use std::io;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use rocsys_abi::fact::{Fact, FactKind};
use rocsys_config::Settings;
use rocsys_format::recording::TriggerKind;
use rustc_hash::FxHashMap;

pub use self::definitions::Archive;
use self::encoding::{ChunkWriter, EVENT_CHUNK_BYTES, Fields};
pub use self::part::Part;
use self::part::{Location, location_id, location_path};
use super::timeline::Shift;
use crate::event::Event;
use crate::external::{Sorter, next_if};
use crate::marks::{ARRIVAL, Batch, Filter, Lane};
use crate::pass::{Exporter, Pass};
use crate::programs::ThreadId;
use crate::recording::Recording;
use crate::run::Run;
use crate::sampled::Span;

/// The kinds of records.
const ENTER: u32 = 12;
const LEAVE: u32 = 13;
const SEND: u32 = 14;
const RECEIVE: u32 = 18;
const COLLECTIVE_BEGIN: u32 = 22;
const COLLECTIVE_END: u32 = 23;
/// In the order of `OTF2_CollectiveOp`.
const COLLECTIVES: &str = "Barrier Bcast Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall \
    Alltoallv Alltoallw Allreduce Reduce Reduce_scatter Scan Exscan Reduce_scatter_block";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    location: u64,
    time_ns: u64,
    /// Among those of one time.
    order: u64,
    kind: u32,
    /// A region, or a communicator.
    subject: u32,
    peer: i32,
    /// For a collective, its operation.
    tag: u32,
    bytes: u64,
}

/// What has a location of its own in a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    /// A thread's number, a fiber, and the row of regions that cross others.
    Calls(u32, u32, u32),
    Device(Lane),
    Samples(u32),
}

/// Where a recording's events go.
pub struct Placement {
    pub anchor: PathBuf,
    pub member: u32,
    /// The member that has each rank of MPI.
    pub members: FxHashMap<i32, u32>,
    pub shift: Shift,
}

pub struct Otf2 {
    placement: Placement,
    part: Part,
    entries: Sorter<Entry>,
    count: u64,
    locations: FxHashMap<(u32, Source), u64>,
    /// By whether it is sampled, and by the number of its name.
    regions: FxHashMap<(bool, u32), u32>,
    communicators: FxHashMap<u32, u32>,
    /// By sampled thread: its open frames, and the end of its last sample.
    stacks: FxHashMap<u32, (Vec<u32>, u64)>,
}

impl Otf2 {
    fn location(&mut self, pid: u32, source: Source) -> u64 {
        *self.locations.entry((pid, source)).or_insert_with(|| {
            let name = match source {
                Source::Calls(thread, 0, 0) => format!("thread {thread}"),
                Source::Calls(thread, fiber, 0) => format!("thread {thread} fiber {fiber}"),
                Source::Calls(thread, fiber, row) => {
                    format!("thread {thread} regions {fiber}.{row}")
                }
                Source::Device(Lane::Work(queue, _)) => queue.name(),
                Source::Device(_) => String::new(),
                Source::Samples(thread) => format!("thread {thread} samples"),
            };
            self.part.locations.push(Location {
                name,
                pid,
                is_device: matches!(source, Source::Device(_)),
                events: 0,
            });
            self.part.locations.len() as u64 - 1
        })
    }

    fn region(&mut self, key: (bool, u32)) -> u32 {
        let next = self.regions.len() as u32;
        *self.regions.entry(key).or_insert(next)
    }

    /// Enters a region, or without one leaves the innermost.
    fn step(&mut self, location: u64, time_ns: u64, region: Option<u32>) {
        self.count += 1;
        let (kind, subject) = region.map_or((LEAVE, 0), |it| (ENTER, it));
        self.entries.push(Entry {
            location,
            time_ns,
            order: self.count,
            kind,
            subject,
            ..Entry::zeroed()
        });
    }

    fn add_fact(
        &mut self,
        thread: ThreadId,
        fact: &Fact,
        call: &str,
        times_ns: [u64; 2],
        run: &Run,
    ) {
        let peer = self.placement.members.get(&fact.peer).map(|&it| it as i32);
        let operation = COLLECTIVES.split(' ').position(|it| call.strip_prefix("MPI_") == Some(it));
        let entries: &[(u32, u64, u32)] = match (fact.kind, peer, operation) {
            (FactKind::Send | FactKind::BlockingSend, Some(_), _) => {
                &[(SEND, times_ns[0], fact.tag as u32)]
            }
            (FactKind::Receive, Some(_), _) => &[(RECEIVE, times_ns[1], fact.tag as u32)],
            (FactKind::Collective, _, Some(it)) => {
                &[(COLLECTIVE_BEGIN, times_ns[0], 0), (COLLECTIVE_END, times_ns[1], it as u32)]
            }
            _ => return,
        };
        let location = self.location(
            run.profile().programs[thread.program].record.pid,
            Source::Calls(thread.number, 0, 0),
        );
        let next = self.communicators.len() as u32;
        let subject = *self.communicators.entry(fact.communicator).or_insert(next);
        for &(kind, time_ns, tag) in entries {
            // It lies within its call, whose entry may have the same time.
            self.count += 1;
            let (order, peer) = (1 << 63 | self.count, peer.unwrap_or(-1));
            self.entries.push(Entry {
                location,
                time_ns,
                order,
                kind,
                subject,
                peer,
                tag,
                bytes: fact.amount,
            });
        }
    }

    fn add_span(&mut self, span: &Span, Run { sampled, .. }: &Run) {
        let thread = &sampled.threads[span.key.thread as usize];
        let (location, begin_ns) = (
            self.location(thread.pid, Source::Samples(thread.number)),
            span.end_ns.saturating_sub(span.tally.ns),
        );
        let (mut open, last_ns) = self.stacks.remove(&span.key.thread).unwrap_or_default();
        let path = Vec::from_iter(
            sampled
                .path(span.key.stack)
                .into_iter()
                .map(|it| self.region((true, sampled.frame(it).function))),
        );
        // Ticks are not exact, so only a gap of more than one of them is real.
        let has_gap = begin_ns.saturating_sub(last_ns) > span.tally.ns / span.tally.count.max(1);
        let shared = open.iter().zip(&path).take_while(|it| it.0 == it.1 && !has_gap).count();
        if span.end_ns > last_ns {
            (shared..open.len()).for_each(|_| self.step(location, last_ns, None));
            path[shared..].iter().for_each(|&it| {
                self.step(location, if has_gap { begin_ns } else { last_ns }, Some(it))
            });
            open = path;
        }
        self.stacks.insert(span.key.thread, (open, span.end_ns.max(last_ns)));
    }

    fn describe(&mut self, run: &Run) {
        let (profile, part) = (run.profile(), &mut self.part);
        part.regions.resize(self.regions.len(), Default::default());
        for (&(is_sampled, name), &number) in &self.regions {
            part.regions[number as usize] = match is_sampled {
                true => (run.sampled.text(name).to_string(), "sampling".into()),
                false => (
                    profile.names[name as usize].text.to_string(),
                    profile.names[name as usize].category().into(),
                ),
            };
        }
        part.communicators.resize(self.communicators.len(), 0);
        self.communicators
            .iter()
            .for_each(|(&number, &own)| part.communicators[own as usize] = number);
        let pids = std::collections::BTreeSet::from_iter(part.locations.iter().map(|it| it.pid));
        let name = |pid| match profile.programs.process(pid) {
            Some(process) => profile.programs.last_of(process).name.clone(),
            None => run.sampled.processes.get(&pid).map_or(String::new(), |it| it.name.clone()),
        };
        part.processes = pids.into_iter().map(|pid| (pid, name(pid))).collect();
        part.rank = run.process.job.as_ref().map(|_| run.process.rank);
        part.host = run.process.info.get("HOSTNAME").cloned().unwrap_or_default();
    }

    fn finish(mut self, run: &Run) -> io::Result<Part> {
        for (thread, (open, last_ns)) in std::mem::take(&mut self.stacks) {
            let thread = &run.sampled.threads[thread as usize];
            let location = self.location(thread.pid, Source::Samples(thread.number));
            open.iter().for_each(|_| self.step(location, last_ns, None));
        }
        self.describe(run);
        let Self { placement: Placement { anchor, member, shift, .. }, mut part, entries, .. } =
            self;
        let (mut entries, start_ns) =
            (entries.finish()?.peekable(), shift.apply(run.process.start_ns));
        part.times_ns = start_ns..start_ns;
        for (place, location) in part.locations.iter_mut().enumerate() {
            let mut file = ChunkWriter::create(
                &location_path(&anchor, location_id(member, place), "evt"),
                EVENT_CHUNK_BYTES,
            )?;
            let (mut open, mut time_ns) = (Vec::new(), 0);
            while let Some(entry) = next_if(&mut entries, |it| it.location == place as u64)? {
                time_ns = shift.apply(entry.time_ns).max(time_ns);
                part.times_ns = part.times_ns.start.min(time_ns)..part.times_ns.end.max(time_ns);
                record(&entry, &mut open).map_or(Ok(()), |it| file.event(time_ns, &it))?;
            }
            location.events = file.finish()?;
        }
        Ok(part)
    }
}

/// `open` are the regions that have been entered.
fn record(entry: &Entry, open: &mut Vec<u32>) -> Option<Vec<u8>> {
    let (&Entry { kind, subject, tag, bytes, .. }, fields) = (entry, Fields::default());
    let peer = u32::try_from(entry.peer).ok();
    Some(match kind {
        ENTER => {
            open.push(subject);
            fields.number(subject).bare_record(kind as u8)
        }
        LEAVE => fields.number(open.pop()?).bare_record(kind as u8),
        COLLECTIVE_BEGIN => fields.record(kind as u8),
        COLLECTIVE_END => {
            // The bytes of a scatter are those that the rank takes.
            let sent_and_received = if matches!(tag, 4 | 5) { [0, bytes] } else { [bytes, 0] };
            fields
                .byte(tag as u8)
                .number(subject)
                .number_if(peer)
                .numbers(sent_and_received)
                .record(kind as u8)
        }
        _ => fields.number_if(peer).number(subject).number(tag).number(bytes).record(kind as u8),
    })
}

impl Exporter for Otf2 {
    fn observe(&mut self, event: &Event, run: &Run) -> io::Result<()> {
        match event {
            Event::Fact { thread, fact, call, times_ns, .. } => {
                let name = &run.profile().names[*call as usize];
                if name.category == "mpi" {
                    self.add_fact(*thread, fact, &name.text, [times_ns.start, times_ns.end], run);
                }
            }
            Event::Samples(spans) if !run.sampled.sampling.is_for_lines => {
                let is_shown = |it: &&Span| {
                    run.sampled.tells_of_running(it.key)
                        || run.sampled.kind(it.key) == TriggerKind::Waiting
                };
                spans.iter().filter(is_shown).for_each(|it| self.add_span(it, run));
            }
            _ => {}
        }
        Ok(())
    }

    fn write_marks(&mut self, batches: &[Batch], run: &Run, _: bool) -> io::Result<()> {
        for Batch { track, marks } in batches {
            let source = match track.lane {
                Lane::Calls => Source::Calls(track.thread.number, track.fiber, 0),
                Lane::Regions(row) => Source::Calls(track.thread.number, track.fiber, row),
                Lane::Work(..) => Source::Device(track.lane),
                _ => continue,
            };
            let location =
                self.location(run.profile().programs[track.thread.program].record.pid, source);
            for (mark, _) in marks.with_fields().filter(|it| it.0.name() != Some(ARRIVAL)) {
                let region = mark.name().map(|name| self.region((false, name)));
                self.step(location, mark.time_ns, region);
            }
        }
        Ok(())
    }
}

impl Pass<Otf2> {
    pub fn for_otf2(recording: &Recording, placement: Placement, settings: &Settings) -> Self {
        let entries =
            Sorter::new(Path::new(".").join(placement.anchor.parent().unwrap_or(Path::new(""))));
        let (part, count, locations, regions, communicators, stacks) = Default::default();
        let mut otf2 =
            Otf2 { placement, part, entries, count, locations, regions, communicators, stacks };
        otf2.location(recording.process.pid, Source::Calls(0, 0, 0));
        let mut unlimited = settings.clone();
        (unlimited.timeline.max_slices, unlimited.timeline.annotations) = (0, false);
        Self::new(recording, Some((Ok(otf2), Filter::ALL)), &unlimited)
    }

    /// Writes the events.
    pub fn finish_otf2(self) -> io::Result<Part> {
        self.exporter.transpose()?.map_or(Ok(Part::default()), |it| it.finish(&self.run))
    }
}
