//! The programs of a recording, and the processes that run them.

use rocsys_format::recording::{self, Calls, Process};
use rustc_hash::FxHashMap;

/// A thread, as the outputs number it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId {
    pub program: u32,
    /// Within its program, whose first thread has 0.
    pub number: u32,
}

impl ThreadId {
    pub fn of(calls: &Calls) -> Self {
        Self { program: calls.program, number: calls.own_number.unwrap_or(calls.thread) }
    }

    pub fn first_of(program: u32) -> Self {
        Self { program, number: 0 }
    }
}

pub struct Program {
    pub record: recording::Program,
    /// After the end of the one that it replaced, since their slices share a track.
    pub begin_ns: u64,
    /// The latest time that is known of its threads.
    pub last_ns: u64,
    /// The latest time at which it can have ended.
    pub limit_ns: u64,
    pub has_calls: bool,
}

/// The numbers of the programs that one process ran, in order. There is at least one.
pub struct ProcessPrograms {
    pub pid: u32,
    pub programs: Vec<u32>,
}

pub struct Programs {
    pub all: Vec<Program>,
    /// The first is the one that was launched.
    pub processes: Vec<ProcessPrograms>,
    process_by_pid: FxHashMap<u32, usize>,
    /// Whether a call stands for each whole program and thread.
    pub have_roots: bool,
}

impl Programs {
    pub fn new(process: &Process) -> Self {
        let mut programs = Self {
            all: Vec::new(),
            processes: Vec::new(),
            process_by_pid: FxHashMap::default(),
            have_roots: !process.lacks_root,
        };
        programs.add(recording::Program {
            pid: process.pid,
            command: process.command.clone(),
            name: process.name.clone(),
            start_ns: process.start_ns,
            ..recording::Program::default()
        });
        programs
    }

    /// Returns the time at which it begins.
    pub fn add(&mut self, record: recording::Program) -> u64 {
        let mut begin_ns = record.start_ns.max(self.all.first().map_or(0, |first| first.begin_ns));
        let index = *self.process_by_pid.entry(record.pid).or_insert(self.processes.len());
        if index == self.processes.len() {
            self.processes.push(ProcessPrograms { pid: record.pid, programs: Vec::new() });
        }
        let programs = &mut self.processes[index].programs;
        if let Some(&earlier) = programs.last() {
            let earlier = &mut self.all[earlier as usize];
            begin_ns = begin_ns.max(earlier.last_ns.saturating_add(1));
            earlier.limit_ns = begin_ns - 1;
        }
        programs.push(self.all.len() as u32);
        let (last_ns, limit_ns) = (begin_ns, u64::MAX);
        self.all.push(Program { record, begin_ns, last_ns, limit_ns, has_calls: false });
        begin_ns
    }

    pub fn process(&self, pid: u32) -> Option<&ProcessPrograms> {
        self.process_by_pid.get(&pid).map(|&index| &self.processes[index])
    }

    pub fn first_of(&self, process: &ProcessPrograms) -> &recording::Program {
        &self[process.programs[0]].record
    }

    pub fn last_of(&self, process: &ProcessPrograms) -> &recording::Program {
        &self[process.programs[process.programs.len() - 1]].record
    }

    /// The programs of a process that the profile and the timeline show: those with calls. The
    /// first process is shown even if it has none.
    pub fn shown_of(&self, process: &ProcessPrograms) -> Vec<u32> {
        let mut shown = process.programs.clone();
        shown.retain(|&number| self[number].has_calls);
        shown.extend((shown.is_empty() && process.programs[0] == 0).then_some(0));
        shown
    }

    pub fn shown(&self) -> impl Iterator<Item = u32> {
        self.processes.iter().flat_map(|process| self.shown_of(process))
    }
}

impl std::ops::Index<u32> for Programs {
    type Output = Program;

    fn index(&self, number: u32) -> &Program {
        &self.all[number as usize]
    }
}
