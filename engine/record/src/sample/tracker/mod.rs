//! Follows the processes and their threads, and unwinds each sample against the code of its time.

mod samples;
mod waits;

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, PoisonError};

use rocsys_format::recording::{SampledProcess, SampledThread, stand_in};
use rustc_hash::{FxHashMap, FxHashSet};

use self::waits::Wait;
use super::Shared;
use super::modules::Modules;
use super::namer::Finding;
use super::perf::{self, Body};
use super::space::Space;
use super::thread_event::{ThreadEvent, ThreadEventKind};
use super::unwind::{Code, Stack, Unwinder};
use crate::instrument::Stubs;
use crate::thread_numbers::Requester;
use crate::{affinity, procfs, secrets, sys};

/// An address in no mapping leads to a new look at them, but not this soon after one in vain.
const RESCAN_NS: u64 = 5_000_000;
/// A thread that has been preempted so often is taken to share its CPU.
const PREEMPTIONS_OF_SHARERS: u64 = 4;

struct Process {
    record: SampledProcess,
    space: Space,
    threads_alive: u32,
    scanned_ns: u64,
    /// When a scan last failed to find the code into which a stack led.
    scanned_in_vain_ns: u64,
    /// It is the launched process, which has yet to become the program.
    awaits_exec: bool,
    is_paused: bool,
}

struct Thread {
    pid: u32,
    number: u32,
    name: String,
    wait: Option<Wait>,
    /// Whether the timer samples it beside perf.
    has_timer: bool,
    preemptions: u64,
    /// Those of perf or the timer, and the CPUs on which it was last seen to be allowed.
    samples: u64,
    cpus: String,
}

pub struct Tracker {
    shared: Arc<Shared>,
    modules: Modules,
    unwinder: Unwinder,
    processes: FxHashMap<u32, Process>,
    threads: FxHashMap<u32, Thread>,
    blocked: FxHashSet<u32>,
    /// The blocked threads whose stacks have not been looked for.
    uncaught: FxHashSet<u32>,
    knows_all_mappings: bool,
    findings: Vec<Finding>,
    /// When there last was a new process, new code, a wait or a large copy of a stack.
    pub hurried_ns: u64,
    /// The bits that say beyond whose copies stacks have gone on.
    pub outgrown_copies: u32,
    /// How many call paths have been given an id.
    call_paths: u32,
}

impl Tracker {
    /// `running` are the processes that run already. If there are any, `main` is the first.
    pub fn new(
        shared: Arc<Shared>,
        main: SampledProcess,
        running: &[u32],
        knows_all_mappings: bool,
    ) -> Self {
        let mut tracker = Self {
            unwinder: Unwinder::new(&shared.plan),
            shared,
            modules: Modules::new(),
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            blocked: FxHashSet::default(),
            uncaught: FxHashSet::default(),
            knows_all_mappings,
            findings: Vec::new(),
            hurried_ns: 0,
            outgrown_copies: 0,
            call_paths: 0,
        };
        let pid = main.pid;
        tracker.add_process(main, Space::new(pid)).awaits_exec = running.is_empty();
        tracker.thread(pid, pid);
        for &pid in running {
            tracker.thread(pid, pid);
            tracker.scan(pid);
            procfs::threads(pid).into_iter().for_each(|tid| tracker.adopt(pid, tid));
        }
        tracker
    }

    /// What has been found since the last time, after the modules that it refers to.
    pub fn findings(&mut self) -> Vec<Finding> {
        self.modules.fresh.drain(..).map(Finding::Module).chain(self.findings.drain(..)).collect()
    }

    /// How many threads have a CPU or wait for one.
    pub fn runnable_threads(&self) -> u64 {
        self.threads.len().saturating_sub(self.blocked.len()) as u64
    }

    fn add_process(&mut self, record: SampledProcess, space: Space) -> &mut Process {
        let pid = record.pid;
        self.end_threads(|thread, _| thread.pid == pid, 0);
        self.findings.push(Finding::Process(record.clone()));
        self.shared.living.lock().unwrap_or_else(PoisonError::into_inner).insert(pid);
        let (threads_alive, scanned_ns, scanned_in_vain_ns) = (0, 0, 0);
        let process = Process {
            record,
            space,
            threads_alive,
            scanned_ns,
            scanned_in_vain_ns,
            awaits_exec: false,
            is_paused: false,
        };
        self.processes.entry(pid).insert_entry(process).into_mut()
    }

    fn scan(&mut self, pid: u32) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.space.scan(pid, &mut self.modules);
            process.scanned_ns = sys::monotonic_ns();
        }
    }

    /// Also for a thread whose birth went unseen.
    fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        if !self.processes.contains_key(&pid) {
            self.add_process(described(pid, ""), Space::new(pid));
            self.scan(pid);
        }
        self.threads.entry(tid).or_insert_with(|| {
            let (mut number, mut name) = (0, String::new());
            if let Some(process) = self.processes.get_mut(&pid) {
                if tid != pid {
                    number = self.shared.plan.thread_numbers.of(pid, tid, Requester::Sampler);
                }
                process.threads_alive += 1;
                name.clone_from(&process.record.name);
            }
            let record =
                SampledThread { pid, tid, number, name: name.clone(), ..Default::default() };
            self.findings.push(Finding::Thread(record));
            Thread {
                pid,
                number,
                name,
                wait: None,
                has_timer: false,
                preemptions: 0,
                samples: 0,
                cpus: String::new(),
            }
        })
    }

    fn rename(&mut self, pid: u32, tid: u32, name: String) {
        if self.thread(pid, tid).name != name {
            self.thread(pid, tid).name.clone_from(&name);
            self.findings.push(Finding::Renamed(tid, name));
        }
    }

    /// For each sample. A thread is mostly bound as it starts, so ever fewer of them ask.
    fn check_affinity(&mut self, pid: u32, tid: u32) {
        let thread = self.thread(pid, tid);
        thread.samples += 1;
        if thread.samples.is_power_of_two()
            && let Some(cpus) = affinity::listed_cpus(tid).filter(|it| *it != thread.cpus)
        {
            thread.cpus.clone_from(&cpus);
            self.findings.push(Finding::Bound(tid, cpus));
        }
    }

    fn note_preemption(&mut self, pid: u32, tid: u32) {
        let thread = self.thread(pid, tid);
        thread.preemptions += 1;
        if thread.preemptions == PREEMPTIONS_OF_SHARERS && self.shared.perf_stack_bytes.is_some() {
            perf::separate_periods(tid);
        }
    }

    fn end_thread(&mut self, tid: u32, time_ns: u64) {
        self.end_wait(tid, time_ns);
        let Some(Thread { pid, .. }) = self.threads.remove(&tid) else { return };
        self.findings.push(Finding::Ended(tid));
        self.processes.entry(pid).and_modify(|process| process.threads_alive -= 1);
        if self.processes.get(&pid).is_some_and(|process| process.threads_alive == 0) {
            self.processes.remove(&pid);
            self.shared.living.lock().unwrap_or_else(PoisonError::into_inner).remove(&pid);
        }
    }

    fn end_threads(&mut self, is_meant: impl Fn(&Thread, u32) -> bool, time_ns: u64) {
        let meant = self.threads.iter().filter(|&(&tid, thread)| is_meant(thread, tid));
        for tid in Vec::from_iter(meant.map(|(&tid, _)| tid)) {
            self.end_thread(tid, time_ns);
        }
    }

    /// Ends what is still going on. Returns how many other processes outlive the program.
    pub fn finish(&mut self, main_pid: u32, end_ns: u64) -> usize {
        let is_alive =
            |pid| procfs::Stat::read(format!("/proc/{pid}/stat")).is_some_and(|it| !it.has_ended());
        let survivors =
            self.processes.keys().filter(|&&pid| pid != main_pid && is_alive(pid)).count();
        self.end_threads(|_, _| true, end_ns);
        survivors
    }

    fn birth(&mut self, pid: u32, tid: u32, (parent_pid, parent_tid): (u32, u32)) {
        if let Some(parent) = self.processes.get(&parent_pid).filter(|_| pid != parent_pid) {
            let (record, space) =
                (SampledProcess { pid, ..parent.record.clone() }, parent.space.clone());
            let is_paused = parent.is_paused;
            self.add_process(record, space).is_paused = is_paused;
        }
        self.thread(pid, tid);
        if let Some(parent) = self.threads.get(&parent_tid) {
            self.rename(pid, tid, parent.name.clone());
        }
    }

    fn exec(&mut self, pid: u32, name: &str, time_ns: u64) {
        self.thread(pid, pid).has_timer = false;
        self.end_threads(|thread, tid| thread.pid == pid && tid != pid, time_ns);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        (process.space, process.is_paused) = (Space::new(pid), false);
        if !std::mem::take(&mut process.awaits_exec) {
            process.record = described(pid, name);
            self.findings.push(Finding::Process(process.record.clone()));
            let name = process.record.name.clone();
            self.rename(pid, pid, name);
        }
    }

    /// Catches up with a process that may have called `exec`, mapped code and started threads unseen.
    fn rejoin(&mut self, pid: u32, time_ns: u64) {
        let stat = procfs::Stat::read(format!("/proc/{pid}/stat"));
        let Some(stat) = stat.filter(|it| !it.has_ended()) else { return };
        self.thread(pid, pid);
        if self.processes[&pid].record.command != described(pid, &stat.name).command {
            self.exec(pid, &stat.name, time_ns);
        }
        self.scan(pid);
        for tid in procfs::threads(pid) {
            self.end_wait(tid, time_ns);
            self.adopt(pid, tid);
        }
    }

    fn is_paused(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.is_paused)
    }

    pub fn take_in(&mut self, ThreadEvent { time_ns, pid, tid, what }: ThreadEvent) {
        let body = match what {
            ThreadEventKind::Seen(body) => body,
            ThreadEventKind::Missed(count, cause) => {
                return self.missed(pid, tid, time_ns, count, cause);
            }
            ThreadEventKind::Leftover(count) => return self.leftover(pid, tid, time_ns, count),
            ThreadEventKind::Timed => {
                self.note_timer(pid, tid);
                return;
            }
            ThreadEventKind::Timer(sample) => return self.timer_sample(pid, tid, time_ns, *sample),
            ThreadEventKind::CallPath(registers, stopped) => {
                return self.call_path(pid, tid, *registers, &stopped);
            }
            ThreadEventKind::Closing(stopped) => return drop(stopped),
            ThreadEventKind::Remapped => return self.scan(pid),
            ThreadEventKind::Rejoined => return self.rejoin(pid, time_ns),
            ThreadEventKind::Paused(is_paused) => return self.pause(pid, time_ns, is_paused),
            ThreadEventKind::Lost(cause, count) => {
                return self.findings.push(Finding::Lost(cause, count));
            }
            ThreadEventKind::Caught { from_ns, stack } => return self.caught(tid, from_ns, stack),
        };
        if matches!(
            body,
            Body::Born { .. } | Body::Exec(_) | Body::Mapped(_) | Body::Left { is_runnable: false }
        ) {
            self.hurried_ns = time_ns;
        }
        match body {
            Body::Sample(snapshot) => self.perf_sample(pid, tid, time_ns, &snapshot),
            Body::Born { parent_pid, parent_tid } => self.birth(pid, tid, (parent_pid, parent_tid)),
            Body::Exec(name) => self.exec(pid, &name, time_ns),
            Body::Named(name) => self.rename(pid, tid, name),
            Body::Mapped(mapping) => {
                self.thread(pid, tid);
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.space.add(pid, &mapping, &mut self.modules);
                }
            }
            Body::Ended => self.end_thread(tid, time_ns),
            Body::Arrived => self.end_wait(tid, time_ns),
            Body::Left { is_runnable } => {
                if is_runnable {
                    self.note_preemption(pid, tid);
                }
                self.begin_wait(pid, tid, time_ns, is_runnable)
            }
            Body::Full => {}
            Body::SamplesLost(count) => self.findings.push(Finding::Lost("samples-lost", count)),
            Body::Throttled => self.findings.push(Finding::Lost("sampling-throttled", 1)),
            Body::RecordsLost(count) => {
                self.findings.push(Finding::Lost("thread-records-lost", count));
                self.knows_all_mappings = false;
                self.doubt_waits(time_ns);
            }
        }
    }

    fn spans(&self, trigger: usize) -> [Range<u64>; 2] {
        let start_ns = self.shared.release.get().map_or(u64::MAX, |release| release.start_ns);
        self.shared.plan.spans(trigger, self.shared.held_ns.load(SeqCst), start_ns)
    }

    fn wants(&mut self, trigger: usize, pid: u32, tid: u32, time_ns: u64) -> bool {
        let number = self.thread(pid, tid).number;
        self.shared.plan.triggers[trigger].tids.contains(number)
            && !self.is_paused(pid)
            && self.spans(trigger).iter().any(|span| span.contains(&time_ns))
    }

    /// Tries again if the stack leads into code that may have been mapped unseen.
    fn unwind(&mut self, pid: u32, walk: impl Fn(&mut Unwinder, Code<'_>) -> Stack) -> Stack {
        let (mut stack, none) = (Stack::default(), Stubs::default());
        for has_scanned in [false, true] {
            let Some(process) = self.processes.get_mut(&pid) else { break };
            let stubs = self.shared.release.get().map_or(&none, |release| &release.stubs);
            stack = walk(&mut self.unwinder, Code { pid, space: &process.space, stubs });
            if has_scanned && stack.leaves_known_code {
                process.scanned_in_vain_ns = sys::monotonic_ns();
                break;
            }
            let is_futile = || sys::monotonic_ns() < process.scanned_in_vain_ns + RESCAN_NS;
            if !stack.leaves_known_code || self.knows_all_mappings || is_futile() {
                break;
            }
            self.scan(pid);
        }
        stack
    }
}

/// `name` is the kernel's, which is short, but is known even if the process has ended.
fn described(pid: u32, name: &str) -> SampledProcess {
    let mut command = secrets::masked_command(&procfs::command(pid));
    let called_as = command.first().and_then(|word| Path::new(word).file_name()?.to_str());
    let name = called_as.filter(|called_as| called_as.starts_with(name)).unwrap_or(name);
    let name = if name.is_empty() { stand_in::UNKNOWN } else { name }.to_owned();
    command.extend(command.is_empty().then(|| name.clone()));
    SampledProcess { pid, command, name }
}
