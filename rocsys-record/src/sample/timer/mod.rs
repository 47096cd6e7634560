//! Sampling where perf is refused: a preloaded library gives each thread a timer on its CPU time,
//! and the handler of its signal copies the registers and the stack to a shared board.

mod board;
mod library;
mod threads;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rocsys_format::recording::TriggerKind;
use rocsys_format::timer::{Slot, kind};
use rocsys_hw::sampling::{Body, Snapshot};

pub use self::board::{Preload, SharedBoard};
pub use self::library::is_library;
use self::threads::Threads;
use super::plan::Plan;
use super::source::{Happening, Source, What};

pub struct Timer {
    board: SharedBoard,
    /// The place and the period of the trigger for CPU time.
    running: (usize, u64),
    threads: Threads,
    main_pid: u32,
}

impl Timer {
    pub fn new(plan: &Plan, signal: i32) -> io::Result<Self> {
        let running = plan.find(TriggerKind::Running).ok_or(io::ErrorKind::InvalidInput)?;
        let board = SharedBoard::new(rocsys_guest::TIMER_IMAGE, running.1, signal)?;
        let threads = Threads::new(running.1, plan.find(TriggerKind::Waiting).is_some());
        Ok(Self { board, running, threads, main_pid: 0 })
    }

    pub fn preload(&self) -> io::Result<Preload> {
        self.board.preload()
    }

    pub fn follow(&mut self, pid: u32) {
        self.main_pid = pid;
        self.threads.watch(pid, pid);
    }

    /// The program may have written anything into the slot.
    fn read(&self, slot: &Slot) -> (Happening, u32) {
        let (pid, tid, detail) =
            (slot.pid.load(Relaxed), slot.tid.load(Relaxed), slot.detail.load(Relaxed));
        let body = match slot.kind.load(Relaxed) {
            kind::PROGRAM => Body::Exec(String::new()),
            kind::BIRTH => Body::Born { parent_pid: detail, parent_tid: detail },
            _ => {
                let words = slot.stack.iter().take(slot.stack_bytes.load(Relaxed) as usize / 8);
                Body::Sample(Box::new(Snapshot {
                    trigger: self.running.0,
                    value: u64::from(detail).saturating_mul(self.running.1),
                    is_in_kernel: false,
                    registers: Some(
                        slot.registers.each_ref().map(|register| register.load(Relaxed)),
                    ),
                    stack: words.flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect(),
                }))
            }
        };
        let (time_ns, what) = (slot.time_ns.load(Relaxed), What::Seen(body));
        (Happening { time_ns, pid, tid, what }, slot.unloads.load(Relaxed))
    }
}

impl Source for Timer {
    fn wait(&mut self, timeout: Duration) {
        std::thread::sleep(timeout);
    }

    fn take(&mut self, now_ns: u64, is_last: bool, happenings: &mut Vec<Happening>) {
        let mut posted = Vec::new();
        self.board.drain(|slot| posted.push(self.read(slot)));
        posted.sort_by_key(|(happening, _)| happening.time_ns);
        for (mut happening, unloads) in posted {
            happening.time_ns = happening.time_ns.min(now_ns);
            self.threads.hear(happening, unloads, happenings);
        }
        self.threads.poll(now_ns, is_last, happenings);
        happenings.extend(is_last.then(|| self.threads.rest(self.main_pid, now_ns)).flatten());
        if let lost @ 1.. = self.board.lost.swap(0, Relaxed) {
            let what = What::Seen(Body::SamplesLost(lost));
            happenings.push(Happening { time_ns: now_ns, pid: 0, tid: 0, what });
        }
        self.board.closed.store(is_last.into(), Relaxed);
    }

    fn follows_mappings(&self) -> bool {
        false
    }
}
