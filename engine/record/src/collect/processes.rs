//! The traced processes, each from a `fork` or an `exec` to the next `exec` or its end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::ring::{Control, Identity, Owner, Ring};
use rocsys_format::recording::{Program, Record};
use rustc_hash::FxHashMap;

use super::Sink;
use super::endings::Endings;
use super::steps::ThreadSlot;
use crate::instrument::{Image, Installer, Launched};
use crate::procfs;
use crate::subject::Subject;
use crate::sys::Shared;
use crate::thread_numbers::{Requester, ThreadNumbers};

/// An image without a process is kept this long, for a child that has yet to show itself.
const IDLE_NS: u64 = 1_000_000_000;

pub struct Process {
    pub identity: Identity,
    image: Option<Arc<Image>>,
    program: u32,
    start_ns: u64,
    threads_seen: u32,
    pub has_calls: bool,
    /// When it was found to have ended or to have become another program.
    pub ended_ns: Option<u64>,
    has_successor: bool,
    /// What its ended threads have told: when one called `exit`, and when one called `exec` and vanished.
    exit_ns: u64,
    /// When its guest stopped recording while it ran on, or 0.
    abandoned_ns: u64,
    pub exec_ns: Option<u64>,
}

impl Process {
    /// Takes over what a thread has left in its ring about the end of the process.
    pub fn note_end_in(&mut self, ring: &Ring) {
        self.exit_ns = self.exit_ns.max(ring.exit_ns.load(Relaxed));
        self.abandoned_ns = self.abandoned_ns.max(ring.abandoned_ns.load(Relaxed));
    }

    pub fn has_something_to_record(&self) -> bool {
        self.has_calls || self.image.as_ref().is_some_and(|image| image.has_probes())
    }
}

pub struct Processes {
    installer: Arc<Installer>,
    /// By their tickets.
    all: FxHashMap<u64, Process>,
    /// The ticket of the latest of each process id.
    latest: FxHashMap<u32, u64>,
    endings: Endings,
    /// The process whose end the subject tells.
    subjects_pid: Option<u32>,
    programs: u32,
    threads: u32,
    /// Those that the samples have. Without samples, threads are numbered as they come.
    thread_numbers: Option<ThreadNumbers>,
    /// Since when each image has had no process.
    idle: FxHashMap<u32, u64>,
    pub start_ns: u64,
    /// The last that a program was known to run, and when the last process was seen to be gone.
    pub end_ns: Option<u64>,
    pub gone_ns: u64,
    /// Whether a process has become a program of which nothing is known.
    pub lost_an_exec: bool,
}

impl Processes {
    pub fn new(
        subject: &Subject,
        installer: Arc<Installer>,
        control: Arc<Shared<Control>>,
        thread_numbers: Option<ThreadNumbers>,
        start_ns: u64,
    ) -> Self {
        let (all, latest, idle) = Default::default();
        Self {
            installer,
            all,
            latest,
            endings: Endings::new(control),
            subjects_pid: Some(subject.pid()).filter(|_| !matches!(subject, Subject::Attached(_))),
            programs: 0,
            threads: 0,
            thread_numbers,
            idle,
            start_ns,
            end_ns: None,
            gone_ns: 0,
            lost_an_exec: false,
        }
    }

    pub fn get(&mut self, ticket: u64) -> Option<&mut Process> {
        self.all.get_mut(&ticket)
    }

    pub fn living(&self) -> impl Iterator<Item = &Process> {
        self.all.values().filter(|it| it.ended_ns.is_none())
    }

    pub fn ended(&self) -> Vec<u64> {
        self.all.iter().filter(|(_, it)| it.ended_ns.is_some()).map(|(&ticket, _)| ticket).collect()
    }

    /// Gives a new thread its numbers. Threads must come in the order in which they began.
    pub fn thread_slot(&mut self, owner: &Owner, sink: &Sink) -> ThreadSlot {
        let identity = owner.process;
        let process = match self.all.remove(&identity.ticket) {
            Some(process) => process,
            None => self.begin(identity, sink),
        };
        let process = self.all.entry(identity.ticket).or_insert(process);
        let was_running = process.image.as_ref().is_some_and(|image| image.was_running)
            && identity.forked_by == 0;
        // An attach finds the threads in any order.
        let is_first =
            if was_running { owner.tid == identity.pid } else { process.threads_seen == 0 };
        process.threads_seen += u32::from(!was_running || !is_first);
        let own_number = match &self.thread_numbers {
            _ if is_first => 0,
            Some(numbers) => numbers.of(identity.pid, owner.tid, Requester::Tracer),
            None => process.threads_seen - u32::from(!was_running),
        };
        let is_main = is_first && process.program == 0;
        self.threads += u32::from(!is_main);
        ThreadSlot {
            pid: identity.pid,
            number: if is_main { 0 } else { self.threads },
            program: process.program,
            own_number,
            tid: owner.tid,
            start_ns: process.start_ns,
            has_unseen_calls: was_running || is_first && identity.forked_by != 0,
        }
    }

    fn begin(&mut self, identity: Identity, sink: &Sink) -> Process {
        let Identity { ticket, pid, forked_by, .. } = identity;
        let image = self.installer.image(identity.image);
        let is_first = (identity.image, forked_by) == (0, 0);
        let start_ns = if is_first {
            self.start_ns
        } else {
            identity.start_ns.clamp(self.start_ns, crate::sys::monotonic_ns())
        };
        if !is_first {
            let unknown = || Launched::new(pid, 0, procfs::command(pid), None);
            let Launched { parent_pid, command, name, .. } =
                image.as_ref().map_or_else(unknown, |it| it.launched.clone());
            let parent_pid = if forked_by == 0 { parent_pid } else { forked_by };
            self.add_program(
                Program { pid, parent_pid, command, name, start_ns, left_out: None },
                sink,
            );
        }
        if self.subjects_pid != Some(pid) {
            self.endings.watch(ticket, pid);
        }
        self.latest.insert(pid, ticket);
        self.idle.remove(&identity.image);
        Process {
            identity,
            image,
            program: if is_first { 0 } else { self.programs },
            start_ns,
            threads_seen: 0,
            has_calls: false,
            ended_ns: None,
            has_successor: false,
            exit_ns: 0,
            abandoned_ns: 0,
            exec_ns: None,
        }
    }

    /// It replaces the one that its process has run.
    pub fn add_program(&mut self, program: Program, sink: &Sink) {
        if let Some(earlier) =
            self.latest.remove(&program.pid).and_then(|ticket| self.all.get_mut(&ticket))
        {
            earlier.ended_ns.get_or_insert(program.start_ns);
            earlier.has_successor = true;
        }
        self.programs += 1;
        sink.output.write(Record::Program(program));
    }

    /// The process id, ticket and time of each that has ended since the last call.
    pub fn take_ends(&mut self, now_ns: u64) -> Vec<(u32, u64, u64)> {
        self.endings.take(now_ns)
    }

    /// For the process with this id, unless it began after the one with this ticket.
    pub fn note_end(&mut self, pid: u32, ticket: u64, time_ns: u64) {
        let latest = self.latest.get(&pid).filter(|&&latest| latest <= ticket);
        if let Some(process) = latest.and_then(|latest| self.all.get_mut(latest)) {
            process.ended_ns.get_or_insert(time_ns);
        }
    }

    /// The recording ends for those that run on.
    pub fn note_all_ended(&mut self, now_ns: u64) {
        self.all.values_mut().for_each(|process| _ = process.ended_ns.get_or_insert(now_ns));
    }

    /// Forgets an ended process, whose last event was at `last_ns`. Returns when it really ended:
    /// the kernel may take long to tear one down, so the guest's own time is better.
    pub fn remove(&mut self, ticket: u64, last_ns: u64) -> u64 {
        let Some(process) = self.all.remove(&ticket) else { return last_ns };
        let (Identity { pid, image, .. }, ended_ns) =
            (process.identity, process.ended_ns.unwrap_or(last_ns));
        let exit_ns =
            Some(process.exit_ns).filter(|time| (process.start_ns..=ended_ns).contains(time));
        let exec_ns = process.exec_ns.filter(|_| exit_ns.is_none());
        let end_ns = exit_ns.or(exec_ns).unwrap_or(ended_ns).max(last_ns);
        self.lost_an_exec |=
            exec_ns.is_some() && !process.has_successor && self.subjects_pid == Some(pid);
        (self.end_ns, self.gone_ns) = (self.end_ns.max(Some(end_ns)), self.gone_ns.max(ended_ns));
        self.endings.forget(ticket);
        if self.latest.get(&pid) == Some(&ticket) {
            self.latest.remove(&pid);
        }
        self.idle.insert(image, ended_ns);
        let is_abandoned = (process.start_ns..=end_ns).contains(&process.abandoned_ns);
        if is_abandoned { process.abandoned_ns.max(last_ns) } else { end_ns }
    }

    /// Returns their numbers.
    pub fn forget_idle_images(&mut self, now_ns: u64) -> Vec<u32> {
        self.all.values().for_each(|process| _ = self.idle.remove(&process.identity.image));
        let images = Vec::from_iter(
            self.idle
                .extract_if(|_, since_ns| *since_ns + IDLE_NS < now_ns)
                .map(|(image, _)| image),
        );
        images.iter().for_each(|&image| self.installer.forget_image(image));
        images
    }
}
