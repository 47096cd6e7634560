//! Borrows a thread of the program for a call.
//!
//! The thread's state goes into a signal frame on its stack, and what it is given to run ends with
//! `rt_sigreturn`, so it needs nothing more from us. While we live we catch it just before that
//! and restore it ourselves, since `rt_sigreturn` makes the kernel forget how long a wait had left.

use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Pid;

use crate::deadline::Deadline;
use crate::maps::Maps;
use crate::memory::Memory;
use crate::procfs::{self, Status};
use crate::runtime::Runtime;
use crate::safe_point::ThreadContext;
use crate::sys::{self, Report};
use crate::tracer::Tracer;
use crate::x86_64::trampoline::{self, Callee, Ending};
use crate::x86_64::{Registers, VectorState, signal_frame, system_calls};
use crate::{Error, modules, tracee};

/// How long to look for a thread at a safe point.
const SEARCH: Duration = Duration::from_secs(5);
/// How long to look for one without any trace of a signal handler.
const STRICT_SEARCH: Duration = Duration::from_millis(200);
const STOPPING: Duration = Duration::from_millis(20);
/// How long a borrowed thread may go without a system call starting or ending.
const SILENCE: Duration = Duration::from_secs(60);

/// glibc's `setuid` holds a lock that `dlopen` may need until every thread has taken this signal.
const SIGSETXID: i32 = 33;
/// Besides, a fault whose signal is blocked kills the process.
const NEVER_BLOCKED: [i32; 7] = [
    SIGSETXID,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
];

struct RemoteCall {
    runtime: Runtime,
    callee: Callee,
    arguments: [u64; 4],
}

enum Attempt {
    Returned(u64),
    Declined(&'static str),
}

pub fn call(memory: &Arc<Memory>, callee: Callee, arguments: [u64; 4]) -> Result<u64, Error> {
    let runtime = Runtime::find(memory, &modules::list(memory)?)?;
    runtime.loader_locks.await_release(memory)?;
    let (remote_call, deadline) =
        (Arc::new(RemoteCall { runtime, callee, arguments }), Deadline::new());
    let mut obstacle = "was in an uninterruptible wait";
    while !deadline.has_waited(SEARCH) {
        memory.check()?;
        for thread in candidates(memory)? {
            let (remote_call, trusts_mask) =
                (remote_call.clone(), deadline.has_waited(STRICT_SEARCH));
            match Tracer::start(memory)?.run(move |it| remote_call.offer(it, thread, trusts_mask)) {
                Ok(Attempt::Returned(result)) => return Ok(result),
                Ok(Attempt::Declined(reason)) => obstacle = reason,
                Err(Error::Unstoppable { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        deadline.pause();
    }
    let thread = procfs::live_thread(memory.pid).and_then(Status::of);
    Err(memory.explain(match thread.map(|status| status.state()) {
        Some('T') => Error::Suspended(memory.id()),
        _ => Error::NoSafePoint { pid: memory.id(), obstacle },
    }))
}

/// Those that sleep come first, since the program misses them least.
fn candidates(memory: &Memory) -> Result<Vec<Pid>, Error> {
    let (mut sleeping, mut running) = (Vec::new(), Vec::new());
    for thread in procfs::threads(memory.pid) {
        let Some(status) = Status::of(thread) else { continue };
        if status.text("x86_Thread_features").contains("shstk") {
            return Err(Error::ShadowStack(memory.id()));
        }
        if status.number("Seccomp") == libc::SECCOMP_MODE_STRICT {
            return Err(Error::Sandboxed(memory.id()));
        }
        match status.state() {
            'S' => sleeping.push(thread),
            'D' | 'T' | 'Z' | 'X' => {}
            _ => running.push(thread),
        }
    }
    Ok([sleeping, running].concat())
}

impl RemoteCall {
    /// Stops the thread, and has it make the call if that is safe.
    fn offer(&self, memory: &Memory, id: Pid, trusts_mask: bool) -> Result<Attempt, Error> {
        let Some(thread) = &tracee::stop(memory.pid, &[id], STOPPING)?.pop() else {
            return Ok(Attempt::Declined("ended"));
        };
        memory.check()?;
        let (maps, runtime) = (&Maps::of(id)?, &self.runtime);
        let signal_mask = sys::signal_mask(id).map_err(Error::system("ptrace(GETSIGMASK)"))?;
        let thread_context =
            ThreadContext { memory, maps, runtime, thread, signal_mask, trusts_mask };
        if let Some(obstacle) = thread_context.obstacle() {
            return Ok(Attempt::Declined(obstacle));
        }
        let (registers, vectors) = (thread.registers, VectorState::of(id)?);
        let mut borrowed = BorrowedThread { memory, id, registers, vectors, signal_mask };
        self.run(&mut borrowed, maps).map(Attempt::Returned)
    }

    fn run(&self, borrowed: &mut BorrowedThread<'_>, maps: &Maps) -> Result<u64, Error> {
        let (memory, saved) = (borrowed.memory, borrowed.registers);
        let (request, bytes) = trampoline::request(
            saved.free_stack(),
            self.runtime.functions,
            &self.callee,
            self.arguments,
        );
        memory.write(request, &bytes)?;
        let resumed = system_calls::started_again(&saved, memory);
        let (context, bytes) =
            signal_frame::build(request, &resumed, &borrowed.vectors, borrowed.signal_mask);
        memory.write(context, &bytes)?;

        let code = match find_trampoline(memory, maps) {
            Some(code) => code,
            None => self.map_trampoline(borrowed, maps, context)?,
        };
        let start = trampoline::start(&saved, code, context, request);
        let ending = borrowed.run(&start, |registers| trampoline::ending(registers, code))?;
        // The text belongs to the thread, so it is read before that goes on.
        let outcome = match ending {
            Ending::Returned(result) => Ok(result),
            Ending::NotFound { text } => {
                let text = memory.string(text).unwrap_or_else(|_| b"dlopen or dlsym failed".into());
                Err(Error::Load { pid: memory.id(), reason: String::from_utf8_lossy(&text).into() })
            }
        };
        borrowed.give_back()?;
        outcome
    }

    /// Has the thread call `mmap`, with the C library's way out of signal handlers as its caller.
    fn map_trampoline(
        &self,
        borrowed: &mut BorrowedThread<'_>,
        maps: &Maps,
        context: u64,
    ) -> Result<u64, Error> {
        let (memory, restorer) = (borrowed.memory, self.runtime.restorer(borrowed.memory, maps)?);
        let start = trampoline::start_mapping(&borrowed.registers, self.runtime.mmap, context);
        memory.write(start.stack_pointer(), &restorer.to_le_bytes())?;
        let mapped = (borrowed.run(&start, trampoline::mapping)?)
            .map_err(|errno| Error::Load { pid: memory.id(), reason: format!("mmap: {errno}") })
            .and_then(|code| memory.write(code, trampoline::code()).map(|()| code));
        if mapped.is_err() {
            borrowed.give_back()?;
        }
        mapped
    }
}

/// The page of an earlier call. It is never unmapped, because a thread may still be on its way
/// through it. The kernel may have merged it with a neighbour.
fn find_trampoline(memory: &Memory, maps: &Maps) -> Option<u64> {
    let code = trampoline::code();
    (maps.0.iter())
        .filter(|mapping| mapping.is_executable && mapping.name.is_empty())
        .flat_map(|mapping| [mapping.range.start, mapping.range.end - trampoline::PAGE])
        .find(|&page| memory.values::<u8>(page, code.len()).is_ok_and(|bytes| bytes == code))
}

/// A borrowed thread, and the state to give back.
struct BorrowedThread<'a> {
    memory: &'a Memory,
    id: Pid,
    registers: Registers,
    vectors: VectorState,
    signal_mask: u64,
}

impl BorrowedThread<'_> {
    /// Runs the thread from `start`, up to the end of the system call that `goal` recognizes.
    fn run<T>(
        &mut self,
        start: &Registers,
        goal: impl Fn(&Registers) -> Option<T>,
    ) -> Result<T, Error> {
        let failed = Error::system("ptrace");
        // In this order: only the frame would undo the mask if we died in between.
        start.give_to(self.id).map_err(&failed)?;
        let mask = NEVER_BLOCKED.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1)));
        sys::set_signal_mask(self.id, mask | self.signal_mask).map_err(&failed)?;
        let mut signal = 0;
        loop {
            sys::run_to_system_call(self.id, signal).map_err(&failed)?;
            let report = self.next_report()?;
            signal = if let Report::Signal(signal) = report { signal } else { 0 };
            if report == Report::SystemCall {
                let registers = Registers::of(self.id).map_err(&failed)?;
                if system_calls::forgets_remaining_time(&registers) {
                    system_calls::do_without_remaining_time(&mut self.registers, self.memory);
                }
                if let Some(result) = goal(&registers) {
                    return Ok(result);
                }
            }
        }
    }

    fn next_report(&self) -> Result<Report, Error> {
        let (pid, deadline) = (self.memory.id(), Deadline::new());
        loop {
            match sys::peek(self.id) {
                Some(Report::Ended) => return Err(self.ended()),
                Some(report) => return Ok(report),
                None if deadline.has_waited(SILENCE) => {
                    return Err(Error::CallHangs { pid, thread: procfs::id(self.id) });
                }
                None if deadline.has_waited(STOPPING) && procfs::has_ended(self.id) => {
                    return Err(self.ended());
                }
                None => deadline.pause(),
            }
        }
    }

    fn ended(&self) -> Error {
        // An `exec` kills the other threads some time before it replaces the memory.
        if self.id != self.memory.pid {
            sys::reap(self.id);
        }
        let deadline = Deadline::new();
        while self.memory.check().is_ok() && !deadline.has_waited(STRICT_SEARCH) {
            deadline.pause();
        }
        Error::Ended(self.memory.id())
    }

    /// The registers come last, since the thread would no longer use its frame after that.
    fn give_back(&self) -> Result<(), Error> {
        (self.vectors.give_to(self.id))
            .and_then(|()| sys::set_signal_mask(self.id, self.signal_mask))
            .and_then(|()| self.registers.give_to(self.id))
            .map_err(Error::system("ptrace"))
    }
}
