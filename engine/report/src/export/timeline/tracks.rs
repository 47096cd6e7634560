//! The tracks of processes, and of the threads and counters below them.

use std::io;

use rocsys_abi::fact::FactKind;
use rocsys_format::recording::Program;

use super::{SHARED_SEQUENCE, Timeline};
use crate::marks::proto::{ProcessDescriptor, TrackDescriptor};
use crate::marks::{Lane, Track, proto};
use crate::names::Name;
use crate::replay::Profile;

/// A process is named after its last program, so the names are written at the end.
#[derive(Default)]
pub struct ProcessTrack {
    pub number: u32,
    name: String,
    command: Vec<String>,
    /// Whether the name is that of a [`Program`], which a sampled one does not replace.
    is_of_program: bool,
}

fn of_thread(pid: u32, tid: u32, thread_name: String) -> TrackDescriptor {
    let thread = Some(proto::ThreadDescriptor { pid, tid, thread_name });
    TrackDescriptor { thread, ..TrackDescriptor::default() }
}

fn of_process(process: ProcessDescriptor) -> TrackDescriptor {
    TrackDescriptor { process: Some(process), ..TrackDescriptor::default() }
}

impl Timeline {
    pub fn add_program(&mut self, program: &Program) -> io::Result<()> {
        self.pids.push(program.pid);
        self.name_process(program.pid, &program.name, &program.command, true)
    }

    pub(super) fn name_process(
        &mut self,
        pid: u32,
        name: &str,
        command: &[String],
        is_of_program: bool,
    ) -> io::Result<()> {
        let track = self.process_track(pid)?;
        if is_of_program || !track.is_of_program {
            (track.name, track.command, track.is_of_program) =
                (name.into(), command.into(), is_of_program);
        }
        Ok(())
    }

    /// Takes the names that programs gave their threads.
    pub fn name_threads(&mut self, profile: &Profile) {
        for key in profile.facts.kept(FactKind::ThreadName) {
            let (thread, name) = (
                (self.pids[key.thread.program as usize], key.peer as u32),
                profile.names.get(key.subject as usize),
            );
            self.thread_names.extend(name.map(|name| (thread, name.text.to_string())));
        }
    }

    pub(super) fn write_names(&mut self) -> io::Result<()> {
        let mut descriptors = Vec::new();
        for (&pid, ProcessTrack { number, name, command, .. }) in &self.processes {
            let process_name =
                self.placement.rank.map_or(name.clone(), |rank| format!("rank {rank}: {name}"));
            let process = ProcessDescriptor { pid, cmdline: command.clone(), process_name };
            descriptors.push((*number, of_process(process)));
            self.thread_names.entry((pid, pid)).or_insert_with(|| name.clone());
        }
        for ((pid, tid), name) in std::mem::take(&mut self.thread_names) {
            let track = self.tracks.get(&(pid, tid, 0, Lane::Calls));
            descriptors.extend(track.map(|&number| (number, of_thread(pid, tid, name))));
        }
        descriptors.into_iter().try_for_each(|(number, descriptor)| {
            self.describe(TrackDescriptor { uuid: self.uuid(number), ..descriptor })
        })
    }

    /// Describes the track if it is new.
    pub(super) fn process_track(&mut self, pid: u32) -> io::Result<&mut ProcessTrack> {
        if !self.processes.contains_key(&pid) {
            let number = self
                .add_track(of_process(ProcessDescriptor { pid, ..ProcessDescriptor::default() }))?;
            self.processes.insert(pid, ProcessTrack { number, ..ProcessTrack::default() });
        }
        Ok(self.processes.entry(pid).or_default())
    }

    /// Describes the track if it is new.
    pub(super) fn number_of(&mut self, track: Track, names: &[Name]) -> io::Result<u32> {
        let pid = self.pids[track.thread.program as usize];
        let tid = if track.thread.number == 0 { pid } else { track.tid };
        let key = match track.lane {
            Lane::Calls | Lane::Regions(0) | Lane::Instants => (pid, tid, track.fiber, Lane::Calls),
            Lane::Counter(_) | Lane::DeviceCounter { .. } | Lane::Work(..) => {
                (pid, 0, 0, track.lane)
            }
            Lane::Regions(_) | Lane::Bytes { .. } => (pid, tid, track.fiber, track.lane),
            Lane::Sampled(number) | Lane::Polled(number) => return Ok(number),
        };
        if let Some(&number) = self.tracks.get(&key) {
            return Ok(number);
        }
        let mut below_thread = |name| {
            let thread = self.number_of(Track { fiber: 0, lane: Lane::Calls, ..track }, names)?;
            let parent_uuid = self.uuid(thread);
            self.add_track(TrackDescriptor { parent_uuid, name, ..TrackDescriptor::default() })
        };
        let number = match key {
            (.., Lane::Counter(name)) => {
                self.add_below_process(pid, names[name as usize].text.to_string(), Some(""))
            }
            (.., Lane::DeviceCounter { device, name }) => self.add_below_process(
                pid,
                format!("Device {device} {}", names[name as usize].text),
                Some(""),
            ),
            (.., Lane::Bytes { is_outgoing, category }) => {
                let library = category.runtime().map_or(category.name(), |it| it.title);
                let direction = if is_outgoing { "Send" } else { "Recv" };
                let thread = (tid != pid).then(|| format!(" [thread {}]", track.thread.number));
                self.add_below_process(
                    pid,
                    format!("{library} Comm {direction}{}", thread.unwrap_or_default()),
                    Some("bytes"),
                )
            }
            (.., Lane::Work(queue, _)) => self.add_below_process(pid, queue.name(), None),
            (.., Lane::Regions(_)) => below_thread("Regions".into()),
            (_, _, fiber @ 1.., _) => below_thread(format!("Fiber {fiber}")),
            _ if tid == pid => self.add_track(of_thread(pid, tid, String::new())),
            _ => self.add_track(of_thread(pid, tid, format!("Thread {}", track.thread.number))),
        }?;
        self.tracks.insert(key, number);
        Ok(number)
    }

    /// Threads that share a track do not share a sequence, whose clock must not run backwards.
    pub(super) fn sequence_of(&mut self, track: Track) -> u32 {
        if track.lane != Lane::Calls {
            return SHARED_SEQUENCE;
        }
        *self.sequences.entry((track.thread, track.fiber)).or_insert_with(|| {
            self.last_number += 1;
            self.last_number
        })
    }

    fn add_track(&mut self, descriptor: TrackDescriptor) -> io::Result<u32> {
        self.last_number += 1;
        self.describe(TrackDescriptor { uuid: self.uuid(self.last_number), ..descriptor })?;
        Ok(self.last_number)
    }

    /// With a unit, it is for a counter.
    pub(super) fn add_below_process(
        &mut self,
        pid: u32,
        name: String,
        unit: Option<&str>,
    ) -> io::Result<u32> {
        let parent = self.process_track(pid)?.number;
        let counter = unit.map(|unit| proto::CounterDescriptor { unit_name: unit.into() });
        self.add_track(TrackDescriptor {
            parent_uuid: self.uuid(parent),
            name,
            counter,
            ..TrackDescriptor::default()
        })
    }
}
