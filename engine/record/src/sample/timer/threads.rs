//! What perf would tell of threads, found by polling `/proc`: when they wait and end, and how much
//! CPU time they had that no signal told of.

use rocsys_abi::timer::MAILBOX_NAME;
use rocsys_format::recording::stand_in;
use rustc_hash::FxHashMap;

use crate::procfs::{self, Stat, thread_file};
use crate::sample::perf::Body;
use crate::sample::thread_event::{ThreadEvent, ThreadEventKind};
use crate::sys;

/// Threads and processes that did not announce themselves are looked for this often.
const SEARCH_NS: u64 = 100_000_000;
/// `/proc` gives CPU time too coarsely to tell less than this.
const MIN_MISSED_NS: u64 = 30_000_000;
/// Polling takes at most one part in this many of the time.
const THRIFT: u64 = 10;

#[derive(Default)]
struct Watched {
    pid: u32,
    name: String,
    /// When it was born, or began its program. Nothing that a poll finds can be older.
    begun_ns: u64,
    /// While it waits: its `schedstat`, which changes as soon as it has run.
    waiting: Option<Option<String>>,
    cpu_ns: u64,
    sampled_ns: u64,
    /// The count of closed libraries in its last message.
    unloads: u32,
}

pub struct Threads {
    period_ns: u64,
    follows_waits: bool,
    watched: FxHashMap<u32, Watched>,
    /// The CPU time that has been told of, with or without a sample.
    told_ns: u64,
    polled_ns: u64,
    next_poll_ns: u64,
    next_search_ns: u64,
}

impl Threads {
    pub fn new(period_ns: u64, follows_waits: bool) -> Self {
        let (polled_ns, watched) = (sys::monotonic_ns(), FxHashMap::default());
        Self {
            period_ns,
            follows_waits,
            watched,
            told_ns: 0,
            polled_ns,
            next_poll_ns: 0,
            next_search_ns: 0,
        }
    }

    pub fn watch(&mut self, pid: u32, tid: u32) {
        self.watched.entry(tid).or_insert_with(|| Watched {
            pid,
            begun_ns: sys::monotonic_ns(),
            ..Watched::default()
        });
    }

    /// Whether the sender of a message is one of ours, as far as it is still there. The mailbox may
    /// hold any id.
    fn is_descendant(&self, pid: u32, tid: u32) -> bool {
        let Some(stat) = Stat::read(format!("/proc/{pid}/task/{tid}/stat")) else {
            return Stat::read(format!("/proc/{tid}/stat")).is_none();
        };
        let has_mailbox = || {
            let maps = thread_file(pid, tid, "maps").unwrap_or_default();
            maps.contains(&*MAILBOX_NAME.to_string_lossy())
        };
        [pid, stat.parent].iter().any(|pid| self.watched.contains_key(pid)) || has_mailbox()
    }

    /// Passes on a message from the mailbox, with what follows from it.
    pub fn hear(
        &mut self,
        mut message: ThreadEvent,
        unloads: u32,
        thread_events: &mut Vec<ThreadEvent>,
    ) {
        let ThreadEvent { time_ns, pid, tid, .. } = message;
        let is_new = !self.watched.contains_key(&tid);
        if is_new && !self.is_descendant(pid, tid) {
            return;
        }
        // A thread that calls `exec` takes the main thread's id, and keeps its own CPU time.
        let is_exec = matches!(message.what, ThreadEventKind::Seen(Body::Exec(_)));
        let kin = self.watched.values().filter(|thread| thread.pid == pid);
        let kins_ns = is_exec.then(|| kin.map(|thread| thread.sampled_ns).max()).flatten();
        let thread = self.watched.entry(tid).or_insert_with(|| Watched {
            pid,
            unloads,
            begun_ns: time_ns,
            ..Watched::default()
        });
        let remapped = ThreadEvent { time_ns, pid, tid, what: ThreadEventKind::Remapped };
        match &mut message.what {
            ThreadEventKind::Seen(Body::Born { .. }) if !is_new => {}
            ThreadEventKind::Seen(Body::Exec(name)) => {
                *name = thread_file(pid, tid, "comm").unwrap_or_default().trim_end().into();
                (thread.unloads, thread.begun_ns) = (0, time_ns);
                thread.sampled_ns = kins_ns.unwrap_or(0);
                thread_events.extend([message, remapped]);
            }
            ThreadEventKind::Timer(sample) => {
                thread.sampled_ns = thread.sampled_ns.saturating_add(sample.snapshot.value);
                self.told_ns = self.told_ns.saturating_add(sample.snapshot.value);
                thread_events.extend(
                    (std::mem::replace(&mut thread.unloads, unloads) != unloads)
                        .then_some(remapped),
                );
                thread_events.push(message);
            }
            _ => thread_events.push(message),
        }
    }

    /// The CPU time of the ended program and the children that it waited for, as far as nothing
    /// has told of it. A process that lives between two of the kernel's ticks gets no signal.
    pub fn rest(&self, pid: u32, time_ns: u64) -> Option<ThreadEvent> {
        let stat = Stat::read(format!("/proc/{pid}/stat"))?;
        let rest_ns =
            (stat.user_ns + stat.kernel_ns + stat.childrens_cpu_ns).checked_sub(self.told_ns)?;
        let what = ThreadEventKind::Missed(rest_ns / self.period_ns, stand_in::UNSAMPLED);
        (rest_ns >= MIN_MISSED_NS).then_some(ThreadEvent { time_ns, pid, tid: pid, what })
    }

    fn search(&mut self) {
        let known = Vec::from_iter(self.watched.iter().map(|(&tid, thread)| (thread.pid, tid)));
        for (pid, tid) in known {
            let children = thread_file(pid, tid, "children").unwrap_or_default();
            for child in children.split_whitespace().filter_map(|word| word.parse().ok()) {
                self.watch(child, child);
            }
            if pid == tid {
                procfs::threads(pid).into_iter().for_each(|tid| self.watch(pid, tid));
            }
        }
    }

    pub fn poll(&mut self, now_ns: u64, is_last: bool, thread_events: &mut Vec<ThreadEvent>) {
        let searches = now_ns >= self.next_search_ns;
        if !is_last && (now_ns < self.next_poll_ns || !searches && !self.follows_waits) {
            return;
        }
        if searches {
            self.search();
            self.next_search_ns = now_ns + SEARCH_NS;
        }
        // What is found now holds for the ticks since the last poll.
        let (since_ns, period_ns) =
            (std::mem::replace(&mut self.polled_ns, now_ns), self.period_ns);
        let mut ended = Vec::new();
        self.watched.retain(|&tid, thread| {
            let (pid, since_ns) = (thread.pid, since_ns.max(thread.begun_ns).min(now_ns));
            let mut tell =
                |time_ns, what| thread_events.push(ThreadEvent { time_ns, pid, tid, what });
            let is_alive = thread.look(tid, |body| tell(since_ns, ThreadEventKind::Seen(body)));
            if !is_alive || is_last {
                if let missed_ns @ MIN_MISSED_NS.. = thread.cpu_ns.saturating_sub(thread.sampled_ns)
                {
                    self.told_ns = self.told_ns.saturating_add(missed_ns);
                    tell(
                        now_ns,
                        ThreadEventKind::Missed(missed_ns / period_ns, stand_in::UNSAMPLED),
                    );
                }
                (!is_alive).then(|| tell(now_ns, ThreadEventKind::Seen(Body::Ended)));
            }
            ended.extend((!is_alive).then_some((pid, thread.sampled_ns)));
            is_alive
        });
        // It may only have called `exec`, of which its new program has not told yet.
        for (pid, sampled_ns) in ended {
            self.watched
                .entry(pid)
                .and_modify(|main| main.sampled_ns = main.sampled_ns.max(sampled_ns));
        }
        self.next_poll_ns = now_ns + THRIFT * (sys::monotonic_ns() - now_ns);
    }
}

impl Watched {
    /// Tells what has changed. False if the thread has ended.
    fn look(&mut self, tid: u32, mut tell: impl FnMut(Body)) -> bool {
        let turns = thread_file(self.pid, tid, "schedstat").filter(|line| !line.starts_with("0 "));
        if turns.is_some() && self.waiting.as_ref() == Some(&turns) {
            return true;
        }
        self.waiting.take().inspect(|_| tell(Body::Arrived));
        let Some(stat) = Stat::read(format!("/proc/{}/task/{tid}/stat", self.pid)) else {
            return false;
        };
        self.cpu_ns = stat.user_ns + stat.kernel_ns;
        if stat.has_ended() {
            return false;
        }
        if !stat.can_run() {
            self.waiting = Some(turns);
            tell(Body::Left { is_runnable: false });
        }
        if stat.name != self.name && tid != self.pid {
            self.name.clone_from(&stat.name);
            tell(Body::Named(stat.name));
        }
        true
    }
}
